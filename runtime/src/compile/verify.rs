//! Checks what every pass may assume of a program.

use super::term::{Kind, Program, TermId};

/// The first rule that a term which is read breaks. Bodies are checked when passes run on them.
pub(super) fn verify(program: &Program) -> Result<(), String> {
    if program.roots().any(|root| root >= program.terms.len()) {
        return Err("a result or a target is no term".into());
    }
    for (id, readers) in program.readers().into_iter().enumerate() {
        if let Some(rule) = (readers > 0).then(|| broken_rule(program, id)).flatten() {
            return Err(format!("{rule}, but term {id} is {:?}", program[id]));
        }
    }
    Ok(())
}

fn broken_rule(program: &Program, id: TermId) -> Option<&'static str> {
    let term = &program[id];
    let mut inputs = term.inputs.iter().map(|&input| &program[input]);
    let (holds, rule) = match &term.kind {
        _ if term.inputs.iter().any(|&input| input >= id) => (false, "inputs come first"),
        Kind::Empty => (true, ""),
        _ if term.shape.contains(&0) => (false, "only an `Empty` term has no elements"),
        _ if inputs.clone().any(|input| input.kind == Kind::Empty) => {
            (false, "nothing reads an `Empty` term")
        }
        Kind::Map(_) | Kind::Cast | Kind::Copy => (
            inputs.all(|input| input.shape == term.shape),
            "an elementwise term has the shape of its inputs",
        ),
        Kind::Reshape => (
            inputs.all(|input| input.size() == term.size()),
            "a reshape keeps the number of elements",
        ),
        Kind::View(map) => (
            inputs.all(|input| {
                !matches!(input.kind, Kind::View(_)) && input.shape.len() == map.0.len()
            }),
            "a view has a subscript for each axis of its input, which is no view",
        ),
        Kind::Concat { .. } | Kind::Overlay(_) => (
            inputs.all(|input| matches!(input.kind, Kind::Copy | Kind::Loop(_))),
            "what is written into a larger term is a copy, whole or in tiles",
        ),
        Kind::Result(_) => (
            inputs.all(|input| matches!(input.kind, Kind::Opaque(_) | Kind::Loop(_))),
            "a result is of an opaque call or a loop",
        ),
        _ => (true, ""),
    };
    (!holds).then_some(rule)
}

#[cfg(test)]
mod tests {
    use eingraph_ir::DType;

    use super::*;

    #[test]
    fn a_term_of_the_wrong_shape_is_found() {
        let mut program = Program::default();
        let x = program.push(Kind::Feed(0), &[], DType::F32, &[3]);
        let [right, wrong] = [3, 4].map(|len| program.push(Kind::Cast, &[x], DType::F64, &[len]));
        program.results = vec![right];
        assert_eq!(verify(&program), Ok(()));
        program.results = vec![wrong];
        assert!(verify(&program).unwrap_err().starts_with("an elementwise"));
    }
}
