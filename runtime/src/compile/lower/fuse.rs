//! Fusion: groups elementwise terms and reductions that can run as one pass over memory.
//!
//! Terms are visited from the results backwards. One joins the group that reads it if nothing else
//! does, if that group reads it in only one way, and if it would not be computed more often than
//! on its own. Views belong to no group: they only change how their input is read.

use eingraph_kernels::RegionAxis;
use smallvec::SmallVec;

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::term::{Kind, Program, Shape, Term, TermId, size};

/// The most terms in a group. It bounds a kernel's scratch tiles and the work of planning it, and
/// by then a further trip through memory costs little beside the arithmetic.
const MAX_MEMBERS: usize = 96;

/// The most elements in a row that a group passes over twice, as softmax does. A longer row has
/// left a 1 MiB cache by the second pass, so fusing would save nothing.
const MAX_REVISITED_ROW: usize = 1 << 17;

/// Terms that one kernel computes, of which only the first is stored.
pub(super) struct Group {
    /// The stored term's axes, then any that are reduced on the way to it.
    pub(super) axes: Vec<RegionAxis>,
    /// Each term with the map at which it reads its inputs, readers first.
    pub(super) members: Vec<(TermId, IndexMap)>,
}

/// Gives the groups, last to run first, and completes `stored`. Without `may_join`, each term is a
/// group of its own.
pub(super) fn fuse(program: &Program, stored: &mut [bool], may_join: bool) -> Vec<Group> {
    let reductions = nearest_reductions(program);
    let mut groups: Vec<Group> = Vec::new();
    let mut reads: Vec<SmallVec<[(usize, IndexMap); 1]>> =
        vec![SmallVec::new(); program.terms.len()];
    for (id, term) in program.terms.iter().enumerate().rev() {
        let own_reads = std::mem::take(&mut reads[id]);
        if own_reads.is_empty() && !stored[id] {
            continue;
        }
        let mut read = |input: TermId, group: usize, map: &IndexMap| {
            // Two different reads rule out fusing as well as any number would.
            let is_new = |(other, known): &(usize, IndexMap)| (*other, known) != (group, map);
            if reads[input].len() < 2 && reads[input].iter().all(is_new) {
                reads[input].push((group, map.clone()));
            }
        };
        match &term.kind {
            Kind::Empty | Kind::Feed(_) | Kind::Carried | Kind::Constant(_) => {}
            Kind::Iota if !stored[id] => {}
            Kind::View(view) => {
                let is_iota = program[term.inputs[0]].kind == Kind::Iota;
                stored[term.inputs[0]] |= stored[id] || (own_reads.len() > 1 && !is_iota);
                own_reads
                    .into_iter()
                    .for_each(|(group, map)| read(term.inputs[0], group, &map.then(view)));
            }
            Kind::Reshape
            | Kind::Opaque(_)
            | Kind::Result(_)
            | Kind::Network(_)
            | Kind::Product { .. }
            | Kind::Concat { .. }
            | Kind::Overlay(_)
            | Kind::Gather(_)
            | Kind::Scatter(_)
            | Kind::Uniform { .. }
            | Kind::Loop(_)
            | Kind::Control(_)
            | Kind::Exchange(_)
            | Kind::Move
            | Kind::Final => {
                stored[id] = true;
                term.inputs.iter().for_each(|&input| stored[input] = true);
            }
            Kind::Iota | Kind::Copy | Kind::Map(_) | Kind::Cast | Kind::Reduce { .. } => {
                let row = reductions[id].map(|reduction| row_extents(program, &program[reduction]));
                let may_join = may_join && !stored[id] && own_reads.len() == 1;
                let joined = (own_reads.into_iter().next()).filter(|(group, map)| {
                    may_join && groups[*group].admit(term, map, row.as_deref())
                });
                let (group, map) = joined.unwrap_or_else(|| {
                    stored[id] = true;
                    groups.push(Group::new(term, row.as_deref()));
                    (groups.len() - 1, IndexMap::identity(&term.shape))
                });
                let map = groups[group].input_map(program, term, map);
                term.inputs
                    .iter()
                    .for_each(|&input| read(input, group, &map));
                groups[group].members.push((id, map));
            }
        }
    }
    groups
}

