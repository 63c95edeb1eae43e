//! Loops, branches and calls. Where rounding could tip a test, what depends on it is unknown.

use std::collections::BTreeMap;

use super::Evaluator;
use crate::generator::program::{Body, Branch, Expr, Id, Kind, Loop, Steps};
use crate::labelled::{Result, Tensor, require};
use crate::number::{Number, UNKNOWN};

impl Evaluator<'_> {
    /// Another evaluator of the same program.
    pub(super) fn with(&self, tensors: BTreeMap<Id, Tensor>) -> Self {
        Self {
            program: self.program,
            tensors,
            has_bad_data: false.into(),
            may_skip: false.into(),
            nearby: Default::default(),
        }
    }

    fn whole(&self, expr: &Expr) -> Result<Option<i64>> {
        let number = self.expr(expr, Kind::I64)?.0.array[[]];
        Ok(number.is_known().then_some(number.whole))
    }

    fn assign(&mut self, ids: &[Id], from: &[Id]) {
        let values = Vec::from_iter(from.iter().map(|id| self.tensors[id].clone()));
        self.tensors.extend(ids.iter().copied().zip(values));
    }

    fn forget(&mut self, ids: &[Id]) {
        for id in ids {
            self.tensors.get_mut(id).unwrap().array.fill(UNKNOWN);
        }
    }

    /// Runs `body`, whose results become the `carried` values.
    fn carry(&mut self, body: &Body, carried: &[Id]) -> Result<()> {
        self.statements(&body.statements)?;
        let shapes =
            |ids: &[Id]| Vec::from_iter(ids.iter().map(|id| self.tensors[id].array.shape()));
        require(shapes(carried) == shapes(&body.results))?;
        self.assign(carried, &body.results);
        Ok(())
    }

    pub(super) fn repeat(&mut self, repeated: &Loop) -> Result<()> {
        self.assign(&repeated.carried, &repeated.first);
        if !self.steps(repeated)? {
            self.forget(&repeated.carried);
        }
        Ok(())
    }

    /// Tells whether each test was clear.
    fn steps(&mut self, repeated: &Loop) -> Result<bool> {
        let (range, test) = match &repeated.steps {
            Steps::Count { start, count } => (*start..start + self.size(count), None),
            Steps::Between { ends, is_inclusive } => {
                let [start, end] =
                    [self.whole(&ends[0])?, self.whole(&ends[1])?].map(Option::unwrap);
                (start..end + i64::from(*is_inclusive), None)
            }
            Steps::While { test, most, .. } => (1..most + 1, Some(test)),
        };
        for counter in range {
            match test.map_or(Ok(Some(1)), |test| self.whole(test))? {
                Some(1) => {}
                other => return Ok(other.is_some()),
            }
            let (kind, array) = (Kind::I64, ndarray::arr0(Number::whole(Kind::I64, counter)));
            let array = array.into_dyn();
            self.tensors
                .insert(repeated.counter, Tensor { kind, array });
            self.carry(&repeated.body, &repeated.carried)?;
            let Some(jump) = &repeated.jump else { continue };
            match self.whole(&jump.test)? {
                None => return Ok(false),
                Some(0) => self.carry(&jump.rest, &repeated.carried)?,
                Some(_) if jump.breaks => break,
                Some(_) => {}
            }
        }
        Ok(true)
    }

    pub(super) fn branch(&mut self, branch: &Branch) -> Result<()> {
        let (mut taken, mut is_clear) = (&branch.otherwise, true);
        for (test, side) in &branch.arms {
            match self.whole(test)? {
                Some(0) => continue,
                Some(_) => taken = side,
                None => is_clear = false,
            }
            break;
        }
        self.statements(&taken.statements)?;
        self.assign(&branch.ids, &taken.results);
        if !is_clear {
            self.forget(&branch.ids);
        }
        Ok(())
    }

    pub(super) fn call(&self, function: usize, x: Tensor) -> Result<Tensor> {
        let function = &self.program.functions[function];
        let others = function.parameters[1..].iter();
        let others = others.map(|(id, _)| (*id, self.tensors[id].clone()));
        let mut inner = self.with(others.chain([(function.parameters[0].0, x)]).collect());
        inner.statements(&function.body.statements)?;
        Ok(inner.tensors[&function.body.results[0]].clone())
    }
}
