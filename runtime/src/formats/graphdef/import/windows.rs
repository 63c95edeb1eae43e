//! TensorFlow's convolutions and pools, each a contraction or a reduction of a view of windows.

use std::ops::Range;

use eingraph_ir::{Extent, Function, NodeId, Number, Reducer, RuleError, Subscript, Type};

use super::call::{Built, Call, Rule};
use super::slices::Span;

/// The largest window of a max pool that is compared element by element, in one fused region. It
/// admits 5 × 5 and 3 × 3 × 3, and keeps the op to about a hundred nodes.
const MAX_UNROLLED: i64 = 27;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "Conv2D" | "Conv3D" | "DepthwiseConv2dNative" => |call| channels_last(call, convolve),
        "MaxPool" | "MaxPool3D" => |call| channels_last(call, max_pool),
        "AvgPool" | "AvgPool3D" => |call| channels_last(call, average),
        _ => return None,
    })
}

fn has_channels_first(call: &Call<'_, '_, '_>) -> Built<bool> {
    Ok(call
        .def
        .or_default::<&str>("data_format")?
        .starts_with("NC"))
}

/// Applies `lower` to the first input as `[batch, space…, channels]`.
fn channels_last(
    call: &mut Call<'_, '_, '_>,
    lower: fn(&mut Call<'_, '_, '_>, NodeId) -> Built,
) -> Built {
    let (x, rank) = (call.x(0)?, 2 + spatial_rank(call));
    call.check_per_axis(rank, x)?;
    let turn = usize::from(has_channels_first(call)?);
    let turned = |call: &mut Call<'_, '_, '_>, x, by: usize| {
        let mut order = Vec::from_iter(0..rank as isize);
        order[1..].rotate_left(by);
        call.build(|builder| builder.transpose(x, Some(&order)))
    };
    let x = turned(call, x, turn)?;
    let y = lower(call, x)?;
    turned(call, y, turn * (rank - 2))
}

fn spatial_rank(call: &Call<'_, '_, '_>) -> usize {
    2 + usize::from(call.def.op.ends_with("3D"))
}

/// The spatial part of an attribute that has `each` numbers for each axis, all `usual` elsewhere.
fn spatial(call: &Call<'_, '_, '_>, key: &str, each: usize, usual: i64) -> Built<Vec<Extent>> {
    let len = (2 + spatial_rank(call)) * each;
    let given: Option<&[i64]> = call.def.optional(key)?;
    let mut numbers = given.map_or(vec![usual; len], Vec::from);
    if numbers.len() == len && numbers.iter().all(|&number| number >= usual) {
        let start = (1 + usize::from(has_channels_first(call)?)) * each;
        let spatial = numbers.drain(start..start + len - 2 * each);
        let spatial = spatial.map(Extent::from_i64).collect();
        if numbers.iter().all(|&number| number == usual) {
            return Ok(spatial);
        }
    }
    Err(RuleError::new(format!(
        "its `{key}` must be {len} numbers of at least {usual}, and {usual} for the batch and the channels"
    )))
}

/// `[batch, space…, rest…]` as `[batch, windows…, rest…, sizes…]`, padded with `filler` or zeros.
/// Only the spatial axes in `axes` get windows.
fn windows(
    call: &mut Call<'_, '_, '_>,
    x: NodeId,
    sizes: &[Extent],
    axes: Range<usize>,
    filler: Option<NodeId>,
) -> Built {
    let (strides, dilations) = (
        spatial(call, "strides", 1, 1)?,
        spatial(call, "dilations", 1, 1)?,
    );
    let mut shape = call.shape(x);
    let mut widths = vec![(Extent::ZERO, Extent::ZERO); shape.len()];
    let mut subscripts = Vec::from_iter((0..shape.len()).map(Subscript::axis));
    for n in axes {
        let (stride, dilation) = (strides[n].clone(), dilations[n].clone());
        let (extent, one) = (shape[1 + n].clone(), &Extent::ONE);
        let span = &(&(&sizes[n] - one) * &dilation) + one;
        let fitting = |padded: &Extent| &(&(padded - &span) / &stride) + one;
        shape[1 + n] = match call.def.get("padding")? {
            "VALID" => fitting(&extent),
            "EXPLICIT" => {
                let pairs = spatial(call, "explicit_paddings", 2, 0)?;
                let (before, after) = (pairs[2 * n].clone(), pairs[2 * n + 1].clone());
                let padded = &(&extent + &before) + &after;
                widths[1 + n] = (before, after);
                fitting(&padded)
            }
            "SAME" => {
                let count = &(&(&extent + &stride) - one) / &stride;
                widths[1 + n] = same_padding(&extent, &count, &span, &stride);
                count
            }
            other => return Err(RuleError::new(format!("its padding {other:?} is unknown"))),
        };
        subscripts[1 + n].steps = vec![(1 + n, stride), (shape.len(), dilation)];
        shape.push(sizes[n].clone());
    }
    let x = call.pad(x, &widths, filler)?;
    call.build(|builder| builder.view(x, shape, subscripts))
}

