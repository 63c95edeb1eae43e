//! Writes each reference case of rank 12 or less as a `graph!` block.
//!
//! Those that must not compile go to `refused.rs`, one on each line, for a test to give to rustc.

#[allow(dead_code, reason = "the operands' values are for the tests")]
#[path = "src/cases.rs"]
mod cases;

use std::path::PathBuf;

use cases::{Call, Case};

fn main() {
    println!("cargo::rerun-if-changed=../data");
    let (mut accepted, mut arms, mut refused) = (String::new(), String::new(), String::new());
    for case in cases::all().iter().filter(|case| case.fits_a_block()) {
        let name = case.id.replace('-', "_");
        let (parameters, body) = (parameters(case), body(case));
        let Some((shape, _)) = &case.result else {
            // The result is unused, so that only the call itself can be at fault.
            refused += &format!(
                "eingraph::graph! {{ pub fn {name}({parameters}) -> f64[] {{ let _y = {body}; 0.0 }} }}\n"
            );
            continue;
        };
        accepted += &format!(
            "eingraph::graph! {{ pub fn {name}({parameters}) -> f64{shape:?} {{ {body} }} }}\n"
        );
        let arguments = join((0..case.shapes.len()).map(|n| format!("&x[{n}]")));
        let erase = if shape.is_empty() {
            "ndarray::arr0(y)"
        } else {
            "y"
        };
        arms += &format!(
            "{:?} => {name}::run({arguments}).map(|y| {erase}.into_dyn()),\n",
            case.id
        );
    }
    accepted += &format!(
        "pub fn run(id: &str, x: &[ndarray::ArrayD<f64>]) -> eingraph::Result<ndarray::ArrayD<f64>> {{
            match id {{ {arms} _ => panic!(\"no block for {{id}}\") }}
        }}"
    );
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    std::fs::write(folder.join("accepted.rs"), accepted).unwrap();
    std::fs::write(folder.join("refused.rs"), refused).unwrap();
}

fn parameters(case: &Case) -> String {
    join(
        case.shapes
            .iter()
            .enumerate()
            .map(|(n, shape)| format!("x{n}: f64{shape:?}")),
    )
}

fn body(case: &Case) -> String {
    let operands = (0..case.shapes.len()).map(|n| format!("x{n}"));
    match &case.call {
        Call::Einsum(equation) => format!(
            "einsum({})",
            join([format!("{equation:?}")].into_iter().chain(operands))
        ),
        Call::Tensordot(axes) if axes.is_null() => "tensordot(x0, x1)".into(),
        Call::Tensordot(axes) => format!("tensordot(x0, x1, axes = {axes})"),
        Call::Operator(operator) => format!("x0 {operator} x1"),
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
