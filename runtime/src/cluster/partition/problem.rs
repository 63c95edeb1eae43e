//! What the search is given: a task for each term and result, with what is settled and what it costs.

use super::model::{Choice, Node, Partition, Problem};
use super::setting::Setting;
use super::task::{self, Task};
use super::views;
use crate::cluster::sharding::Sharding;
use crate::cluster::team::Stay;
use crate::compile::term::{Kind, Program, TermId, Unique};

impl Problem {
    /// `results` gives each result's sharding, or else the feed that it is the next value of.
    #[inline]
    pub(super) fn new(
        program: Program,
        feeds: &[Stay],
        results: &[(Sharding, Option<usize>)],
        setting: &Setting<'_>,
    ) -> Self {
        let (readers, times) = (program.readers(), Vec::from_iter(task::times(&program)));
        let mut problem = Self {
            nodes: Vec::with_capacity(program.terms.len()),
            results: Vec::new(),
            program,
        };
        let mut feed_nodes = vec![None; feeds.len()];
        for (id, (readers, time)) in readers.into_iter().zip(times).enumerate() {
            let term = &problem.program[id];
            let has_place = readers > 0 && !views::is_placeless(term);
            if let (Kind::Feed(feed), true) = (&term.kind, has_place) {
                feed_nodes[*feed] = Some(id);
            }
            let node = has_place.then(|| problem.node(id, time, feeds, setting));
            problem.nodes.push(node);
        }
        for (&result, (sharding, feed)) in problem.program.results.iter().zip(results) {
            let term = &problem.program[result];
            let own = (term.kind != Kind::Empty).then(|| {
                let own = feed.and_then(|feed| feed_nodes[feed]).unwrap_or_else(|| {
                    problem.nodes.push(Some(Node {
                        task: Task::over(&term.shape),
                        choice: Choice::Fixed(sharding.clone()),
                        ..Node::default()
                    }));
                    problem.nodes.len() - 1
                });
                let node = problem.nodes[own].as_mut().expect("it was just found");
                node.task.read_alike(&problem.program, result);
                own
            });
            problem.results.push(own);
        }
        for reader in problem.ids().collect::<Vec<_>>() {
            for position in 0..problem[reader].task.operands.len() {
                let source = problem[reader].task.operands[position].source;
                if let Some(node) = source.and_then(|source| problem.nodes[source].as_mut()) {
                    node.readers.push((reader, position));
                }
            }
        }
        problem
    }

    #[inline]
    pub(super) fn ids(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.nodes.len()).filter(|&id| self.nodes[id].is_some())
    }

    #[inline]
    fn node(
        &mut self,
        id: TermId,
        (time, is_stored): (f64, bool),
        feeds: &[Stay],
        setting: &Setting<'_>,
    ) -> Node {
        let (program, term) = (&self.program, &self.program[id]);
        let mut node = Node {
            task: Task::new(program, term),
            nanoseconds: time / setting.machines.cores,
            stored: if is_stored { term.dtype.size() } else { 0 },
            ..Node::default()
        };
        let own = &node.task.space[..node.task.rank];
        let placed = setting.mesh.placed(term.site.workers, own);
        node.choice = placed.map_or(Choice::Free, Choice::Fixed);
        match &term.kind {
            _ if term.calls_extern() => node.choice = Choice::Fixed(Sharding::HOME),
            Kind::Feed(feed) => match feeds[*feed].clone() {
                Stay::Fixed(sharding) => node.choice = Choice::Fixed(sharding),
                Stay::Resting(sharding, runs) => {
                    node.choice = Choice::Resting(sharding, runs);
                    node.stored = term.dtype.size();
                }
            },
            Kind::Control(_) if node.choice == Choice::Free => {
                self.partition_bodies(id, &mut node, setting)
            }
            Kind::Result(_) => {
                let call = self.nodes[term.inputs[0]].as_mut();
                call.expect("a call has a place").followers.push(id);
                node.choice = Choice::Follower;
            }
            Kind::Final => {
                let (steps, copy) = (term.inputs[0], term.inputs[1]);
                let steps = self.nodes[steps].as_mut().expect("a loop has a place");
                let carried = steps.task.operands.iter().find(|own| own.term == copy);
                let home = carried.and_then(|carried| carried.home.clone());
                steps.followers.extend(home.is_none().then_some(id));
                node.choice = home.map_or(Choice::Follower, Choice::Fixed);
            }
            _ => {}
        }
        node
    }

    /// Partitions the bodies of a loop or a branch as a run is, if that pays. Its operands are like variables.
    #[inline]
    fn partition_bodies(&self, id: TermId, node: &mut Node, setting: &Setting<'_>) {
        let Kind::Control(Unique(control)) = &self.program[id].kind else {
            return;
        };
        let count = control.flow.expected_runs();
        let now = |&input: &TermId| {
            let mut chain = views::chain(&self.program, input);
            let beneath = chain.find(|&id| self.program[id].kind != Kind::Copy);
            match beneath.and_then(|id| Some(&self.nodes[id].as_ref()?.choice)) {
                Some(Choice::Fixed(sharding) | Choice::Resting(sharding, _)) => sharding.clone(),
                _ => Sharding::HOME,
            }
        };
        let now: Vec<Sharding> = self.program[id].inputs.iter().map(now).collect();
        let counter = Stay::Fixed(setting.mesh.everywhere());
        let operands = now.iter().map(|now| Stay::Resting(now.clone(), count));
        let feeds: Vec<Stay> = [counter.clone()].into_iter().chain(operands).collect();
        let carried = (0..control.carried()).map(|n| (now[n].clone(), Some(n + 1)));
        let carried: Vec<_> = carried.collect();
        // Workers agree on a test before each step.
        let agreement = match control.flow.test(carried.len()) {
            Some(_) => setting.barrier_messages() * setting.machines.latency,
            None => 0.0,
        };
        let inner = Setting {
            overhead: setting.overhead / count + agreement,
            ..*setting
        };
        // The costlier side of a branch settles where the operands are, and the other follows.
        let times = Vec::from_iter(control.bodies.iter().map(task::time_alone));
        let first = usize::from(times.last() > times.first());
        let (_, Some(body)) =
            Partition::new(control.bodies[first].clone(), &feeds, &carried, &inner)
        else {
            return;
        };
        let home = |(position, now): (usize, Sharding)| match position < carried.len() {
            true => body.result_sharding(position),
            false => body.feed_shardings[position + 1].clone().unwrap_or(now),
        };
        let homes: Vec<Sharding> = now.into_iter().enumerate().map(home).collect();
        let (nanoseconds, mut bodies) = (count * body.nanoseconds, vec![body]);
        if let [_, _] = control.bodies[..] {
            let operands = homes.iter().cloned().map(Stay::Fixed);
            let feeds: Vec<Stay> = [counter].into_iter().chain(operands).collect();
            let results =
                Vec::from_iter(homes[..carried.len()].iter().map(|own| (own.clone(), None)));
            let other = control.bodies[1 - first].clone();
            bodies.insert(
                1 - first,
                Partition::among_all(other, &feeds, &results, &inner),
            );
        }
        for (operand, home) in node.task.operands.iter_mut().zip(homes) {
            operand.home = Some(home);
        }
        node.choice = Choice::Fixed(setting.mesh.everywhere());
        node.nanoseconds = nanoseconds;
        node.bodies = bodies;
    }
}
