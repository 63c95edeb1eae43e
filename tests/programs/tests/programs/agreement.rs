//! What must hold of one program.

use eingraph::{AnyArray, Config, Error, ExportOptions, Graph, ImportOptions, Session};

use crate::arrays::{self, Inputs};
use crate::builder;
use crate::generator::block::{commas, name};
use crate::generator::program::Program;
use crate::labelled::{Fault, Tensor};
use crate::naive;

/// What became of a program on which everything agreed.
#[derive(Debug)]
pub enum Outcome {
    Refused,
    /// It was accepted, and its runs gave an error.
    Failed,
    /// Of the elements of its results, how many there are and how many were compared.
    Ran {
        elements: usize,
        compared: usize,
        /// How many runs a memory limit gave another plan.
        limited: usize,
        /// Whether finite differences gave slopes to compare, other than the 1s that any `y` has.
        has_slopes: bool,
    },
}

type Run = eingraph::Result<Vec<AnyArray>>;

/// Fails with the first disagreement.
pub fn check(program: &Program) -> Result<Outcome, String> {
    let checked = eingraph_programs::check(&program.as_graph());
    let (block, built) = match (checked, builder::build(program)) {
        (Ok(block), Ok(built)) => (block, built),
        (Err(_), Err(_)) if program.mistake.is_some() => return Ok(Outcome::Refused),
        (Err(message), Err(_)) => return Err(format!("a valid program is refused: {message}")),
        (Err(message), Ok(_)) => return Err(format!("only the macro refuses it: {message}")),
        (Ok(_), Err(error)) => return Err(format!("only the builder refuses it: {error}")),
    };
    if program.mistake.is_none() {
        eingraph_programs::check(&program.as_function())
            .map_err(|message| format!("it is refused as a `fn`: {message}"))?;
    }
    let replayed = block.build();
    let replayed = replayed.map_err(|error| format!("the runtime refuses the block: {error}"))?;
    let (case, mut limited) = (Case::new(program), 0);
    for (origin, graph) in [("block", replayed), ("builder", built)] {
        let of_origin = |message| format!("from the {origin}, {message}\n{graph}");
        let reloaded = reload(&graph).map_err(|error| of_origin(format!("reloading: {error}")))?;
        for graph in [&graph, &reloaded] {
            same_types(graph, &block.fields).map_err(of_origin)?;
        }
        if program.derivatives.is_none() {
            limited += case.check_runs(&graph, &reloaded).map_err(of_origin)?;
            continue;
        }
        // Derivatives take long to plan, so the two graphs share out the ways of running them.
        let optimises = (origin == "block") == (program.seed % 4 < 2);
        let (how, graph) = match optimises {
            true => ("optimised", &graph),
            false => ("reloaded and unoptimised", &reloaded),
        };
        let run = case.run(graph, &Config::default().optimize(optimises));
        case.compare(how, &run).map_err(of_origin)?;
    }
    let has_slopes = case.has_slopes();
    Ok(case.expected.map_or(Outcome::Failed, |results| {
        let numbers = || results.iter().flat_map(|result| &result.array);
        Outcome::Ran {
            limited,
            has_slopes,
            elements: numbers().count(),
            compared: numbers().filter(|number| number.is_known()).count(),
        }
    }))
}

fn reload(graph: &Graph) -> eingraph::Result<Graph> {
    let (bytes, reloaded) = (graph.as_graph_def(&ExportOptions::default())?, Graph::new());
    let options = ImportOptions::default().kernel(eingraph_programs::cube::kernel());
    reloaded.import_graph_def(&bytes, &options.prefix(""))?;
    Ok(reloaded)
}

/// Whether each tensor has the type that the macro inferred for it, in the same dimensions.
fn same_types(graph: &Graph, fields: &[(String, String)]) -> Result<(), String> {
    for (name, inferred) in fields {
        let tensor = graph.tensor(name).map_err(|error| error.to_string())?;
        let ty = format!("{}[{}]", tensor.dtype(), commas(tensor.shape()));
        if ty != *inferred {
            return Err(format!("`{name}` is {ty}, but the macro infers {inferred}"));
        }
    }
    Ok(())
}

/// A program with its feeds, and with what the naive evaluator makes of them.
pub struct Case {
    seed: u64,
    pub inputs: Inputs,
    fetches: Vec<String>,
    /// The directions that the first two results, a `vjp` and a `jvp`, are dotted with.
    directions: Option<[Tensor; 2]>,
    expected: Result<Vec<Tensor>, Fault>,
}

impl Case {
    pub fn new(program: &Program) -> Self {
        let (inputs, ids) = (Inputs::new(program), program.results.iter().map(|x| x.0));
        let expected = naive::evaluate(program, inputs.tensors());
        assert!(
            expected.is_ok() || program.mistake.is_some(),
            "the naive evaluator refuses a valid program"
        );
        let pairs = program.derivatives.as_ref().map(|own| own.pairs);
        Self {
            directions: pairs.map(|pairs| pairs.map(|[id, _]| inputs.tensors()[&id].clone())),
            seed: program.seed,
            expected: expected.map(|all| ids.clone().map(|id| all[&id].clone()).collect()),
            fetches: ids.map(name).collect(),
            inputs,
        }
    }

