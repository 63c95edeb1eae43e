//! Working out on import the small tensors that TensorFlow computes shapes and axes with.
//!
//! Their elements are extents, so arithmetic on an unknown batch stays exact. This evaluates our own
//! primitives, so it serves every TensorFlow op that lowers to them. The nodes stay in the graph.

use std::collections::HashMap;
use std::rc::Rc;

use eingraph_ir::{
    DType, Extent, Function, Node, NodeId, Number, Op, Positions, Reducer, Subscript,
};

use super::output::MAX_ITEMS;
use crate::graph::Draft;

/// The most elements and terms that one import works out: about a second's worth and 100 MB.
const BUDGET: usize = 1 << 22;

type Elements = Rc<[Extent]>;

#[derive(Default)]
pub(super) struct Statics {
    known: HashMap<NodeId, Option<Elements>>,
    pub(super) spent: usize,
}

impl Statics {
    /// Overrides what evaluating the node would give.
    pub(super) fn set(&mut self, id: NodeId, elements: Option<Elements>) {
        self.known.insert(id, elements);
    }

    /// The node's elements in C order, if they are whole numbers that no feed's values change.
    pub(super) fn get(&mut self, draft: &Draft<'_>, wanted: NodeId) -> Option<Elements> {
        let mut unfinished = vec![(wanted, false)];
        while let Some((id, has_inputs)) = unfinished.pop() {
            let node = draft.get(id);
            if self.known.contains_key(&id) {
                continue;
            }
            if !has_inputs && small_shape(&node.ty.shape).is_some() {
                unfinished.push((id, true));
                unfinished.extend(node.inputs.iter().map(|&input| (input, false)));
                continue;
            }
            let elements = has_inputs.then(|| self.evaluate(draft, node)).flatten();
            self.known.insert(id, elements);
        }
        self.known[&wanted].clone()
    }

    fn evaluate(&mut self, draft: &Draft<'_>, node: &Node) -> Option<Elements> {
        let array = |id: &NodeId| {
            Some(Array {
                elements: self.known[id].clone()?,
                shape: small_shape(&draft.get(*id).ty.shape)?,
            })
        };
        let inputs: Vec<Array> = node.inputs.iter().map(array).collect::<Option<_>>()?;
        let (shape, dtype) = (small_shape(&node.ty.shape)?, node.ty.elem.known()?);
        if let (Op::Ensure(_) | Op::Reshape(_) | Op::StopGradient, [x]) = (&node.op, &inputs[..]) {
            return Some(Rc::clone(&x.elements));
        }
        let len: usize = shape.iter().product();
        let elements = inputs.iter().flat_map(|x| x.elements.iter());
        let weights = elements.map(|extent| extent.terms().len().max(1).pow(2));
        self.spent += len * shape.len().max(1) + weights.take(BUDGET).sum::<usize>();
        if self.spent > BUDGET {
            return None;
        }

        let indices = || (0..len).map(|position| unravel(position, &shape));
        let elements: Option<Elements> = match (&node.op, &inputs[..]) {
            (Op::Constant { values, .. }, _) => {
                (0..len).map(|n| whole(values.number(n)?)).collect()
            }
            (Op::Size { extent, .. }, _) => Some([extent.clone()].into()),
            (Op::Iota { .. }, _) => Some((0..len).map(Extent::from).collect()),
            (Op::Cast(_), [x]) if dtype != DType::Bool => Some(Rc::clone(&x.elements)),
            (Op::Map(function), _) => indices()
                .map(|index| {
                    let operands: Vec<_> = inputs.iter().map(|x| x.stretched(&index)).collect();
                    apply(*function, &operands, dtype)
                })
                .collect(),
            (Op::View { subscripts, .. }, [x]) => indices()
                .map(|index| Some(x.elements[x.position(subscripts, &index, &|_| None)?].clone()))
                .collect(),
            (Op::Gather(positions), [x, rest @ ..]) => indices()
                .map(|index| Some(x.elements[x.place(positions, rest, &index)?].clone()))
                .collect(),
            (Op::Scatter { positions, combine }, [x, update, rest @ ..]) => {
                let (mut elements, shape) = (x.elements.to_vec(), small_shape(&positions.shape)?);
                for position in 0..shape.iter().product() {
                    let index = unravel(position, &shape);
                    let old = &mut elements[x.place(positions, rest, &index)?];
                    let new = update.stretched(&index);
                    *old = match combine.function() {
                        Some(function) => apply(function, &[&*old, new], dtype)?,
                        None => new.clone(),
                    };
                    self.spent += 1 + shape.len();
                }
                Some(elements.into())
            }
            (Op::Concat { axis }, _) => {
                let rows: usize = shape[..*axis].iter().product();
                let pieces = inputs.iter().filter(|x| !x.elements.is_empty());
                let pieces: Vec<&Array> = pieces.collect();
                let row = |row| pieces.iter().flat_map(move |x| x.row(row, rows));
                Some((0..rows.min(len)).flat_map(row).cloned().collect())
            }
            (Op::Reduce { reducer, axes }, [x]) => x.reduce(*reducer, axes, len),
            _ => None,
        };
        let fits = |extent: &Extent| match extent.known() {
            Some(value) => dtype != DType::I32 || i32::try_from(value).is_ok(),
            None => extent.is_valid(),
        };
        elements.filter(|elements| elements.iter().all(fits))
    }
}

fn small_shape(shape: &[Extent]) -> Option<Vec<usize>> {
    let size = |extent: &Extent| usize::try_from(extent.known()?).ok();
    let shape: Vec<usize> = shape.iter().map(size).collect::<Option<_>>()?;
    let grow = |len: usize, &extent: &usize| len.checked_mul(extent.max(1));
    let len = shape.iter().try_fold(1, grow)?;
    (len <= MAX_ITEMS).then_some(shape)
}

