//! TensorFlow's placeholders, constants and generated tensors, and its ops on shapes.

use std::collections::HashSet;

use eingraph_ir::{DType, Extent, NodeId, Number, Op, RuleError, Type, Values, list};

use super::call::{Built, Call, MAX_ITEMS, Rule};
use super::defaults;
use super::slices::Span;
use crate::formats::graphdef::proto::{NodeDef, Shape};
use crate::formats::graphdef::tensor;

/// Before this GraphDef version, a placeholder's empty shape meant an unknown one.
const FIRST_WITH_SCALAR_PLACEHOLDERS: i32 = 22;

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "Placeholder" | "PlaceholderV2" => placeholder,
        defaults::OP => placeholder_with_default,
        "Const" | "HostConst" => constant,
        "Fill" => |call| {
            let (shape, value) = (call.extents(0)?, call.x(1)?);
            call.check_per_axis(0, value)?;
            call.broadcast_to(value, &shape)
        },
        "ZerosLike" => |call| fill_like(call, false),
        "OnesLike" => |call| fill_like(call, true),
        "Range" => range,
        "EnsureShape" => |call| {
            let x = call.x(0)?;
            match stated(call.def.get("shape")?) {
                Some(stated) => narrowed(call, x, &stated),
                None => Ok(x),
            }
        },

        "Shape" | "VariableShape" => |call| shape_of(call, 0),
        "ShapeN" => |call| {
            let shapes = (0..call.input_count()).map(|position| shape_of(call, position));
            let shapes = shapes.collect::<Built<_>>()?;
            call.outputs(shapes)
        },
        "Size" => |call| {
            let size = Extent::product(&input_shape(call, 0)?);
            call.size(size, index_type(call, "out_type")?)
        },
        "Rank" => |call| {
            let rank = input_shape(call, 0)?.len();
            call.size(rank.into(), DType::I32)
        },
        "BroadcastArgs" => |call| {
            let [a, b] = padded_shapes(call)?;
            let defaults = &call.importer.defaults;
            let stretches =
                |a: &Extent, b: &Extent| a.is_one() || defaults.is_one(a) && !b.is_one();
            let wider = |(a, b)| if stretches(&a, &b) { b } else { a };
            let shape = a.into_iter().zip(b).map(wider).collect();
            vectors(call, [shape])
        },
        "BroadcastGradientArgs" => |call| {
            let stretched = |shape: Vec<Extent>| {
                let ones = (0..shape.len()).filter(|&axis| shape[axis].is_one());
                ones.map(Extent::from).collect()
            };
            let shapes = padded_shapes(call)?;
            call.importer.defaults.check_broadcast(&shapes)?;
            vectors(call, shapes.map(stretched))
        },
        "InvertPermutation" => |call| {
            let order = call.integers(0)?;
            let mut inverse: Vec<usize> = (0..order.len()).collect();
            inverse.sort_by_key(|&position| order[position]);
            if !inverse
                .iter()
                .map(|&n| order[n])
                .eq(0..order.len() as isize)
            {
                return Err(RuleError::new("its input is not a permutation"));
            }
            vectors(call, [inverse.into_iter().map(Extent::from).collect()])
        },
        "ListDiff" => list_diff,
        "DynamicStitch" => dynamic_stitch,
        "ConcatOffset" => concat_offset,
        _ => return None,
    })
}

fn placeholder_with_default(call: &mut Call<'_, '_, '_>) -> Built {
    let default = call.x(0)?;
    let mut shape = call.shape(default);
    if call.given.as_ref().is_some_and(|given| *given != shape) {
        return placeholder(call);
    }
    let sizes = call
        .def
        .optional("shape")?
        .and_then(stated)
        .unwrap_or_default();
    let defaults = &mut call.importer.defaults;
    if call.given.is_none() && call.importer.depth.is_outermost() {
        for (axis, extent) in shape.iter_mut().enumerate() {
            if sizes.get(axis).is_none_or(Option::is_none) {
                *extent = defaults.open(&format!("{}.dim{axis}", call.def.name), extent);
            }
        }
    }
    let x = call.apply(Op::Ensure(shape), &[default])?;
    call.importer.draft.mark_default(x);
    // It is there to be fed, so no shape may rest on its default.
    call.importer.statics.set(x, None);
    Ok(x)
}

/// The extents that a shape attribute fixes, unless it leaves the rank open.
pub(super) fn stated(shape: &Shape) -> Option<Vec<Option<i64>>> {
    let sizes = shape
        .dim
        .iter()
        .map(|dim| Some(dim.size).filter(|&size| size != -1));
    (!shape.unknown_rank).then(|| sizes.collect())
}

