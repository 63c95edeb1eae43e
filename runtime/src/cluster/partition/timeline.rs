//! Puts the work and the exchanges in the one order that all workers follow, and predicts its time.
//!
//! That is the program's order, with each exchange just before its first reader. But where workers
//! have different work, whatever can start soonest comes next, so that they do it side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Delivery, Event, Partition};
use super::setting::Setting;
use super::views;
use crate::cluster::sharding::Sharding;
use crate::compile::term::Kind;
use crate::exec::exchange::Pattern;

/// How many of the events that are ready compete to come next.
const WINDOW: usize = 64;

struct Timed {
    event: Event,
    workers: Vec<usize>,
    nanoseconds: f64,
    /// The earlier events that must have ended.
    after: Vec<usize>,
}

#[inline]
pub(super) fn arrange(partition: &Partition, setting: &Setting<'_>) -> (Vec<Event>, f64) {
    let mut list = List {
        partition,
        setting,
        events: Vec::new(),
        computed: vec![0; partition.shardings.len()],
        delivered: vec![None; partition.deliveries.len()],
        waits: BTreeMap::new(),
        settled: 0,
    };
    let (problem, program) = (&partition.problem, &partition.problem.program);
    let mut waiters: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    let terms = || problem.ids().filter(|&id| id < program.terms.len());
    for id in terms().filter(|&id| program[id].site.waits > 0) {
        (waiters.entry(program[id].site.waits).or_default()).extend(list.workers(id));
    }
    for id in terms() {
        let mut after = match program[id].kind {
            Kind::Feed(_) => Vec::new(),
            Kind::Final | Kind::Result(_) => vec![list.computed[program[id].inputs[0]]],
            _ => list.operands(id),
        };
        let waits = program[id].site.waits;
        after.extend(waiters.get(&waits).map(|waiters| list.wait(waits, waiters)));
        let time =
            problem[id].nanoseconds * problem[id].fraction(setting.mesh, &partition.shardings[id]);
        list.computed[id] = list.push(Event::Compute(id), list.workers(id), time, after);
    }
    for &result in problem.results.iter().flatten() {
        list.operands(result);
    }
    let is_away = |id: usize| matches!(partition.shardings[id], Sharding::On(1..));
    let window = if problem.ids().any(is_away) {
        WINDOW
    } else {
        1
    };
    simulate(&list.events, setting.mesh.workers, window)
}

struct List<'a> {
    partition: &'a Partition,
    setting: &'a Setting<'a>,
    events: Vec<Timed>,
    /// The event of each node, of each delivery, and of the wait for each number of targets.
    computed: Vec<usize>,
    delivered: Vec<Option<usize>>,
    waits: BTreeMap<usize, usize>,
    /// How many targets are known to every worker to be done.
    settled: usize,
}

impl List<'_> {
    #[inline]
    fn push(
        &mut self,
        event: Event,
        workers: Vec<usize>,
        nanoseconds: f64,
        after: Vec<usize>,
    ) -> usize {
        self.events.push(Timed {
            event,
            workers,
            nanoseconds,
            after,
        });
        self.events.len() - 1
    }

    #[inline]
    fn workers(&self, id: usize) -> Vec<usize> {
        let is_live = &self.partition.is_live[id];
        (0..is_live.len())
            .filter(|&worker| is_live[worker])
            .collect()
    }

    /// The events that give a node its operands, adding any delivery that is new.
    #[inline]
    fn operands(&mut self, id: usize) -> Vec<usize> {
        let (partition, mut after) = (self.partition, Vec::new());
        for (position, operand) in partition.problem[id].task.operands.iter().enumerate() {
            after.extend(operand.source.map(|source| self.computed[source]));
            let Some(&number) = partition.taken.get(&(id, position)) else {
                continue;
            };
            let Delivery {
                source,
                held,
                route,
            } = &partition.deliveries[number];
            let event = self.delivered[number].unwrap_or_else(|| {
                let takes_part = |&worker: &usize| {
                    route.pattern != Pattern::Direct
                        || held[worker].is_some()
                        || route.blocks[worker].is_some()
                };
                let workers = (0..held.len()).filter(takes_part).collect();
                let after = vec![self.computed[*source]];
                self.push(Event::Deliver(number), workers, route.nanoseconds, after)
            });
            self.delivered[number] = Some(event);
            after.push(event);
        }
        after
    }

    /// The event after which the first `count` targets are done, as far as `waiters` can tell.
    #[inline]
    fn wait(&mut self, count: usize, waiters: &BTreeSet<usize>) -> usize {
        if let Some(&event) = self.waits.get(&count) {
            return event;
        }
        let (partition, program) = (self.partition, &self.partition.problem.program);
        let work = |from: usize| {
            let targets = program.targets[from.min(count)..count].iter();
            let sources = targets.filter_map(|&target| views::source(program, target));
            sources.filter(|&id| !matches!(program[id].kind, Kind::Feed(_)))
        };
        let is_barrier = work(self.settled).any(|id| match &partition.shardings[id] {
            Sharding::On(worker) => !waiters.iter().eq([worker]),
            sharding => sharding.is_cut(),
        });
        let earlier = self.waits.range(..count).next_back();
        let mut after = Vec::from_iter(earlier.map(|(_, &event)| event));
        after.extend(work(earlier.map_or(0, |(&count, _)| count)).map(|id| self.computed[id]));
        // A barrier that is already there may stand for this one too.
        after.extend(self.waits.get(&self.settled));
        let (mut workers, mut time) = (Vec::new(), 0.0);
        if is_barrier {
            workers = (0..self.setting.mesh.workers).collect();
            self.settled = count;
            time = (self.setting.machines).time(self.setting.barrier_messages(), 0.0);
        }
        let event = self.push(Event::Wait { is_barrier }, workers, time, after);
        self.waits.insert(count, event);
        event
    }
}

/// The events in the order that they start, and when the last ends.
#[inline]
fn simulate(events: &[Timed], workers: usize, window: usize) -> (Vec<Event>, f64) {
    let mut unmet: Vec<usize> = events.iter().map(|event| event.after.len()).collect();
    let mut later = vec![Vec::new(); events.len()];
    for (number, event) in events.iter().enumerate() {
        event
            .after
            .iter()
            .for_each(|&earlier| later[earlier].push(number));
    }
    let mut ready: BTreeSet<usize> = (0..events.len()).filter(|&n| unmet[n] == 0).collect();
    let (mut clocks, mut earliest) = (vec![0.0; workers], vec![0.0; events.len()]);
    let mut order = Vec::with_capacity(events.len());
    loop {
        let start = |&number: &usize| {
            let clocks = events[number].workers.iter().map(|&worker| clocks[worker]);
            let computes = matches!(events[number].event, Event::Compute(_));
            ((clocks.fold(earliest[number], f64::max), computes), number)
        };
        let starts = ready.iter().take(window).map(start);
        let next = starts.min_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let Some(((start, _), number)) = next else {
            return (order, clocks.into_iter().fold(0.0, f64::max));
        };
        let (event, end) = (&events[number], start + events[number].nanoseconds);
        event
            .workers
            .iter()
            .for_each(|&worker| clocks[worker] = end);
        ready.remove(&number);
        for &next in &later[number] {
            (unmet[next], earliest[next]) = (unmet[next] - 1, end.max(earliest[next]));
            ready.extend((unmet[next] == 0).then_some(next));
        }
        order.push(event.event);
    }
}
