//! TensorFlow's stateless uniform numbers. Of its two seeds, the second is our stream.

use eingraph_ir::{DType, Extent, NodeId, Op, RuleError, Type};

use super::call::{Alias, Built, Call, Rule};
use super::slices::Span;
use crate::formats::graphdef::proto::Edge;

/// The codes of the algorithms "Philox" and "choose one", which on a CPU is Philox.
const PHILOX: [isize; 2] = [1, 3];

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "StatelessRandomUniform" => |call| {
            let seeds = call.x(1)?;
            uniform(call, seeds)
        },
        "StatelessRandomGetKeyCounter" => |call| {
            call.alias = Some(Alias::Key(call.x(0)?));
            let outputs = vec![call.apply(Op::Group, &[])?, call.apply(Op::Group, &[])?];
            call.outputs(outputs)
        },
        "StatelessRandomUniformV2" => |call| {
            let (key, algorithm) = (call.input(1)?.alias, call.integer(3)?);
            let counter = Edge {
                output: Some(1),
                ..Edge::parse(&call.def.input[1])
            };
            let is_plain =
                Edge::parse(&call.def.input[2]) == counter && PHILOX.contains(&algorithm);
            match key {
                Some(Alias::Key(seeds)) if is_plain => uniform(call, seeds),
                _ => Err(RuleError::new(
                    "only Philox with the key and the counter of one seed is supported",
                )),
            }
        },
        _ => return None,
    })
}

fn uniform(call: &mut Call<'_, '_, '_>, seeds: NodeId) -> Built {
    let dtype = call.def.optional("dtype")?.unwrap_or(DType::F32);
    let ty = Type::new(dtype, call.extents(0)?);
    let seeds = call.ensure(seeds, vec![2_usize.into()])?;
    // The first may vary if the two are packed.
    let node = call.importer.draft.get(seeds);
    let last = match (&node.op, &node.inputs[..]) {
        (Op::Concat { .. }, &[.., last]) => last,
        _ => seeds,
    };
    let stream = call.known(last).and_then(|known| known.last()?.known());
    let stream = stream.ok_or_else(|| {
        let seeds = call.operand(seeds);
        RuleError::new(format!(
            "the second of the seeds in {seeds} must be a constant"
        ))
    })?;

    let seeds = call.cast(seeds, DType::I64)?;
    let mut seed = |position: usize| call.slice_along(seeds, 0, Span::At(position.into()));
    let operands = [
        seed(0)?,
        seed(1)?,
        call.size(Extent::from_i64(stream), DType::I64)?,
    ];
    // Feeding another second seed fails the run, with a division by zero.
    let seed = call.formula_of(operands, |[first, second, stream]| {
        first / second.eq(stream).select(stream.number(1.0), 0.0)
    })?;
    call.built_in.push(last);
    let stream = stream as u64;
    call.apply(Op::Uniform { ty, stream }, &[seed])
}
