//! TensorFlow's functional `While`.
//!
//! One that counts up to a limit that follows from shapes becomes a loop with that count. Any other
//! carries its test, which is computed once before it and again at the end of each step.

use std::collections::HashMap;

use eingraph_ir::{Body, Builder, DType, Extent, Function, NodeId, Nodes, Op, Trips};

use super::call::{Built, Call, Rule};
use super::functions::{Imported, compose, copy, copy_into, truth};
use crate::formats::graphdef::proto::{FunctionDef, NameAttrList};

const COUNTER: (&str, DType) = (".step", DType::I64);

pub(super) fn rule(op: &str) -> Option<Rule> {
    matches!(op, "While" | "StatelessWhile").then_some(while_loop)
}

fn while_loop(call: &mut Call<'_, '_, '_>) -> Built {
    let (mut values, depth) = (call.passed(0)?, call.importer.depth.in_loop()?);
    let open = |key, outputs| {
        let name = &call.def.get::<&NameAttrList>(key)?.name;
        call.open(name, values.len(), Some(outputs))
    };
    let (test, step) = (open("cond", 1)?, open("body", values.len())?);

    // Those that are carried come first.
    let changes = changes(step);
    let (carried, fixed): (Vec<usize>, Vec<usize>) = (0..values.len()).partition(|&n| changes[n]);
    let order = [&carried[..], &fixed].concat();
    let operands = Vec::from_iter(order.iter().map(|&n| values[n]));
    let arguments = Vec::from_iter(
        order
            .iter()
            .map(|&n| call.argument(n, values[n], !changes[n])),
    );
    let next = arguments[..carried.len()].iter();
    let next =
        Vec::from_iter(next.map(|argument| (argument.position, Some(&argument.ty.shape[..]))));
    let test = call.import(test, &arguments, &[(0, None)], depth)?;
    let step = call.import(step, &arguments, &next, depth)?;

    let results = match count(call, &test, &step, &operands) {
        Some(count) => counted(call, count, &step.body, &operands)?,
        None => conditional(call, &test.body, &step.body, &operands)?,
    };
    for (result, position) in results.into_iter().zip(carried) {
        values[position] = result;
    }
    call.outputs(values)
}

fn counted(
    call: &mut Call<'_, '_, '_>,
    count: Extent,
    step: &Body,
    operands: &[NodeId],
) -> Built<Vec<NodeId>> {
    let body = compose(&[COUNTER], step, |nodes, inputs| {
        Ok(copy_into(nodes, step, &inputs[1..]))
    })?;
    let trips = Trips::Count(count);
    call.results_of(Op::Loop { body, trips }, operands)
}

fn conditional(
    call: &mut Call<'_, '_, '_>,
    test: &Body,
    step: &Body,
    operands: &[NodeId],
) -> Built<Vec<NodeId>> {
    let body = compose(&[COUNTER, (".test", DType::Bool)], step, |nodes, inputs| {
        let mut next = copy_into(nodes, step, &inputs[2..]);
        let all = [&next, &inputs[2 + next.len()..]].concat();
        let tested = copy_into(nodes, test, &all)[0];
        next.insert(0, truth(&mut Builder::new(nodes), tested)?);
        Ok(next)
    })?;
    let tested = copy(test, operands, |_, node| call.importer.draft.push(node))[0];
    let starts = call.build(|builder| truth(builder, tested))?;
    let trips = Trips::While;
    let mut results = call.results_of(Op::Loop { body, trips }, &[&[starts], operands].concat())?;
    results.remove(0);
    Ok(results)
}

/// Whether each output of a step is anything but a copy of its argument.
fn changes(step: &FunctionDef) -> Vec<bool> {
    // Each copy with the start of its chain. Missing a copy only means carrying its value.
    let mut originals: HashMap<&str, &str> = HashMap::new();
    for node in step.node.iter().filter(|node| node.op == "Identity") {
        if let Some(input) = node.input.first() {
            originals.insert(&node.name, original(&originals, input));
        }
    }
    let pairs = step.signature.inputs.iter().zip(&step.signature.outputs);
    let changes = pairs.map(|(input, output)| {
        let edge = step.ret.get(&output.name);
        edge.is_none_or(|edge| original(&originals, edge) != input.name)
    });
    changes.collect()
}

fn original<'a>(originals: &HashMap<&str, &'a str>, edge: &'a str) -> &'a str {
    let node = edge.split(':').next().unwrap_or(edge);
    originals.get(node).copied().unwrap_or(node)
}

/// How many steps there are, if the test is `i < n` and a step adds a positive number to `i`.
fn count(
    call: &mut Call<'_, '_, '_>,
    test: &Imported,
    step: &Imported,
    operands: &[NodeId],
) -> Option<Extent> {
    let (Function::Lt, counter, limit) = test.forms[0].as_ref()? else {
        return None;
    };
    let (Function::Add, counted, stride) = step.forms.get(counter.0)?.as_ref()? else {
        return None;
    };
    if counted != counter || stride.known() <= Some(0) {
        return None;
    }
    let start = call.known(operands[counter.0])?.first()?.clone();
    call.built_in.push(operands[counter.0]);
    Some(&((limit - &start) + (stride - &Extent::ONE)) / stride)
}
