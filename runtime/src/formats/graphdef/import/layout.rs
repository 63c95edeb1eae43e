//! TensorFlow's ops that rearrange, repeat and join whole tensors.

use eingraph_ir::{
    DType, Extent, Function, NodeId, Op, RuleError, Subscript, count, resolve_axes, resolve_axis,
};

use super::call::{Built, Call, Rule};

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "Reshape" => |call| {
            let (x, mut shape) = (call.x(0)?, call.extents(1)?);
            // Beside an extent of 0, TensorFlow works out -1 from the extents that are not 0.
            let open = shape.iter().position(|extent| extent.known() == Some(-1));
            if let Some(open) = open.filter(|_| shape.contains(&Extent::ZERO)) {
                shape[open] = Extent::ONE;
                let [before, after] = [&call.shape(x), &shape]
                    .map(|shape| Extent::product(shape.iter().filter(|&x| *x != Extent::ZERO)));
                shape[open] = before / after;
            }
            call.reshape(x, shape)
        },
        "Transpose" => transpose,
        "ConjugateTranspose" => |call| {
            let x = transpose(call)?;
            call.map(Function::Conj, &[x])
        },
        "ExpandDims" => |call| {
            let x = call.x(0)?;
            let axis = call.integer(1)?;
            let axis = new_axis(call, axis, x)?;
            call.insert_axes(x, &[axis])
        },
        "Squeeze" => squeeze,
        "BroadcastTo" => |call| {
            let (x, shape) = (call.x(0)?, call.extents(1)?);
            call.broadcast_to(x, &shape)
        },
        "Tile" => tile,
        "ReverseV2" => |call| {
            let x = call.x(0)?;
            let axes = call.axes(1, x)?;
            call.reverse(x, &axes)
        },
        "ConcatV2" => |call| {
            let last = call.input_count().max(2) - 1;
            concat(call, 0..last, last)
        },
        "Concat" => |call| concat(call, 1..call.input_count().max(2), 0),
        "Pack" => |call| {
            let mut pieces = call.all()?;
            let axis = new_axis(
                call,
                call.def.or_default::<i64>("axis")? as isize,
                pieces[0],
            )?;
            for piece in &mut pieces {
                let axis = axis.min(call.rank(*piece));
                *piece = call.insert_axes(*piece, &[axis])?;
            }
            call.concat(&pieces, axis)
        },
        "Pad" | "PadV2" => pad,
        "MatrixBandPart" => band_part,
        "Diag" | "MatrixDiag" | "MatrixDiagV2" | "MatrixDiagV3" => diagonal_matrices,
        "DiagPart" | "MatrixDiagPart" | "MatrixDiagPartV2" | "MatrixDiagPartV3" => diagonals,
        _ => return None,
    })
}

impl Call<'_, '_, '_> {
    pub(super) fn reshape(&mut self, mut x: NodeId, shape: Vec<Extent>) -> Built {
        let [before, after] = [&self.shape(x), &shape].map(Extent::product);
        let is_open = shape
            .iter()
            .any(|extent| extent.known() < Some(0) && extent.known().is_some());
        if !is_open && before.equals(&after) == Some(false) && (&before - &after).known().is_none()
        {
            x = self.build(|builder| builder.reshape(x, vec![before]))?;
            x = self.ensure(x, vec![after])?;
        }
        self.build(|builder| builder.reshape(x, shape))
    }

    pub(super) fn broadcast_to(&mut self, mut x: NodeId, shape: &[Extent]) -> Built {
        let mut own = self.shape(x);
        for ((axis, own), extent) in own.iter_mut().enumerate().rev().zip(shape.iter().rev()) {
            if own != extent && self.importer.defaults.is_one(own) {
                x = self.stretch(x, axis, extent)?;
            }
            if !own.is_one() && own.known().and(extent.known()).is_none() {
                *own = extent.clone();
            }
        }
        let x = self.ensure(x, own)?;
        self.build(|builder| builder.broadcast_to(x, shape))
    }

    pub(super) fn concat(&mut self, pieces: &[NodeId], axis: usize) -> Built {
        let pieces = self.unify(pieces, |_, other, _| (other != axis).then_some(other))?;
        self.apply(Op::Concat { axis }, &pieces)
    }

    /// Puts runs of the scalar `filler`, or else of zeros, before and after each axis.
    pub(super) fn pad(
        &mut self,
        x: NodeId,
        widths: &[(Extent, Extent)],
        filler: Option<NodeId>,
    ) -> Built {
        self.check_per_axis(widths.len(), x)?;
        match widths
            .iter()
            .all(|pair| *pair == (Extent::ZERO, Extent::ZERO))
        {
            true => Ok(x),
            false => self.build(|builder| builder.pad(x, widths, filler)),
        }
    }

    pub(super) fn reverse(&mut self, x: NodeId, axes: &[usize]) -> Built {
        let shape = self.shape(x);
        let subscript = |(axis, extent): (usize, &Extent)| match axes.contains(&axis) {
            true => Subscript {
                offset: extent - &Extent::ONE,
                steps: vec![(axis, Extent::from_i64(-1))],
            },
            false => Subscript::axis(axis),
        };
        let subscripts = shape.iter().enumerate().map(subscript).collect();
        self.build(|builder| builder.view(x, shape, subscripts))
    }

    /// Swaps the last two axes, which `x` has.
    pub(super) fn transpose_matrices(&mut self, x: NodeId) -> Built {
        let order: Vec<isize> = (0..self.rank(x) as isize - 2).chain([-1, -2]).collect();
        self.build(|builder| builder.transpose(x, Some(&order)))
    }

    /// Refuses a list that does not have one item for each axis of `x`.
    pub(super) fn check_per_axis(&self, items: usize, x: NodeId) -> Built<()> {
        match items == self.rank(x) {
            true => Ok(()),
            false => Err(RuleError::new(format!(
                "it is given numbers for {}, but {}",
                count(items, "axis", "axes"),
                self.operand(x).typed()
            ))),
        }
    }
}

