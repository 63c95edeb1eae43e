//! TensorFlow's matrix products and `Einsum`, each as one contraction.

use eingraph_ir::{DType, Function, NodeId, RuleError};

use super::call::{Built, Call, Rule};

/// Labels from here up stand for the axes under `...`, counted from the right. Lower ones are bytes.
const ELLIPSIS: usize = 256;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "MatMul" => |call| matmul(call, ["transpose_a", "transpose_b"], false),
        "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => {
            |call| matmul(call, ["adj_x", "adj_y"], true)
        }
        "Einsum" => einsum,
        _ => return None,
    })
}

/// `flags` are the attributes that transpose each operand, and in a batched product conjugate it.
fn matmul(call: &mut Call<'_, '_, '_>, flags: [&str; 2], is_batched: bool) -> Built {
    let mut operands: [NodeId; 2] = call.first()?;
    for (x, flag) in operands.iter_mut().zip(flags) {
        let rank = call.rank(*x);
        if rank < 2 || (rank > 2 && !is_batched) {
            let x = call.operand(*x).typed();
            return Err(RuleError::new(format!("it multiplies matrices, but {x}")));
        }
        if call.def.or_default(flag)? {
            *x = call.transpose_matrices(*x)?;
            if is_batched && call.dtype(*x).is_complex() {
                *x = call.map(Function::Conj, &[*x])?;
            }
        }
        if let Some(dtype) = call.def.optional("Tout")? {
            *x = call.cast(*x, dtype)?;
        }
    }
    let ranks = operands.map(|x| call.rank(x));
    let unified = call.unify(&operands, |position, axis, extent| {
        match (position, ranks[position] - axis) {
            (0, 1) | (1, 2) => Some(0),
            (_, 1 | 2) => None,
            (_, from_end) => (!extent.is_one()).then_some(from_end),
        }
    })?;
    call.build(|builder| builder.matmul(unified[0], unified[1]))
}

fn einsum(call: &mut Call<'_, '_, '_>) -> Built {
    let (equation, operands): (&str, _) = (call.def.get("equation")?, call.all()?);
    let malformed = |fault: &str| RuleError::new(format!("the equation {equation:?} {fault}"));
    let (terms, output) = (equation.split_once("->")).ok_or_else(|| malformed("has no `->`"))?;
    if terms.split(',').count() != operands.len() {
        return Err(malformed("does not have one term for each input"));
    }
    let (mut labels, mut widest) = (Vec::new(), 0);
    for (term, &x) in terms.split(',').zip(&operands) {
        let covered = match term.contains("...") {
            true => call.rank(x).saturating_sub(term.len() - "...".len()),
            false => 0,
        };
        widest = widest.max(covered);
        labels.push(term_labels(term, covered));
        if labels[labels.len() - 1].len() != call.rank(x) {
            return Err(malformed("has a term of another rank than its input")
                .note(call.operand(x).typed()));
        }
    }
    if widest > 0 && !output.contains("...") {
        return Err(malformed("leaves the axes under `...` out of its output"));
    }
    let operands = call.unify(&operands, |position, axis, extent| {
        Some(labels[position][axis]).filter(|&label| label < ELLIPSIS || !extent.is_one())
    })?;
    let output = term_labels(output, widest);
    if (0..output.len()).any(|axis| output[..axis].contains(&output[axis])) {
        return onto_diagonals(call, &operands, labels, &output);
    }
    // The builder's `einsum` words its errors by letter, but takes no other labels.
    let is_plain = |c: char| c.is_ascii_alphabetic() || ",.->".contains(c);
    call.build(|builder| match equation.chars().all(is_plain) {
        true => builder.einsum(equation, &operands),
        false => builder.contract(&operands, labels, output, &[]),
    })
}

/// An output that repeats a label, as in `i->ii`, is zero off that diagonal.
fn onto_diagonals(
    call: &mut Call<'_, '_, '_>,
    operands: &[NodeId],
    labels: Vec<Vec<usize>>,
    output: &[usize],
) -> Built {
    let first = |axis: usize| (0..axis).find(|&other| output[other] == output[axis]);
    let (kept, repeats): (Vec<usize>, Vec<usize>) =
        (0..output.len()).partition(|&axis| first(axis).is_none());
    let distinct = kept.iter().map(|&axis| output[axis]).collect();
    let x = call.build(|builder| builder.contract(operands, labels, distinct, &[]))?;
    let mut x = call.insert_axes(x, &repeats)?;
    let zero = call.zero(call.dtype(x))?;
    for repeat in repeats {
        let first = first(repeat).expect("it repeats a label");
        let positions = call.iota(call.shape(x)[first].clone(), DType::I64)?;
        let mut along = |axis| call.insert_axes(positions, &Vec::from_iter(1..output.len() - axis));
        let positions = [along(first)?, along(repeat)?];
        let on_diagonal = call.map(Function::Eq, &positions)?;
        x = call.map(Function::Select, &[on_diagonal, x, zero])?;
    }
    Ok(x)
}

/// The label of each axis, when `...` covers `covered` of them.
fn term_labels(term: &str, covered: usize) -> Vec<usize> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    let [before, after] = [before, after].map(|part| part.bytes().map(usize::from));
    let between = (ELLIPSIS..ELLIPSIS + covered).rev();
    before.chain(between).chain(after).collect()
}
