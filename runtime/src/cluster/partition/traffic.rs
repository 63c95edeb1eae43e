//! What must move so that each worker has the blocks of a term that it reads, and how long that takes.
//!
//! The search asks about a sample of the workers, and the pieces are cut from the answer for all.

use smallvec::SmallVec;

use super::setting::Setting;
use super::task::Task;
use crate::cluster::sharding::Sharding;
use crate::compile::block::Block;
use crate::compile::cost;
use crate::exec::exchange::Pattern;

/// Two needs travel together if their hull is at most this much larger, as with a stencil's halos.
const MAX_GROWTH: f64 = 1.25;

/// How many earlier routes a need is tried with.
const MAX_TRIED: usize = 8;

/// A block for each of some workers.
pub(super) type Needs = SmallVec<[Option<Block>; 4]>;

/// One exchange, which gives some workers a block of a term.
pub(super) struct Route {
    pub(super) pattern: Pattern,
    pub(super) blocks: Needs,
    pub(super) nanoseconds: f64,
}

/// A term as it lies on the workers.
pub(super) struct Holding<'a> {
    setting: &'a Setting<'a>,
    task: &'a Task,
    sharding: &'a Sharding,
    workers: &'a [usize],
    pub(super) held: Needs,
    /// How many partial results make up each element.
    pub(super) partials: usize,
    element: f64,
}

impl<'a> Holding<'a> {
    /// `element` is the size of one in bytes.
    #[inline]
    pub(super) fn new(
        setting: &'a Setting<'a>,
        (task, sharding): (&'a Task, &'a Sharding),
        element: usize,
        workers: &'a [usize],
    ) -> Self {
        let held = |&worker: &usize| task.held(setting.mesh, sharding, worker);
        Self {
            setting,
            task,
            sharding,
            workers,
            held: workers.iter().map(held).collect(),
            partials: task.partial(setting.mesh, sharding, 0).1,
            element: element as f64,
        }
    }

    /// Whether the worker at `position` has `block` already.
    #[inline]
    pub(super) fn has(&self, position: usize, block: &Block) -> bool {
        let held = self.held[position].as_ref();
        self.partials == 1 && held.is_some_and(|held| held.holds(block))
    }

