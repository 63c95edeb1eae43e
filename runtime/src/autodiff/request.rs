//! A request for derivatives: which nodes it is about, and how its tape joins the graph.

use std::sync::Arc;

use eingraph_ir::{Conditions, Derivation, NodeId, Nodes, Op, RuleError, Type, count};
use foldhash::HashMap;

use super::form::Mode;
use super::reads;
use super::reverse::{Open, Pass};
use super::tangent::{Flow, Sum, Tangent};
use super::tape::{Built, Tape, Written};
use super::uses::Uses;
use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Entry, Graph, Store};
use crate::place::{Place, Workers};

/// What a derivative is with respect to.
pub(crate) enum Target {
    /// A variable stands for its value in the open scopes, or else the last that the result reads.
    Tensor(AnyTensor),
    /// A variable stands for its value at the start of the run.
    Value(AnyTensor),
}

impl Target {
    pub(crate) fn tensor(&self) -> &AnyTensor {
        let (Self::Tensor(x) | Self::Value(x)) = self;
        x
    }
}

/// The gradient of `loss` for each target.
pub(crate) fn gradients(loss: &AnyTensor, wrt: &[Target]) -> Result<Vec<AnyTensor>> {
    let (graph, xs) = (loss.graph(), Vec::from_iter(wrt.iter().map(Target::tensor)));
    graph.atomically(None, || {
        for x in [loss].into_iter().chain(xs.iter().copied()) {
            graph.read().id_of(x)?;
            (Derivation::Grad.infer(loss.entry().operand(), x.entry().operand()))
                .map_err(Error::rule)?;
        }
        let known = graph.with_notes(|Gradients(all)| all.remove(&loss.entry().id));
        let mut backward = Backward::resume(known, loss.entry(), &graph.read());
        let results = backward.extend(graph, wrt);
        graph.with_notes(|Gradients(all)| all.insert(loss.entry().id, backward));
        in_scopes(graph, "grad", &results?, &xs)
    })
}

/// The tangent of each of `ys`, given one for each target.
pub(crate) fn jvps(ys: &[AnyTensor], wrt: &[Target], dxs: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
    products(Mode::Forward, false, ys, wrt, dxs)
}

/// The same, but it is an error if reverse mode would give another Jacobian.
pub(super) fn columns(
    ys: &[AnyTensor],
    wrt: &[Target],
    dxs: &[AnyTensor],
) -> Result<Vec<AnyTensor>> {
    products(Mode::Forward, true, ys, wrt, dxs)
}

/// The cotangent of each target, given one for each of `ys`.
pub(crate) fn vjps(ys: &[AnyTensor], wrt: &[Target], dys: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
    products(Mode::Reverse, false, ys, wrt, dys)
}

fn products(
    mode: Mode,
    must_match_reverse: bool,
    ys: &[AnyTensor],
    wrt: &[Target],
    seeds: &[AnyTensor],
) -> Result<Vec<AnyTensor>> {
    let (xs, ys) = (
        Vec::from_iter(wrt.iter().map(Target::tensor)),
        Vec::from_iter(ys),
    );
    let (word, from, to) = match mode {
        Mode::Forward => ("jvp", &xs, &ys),
        Mode::Reverse => ("vjp", &ys, &xs),
    };
    check_seeds(word, from, to, seeds).map_err(Error::rule)?;
    let Some(graph) = to.first().map(|first| first.graph()) else {
        return Ok(Vec::new());
    };
    graph.atomically(None, || {
        for x in xs.iter().chain(&ys).copied().chain(seeds) {
            graph.read().id_of(x)?;
        }
        let results = commit(graph, mode, &mut |store, tape| {
            tape.memo.must_match_reverse.set(must_match_reverse);
            let awaited = graph.awaited();
            let value = |x: &AnyTensor| store.value_after(x.entry().id, &awaited);
            let roots: Vec<NodeId> = ys.iter().map(|y| value(y)).collect();
            let mut pass = Pass::new(NodeId(0), &roots);
            let wanted = resolve(graph, store, tape, &mut pass.uses, wrt)?;
            let owners = if mode == Mode::Forward {
                &wanted
            } else {
                &roots
            };
            let mut given = Vec::new();
            for (&owner, seed) in owners.iter().zip(seeds) {
                given.push((owner, Flow::Whole(Tangent::seed(tape, value(seed)))));
            }
            let (owners, flows) = if mode == Mode::Forward {
                (&roots, tape.push_forward(NodeId(0), given, &roots)?)
            } else {
                pass.extend(tape, &wanted, &mut seeded(tape, given)?)?;
                (
                    &wanted,
                    wanted.iter().map(|&id| pass.unmasked(id)).collect(),
                )
            };
            let each = owners.iter().zip(&flows).zip(to);
            each.map(|((&id, flow), x)| result(tape, id, flow, word, x))
                .collect()
        })?;
        in_scopes(graph, word, &results, to)
    })
}

