//! The sum of the terms that the uses of a value give its cotangent, or the operands of an op its
//! tangent.

use std::sync::Arc;

use eingraph_ir::{Combine, Extent, NodeId};

use super::access::Access;
use super::flow::{Flow, Scattered, Tangent};
use super::mask::Mask;
use super::union::Union;
use crate::autodiff::form::Obstacle;
use crate::autodiff::tape::{Built, Tape};

/// The most terms that are added in turn. More, as from an unrolled loop, are summed in blocks.
pub const TERMS: usize = 256;

#[derive(Clone)]
pub struct Sum {
    /// The primal node, at whose place a scatter is added: the sum may be far larger than its values.
    owner: Option<NodeId>,
    shape: Vec<Extent>,
    terms: usize,
    /// The sum of the last block of terms, with the literals that all of those have.
    last: Option<Tangent>,
    /// The sum of the blocks before it.
    earlier: Option<NodeId>,
    union: Union,
    /// The only term, if that is a scatter.
    sparse: Option<Scattered>,
    obstacle: Option<Obstacle>,
}

impl Sum {
    pub fn new(shape: Vec<Extent>) -> Self {
        Self {
            owner: None,
            shape,
            terms: 0,
            last: None,
            earlier: None,
            union: Union::default(),
            sparse: None,
            obstacle: None,
        }
    }

    /// The derivative of the node `owner`.
    pub fn of(tape: &Tape<'_>, owner: NodeId) -> Self {
        Self {
            owner: Some(owner),
            ..Self::new(tape.shape(owner))
        }
    }

    /// One whose terms are added to `start`, of which its mask says nothing.
    pub fn onto(tape: &Tape<'_>, start: NodeId) -> Self {
        let shape = tape.shape(start);
        Self {
            last: Some(Tangent::full(start, shape.clone())),
            ..Self::new(shape)
        }
    }

    pub fn add(&mut self, tape: &Tape<'_>, term: Flow) -> Built<()> {
        match term {
            Flow::Zero => return Ok(()),
            Flow::Blocked(obstacle) => {
                self.obstacle.get_or_insert(obstacle);
                return Ok(());
            }
            _ if self.terms > 0 && self.terms.is_multiple_of(TERMS) => self.end_block(tape)?,
            _ => {}
        }
        self.sparse = None;
        self.last = Some(match term {
            Flow::At(scattered) => self.with_scatter(tape, scattered)?,
            Flow::Whole(tangent) => self.with_whole(tape, tangent)?,
            Flow::Zero | Flow::Blocked(_) => unreachable!("these are no terms"),
        });
        self.terms += 1;
        Ok(())
    }

    fn with_whole(&mut self, tape: &Tape<'_>, mut term: Tangent) -> Built<Tangent> {
        term.value = tape.respelt(term.value, &self.shape)?;
        term.shape.clone_from(&self.shape);
        self.union.add(tape, &self.shape, term.mask.clone())?;
        let Some(mut sum) = self.last_within(tape, &term.mask)? else {
            return Ok(term);
        };
        term.settle(tape, &|literal| !sum.mask.has(literal))?;
        let pending = term.mask.filter(&|literal| literal.is_pending);
        for literal in &mut sum.mask.0 {
            literal.is_pending |= pending.has(literal);
        }
        sum.value = (tape.value(sum.value) + tape.value(term.value)).id;
        Ok(sum)
    }

