//! What a session holds until it is closed, and the course of a run that uses variables.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::sync::{Arc, PoisonError};

use eingraph_ir::{NodeId, sort_by_key};
use foldhash::HashSet;
use smallvec::SmallVec;

use super::cache::Cache;
use super::callable::{Engine, Plans};
use super::executable::Executable;
use super::state::{Change, State, Turn};
use crate::array::{AnyFeed, ArrayIn, ArrayOut, Results};
use crate::cluster::sharding::Sharding;
use crate::cluster::team::{Homes, Shards, Stay};
use crate::compile::prune::{Pruned, Request};
use crate::error::{Error, Result};
use crate::exec::context::{Context, Journal};
use crate::graph::{Entry, Graph};
use crate::interrupt;
use crate::place::Workers;
use crate::value::Value;

pub(super) type Snapshot = SmallVec<[Arc<Value>; 8]>;

#[derive(Debug)]
pub(super) struct Open {
    pub(super) graph: Graph,
    pub(super) engine: Arc<Engine>,
    /// Shared with forks.
    pub(super) plans: Arc<Cache<Vec<usize>, Plans>>,
    pub(super) state: State,
}

/// How many runs a variable is expected to stay where a plan has moved it.
const RUNS_PER_MOVE: f64 = 16.0;

/// A variable's next value, and how it came about.
type Next = (NodeId, Arc<Value>, Change);

fn bytes_of(variable: &Entry) -> usize {
    (variable.fixed_shape().into_iter()).fold(variable.dtype().size(), usize::saturating_mul)
}