/// Refuses values that have no derivatives, and `seeds` that do not have the types of `from`.
fn check_seeds(
    word: &str,
    from: &[&AnyTensor],
    to: &[&AnyTensor],
    seeds: &[AnyTensor],
) -> Built<()> {
    if from.len() != seeds.len() {
        let (values, given) = (count(from.len(), "value", "values"), seeds.len());
        let message = format!("`{word}` needs a direction for each of {values}, but has {given}");
        return Err(RuleError::new(message));
    }
    if let Some(x) = from
        .iter()
        .chain(to)
        .find(|x| !x.entry().node.ty.is_continuous())
    {
        let typed = x.entry().operand().typed();
        return Err(RuleError::new(format!(
            "`{word}` needs floats or complex numbers, but {typed}"
        )));
    }
    for (x, seed) in from.iter().zip(seeds) {
        let (x, seed) = (x.entry().operand(), seed.entry().operand());
        let mistake = || {
            let message = format!("the direction in `{word}` must have the type of {x}");
            RuleError::new(message).between(x, seed)
        };
        if x.ty.elem != seed.ty.elem || x.ty.rank() != seed.ty.rank() {
            return Err(mistake());
        }
        for (own, other) in x.ty.shape.iter().zip(&seed.ty.shape) {
            Conditions::default().equal(own, other, mistake)?;
        }
    }
    Ok(())
}

/// The sums that roots start with.
fn seeded(tape: &Tape<'_>, seeds: Vec<(NodeId, Flow)>) -> Built<Open> {
    let mut open = Open::default();
    for (root, seed) in seeds {
        tape.write_for(root);
        let sum = open.entry(root).or_insert_with(|| Sum::of(tape, root));
        sum.add(tape, seed)?;
    }
    Ok(open)
}

/// `ys` and the targets as the values that they stand for in the open scopes, and so in any scopes.
pub(super) fn pinned(
    graph: &Graph,
    ys: &[AnyTensor],
    wrt: &[Target],
) -> Result<(Vec<AnyTensor>, Vec<Target>)> {
    let (roots, wanted) = {
        let (store, awaited) = (graph.read(), graph.awaited());
        let roots = Vec::from_iter(ys.iter().map(|y| store.value_after(y.entry().id, &awaited)));
        let (tape, mut pass) = (
            Tape::new(Some(&store), Mode::Reverse),
            Pass::new(NodeId(0), &roots),
        );
        let wanted = resolve(graph, &store, &tape, &mut pass.uses, wrt);
        (roots, wanted.map_err(Error::rule)?)
    };
    let wrt = wanted.into_iter().map(|id| Target::Value(graph.handle(id)));
    Ok((
        roots.into_iter().map(|id| graph.handle(id)).collect(),
        wrt.collect(),
    ))
}

/// The node that each target stands for.
fn resolve(
    graph: &Graph,
    store: &Store,
    tape: &Tape<'_>,
    uses: &mut Uses,
    wrt: &[Target],
) -> Built<Vec<NodeId>> {
    let (awaited, mut wanted) = (graph.awaited(), Vec::new());
    for target in wrt {
        let x = target.tensor().entry();
        let mut value = match target {
            Target::Tensor(_) => store.value_after(x.id, &awaited),
            Target::Value(_) => x.id,
        };
        while !uses.reaches(tape, value) && value != x.id {
            value = reads::before(store, value);
        }
        wanted.push(value);
    }
    if let Some((step, awaited)) = graph.around_step() {
        let passed = |&id: &NodeId| id < step && wanted.iter().any(|&x| x < id);
        reads::check_outside_loop(store, uses.reached().filter(passed).collect(), &awaited)?;
    }
    Ok(wanted)
}

/// The derivative of `x`, whose value is `id`. A flow may be any older node, even a variable, so
/// users get one of their own.
fn result(tape: &Tape<'_>, id: NodeId, flow: &Flow, word: &str, x: &AnyTensor) -> Built {
    let ty = &x.entry().node.ty;
    tape.write_for(id);
    let result = tape.apply(Op::Ensure(ty.shape.clone()), &[flow.whole(tape, ty)?])?;
    tape.rename_last(format!("{word}/{}", x.name()).into());
    Ok(result)
}

type Derive<'a> = dyn FnMut(&Store, &Tape<'_>) -> Built<Vec<NodeId>> + 'a;

