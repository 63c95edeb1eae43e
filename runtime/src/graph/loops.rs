//! The builder's loops. A step is traced once, whatever their count.

use eingraph_ir::{self as ir, Op, Trips, Type, check_carried, check_test, count};

use super::body::{Captures, Owner};
use super::{AnyTensor, Graph, tensors};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::extent::Extent;

/// Takes the number of the step and the carried values, and gives the next.
type Step<'a> = dyn FnMut(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>> + 'a;

impl Graph {
    /// The values that `step` gives after `count` steps from `initial`.
    ///
    /// `step` is called once. It gets the number of the step as an `i64[]` and the values so far,
    /// and returns the next, each of the same type. It may use any tensor of the graph. The
    /// tensors that it makes belong to the loop, and mean nothing once it has returned. The size
    /// of the graph and of a plan does not depend on `count`. The loop runs as a whole at the
    /// [place](Self::on) around it.
    ///
    /// ```
    /// use eingraph::{Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let start = [graph.constant(0_i64)?, graph.constant(1_i64)?];
    /// let last = graph.repeat(50, &start, |_, x| Ok(vec![x[1].clone(), (&x[0] + &x[1])?]))?;
    /// let fibonacci = last[0].typed::<i64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&fibonacci, feeds![])?, 12_586_269_025);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `step`; if its values differ from `initial` in number or type; or if it makes an
    /// input, a variable, an assign, a control dependency or a node at another place than the
    /// loop's; or if loops nest more than 32 deep. The graph is then as it was.
    pub fn repeat(
        &self,
        count: impl Into<Extent>,
        initial: &[impl AsRef<AnyTensor>],
        step: impl FnOnce(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let (trips, mut step) = (Trips::Count(count.into().0), Some(step));
        self.loop_erased(trips, "step", &tensors(initial), &mut |counter, carried| {
            once(&mut step)(counter, carried)
        })
    }

    /// The values that `step` has given from `initial` when `test` of them, a `bool[]`, is first
    /// false. That may be before any step.
    ///
    /// `test` is called twice and `step` once, to trace them. Otherwise this is like
    /// [`repeat`](Self::repeat). A [timeout](crate::RunOptions::timeout) ends an endless loop.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let a = graph.input("a", DType::F64, ())?;
    /// let root = graph.while_loop(
    ///     &[&a],
    ///     |x| (x[0].pow(2)? - &a)?.abs()?.greater(1e-9),
    ///     |x| Ok(vec![((&x[0] + (&a / &x[0])?)? / 2)?]),
    /// )?;
    /// let root = root[0].typed::<f64, ()>()?;
    /// assert!((Session::new(&graph).run(&root, feeds![a => 9.0])? - 3.0).abs() < 1e-9);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `test`; if it gives no `bool[]`; and as for `repeat`.
    pub fn while_loop(
        &self,
        initial: &[impl AsRef<AnyTensor>],
        mut test: impl FnMut(&[AnyTensor]) -> Result<AnyTensor>,
        step: impl FnOnce(&[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let (initial, mut step) = (tensors(initial), Some(step));
        self.atomically(None, || {
            let starts = test(&initial)?;
            self.while_erased(&starts, "step", &initial, &mut |_, carried| {
                let next = once(&mut step)(carried)?;
                // The test would otherwise take the blame for a mistake of the step.
                check_count(carried.len(), next.len())?;
                self.ids(&next)?;
                for (first, next) in initial.iter().zip(&next) {
                    let (first, next) = (first.entry().operand(), next.entry().operand());
                    check_carried(first, next, &mut Default::default()).map_err(Error::rule)?;
                }
                Ok((test(&next)?, next))
            })
        })
    }

    /// Like [`repeat`](Self::repeat), with a step for each number from `start` up to but not
    /// including `end`. These are `i64[]` tensors, such as the number of an outer loop's step.
    ///
    /// # Errors
    ///
    /// If either is of another type, and as for `repeat`.
    pub fn for_loop(
        &self,
        start: &AnyTensor,
        end: &AnyTensor,
        initial: &[impl AsRef<AnyTensor>],
        step: impl FnOnce(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let is_number = |x: &&AnyTensor| x.dtype() == DType::I64 && x.rank() == 0;
        if let Some(other) = [start, end].into_iter().find(|x| !is_number(x)) {
            let typed = other.entry().operand().typed();
            let message = format!("the ends of a range must be i64[], but {typed}");
            return Err(Error::invalid(message));
        }
        let (initial, mut step) = (tensors(initial), Some(step));
        self.atomically(None, || {
            self.while_erased(
                &start.less(end)?,
                "step",
                &initial,
                &mut |counter, carried| {
                    let number = (start + counter)?;
                    let next = once(&mut step)(&number, carried)?;
                    Ok(((number + 1)?.less(end)?, next))
                },
            )
        })
    }

    /// Like [`repeat`](Self::repeat) with a `break`: `step` also gives a `bool[]`, and the first
    /// step for which that is true is the last.
    ///
    /// # Errors
    ///
    /// If that is of another type, and as for `repeat`.
    pub fn repeat_until(
        &self,
        count: impl Into<Extent>,
        initial: &[impl AsRef<AnyTensor>],
        step: impl FnOnce(&AnyTensor, &[AnyTensor]) -> Result<(Vec<AnyTensor>, AnyTensor)>,
    ) -> Result<Vec<AnyTensor>> {
        let (initial, mut step) = (tensors(initial), Some(step));
        self.atomically(None, || {
            let count = self.size(DType::I64, count)?;
            self.while_erased(
                &count.greater(0)?,
                "step",
                &initial,
                &mut |counter, carried| {
                    let (next, is_done) = once(&mut step)(counter, carried)?;
                    check_test("repeat_until", is_done.entry().operand()).map_err(Error::rule)?;
                    let has_more = (counter + 1)?.less(&count)?;
                    Ok(((has_more & (!is_done)?)?, next))
                },
            )
        })
    }

    /// A loop that `starts` or not, and whose step says whether it goes on, before the next values.
    #[allow(
        clippy::type_complexity,
        reason = "it is a `Step` that also gives a test"
    )]
    pub(crate) fn while_erased(
        &self,
        starts: &AnyTensor,
        counter: &str,
        initial: &[AnyTensor],
        step: &mut dyn FnMut(&AnyTensor, &[AnyTensor]) -> Result<(AnyTensor, Vec<AnyTensor>)>,
    ) -> Result<Vec<AnyTensor>> {
        check_test("while", starts.entry().operand()).map_err(Error::rule)?;
        let initial = [std::slice::from_ref(starts), initial].concat();
        let mut last =
            self.loop_erased(Trips::While, counter, &initial, &mut |counter, carried| {
                let (goes_on, mut next) = step(counter, &carried[1..])?;
                check_count(carried.len() - 1, next.len())?;
                next.insert(0, goes_on);
                Ok(next)
            })?;
        last.remove(0);
        Ok(last)
    }

    /// Any loop, compiled once for all callers. `counter` names the number of the step.
    pub(crate) fn loop_erased(
        &self,
        trips: Trips,
        counter: &str,
        initial: &[AnyTensor],
        step: &mut Step<'_>,
    ) -> Result<Vec<AnyTensor>> {
        let mut operands = self.ids(&initial)?;
        let mut inputs = vec![(counter, Type::new(ir::DType::I64, Vec::new()))];
        inputs.extend(initial.iter().map(|first| {
            let name = first.name().rsplit('/').next();
            let name = name.filter(|name| super::check_name(name).is_ok());
            (name.unwrap_or("carried"), first.entry().node.ty.clone())
        }));
        let trace = self.trace(Owner::Loop, inputs, &mut |inputs| {
            step(&inputs[0], &inputs[1..])
        })?;
        check_count(initial.len(), trace.results.len())?;
        if initial.is_empty() {
            return Ok(Vec::new());
        }
        let mut captures = Captures::default();
        trace.capture(&mut captures);
        operands.extend(&captures.ids);
        let body = self.body(trace, &captures)?;
        let results = self.extend(|draft| {
            let op = Op::Loop { body, trips };
            (draft.builder().apply_all(op, &operands)).map_err(Error::rule)
        })?;
        Ok(results.into_iter().map(|id| self.handle(id)).collect())
    }
}

fn check_count(carried: usize, given: usize) -> Result<()> {
    let carries = || count(carried, "value", "values");
    match carried == given {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the loop carries {}, but its step gives {given}",
            carries()
        ))),
    }
}

/// A closure that can be called only once, for a place that takes any.
pub(super) fn once<F>(closure: &mut Option<F>) -> F {
    closure.take().expect("a body is traced once")
}
