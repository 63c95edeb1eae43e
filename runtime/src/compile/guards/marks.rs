//! Marks on the elements of terms, and how they spread to the elements that are computed from those.
//!
//! A mark is a term of the same shape: a `bool`, or an `i64` *code* that says what went wrong. Of two
//! codes the lesser stays, which is the earlier. A term without a mark is clean throughout.

use eingraph_ir::{Combine, DType, Function, Number, Reducer, Routine, Running};
use eingraph_kernels::{Code, Transfer};

use crate::compile::index_map::IndexMap;
use crate::compile::indexed::Indexed;
use crate::compile::opaque::Opaque;
use crate::compile::term::{Inputs, Kind, Program, Term, TermId};

/// The code of an element with which nothing is wrong.
pub(super) const CLEAN: i64 = i64::MAX;

/// Codes from here on are of infinities, which fail no run by themselves.
pub(super) const HARMLESS: i64 = 1 << 62;

/// A code is the number of its cause, above this many bits that say where it arose.
pub(super) const DETAIL_BITS: u32 = 40;

/// What two marks of `dtype` are joined by, and what many are.
fn joins(dtype: DType) -> (Function, Reducer) {
    match dtype {
        DType::Bool => (Function::Or, Reducer::Any),
        _ => (Function::Minimum, Reducer::Min),
    }
}

impl Program {
    pub(super) fn clean(&mut self, dtype: DType, shape: &[usize]) -> TermId {
        match dtype {
            DType::Bool => self.fill(Number::Bool(false), dtype, shape),
            _ => self.fill(Number::Int(CLEAN), dtype, shape),
        }
    }

    /// Where a code is one that fails a run.
    pub(super) fn is_fatal(&mut self, code: TermId) -> TermId {
        self.apply_to(Function::Lt, code, HARMLESS)
    }

    /// `mark` where `test` holds, and clean elsewhere.
    pub(super) fn mark_where(&mut self, test: TermId, mark: TermId) -> TermId {
        let clean = self.clean(self[mark].dtype, &self[mark].shape.clone());
        self.select(test, mark, clean)
    }

    pub(super) fn join(&mut self, marks: impl IntoIterator<Item = TermId>) -> Option<TermId> {
        marks
            .into_iter()
            .reduce(|a, b| match (self.covers(a, b), self.covers(b, a)) {
                (true, _) => a,
                (_, true) => b,
                _ => self.apply(joins(self[a].dtype).0, &[a, b]),
            })
    }

    /// Whether joining `b` to `a` plainly changes nothing: they are the same, or `a` is the join of
    /// `b` along some axes. So the marks of a softmax are those of its rows.
    fn covers(&self, a: TermId, b: TermId) -> bool {
        let map = |id: TermId| match &self[id].kind {
            Kind::View(map) => map.clone(),
            _ => IndexMap::identity(&self[id].shape),
        };
        let (whole, part) = (&self[self.base(a)], self.base(b));
        match &whole.kind {
            _ if self.base(a) == part => map(a) == map(b),
            Kind::Reduce { reducer, axes }
                if (*reducer, whole.inputs[0]) == (joins(whole.dtype).1, part) =>
            {
                let kept = (0..).zip(map(b).0).filter(|(axis, _)| !axes.contains(axis));
                kept.map(|(_, affine)| affine).eq(map(a).0)
            }
            _ => false,
        }
    }

    /// The join of all elements of `mark`, at every point of `shape`.
    pub(super) fn join_all(&mut self, mark: TermId, shape: &[usize]) -> TermId {
        let labels = Vec::from_iter(0..self[mark].shape.len());
        self.project(joins(self[mark].dtype).1, (mark, &labels), &[], shape)
    }

