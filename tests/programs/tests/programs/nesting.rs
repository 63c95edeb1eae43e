//! Control flow that nests as deep as the macro allows builds and runs on a test's 2 MiB stack.

use eingraph::{Session, feeds};

/// The last `y` of these statements from `x`, and its slope.
#[track_caller]
fn run(statements: &str, x: f64) -> [f64; 2] {
    let block = format!(
        "fn twice(x: f64[]) -> f64[] {{ 2 * x }}
        graph Item {{ input x: f64[]; pub let mut y = x; {statements} pub let slope = grad(y, x); }}"
    );
    let graph = eingraph_programs::check(&block).unwrap().build().unwrap();
    let results = Session::new(&graph).run(["y", "slope"], feeds!["x" => x]);
    (results.unwrap()).map(|result| result.into_array::<f64>().unwrap()[[]])
}

#[test]
fn a_long_chain_of_branches() {
    let arms =
        String::from_iter((0..32).map(|n| format!("if y < {n} {{ y = twice(y) + {n}; }} else ")));
    assert_eq!(run(&format!("{arms} {{ y = -y; }}"), 30.5), [92.0, 2.0]);
    let arms =
        String::from_iter((0..300).map(|n| format!("if y < {n} {{ twice(y) + {n} }} else ")));
    assert_eq!(run(&format!("y = {arms} {{ -y }};"), 298.5), [896.0, 2.0]);
}

#[test]
fn many_breaks_in_one_step() {
    let steps = "if y > 1000 { break; } y = twice(y);".repeat(32);
    assert_eq!(run(&format!("loop {{ {steps} }}"), 1.0), [1024.0, 1024.0]);
}
