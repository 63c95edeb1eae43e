//! Reverse-mode differentiation, from nodes to more nodes.
//!
//! A node's *adjoint* is the gradient of the loss with respect to it, and is the sum of a *share*
//! from each of its uses. Rules write ordinary nodes on a [`Tape`], which joins the graph only if
//! they all succeed. So a gradient can be planned, saved and differentiated like anything else.

mod compensate;
mod contract;
mod elementwise;
mod layout;
mod loops;
mod pass;
mod product;
mod reads;
mod reduce;
mod rules;
mod scatter;
mod tape;

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use eingraph_ir::{Node, NodeId, Nodes, Op, RuleError, check_gradient};

use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Entry, Graph, Store};
use crate::place::{Place, Workers};
use pass::Pass;
use tape::Tape;

type Built<T = NodeId> = Result<T, RuleError>;

impl AnyTensor {
    /// The gradient of this real scalar with respect to `wrt`, with the type of `wrt`.
    ///
    /// `wrt` may be any float or complex tensor of the graph. The gradient is zero if the loss does
    /// not depend on it, and for complex numbers it is the direction of steepest ascent. All
    /// gradients of one loss share one backward pass, and each can be differentiated again.
    ///
    /// The nodes that differentiate a node take its [place](Graph::on), but for a split, or else
    /// the place around this call if it has none.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, ())?;
    /// let slope = x.pow(3)?.grad(&x)?.typed::<f64, ()>()?;
    /// let curvature = slope.grad(&x)?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run((&slope, &curvature), feeds![x => 5.0])?, (75.0, 30.0));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is not an `f32[]` or an `f64[]`, if `wrt` holds integers or `bool` or is in another
    /// graph, or if the graph is finalized. Nothing is added then.
    pub fn grad(&self, wrt: &Self) -> Result<Self> {
        Ok(self.grads(&[wrt])?.remove(0))
    }

    /// The [`grad`](Self::grad) with respect to each of several tensors.
    ///
    /// # Errors
    ///
    /// As for `grad`.
    pub fn grads(&self, wrt: &[impl AsRef<Self>]) -> Result<Vec<Self>> {
        let targets = wrt.iter().map(|x| Target::Tensor(x.as_ref().clone()));
        gradients(self, &targets.collect::<Vec<_>>())
    }

    /// This value, which a gradient takes for a constant.
    ///
    /// # Errors
    ///
    /// If the graph is finalized.
    pub fn stop_gradient(&self) -> Result<Self> {
        self.lower("stop_gradient", |builder, x| {
            builder.apply(Op::StopGradient, &[x])
        })
    }
}

/// The backward pass of each loss in a graph, as far as it has been built.
#[derive(Default)]
struct Gradients(HashMap<NodeId, Backward>);

struct Backward {
    pass: Pass,
    /// The node that users get for each adjoint.
    results: HashMap<NodeId, NodeId>,
    /// The loss, and then the graph's last node after each call. They show what has been undone.
    marks: Vec<Arc<Entry>>,
}

/// What a gradient is with respect to.
pub(crate) enum Target {
    /// A variable stands for its value in the open scopes, or else the last that the loss reads.
    Tensor(AnyTensor),
    /// A variable stands for its value at the start of the run.
    Value(AnyTensor),
}

impl Target {
    fn tensor(&self) -> &AnyTensor {
        let (Self::Tensor(x) | Self::Value(x)) = self;
        x
    }
}

pub(crate) fn gradients(loss: &AnyTensor, wrt: &[Target]) -> Result<Vec<AnyTensor>> {
    let graph = loss.graph();
    let ids = graph.atomically(None, || {
        for x in [loss].into_iter().chain(wrt.iter().map(Target::tensor)) {
            graph.read().id_of(x)?;
            check_gradient(loss.entry().operand(), x.entry().operand()).map_err(Error::rule)?;
        }
        let known = graph.with_notes(|Gradients(all)| all.remove(&loss.entry().id));
        let mut backward = Backward::resume(known, loss.entry(), &graph.read());
        let results = backward.extend(graph, wrt);
        graph.with_notes(|Gradients(all)| all.insert(loss.entry().id, backward));
        let results = results?;
        graph.extend(|draft| {
            let waiting = |(&result, x): (&NodeId, &Target)| {
                let id = draft.in_scopes(result);
                draft.name(id, &format!("grad/{}", x.tensor().name()));
                id
            };
            Ok(results.iter().zip(wrt).map(waiting).collect::<Vec<_>>())
        })
    })?;
    Ok(ids.into_iter().map(|id| graph.handle(id)).collect())
}

