//! Jacobians and Hessians: one product with a Jacobian is traced, and then batched over a basis.
//!
//! Forward mode takes a tangent for each element of `x`, and reverse mode a cotangent for each
//! element of `y`. The mode with fewer is taken. Where that depends on dimensions, both are written,
//! as the sides of a branch that the planner settles.

use std::slice;

use eingraph_ir::{
    Body, Builder, DType, Derivation, Extent, Function, NodeId, Nodes, Number, Op, Type,
};

use super::batch;
use super::request::{Target, columns, gradients, pinned, vjps};
use super::tape::Built;
use crate::error::{Error, Result};
use crate::graph::{AnyTensor, Captures, Graph, Owner};

impl AnyTensor {
    /// The derivative of each of these elements with respect to each of `wrt`. Its axes are those of
    /// this tensor, and then those of `wrt`.
    ///
    /// It takes one batched pass, in forward mode unless this tensor has fewer elements than `wrt`.
    /// If this tensor is real, each row is the [`grad`](Self::grad) of one element, and has the
    /// element type of `wrt`. If it is complex, so is the result, and `wrt` must be real.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    /// use ndarray::array;
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, [2])?;
    /// let slopes = x.sqrt()?.jacobian(&x)?;
    /// let found = Session::new(&graph).run(&slopes, feeds![x => &[0.0, 4.0]])?;
    /// assert_eq!(found.into_array::<f64>()?, array![[f64::INFINITY, 0.0], [0.0, 0.25]].into_dyn());
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If either holds integers or `bool`, if both are complex, if `wrt` is in another graph, or if
    /// the graph is finalized. Nothing is added then.
    pub fn jacobian(&self, wrt: &Self) -> Result<Self> {
        let wrt = Target::Tensor(wrt.clone());
        Ok(jacobians(slice::from_ref(self), &[wrt])?.remove(0))
    }

    /// The second derivatives of this real scalar: the [`jacobian`](Self::jacobian) of its
    /// [`grad`](Self::grad). It has the axes of `wrt` twice.
    ///
    /// # Errors
    ///
    /// As for `grad`, and if `wrt` is complex.
    pub fn hessian(&self, wrt: &Self) -> Result<Self> {
        hessian(self, &Target::Tensor(wrt.clone()))
    }
}

pub(crate) fn hessian(loss: &AnyTensor, wrt: &Target) -> Result<AnyTensor> {
    loss.graph().atomically(None, || {
        infer(Derivation::Hessian, loss, wrt.tensor())?;
        let wrt = slice::from_ref(wrt);
        Ok(blocks(Derivation::Hessian, &gradients(loss, wrt)?, wrt)?.remove(0))
    })
}

/// For each of `ys` in turn, its Jacobian with respect to each of `wrt`.
pub(crate) fn jacobians(ys: &[AnyTensor], wrt: &[Target]) -> Result<Vec<AnyTensor>> {
    blocks(Derivation::Jacobian, ys, wrt)
}

fn blocks(kind: Derivation, ys: &[AnyTensor], wrt: &[Target]) -> Result<Vec<AnyTensor>> {
    let Some(graph) = ys.first().filter(|_| !wrt.is_empty()).map(AnyTensor::graph) else {
        return Ok(Vec::new());
    };
    graph.atomically(None, || {
        let xs = Vec::from_iter(wrt.iter().map(|x| x.tensor().clone()));
        let pairs = ys.iter().flat_map(|y| xs.iter().map(move |x| (y, x)));
        let types = pairs.map(|(y, x)| infer(Derivation::Jacobian, y, x));
        let types = types.collect::<Result<Vec<_>>>()?;

        // In a control scope each variable would be read anew, and might have another value.
        let (ys, wrt) = pinned(graph, ys, wrt)?;
        let blocks = graph.after(None, || cheaper_mode(graph, &ys, &wrt, &types))?;
        let ids = graph.extend(|draft| {
            let mut ids = Vec::new();
            for ((block, ty), x) in blocks.iter().zip(types).zip(xs.iter().cycle()) {
                let id = (draft.builder()).apply(Op::Ensure(ty.shape), &[block.entry().id]);
                ids.push(id.map_err(Error::rule)?);
                draft.name(ids[ids.len() - 1], &format!("{}/{}", kind.name(), x.name()));
            }
            Ok(ids)
        })?;
        Ok(ids.into_iter().map(|id| graph.handle(id)).collect())
    })
}

