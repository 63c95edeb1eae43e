//! The programs that the build script wrote as blocks, which covers the code that the macro emits.

use eingraph::{AnyArray, Config, Graph, Result};

use crate::agreement::Case;
use crate::generator::program::Program;

struct Compiled {
    seed: u64,
    graph: fn(&Graph) -> Result<()>,
    function: fn(&[AnyArray]) -> Result<Vec<AnyArray>>,
}

include!(concat!(env!("OUT_DIR"), "/compiled.rs"));

#[test]
fn compiled_blocks_agree_with_the_naive_evaluator() {
    assert!(!ALL.is_empty());
    for compiled in ALL {
        let (program, graph) = (Program::new(compiled.seed), Graph::new());
        let case = Case::new(&program);
        let as_graph = (compiled.graph)(&graph).and_then(|()| case.run(&graph, &Config::default()));
        let as_function = (compiled.function)(&case.inputs.copies());
        for (how, run) in [("as a `graph`", as_graph), ("as a `fn`", as_function)] {
            if let Err(message) = case.compare(how, &run) {
                panic!("{}", crate::report(&program, &message));
            }
        }
    }
}