    /// The planner scatters in place, so this costs no more than the values.
    fn with_scatter(&mut self, tape: &Tape<'_>, mut term: Scattered) -> Built<Tangent> {
        if self.terms == 0 {
            self.sparse = Some(term.clone());
        }
        // A run skips the positions, which may be out of range, at which it sees a select's zero.
        for literal in &mut term.values.mask.0 {
            literal.is_pending |= !literal.is_weak && !term.access.indices.is_empty();
        }
        let values = term.values.settled(tape)?;
        let access = Arc::new(Access {
            shape: self.shape.clone(),
            ..(*term.access).clone()
        });
        let mask = self.union.add_at(&access, &values.mask);
        self.owner.inspect(|&owner| tape.place_beside(owner));
        let mut sum = self.last_within(tape, &mask)?.unwrap_or_else(|| Tangent {
            value: tape.value(values.value).number(0.0).id,
            shape: self.shape.clone(),
            mask,
        });
        sum.value = access.write(tape, sum.value, values.value, Combine::Add)?;
        Ok(sum)
    }

    /// The last block, left with only the literals that `mask` has too.
    fn last_within(&mut self, tape: &Tape<'_>, mask: &Mask) -> Built<Option<Tangent>> {
        let Some(mut sum) = self.last.take() else {
            return Ok(None);
        };
        sum.settle(tape, &|literal| !mask.has(literal))?;
        sum.mask.0.retain(|literal| mask.has(literal));
        Ok(Some(sum))
    }

    fn end_block(&mut self, tape: &Tape<'_>) -> Built<()> {
        if let Some(last) = self.last.take() {
            let last = tape.value(last.settled(tape)?.value);
            self.earlier = Some(self.earlier.map_or(last, |x| tape.value(x) + last).id);
        }
        Ok(())
    }

    /// Adds up the blocks, once the last term has come.
    pub fn close(&mut self, tape: &Tape<'_>) -> Built<()> {
        if self.earlier.is_some() {
            self.end_block(tape)?;
            let shape = self.shape.clone();
            self.last = self.earlier.take().map(|all| Tangent::full(all, shape));
        }
        Ok(())
    }

    /// Lets the elements of `mask` count too.
    pub fn widen(&mut self, tape: &Tape<'_>, mask: Mask) -> Built<()> {
        self.last = self.last_within(tape, &mask)?;
        self.union.add(tape, &self.shape, mask)
    }

    /// Whether a term is a scatter in which every point counts, at positions that `pass`.
    pub fn has_scatter(&self, pass: &dyn Fn(&Access) -> bool) -> bool {
        self.union.has_part(pass)
    }

    /// The only term, if that is a scatter.
    pub fn sparse(&self) -> Option<&Scattered> {
        self.sparse.as_ref().filter(|_| self.obstacle.is_none())
    }

    /// The [closed](Self::close) sum without its mask, for those who only want the numbers.
    pub fn unmasked(&self) -> Flow {
        match (&self.obstacle, &self.last) {
            (Some(obstacle), _) => Flow::Blocked(obstacle.clone()),
            (None, Some(sum)) if self.terms > 0 => Flow::Whole(sum.clone()),
            _ => Flow::Zero,
        }
    }

    /// The [closed](Self::close) sum. It is no scatter.
    pub fn total(&self, tape: &Tape<'_>) -> Built<Flow> {
        let mut flow = self.unmasked();
        if let Flow::Whole(sum) = &mut flow {
            let mut mask = self.union.mask(tape, &self.shape)?;
            sum.settle(tape, &|literal| !mask.has(literal))?;
            let pending = sum.mask.filter(&|literal| literal.is_pending);
            (mask.0.iter_mut()).for_each(|literal| literal.is_pending = pending.has(literal));
            sum.mask = mask;
        }
        Ok(flow)
    }

    /// The [closed](Self::close) sum as a term of another.
    pub fn term(&self, tape: &Tape<'_>) -> Built<Flow> {
        match self.sparse() {
            Some(scattered) => Ok(Flow::At(scattered.clone())),
            None => self.total(tape),
        }
    }

    /// The total of `terms`.
    pub fn all(mut self, tape: &Tape<'_>, terms: Vec<Flow>) -> Built<Flow> {
        (terms.into_iter()).try_for_each(|term| self.add(tape, term))?;
        self.close(tape)?;
        self.total(tape)
    }
}
