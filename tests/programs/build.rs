//! Writes the first valid programs as `graph!` blocks for rustc, each as a `graph` and as a `fn`.
//!
//! `PROGRAMS_COMPILED` in the environment says how many.

#[allow(dead_code, reason = "the rest is for the tests")]
#[path = "generator/mod.rs"]
mod generator;

use std::path::PathBuf;

use generator::block::commas;
use generator::program::{Program, Type};

fn main() {
    println!("cargo::rerun-if-changed=generator");
    println!("cargo::rerun-if-env-changed=PROGRAMS_COMPILED");
    let count = std::env::var("PROGRAMS_COMPILED").map_or(24, |text| text.parse().unwrap());
    let valid = (0..).map(Program::new).filter(|p| p.mistake.is_none());
    let (mut modules, mut entries) = (String::new(), String::new());
    for program in valid.take(count) {
        let (seed, graph, function) = (program.seed, program.as_graph(), program.as_function());
        let argument = |(n, (_, ty, _)): (usize, &(_, Type, _))| {
            format!("&_x[{n}].clone().into_array::<{}>()?", element(ty))
        };
        let arguments = commas(program.inputs().enumerate().map(argument));
        let result = |(n, (_, ty)): (usize, &(_, Type))| match ty.shape.len() {
            0 => format!("ndarray::arr0(y.{n}).into()"),
            _ => format!("y.{n}.into()"),
        };
        let results = commas(program.results.iter().enumerate().map(result));
        modules += &format!(
            "mod graph_{seed} {{ eingraph::graph! {{\n{graph}}} }}\n\
             mod function_{seed} {{ eingraph::graph! {{\n{function}}} }}\n"
        );
        entries += &format!(
            "Compiled {{
                seed: {seed},
                graph: |graph| graph_{seed}::Item::new_in(graph).map(drop),
                function: |_x| {{
                    let y = function_{seed}::item::run({arguments})?;
                    Ok(vec![{results}])
                }},
            }},\n"
        );
    }
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    let code = format!("{modules}const ALL: &[Compiled] = &[\n{entries}];\n");
    std::fs::write(folder.join("compiled.rs"), code).unwrap();
}

fn element(ty: &Type) -> String {
    match ty.kind.to_string() {
        name if name.starts_with('c') => format!("eingraph::{name}"),
        name => name,
    }
}
