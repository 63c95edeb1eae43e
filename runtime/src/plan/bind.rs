//! The first pass: gives each extent its value, checks what had to wait for that, and turns nodes
//! into terms.

use std::sync::Arc;

use eingraph_ir::{Extent, Number, Op, Solution, Subscript, Values, check_shape, order_steps};
use smallvec::SmallVec;

use super::index_map::Affine;
use super::network::Network;
use super::run::Packs;
use super::term::{Constant, Kind, Program, Shape, TermId};
use crate::array::Layout;
use crate::error::{Error, Result};
use crate::graph::Entry;
use crate::session::{Pruned, Source};

pub(super) fn bind(
    pruned: &Pruned,
    dimensions: &Solution,
    feeds: &[Layout<'_>],
) -> Result<Program> {
    let mut program = Program::default();
    let mut ids: Vec<TermId> = Vec::with_capacity(pruned.nodes.len());
    for node in &pruned.nodes {
        let entry = &node.entry;
        let binder = Binder { entry, dimensions };
        program.name = Arc::clone(&entry.name);
        let shape = match node.source {
            Source::Feed(feed) => feeds[feed].shape.into(),
            _ => binder.shape()?,
        };
        program.check_size(&shape)?;
        let id = match node.source {
            _ if shape.contains(&0) => program.push(Kind::Empty, &[], entry.dtype(), &shape),
            Source::Nothing => program.push(Kind::Empty, &[], entry.dtype(), &[0]),
            Source::Feed(feed) => program.push(Kind::Feed(feed), &[], entry.dtype(), &shape),
            Source::Same(other) => ids[other],
            Source::True => program.fill(Number::Bool(true), entry.dtype(), &shape),
            Source::Computed => {
                let inputs: SmallVec<[TermId; 3]> =
                    node.inputs.iter().map(|&input| ids[input]).collect();
                binder.term(&mut program, &inputs, &shape, &node.packs)?
            }
        };
        if node.is_target {
            program.targets.push(id);
        }
        ids.push(id);
    }
    let assigns = pruned.assigns.iter().map(|(_, assign)| assign);
    let results = pruned.fetches.iter().chain(assigns);
    program.results = results.map(|&result| ids[result]).collect();
    Ok(program)
}

struct Binder<'a> {
    entry: &'a Entry,
    dimensions: &'a Solution,
}

impl Binder<'_> {
    /// The node's shape, once its conditions have passed.
    fn shape(&self) -> Result<Shape> {
        let node = &self.entry.node;
        for condition in &node.conditions {
            let condition = condition.substitute(&|symbol| self.dimensions.value(symbol));
            self.require_known(&condition.left)?;
            self.require_known(&condition.right)?;
            if condition.holds() != Some(true) {
                return Err(Error::rule(condition.failure()));
            }
        }
        let shape: SmallVec<[Extent; 6]> = node
            .ty
            .shape
            .iter()
            .map(|extent| self.dimensions.apply(extent))
            .collect();
        check_shape(&shape).map_err(|error| {
            Error::rule(error.note(format!("`{}` is {}", self.entry.name, node.ty)))
        })?;
        shape
            .iter()
            .map(|extent| Ok(self.value(extent)? as usize))
            .collect()
    }

    /// The term for a node that is not empty.
    fn term(
        &self,
        program: &mut Program,
        inputs: &[TermId],
        shape: &[usize],
        packs: &Arc<Packs>,
    ) -> Result<TermId> {
        let dtype = self.entry.dtype();
        let is_empty = |&input: &TermId| program[input].kind == Kind::Empty;
        let kind = match &self.entry.node.op {
            Op::Input(_) | Op::Variable(_) | Op::Read | Op::Assign | Op::IsSet | Op::Group => {
                unreachable!("pruning gives these their sources")
            }
            Op::Constant { values, .. } => Kind::Constant(Constant {
                values: values.clone(),
                packs: Arc::clone(packs),
            }),
            Op::Literal { numbers, .. } => {
                Kind::Constant(Constant::new(Values::from_numbers(dtype, numbers)))
            }
            Op::Size { extent, .. } => {
                return Ok(program.fill(Number::Int(self.value(extent)? as i64), dtype, shape));
            }
            Op::Iota { .. } => Kind::Iota,
            Op::Map(function) => {
                let inputs: SmallVec<[TermId; 3]> = inputs
                    .iter()
                    .map(|&input| program.broadcast(input, shape))
                    .collect();
                return Ok(program.push(Kind::Map(*function), &inputs, dtype, shape));
            }
            Op::Cast(_) if program[inputs[0]].dtype == dtype => return Ok(inputs[0]),
            Op::Cast(_) => Kind::Cast,
            Op::Reduce { reducer, axes } => return Ok(program.reduce(*reducer, inputs[0], axes)),
            Op::CumSum { axis } => Kind::CumSum { axis: *axis },
            Op::Contract { .. } if inputs.iter().any(is_empty) => {
                return Ok(program.fill(Number::Int(0), dtype, shape));
            }
            Op::Contract {
                operands,
                output,
                order,
            } => {
                let shapes = inputs.iter().map(|&input| &program[input].shape[..]);
                let mut network =
                    Network::new(operands.iter().map(Vec::as_slice).zip(shapes), output);
                if !order.is_empty() {
                    network.steps = order_steps(order, inputs.len()).map_err(Error::rule)?;
                    network.is_pinned = true;
                }
                Kind::Network(Box::new(network))
            }
            Op::View { subscripts, .. } => {
                let map = subscripts
                    .iter()
                    .map(|subscript| self.affine(subscript, shape));
                return Ok(program.view(inputs[0], shape, map.collect::<Result<_>>()?));
            }
            Op::Reshape(_) => return Ok(program.reshape(inputs[0], shape)),
            Op::Concat { axis } => {
                let pieces: Vec<TermId> = inputs
                    .iter()
                    .copied()
                    .filter(|input| !is_empty(input))
                    .collect();
                let pieces: Vec<TermId> = pieces
                    .into_iter()
                    .map(|piece| program.copy(piece))
                    .collect();
                return Ok(program.push(Kind::Concat { axis: *axis }, &pieces, dtype, shape));
            }
            Op::Ensure(_) | Op::StopGradient => return Ok(inputs[0]),
            op => return Err(Error::invalid(format!("`{}` cannot be planned", op.name()))),
        };
        Ok(program.push(kind, inputs, dtype, shape))
    }

    fn affine(&self, subscript: &Subscript, shape: &[usize]) -> Result<Affine> {
        let mut affine = Affine {
            offset: self.value(&subscript.offset)?,
            ..Affine::default()
        };
        for (axis, step) in subscript.steps.iter().filter(|(axis, _)| shape[*axis] > 1) {
            affine.add_step(*axis, self.value(step)?);
        }
        Ok(affine)
    }

    fn value(&self, extent: &Extent) -> Result<isize> {
        let value = self.dimensions.apply(extent);
        self.require_known(&value)?;
        let overflow = || {
            Error::invalid(format!(
                "the extent {extent} in `{}` overflows or divides by zero",
                self.entry.name
            ))
        };
        value
            .known()
            .and_then(|value| value.try_into().ok())
            .ok_or_else(overflow)
    }

    fn require_known(&self, extent: &Extent) -> Result<()> {
        if extent.known().is_some() {
            return Ok(());
        }
        match extent.symbols().first() {
            Some(symbol) => Err(Error::UnknownDimension {
                dimension: symbol.name.to_string(),
                tensor: self.entry.name.to_string(),
            }),
            None => Ok(()),
        }
    }
}
