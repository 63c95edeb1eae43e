//! The first pass: gives each extent its value, checks what had to wait for that, and turns nodes
//! into terms.

mod callees;
mod calls;
mod control;
mod indexed;
mod inline;
mod live;
mod opaque;
mod settled;

use std::sync::Arc;

use eingraph_ir::{
    DType, Extent, Function, Node, Number, Op, Solution, Subscript, Values, check_shape,
    order_steps,
};
use foldhash::HashMap;
use smallvec::SmallVec;

use self::callees::{Calls, Compile};
use self::settled::settled;
use super::index_map::{Affine, IndexMap};
use super::network::Network;
use super::prune::{Pruned, Source};
use super::term::{Kind, Program, Shape, Site, TermId, size};
use crate::array::{Layout, Packs};
use crate::error::{Error, Result};
use crate::exec::constant::Constant;
use crate::interrupt;
use crate::place::Device;

pub(crate) fn bind(
    pruned: &Pruned,
    dimensions: &Solution,
    feeds: &[Layout<'_>],
    (has_sites, device): (bool, Device),
    checks_finite: bool,
    compile: &Compile<'_>,
) -> Result<Program> {
    let calls = &Calls::new(pruned, compile);
    let mut scope = Scope::default();
    // For each node with results, the positions of those that are needed.
    let mut wanted = vec![Vec::new(); pruned.nodes.len()];
    for node in (pruned.nodes.iter()).filter(|node| node.source == Source::Computed) {
        if let Op::Result { position, .. } = node.entry.node.op {
            wanted[node.inputs[0]].push(position);
        }
    }
    scope.program.terms.reserve(2 * pruned.nodes.len());
    let mut ids: Vec<TermId> = Vec::with_capacity(pruned.nodes.len());
    // For each node, how many targets it waits for, and how many there are once it is done.
    let mut counts: Vec<(usize, usize)> = Vec::new();
    for (node, wanted) in pruned.nodes.iter().zip(&wanted) {
        interrupt::check()?;
        let (entry, program) = (&node.entry, &mut scope.program);
        let binder = Binder {
            name: &entry.name,
            node: &*calls.inliner.inside(&entry.node).map_err(Error::rule)?,
            wanted,
            dimensions,
            calls,
            checks_finite,
        };
        program.name = Arc::clone(&entry.name);
        program.site.device = entry.place.device.unwrap_or(device);
        if has_sites {
            let inherited = node.inputs.iter().map(|&input| counts[input].0);
            let waits = inherited.chain(node.control.iter().map(|&control| counts[control].1));
            program.site = Site {
                workers: entry.place.workers,
                waits: waits.max().unwrap_or(0),
                ..program.site
            };
        }
        let shape = match node.source {
            Source::Feed(feed) => feeds[feed].shape.into(),
            _ => binder.shape()?,
        };
        program.check_size(&shape)?;
        let first = program.terms.len();
        let id = match node.source {
            Source::Computed => {
                let inputs = calls.operands(node, wanted, &ids);
                binder.term(&mut scope, &inputs, &shape, &node.packs)?
            }
            _ if shape.contains(&0) => program.push(Kind::Empty, &[], entry.dtype(), &shape),
            Source::Nothing => program.push(Kind::Empty, &[], entry.dtype(), &[0]),
            Source::Feed(feed) => program.push(Kind::Feed(feed), &[], entry.dtype(), &shape),
            Source::Same(other) => ids[other],
            Source::True => program.fill(Number::Bool(true), entry.dtype(), &shape),
        };
        for term in &mut scope.program.terms[first..] {
            term.is_derived = entry.is_derived;
        }
        if node.is_target {
            scope.program.targets.push(id);
        }
        ids.push(id);
        counts.extend(has_sites.then_some((scope.program.site.waits, scope.program.targets.len())));
    }
    let assigns = pruned.assigns.iter().map(|(_, assign)| assign);
    let results = pruned.fetches.iter().chain(assigns);
    scope.program.results = results.map(|&result| ids[result]).collect();
    Ok(scope.program)
}

/// The program of a run, or of a loop's body, as it is being written.
#[derive(Default)]
struct Scope {
    program: Program,
    /// For the term of each node with results, the terms of those that are wanted.
    results: HashMap<TermId, Vec<Option<TermId>>>,
}

impl Scope {
    /// The term for a node with these results. It has no value, and is there only for its id.
    fn hold(&mut self, results: Vec<Option<TermId>>) -> TermId {
        let id = self.program.push(Kind::Empty, &[], DType::Bool, &[0]);
        self.results.insert(id, results);
        id
    }
}

struct Binder<'a> {
    name: &'a Arc<str>,
    node: &'a Node,
    /// The positions of the node's results that are needed.
    wanted: &'a [usize],
    dimensions: &'a Solution,
    calls: &'a Calls<'a>,
    /// Whether an op fails the run by making a NaN.
    checks_finite: bool,
}

