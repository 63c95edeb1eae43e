//! Loops, branches and calls, as the builder's closures.

use eingraph::{AnyTensor, DType, Result};

use super::{Builder, zip};
use crate::generator::program::{Body, Branch, Expr, Id, Loop, Steps};

type Tensors = Result<Vec<AnyTensor>>;

impl Builder<'_> {
    fn with(&self, ids: &[Id], tensors: &[AnyTensor]) -> Self {
        let mut inner = self.clone();
        inner.tensors.extend(zip(ids, tensors.to_vec()));
        inner
    }

    fn body(&mut self, body: &Body) -> Tensors {
        self.statements(&body.statements)?;
        Ok(self.all(&body.results).into_iter().cloned().collect())
    }

    fn scalar(&self, expr: &Expr) -> Result<AnyTensor> {
        Ok(self.expr(expr, DType::I64)?.0)
    }

    pub(super) fn repeat(&self, repeated: &Loop) -> Tensors {
        let (graph, width) = (&self.graph, repeated.carried.len());
        let mut first = Vec::from_iter(self.all(&repeated.first).into_iter().cloned());
        let breaks = repeated.jump.as_ref().is_some_and(|jump| jump.breaks);
        let mut last = match &repeated.steps {
            Steps::Count { start, count } => {
                let step = |step: &AnyTensor, x: &[_]| self.step(repeated, (step + *start)?, x);
                match breaks {
                    true => graph.repeat_until(self.extent(count), &first, step),
                    false => graph.repeat(self.extent(count), &first, |n, x| Ok(step(n, x)?.0)),
                }
            }
            // It carries whether it has met a `break`, and then skips its steps.
            Steps::Between { ends, is_inclusive } => {
                let end = (self.scalar(&ends[1])? + i64::from(*is_inclusive))?;
                first.push(graph.constant(false)?);
                graph.for_loop(&self.scalar(&ends[0])?, &end, &first, |counter, x| {
                    let step = || {
                        let (next, has_broken) = self.step(repeated, counter.clone(), x)?;
                        Ok([next, vec![has_broken]].concat())
                    };
                    match breaks {
                        true => graph.cond(&x[width], || Ok(x.to_vec()), step),
                        false => step(),
                    }
                })
            }
            Steps::While { test, most, .. } => {
                first.extend([graph.constant(false)?, graph.constant(0_i64)?]);
                let test = |x: &[AnyTensor]| {
                    let holds = self.with(&repeated.carried, x).scalar(test)?;
                    (holds & (!&x[width])?)? & x[width + 1].less(*most)?
                };
                graph.while_loop(&first, test, |x| {
                    let begun = (&x[width + 1] + 1)?;
                    let (next, has_broken) = self.step(repeated, begun.clone(), x)?;
                    Ok([next, vec![has_broken, begun]].concat())
                })
            }
        }?;
        last.truncate(width);
        Ok(last)
    }

    /// The next values, and whether the step has met a `break`.
    fn step(
        &self,
        repeated: &Loop,
        counter: AnyTensor,
        values: &[AnyTensor],
    ) -> Result<(Vec<AnyTensor>, AnyTensor)> {
        let mut inner = self.with(&repeated.carried, values);
        inner.tensors.insert(repeated.counter, counter);
        let (next, never) = (inner.body(&repeated.body)?, self.graph.constant(false)?);
        let Some(jump) = &repeated.jump else {
            return Ok((next, never));
        };
        let mut inner = inner.with(&repeated.carried, &next);
        let test = inner.scalar(&jump.test)?;
        let next = self
            .graph
            .cond(&test, || Ok(next), || inner.body(&jump.rest))?;
        Ok((next, if jump.breaks { test } else { never }))
    }

    /// The branch from these of its `arms` on.
    pub(super) fn branch(&self, arms: &[(Expr, Body)], branch: &Branch) -> Tensors {
        let Some(((test, side), rest)) = arms.split_first() else {
            return self.clone().body(&branch.otherwise);
        };
        let (test, then) = (self.scalar(test)?, || self.clone().body(side));
        self.graph.cond(&test, then, || self.branch(rest, branch))
    }

    pub(super) fn call(&self, function: usize, x: &AnyTensor) -> Result<AnyTensor> {
        let function = &self.program.functions[function];
        let ids = Vec::from_iter(function.parameters.iter().map(|(id, _)| *id));
        let arguments = [vec![x], self.all(&ids[1..])].concat();
        let body = |arguments: &[AnyTensor]| self.with(&ids, arguments).body(&function.body);
        let results = match function.recomputes {
            true => self.graph.recompute(&arguments, body),
            false => body(&Vec::from_iter(arguments.into_iter().cloned())),
        };
        Ok(results?.remove(0))
    }

    pub(super) fn custom(&self, name: &str, x: &AnyTensor) -> Result<AnyTensor> {
        let (graph, results) = (&self.graph, [(DType::F64, x.shape())]);
        let function = |x: &[AnyTensor]| match name {
            "wave" => Ok(vec![x[0].sin()?.stop_gradient()?]),
            _ => graph.call_kernel(&eingraph_programs::cube::kernel(), &[&x[0]], &results),
        };
        let rule = |x: &[AnyTensor], _: &[AnyTensor], dy: &[AnyTensor]| {
            let slope = match name {
                "wave" => x[0].cos()?,
                _ => ((&x[0] * 3)? * &x[0])?,
            };
            Ok(vec![(slope * &dy[0])?])
        };
        Ok(graph.custom_gradient(&[x], function, rule)?.remove(0))
    }
}