/// Adds to the graph the nodes that `derive` writes, and gives those that it does.
fn commit(graph: &Graph, mode: Mode, derive: &mut Derive<'_>) -> Result<Vec<NodeId>> {
    let (results, nodes) = {
        let store = graph.read();
        let tape = Tape::new(Some(&store), mode);
        let results = derive(&store, &tape).map_err(Error::rule)?;
        (results, tape.finish().map_err(Error::rule)?)
    };
    let is_in_step = graph.is_in_step();
    // In a control scope each variable would be read anew, and might have another value.
    graph.after(None, || {
        graph.extend(|draft| {
            let around = draft.place();
            for written in nodes {
                let Written {
                    name,
                    node,
                    place,
                    is_copy,
                } = written;
                draft.set_place(match is_in_step || place.is_open() {
                    true => around,
                    false if is_copy => place,
                    false => beside(place),
                });
                let id = draft.push(node);
                draft.name(id, &name);
                if !is_copy {
                    draft.mark_derived(id);
                }
            }
            Ok(results)
        })
    })
}

/// The place for the nodes that differentiate one at `primal`. Their axes are not its axes, so a
/// split says nothing about them.
fn beside(mut primal: Place) -> Place {
    if let Workers::Split(_) = primal.workers {
        primal.workers = Workers::Any;
    }
    primal
}

/// The derivatives of `owners` as tensors that wait for what the open scopes do, and are placed there.
fn in_scopes(
    graph: &Graph,
    word: &str,
    results: &[NodeId],
    owners: &[&AnyTensor],
) -> Result<Vec<AnyTensor>> {
    let ids = graph.extend(|draft| {
        let waiting = |(&result, x): (&NodeId, &&AnyTensor)| {
            let id = draft.in_scopes(result);
            draft.name(id, &format!("{word}/{}", x.name()));
            id
        };
        Ok(results.iter().zip(owners).map(waiting).collect::<Vec<_>>())
    })?;
    Ok(ids.into_iter().map(|id| graph.handle(id)).collect())
}

/// The backward pass of each loss in a graph, as far as it has been built.
#[derive(Default)]
struct Gradients(HashMap<NodeId, Backward>);

struct Backward {
    pass: Pass,
    /// The cotangent of the loss.
    one: Option<NodeId>,
    /// The node that users get for each cotangent.
    results: HashMap<NodeId, NodeId>,
    /// The loss, and then the graph's last node after each call. They show what has been undone.
    marks: Vec<Arc<Entry>>,
}

impl Backward {
    /// What is left of a `known` pass, without the nodes that the graph has taken back since.
    fn resume(known: Option<Self>, loss: &Arc<Entry>, store: &Store) -> Self {
        let Some(mut known) = known.filter(|known| Arc::ptr_eq(&known.marks[0], loss)) else {
            return Self {
                pass: Pass::new(NodeId(0), &[loss.id]),
                one: None,
                results: HashMap::default(),
                marks: vec![Arc::clone(loss)],
            };
        };
        let kept = known.marks.partition_point(|mark| store.own(mark).is_ok());
        if kept < known.marks.len() {
            known.marks.truncate(kept);
            known.forget_unmarked();
        }
        known
    }

    fn forget_unmarked(&mut self) {
        let last = self.marks[self.marks.len() - 1].id;
        self.pass.forget(self.marks.len());
        self.one.take_if(|one| *one > last);
        self.results.retain(|_, result| *result <= last);
    }

    /// Adds to the graph what these gradients still lack.
    fn extend(&mut self, graph: &Graph, wrt: &[Target]) -> Result<Vec<NodeId>> {
        self.pass.generation = self.marks.len();
        let added = commit(graph, Mode::Reverse, &mut |store, tape| {
            let loss = &self.marks[0];
            if self.one.is_none() {
                tape.write_for(loss.id);
                self.one = Some(tape.fill(true, &Type::new(loss.dtype(), Vec::new()))?);
            }
            tape.one.set(self.one);
            let one = self
                .one
                .map(|one| Flow::Whole(Tangent::full(one, Vec::new())));
            let mut open = seeded(tape, Vec::from_iter(one.map(|one| (loss.id, one))))?;
            let wanted = resolve(graph, store, tape, &mut self.pass.uses, wrt)?;
            self.pass.extend(tape, &wanted, &mut open)?;
            for (&id, x) in wanted.iter().zip(wrt) {
                if !self.results.contains_key(&id) {
                    let gradient = result(tape, id, &self.pass.unmasked(id), "grad", x.tensor())?;
                    self.results.insert(id, gradient);
                }
            }
            Ok(wanted.iter().map(|id| self.results[id]).collect())
        });
        match added {
            Ok(_) => self.marks.extend(graph.read().entries().last().cloned()),
            Err(_) => self.forget_unmarked(),
        }
        added
    }
}