impl Binder<'_> {
    fn dtype(&self) -> DType {
        let elem = self.node.ty.elem.known();
        elem.expect("element parameters are replaced before a node is added")
    }

    /// The node's shape, once its conditions have passed.
    fn shape(&self) -> Result<Shape> {
        let node = self.node;
        for condition in &node.conditions {
            let condition = condition.substitute(&|symbol| self.dimensions.value(symbol));
            self.require_known(&condition.left)?;
            self.require_known(&condition.right)?;
            if condition.holds() != Some(true) {
                return Err(Error::rule(condition.failure()));
            }
        }
        self.extents(&node.ty.shape)
    }

    fn extents(&self, shape: &[Extent]) -> Result<Shape> {
        let shape: SmallVec<[Extent; 6]> = shape
            .iter()
            .map(|extent| self.dimensions.apply(extent))
            .collect();
        check_shape(&shape).map_err(|error| {
            let error = error.note(self.typed());
            Error::rule(match &self.node.op {
                Op::View { subscripts, .. } if subscripts.iter().any(|at| at.steps.len() > 1) => {
                    error.help("a window is longer than the axis that it runs along")
                }
                _ => error,
            })
        })?;
        shape
            .iter()
            .map(|extent| Ok(self.value(extent)? as usize))
            .collect()
    }

    /// The node's type, with the values of its dimensions.
    fn typed(&self) -> String {
        let mut values = Vec::new();
        for symbol in self.node.ty.shape.iter().flat_map(Extent::symbols) {
            let value = self.dimensions.value(symbol);
            let value = value.map(|value| format!("{} is {value}", symbol.name));
            values.extend(value.filter(|value| !values.contains(value)));
        }
        let typed = format!("`{}` is {}", self.name, self.node.ty);
        match values.is_empty() {
            true => typed,
            false => format!("{typed}, where {}", values.join(" and ")),
        }
    }

    /// The term for a node that its op computes.
    fn term(
        &self,
        scope: &mut Scope,
        inputs: &[TermId],
        shape: &[usize],
        packs: &Arc<Packs>,
    ) -> Result<TermId> {
        let (dtype, program) = (self.dtype(), &mut scope.program);
        let is_empty = |&input: &TermId| program[input].kind == Kind::Empty;
        let kind = match &self.node.op {
            Op::Scatter { positions, combine } => {
                return self.scatter(program, positions, *combine, inputs);
            }
            _ if shape.contains(&0) => return Ok(program.push(Kind::Empty, &[], dtype, shape)),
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
                // A choice that is already made guards nothing, so no fault need be followed up to it.
                if *function == Function::Select
                    && let Some(truth) = settled(program, inputs[0])
                {
                    return Ok(program.broadcast(inputs[2 - usize::from(truth)], shape));
                }
                let inputs: SmallVec<[TermId; 3]> = inputs
                    .iter()
                    .map(|&input| program.broadcast(input, shape))
                    .collect();
                return Ok(program.push(Kind::Map(*function), &inputs, dtype, shape));
            }
            Op::Cast(_) if program[inputs[0]].dtype == dtype => return Ok(inputs[0]),
            Op::Cast(_) => Kind::Cast,
            Op::Reduce { reducer, axes } => return Ok(program.reduce(*reducer, inputs[0], axes)),
            &Op::Routine { routine, result } => {
                return self.routine(program, routine, result, inputs);
            }
            Op::Extern(external) => {
                return self.external(scope, external, inputs);
            }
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
                return Ok(program.view(inputs[0], shape, self.map(subscripts, shape)?));
            }
            Op::Gather(positions) => return self.gather(program, positions, inputs, shape),
            Op::Uniform { stream, .. } => {
                let all = program.push(
                    Kind::Uniform {
                        stream: *stream,
                        first: 0,
                    },
                    inputs,
                    dtype,
                    &[size(shape)],
                );
                return Ok(program.reshape(all, shape));
            }
            Op::Loop { body, trips } => {
                let results = self.iterate(scope, body, trips, inputs)?;
                return Ok(scope.hold(results));
            }
            Op::Branch { then, otherwise } => {
                let results = self.branch(scope, [then, otherwise], inputs)?;
                return Ok(scope.hold(results));
            }
            Op::Call(callee) => return self.call(scope, callee, inputs),
            Op::Result { position, .. } => {
                let result = scope.results[&inputs[0]][*position];
                return Ok(result.expect("a node that is bound is wanted"));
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
            // It moves a value to its own place, which a cast that changes nothing has.
            Op::Ensure(_) if program.is_elsewhere(inputs[0]) => Kind::Cast,
            Op::Ensure(_) | Op::StopGradient => return Ok(inputs[0]),
        };
        Ok(program.push(kind, inputs, dtype, shape))
    }

    fn map(&self, subscripts: &[Subscript], shape: &[usize]) -> Result<IndexMap> {
        subscripts
            .iter()
            .map(|subscript| self.affine(subscript, shape))
            .collect()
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
                self.name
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
                tensor: self.name.to_string(),
            }),
            None => Ok(()),
        }
    }
}
