//! Runs a TensorFlow GraphDef on `.npy` files. `--help` says how.

#[path = "common/device.rs"]
mod device;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use eingraph::{
    AnyArray, AnyTensor, Config, DType, Feeds, Graph, ImportOptions, Operation, RunOptions, Session,
};
use lexopt::{Arg, ValueExt};

const USAGE: &str = "\
Runs a binary TensorFlow GraphDef on .npy files.

Usage: run_graph FILE.pb [--feed NAME=IN.npy]... [--fetch NAME=OUT.npy]... [--target NAME]...
                         [--then ...] [--device cpu|gpu|cluster] [--list] [--dot] [--profile]

  --feed NAME=IN.npy    Give a tensor a value. It is converted to the tensor's element type.
  --fetch NAME=OUT.npy  Compute a tensor. Files are written once every run has succeeded.
  --target NAME         Run a node for its effect, such as an initialiser.
  --then                Start another run in the same session, which keeps its variables.
  --device D            With `cluster`, the ranks of an MPI job share the runs, and nodes keep the tasks
                        that the file gives them. That needs the feature `mpi`, and `gpu` needs its own.
                        The default is `cpu`.
  --list                Print the nodes with their types.
  --dot                 Print the graph in Graphviz's DOT language.
  --profile             Print the time and memory of each step of each run.
  -h, --help            Print this text.

`x` and `x:0` name the same tensor.";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Arguments {
    file: PathBuf,
    runs: Vec<Run>,
    config: Config,
    list: bool,
    dot: bool,
    profile: bool,
}

#[derive(Default, PartialEq)]
struct Run {
    feeds: Vec<(String, PathBuf)>,
    fetches: Vec<(String, PathBuf)>,
    targets: Vec<String>,
}

/// The name of a tensor, and an array for it.
type Fed = (String, AnyArray);

fn main() -> ExitCode {
    match run_graph(std::env::args_os().skip(1), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The whole program. The tests call this.
pub fn run_graph(arguments: impl Iterator<Item = OsString>, out: &mut dyn Write) -> Result<()> {
    let Some(arguments) = parse(arguments)? else {
        return Ok(writeln!(out, "{USAGE}")?);
    };
    // A reader that has seen enough, such as `head`, does not stop the runs.
    let mut print = |text: String| match out.write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    };
    let file = arguments.file.display();
    if arguments.file.is_dir() {
        let what = match arguments.file.join("saved_model.pb").exists() {
            true => {
                "the folder of a SavedModel, and not a binary GraphDef\nhelp: freeze a signature with `convert_variables_to_constants_v2`"
            }
            false => "a folder, and not a binary GraphDef",
        };
        return Err(format!("`{file}` is {what}").into());
    }
    let bytes = std::fs::read(&arguments.file).map_err(|e| format!("cannot read `{file}`: {e}"))?;
    let mut feeds: Vec<Vec<Fed>> = Vec::new();
    for run in &arguments.runs {
        let read = |(name, path): &(String, PathBuf)| Ok((name.clone(), AnyArray::read_npy(path)?));
        feeds.push(run.feeds.iter().map(read).collect::<Result<_>>()?);
    }
    let in_file = |error| format!("`{file}`: {error}");
    let mut model = Model::new(bytes, &feeds, &arguments.config).map_err(in_file)?;
    if arguments.list {
        print(model.whole().map_err(in_file)?.to_string())?;
    }
    if arguments.dot {
        print(model.whole().map_err(in_file)?.to_dot())?;
    }

    let mut results = Vec::new();
    for (number, (run, feeds)) in (1..).zip(arguments.runs.iter().zip(&feeds)) {
        let in_run = |error| match arguments.runs.len() {
            1 => format!("{error}"),
            _ => format!("in run {number}: {error}"),
        };
        let request = model.prepare(run, feeds).map_err(in_run)?;
        let options = RunOptions::default().trace(arguments.profile);
        let outcome = (model.session).run_with(request.fetches(), request.feeds(), &options);
        let ((arrays, _), metadata) = outcome.map_err(|error| in_run(explain(error)))?;
        if arguments.profile {
            print(format!("run {number}\n{metadata}\n"))?;
        }
        results.extend(run.fetches.iter().zip(arrays));
    }
    for ((_, path), array) in results {
        eingraph::write_npy(path, &array)?;
    }
    Ok(())
}

/// Words the library's advice for the command line.
fn explain(error: eingraph::Error) -> Box<dyn Error> {
    match error {
        eingraph::Error::Unset { variables, .. } => format!(
            "no value has been given to `{}`\nhelp: run an initialiser first, as in `--target init --then`",
            variables.join("`, `")
        )
        .into(),
        eingraph::Error::UnknownRank { tensors, .. } => {
            let names = tensors.join("`, `");
            format!("the rank of `{names}` is unknown: give it with --feed").into()
        }
        _ => error.into(),
    }
}

/// `None` asks for help.
fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Option<Arguments>> {
    let (mut parser, mut parsed) = (lexopt::Parser::from_args(arguments), Arguments::default());
    let (mut file, mut run) = (None, Run::default());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("feed") => run.feeds.push(pair("--feed", parser.value()?)?),
            Arg::Long("fetch") => {
                let (name, path) = pair("--fetch", parser.value()?)?;
                check_writable(&path)?;
                run.fetches.push((name, path));
            }
            Arg::Long("target") => run.targets.push(parser.value()?.string()?),
            Arg::Long("then") => parsed.runs.push(std::mem::take(&mut run)),
            Arg::Long("device") => parsed.config = device::config(&parser.value()?.string()?)?,
            Arg::Long("list") => parsed.list = true,
            Arg::Long("dot") => parsed.dot = true,
            Arg::Long("profile") => parsed.profile = true,
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            Arg::Value(path) if file.is_none() => file = Some(path.into()),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    parsed.file = file.ok_or(format!("no GraphDef is named\n\n{USAGE}"))?;
    parsed.runs.push(run);
    parsed.runs.retain(|run| *run != Run::default());
    if parsed.runs.is_empty() && !parsed.list && !parsed.dot {
        return Err("there is nothing to do: give --fetch, --target, --list or --dot".into());
    }
    Ok(Some(parsed))
}

fn pair(option: &str, value: OsString) -> Result<(String, PathBuf)> {
    let value = value.string()?;
    match value.split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok((name.into(), path.into()))
        }
        _ => Err(format!("{option} takes NAME=FILE.npy, but is given `{value}`").into()),
    }
}