impl Open {
    #[inline]
    pub(super) fn schedule<'p>(
        &self,
        plans: &'p Plans,
        feeds: &[ArrayIn<'_>],
    ) -> Result<Cow<'p, Arc<Executable>>> {
        let (pruned, engine) = (&plans.pruned, &self.engine);
        match engine.team.is_alone() {
            true => plans.schedule(feeds, &[], None, &|| self.unset_bytes(pruned), engine),
            false => plans.schedule(feeds, &[], Some(&self.homes(pruned)), &|| 0, engine),
        }
    }

    /// The bytes of the variables that a run reads, and that have no value yet.
    fn unset_bytes(&self, pruned: &Pruned) -> usize {
        let values = self.state.values();
        let unset = (pruned.variables.iter()).filter(|variable| !values.contains_key(&variable.id));
        unset
            .map(|variable| bytes_of(variable))
            .fold(0, usize::saturating_add)
    }

    /// A small variable is taken to be at home wherever it is, so that a run's bits do not depend
    /// on the runs before it.
    fn homes(&self, pruned: &Pruned) -> Homes {
        let (engine, values) = (&self.engine, self.state.values());
        let now = |variable: &Arc<Entry>| {
            let value = values
                .get(&variable.id)
                .filter(|_| engine.is_large(variable));
            value.map_or_else(|| engine.home(variable), |value| value.sharding.clone())
        };
        let stay = |variable: &Arc<Entry>| match variable.place.workers {
            Workers::Any => Stay::Resting(now(variable), RUNS_PER_MOVE),
            _ => Stay::Fixed(engine.home(variable)),
        };
        Homes {
            read: pruned.variables.iter().map(stay).collect(),
            assigned: (pruned
                .assigns
                .iter()
                .map(|(variable, _)| engine.home(variable)))
            .collect(),
        }
    }

    /// # Safety
    ///
    /// `executable` must be the one that the plans of `pruned` gave for `feeds`.
    pub(super) unsafe fn run(
        &self,
        pruned: &Pruned,
        executable: &Executable,
        feeds: &[ArrayIn<'_>],
        context: &Context<'_>,
    ) -> Result<Results> {
        self.state.count_run();
        if pruned.is_stateless() {
            // SAFETY: the caller's promise.
            return unsafe { execute(executable, feeds, &mut [], None, context) };
        }
        let mut turn = None;
        if !pruned.assigns.is_empty() {
            turn = Some(self.state.own_turn(context.threads)?);
            self.initialise_dependents(pruned, context)?;
        }
        // SAFETY: the caller's promise.
        let (results, next) =
            unsafe { self.compute(pruned, executable, feeds, turn.as_ref(), context) }?;
        if let Some(turn) = turn {
            turn.commit(&mut next.into_iter());
        }
        Ok(results)
    }

    /// Gives the variables of a request their new values, all at once.
    pub(super) fn set(
        &self,
        plans: &Plans,
        feeds: &[ArrayIn<'_>],
        turn: &Turn<'_>,
        context: &Context<'_>,
    ) -> Result<()> {
        let schedule = interrupt::during(context.threads, || self.schedule(plans, feeds))?;
        // SAFETY: the schedule was just made for these feeds.
        let (_, next) =
            unsafe { self.compute(&plans.pruned, &schedule, feeds, Some(turn), context) }?;
        turn.commit(
            &mut (next.into_iter()).map(|(variable, value, _)| (variable, value, Change::Given)),
        );
        Ok(())
    }

    /// The fetches and the next values of variables, for which there must be a `turn`.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn compute(
        &self,
        pruned: &Pruned,
        executable: &Executable,
        feeds: &[ArrayIn<'_>],
        turn: Option<&Turn<'_>>,
        context: &Context<'_>,
    ) -> Result<(Results, SmallVec<[Next; 8]>)> {
        let (mut values, are_set) = self.snapshot(&pruned.variables, &pruned.probes, context)?;
        let (team, others) = (&self.engine.team, executable.others());
        if !team.is_alone() {
            self.settle(pruned, executable, &mut values)?;
        }
        let mut feeds: SmallVec<[ArrayIn<'_>; 8]> = feeds.iter().cloned().collect();
        feeds.extend(values.iter().map(|value| value.feed()));
        feeds.extend(are_set.into_iter().map(AnyFeed::erase));

        let (mut next, mut journal) = (SmallVec::<[Next; 8]>::new(), Vec::new());
        let mut patched = executable.schedule.patched.iter().peekable();
        for (nth, (variable, _)) in pruned.assigns.iter().enumerate() {
            let feed = patched.next_if(|(result, _)| *result == pruned.fetches.len() + nth);
            let present = feed.map(|(_, feed)| &*values[feed - pruned.feeds.len()]);
            let sharding = others.map_or(&Sharding::HOME, |others| &others.assigned[nth]);
            let turn = turn.expect("a run that assigns has the turn");
            let gpu = self
                .engine
                .resident_gpu(variable)?
                .filter(|_| !pruned.is_set);
            let fits =
                |spare: &Value| spare.sharding == *sharding && spare.is_on_gpu() == gpu.is_some();
            let new = || match gpu {
                #[cfg(feature = "gpu")]
                Some(gpu) => Value::blank_on(gpu, variable),
                None => Value::blank(variable, sharding, team),
            };
            let (blank, rows) = turn.blank(variable, fits, new, present)?;
            journal.extend(present.map(|_| rows));
            let change = present.map_or(Change::Assigned, |_| Change::Patched(Vec::new()));
            next.push((variable.id, blank, change));
        }
        let shards = others.map(|_| {
            let mut read = vec![None; feeds.len()];
            let numbers = read[pruned.feeds.len()..].iter_mut().zip(&values);
            numbers.for_each(|(number, value)| *number = value.number());
            let assigned = next.iter().map(|(_, blank, _)| blank.number()).collect();
            Shards { read, assigned }
        });
        let journal = Journal::new(journal);
        let context = &Context {
            journal: Some(&journal),
            ..*context
        };
        let blanks = next.iter_mut().map(|(_, blank, _)| {
            let blank = Arc::get_mut(blank).expect("nothing else can see a blank");
            blank.destination()
        });
        let mut blanks: SmallVec<[ArrayOut<'_>; 8]> = blanks.collect();
        // SAFETY: the caller's promise. Values and blanks are in C order, are sharded as the plan
        // says, and come in the order that `Pruned` describes. Patched blanks are copies.
        let results =
            unsafe { execute(executable, &feeds, &mut blanks, shards.as_ref(), context) }?;
        drop(blanks);
        let mut journal =
            (journal.into_inner().unwrap_or_else(PoisonError::into_inner)).into_iter();
        for (_, _, change) in &mut next {
            if let Change::Patched(rows) = change {
                *rows = journal.next().expect("each has its rows");
            }
        }
        Ok((results, next))
    }

    /// Moves each value to where the schedule wants it, and leaves it there for later runs.
    fn settle(
        &self,
        pruned: &Pruned,
        executable: &Executable,
        values: &mut Snapshot,
    ) -> Result<()> {
        for (nth, (variable, value)) in pruned.variables.iter().zip(values).enumerate() {
            let wanted = executable.variable_sharding(nth);
            if let Some(wanted) = wanted.filter(|wanted| !value.sharding.provides(wanted)) {
                let moved = value.moved(variable, wanted, &self.engine.team)?;
                self.state.exchange(variable.id, value, &moved);
                *value = moved;
            }
        }
        Ok(())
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
        let (mut seen, mut pending) = (HashSet::default(), Vec::new());
        let (mut unvisited, mut unset) = (variables.to_vec(), Vec::new());
        let mut bytes: usize = self
            .state
            .values()
            .values()
            .map(|value| value.host_bytes())
            .sum();
        while let Some(variable) = unvisited.pop() {
            if !seen.insert(variable.id) || self.state.values().contains_key(&variable.id) {
                continue;
            }
            let Some(&initial) = variable.node.inputs.first() else {
                unset.push(Arc::clone(&variable));
                continue;
            };
            if context.threads.stopped() {
                return Err(Error::Cancelled);
            }
            let initial = self.graph.handle(initial);
            let request = Request {
                sets: vec![(&variable, initial.entry())],
                is_initialiser: true,
                ..Request::default()
            };
            let plans = Plans::new(&self.graph, &request)?;
            bytes = bytes.saturating_add(bytes_of(&variable));
            unvisited.extend(plans.pruned.variables.iter().cloned());
            pending.push((variable.id, plans));
        }
        if !unset.is_empty() {
            sort_by_key(&mut unset, |variable| variable.id);
            let names = unset.iter().map(|variable| variable.name.to_string());
            return Err(Error::Unset {
                variables: names.collect(),
            });
        }

        self.engine.check_variables(bytes)?;
        let unobserved = Context {
            observer: None,
            ..*context
        };
        // A variable comes after all that its initialiser reads, so these runs initialise nothing.
        sort_by_key(&mut pending, |&(variable, _)| variable);
        pending
            .into_iter()
            .try_for_each(|(_, plans)| self.set(&plans, &[], &turn, &unobserved))
    }

    /// Initialises the variables whose initialisers read one that this run assigns, so that their
    /// values do not depend on when they are first read.
    fn initialise_dependents(&self, pruned: &Pruned, context: &Context<'_>) -> Result<()> {
        let mut dependents = Vec::new();
        let is_assigned = |id: &NodeId| {
            (pruned
                .assigns
                .binary_search_by_key(id, |(variable, _)| variable.id))
            .is_ok()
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
/// As for [`Executable::run`].
#[inline]
unsafe fn execute(
    executable: &Executable,
    feeds: &[ArrayIn<'_>],
    destinations: &mut [ArrayOut<'_>],
    shards: Option<&Shards>,
    context: &Context<'_>,
) -> Result<Results> {
    // SAFETY: the caller's promise.
    let results = unsafe { executable.run(feeds, destinations, shards, context) }?;
    if let Some(observer) = context.observer {
        observer.ended();
        if context.threads.stopped() {
            return Err(Error::Cancelled);
        }
    }
    Ok(results)
}
