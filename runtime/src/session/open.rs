//! What a session holds until it is closed, and the course of a run that uses variables.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use eingraph_ir::{NodeId, sort_by_key};
use smallvec::SmallVec;

use super::cache::Cache;
use super::callable::{Engine, Plans};
use super::prune::{Pruned, Request};
use super::state::{Change, State, Value};
use crate::array::{AnyArray, AnyFeed, ArrayIn, ArrayOut, Results};
use crate::error::{Error, Result};
use crate::graph::{Entry, Graph};
use crate::plan::{Context, Journal, Schedule};

pub(super) type Snapshot = SmallVec<[Arc<Value>; 8]>;

#[derive(Debug)]
pub(super) struct Open {
    pub(super) graph: Graph,
    pub(super) engine: Arc<Engine>,
    /// Shared with forks.
    pub(super) plans: Arc<Cache<Vec<usize>, Plans>>,
    pub(super) state: State,
}

impl Open {
    /// # Safety
    ///
    /// `schedule` must be the one that the plans of `pruned` gave for `feeds`.
    pub(super) unsafe fn run(
        &self,
        pruned: &Pruned,
        schedule: &Schedule,
        feeds: &[ArrayIn<'_>],
        context: &Context<'_>,
    ) -> Result<Results> {
        if pruned.is_stateless() {
            // SAFETY: the caller's promise.
            return unsafe { execute(schedule, feeds, &mut [], context) };
        }
        let mut turn = None;
        if !pruned.assigns.is_empty() {
            turn = Some(self.state.own_turn(context.threads)?);
            self.initialise_dependents(pruned, context)?;
        }
        let (values, are_set) = self.snapshot(&pruned.variables, &pruned.probes, context)?;
        let mut feeds: SmallVec<[ArrayIn<'_>; 8]> = feeds.iter().cloned().collect();
        feeds.extend(values.iter().map(|value| value.feed()));
        feeds.extend(are_set.into_iter().map(AnyFeed::erase));

        let (mut assigned, mut journal) = (Snapshot::new(), Vec::new());
        let assigns = || {
            let mut patched = schedule.patched.iter().peekable();
            (pruned.fetches.len()..)
                .zip(&pruned.assigns)
                .map(move |(result, (variable, _))| {
                    let feed = patched.next_if(|(own, _)| *own == result);
                    (variable, feed.map(|(_, feed)| feed - pruned.feeds.len()))
                })
        };
        if let Some(turn) = &turn {
            for (variable, present) in assigns() {
                let (blank, rows) = turn.blank(variable, present.map(|read| &*values[read]))?;
                assigned.push(blank);
                journal.extend(present.map(|_| rows));
            }
        }
        let journal = Journal::new(journal);
        let context = &Context {
            journal: Some(&journal),
            ..*context
        };
        let blanks = assigned.iter_mut().map(|blank| {
            let blank = Arc::get_mut(blank).expect("nothing else can see a blank");
            blank.array.destination()
        });
        let mut blanks: SmallVec<[ArrayOut<'_>; 8]> = blanks.collect();
        // SAFETY: the caller's promise. Values and blanks are in C order and of their variables'
        // types, and come in the order that `Pruned` describes. Patched blanks are copies.
        let results = unsafe { execute(schedule, &feeds, &mut blanks, context) }?;
        drop(blanks);
        if let Some(turn) = turn {
            let mut journal = journal
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner)
                .into_iter();
            turn.commit(
                &mut assigns().zip(assigned).map(|((variable, present), value)| {
                    let rows = present.and_then(|_| journal.next());
                    (
                        variable.id,
                        value,
                        rows.map_or(Change::Assigned, Change::Patched),
                    )
                }),
            );
        }
        Ok(results)
    }

    /// The values of `variables` at one moment, initialised if need be, and whether each of
    /// `probes` has one then.
    pub(super) fn snapshot(
        &self,
        variables: &[Arc<Entry>],
        probes: &[Arc<Entry>],
        context: &Context<'_>,
    ) -> Result<(Snapshot, Vec<bool>)> {
        loop {
            let values = self.state.values();
            let found = variables.iter().map(|entry| values.get(&entry.id).cloned());
            if let Some(found) = found.collect() {
                let are_set = probes.iter().map(|entry| values.contains_key(&entry.id));
                return Ok((found, are_set.collect()));
            }
            drop(values);
            self.initialise(variables, context)?;
        }
    }

    /// Runs the initialiser of each variable that has no value, after those that it reads.
    fn initialise(&self, variables: &[Arc<Entry>], context: &Context<'_>) -> Result<()> {
        let turn = self.state.turn(context.threads)?;
        let mut pending: BTreeMap<NodeId, Option<Plans>> = BTreeMap::new();
        let (mut unvisited, mut unset) = (variables.to_vec(), Vec::new());
        while let Some(variable) = unvisited.pop() {
            if pending.contains_key(&variable.id) || self.state.values().contains_key(&variable.id)
            {
                continue;
            }
            let Some(&initial) = variable.node.inputs.first() else {
                unset.push(Arc::clone(&variable));
                pending.insert(variable.id, None);
                continue;
            };
            let initial = self.graph.handle(initial);
            let request = Request {
                fetches: vec![initial.entry()],
                is_initialiser: true,
                ..Request::default()
            };
            let plans = Plans::new(&self.graph, &request)?;
            unvisited.extend(plans.pruned.variables.iter().cloned());
            pending.insert(variable.id, Some(plans));
        }
        if !unset.is_empty() {
            sort_by_key(&mut unset, |variable| variable.id);
            let names = unset.iter().map(|variable| variable.name.to_string());
            return Err(Error::Unset {
                variables: names.collect(),
            });
        }

        let unobserved = Context {
            observer: None,
            ..*context
        };
        // A variable comes after all that its initialiser reads, so these runs initialise nothing.
        for (variable, plans) in pending
            .into_iter()
            .filter_map(|(id, plans)| Some((id, plans?)))
        {
            let schedule = plans.schedule(&[], &[], &self.engine)?;
            // SAFETY: the schedule was just made for these feeds.
            let mut results = unsafe { self.run(&plans.pruned, &schedule, &[], &unobserved) }?;
            let value = Value::new(AnyArray::take(&mut results));
            turn.commit(&mut [(variable, value, Change::Given)].into_iter());
        }
        Ok(())
    }

    /// Initialises the variables whose initialisers read one that this run assigns, so that their
    /// values do not depend on when they are first read.
    fn initialise_dependents(&self, pruned: &Pruned, context: &Context<'_>) -> Result<()> {
        let mut dependents = Vec::new();
        let is_assigned = |id: &NodeId| {
            pruned
                .assigns
                .iter()
                .any(|(variable, _)| variable.id == *id)
        };
        for (variable, sources) in self.graph.read().derived_variables() {
            if !self.state.values().contains_key(&variable.id) && sources.iter().any(is_assigned) {
                dependents.push(Arc::clone(variable));
            }
        }
        for variable in dependents {
            match self.initialise(&[variable], context) {
                // It has no initial value to lose yet, and this run does not need one.
                Err(Error::Unset { .. } | Error::Arithmetic { .. } | Error::OutOfBounds { .. }) => {
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

/// Runs a schedule and makes the last report of progress, which can still stop the run.
///
/// # Safety
///
/// As for [`Schedule::run`].
#[inline]
unsafe fn execute(
    schedule: &Schedule,
    feeds: &[ArrayIn<'_>],
    destinations: &mut [ArrayOut<'_>],
    context: &Context<'_>,
) -> Result<Results> {
    // SAFETY: the caller's promise.
    let results = unsafe { schedule.run(feeds, destinations, context) }?;
    if let Some(observer) = context.observer {
        observer.ended();
        if context.threads.stopped() {
            return Err(Error::Cancelled);
        }
    }
    Ok(results)
}