/// For each term, a reduction that it follows from element by element, itself included.
fn nearest_reductions(program: &Program) -> Vec<Option<TermId>> {
    let mut nearest = Vec::with_capacity(program.terms.len());
    for (id, term) in program.terms.iter().enumerate() {
        let inherited = |&input: &TermId| {
            if program[input].size() == term.size() {
                nearest[input]
            } else {
                None
            }
        };
        nearest.push(match term.kind {
            Kind::Reduce { .. } => Some(id),
            Kind::Map(_) | Kind::Cast | Kind::View(_) => term.inputs.iter().find_map(inherited),
            _ => None,
        });
    }
    nearest
}

/// The extents above 1 that a reduction runs over.
fn row_extents(program: &Program, reduction: &Term) -> Shape {
    let Kind::Reduce { axes, .. } = &reduction.kind else {
        return Shape::new();
    };
    let extents = axes
        .iter()
        .map(|&axis| program[reduction.inputs[0]].shape[axis]);
    extents.filter(|&extent| extent > 1).collect()
}

fn is_reduction(term: &Term) -> bool {
    matches!(term.kind, Kind::Reduce { .. })
}

impl Group {
    fn new(root: &Term, row: Option<&[usize]>) -> Self {
        let axes = root
            .shape
            .iter()
            .map(|&extent| RegionAxis {
                extent,
                reduced: false,
            })
            .collect();
        let mut group = Self {
            axes,
            members: Vec::new(),
        };
        if is_reduction(root) {
            group.add_reduced_axes(row.unwrap_or_default());
        }
        group
    }

    fn add_reduced_axes(&mut self, extents: &[usize]) {
        self.axes.extend(extents.iter().map(|&extent| RegionAxis {
            extent,
            reduced: true,
        }));
    }

    fn reduced_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(|&axis| self.axes[axis].reduced)
    }

    /// Whether `term`, read at `map`, may join. `row` is what its nearest reduction runs over.
    /// The first reduction to join settles which axes are reduced.
    fn admit(&mut self, term: &Term, map: &IndexMap, row: Option<&[usize]>) -> bool {
        let long = (0..self.axes.len()).filter(|&axis| self.axes[axis].extent > 1);
        let (used, unused): (Shape, Shape) = long.partition(|&axis| map.uses(axis));
        let extents =
            |axes: &[usize]| -> Shape { axes.iter().map(|&axis| self.axes[axis].extent).collect() };
        // Overlapping windows read an element more than once.
        if self.members.len() >= MAX_MEMBERS || size(&extents(&used)) > term.size() {
            return false;
        }
        let repeats_along_row = row == Some(&extents(&unused)[..]);
        let reduced: Shape = self.reduced_axes().collect();
        if !reduced.is_empty() {
            return match is_reduction(term) {
                true => unused == reduced && repeats_along_row,
                false => unused.is_empty() || unused == reduced || term.size() == 1,
            };
        }
        if unused.is_empty() {
            if is_reduction(term) {
                self.add_reduced_axes(row.unwrap_or_default());
            }
            return true;
        }
        if repeats_along_row && size(&extents(&unused)) <= MAX_REVISITED_ROW {
            unused
                .into_iter()
                .for_each(|axis| self.axes[axis].reduced = true);
            return true;
        }
        term.size() == 1 && !is_reduction(term)
    }

    /// The map at which a member that is read at `map` reads its inputs.
    fn input_map(&self, program: &Program, term: &Term, map: IndexMap) -> IndexMap {
        let Kind::Reduce { axes, .. } = &term.kind else {
            return map;
        };
        let (mut kept, mut reduced) = (map.0.into_iter(), self.reduced_axes());
        let subscript = |(axis, &extent): (usize, &usize)| match axes.contains(&axis) {
            true if extent == 1 => Affine::default(),
            true => Affine::axis(
                reduced.next().expect("`admit` matched the reduced axes"),
                extent,
            ),
            false => kept.next().expect("a reduction has its input's other axes"),
        };
        program[term.inputs[0]]
            .shape
            .iter()
            .enumerate()
            .map(subscript)
            .collect()
    }
}