pub(super) fn has_unknown_rank(def: &NodeDef, producer: i32) -> bool {
    let is_old = def.op == "Placeholder" && producer < FIRST_WITH_SCALAR_PLACEHOLDERS;
    matches!(&*def.op, "Placeholder" | "PlaceholderV2")
        && def.optional("shape").is_ok_and(|shape: Option<&Shape>| {
            shape.is_none_or(|shape| shape.unknown_rank || (is_old && shape.dim.is_empty()))
        })
}

/// Refuses a shape for a feed that contradicts what the file fixes.
pub(super) fn check_fed(stated: &[Option<i64>], fed: &[Extent]) -> Built<()> {
    let fits = |(size, extent): (&Option<i64>, &Extent)| size.is_none() || *size == extent.known();
    if stated.len() == fed.len() && stated.iter().zip(fed).all(fits) {
        return Ok(());
    }
    let size = |size: &Option<i64>| size.map_or("?".into(), |size| size.to_string());
    let (stated, fed) = (list(stated.iter().map(size)), list(fed));
    Err(RuleError::new(format!(
        "it has shape [{stated}], and cannot be fed [{fed}]"
    )))
}

pub(super) fn placeholder(call: &mut Call<'_, '_, '_>) -> Built {
    let def = call.def;
    let stated = match has_unknown_rank(def, call.importer.file.producer) {
        true => None,
        false => stated(def.get("shape")?),
    };
    let shape = match (call.given.take(), stated) {
        (Some(given), Some(stated)) => check_fed(&stated, &given).map(|()| given)?,
        (Some(given), None) => given,
        (None, stated) => {
            let extent = |(axis, size): (usize, Option<i64>)| match size {
                Some(size) => Extent::from_i64(size),
                None => crate::Extent::dimension(&format!("{}.dim{axis}", def.name)).0,
            };
            stated
                .into_iter()
                .flatten()
                .enumerate()
                .map(extent)
                .collect()
        }
    };
    let dtype: DType = def.get("dtype")?;
    call.apply(Op::Input(Type::new(dtype, shape)), &[])
}

/// `x` with the extents that `stated` fixes.
fn narrowed(call: &mut Call<'_, '_, '_>, x: NodeId, stated: &[Option<i64>]) -> Built {
    call.check_per_axis(stated.len(), x)?;
    let extent = |(size, own): (&Option<i64>, Extent)| size.map_or(own, Extent::from_i64);
    call.ensure(x, stated.iter().zip(call.shape(x)).map(extent).collect())
}

/// A short list of values repeats its last, and an empty one means zeros. The repeats are a view.
fn constant(call: &mut Call<'_, '_, '_>) -> Built {
    let (sizes, values) = tensor::decode(call.def.get("value")?)?;
    let shape: Vec<Extent> = sizes.iter().map(|&size| size.into()).collect();
    let (dtype, listed, len) = (values.dtype(), values.len(), Extent::product(&shape));
    let mut hold = |shape, values| call.apply(Op::Constant { shape, values }, &[]);
    if len == listed.into() {
        return hold(sizes, values);
    }
    if listed <= 1 {
        let zero = || Values::from_numbers(dtype, &[Number::Int(0)]);
        let scalar = hold(Vec::new(), if listed == 0 { zero() } else { values })?;
        return call.broadcast_to(scalar, &shape);
    }
    let head = hold(vec![listed], values)?;
    let last = call.slice_along(head, 0, Span::At((listed - 1).into()))?;
    let flat = call.pad(head, &[(Extent::ZERO, len - listed.into())], Some(last))?;
    call.reshape(flat, shape)
}

fn fill_like(call: &mut Call<'_, '_, '_>, one: bool) -> Built {
    let x = call.input(0)?.node;
    let ty = call.operand(x).ty.clone();
    call.build(|builder| builder.fill(one, &ty))
}

fn range(call: &mut Call<'_, '_, '_>) -> Built {
    let bounds @ [start, _, step] = call.first()?;
    (bounds.into_iter()).try_for_each(|x| call.check_per_axis(0, x))?;
    let dtype = call.dtype(start);
    let whole = bounds.map(|x| Some(call.known(x)?[0].clone()));
    let length = match (whole, bounds.map(|x| float(call, x))) {
        ([Some(start), Some(limit), Some(step)], _) => &Extent::ZERO - &((start - limit) / step),
        (_, [Some(start), Some(limit), Some(step)]) => Extent::from_i64(match dtype {
            DType::F32 => ((limit as f32 - start as f32) / step as f32).ceil() as i64,
            _ => ((limit - start) / step).ceil() as i64,
        }),
        _ => {
            let message = "its length must follow from constants and shapes";
            return Err(RuleError::new(message));
        }
    };
    call.built_in.extend(bounds);
    let positions = call.iota(length, dtype)?;
    call.formula_of([positions, start, step], |[n, start, step]| {
        start + n * step
    })
}

