//! A partition and the problem that it solves. They hold each other, since loops have bodies.

use foldhash::HashMap;

use super::task::Task;
use super::traffic::{Needs, Route};
use crate::cluster::sharding::{Mesh, Sharding, Span};
use crate::compile::term::Program;

/// A program with a sharding for each node.
pub(crate) struct Partition {
    pub(super) problem: Problem,
    pub(super) shardings: Vec<Sharding>,
    /// Whether each worker computes its block of each node.
    pub(super) is_live: Vec<Vec<bool>>,
    pub(super) deliveries: Vec<Delivery>,
    /// The delivery that an operand of a node needs, by the node and the operand's position.
    pub(super) taken: HashMap<(usize, usize), usize>,
    pub(super) events: Vec<Event>,
    /// Where each feed that is read must be.
    pub(crate) feed_shardings: Vec<Option<Sharding>>,
    /// The predicted time of a run.
    pub(crate) nanoseconds: f64,
}

/// A route, with the node that it starts from and the block of that on each worker.
pub(super) struct Delivery {
    pub(super) source: usize,
    pub(super) held: Needs,
    pub(super) route: Route,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Compute(usize),
    Deliver(usize),
    /// A control edge, which needs a barrier if it passes between workers.
    Wait {
        is_barrier: bool,
    },
}

/// The terms, and then a node for each result that is not the next value of a feed.
pub(super) struct Problem {
    pub(super) program: Program,
    /// `None` for a term that is placeless or not read.
    pub(super) nodes: Vec<Option<Node>>,
    /// The node whose last operand each result is, unless that is empty.
    pub(super) results: Vec<Option<usize>>,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) task: Task,
    pub(super) choice: Choice,
    /// Its time on one worker.
    pub(super) nanoseconds: f64,
    /// The bytes of an element, if the term is whole in memory.
    pub(super) stored: usize,
    /// The nodes that read it, each with the position of the operand.
    pub(super) readers: Vec<(usize, usize)>,
    /// The results of a call, or of a loop that runs in one place, which are where it is.
    pub(super) followers: Vec<usize>,
    /// The bodies of a loop or a branch, if they are split among the workers.
    pub(super) bodies: Vec<Partition>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Choice {
    #[default]
    Free,
    Fixed(Sharding),
    /// It is a feed that is there now, and would stay for this many runs where it is moved to.
    Resting(Sharding, f64),
    Follower,
}

impl Node {
    /// The fraction of the work that falls to the busiest worker.
    #[inline]
    pub(super) fn fraction(&self, mesh: &Mesh, sharding: &Sharding) -> f64 {
        let part = |(axis, span): (usize, &Span)| {
            let (_, parts) = mesh.position(sharding.cuts(), 0, |own| own == axis);
            span.grains().div_ceil(parts) as f64 / span.grains() as f64
        };
        self.task.space.iter().enumerate().map(part).product()
    }
}

impl std::ops::Index<usize> for Problem {
    type Output = Node;

    #[inline]
    fn index(&self, id: usize) -> &Node {
        self.nodes[id].as_ref().expect("the term has a place")
    }
}
