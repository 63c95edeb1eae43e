//! A step whose registers have no addresses yet, and to which links can still be added.

use eingraph_ir::DType;

use super::program::{FIRST_STREAM, SPANS, Span, Step, Work};
use crate::Level;
use crate::tile::{Action, Chain, Kernel, Tile};

/// Until [`Registers::assign`], the base of a tile whose offset is a register's number.
pub(super) const REGISTER: usize = usize::MAX;

pub(super) struct Draft {
    pub work: DraftWork,
    pub shape: [Span; 2],
    pub origin: usize,
}

pub(super) enum DraftWork {
    Kernel(Kernel, [Tile; 4]),
    Chain(DType, Vec<(Action, [Tile; 2])>),
}

impl Draft {
    pub fn for_each_tile(&mut self, visit: &mut dyn FnMut(&mut Tile)) {
        match &mut self.work {
            DraftWork::Kernel(_, tiles) => tiles.iter_mut().for_each(visit),
            DraftWork::Chain(_, links) => {
                for (_, tiles) in links {
                    tiles.iter_mut().for_each(&mut *visit);
                }
            }
        }
    }

    pub fn touches(&mut self, base: usize) -> bool {
        let mut found = false;
        self.for_each_tile(&mut |tile| found |= tile.base == base);
        found
    }

    pub fn finish(self, spans: &[usize; SPANS], level: Level) -> Step {
        let is_output = |tile: &Tile| (FIRST_STREAM..REGISTER).contains(&tile.base);
        let (stores, work) = match self.work {
            DraftWork::Kernel(kernel, tiles) => (is_output(&tiles[0]), Work::Kernel(kernel, tiles)),
            DraftWork::Chain(dtype, links) => {
                let stores = links.iter().any(|(action, [tile, _])| {
                    matches!(action, Action::Store | Action::Stream) && is_output(tile)
                });
                let sides = self.shape.map(|span| spans[span as usize]);
                (stores, Work::Chain(Chain::new(&links, dtype, level, sides)))
            }
        };
        Step {
            work,
            shape: self.shape,
            stores,
            origin: self.origin,
        }
    }
}
