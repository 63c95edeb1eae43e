//! TensorFlow's calls and its functional branches, `If` and `Case`.

use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::{
    Body, Builder, Callee, DType, Derivative, Function, NodeId, Number, Op, RuleError,
};

use super::call::{Built, Call, Rule};
use super::functions::{compose, copy_into, truth};
use super::library::{Argument, Instance};
use crate::formats::graphdef::proto::NameAttrList;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "PartitionedCall" | "StatefulPartitionedCall" => |call| {
            let function: &NameAttrList = call.def.get("f")?;
            call_function(call, &function.name, 0)
        },
        "If" | "StatelessIf" => if_else,
        "Case" | "StatelessCase" => case,
        _ => return None,
    })
}

/// Passes the inputs from `first` on.
fn call_function(call: &mut Call<'_, '_, '_>, name: &str, first: usize) -> Built {
    let (operands, arguments) = arguments(call, first)?;
    let instance = instance(call, name, arguments)?;
    let (callee, known) = &*instance;
    let mut results = call.results_of(Op::Call(Arc::clone(callee)), &operands)?;
    // A shape that it returns must not seem to depend on the values of its arguments.
    for (result, known) in results.iter_mut().zip(known) {
        if let Some(known) = known {
            let vector = call.vector(known, call.dtype(*result))?;
            *result = call.apply(Op::Reshape(call.shape(*result)), &[vector])?;
        }
    }
    finish(call, results)
}

/// A function is imported once for each set of arguments.
fn instance(call: &Call<'_, '_, '_>, name: &str, arguments: Vec<Argument>) -> Built<Instance> {
    let (instances, key) = (
        &call.importer.library.instances,
        (name.to_owned(), arguments),
    );
    if let Some(found) = instances.borrow().get(&key) {
        let recursive = || RuleError::new(format!("the function `{name}` is recursive"));
        return found.clone().ok_or_else(recursive);
    }
    instances.borrow_mut().insert(key.clone(), None);
    let function = call.open(name, key.1.len(), None)?;
    let wanted = Vec::from_iter((0..function.signature.outputs.len()).map(|n| (n, None)));
    let imported = call.import(function, &key.1, &wanted, call.importer.depth.in_body()?)?;
    let callee = Callee {
        name: name.into(),
        body: imported.body,
        derivative: Derivative::OfBody,
    };
    let instance = Rc::new((Arc::new(callee), imported.known));
    instances
        .borrow_mut()
        .insert(key, Some(Rc::clone(&instance)));
    Ok(instance)
}

fn if_else(call: &mut Call<'_, '_, '_>) -> Built {
    let names: [&NameAttrList; 2] = [call.def.get("then_branch")?, call.def.get("else_branch")?];
    let test = call.x(0)?;
    if let Some(test) = settled(call, test) {
        return call_function(call, &names[usize::from(test == 0)].name, 1);
    }
    let test = call.build(|builder| truth(builder, test))?;
    let (operands, arguments) = arguments(call, 1)?;
    let sides = sides(call, &names, &arguments)?;
    let [then, otherwise] = [0, 1].map(|side| Arc::clone(&sides[side]));
    let results = call.results_of(
        Op::Branch { then, otherwise },
        &[&[test], &operands[..]].concat(),
    )?;
    finish(call, results)
}

/// An index that is out of range chooses the last function.
fn case(call: &mut Call<'_, '_, '_>) -> Built {
    let (names, index): (&[NameAttrList], _) = (call.def.get("branches")?, call.x(0)?);
    let last = names
        .last()
        .ok_or_else(|| RuleError::new("it has no branches"))?;
    if call.dtype(index) != DType::I32 || call.rank(index) > 0 {
        let typed = call.operand(index).typed();
        return Err(RuleError::new(format!(
            "its index must be i32[], but {typed}"
        )));
    }
    if let Some(index) = settled(call, index).or((names.len() == 1).then_some(0)) {
        let chosen = usize::try_from(index)
            .ok()
            .and_then(|index| names.get(index));
        return call_function(call, &chosen.unwrap_or(last).name, 1);
    }
    let (operands, arguments) = arguments(call, 1)?;
    let sides = sides(call, &Vec::from_iter(names), &arguments)?;
    let (op, middle) = halves(&sides, 0)?;
    let test = call.build(|builder| is_below(builder, index, middle))?;
    let results = call.results_of(op, &[&[test, index], &operands[..]].concat())?;
    finish(call, results)
}

/// A branch between the halves of two or more sides, and the index at which the second starts. Each
/// half takes the index first. `start` is the index of the first side.
fn halves(sides: &[Arc<Body>], start: usize) -> Built<(Op, usize)> {
    let half = |sides: &[Arc<Body>], start| {
        compose(&[(".index", DType::I32)], &sides[0], |nodes, inputs| {
            if let [only] = sides {
                return Ok(copy_into(nodes, only, &inputs[1..]));
            }
            let (op, middle) = halves(sides, start)?;
            let mut builder = Builder::new(nodes);
            let test = is_below(&mut builder, inputs[0], middle)?;
            builder.apply_all(op, &[&[test], inputs].concat())
        })
    };
    let (first, second) = sides.split_at(sides.len() / 2);
    let middle = start + first.len();
    let (then, otherwise) = (half(first, start)?, half(second, middle)?);
    Ok((Op::Branch { then, otherwise }, middle))
}

/// Whether `index` is one of `0..end`.
fn is_below(builder: &mut Builder<'_>, index: NodeId, end: usize) -> Built {
    let mut compare = |function, number: usize| {
        let number = builder.scalar(Number::Int(number as i64), DType::I32.into())?;
        builder.map(function, &[index, number])
    };
    let tests = [compare(Function::Ge, 0)?, compare(Function::Lt, end)?];
    builder.map(Function::And, &tests)
}

/// The value of a scalar that follows from constants and shapes. Only the side that it chooses is
/// imported, since another may not fit the shapes.
fn settled(call: &mut Call<'_, '_, '_>, x: NodeId) -> Option<i64> {
    let known = (call.rank(x) == 0).then(|| call.known(x))??[0].known()?;
    call.built_in.push(x);
    Some(known)
}

fn arguments(call: &mut Call<'_, '_, '_>, first: usize) -> Built<(Vec<NodeId>, Vec<Argument>)> {
    let operands = call.passed(first)?;
    let argument = |(position, &x)| call.argument(position, x, true);
    let arguments = operands.iter().enumerate().map(argument).collect();
    Ok((operands, arguments))
}

/// The bodies of the functions, whose results must have the shapes of the first one's.
fn sides(
    call: &Call<'_, '_, '_>,
    names: &[&NameAttrList],
    arguments: &[Argument],
) -> Built<Vec<Arc<Body>>> {
    let (depth, mut sides) = (call.importer.depth.in_body()?, Vec::<Arc<Body>>::new());
    for NameAttrList { name } in names {
        let first = sides.first();
        let function = call.open(
            name,
            arguments.len(),
            first.map(|first| first.results().len()),
        )?;
        let shape = |n: usize| first.map(|first| &first.ty(first.results()[n]).shape[..]);
        let wanted = Vec::from_iter((0..function.signature.outputs.len()).map(|n| (n, shape(n))));
        let side = call.import(function, arguments, &wanted, depth)?.body;
        sides.push(side);
    }
    Ok(sides)
}

/// A node with no outputs can still be waited for.
fn finish(call: &mut Call<'_, '_, '_>, results: Vec<NodeId>) -> Built {
    match results.is_empty() {
        true => call.apply(Op::Group, &[]),
        false => call.outputs(results),
    }
}
