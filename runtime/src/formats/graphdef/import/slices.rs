//! TensorFlow's ops that take parts of a tensor: slices and splits.

use eingraph_ir::{
    Combine, Extent, Extreme, NodeId, Positions, RuleError, Subscript, resolve_axis,
};

use super::call::{Built, Call, MAX_ITEMS, Rule};

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "StridedSlice" => |call| {
            let x = call.x(0)?;
            let spans = strided_spans(call, &call.shape(x))?;
            call.slice(x, spans)
        },
        "StridedSliceGrad" => strided_slice_gradient,
        "Slice" => slice,
        "Roll" => roll,
        "MirrorPad" => mirror_pad,
        "Split" => |call| {
            let (x, pieces) = (call.x(1)?, output_count(call, "num_split")?);
            let axis = call.axis(0, x)?;
            let length = &call.shape(x)[axis] / &pieces.into();
            split(call, x, axis, vec![length; pieces])
        },
        "SplitV" => |call| {
            let (x, mut lengths) = (call.x(0)?, call.extents(1)?);
            let axis = call.axis(2, x)?;
            if let Some(open) = lengths.iter().position(|length| length.known() == Some(-1)) {
                lengths[open] = &call.shape(x)[axis] - &(total(&lengths) + Extent::ONE);
            }
            split(call, x, axis, lengths)
        },
        "Unpack" => |call| {
            let (x, pieces) = (call.x(0)?, output_count(call, "num")?);
            let axis = resolve_axis(
                call.def.or_default::<i64>("axis")? as isize,
                call.operand(x),
            )?;
            let x = with_extent(call, x, axis, pieces.into())?;
            let piece = |position: usize| call.slice_along(x, axis, Span::At(position.into()));
            let pieces = (0..pieces).map(piece).collect::<Built<_>>()?;
            call.outputs(pieces)
        },
        _ => return None,
    })
}

/// What a slice has for one axis.
#[derive(Clone)]
pub(super) enum Span {
    /// Drops an axis of the operand.
    At(Extent),
    Run {
        start: Extent,
        step: i64,
        length: Extent,
    },
    /// Adds an axis that the operand lacks.
    New,
}

impl Span {
    pub(super) fn forward(start: Extent, length: Extent) -> Self {
        let step = 1;
        Self::Run {
            start,
            step,
            length,
        }
    }

    pub(super) fn whole(extent: &Extent) -> Self {
        Self::forward(Extent::ZERO, extent.clone())
    }
}

fn positions(spans: Vec<Span>) -> Positions {
    let (mut shape, mut subscripts) = (Vec::new(), Vec::new());
    for span in spans {
        match span {
            Span::At(position) => subscripts.push(Subscript::fixed(position)),
            Span::Run { length, .. } if length == Extent::ZERO => {
                subscripts.push(Subscript::axis(shape.len()));
                shape.push(length);
            }
            Span::Run {
                start,
                step,
                length,
            } => {
                subscripts.push(Subscript {
                    offset: start,
                    steps: vec![(shape.len(), Extent::from_i64(step))],
                });
                shape.push(length);
            }
            Span::New => shape.push(Extent::ONE),
        }
    }
    Positions {
        shape,
        subscripts,
        indexed: Vec::new(),
    }
}

