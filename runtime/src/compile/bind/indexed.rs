//! Binds gathers and scatters. One whose positions turn out to be fixed is a view or an overlay.

use std::sync::Arc;

use eingraph_ir::{Combine, DType, Function, Number, Positions};
use eingraph_kernels::{Reach, Transfer};

use super::Binder;
use crate::compile::index_map::IndexMap;
use crate::compile::indexed::Indexed;
use crate::compile::term::{Inputs, Kind, Program, Shape, TermId, size};
use crate::error::Result;
use crate::exec::faults::Index;

/// How deep an expression in constants is followed. `2 * l + 1` needs two.
const MAX_DEPTH: usize = 4;

impl Binder<'_> {
    /// A gather whose `shape` is not empty.
    pub(super) fn gather(
        &self,
        program: &mut Program,
        positions: &Positions,
        inputs: &[TermId],
        shape: &[usize],
    ) -> Result<TermId> {
        let (at, mut inputs) = self.indexed(program, positions, Transfer::Gather, inputs, shape)?;
        let table = &program[inputs[0]];
        let dtype = table.dtype;
        if table.kind == Kind::Empty {
            // Every index is at fault, and the run says which comes first.
            let room: Shape = table.shape.iter().map(|&extent| extent.max(1)).collect();
            inputs[0] = program.fill(Number::Int(0), dtype, &room);
        }
        Ok(match at.indices.is_empty() {
            true => program.view(inputs[0], shape, at.map),
            false => program.push(Kind::Gather(Box::new(at)), &inputs, dtype, shape),
        })
    }

    pub(super) fn scatter(
        &self,
        program: &mut Program,
        positions: &Positions,
        combine: Combine,
        inputs: &[TermId],
    ) -> Result<TermId> {
        let (table, points) = (inputs[0], self.extents(&positions.shape)?);
        program.check_size(&points)?;
        if points.contains(&0) {
            return Ok(table);
        }
        let read = [&[table], &inputs[2..]].concat();
        if program[table].kind == Kind::Empty {
            let mut failure = self.gather(program, positions, &read, &points)?;
            // The gradient of a guarded gather adds zeros, which an empty table can take too.
            if combine == Combine::Add {
                let (dtype, update) = (program[table].dtype, program.broadcast(inputs[1], &points));
                let adds = program.push(Kind::Cast, &[update], DType::Bool, &points);
                let sides = [adds, failure, update];
                failure = program.push(Kind::Map(Function::Select), &sides, dtype, &points);
            }
            program.targets.push(failure);
            return Ok(table);
        }
        let (dtype, shape) = (program[table].dtype, program[table].shape.clone());
        let transfer = Transfer::Scatter(combine);
        let (at, mut operands) = self.indexed(program, positions, transfer, &read, &points)?;
        let mut update = inputs[1];
        if dtype.is_integer() && matches!(combine, Combine::Div | Combine::Rem) {
            update = checked_divisor(program, update);
        }
        update = program.broadcast(update, &points);

        let is_filler = program[program.base(table)].size() == 1;
        let covers =
            at.indices.is_empty() && points == shape && at.map == IndexMap::identity(&shape);
        // This is what `pad` comes to with widths of 0.
        if is_filler && covers && combine == Combine::Replace {
            return Ok(update);
        }
        // An overlay fuses with what makes the update, but copies the table if that is read too.
        let is_large = combine == Combine::Replace && size(&points) > size(&shape) / 2;
        let users = |axis: usize| at.map.0.iter().filter(move |affine| affine.uses(axis));
        let is_plain =
            |axis: usize| points[axis] == 1 || users(axis).map(|affine| affine.steps.len()).eq([1]);
        if at.indices.is_empty() && (is_filler || is_large) && (0..points.len()).all(is_plain) {
            if let Some(function) = combine.function() {
                let before = program.view(table, &points, at.map.clone());
                update = program.push(Kind::Map(function), &[before, update], dtype, &points);
            }
            let copies = [program.copy(table), program.copy(update)];
            return Ok(program.push(Kind::Overlay(at.map), &copies, dtype, &shape));
        }

        operands.insert(1, update);
        // A small part of the table is copied first, so that the table itself is dead.
        for operand in &mut operands[1..] {
            if program.base(*operand) == program.base(table) && size(&points) < size(&shape) {
                *operand = program.copy(*operand);
            }
        }
        operands[0] = program.copy(table);
        Ok(program.push(Kind::Scatter(Box::new(at)), &operands, dtype, &shape))
    }

    /// Takes the table and its indices, and gives those that the run must read.
    fn indexed(
        &self,
        program: &mut Program,
        positions: &Positions,
        transfer: Transfer,
        inputs: &[TermId],
        shape: &[usize],
    ) -> Result<(Indexed, Inputs)> {
        let map = self.map(&positions.subscripts, shape)?;
        let mut at = Indexed {
            transfer,
            map,
            indices: Vec::new(),
        };
        let mut kept = Inputs::from_slice(&inputs[..1]);
        for (&axis, &index) in positions.indexed.iter().zip(&inputs[1..]) {
            let (table, affine) = (&program[inputs[0]], &mut at.map.0[axis]);
            let extent = table.shape[axis];
            let fixed = constant(program, index, MAX_DEPTH)
                .and_then(|value| affine.offset.checked_add(value.try_into().ok()?));
            let is_inside = |&offset: &isize| {
                let reach = Reach::new(
                    offset,
                    affine.steps.iter().map(|&(axis, step)| (shape[axis], step)),
                );
                reach.start >= 0 && reach.end <= extent as isize && reach.end < isize::MAX
            };
            if let Some(offset) = fixed.filter(is_inside) {
                affine.offset = offset;
                continue;
            }
            let name = Arc::clone(&program[program.base(index)].name);
            at.indices.push(Index {
                axis,
                extent,
                name,
                table: Arc::clone(&table.name),
            });
            let wide = match program[index].dtype {
                DType::I64 => index,
                _ => program.push(
                    Kind::Cast,
                    &[index],
                    DType::I64,
                    &program[index].shape.clone(),
                ),
            };
            kept.push(program.broadcast(wide, shape));
        }
        Ok((at, kept))
    }
}

/// `x + 0 / x`, which is `x` unless it fails the run as any integer division by zero does.
fn checked_divisor(program: &mut Program, x: TermId) -> TermId {
    let (dtype, shape) = (program[x].dtype, program[x].shape.clone());
    let zero = program.fill(Number::Int(0), dtype, &shape);
    let quotient = program.push(Kind::Map(Function::Div), &[zero, x], dtype, &shape);
    program.push(Kind::Map(Function::Add), &[x, quotient], dtype, &shape)
}

/// The value of every element of an integer term, if it is plain to see.
fn constant(program: &Program, id: TermId, depth: usize) -> Option<i64> {
    let term = &program[program.base(id)];
    let operand = |position: usize| constant(program, term.inputs[position], depth.checked_sub(1)?);
    match &term.kind {
        Kind::Constant(one) if term.size() == 1 => match one.values.number(0)? {
            Number::Int(value) => Some(value),
            Number::Bool(_) | Number::Float(_) => None,
        },
        _ if term.dtype != DType::I64 => None,
        Kind::Map(Function::Add) => Some(operand(0)?.wrapping_add(operand(1)?)),
        Kind::Map(Function::Sub) => Some(operand(0)?.wrapping_sub(operand(1)?)),
        Kind::Map(Function::Mul) => Some(operand(0)?.wrapping_mul(operand(1)?)),
        _ => None,
    }
}