/// Catches a mistyped path before any run, so that some results are not written without the rest.
fn check_writable(path: &Path) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let fault = match folder {
        _ if path.is_dir() => "it is a folder",
        Some(folder) if !folder.is_dir() => "its folder does not exist",
        _ => return Ok(()),
    };
    Err(format!("cannot write `{}`: {fault}", path.display()).into())
}

/// A session on the imported file.
///
/// One import with symbolic extents serves most runs. But TensorFlow leaves ranks, axes, the
/// stretching of an unknown extent of 1 and the clamping of slices to each run. A run that needs any
/// of those gets an import of its own, and the variables are carried over.
struct Model<'a> {
    bytes: Vec<u8>,
    /// The import for any shapes, if there can be one.
    general: Option<Graph>,
    session: Session,
    config: &'a Config,
    /// The feeds of every run.
    feeds: Vec<&'a Fed>,
}

impl<'a> Model<'a> {
    fn new(bytes: Vec<u8>, feeds: &'a [Vec<Fed>], config: &'a Config) -> Result<Self> {
        let (graph, options) = (Graph::new(), ImportOptions::default().prefix(""));
        let imported = graph.import_graph_def(&bytes, &options);
        let model = Self {
            bytes,
            general: imported.is_ok().then(|| graph.clone()),
            session: Session::with_config(&graph, config),
            config,
            feeds: feeds.iter().flatten().collect(),
        };
        match imported {
            Ok(_) => {}
            // No one choice of ranks need suit every node.
            Err(eingraph::Error::UnknownRank { .. }) if !feeds.is_empty() => {}
            Err(error) if model.feeds.is_empty() => return Err(explain(error)),
            Err(_) => drop(model.whole()?),
        }
        Ok(model)
    }

    /// Every node of the file.
    fn whole(&self) -> Result<Graph> {
        match &self.general {
            Some(graph) => Ok(graph.clone()),
            None => {
                let options = ImportOptions::default();
                // Of two shapes for a tensor the last holds, and that is to be the first run's.
                let feeds: Vec<&Fed> = self.feeds.iter().rev().copied().collect();
                (self.import(options.clone(), &[], Fixed::Shapes))
                    .or_else(|_| self.import(options.clone(), &feeds, Fixed::Shapes))
                    .or_else(|error| {
                        self.import(options, &feeds, Fixed::Values)
                            .map_err(|_| error)
                    })
            }
        }
    }