impl Call<'_, '_, '_> {
    fn slice(&mut self, x: NodeId, spans: Vec<Span>) -> Built {
        self.gather(x, (positions(spans), Vec::new()))
    }

    pub(super) fn slice_along(&mut self, x: NodeId, axis: usize, span: Span) -> Built {
        let mut spans: Vec<Span> = self.shape(x).iter().map(Span::whole).collect();
        spans[axis] = span;
        self.slice(x, spans)
    }

    /// The position that a bound of a slice stands for, which may lie outside the axis. One beyond any
    /// extent stands for the `edges`.
    fn bound(&mut self, bound: &Extent, extent: &Extent, edges: [&Extent; 2]) -> Built<Extent> {
        let beyond_any = i64::from(i32::MAX);
        match bound.known().filter(|_| extent.known().is_none()) {
            Some(bound) if bound >= beyond_any => Ok(edges[1].clone()),
            Some(bound) if bound <= -beyond_any => Ok(edges[0].clone()),
            _ => self.position(bound, extent),
        }
    }

    /// An index, which counts from the end if it is negative.
    fn position(&mut self, index: &Extent, extent: &Extent) -> Built<Extent> {
        let mistake = format!("was imported for another sign of the index {index}");
        if *index != Extent::ZERO && index.at_most(&Extent::ZERO) == Some(true) {
            self.require(index, &Extent::from_i64(-1), &mistake)?;
            return Ok(index + extent);
        }
        self.require(&Extent::ZERO, index, &mistake)?;
        Ok(index.clone())
    }

    /// Python's `begin:end:step`.
    fn run(&mut self, bounds: [Option<&Extent>; 2], step: i64, extent: &Extent) -> Built<Span> {
        let (direction, stride) = (Extent::from_i64(step.signum()), Extent::from_i64(step));
        let (low, high) = match step {
            0 => return Err(RuleError::new("one of its strides is 0")),
            1.. => (Extent::ZERO, extent.clone()),
            _ => (Extent::from_i64(-1), extent - &Extent::ONE),
        };
        let mut ends = [low.clone(), high.clone()];
        if step < 0 {
            ends.reverse();
        }
        for (end, bound) in ends.iter_mut().zip(bounds) {
            if let Some(bound) = bound {
                *end = self.bound(bound, extent, [&low, &high])?;
            }
        }
        let [start, end] = ends;
        let count =
            |distance: &Extent| (distance - &Extent::ONE) / (&stride * &direction) + Extent::ONE;
        // A clamped extent would not stretch, so the run is required to have the one element.
        if extent.known().is_none() && ((&end - &start) * direction.clone()).is_one() {
            let length = Extent::ONE;
            return Ok(Span::Run {
                start,
                step,
                length,
            });
        }
        // It runs from the later of the start and one edge to the earlier of the end and the other.
        let (starts, ends) = match step {
            1.. => ([&start, &low], [&end, &high]),
            _ => ([&end, &low], [&start, &high]),
        };
        let distances = ends
            .into_iter()
            .flat_map(|end| starts.map(|start| end - start));
        let length = count(&Extreme::Min.of(distances).maximum(&Extent::ZERO));
        let start = start.maximum(&low).minimum(&high);
        Ok(Span::Run {
            start,
            step,
            length,
        })
    }
}

/// What the bounds, strides and masks take from a tensor of this shape.
fn strided_spans(call: &mut Call<'_, '_, '_>, shape: &[Extent]) -> Built<Vec<Span>> {
    let (begin, end, steps) = (call.extents(1)?, call.extents(2)?, call.integers(3)?);
    if begin.len() != steps.len() || end.len() != steps.len() || steps.len() > i64::BITS as usize {
        return Err(RuleError::new(
            "its bounds and strides must be short lists of one length",
        ));
    }
    let def = call.def;
    let mask = |key: &str| {
        let bits: i64 = def.or_default(key)?;
        Ok(move |item: usize| bits >> item & 1 == 1)
    };
    let (no_begin, no_end) = (mask("begin_mask")?, mask("end_mask")?);
    let (is_ellipsis, is_new) = (mask("ellipsis_mask")?, mask("new_axis_mask")?);
    let is_dropped = mask("shrink_axis_mask")?;

    let named = (0..steps.len())
        .filter(|&item| !is_ellipsis(item) && !is_new(item))
        .count();
    let ellipses = (0..steps.len()).filter(|&item| is_ellipsis(item)).count();
    if named > shape.len() || ellipses > 1 {
        let shape = eingraph_ir::list(shape);
        return Err(RuleError::new(format!(
            "it has too many subscripts for the shape [{shape}]"
        )));
    }
    let (mut spans, mut axes) = (Vec::new(), shape.iter());
    for item in 0..steps.len() {
        if is_ellipsis(item) {
            spans.extend(axes.by_ref().take(shape.len() - named).map(Span::whole));
        } else if is_new(item) {
            spans.push(Span::New);
        } else {
            let extent = axes.next().expect("the subscripts have been counted");
            let bounds = [(no_begin(item), &begin[item]), (no_end(item), &end[item])];
            let bounds = bounds.map(|(is_open, bound)| (!is_open).then_some(bound));
            spans.push(match is_dropped(item) {
                true => Span::At(call.position(&begin[item], extent)?),
                false => call.run(bounds, steps[item] as i64, extent)?,
            });
        }
    }
    spans.extend(axes.map(Span::whole));
    Ok(spans)
}