/// The position among the axes of `x` of one that is added to them.
pub(super) fn new_axis(call: &Call<'_, '_, '_>, axis: isize, x: NodeId) -> Built<usize> {
    let rank = call.rank(x);
    let position = if axis < 0 { rank + 1 } else { 0 }.checked_add_signed(axis);
    position.filter(|&axis| axis <= rank).ok_or_else(|| {
        let x = call.operand(x).typed();
        RuleError::new(format!("a new axis cannot go at {axis}, since {x}"))
    })
}

fn transpose(call: &mut Call<'_, '_, '_>) -> Built {
    let (x, order) = (call.x(0)?, call.integers(1)?);
    call.build(|builder| builder.transpose(x, Some(&order)))
}

fn squeeze(call: &mut Call<'_, '_, '_>) -> Built {
    let x = call.x(0)?;
    let named: &[i64] = call.def.or_default("squeeze_dims")?;
    let named: Vec<isize> = named.iter().map(|&axis| axis as isize).collect();
    let (mut axes, mut shape) = (resolve_axes(&named, call.operand(x))?, call.shape(x));
    for (axis, extent) in shape.iter_mut().enumerate() {
        if axes.contains(&axis) {
            *extent = Extent::ONE;
        } else if named.is_empty() && extent.is_one() {
            axes.push(axis);
        } else if named.is_empty() {
            let excess = &*extent - &Extent::ONE;
            let mistake = format!("was imported to keep its axis of extent {extent}, which is 1");
            if extent.known().is_none() {
                call.require(&Extent::ONE, &(&excess * &excess), &mistake)?;
            }
        }
    }
    let x = call.ensure(x, shape)?;
    call.build(|builder| builder.remove_axes(x, &axes))
}

fn tile(call: &mut Call<'_, '_, '_>) -> Built {
    let (x, copies) = (call.x(0)?, call.extents(1)?);
    call.check_per_axis(copies.len(), x)?;
    let (mut split, mut merged, mut subscripts) = (Vec::new(), Vec::new(), Vec::new());
    for (extent, copies) in call.shape(x).into_iter().zip(copies) {
        merged.push(&extent * &copies);
        split.extend(Some(copies).filter(|copies| !copies.is_one()));
        subscripts.push(Subscript::axis(split.len()));
        split.push(extent);
    }
    let repeated = call.build(|builder| builder.view(x, split, subscripts))?;
    call.reshape(repeated, merged)
}

fn concat(call: &mut Call<'_, '_, '_>, pieces: std::ops::Range<usize>, axis: usize) -> Built {
    let pieces = call.values(pieces)?;
    let axis = call.axis(axis, pieces[0])?;
    call.concat(&pieces, axis)
}

fn pad(call: &mut Call<'_, '_, '_>) -> Built {
    let (x, runs) = (call.x(0)?, call.extents(1)?);
    call.check_per_axis(runs.len().div_ceil(2), x)?;
    let filler = (call.def.op == "PadV2").then(|| call.x(2)).transpose()?;
    let widths = runs.as_chunks::<2>().0.iter().cloned().map(Into::into);
    call.pad(x, &Vec::from_iter(widths), filler)
}