/// The widths that make room for `count` windows, of which the second may be too large.
fn same_padding(
    extent: &Extent,
    count: &Extent,
    span: &Extent,
    stride: &Extent,
) -> (Extent, Extent) {
    let (total, two) = (
        &(count * stride) + span - (extent + stride),
        Extent::from_i64(2),
    );
    let total = match stride.at_most(span) {
        Some(true) => total,
        _ => total.maximum(&Extent::ZERO),
    };
    let before = match span.at_most(&two) {
        Some(true) => Extent::ZERO,
        _ => &total / &two,
    };
    // The most that any extent needs keeps the padded extent simple.
    let total = total.known().map_or(span - &Extent::ONE, Extent::from_i64);
    (before.clone(), total - before)
}

/// The channels are in groups, each with its own filters. A depthwise convolution has groups of one.
fn convolve(call: &mut Call<'_, '_, '_>, x: NodeId) -> Built {
    let (filter, space) = (call.x(1)?, spatial_rank(call));
    call.check_per_axis(space + 2, filter)?;
    let (mut shape, mut sizes) = (call.shape(x), call.shape(filter));
    let (channels, last) = (shape.split_off(space + 1).remove(0), sizes.split_off(space));
    let (inputs, outputs) = (last[0].clone(), last[1].clone());
    let [groups, inputs, outputs] = match (&channels / &inputs).known() {
        _ if call.def.op.starts_with("Depthwise") => [inputs, Extent::ONE, outputs],
        Some(groups) => [
            Extent::from_i64(groups),
            inputs,
            outputs / Extent::from_i64(groups),
        ],
        None => [Extent::ONE, inputs, outputs],
    };
    let x = call.reshape(x, [&shape[..], &[groups.clone(), inputs.clone()]].concat())?;
    let x = windows(call, x, &sizes, 0..space, None)?;
    let filter = call.reshape(
        filter,
        [&sizes[..], &[inputs, groups.clone(), outputs.clone()]].concat(),
    )?;

    // The labels are the axes of the windows, and one more for a group's outputs.
    let (group, input, output) = (space + 1, space + 2, call.rank(x));
    let labels = vec![
        (0..output).collect(),
        (input + 1..output).chain([input, group, output]).collect(),
    ];
    let kept = (0..=group).chain([output]).collect();
    let y = call.build(|builder| builder.contract(&[x, filter], labels, kept, &[]))?;
    let merged = [&call.shape(y)[..group], &[groups * outputs]].concat();
    call.reshape(y, merged)
}

/// Of equal elements the first is picked, and so gets the whole gradient, as in TensorFlow. A
/// reduction would share it among them.
fn max_pool(call: &mut Call<'_, '_, '_>, x: NodeId) -> Built {
    let (lowest, elem) = (Number::Float(f64::NEG_INFINITY), call.dtype(x).into());
    let lowest = call.build(|builder| builder.scalar(lowest, elem))?;
    let (sizes, rank) = (spatial(call, "ksize", 1, 1)?, call.rank(x));
    let is_small = |size: &Extent| size.known().is_some_and(|size| size <= MAX_UNROLLED);
    if is_small(&Extent::product(&sizes)) {
        let windows = windows(call, x, &sizes, 0..sizes.len(), Some(lowest))?;
        return first_greatest(call, windows, rank);
    }
    // One axis at a time. With the last axis first, the same element wins.
    (0..sizes.len()).rev().try_fold(x, |x, axis| {
        let lines = windows(call, x, &sizes, axis..axis + 1, Some(lowest))?;
        if is_small(&sizes[axis]) {
            return first_greatest(call, lines, rank);
        }
        let position = call.reduce(Reducer::ArgMax, lines, &[rank])?;
        let places = call.along(lines, position, rank, rank)?;
        call.gather(lines, places)
    })
}

/// Compares the elements of each window in turn, until `windows` has only `rank` axes.
fn first_greatest(call: &mut Call<'_, '_, '_>, windows: NodeId, rank: usize) -> Built {
    let Some(size) = call.shape(windows).get(rank).and_then(Extent::known) else {
        return Ok(windows);
    };
    let part = |call: &mut Call<'_, '_, '_>, position| {
        let part = call.slice_along(windows, rank, Span::At(Extent::from_i64(position)))?;
        first_greatest(call, part, rank)
    };
    (1..size).try_fold(part(call, 0)?, |best, position| {
        let next = part(call, position)?;
        call.formula_of([best, next], |[best, next]| {
            (best.lt(next) | next.ne(next)).select(next, best)
        })
    })
}

fn sum_pool(call: &mut Call<'_, '_, '_>, x: NodeId) -> Built {
    let sizes = spatial(call, "ksize", 1, 1)?;
    let windows = windows(call, x, &sizes, 0..sizes.len(), None)?;
    let axes = Vec::from_iter(call.rank(x)..call.rank(windows));
    call.reduce(Reducer::Sum, windows, &axes)
}

/// The padding does not count.
fn average(call: &mut Call<'_, '_, '_>, x: NodeId) -> Built {
    let (mut image, last) = (Type::new(call.dtype(x), call.shape(x)), call.rank(x) - 1);
    (image.shape[0], image.shape[last]) = (Extent::ONE, Extent::ONE);
    let ones = call.build(|builder| builder.fill(true, &image))?;
    let sums = [sum_pool(call, x)?, sum_pool(call, ones)?];
    call.map(Function::Div, &sums)
}