/// The value of a scalar that is a constant, perhaps cast to a float.
fn float(call: &Call<'_, '_, '_>, x: NodeId) -> Option<f64> {
    let draft = &call.importer.draft;
    let mut node = draft.get(x);
    if matches!(node.op, Op::Cast(_)) && !call.dtype(x).is_integer() {
        node = draft.get(node.inputs[0]);
    }
    match &node.op {
        Op::Constant { values, .. } => match values.number(0)? {
            Number::Float(value) => Some(value),
            Number::Int(value) => Some(value as f64),
            Number::Bool(_) => None,
        },
        _ => None,
    }
}

fn input_shape(call: &mut Call<'_, '_, '_>, position: usize) -> Built<Vec<Extent>> {
    let x = match call.def.op == "VariableShape" {
        true if call.importer.depth.is_outermost() => call.variable(position)?,
        true => call.x(position)?,
        false => call.input(position)?.node,
    };
    Ok(call.shape(x))
}

fn index_type(call: &Call<'_, '_, '_>, key: &str) -> Built<DType> {
    Ok(call.def.optional(key)?.unwrap_or(DType::I32))
}

fn shape_of(call: &mut Call<'_, '_, '_>, position: usize) -> Built {
    let shape = input_shape(call, position)?;
    call.vector(&shape, index_type(call, "out_type")?)
}

/// Makes these the outputs, with the element type of the last input.
fn vectors(call: &mut Call<'_, '_, '_>, lists: impl IntoIterator<Item = Vec<Extent>>) -> Built {
    let last = call.input(call.input_count().max(1) - 1)?.node;
    let dtype = call.dtype(last);
    let outputs = lists.into_iter().map(|list| call.vector(&list, dtype));
    let outputs = outputs.collect::<Built<_>>()?;
    call.outputs(outputs)
}

/// The shapes in the two inputs, with 1s in front of the shorter.
fn padded_shapes(call: &mut Call<'_, '_, '_>) -> Built<[Vec<Extent>; 2]> {
    let shapes = [call.extents(0)?, call.extents(1)?];
    let rank = shapes[0].len().max(shapes[1].len());
    Ok(shapes.map(|shape| [vec![Extent::ONE; rank - shape.len()], shape].concat()))
}

fn list_diff(call: &mut Call<'_, '_, '_>) -> Built {
    let (all, removed) = (
        call.integers(0)?,
        HashSet::<isize>::from_iter(call.integers(1)?),
    );
    let kept = (0..all.len()).filter(|&position| !removed.contains(&all[position]));
    let item = |position: usize| (Extent::from_i64(all[position] as i64), position.into());
    let (values, positions): (Vec<Extent>, Vec<Extent>) = kept.map(item).unzip();
    let positions = call.vector(&positions, index_type(call, "out_idx")?)?;
    let values = vectors(call, [values])?;
    call.outputs(vec![values, positions])
}

/// Only on lists of integers, as the gradient of a reduction uses it.
fn dynamic_stitch(call: &mut Call<'_, '_, '_>) -> Built {
    let (pairs, mut merged) = (call.input_count() / 2, Vec::new());
    for pair in 0..pairs {
        let (positions, values) = (call.integers(pair)?, call.extents(pairs + pair)?);
        let in_range = |position: &isize| (0..MAX_ITEMS as isize).contains(position);
        if positions.len() != values.len() || !positions.iter().all(in_range) {
            return Err(RuleError::new(
                "it must put single integers in a short list",
            ));
        }
        for (position, value) in positions.into_iter().zip(values) {
            merged.resize(merged.len().max(position as usize + 1), Extent::ZERO);
            merged[position as usize] = value;
        }
    }
    vectors(call, [merged])
}

fn concat_offset(call: &mut Call<'_, '_, '_>) -> Built {
    let (axis, mut offsets, mut start) = (call.integer(0)?, Vec::new(), Extent::ZERO);
    for position in 1..call.input_count() {
        let shape = call.extents(position)?;
        eingraph_ir::check_shape(&shape)?;
        let from = if axis < 0 { shape.len() } else { 0 };
        let axis = from
            .checked_add_signed(axis)
            .filter(|&axis| axis < shape.len());
        let axis = axis.ok_or_else(|| RuleError::new("its axis is out of range"))?;
        let mut offset = vec![Extent::ZERO; shape.len()];
        offset[axis] = start.clone();
        start = &start + &shape[axis];
        offsets.push(offset);
    }
    vectors(call, offsets)
}
