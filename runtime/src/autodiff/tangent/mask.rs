//! Which elements of a tangent count. The others are zero by the program's structure.
//!
//! A mask is a conjunction of boolean tensors, each as small as it can be, so a mask of rows beside
//! a causal one is never their product. Moving axes about takes no nodes. A mask may let too many
//! elements count, which only loses a guard, and never too few.

use std::sync::Arc;

use eingraph_ir::{DType, Extent, Function, NodeId, Op, Reducer, Subscript, Type};

use super::access::Access;
use crate::autodiff::tape::{Built, Tape};

/// More literals are merged, so that a long chain of choices takes linear work.
const MAX_LITERALS: usize = 6;

/// An element counts where all of these hold. Without any, the mask is full.
#[derive(Clone, Default)]
pub struct Mask(pub Vec<Literal>);

/// A boolean tensor or its negation.
#[derive(Clone)]
pub struct Literal {
    node: NodeId,
    holds: bool,
    /// For each axis of the node, that of the tangent which it runs along, unless its extent is 1.
    axes: Vec<Option<usize>>,
    /// Whether the tangent's node may hold anything but zero where this fails.
    pub is_pending: bool,
    /// Whether it only says which operand of a maximum or a minimum won. A NaN always does, so such
    /// a literal hides none.
    pub is_weak: bool,
    /// Axes of the node along which each line has an element that counts.
    spans: Option<Vec<usize>>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Unknown,
    /// It is these literals, which have the node's axes, reduced by `any`.
    Any(Arc<[Literal]>),
    /// The node is true at these positions.
    Written(Arc<Access>),
}

impl Literal {
    /// Counts where `test`, which broadcasts to `rank` axes, has the value `holds`.
    pub fn new(tape: &Tape<'_>, test: NodeId, holds: bool, rank: usize) -> Self {
        let shape = tape.shape(test);
        let axes = (rank - shape.len()..).zip(&shape);
        Self {
            node: test,
            holds,
            axes: axes
                .map(|(axis, n)| (!n.is_one()).then_some(axis))
                .collect(),
            is_pending: false,
            is_weak: false,
            spans: None,
            origin: Origin::Unknown,
        }
    }

    /// Counts everywhere but at the positions of `access`, where `written` is true.
    pub fn outside(tape: &Tape<'_>, written: NodeId, access: &Arc<Access>) -> Self {
        Self {
            origin: Origin::Written(Arc::clone(access)),
            ..Self::new(tape, written, false, access.shape.len())
        }
    }

    /// Whether this is what [`outside`](Self::outside) gives for these positions.
    pub fn is_outside(&self, other: &Access) -> bool {
        let mut axes = self.axes.iter().enumerate();
        matches!(&self.origin, Origin::Written(own)
            if own.positions == other.positions && own.indices == other.indices)
            && axes.all(|(own, axis)| axis.is_none_or(|axis| axis == own))
    }

    pub fn pending(self) -> Self {
        Self {
            is_pending: true,
            ..self
        }
    }

    pub fn weak(self, is_weak: bool) -> Self {
        Self { is_weak, ..self }
    }

    /// Notes that each line along these `axes` of the tangent has an element that counts.
    pub fn spanning(self, axes: &[usize]) -> Self {
        let is_along = |&own: &usize| self.axes[own].is_some_and(|axis| axes.contains(&axis));
        let spans = Some((0..self.axes.len()).filter(is_along).collect());
        Self { spans, ..self }
    }

    pub fn axes(&self) -> impl Iterator<Item = usize> {
        self.axes.iter().flatten().copied()
    }

    pub fn varies(&self, along: &dyn Fn(usize) -> bool) -> bool {
        self.axes().any(along)
    }

    /// The same literal of another tensor, if that has a `new` axis for each one that it needs.
    pub fn relabelled(&self, new: &dyn Fn(usize) -> Option<usize>) -> Option<Self> {
        let axes = self.axes.iter().map(|axis| match axis {
            Some(axis) => new(*axis).map(Some),
            None => Some(None),
        });
        Some(Self {
            axes: axes.collect::<Option<_>>()?,
            ..self.clone()
        })
    }

