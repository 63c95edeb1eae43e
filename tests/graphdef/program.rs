//! The `run_graph` example, by its command line.

#[path = "../../examples/run_graph.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod example;

use std::error::Error;
use std::fs;

use eingraph::AnyArray;
use ndarray::{Array2, array};
use tempfile::TempDir;

use crate::case::{Case, Match};
use crate::proto::{FLOAT, GraphDef, INT32, node, placeholder};
use crate::{assert_fails, path};

/// A folder for the files of a command, which writes it as `@`.
struct Folder(TempDir);

impl Folder {
    fn new(graph_def: &[u8]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.0.path().join("graph.pb"), graph_def).unwrap();
        folder
    }

    fn of_sample(name: &str) -> Self {
        Self::new(&fs::read(path(&format!("data/graphdef/{name}.pb"))).unwrap())
    }

    fn write(&self, file: &str, array: impl Into<AnyArray>) {
        eingraph::write_npy(self.0.path().join(file), &array.into()).unwrap();
    }

    fn read(&self, file: &str) -> eingraph::Result<AnyArray> {
        AnyArray::read_npy(self.0.path().join(file))
    }

    /// What the program prints.
    fn run(&self, command: &str) -> Result<String, Box<dyn Error>> {
        let (folder, mut out) = (self.0.path().to_str().unwrap(), Vec::new());
        let words = command.split_whitespace();
        example::run_graph(words.map(|word| word.replace('@', folder).into()), &mut out)?;
        Ok(String::from_utf8(out)?)
    }
}

/// Does all the runs in one command, and checks the files that it writes.
pub fn replay(case: &Case) {
    let (folder, mut command) = (Folder::new(&case.graph_def), "@/graph.pb".to_owned());
    for (r, run) in case.runs.iter().enumerate() {
        for (n, (name, array)) in run.feeds.iter().enumerate() {
            folder.write(&format!("in.{r}.{n}"), array.clone());
            command += &format!(" --feed {name}=@/in.{r}.{n}");
        }
        for (n, (name, _)) in run.fetches.iter().enumerate() {
            command += &format!(" --fetch {name}=@/out.{r}.{n}");
        }
        for name in &run.targets {
            command += &format!(" --target {name}");
        }
        command += " --then";
    }
    folder
        .run(&command)
        .unwrap_or_else(|error| panic!("{}: {error}", case.name));
    for (r, run) in case.runs.iter().enumerate() {
        let read = |n| folder.read(&format!("out.{r}.{n}")).unwrap();
        case.compare(
            r,
            &Vec::from_iter((0..run.fetches.len()).map(read)),
            Match::Close,
        );
    }
}

fn negation(dtype: i32) -> Folder {
    Folder::new(
        &GraphDef::of([placeholder("x", dtype, &[-1, 2]), node("y", "Neg", &["x"])]).bytes(),
    )
}

#[test]
fn it_lists_draws_profiles_and_helps() -> Result<(), Box<dyn Error>> {
    let folder = negation(FLOAT);
    let listing = "x: f32[x.dim0, 2] = input\ny: f32[x.dim0, 2] = neg(x)\n";
    assert_eq!(folder.run("@/graph.pb --list")?, listing);
    assert!(folder.run("--help")?.contains("Usage: run_graph FILE.pb"));

    folder.write("x", Array2::<f32>::ones((3, 2)));
    let profile = folder.run("@/graph.pb --profile --feed x=@/x --fetch y=@/y")?;
    assert!(
        profile.starts_with("run 1\n") && profile.contains("cpu"),
        "{profile}"
    );

    let dot = Folder::of_sample("control_variable").run("@/graph.pb --dot")?;
    assert!(
        dot.starts_with("digraph") && dot.contains("dashed"),
        "{dot}"
    );
    Ok(())
}

#[test]
fn a_feed_is_converted_unless_an_integer_would_change() -> Result<(), Box<dyn Error>> {
    let (folder, command) = (negation(INT32), "@/graph.pb --feed x=@/x --fetch y=@/y");
    folder.write("x", array![[1.0, -2.0]]);
    folder.run(command)?;
    assert_eq!(folder.read("y")?, array![[-1, 2]].into());
    folder.write("x", array![[1.5, -2.0]]);
    assert_fails(folder.run(command), "`x` holds i32");
    Ok(())
}

#[test]
fn a_mistake_is_named_and_writes_no_result() {
    let folder = negation(FLOAT);
    folder.write("x", Array2::<f32>::ones((3, 2)));
    folder.write("wide", Array2::<f32>::ones((3, 5)));
    for (rest, expected) in [
        ("--fetch y=@/z", "`x`"),
        ("--feed x=@/wide --fetch y=@/z", "in run 2"),
        ("--feed x=@/none --fetch y=@/z", "cannot read"),
        ("--feed x=@/graph.pb --fetch y=@/z", "npy"),
        ("--feed x=@/x --feed x:0=@/x --fetch y=@/z", "`x`"),
        (
            "--feed x=@/x --fetch y=@/none/z",
            "its folder does not exist",
        ),
        ("--fetch why=@/z", "`why`"),
        ("--target why", "`why`"),
        ("--feed x", "NAME=FILE.npy"),
        ("--fetch", "--fetch"),
        ("--verbose", "see --help"),
    ] {
        let command = format!("@/graph.pb --feed x=@/x --fetch y=@/y --then {rest}");
        assert_fails(folder.run(&command), expected);
        assert!(folder.read("y").is_err(), "{rest}");
    }
    assert_fails(folder.run(""), "Usage");
    assert_fails(folder.run("@/none.pb --list"), "cannot read");
    assert_fails(folder.run("@/x --list"), "not a binary GraphDef");
    assert_fails(folder.run("@ --list"), "is a folder");
    assert_fails(folder.run("@/graph.pb"), "nothing to do");

    let command = "@/graph.pb --feed x=@/x --feed y=@/wide --fetch y=@/y";
    assert_fails(folder.run(command), "axis 1 of `y`");

    let folder = Folder::of_sample("control_variable");
    assert_fails(
        folder.run("@/graph.pb --fetch peek=@/y"),
        "--target init --then",
    );
    assert_fails(folder.run("@/graph.pb --fetch init=@/y"), "use --target");
}
