//! What a function over any record needs of the element types of its leaves.

use eingraph_ir::{Bound, DType, Elem, Param};

use super::unit::Leaves;
use super::{Block, Checker};
use crate::ast::ItemKind;
use crate::errors::Errors;

impl Leaves {
    /// All that the body of a function with these element parameters could need, the weakest first.
    fn candidates(params: &[Param]) -> Vec<Self> {
        let (each, alike) = (Bound::ALL.map(Self::Each), Bound::ALL.map(Self::Alike));
        let own = params.iter().cloned().map(Elem::Param);
        let named = own.chain(DType::ALL.map(Elem::Known)).map(Self::Exactly);
        each.into_iter().chain(alike).chain(named).collect()
    }
}

impl Block<'_> {
    /// Finds the least that the body of a `fn` needs of the leaves of its record parameters, by checking
    /// it under each need in turn. If all fail, the one that gets furthest gives the errors.
    pub(super) fn infer_leaves(&mut self, position: usize) {
        let header = &self.headers[position];
        let (item, is_sound) = (header.item, header.signature.is_ok());
        let (Ok(declared), ItemKind::Fn { .. }, true) =
            (header.generics.clone(), &item.kind, is_sound)
        else {
            return;
        };
        let count = declared.records.len();
        // What one needs may show only once a later one has what it needs.
        for record in (0..count).chain(0..count.saturating_sub(1)) {
            let mut best = None;
            for candidate in Leaves::candidates(&declared.elems) {
                let score = self.attempt(position, record, candidate.clone());
                if best.as_ref().is_none_or(|(least, _)| score < *least) {
                    best = Some((score, candidate));
                }
                if score.0 == 0 {
                    break;
                }
            }
            if let Some((_, candidate)) = best {
                self.suppose(position, record, candidate);
            }
        }
    }

    fn suppose(&mut self, position: usize, record: usize, leaves: Leaves) {
        let item = self.headers[position].item;
        self.leaves.insert((item, record), leaves);
        self.headers[position] = Checker::new(item, self, &mut Errors::default()).header();
    }

    /// How many mistakes the item has if its `leaves` are these, and how far its check gets.
    fn attempt(&mut self, position: usize, record: usize, leaves: Leaves) -> (usize, isize) {
        let (consts, inferred) = (self.consts.clone(), self.inferred.clone());
        self.suppose(position, record, leaves);
        let mut errors = Errors::default();
        let rows = self.unit(position, &mut errors).table.rows.len();
        (self.consts, self.inferred) = (consts, inferred);
        (errors.list.len(), -(rows as isize))
    }
}