/// The blocks, which have these `types`, by the mode that takes fewer seeds.
fn cheaper_mode(
    graph: &Graph,
    ys: &[AnyTensor],
    wrt: &[Target],
    types: &[Type],
) -> Result<Vec<AnyTensor>> {
    let xs = Vec::from_iter(wrt.iter().map(|x| x.tensor().clone()));
    let forward = || Mode::trace(graph, true, &xs, &|n, dx| columns(ys, &wrt[n..=n], &[dx]));
    let reverse = || Mode::trace(graph, false, ys, &|n, dy| vjps(&ys[n..=n], wrt, &[dy]));
    let (tangents, cotangents) = (directions(&xs), directions(ys));
    let is_cheaper = is_at_most(&tangents, &cotangents);
    // Forward mode refuses a user's rule that it cannot transpose.
    let Some(Ok(forward)) = (is_cheaper != Some(false)).then(forward) else {
        return reverse()?.add(graph, types);
    };
    if is_cheaper == Some(true) {
        return forward.add(graph, types);
    }
    let reverse = reverse()?;
    let test = add(graph, |builder| {
        let mut size = |extent| {
            let elem = DType::I64.into();
            builder.apply(Op::Size { elem, extent }, &[])
        };
        let sizes = [size(tangents)?, size(cotangents)?];
        builder.map(Function::Le, &sizes)
    })?;
    graph.cond(
        &test,
        || forward.add(graph, types),
        || reverse.add(graph, types),
    )
}

fn infer(kind: Derivation, y: &AnyTensor, x: &AnyTensor) -> Result<Type> {
    y.graph().read().id_of(y)?;
    y.graph().read().id_of(x)?;
    (kind.infer(y.entry().operand(), x.entry().operand())).map_err(Error::rule)
}

/// The real numbers that `tensors` hold.
fn directions(tensors: &[AnyTensor]) -> Extent {
    let count = |x: &AnyTensor| {
        let parts = 1 + usize::from(x.entry().dtype().is_complex());
        Extent::product(&x.entry().node.ty.shape) * parts.into()
    };
    tensors
        .iter()
        .map(count)
        .fold(Extent::ZERO, |sum, count| sum + count)
}

/// Whether `a` is at most `b`, or `b` at most `a`, wherever no dimension is 0. Where one is, it
/// hardly matters.
fn is_at_most(a: &Extent, b: &Extent) -> Option<bool> {
    let shift =
        |x: &Extent| x.substitute(&|symbol| Some(Extent::from(symbol.clone()) + Extent::ONE));
    let (a, b) = (shift(a), shift(b));
    a.at_most(&b)
        .or(b.at_most(&a).filter(|&holds| holds).map(|_| false))
}

/// Gives the products of one seed, for the tensor of that number, with the Jacobians.
type Product<'a> = dyn Fn(usize, AnyTensor) -> Result<Vec<AnyTensor>> + 'a;

/// The passes that give all the blocks of a Jacobian. They are not yet in the graph.
struct Mode {
    is_forward: bool,
    /// For each tensor that is seeded, its rank, and a pass for each part of its elements.
    seeded: Vec<(usize, Vec<Pass>)>,
}

/// A product for every element of a basis, on these nodes of the graph.
struct Pass {
    body: Body,
    operands: Vec<NodeId>,
}