    /// The literal of another tensor of `rank` axes, whose elements `moves` takes from one of `shape`.
    pub fn moved(
        &self,
        tape: &Tape<'_>,
        shape: &[Extent],
        rank: usize,
        moves: &dyn Fn(NodeId) -> Built,
    ) -> Built<Self> {
        Ok(Self {
            is_pending: self.is_pending,
            is_weak: self.is_weak,
            ..Self::new(tape, moves(self.aligned(tape, shape)?)?, self.holds, rank)
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.holds == other.holds && self.node == other.node && self.axes == other.axes
    }

    pub fn negates(&self, other: &Self) -> bool {
        self.holds != other.holds && self.node == other.node && self.axes == other.axes
    }

    /// The node, so that it broadcasts to `shape`.
    fn aligned(&self, tape: &Tape<'_>, shape: &[Extent]) -> Built {
        let extent = |axis: &Option<usize>| axis.map_or(Extent::ONE, |axis| shape[axis].clone());
        let node = tape.respelt(self.node, &Vec::from_iter(self.axes.iter().map(extent)))?;
        if let Some(added) = shape.len().checked_sub(self.axes.len())
            && (self.axes.iter().zip(added..)).all(|(axis, own)| axis.is_none_or(|x| x == own))
        {
            return Ok(node);
        }
        let first = self.axes().min().unwrap_or(shape.len());
        let own = (first..shape.len()).map(|axis| extent(&self.axes().find(|&own| own == axis)));
        let subscripts = self.axes.iter().map(|axis| match axis {
            Some(axis) => Subscript::axis(axis - first),
            None => Subscript::fixed(Extent::ZERO),
        });
        let (shape, subscripts) = (own.collect(), subscripts.collect());
        tape.apply(Op::View { shape, subscripts }, &[node])
    }

    /// Whether it holds wherever `mask` does.
    fn follows_from(&self, mask: &Mask) -> bool {
        if mask.has(self) {
            return true;
        }
        let Origin::Any(origin) = &self.origin else {
            return false;
        };
        // A reduced axis may stand for any one axis of the tangent.
        let mut axes = self.axes.clone();
        origin.iter().all(|part| {
            let mut same = mask.0.iter();
            let Some(own) = same.find(|own| (own.node, own.holds) == (part.node, part.holds))
            else {
                return false;
            };
            part.axes.iter().zip(&own.axes).all(|pair| match pair {
                (Some(axis), Some(own)) => *axes[*axis].get_or_insert(*own) == *own,
                (axis, own) => axis == own,
            })
        })
    }
}

impl Mask {
    pub fn is_full(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, literal: &Literal) -> bool {
        self.0.iter().any(|own| own.is(literal))
    }

    /// Whether each element that counts here also does in `other`, as far as can be seen.
    pub fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|literal| literal.follows_from(self))
    }

    pub fn varies_along(&self, axis: usize) -> bool {
        self.0.iter().any(|own| own.varies(&|own| own == axis))
    }

    pub fn filter(&self, keeps: &dyn Fn(&Literal) -> bool) -> Self {
        Self(self.0.iter().filter(|&own| keeps(own)).cloned().collect())
    }

    pub fn strong(&self) -> Self {
        self.filter(&|literal| !literal.is_weak)
    }

    pub fn has_weak(&self) -> bool {
        self.0.iter().any(|literal| literal.is_weak)
    }

    pub fn set_pending(&mut self, is_pending: bool) {
        (self.0.iter_mut()).for_each(|literal| literal.is_pending = is_pending);
    }

    /// The literals that have a `new` axis for each of theirs, and the others as they were.
    pub fn relabelled(&self, new: &dyn Fn(usize) -> Option<usize>) -> [Self; 2] {
        let [mut done, mut left] = [Self::default(), Self::default()];
        for literal in &self.0 {
            match literal.relabelled(new) {
                Some(literal) => done.0.push(literal),
                None => left.0.push(literal.clone()),
            }
        }
        [done, left]
    }

    /// Lets only those elements of a tensor of `shape` count for which `literal` holds too.
    pub fn and(&mut self, tape: &Tape<'_>, shape: &[Extent], literal: Literal) -> Built<()> {
        if self.has(&literal) {
            return Ok(());
        }
        if self.0.len() >= MAX_LITERALS {
            let all = std::mem::take(self);
            for is_weak in [false, true] {
                let some = all.filter(&|own| own.is_weak == is_weak);
                if let Some((test, holds)) = some.test(tape, shape)? {
                    self.0.push(Literal {
                        is_pending: some.0.iter().any(|own| own.is_pending),
                        ..Literal::new(tape, test, holds, shape.len()).weak(is_weak)
                    });
                }
            }
        }
        self.0.push(literal);
        Ok(())
    }