impl Backward {
    /// What is left of a `known` pass, without the nodes that the graph has taken back since.
    fn resume(known: Option<Self>, loss: &Arc<Entry>, store: &Store) -> Self {
        let Some(mut known) = known.filter(|known| Arc::ptr_eq(&known.marks[0], loss)) else {
            return Self {
                pass: Pass::new(vec![loss.id]),
                results: HashMap::new(),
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
        self.pass.forget_after(last);
        self.results.retain(|_, result| *result <= last);
    }

    /// Adds to the graph what these gradients still lack.
    fn extend(&mut self, graph: &Graph, wrt: &[Target]) -> Result<Vec<NodeId>> {
        let derived = self.derive(graph, wrt);
        let is_in_step = graph.is_in_step();
        let added = derived.map_err(Error::rule).and_then(|(nodes, results)| {
            // In a control scope each variable would be read anew, and might have another value.
            graph.after(None, || {
                graph.extend(|draft| {
                    let around = draft.place();
                    for ((name, node), forward) in nodes {
                        draft.set_place(match is_in_step || forward.is_open() {
                            true => around,
                            false => beside(forward),
                        });
                        let id = draft.push(node);
                        draft.name(id, &name);
                        draft.mark_derived(id);
                    }
                    Ok(results)
                })
            })
        });
        match added {
            Ok(_) => self.marks.extend(graph.read().entries().last().cloned()),
            Err(_) => self.forget_unmarked(),
        }
        added
    }

    /// The new nodes, and the gradients among them.
    fn derive(&mut self, graph: &Graph, wrt: &[Target]) -> Built<(Vec<Placed>, Vec<NodeId>)> {
        let (store, awaited) = (graph.read(), graph.awaited());
        let tape = Tape::new(Some(&store));
        self.pass.seed(&tape, &self.marks[0])?;
        let mut wanted = Vec::new();
        for target in wrt {
            let x = target.tensor().entry();
            let mut value = match target {
                Target::Tensor(_) => store.value_after(x.id, &awaited),
                Target::Value(_) => x.id,
            };
            while value != x.id && !self.pass.reaches(&tape, value) {
                value = reads::before(&store, value);
            }
            wanted.push(value);
        }
        let adjoints = self.pass.adjoints(&tape, &wanted, HashMap::new())?;
        if let Some((step, awaited)) = graph.around_step() {
            let passed = |&id: &NodeId| id < step && wanted.iter().any(|&x| x < id);
            let outside = self.pass.reached().filter(passed);
            reads::check_outside_loop(&store, outside.collect(), &awaited)?;
        }

        let mut results = Vec::new();
        for ((x, id), adjoint) in wrt.iter().map(Target::tensor).zip(wanted).zip(adjoints) {
            if let Slot::Vacant(slot) = self.results.entry(id) {
                // An adjoint may be any older node, even a variable, so users get one of their own.
                let ty = &x.entry().node.ty;
                tape.write_for(id);
                let whole = tape.whole(adjoint, ty)?;
                let result = tape.apply(Op::Ensure(ty.shape.clone()), &[whole])?;
                tape.rename_last(format!("grad/{}", x.name()).into());
                slot.insert(result);
            }
            results.push(self.results[&id]);
        }
        let places = tape.forward_places();
        Ok((tape.finish()?.into_iter().zip(places).collect(), results))
    }
}

/// The place for the nodes that differentiate one at `forward`. Their axes are not its axes, so a
/// split says nothing about them.
fn beside(mut forward: Place) -> Place {
    if let Workers::Split(_) = forward.workers {
        forward.workers = Workers::Any;
    }
    forward
}

type Named = (Arc<str>, Node);

/// A new node, with the place of the forward node that it is for.
type Placed = (Named, Place);