/// The extents of the last two axes.
fn matrix_extents(call: &Call<'_, '_, '_>, x: NodeId) -> Built<[Extent; 2]> {
    let (shape, rows) = (call.shape(x), resolve_axis(-2, call.operand(x))?);
    Ok([shape[rows].clone(), shape[rows + 1].clone()])
}

/// The column less the row, at each position of a matrix.
fn offsets(call: &mut Call<'_, '_, '_>, [rows, columns]: [Extent; 2], dtype: DType) -> Built {
    let (rows, columns) = (call.iota(rows, dtype)?, call.iota(columns, dtype)?);
    let rows = call.insert_axes(rows, &[1])?;
    call.map(Function::Sub, &[columns, rows])
}

fn band_part(call: &mut Call<'_, '_, '_>) -> Built {
    let [x, lower, upper] = call.first()?;
    let offsets = offsets(call, matrix_extents(call, x)?, call.dtype(lower))?;
    let inside = call.formula_of([offsets, lower, upper], |[offset, lower, upper]| {
        (lower.lt(0.0) | (-offset).le(lower)) & (upper.lt(0.0) | offset.le(upper))
    })?;
    let zero = call.zero(call.dtype(x))?;
    call.map(Function::Select, &[inside, x, zero])
}

/// The later versions of the diagonal ops have further inputs, which must be at their defaults.
fn require_main_diagonal(call: &mut Call<'_, '_, '_>, defaults: &[isize]) -> Built<()> {
    for (position, default) in (1..call.input_count()).zip(defaults) {
        if call
            .integers(position)?
            .iter()
            .any(|value| value != default)
        {
            return Err(RuleError::new(
                "only the main diagonal of a square matrix is supported",
            ));
        }
    }
    Ok(())
}

fn diagonal_matrices(call: &mut Call<'_, '_, '_>) -> Built {
    require_main_diagonal(call, &[0, -1, -1])?;
    let x = call.x(0)?;
    let last = resolve_axis(-1, call.operand(x))?;
    if call.def.op == "Diag" {
        call.check_per_axis(1, x)?;
    }
    let extent = call.shape(x)[last].clone();
    let offsets = offsets(call, [extent.clone(), extent], DType::I64)?;
    let on_diagonal = call.formula_of([offsets], |[offset]| offset.eq(0.0))?;
    let filler = match call.input_count() {
        1 => call.zero(call.dtype(x))?,
        _ => call.x(4)?,
    };
    let rows = call.insert_axes(x, &[last])?;
    call.map(Function::Select, &[on_diagonal, rows, filler])
}

fn diagonals(call: &mut Call<'_, '_, '_>) -> Built {
    require_main_diagonal(call, &[0])?;
    let x = call.x(0)?;
    if call.def.op == "DiagPart" {
        call.check_per_axis(2, x)?;
    }
    if call.input_count() > 1 {
        // The padding, which the main diagonal does not need.
        call.input(2)?;
    }
    let [rows, columns] = matrix_extents(call, x)?;
    let (mut shape, last) = (call.shape(x), call.rank(x) - 2);
    shape.truncate(last);
    shape.push(rows.minimum(&columns));
    let subscripts = (0..=last).chain([last]).map(Subscript::axis).collect();
    call.build(|builder| builder.view(x, shape, subscripts))
}

impl Call<'_, '_, '_> {
    /// `x` with `extent` along an axis that in each run has either that extent or 1.
    pub(super) fn stretch(&mut self, x: NodeId, axis: usize, extent: &Extent) -> Built {
        let mut shape = self.shape(x);
        let own = std::mem::replace(&mut shape[axis], extent.clone());
        let misfit = &(&own - &Extent::ONE) * &(&own - extent);
        let mistake = format!("cannot stretch an axis of extent {own} to {extent}");
        self.require(&misfit, &Extent::ZERO, &mistake)?;
        self.require(&Extent::ZERO, &misfit, &mistake)?;
        // This is 1 if the two are equal, and 0 if more than one element comes from one.
        let step = (&own + &Extent::ONE) / (extent + &Extent::ONE);
        let mut subscripts = Vec::from_iter((0..shape.len()).map(Subscript::axis));
        subscripts[axis].steps = vec![(axis, step)];
        self.build(|builder| builder.view(x, shape, subscripts))
    }
}