    /// A node that broadcasts to `shape`, and its value where an element counts, unless all do.
    fn test(&self, tape: &Tape<'_>, shape: &[Extent]) -> Built<Option<(NodeId, bool)>> {
        let holds = self.0.iter().any(|literal| literal.holds);
        let join = if holds { Function::And } else { Function::Or };
        let mut all = None;
        for literal in &self.0 {
            let mut own = tape.value(literal.aligned(tape, shape)?);
            if literal.holds != holds {
                own = own.map(Function::Not);
            }
            all = Some(all.map_or(own.id, |all| tape.value(all).with(join, own).id));
        }
        Ok(all.map(|all| (all, holds)))
    }

    /// A node that broadcasts to `shape`, and is true where an element counts.
    pub fn node(&self, tape: &Tape<'_>, shape: &[Extent]) -> Built {
        match self.test(tape, shape)? {
            Some((test, true)) => Ok(test),
            Some((test, false)) => tape.apply(Op::Map(Function::Not), &[test]),
            None => tape.fill(true, &Type::new(DType::Bool, Vec::new())),
        }
    }

    /// `x`, which broadcasts to `shape`, with a zero for each element that does not count.
    pub fn select(&self, tape: &Tape<'_>, shape: &[Extent], x: NodeId) -> Built {
        Ok(match self.test(tape, shape)? {
            Some((test, true)) => tape.value(x).only(tape.value(test)).id,
            Some((test, false)) => tape.value(x).unless(tape.value(test), 0.0).id,
            None => x,
        })
    }

    /// What `derive` makes of this mask, which is not a function of each literal alone. If some are
    /// weak, the strong ones get a result of their own, so that it outlasts the weak.
    pub fn layered(&self, derive: &dyn Fn(&Self) -> Built<Option<Literal>>) -> Built<Self> {
        let strong = self.strong();
        let mut literals = Vec::new();
        if !strong.is_full() {
            literals.extend(derive(&strong)?);
        }
        if self.has_weak() {
            literals.extend(derive(self)?.map(|literal| literal.weak(true)));
        }
        Ok(Self(literals))
    }

    /// The mask of a sum along the `reduced` axes of `shape`. Only old literals may be pending.
    pub fn any(
        &self,
        tape: &Tape<'_>,
        shape: &[Extent],
        reduced: &dyn Fn(usize) -> bool,
    ) -> Built<Self> {
        let mut result = self.filter(&|literal| !literal.varies(reduced));
        let varying = self.filter(&|literal| literal.varies(reduced));
        let any = varying.layered(&|mask| {
            let rest = mask.filter(&|literal| !mask.is_always_met(literal, reduced));
            let mut axes: Vec<usize> = (0..shape.len()).collect();
            axes.retain(|&axis| reduced(axis) && rest.varies_along(axis));
            if axes.is_empty() {
                return Ok(None);
            }
            let all = rest.node(tape, shape)?;
            let all = tape.broadcast(all, &tape.padded_shape(all, shape.len()))?;
            let any = tape.reduce_keeping(Reducer::Any, all, &axes)?;
            let origin = rest.0.into_iter().map(|literal| Literal {
                origin: Origin::Unknown,
                ..literal
            });
            Ok(Some(Literal {
                origin: Origin::Any(origin.collect()),
                ..Literal::new(tape, any, true, shape.len())
            }))
        })?;
        result.0.extend(any.0);
        Ok(result)
    }

    /// Whether `literal` holds somewhere along the `reduced` axes, wherever the others do.
    fn is_always_met(&self, literal: &Literal, reduced: &dyn Fn(usize) -> bool) -> bool {
        let is_free = |axis| reduced(axis) && !self.filter(&|x| !x.is(literal)).varies_along(axis);
        let Some(spans) = &literal.spans else {
            return false;
        };
        spans
            .iter()
            .all(|&own| literal.axes[own].is_none_or(is_free))
    }

    /// The mask of what `access` reads.
    pub fn read(&self, tape: &Tape<'_>, access: &Access) -> Built<Self> {
        let [mut mask, left] = self.relabelled(&|axis| access.point_of(axis));
        let (rank, read) = (access.positions.shape.len(), |x| {
            access.read_compact(tape, x)
        });
        for literal in left.0 {
            mask.0
                .push(literal.moved(tape, &access.shape, rank, &read)?);
        }
        Ok(mask)
    }
}