/// Zeros, with the last input where the slice would take it from.
fn strided_slice_gradient(call: &mut Call<'_, '_, '_>) -> Built {
    let (shape, x) = (call.extents(0)?, call.x(4)?);
    eingraph_ir::check_shape(&shape)?;
    let positions = positions(strided_spans(call, &shape)?);
    let zeros = call.zeros_for(x, shape)?;
    call.scatter(zeros, (positions, Vec::new()), x, Combine::Replace)
}

fn slice(call: &mut Call<'_, '_, '_>) -> Built {
    let (x, starts, lengths) = (call.x(0)?, call.extents(1)?, call.extents(2)?);
    call.check_per_axis(starts.len(), x)?;
    call.check_per_axis(lengths.len(), x)?;
    let span = |((start, length), extent): ((Extent, Extent), Extent)| match length.known() {
        Some(-1) => Span::forward(start.clone(), extent - start),
        _ => Span::forward(start, length),
    };
    let spans = starts.into_iter().zip(lengths).zip(call.shape(x)).map(span);
    call.slice(x, spans.collect())
}

fn roll(call: &mut Call<'_, '_, '_>) -> Built {
    let (mut x, shifts, axes) = (call.x(0)?, call.extents(1)?, call.integers(2)?);
    if shifts.len() != axes.len() {
        return Err(RuleError::new("it needs one shift for each axis"));
    }
    for (shift, axis) in shifts.into_iter().zip(axes) {
        let axis = resolve_axis(axis, call.operand(x))?;
        let extent = call.shape(x)[axis].clone();
        if extent != Extent::ZERO {
            let start = &extent * &(&shift / &extent + Extent::ONE) - shift;
            let twice = call.concat(&[x, x], axis)?;
            x = call.slice_along(twice, axis, Span::forward(start, extent))?;
        }
    }
    Ok(x)
}

fn mirror_pad(call: &mut Call<'_, '_, '_>) -> Built {
    let (mut x, runs) = (call.x(0)?, call.extents(1)?);
    call.check_per_axis(runs.len().div_ceil(2), x)?;
    let edge = match call.def.get("mode")? {
        "REFLECT" => Extent::ONE,
        "SYMMETRIC" => Extent::ZERO,
        mode => return Err(RuleError::new(format!("its mode {mode:?} is unknown"))),
    };
    for (axis, [before, after]) in runs.as_chunks().0.iter().enumerate() {
        let (extent, mirrored) = (call.shape(x)[axis].clone(), call.reverse(x, &[axis])?);
        let mut piece = |start, length: &Extent| {
            call.slice_along(mirrored, axis, Span::forward(start, length.clone()))
        };
        let pieces = [
            piece(extent - (&edge + before), before)?,
            x,
            piece(edge.clone(), after)?,
        ];
        x = call.concat(&pieces, axis)?;
    }
    Ok(x)
}

fn output_count(call: &Call<'_, '_, '_>, key: &str) -> Built<usize> {
    match call.def.get(key)? {
        count @ 1..=MAX_ITEMS => Ok(count),
        count => Err(RuleError::new(format!(
            "it has {count} outputs, and may have from 1 to {MAX_ITEMS}"
        ))),
    }
}

fn total(lengths: &[Extent]) -> Extent {
    lengths
        .iter()
        .fold(Extent::ZERO, |sum, length| &sum + length)
}

/// `x`, which must have this extent along an axis.
fn with_extent(call: &mut Call<'_, '_, '_>, x: NodeId, axis: usize, extent: Extent) -> Built {
    let mut shape = call.shape(x);
    shape[axis] = extent;
    call.ensure(x, shape)
}

fn split(call: &mut Call<'_, '_, '_>, x: NodeId, axis: usize, lengths: Vec<Extent>) -> Built {
    let x = with_extent(call, x, axis, total(&lengths))?;
    let (mut pieces, mut start) = (Vec::new(), Extent::ZERO);
    for length in lengths {
        let next = &start + &length;
        pieces.push(call.slice_along(x, axis, Span::forward(start, length))?);
        start = next;
    }
    call.outputs(pieces)
}