    fn names(&self) -> Vec<&str> {
        self.fetches.iter().map(String::as_str).collect()
    }

    pub fn run(&self, graph: &Graph, config: &Config) -> Run {
        Session::with_config(graph, config).run(self.names(), self.inputs.feeds())
    }

    pub fn compare(&self, how: &str, run: &Run) -> Result<(), String> {
        match (run, &self.expected) {
            (Ok(found), Ok(expected)) => {
                for ((found, expected), name) in found.iter().zip(expected).zip(&self.fetches) {
                    arrays::compare(found, expected)
                        .map_err(|difference| format!("{how}, `{name}` {difference}"))?;
                }
                self.compare_modes(found)
                    .map_err(|difference| format!("{how}, {difference}"))
            }
            (
                Err(Error::OutOfBounds { .. } | Error::Arithmetic { .. }),
                Err(Fault::Data | Fault::UnneededData),
            ) => Ok(()),
            (Ok(_), Err(Fault::UnneededData)) => Ok(()),
            (Err(_), Err(Fault::Extents)) => Ok(()),
            (Ok(_), Err(fault)) => Err(format!("{how}, it runs despite a fault of its {fault:?}")),
            (Err(error), _) => Err(format!("{how}, it fails: {error}")),
        }
    }

    /// `dx · vjp(dy)` is `dy · jvp(dx)`, also where finite differences know neither.
    fn compare_modes(&self, found: &[AnyArray]) -> Result<(), String> {
        let Some(directions) = &self.directions else {
            return Ok(());
        };
        let [reverse, forward] = [0, 1].map(|mode| {
            let (a, b) = (arrays::tensor(&found[mode]).array, &directions[mode].array);
            Vec::from_iter(a.iter().zip(b).map(|(a, b)| a.z.re * b.z.re))
        });
        let size: f64 = reverse.iter().chain(&forward).map(|term| term.abs()).sum();
        let [reverse, forward] = [reverse, forward].map(|terms| terms.iter().sum::<f64>());
        match (reverse - forward).abs() > 1e-9 * (1.0 + size) {
            true => Err(format!(
                "reverse mode gives {reverse}, and forward mode {forward}"
            )),
            false => Ok(()),
        }
    }

    fn has_slopes(&self) -> bool {
        let (Some([_, dy]), Ok(expected)) = (&self.directions, &self.expected) else {
            return false;
        };
        let (vjp, of_ones) = (
            &expected[0].array,
            dy.array.iter().map(|x| x.z.re).sum::<f64>(),
        );
        vjp.iter().all(|x| x.is_known()) && vjp.iter().any(|x| (x.z.re - of_ones).abs() > 1e-3)
    }

    /// Gives the number of runs that a memory limit gave another plan.
    fn check_runs(&self, graph: &Graph, reloaded: &Graph) -> Result<usize, String> {
        let mut levels = Config::default().threads(3).at_each_simd_level();
        let (level, config) = levels.swap_remove(self.seed as usize / 3 % levels.len());
        let session = Session::with_config(graph, &config);
        let plan = session.plan(self.names(), self.inputs.feeds());
        let with_plan = |message| match &plan {
            Ok(plan) => format!("{message}\nat {level}:\n{plan}"),
            Err(_) => message,
        };
        let first = session.run(self.names(), self.inputs.feeds());
        self.compare("optimised", &first).map_err(with_plan)?;
        let plain = self.run(graph, &config.clone().optimize(false));
        self.compare("unoptimised", &plain)?;
        let repeats = [
            ("run again", session.run(self.names(), self.inputs.feeds())),
            ("on one thread", self.run(graph, &config.clone().threads(1))),
            ("reloaded", self.run(reloaded, &config)),
        ];
        for (how, run) in repeats {
            self.compare(how, &run).map_err(with_plan)?;
            let mut pairs = first.iter().flatten().zip(run.iter().flatten());
            if !pairs.all(|(a, b)| arrays::is_identical(a, b)) {
                return Err(with_plan(format!("{how}, it gives other bits")));
            }
        }
        let (Ok(plan), Ok(results)) = (&plan, &first) else {
            return Ok(0);
        };
        // A limit has the planner treat small tensors as it does large ones.
        let (least, mut cut) = (results.iter().map(arrays::bytes).sum::<usize>(), 0);
        for share in [0.7, 0.25] {
            let limit = least + (share * plan.peak_bytes().saturating_sub(least) as f64) as usize;
            let limited = self.run(graph, &config.clone().memory_limit(limit));
            if matches!(limited, Err(Error::OutOfMemory { .. })) {
                break;
            }
            self.compare(&format!("within {limit} bytes"), &limited)?;
            cut += usize::from(limit < plan.peak_bytes());
        }
        Ok(cut)
    }
}
