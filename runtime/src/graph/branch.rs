//! The builder's branch. Its sides are pure, so what they assign becomes further results, which
//! are assigned after it.

use eingraph_ir::{NodeId, Op, check_test, count};

use super::body::{Captures, Owner, Trace};
use super::loops::once;
use super::{AnyTensor, Graph};
use crate::error::{Error, Result};

type Side<'a> = dyn FnMut() -> Result<Vec<AnyTensor>> + 'a;

/// The nodes of a branch that later ones use.
pub(crate) struct Branched {
    /// Each waits for the assigns.
    pub(crate) values: Vec<AnyTensor>,
    /// One for each variable that either side assigns.
    pub(crate) assigns: Vec<NodeId>,
}

impl Graph {
    /// The values of `then` if `test`, a `bool[]`, is true, and else those of `otherwise`. Only
    /// that side runs, where [`select`](AnyTensor::select) takes elements of both.
    ///
    /// Each side is called once, to trace it, and they must give the same types. They may use any
    /// tensor of the graph, and those that they make mean nothing once they have returned. An
    /// assign in a side happens when that side is taken. The branch runs as a whole at the
    /// [place](Self::on) around it.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let training = graph.input("training", DType::Bool, ())?;
    /// let steps = graph.variable("steps", &graph.constant(0_i64)?)?;
    /// let seen = graph.cond(
    ///     &training,
    ///     || Ok(vec![steps.assign((&steps + 1)?)?]),
    ///     || Ok(vec![steps.clone()]),
    /// )?;
    /// let (seen, session) = (seen[0].typed::<i64, ()>()?, Session::new(&graph));
    /// assert_eq!(session.run(&seen, feeds![training => true])?, 1);
    /// assert_eq!(session.run(&seen, feeds![training => false])?, 1);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of the sides; if `test` is no `bool[]`; if the sides give nothing, or values that
    /// differ in number or type; or if one makes an input, a variable or a node at another place.
    /// The graph is then as it was.
    pub fn cond(
        &self,
        test: &AnyTensor,
        then: impl FnOnce() -> Result<Vec<AnyTensor>>,
        otherwise: impl FnOnce() -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let (mut then, mut otherwise) = (Some(then), Some(otherwise));
        self.atomically(None, || {
            let branched =
                self.cond_erased(test, &mut || once(&mut then)(), &mut || once(&mut otherwise)())?;
            match branched.values.is_empty() && !branched.assigns.is_empty() {
                false => Ok(branched.values),
                true => Err(Error::invalid(
                    "a branch that gives no value never runs, and this one assigns\nhelp: give the variable's value from both sides",
                )),
            }
        })
    }

    /// The body of [`cond`](Self::cond), compiled once for all its callers.
    pub(crate) fn cond_erased(
        &self,
        test: &AnyTensor,
        then: &mut Side<'_>,
        otherwise: &mut Side<'_>,
    ) -> Result<Branched> {
        let test_id = self.settled(|store| store.id_of(test))?;
        check_test("if", test.entry().operand()).map_err(Error::rule)?;
        let mut sides = [
            self.trace(Owner::Branch, Vec::new(), &mut |_| then())?,
            self.trace(Owner::Branch, Vec::new(), &mut |_| otherwise())?,
        ];
        let [given, other] = sides.each_ref().map(|side| side.results.len());
        if given != other {
            let given = count(given, "value", "values");
            let message = format!("one side of the branch gives {given}, and the other {other}");
            return Err(Error::invalid(message));
        }
        let awaited = [&sides[0].awaited[..], &sides[1].awaited].concat();
        let mut captures = Captures::default();
        sides.iter().for_each(|side| side.capture(&mut captures));
        let earlier = [&[test_id][..], &captures.ids, &awaited, &self.awaited()].concat();
        let variables = self.give_assigned(&mut sides, &earlier);
        sides.iter().for_each(|side| side.capture(&mut captures));

        let [then, otherwise] = sides.map(|side| self.body(side, &captures));
        let op = Op::Branch {
            then: then?,
            otherwise: otherwise?,
        };
        let operands = [&[test_id][..], &captures.ids].concat();
        self.atomically(None, || {
            let (values, assigns) = self.extend(|draft| {
                let mut values = (draft.builder().apply_all(op, &operands)).map_err(Error::rule)?;
                for &value in &values {
                    draft.wait_for(value, awaited.iter().copied());
                }
                let assign = |(&variable, value): (&NodeId, NodeId)| {
                    (draft.builder().apply(Op::Assign, &[variable, value])).map_err(Error::rule)
                };
                let assigns = variables.iter().zip(values.split_off(given)).map(assign);
                Ok((values, assigns.collect::<Result<Vec<_>>>()?))
            })?;
            let values = match assigns.is_empty() {
                true => values,
                false => self.after(Some(self.gathered(assigns.clone())?), || {
                    self.extend(|draft| Ok(values.iter().map(|&x| draft.in_scopes(x)).collect()))
                })?,
            };
            let values = values.into_iter().map(|id| self.handle(id)).collect();
            Ok(Branched { values, assigns })
        })
    }

    /// Has both sides give each variable that either assigns, and lists those. A side that leaves
    /// one alone gives the value that it has once the `earlier` nodes have run.
    fn give_assigned(&self, sides: &mut [Trace; 2], earlier: &[NodeId]) -> Vec<NodeId> {
        let assigned = sides.iter().flat_map(|side| &side.assigns);
        let mut variables: Vec<NodeId> = assigned.map(|&(variable, _)| variable).collect();
        eingraph_ir::sort_by(&mut variables, &Ord::cmp);
        variables.dedup();
        for side in sides {
            for &variable in &variables {
                let own = side.assigns.iter().find(|(other, _)| *other == variable);
                let kept = || self.settled(|store| store.value_after(variable, earlier));
                side.results.push(own.map_or_else(kept, |&(_, last)| last));
            }
        }
        variables
    }
}
