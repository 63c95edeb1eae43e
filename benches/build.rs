//! Writes, for each case of `workloads.json`, the code that a user would write to run it.
//!
//! An equation becomes a `graph!` block with a dimension for each index. A formula calls its block
//! in `suite/formulas.rs`. Either way the arguments are arrays of fixed rank, passed to `run`.
//!
//! It also cuts the models out of two examples, so that what is timed is what users read.

#[allow(dead_code, reason = "the costs and paths are for the benchmarks")]
#[path = "common/workloads.rs"]
mod workloads;

use std::path::PathBuf;

use workloads::Case;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The highest rank that `ndarray` has a type for.
const MAX_STATIC_RANK: usize = 6;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=workloads.json");
    let entries = join(workloads::load(None)?.iter().map(entry), ",\n");
    let folder = PathBuf::from(std::env::var("OUT_DIR")?);
    for example in ["embed.rs", "generate.rs"] {
        println!("cargo::rerun-if-changed=../examples/{example}");
        let source = std::fs::read_to_string(format!("../examples/{example}"))?;
        let rest = source.split_once("// model: start");
        let model = rest.and_then(|(_, rest)| rest.split_once("// model: end"));
        let (model, _) = model.ok_or(format!("{example} has lost the markers of its model"))?;
        std::fs::write(folder.join(example), model)?;
    }
    Ok(std::fs::write(
        folder.join("cases.rs"),
        format!("&[{entries}]"),
    )?)
}

/// The case's name, and a closure that times it.
fn entry(case: &Case) -> String {
    let element = case.dtype.replace("c128", "c64");
    let inputs = case.shapes.iter().enumerate().map(|(n, shape)| {
        let rank = match shape.len() {
            rank @ ..=MAX_STATIC_RANK => rank.to_string(),
            _ => "D".into(),
        };
        format!("let x{n}: ndarray::Array{rank}<{element}> = input(shapes, {n});")
    });
    let (definition, function) = match case.equation() {
        Some((terms, output)) => (block(case, &element, &terms, output), "case".into()),
        None => (String::new(), format!("formulas::{}", case.computation)),
    };
    let arguments = join((0..case.shapes.len()).map(|n| format!("&x{n}")), ", ");
    format!(
        "({:?}, |shapes, budget| {{\n{definition}\n{}\nmeasure(budget, || {function}::run({arguments}))\n}})",
        case.name,
        join(inputs, "\n"),
    )
}

fn block(case: &Case, element: &str, terms: &[&str], output: &str) -> String {
    let mut indices: Vec<char> = terms.concat().chars().collect();
    indices.sort_unstable();
    indices.dedup();
    let list = |prefix: char, term: &str| {
        let number = |index| indices.partition_point(|&other| other < index);
        join(term.chars().map(|x| format!("{prefix}{}", number(x))), ", ")
    };
    let operands = || terms.iter().enumerate();
    let parameters = operands().map(|(n, term)| format!("x{n}: {element}[{}]", list('N', term)));
    // `einsum` has only 52 letters. Index notation takes any number of names.
    let body = if case.computation.is_ascii() {
        let arguments = join(operands().map(|(n, _)| format!("x{n}")), ", ");
        format!("einsum({:?}, {arguments})", case.computation)
    } else {
        let factors = operands().map(|(n, term)| format!("x{n}[{}]", list('i', term)));
        format!("let y[{}] = {}; y", list('i', output), join(factors, " * "))
    };
    format!(
        "eingraph::graph! {{ fn case<{}>({}) -> {element}[{}] {{ {body} }} }}",
        list('N', &String::from_iter(&indices)),
        join(parameters, ", "),
        list('N', output),
    )
}

fn join(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}