impl Mode {
    fn trace(
        graph: &Graph,
        is_forward: bool,
        tensors: &[AnyTensor],
        product: &Product<'_>,
    ) -> Result<Self> {
        let mut seeded = Vec::new();
        for (n, tensor) in tensors.iter().enumerate() {
            let (dtype, shape) = (tensor.entry().dtype(), &tensor.entry().node.ty.shape);
            let pass = |&is_imaginary: &bool| {
                let inputs = vec![("basis", Type::new(DType::Bool, shape.clone()))];
                let trace = graph.trace(Owner::Branch, inputs, &mut |mask| {
                    product(n, seed(&mask[0], dtype, is_imaginary)?)
                })?;
                let mut captures = Captures::default();
                trace.capture(&mut captures);
                let body = batch::over_positions(&*graph.body(trace, &captures)?);
                Ok(Pass {
                    body: body.map_err(Error::rule)?,
                    operands: captures.ids,
                })
            };
            let parts = &[false, true][..1 + usize::from(dtype.is_complex())];
            seeded.push((shape.len(), parts.iter().map(pass).collect::<Result<_>>()?));
        }
        Ok(Self { is_forward, seeded })
    }

    /// Adds the passes to the graph, and gives the blocks, which have these `types`.
    fn add(&self, graph: &Graph, types: &[Type]) -> Result<Vec<AnyTensor>> {
        let mut blocks = vec![None; types.len()];
        let others = types.len() / self.seeded.len();
        for (own, (rank, passes)) in self.seeded.iter().enumerate() {
            let parts = passes.iter().map(|pass| pass.add(graph));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            for other in 0..others {
                let (position, moved) = match self.is_forward {
                    true => (other * self.seeded.len() + own, *rank),
                    false => (own * others + other, 0),
                };
                let Type { elem, shape } = &types[position];
                blocks[position] = Some(add(graph, |builder| {
                    let block = match &parts[..] {
                        [re, im] => builder.map(Function::Complex, &[re[other], im[other]])?,
                        _ => parts[0][other],
                    };
                    let order = (moved..shape.len()).chain(0..moved);
                    let order = Vec::from_iter(order.map(|axis| axis as isize));
                    let block = builder.transpose(block, Some(&order))?;
                    builder.cast(block, elem.clone())
                })?);
            }
        }
        Ok(blocks.into_iter().flatten().collect())
    }
}

impl Pass {
    /// Adds its nodes to the graph, and gives the results.
    fn add(&self, graph: &Graph) -> Result<Vec<NodeId>> {
        graph.extend(|draft| {
            let mut ids = self.operands.clone();
            for (name, node) in &self.body.nodes()[ids.len()..] {
                let mut node = node.clone();
                node.inputs.iter_mut().for_each(|id| *id = ids[id.0]);
                let id = draft.push(node);
                draft.name_exactly(id, name.to_string());
                ids.push(id);
            }
            Ok(self.body.results().iter().map(|id| ids[id.0]).collect())
        })
    }
}

/// 1, or the imaginary unit, where `mask` holds. A select makes the other elements zeros that the
/// rules know of, so that an infinite slope there adds nothing.
fn seed(mask: &AnyTensor, dtype: DType, is_imaginary: bool) -> Result<AnyTensor> {
    add(mask.graph(), |builder| {
        let mut number = |value, dtype: DType| builder.scalar(Number::Int(value), dtype.into());
        let zero = number(0, dtype)?;
        let unit = match is_imaginary {
            true => {
                let parts = [number(0, dtype.real())?, number(1, dtype.real())?];
                builder.map(Function::Complex, &parts)?
            }
            false => number(1, dtype)?,
        };
        builder.map(Function::Select, &[mask.entry().id, unit, zero])
    })
}

fn add(graph: &Graph, build: impl FnOnce(&mut Builder<'_>) -> Built) -> Result<AnyTensor> {
    let id = graph.extend(|draft| build(&mut draft.builder()).map_err(Error::rule))?;
    Ok(graph.handle(id))
}
