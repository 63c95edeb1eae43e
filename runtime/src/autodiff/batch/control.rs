//! The batching rules of calls, loops and branches, and the loop over the batch that serves where
//! no rule can.

use std::sync::Arc;

use eingraph_ir::{
    Body, Callee, Combine, DType, Derivative, Extent, Node, Op, Positions, Trips, Type,
};

use super::pass::Pass;
use super::value::{Layout, Value, layouts, values};
use crate::autodiff::tape::Built;

impl Pass<'_> {
    pub(super) fn call(
        &self,
        callee: &Callee,
        node: &Node,
        operands: &[Value],
    ) -> Built<Vec<Value>> {
        // The user's rule is for one set of arguments.
        if let Derivative::Custom(_) = callee.derivative {
            return self.one_by_one(node, operands);
        }
        let inputs = layouts(operands);
        let batched = self.batch.body(&callee.body, &inputs)?;
        let key = (std::ptr::from_ref(callee), inputs.clone());
        let new = || {
            let body = Arc::clone(&batched.body);
            Arc::new(Callee {
                body,
                ..callee.clone()
            })
        };
        let shared = Arc::clone(
            self.batch
                .callees
                .borrow_mut()
                .entry(key)
                .or_insert_with(new),
        );
        self.apply_all(Op::Call(shared), operands, &inputs, batched.results.clone())
    }

    /// A carried value takes the least layout that holds both its first value and its next.
    pub(super) fn repeat(
        &self,
        body: &Body,
        trips: &Trips,
        node: &Node,
        operands: &[Value],
    ) -> Built<Vec<Value>> {
        let mut inputs = [vec![Layout::Shared], layouts(operands)].concat();
        let step = loop {
            let step = self.batch.body(body, &inputs)?;
            let before = inputs.clone();
            for (layout, next) in inputs[1..].iter_mut().zip(&step.results) {
                *layout = layout.join(next);
            }
            if inputs == before {
                break step;
            }
        };
        if *trips == Trips::While && inputs[1].diagonals().is_some() {
            return self.one_by_one(node, operands);
        }
        let carried = inputs[1..=step.results.len()].to_vec();
        let op = Op::Loop {
            body: self.batch.giving(&step, &carried)?,
            trips: trips.clone(),
        };
        self.apply_all(op, operands, &inputs[1..], carried)
    }

    pub(super) fn branch(
        &self,
        [then, otherwise]: [&Body; 2],
        node: &Node,
        operands: &[Value],
    ) -> Built<Vec<Value>> {
        let inputs = layouts(operands);
        if inputs[0].diagonals().is_some() {
            return self.one_by_one(node, operands);
        }
        let first = self.batch.body(then, &inputs[1..])?;
        let second = self.batch.body(otherwise, &inputs[1..])?;
        let pairs = first.results.iter().zip(&second.results);
        let results: Vec<Layout> = pairs.map(|(a, b)| a.join(b)).collect();
        let op = Op::Branch {
            then: self.batch.giving(&first, &results)?,
            otherwise: self.batch.giving(&second, &results)?,
        };
        self.apply_all(op, operands, &inputs, results)
    }

    /// The `results` of an `op` that takes its operands in the layouts `inputs`.
    fn apply_all(
        &self,
        op: Op,
        operands: &[Value],
        inputs: &[Layout],
        results: Vec<Layout>,
    ) -> Built<Vec<Value>> {
        let operands = operands.iter().zip(inputs);
        let operands = operands.map(|(x, layout)| self.converted(x, layout));
        let operands = operands.collect::<Built<Vec<_>>>()?;
        Ok(values(self.tape.apply_all(op, &operands)?, results))
    }

    /// The value or the results of `node`, from a loop that runs it for each element of the batch.
    pub(super) fn one_by_one(&self, node: &Node, operands: &[Value]) -> Built<Vec<Value>> {
        let (tape, dense) = (&self.tape, Layout::Batched(self.batch.dense()));
        let count = Extent::product(&self.batch.extents);
        let rows_of = |ty: &Type| {
            let shape = [std::slice::from_ref(&count), &ty.shape].concat();
            Type::new(ty.elem.clone(), shape)
        };
        let types: Vec<&Type> = (node.op.results()).map_or(vec![&node.ty], Vec::from_iter);

        let mut outer = Vec::new();
        for ty in &types {
            outer.push(tape.fill(false, &rows_of(ty))?);
        }
        for (x, &id) in operands.iter().zip(&node.inputs) {
            outer.push(match x.layout.diagonals() {
                None => x.id,
                Some(_) => {
                    let rows = Op::Reshape(rows_of(self.body.ty(id)).shape);
                    tape.apply(rows, &[self.converted(x, &dense)?])?
                }
            });
        }

        let step = tape.nested();
        let mut inputs = vec![step.input(Type::new(DType::I64, Vec::new()))?];
        for &x in &outer {
            inputs.push(step.input(tape.ty(x))?);
        }
        let (counter, (stacks, given)) = (inputs[0], inputs[1..].split_at(types.len()));
        let mut arguments = Vec::new();
        for ((x, &id), &all) in operands.iter().zip(&node.inputs).zip(given) {
            arguments.push(match x.layout.diagonals() {
                None => all,
                Some(_) => {
                    let row = Positions::row(&self.body.ty(id).shape);
                    step.apply(Op::Gather(row), &[all, counter])?
                }
            });
        }
        let next = step.build(|builder| {
            let results = match node.op.has_value() {
                true => vec![builder.apply(node.op.clone(), &arguments)?],
                false => builder.apply_all(node.op.clone(), &arguments)?,
            };
            let write = |((&stack, result), ty): ((_, _), &&Type)| {
                let row = Positions::row(&ty.shape);
                builder.scatter(stack, row, &[counter], result, Combine::Replace)
            };
            (stacks.iter().zip(results).zip(&types).map(write)).collect::<Built<Vec<_>>>()
        })?;

        let op = Op::Loop {
            body: Arc::new(step.into_body(&inputs, &next)?),
            trips: Trips::Count(count.clone()),
        };
        let stacks = tape.apply_all(op, &outer)?;
        let result = |(stack, ty): (_, &Type)| {
            let shape = self.batch.stored(ty, &dense).shape;
            let id = tape.apply(Op::Reshape(shape), &[stack])?;
            Ok(Value::batched(id, self.batch.dense()))
        };
        stacks.into_iter().zip(types).map(result).collect()
    }
}