fn whole(number: Number) -> Option<Extent> {
    Some(Extent::from_i64(match number {
        Number::Bool(truth) => truth.into(),
        Number::Int(value) => value,
        Number::Float(value) if (value as i32) as f64 == value => value as i64,
        Number::Float(_) => return None,
    }))
}

fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (index, extent) in index.iter_mut().zip(shape).rev() {
        (position, *index) = (position / extent, position % extent);
    }
    index
}

struct Array {
    shape: Vec<usize>,
    elements: Elements,
}

impl Array {
    /// The element that broadcasts to `index`.
    fn stretched(&self, index: &[usize]) -> &Extent {
        let axes = self
            .shape
            .iter()
            .zip(&index[index.len() - self.shape.len()..]);
        &self.elements[axes.fold(0, |position, (extent, n)| position * extent + n % extent)]
    }

    /// The position in C order that the subscripts give at `index`, with `added` along each axis.
    fn position(
        &self,
        subscripts: &[Subscript],
        index: &[usize],
        added: &dyn Fn(usize) -> Option<Extent>,
    ) -> Option<usize> {
        let mut position = 0;
        for (axis, (Subscript { offset, steps }, &extent)) in
            subscripts.iter().zip(&self.shape).enumerate()
        {
            let step = |(axis, step): &(usize, Extent)| step * &index[*axis].into();
            let terms = steps.iter().map(step).chain(added(axis));
            let along = terms.fold(offset.clone(), |a, b| a + b).known()?;
            position = position * extent + usize::try_from(along).ok().filter(|&n| n < extent)?;
        }
        Some(position)
    }

    fn place(&self, positions: &Positions, indices: &[Self], index: &[usize]) -> Option<usize> {
        self.position(&positions.subscripts, index, &|axis| {
            let operand = positions.indexed.iter().position(|&other| other == axis)?;
            Some(indices[operand].stretched(index).clone())
        })
    }

    /// One of `rows` equal runs of the elements.
    fn row(&self, row: usize, rows: usize) -> &[Extent] {
        let len = self.elements.len() / rows;
        &self.elements[row * len..][..len]
    }

    fn reduce(&self, reducer: Reducer, axes: &[usize], len: usize) -> Option<Elements> {
        let (function, identity) = match reducer {
            Reducer::Sum => (Function::Add, Some(Extent::ZERO)),
            Reducer::Prod | Reducer::All => (Function::Mul, Some(Extent::ONE)),
            Reducer::Any => (Function::Or, Some(Extent::ZERO)),
            Reducer::Max => (Function::Maximum, None),
            Reducer::Min => (Function::Minimum, None),
            Reducer::ArgMax | Reducer::ArgMin => return None,
        };
        let mut results = vec![identity; len];
        for (position, element) in self.elements.iter().enumerate() {
            let index = unravel(position, &self.shape);
            let kept = (0..index.len()).filter(|axis| !axes.contains(axis));
            let result = &mut results[kept.fold(0, |n, axis| n * self.shape[axis] + index[axis])];
            *result = Some(match result {
                Some(result) => apply(function, &[result, element], DType::I64)?,
                None => element.clone(),
            });
        }
        results.into_iter().collect()
    }
}

fn is_never_negative(extent: &Extent) -> bool {
    Extent::ZERO.at_most(extent) == Some(true)
}

/// A function whose result is of type `dtype`. `true` is 1.
fn apply(function: Function, operands: &[&Extent], dtype: DType) -> Option<Extent> {
    let truth = |truth: bool| Extent::from_i64(truth.into());
    let divides = |a, b| dtype.is_integer() && is_never_negative(a) && is_never_negative(b);
    Some(match (function, operands) {
        (Function::Neg, &[a]) => &Extent::ZERO - a,
        (Function::Abs, &[a]) => a.maximum(&(&Extent::ZERO - a)),
        (Function::Floor | Function::Round, &[a]) => a.clone(),
        (Function::Sign, &[a]) => Extent::from_i64(a.known()?.signum()),
        (Function::Not, &[a]) => &Extent::ONE - a,
        (Function::Add, &[a, b]) => a + b,
        (Function::Sub, &[a, b]) => a - b,
        (Function::Mul | Function::And, &[a, b]) => a * b,
        (Function::Or, &[a, b]) => a + b - a * b,
        (Function::Div, &[a, b]) if divides(a, b) => a / b,
        (Function::Rem, &[a, b]) if divides(a, b) => a - &(b * &(a / b)),
        (Function::FloorDivide, &[a, b]) => a / b,
        (Function::Remainder, &[a, b]) => a - &(b * &(a / b)),
        (Function::Maximum, &[a, b]) => a.maximum(b),
        (Function::Minimum, &[a, b]) => a.minimum(b),
        (Function::Eq, &[a, b]) => truth(is_equal(a, b)?),
        (Function::Ne, &[a, b]) => truth(!is_equal(a, b)?),
        (Function::Le, &[a, b]) | (Function::Ge, &[b, a]) => truth(a.at_most(b)?),
        (Function::Gt, &[a, b]) | (Function::Lt, &[b, a]) => truth(!a.at_most(b)?),
        (Function::Select, &[test, a, b]) => [b, a][usize::from(test.known()? != 0)].clone(),
        _ => return None,
    })
}

/// Unlike [`Extent::equals`], this allows that two dimensions may turn out equal.
fn is_equal(a: &Extent, b: &Extent) -> Option<bool> {
    match (a.at_most(b), b.at_most(a)) {
        (Some(true), Some(true)) => Some(true),
        (Some(false), _) | (_, Some(false)) => Some(false),
        _ => None,
    }
}