    /// The routes that meet all `needs`, and which one each takes, if it takes any.
    #[inline]
    pub(super) fn routes<'n>(
        &self,
        needs: impl Iterator<Item = &'n Needs>,
    ) -> (Vec<Route>, Vec<Option<usize>>) {
        let mut merged: Vec<Needs> = Vec::new();
        let taken = needs.map(|needs| {
            let lacks = |(position, block): (usize, &Option<Block>)| {
                block.clone().filter(|block| !self.has(position, block))
            };
            let missing: Needs = needs.iter().enumerate().map(lacks).collect();
            missing.iter().any(Option::is_some).then(|| {
                let mut recent = (0..merged.len()).rev().take(MAX_TRIED);
                let found = recent.find_map(|route| Some((route, hull(&merged[route], &missing)?)));
                let (route, blocks) = found.unwrap_or((merged.len(), missing));
                merged.resize(merged.len().max(route + 1), Needs::new());
                merged[route] = blocks;
                route
            })
        });
        let mut taken: Vec<Option<usize>> = taken.collect();
        let mut routes: Vec<Route> = merged.into_iter().map(|all| self.route(all)).collect();
        let time: f64 = routes.iter().map(|route| route.nanoseconds).sum();
        // Where all want the whole, it holds one copy and not one from each.
        let is_better = |sum: &Route| {
            sum.nanoseconds < time || routes.iter().any(|route| route.blocks == sum.blocks)
        };
        if let Some(sum) = self.sum().filter(is_better) {
            taken.iter_mut().flatten().for_each(|route| *route = 0);
            routes = vec![sum];
        }
        (routes, taken)
    }

    /// The most bytes that a route leaves on one worker.
    #[inline]
    pub(super) fn largest(&self, route: &Route) -> f64 {
        let copies = if route.pattern == Pattern::Sum {
            1
        } else {
            self.partials
        };
        let volumes = route.blocks.iter().flatten().map(Block::volume);
        volumes.fold(0.0, f64::max) * copies as f64 * self.element
    }

    /// An all-reduce, if every worker has a part of one sum. Those that repeat a part add zeros.
    #[inline]
    fn sum(&self) -> Option<Route> {
        let workers = self.setting.mesh.workers;
        let adds = self.task.reducer == Some(eingraph_ir::Reducer::Sum);
        let is_own = |&axis: &u16| usize::from(axis) < self.task.rank;
        let is_whole = !self.sharding.cuts().iter().flatten().any(is_own);
        let whole = self.held[0]
            .as_ref()
            .filter(|_| adds && is_whole && self.partials > 1)?;
        let bytes = 2.0 * whole.volume() * self.element * (1.0 - 1.0 / workers as f64);
        let adding = cost::traffic(3.0 * whole.volume() * self.element);
        Some(Route {
            pattern: Pattern::Sum,
            blocks: self.held.clone(),
            nanoseconds: adding
                + self
                    .setting
                    .machines
                    .time(self.setting.barrier_messages(), bytes),
        })
    }

    #[inline]
    fn route(&self, mut blocks: Needs) -> Route {
        // A block that takes in all of the worker's own can be built around that, with no copy.
        for (block, held) in blocks
            .iter_mut()
            .zip(&self.held)
            .filter(|_| self.partials == 1)
        {
            if let (Some(block), Some(held)) = (block, held) {
                let hull = close_hull(block, held)
                    .filter(|_| held.volume() <= MAX_GROWTH * block.volume());
                *block = hull.unwrap_or_else(|| block.clone());
            }
        }
        let (workers, machines) = (self.setting.mesh.workers, self.setting.machines);
        let missing = blocks.iter().zip(&self.held).filter_map(|(block, held)| {
            let own = held.as_ref().and_then(|held| held.overlap(block.as_ref()?));
            let all = block.as_ref()?.volume() * self.partials as f64;
            Some((all - own.map_or(0.0, |own| own.volume())) * self.element)
        });
        let (readers, most, total) = missing.fold((0, 0.0_f64, 0.0), |(n, most, total), bytes| {
            (n + 1, most.max(bytes), total + bytes)
        });
        // One reader in the sample is a task on one worker, and several stand for their fraction of all.
        let scale = match readers {
            1 => 1.0,
            _ => workers as f64 / self.workers.len() as f64,
        };
        let first = blocks.iter().flatten().next();
        let is_alike = blocks.iter().flatten().all(|block| Some(block) == first);
        let (pattern, messages, bytes) = match *self.sharding {
            Sharding::On(root) if is_alike && readers > 1 && readers + 1 == blocks.len() => {
                let messages = self.setting.barrier_messages();
                (Pattern::Broadcast { root }, messages, 2.0 * most)
            }
            Sharding::On(_) => (Pattern::Direct, readers as f64 * scale, total * scale),
            Sharding::Across(_) => {
                let each = self.held[0].as_ref().map_or(1.0, Block::volume) * self.element;
                let senders = (most / each).ceil().max(self.partials as f64 - 1.0);
                (Pattern::Direct, senders.max(1.0), most)
            }
        };
        let adding = if self.partials > 1 {
            cost::traffic(2.0 * most)
        } else {
            0.0
        };
        Route {
            pattern,
            blocks,
            nanoseconds: adding + machines.time(messages, bytes),
        }
    }
}

/// One set of blocks that holds both, unless that is much more than either.
#[inline]
fn hull(a: &Needs, b: &Needs) -> Option<Needs> {
    let pairs = a.iter().zip(b).map(|pair| match pair {
        (Some(a), Some(b)) => close_hull(a, b).map(Some),
        (a, b) => Some(a.clone().or_else(|| b.clone())),
    });
    pairs.collect()
}

#[inline]
fn close_hull(a: &Block, b: &Block) -> Option<Block> {
    Some(a.hull(b)).filter(|hull| hull.volume() <= MAX_GROWTH * a.volume().max(b.volume()))
}