    fn prepare(&mut self, run: &Run, feeds: &[Fed]) -> Result<Request> {
        if self.general.as_ref() == Some(self.session.graph())
            && let Ok(request) = Request::new(&self.session, run, feeds)
        {
            return Ok(request);
        }
        let open = |graph: &Graph| -> Result<_> {
            let session = Session::with_config(graph, self.config);
            Ok((Request::new(&session, run, feeds)?, session))
        };
        let fetches = run.fetches.iter().chain(&run.feeds).map(|(name, _)| name);
        let options = ImportOptions::default().needed_by(fetches.chain(&run.targets));
        let own: Vec<&Fed> = feeds.iter().collect();
        let open_for = |fixed| open(&self.import(options.clone(), &own, fixed)?);
        let special = || {
            let for_values = |error| open_for(Fixed::Values).map_err(|_| error);
            open_for(Fixed::Shapes).or_else(for_values)
        };
        // As in TensorFlow, a feed must fit what the file says of it, but need not fit the others.
        let fits = |fed: &Fed| {
            let options = ImportOptions::default().needed_by([&fed.0]);
            self.import(options, &[fed], Fixed::Shapes).is_ok()
        };
        let (request, session) = match self.general.as_ref().map(open) {
            Some(Err(error)) if feeds.iter().all(fits) => special().map_err(|_| error)?,
            Some(opened) => opened?,
            None => special()?,
        };
        for variable in self.session.graph().variables() {
            match self.session.get(&variable) {
                Err(eingraph::Error::Unset { .. }) => {}
                value => session.set(variable.name(), &value?)?,
            }
        }
        self.session = session;
        Ok(request)
    }

    /// A placeholder of unknown rank that is not in `feeds` takes its shape from any run's. If no run
    /// feeds it, no run can use it, and it is taken for a scalar.
    fn import(&self, options: ImportOptions, feeds: &[&Fed], fixed: Fixed) -> Result<Graph> {
        let (graph, mut options) = (Graph::new(), options.prefix(""));
        for (number, (name, array)) in feeds.iter().enumerate() {
            options = options.fed_shape(name, array.shape());
            if fixed == Fixed::Values {
                let known = self
                    .general
                    .as_ref()
                    .and_then(|graph| graph.tensor(name).ok());
                let dtype = known.map_or(array.dtype(), |tensor| tensor.dtype());
                let constant = || graph.constant(&convert(array, dtype)?).map_err(explain);
                let value = graph.name_scope(&format!("feed {number}"), || Ok(constant()))??;
                options = options.input_map(name, &value);
            }
        }
        match graph.import_graph_def(&self.bytes, &options) {
            Err(eingraph::Error::UnknownRank { tensors, .. }) => {
                for tensor in tensors {
                    let feeds = |fed: &&&Fed| fed.0.strip_suffix(":0").unwrap_or(&fed.0) == tensor;
                    let shape = self
                        .feeds
                        .iter()
                        .find(feeds)
                        .map(|(_, array)| array.shape());
                    options = options.fed_shape(&tensor, shape.unwrap_or_default());
                }
                graph.import_graph_def(&self.bytes, &options)?
            }
            imported => imported?,
        };
        Ok(graph)
    }
}

/// What an import takes from the feeds.
#[derive(Clone, Copy, PartialEq)]
enum Fixed {
    Shapes,
    Values,
}

/// A run that a session has been found able to plan.
struct Request {
    feeds: Vec<(AnyTensor, AnyArray)>,
    fetches: Vec<AnyTensor>,
    targets: Vec<Operation>,
}

impl Request {
    fn new(session: &Session, run: &Run, feeds: &[Fed]) -> Result<Self> {
        let graph = session.graph();
        let tensor = |name: &str| -> Result<AnyTensor> {
            let no_value = || format!("`{name}` has no value; to run it, use --target").into();
            graph.operation(name)?.output().ok_or_else(no_value)
        };
        let feed = |(name, array): &Fed| {
            let tensor = tensor(name)?;
            let array = convert(array, tensor.dtype()).map_err(|_| {
                let (found, expected) = (array.dtype(), tensor.dtype());
                format!(
                    "`{name}` holds {expected}, which the {found} values of its feed do not fit"
                )
            })?;
            Ok((tensor, array))
        };
        let fetches = run.fetches.iter().map(|(name, _)| tensor(name));
        let targets = run.targets.iter().map(|name| graph.operation(name));
        let request = Self {
            feeds: feeds.iter().map(feed).collect::<Result<_>>()?,
            fetches: fetches.collect::<Result<_>>()?,
            targets: targets.collect::<eingraph::Result<_>>()?,
        };
        session.plan(request.fetches(), request.feeds())?;
        Ok(request)
    }

    fn fetches(&self) -> (&[AnyTensor], &[Operation]) {
        (&self.fetches, &self.targets)
    }

    fn feeds(&self) -> Feeds<'_> {
        let feeds = self.feeds.iter();
        feeds.fold(Feeds::new(), |all, (tensor, array)| all.with(tensor, array))
    }
}

/// Floats may round, and any other value must stay as it is.
fn convert(array: &AnyArray, dtype: DType) -> Result<AnyArray> {
    if array.dtype() == dtype {
        return Ok(array.clone());
    }
    let graph = Graph::new();
    let converted = graph.constant(array)?.cast(dtype)?;
    let session = Session::new(&graph);
    let is_exact = matches!(dtype, DType::I32 | DType::I64 | DType::Bool);
    if is_exact && session.run(&converted.cast(array.dtype())?, Feeds::new())? != *array {
        return Err("a value would change".into());
    }
    Ok(session.run(&converted, Feeds::new())?)
}