    /// The mark of term `id`, given that of each of its inputs.
    pub(super) fn spread(&mut self, id: TermId, marks: &[Option<TermId>]) -> Option<TermId> {
        let first = marks.iter().flatten().copied().next()?;
        let (term, dtype) = (self[id].clone(), self[first].dtype);
        let (reducer, shape) = (joins(dtype).1, &term.shape[..]);
        let of = |program: &mut Self, position: usize| {
            let shape = program[term.inputs[position]].shape.clone();
            marks[position].unwrap_or_else(|| program.clean(dtype, &shape))
        };
        let mut parts = Inputs::new();
        match &term.kind {
            Kind::Map(Function::Select) => {
                parts.extend(marks[0]);
                let is_new = |side: &TermId| !marks[0].is_some_and(|test| self.covers(test, *side));
                if marks[1..].iter().flatten().any(is_new) {
                    let sides = [of(self, 1), of(self, 2)];
                    parts.push(self.select(term.inputs[0], sides[0], sides[1]));
                }
            }
            Kind::Map(function @ (Function::And | Function::Or)) => {
                parts.extend(marks[0]);
                if let Some(right) = marks[1] {
                    let mut sides = [right, self.clean(dtype, shape)];
                    if *function == Function::Or {
                        sides.reverse();
                    }
                    parts.push(self.select(term.inputs[0], sides[0], sides[1]));
                }
            }
            Kind::Map(_) | Kind::Cast | Kind::Copy => parts.extend(marks.iter().flatten().copied()),
            Kind::View(map) => parts.push(self.view(first, shape, map.clone())),
            Kind::Reshape => parts.push(self.reshape_narrow(first, shape)),
            Kind::Reduce { axes, .. } => {
                let labels = Vec::from_iter(0..self[first].shape.len());
                let kept = Vec::from_iter(labels.iter().copied().filter(|x| !axes.contains(x)));
                parts.push(self.project(reducer, (first, &labels), &kept, shape));
            }
            Kind::Network(network) => {
                for (mark, labels) in marks.iter().zip(&network.operands) {
                    let Some(mark) = *mark else { continue };
                    // A label that repeats takes a diagonal.
                    let distinct = network.distinct(labels);
                    let own = Vec::from_iter(distinct.iter().map(|&x| network.extents[x]));
                    let mark = self.project(reducer, (mark, labels), &distinct, &own);
                    parts.push(self.project(reducer, (mark, &distinct), &network.output, shape));
                }
            }
            Kind::Concat { .. } | Kind::Overlay(_) => {
                let pieces = (0..marks.len()).map(|position| {
                    let mark = of(self, position);
                    self.copy(mark)
                });
                let pieces: Inputs = pieces.collect();
                parts.push(self.push(term.kind.clone(), &pieces, dtype, shape));
            }
            Kind::Gather(at) => {
                parts.extend(marks[0].map(|table| self.gathered(table, at, &term)));
                parts.extend(marks[1..].iter().flatten().copied());
            }
            Kind::Scatter(at) => {
                match (at.transfer, marks[0].or(marks[1]), marks[1]) {
                    (Transfer::Scatter(Combine::Replace), Some(_), _) => {
                        let (table, update) = (of(self, 0), of(self, 1));
                        parts.push(self.scattered(table, update, at, &term));
                    }
                    (_, _, Some(update)) => {
                        parts.extend(marks[0]);
                        parts.push(self.combined(update, at, &term));
                    }
                    _ => parts.extend(marks[0]),
                }
                // A position that is not known could be any.
                for &index in marks[2..].iter().flatten() {
                    parts.push(self.join_all(index, shape));
                }
            }
            _ => {
                if let Kind::Opaque(opaque) = &term.kind
                    && let Some(Routine::Scan { axis, .. }) = opaque.routine()
                {
                    return Some(self.scanned(first, axis));
                }
                for &mark in marks.iter().flatten() {
                    parts.push(self.join_all(mark, shape));
                }
            }
        }
        self.join(parts)
    }

    fn gathered(&mut self, table: TermId, at: &Indexed, term: &Term) -> TermId {
        let (varying, indices) = (self.narrow_shape(&[table]), &term.inputs[1..]);
        let mut points = self.narrow_shape(indices);
        for (affine, _) in at.map.0.iter().zip(&varying).filter(|(_, n)| **n > 1) {
            (affine.steps.iter()).for_each(|&(axis, _)| points[axis] = term.shape[axis]);
        }
        let at = Indexed {
            map: IndexMap::identity(&points).then(&at.map),
            ..at.clone()
        };
        let mut inputs = Inputs::from_slice(&[table]);
        inputs.extend(indices.iter().map(|&index| self.corner(index, &points)));
        let mark = self.push(
            Kind::Gather(Box::new(at)),
            &inputs,
            self[table].dtype,
            &points,
        );
        self.broadcast(mark, &term.shape)
    }

    /// The scatter `term` with another table and update.
    fn scattered(&mut self, table: TermId, update: TermId, at: &Indexed, term: &Term) -> TermId {
        let mut inputs = term.inputs.clone();
        (inputs[0], inputs[1]) = (self.copy(table), update);
        let kind = Kind::Scatter(Box::new(at.clone()));
        self.push(kind, &inputs, self[table].dtype, &term.shape)
    }

    /// Each position that a marked value of `update` reaches gets the join of them all.
    fn combined(&mut self, update: TermId, at: &Indexed, term: &Term) -> TermId {
        let at = Indexed {
            transfer: Transfer::Scatter(Combine::Add),
            ..at.clone()
        };
        let (ones, all) = (self.count(update), self.join_all(update, &term.shape));
        let zeros = self.fill(Number::Int(0), DType::I64, &term.shape);
        let counts = self.scattered(zeros, ones, &at, term);
        self.where_counted(counts, all)
    }

    /// Each element at or after a marked one gets the join along the axis.
    fn scanned(&mut self, mark: TermId, axis: usize) -> TermId {
        let shape = self[mark].shape.clone();
        let all = self.collapse(joins(self[mark].dtype).1, mark, &[axis]);
        let (ones, all) = (self.count(mark), self.broadcast(all, &shape));
        let running = Running::Sum;
        let scan = Kind::Opaque(Box::new(Opaque {
            code: Code::Routine(Routine::Scan { running, axis }),
            empty: Vec::new(),
            results: Vec::new(),
        }));
        let counts = self.push(scan, &[ones], DType::I64, &shape);
        self.where_counted(counts, all)
    }

    /// 1 for each element that is marked, and otherwise 0.
    fn count(&mut self, mark: TermId) -> TermId {
        let is_marked = match self[mark].dtype {
            DType::Bool => mark,
            _ => self.apply_to(Function::Ne, mark, CLEAN),
        };
        self.elementwise(Kind::Cast, &[is_marked], DType::I64)
    }

    fn where_counted(&mut self, counts: TermId, mark: TermId) -> TermId {
        let is_reached = self.apply_to(Function::Ne, counts, 0);
        self.mark_where(is_reached, mark)
    }
}
