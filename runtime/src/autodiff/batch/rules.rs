//! The batching rule of each primitive, for a node with an operand that varies with the batch.
//!
//! A rule keeps a diagonal where it can tell that the result is zero off it too.

use eingraph_ir::{
    Combine, Extent, Function, Node, NodeId, Op, Positions, Reducer, Routine, Subscript,
};

use super::pass::{Outcome, Pass};
use super::value::{Diagonals, Layout, Value, keeps_zeros, vanishes};
use crate::autodiff::tape::Built;

/// How many elementwise functions are computed again on a diagonal, rather than read from their
/// dense results. That covers tests such as `!mask` and `x - x == 0`, which are true off it.
const MAX_RECOMPUTED: usize = 3;

impl Pass<'_> {
    pub(super) fn rule(&self, node: &Node, operands: &[Value]) -> Built<Outcome> {
        let (x, shape) = (&operands[0], &node.ty.shape[..]);
        let value = match &node.op {
            Op::Input(_)
            | Op::Constant { .. }
            | Op::Literal { .. }
            | Op::Size { .. }
            | Op::Iota { .. } => unreachable!("these have no operands"),
            Op::Variable(_) | Op::Read | Op::Assign | Op::IsSet | Op::Group => {
                unreachable!("a body has no state")
            }
            Op::Map(function) => self.map(*function, node, operands)?,
            Op::Cast(_) | Op::StopGradient => Value {
                id: self.tape.apply(node.op.clone(), &[x.id])?,
                layout: x.layout.clone(),
            },
            // Every value gets the shape and the conditions of its node afterwards.
            Op::Ensure(_) => x.clone(),
            Op::Reduce { reducer, axes } => self.reduce(*reducer, axes, x)?,
            &Op::Routine { routine, result } => self.routine(routine, result, operands)?,
            Op::Contract {
                operands: labels,
                output,
                order,
            } => self.contract(labels, output, order, operands)?,
            Op::View { shape, subscripts } => {
                let positions = Positions {
                    shape: shape.clone(),
                    subscripts: subscripts.clone(),
                    indexed: Vec::new(),
                };
                self.gather(&positions, x, &[])?
            }
            Op::Gather(positions) => self.gather(positions, x, &operands[1..])?,
            Op::Scatter { positions, combine } => {
                self.scatter(positions, *combine, shape, operands)?
            }
            Op::Reshape(_) => self.reshape(&self.body.ty(node.inputs[0]).shape, shape, x)?,
            Op::Concat { axis } => self.concat(*axis, shape, operands)?,
            Op::Uniform { .. } => self.one_by_one(node, operands)?.remove(0),
            Op::Result { position, .. } => self.results[&node.inputs[0]][*position].clone(),

            Op::Call(callee) => return self.call(callee, node, operands).map(Outcome::Results),
            Op::Loop { body, trips } => {
                return (self.repeat(body, trips, node, operands)).map(Outcome::Results);
            }
            Op::Branch { then, otherwise } => {
                return (self.branch([then, otherwise], node, operands)).map(Outcome::Results);
            }
            Op::Extern(_) => return self.one_by_one(node, operands).map(Outcome::Results),
        };
        Ok(Outcome::Value(value))
    }

    fn map(&self, function: Function, node: &Node, operands: &[Value]) -> Built<Value> {
        let rank = node.ty.rank();
        let aligned = operands.iter().map(|x| self.aligned(x, rank));
        let aligned = aligned.collect::<Built<Vec<_>>>()?;
        let diagonals = self.batch.diagonals(&node.ty.shape, &|along| {
            let mut offered = aligned.iter().filter_map(|x| x.diagonal(along));
            offered.find(|&axis| vanishes(function, &|n| aligned[n].is_zero_off(along, axis)))
        });
        let id = self.map_on(function, node, rank, &diagonals, MAX_RECOMPUTED)?;
        Ok(Value::batched(id, diagonals))
    }

    /// The elementwise `node`, aligned to `rank`, on the `wanted` diagonals.
    fn map_on(
        &self,
        function: Function,
        node: &Node,
        rank: usize,
        wanted: &[Option<usize>],
        depth: usize,
    ) -> Built {
        let operand = |id: &NodeId| {
            let x = self.aligned(&self.values[id.0], rank)?;
            let own = x.layout.diagonals().unwrap_or(wanted);
            let is_larger = (own.iter().zip(wanted)).any(|(a, b)| a.is_none() && b.is_some());
            let source = &self.body.nodes()[id.0].1;
            match source.op {
                Op::Map(function) if is_larger && depth > 0 => {
                    self.map_on(function, source, rank, wanted, depth - 1)
                }
                _ => self.on_diagonals(&x, wanted),
            }
        };
        let operands = node.inputs.iter().map(operand).collect::<Built<Vec<_>>>()?;
        self.tape.apply(Op::Map(function), &operands)
    }

    /// A sum along a diagonal has one term, so it only moves the axis to the batch's place.
    fn reduce(&self, reducer: Reducer, axes: &[usize], x: &Value) -> Built<Value> {
        let x = self.keeping(x, &|_| matches!(reducer, Reducer::Sum | Reducer::Any))?;
        let (first, mut id, mut diagonals) = (self.batch.rank(), x.id, self.batch.dense());
        for (along, extent) in self.batch.extents.iter().enumerate() {
            let Some(axis) = x.diagonal(along) else {
                continue;
            };
            match axes.binary_search(&axis) {
                Ok(_) => id = self.merge_axes(id, along, first + axis, extent.clone())?,
                Err(dropped) => diagonals[along] = Some(axis - dropped),
            }
        }
        let axes = axes.iter().map(|axis| first + axis).collect();
        let id = self.tape.apply(Op::Reduce { reducer, axes }, &[id])?;
        Ok(Value::batched(id, diagonals))
    }

    fn routine(&self, routine: Routine, result: usize, operands: &[Value]) -> Built<Value> {
        let kept = |along| {
            let axis = operands[0].diagonal(along);
            axis.filter(|&axis| routine.keeps_zeros() && routine.is_batch_axis(axis))
        };
        let layout = Layout::Batched((0..self.batch.rank()).map(kept).collect());
        let operands = operands.iter().map(|x| self.converted(x, &layout));
        let operands = operands.collect::<Built<Vec<_>>>()?;
        let routine = routine.batched(self.batch.rank());
        let id = self
            .tape
            .apply(Op::Routine { routine, result }, &operands)?;
        Ok(Value { id, layout })
    }

    /// An axis of the batch takes the label that it forms a diagonal with, or else a new one.
    fn contract(
        &self,
        labels: &[Vec<usize>],
        output: &[usize],
        order: &[(usize, usize)],
        operands: &[Value],
    ) -> Built<Value> {
        let label_of = |n: usize, along: usize| Some(labels[n][operands[n].diagonal(along)?]);
        let unused = labels.iter().flatten().max().map_or(0, |last| last + 1);
        let mut leading: Vec<usize> = Vec::new();
        for along in 0..self.batch.rank() {
            let mut offered = (0..operands.len()).filter_map(|n| label_of(n, along));
            let label = offered.find(|label| !leading.contains(label));
            leading.push(label.unwrap_or(unused + along));
        }
        // The axes of the batch that are stored with extent 1, and the labels of all other axes.
        let split = |diagonals: &[Option<usize>], own: &[usize]| {
            let (absent, present): (Vec<usize>, Vec<usize>) =
                (0..diagonals.len()).partition(|&along| diagonals[along].is_some());
            let present = present.into_iter().map(|along| leading[along]);
            (absent, Vec::from_iter(present.chain(own.iter().copied())))
        };

        let (mut ids, mut all_labels) = (Vec::new(), Vec::new());
        for (n, x) in operands.iter().enumerate() {
            let x = self.keeping(x, &|along| label_of(n, along) == Some(leading[along]))?;
            let (absent, labels) = split(x.layout.diagonals().unwrap_or_default(), &labels[n]);
            ids.push(self.tape.remove_axes(x.id, &absent)?);
            all_labels.push(labels);
        }
        let place = |label: &usize| output.iter().position(|own| own == label);
        let diagonals: Diagonals = leading.iter().map(place).collect();
        let (absent, output) = split(&diagonals, output);
        let op = Op::Contract {
            operands: all_labels,
            output,
            order: order.to_vec(),
        };
        let id = self.tape.insert_axes(self.tape.apply(op, &ids)?, &absent)?;
        Ok(Value::batched(id, diagonals))
    }

    fn gather(&self, positions: &Positions, x: &Value, indices: &[Value]) -> Built<Value> {
        let are_shared = indices.iter().all(|x| x.layout.diagonals().is_none());
        let diagonals = self.batch.diagonals(&positions.shape, &|along| {
            followed(positions, x.diagonal(along).filter(|_| are_shared)?)
        });
        let x = self.keeping(x, &|along| diagonals[along].is_some())?;
        let indices = self.indices(positions, indices)?;
        let positions = self.positions(positions, &diagonals, x.layout.diagonals().is_some());
        let id = (self.tape).build(|builder| builder.gather(x.id, positions, &indices))?;
        Ok(Value::batched(id, diagonals))
    }

    fn scatter(
        &self,
        positions: &Positions,
        combine: Combine,
        shape: &[Extent],
        operands: &[Value],
    ) -> Built<Value> {
        let (x, indices) = (&operands[0], &operands[2..]);
        let update = self.aligned(&operands[1], positions.shape.len())?;
        let is_sparse =
            keeps_zeros(combine) && indices.iter().all(|x| x.layout.diagonals().is_none());
        let of_update = self.batch.diagonals(&positions.shape, &|along| {
            let is_diagonal = |&(axis, own): &(usize, usize)| {
                x.is_zero_off(along, axis)
                    && update.is_zero_off(along, own)
                    && shape[axis] == self.batch.extents[along]
            };
            let mut pairs =
                (0..shape.len()).filter_map(|axis| Some((axis, followed(positions, axis)?)));
            let (_, own) = pairs.find(is_diagonal).filter(|_| is_sparse)?;
            Some(own)
        });
        let of_x = |(along, own): (usize, &Option<usize>)| {
            let own = (*own)?;
            (0..shape.len())
                .find(|&axis| followed(positions, axis) == Some(own) && x.is_zero_off(along, axis))
        };
        let layout = Layout::Batched(of_update.iter().enumerate().map(of_x).collect());
        let mut ids = vec![
            self.converted(x, &layout)?,
            self.on_diagonals(&update, &of_update)?,
        ];
        ids.extend(self.indices(positions, indices)?);
        let positions = self.positions(positions, &of_update, true);
        let id = self.tape.apply(Op::Scatter { positions, combine }, &ids)?;
        Ok(Value { id, layout })
    }

    /// Index tensors that broadcast to the batch's axes and the shape of `positions`.
    fn indices(&self, positions: &Positions, indices: &[Value]) -> Built<Vec<NodeId>> {
        let index = |index| {
            let index = self.aligned(index, positions.shape.len())?;
            self.on_diagonals(&index, &self.batch.dense())
        };
        indices.iter().map(index).collect()
    }

    /// `positions` for each element of the batch, in a tensor that has its axes if it `is_batched`.
    fn positions(
        &self,
        positions: &Positions,
        diagonals: &[Option<usize>],
        is_batched: bool,
    ) -> Positions {
        let first = self.batch.rank();
        let added = if is_batched { first } else { 0 };
        let shifted = positions.subscripts.iter().map(|subscript| {
            let mut subscript = subscript.clone();
            (subscript.steps.iter_mut()).for_each(|(axis, _)| *axis += first);
            subscript
        });
        Positions {
            shape: [self.batch.leading(diagonals), positions.shape.clone()].concat(),
            subscripts: (0..added).map(Subscript::axis).chain(shifted).collect(),
            indexed: positions.indexed.iter().map(|axis| added + axis).collect(),
        }
    }

    fn reshape(&self, before: &[Extent], after: &[Extent], x: &Value) -> Built<Value> {
        let diagonals = self.batch.diagonals(after, &|along| {
            let old = x.diagonal(along)?;
            let outer = Extent::product(&before[..old]);
            (0..after.len())
                .find(|&new| after[new] == before[old] && Extent::product(&after[..new]) == outer)
        });
        let x = self.keeping(x, &|along| diagonals[along].is_some())?;
        let shape = [self.batch.leading(&diagonals), after.to_vec()].concat();
        let id = self.tape.apply(Op::Reshape(shape), &[x.id])?;
        Ok(Value::batched(id, diagonals))
    }

    fn concat(&self, axis: usize, shape: &[Extent], operands: &[Value]) -> Built<Value> {
        let layout = Layout::Batched(self.batch.diagonals(shape, &|along| {
            let offered = operands.iter().find_map(|x| x.diagonal(along));
            offered.filter(|&own| own != axis && operands.iter().all(|x| x.is_zero_off(along, own)))
        }));
        let parts = operands.iter().map(|x| self.converted(x, &layout));
        let axis = self.batch.rank() + axis;
        let id = (self.tape).apply(Op::Concat { axis }, &parts.collect::<Built<Vec<_>>>()?)?;
        Ok(Value { id, layout })
    }
}

/// The axis of `positions` whose index is the position along `axis` of the tensor, if there is one.
fn followed(positions: &Positions, axis: usize) -> Option<usize> {
    let own = positions.subscripts[axis].as_axis();
    own.filter(|_| !positions.indexed.contains(&axis))
}
