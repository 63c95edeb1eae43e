//! Index-set splitting: cuts a guarded stencil or convolution into its interior and its edges.
//!
//! In each piece the tests on positions are decided and the windows are inside their axes, so it is
//! what the user would have written with slices. A piece that no cut decides, such as the triangle at
//! the end of a long filter, keeps its tests. Cutting an axis of a sum changes rounding.

use std::ops::Range;

use eingraph_ir::{Function, Number, Reducer};

use super::windows::{borders, window};
use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::indexed::Indexed;
use crate::compile::network::Network;
use crate::compile::term::{Inputs, Kind, Program, Shape, TermId, size};
use crate::place::Workers;

/// With fewer points the tests are folded into constants, and cost less than more steps would.
const MIN_POINTS: usize = 4096;

/// A piece with fewer points is not cut again.
const MIN_PIECE: usize = 16;

/// Enough for the 27 pieces of a stencil in three dimensions, or for a filter of 7 by 7.
const MAX_PIECES: usize = 160;

/// These bound recursion: the depth of the terms that are cut together, and the size of a test.
const MAX_DEPTH: usize = 64;
const MAX_TEST: usize = 64;

pub(super) fn peel(program: Program) -> Program {
    let terms = &program.terms;
    if !(0..terms.len()).any(|id| window(&program, id).is_some()) {
        return program;
    }
    let facts = Facts::new(&program);
    let mut ids = vec![0; terms.len()];
    program.rewrite(|new, id, inputs| {
        let first = new.terms.len();
        let mut peeler = Peeler {
            program: &program,
            facts: &facts,
            ids: &ids,
            new,
            root: id,
            pieces: 1,
        };
        let own = peeler
            .whole()
            .unwrap_or_else(|| new.keep(&terms[id], inputs));
        for (other, term) in new.terms.iter_mut().enumerate().skip(first) {
            term.is_derived = terms[id].is_derived;
            if other != own && matches!(term.site.workers, Workers::Split(_)) {
                term.site.workers = Workers::Any;
            }
        }
        ids[id] = own;
        own
    })
}

struct Facts {
    /// Whether each term is a window, or follows from one element by element.
    has_window: Vec<bool>,
    /// Whether each term is elementwise, and only its reader's pieces need it.
    is_inner: Vec<bool>,
    /// Whether each term is a short formula of positions, which any piece may compute for itself.
    is_formula: Vec<bool>,
}

impl Facts {
    fn new(program: &Program) -> Self {
        let (terms, readers) = (&program.terms, program.readers());
        let (mut has_window, mut sizes) = (Vec::<bool>::new(), Vec::<usize>::new());
        for (id, term) in terms.iter().enumerate() {
            let is_plain = matches!(term.kind, Kind::Map(_) | Kind::Cast | Kind::View(_));
            let is_window = matches!(term.kind, Kind::Gather(_)) && window(program, id).is_some();
            has_window.push(is_window || is_plain && term.inputs.iter().any(|&x| has_window[x]));
            sizes.push(match term.kind {
                Kind::Iota | Kind::Constant(_) => 1,
                _ if is_plain && !term.may_fault() => {
                    let parts = term.inputs.iter().map(|&input| sizes[input]);
                    parts.fold(1, usize::saturating_add)
                }
                _ => usize::MAX,
            });
        }
        // How far each inner term is below the one whose pieces compute it.
        let mut depths = vec![0; terms.len()];
        for (id, term) in terms.iter().enumerate().rev() {
            let absorbs = match term.kind {
                Kind::Reduce { .. } | Kind::Network(_) => {
                    depths[id] = 0;
                    true
                }
                Kind::Map(_) | Kind::Cast => true,
                // Overlapping windows would compute their elements more than once.
                Kind::View(_) => {
                    let read = size(&program.narrow_shape(&[id]));
                    depths[id] > 0 && read <= program[term.inputs[0]].size()
                }
                _ => false,
            };
            for &input in &term.inputs {
                let is_near = depths[id] < MAX_DEPTH && program[input].site == term.site;
                if absorbs && readers[id] > 0 && readers[input] == 1 && is_near {
                    depths[input] = depths[id] + 1;
                }
            }
        }
        Self {
            has_window,
            is_inner: depths.iter().map(|&depth| depth > 0).collect(),
            is_formula: sizes.iter().map(|&size| size <= MAX_TEST).collect(),
        }
    }
}

/// A range along each axis that the root runs over.
type Piece = Vec<Range<usize>>;

/// A term, the map at which it is read, and the shape of the points that read it.
type Read = (TermId, IndexMap, Shape);

struct Peeler<'a> {
    program: &'a Program,
    facts: &'a Facts,
    /// Where each earlier term is in the new program.
    ids: &'a [TermId],
    new: &'a mut Program,
    root: TermId,
    pieces: usize,
}

impl Peeler<'_> {
    /// The root in pieces, if it has any.
    fn whole(&mut self) -> Option<TermId> {
        let root = &self.program[self.root];
        let has_window = root.inputs.iter().any(|&x| self.facts.has_window[x]);
        if !has_window || self.facts.is_inner[self.root] {
            return None;
        }
        let extents = match &root.kind {
            Kind::Map(_) | Kind::Cast => &root.shape[..],
            Kind::Reduce { .. } => &self.program[root.inputs[0]].shape,
            Kind::Network(network) => &network.extents,
            _ => return None,
        };
        let piece: Piece = extents.iter().map(|&extent| 0..extent).collect();
        let is_worthwhile = points(&piece) >= MIN_POINTS && self.cuts(&piece).is_some();
        is_worthwhile.then(|| self.piece(piece))
    }

    /// The axis of the root's result that each axis of a piece is, unless it is reduced.
    fn kept(&self, axis: usize) -> Option<usize> {
        match &self.program[self.root].kind {
            Kind::Reduce { axes, .. } => axes.binary_search(&axis).err().map(|gone| axis - gone),
            Kind::Network(network) => network.output.iter().position(|&label| label == axis),
            _ => Some(axis),
        }
    }

    /// What joins the results of pieces of a reduced axis.
    fn joiner(&self) -> Option<Function> {
        let root = &self.program[self.root];
        let reducer = match root.kind {
            Kind::Reduce { reducer, .. } => reducer,
            _ if root.dtype == eingraph_ir::DType::Bool => Reducer::Any,
            _ => Reducer::Sum,
        };
        match reducer {
            Reducer::Sum => Some(Function::Add),
            Reducer::Max => Some(Function::Maximum),
            Reducer::Min => Some(Function::Minimum),
            Reducer::Any => Some(Function::Or),
            Reducer::All => Some(Function::And),
            Reducer::Prod | Reducer::ArgMax | Reducer::ArgMin => None,
        }
    }

    /// What a piece reads. The axes of each are those of the piece.
    fn reads(&self, piece: &Piece) -> Vec<Read> {
        let (root, shape) = (&self.program[self.root], shape(piece));
        let along =
            |axis: usize| Affine::axis(axis, shape[axis]).scaled(1, piece[axis].start as isize);
        let all = || (0..piece.len()).map(along).collect();
        match &root.kind {
            Kind::Network(network) => {
                let operands = root.inputs.iter().zip(&network.operands);
                let map = |labels: &[usize]| labels.iter().copied().map(along).collect();
                operands
                    .map(|(&x, labels)| (x, map(labels), shape.clone()))
                    .collect()
            }
            Kind::Reduce { .. } => vec![(root.inputs[0], all(), shape.clone())],
            _ => vec![(self.root, all(), shape.clone())],
        }
    }

    /// An axis of the piece, and where to cut it so that more is decided.
    fn cuts(&self, piece: &Piece) -> Option<(usize, Vec<usize>)> {
        let (mut forms, shape) = (Vec::new(), shape(piece));
        for (id, map, shape) in self.reads(piece) {
            self.undecided(id, &map, &shape, &mut forms);
        }
        let may_cut =
            |&(axis, _): &(usize, _)| self.kept(axis).is_some() || self.joiner().is_some();
        let cuts: Vec<_> = forms
            .iter()
            .filter_map(|x| band(x, &shape))
            .filter(may_cut)
            .collect();
        let axes = cuts.iter().map(|&(axis, _)| axis);
        let axis = axes.min_by_key(|&axis| (self.kept(axis).is_none(), axis))?;
        let ends = cuts
            .iter()
            .filter(|cut| cut.0 == axis)
            .flat_map(|(_, band)| [band.start, band.end]);
        let mut ends: Vec<usize> = ends.chain([0, shape[axis]]).collect();
        eingraph_ir::sort_by(&mut ends, &Ord::cmp);
        ends.dedup();
        (ends.len() > 2).then_some((axis, ends))
    }

    fn piece(&mut self, piece: Piece) -> TermId {
        let cuts = (points(&piece) >= MIN_PIECE)
            .then(|| self.cuts(&piece))
            .flatten();
        let fits = |(_, ends): &(usize, Vec<usize>)| self.pieces + ends.len() - 2 <= MAX_PIECES;
        let Some((axis, ends)) = cuts.filter(fits) else {
            return self.compute(&piece);
        };
        self.pieces += ends.len() - 2;
        let mut parts = Vec::from_iter(ends.windows(2).map(|ends| {
            let (mut part, start) = (piece.clone(), piece[axis].start);
            part[axis] = start + ends[0]..start + ends[1];
            (part, 0)
        }));
        // The largest part goes first, so that it is cut before the pieces run out.
        let mut order = Vec::from_iter(0..parts.len());
        eingraph_ir::sort_by_key(&mut order, |&n| std::cmp::Reverse(parts[n].0[axis].len()));
        for n in order {
            parts[n].1 = self.piece(parts[n].0.clone());
        }
        let parts = parts.into_iter().map(|(_, id)| id);
        let Some(kept) = self.kept(axis) else {
            let joiner = self.joiner().expect("the axis may be cut");
            let joined = parts.reduce(|a, b| match joiner {
                Function::Add if self.new.is_zero(a) => b,
                Function::Add if self.new.is_zero(b) => a,
                _ => self.new.apply(joiner, &[a, b]),
            });
            return joined.expect("a cut makes parts");
        };
        let copies: Inputs = parts.map(|part| self.new.copy(part)).collect();
        let (dtype, mut shape) = (self.new[copies[0]].dtype, self.new[copies[0]].shape.clone());
        shape[kept] = piece[axis].len();
        self.new
            .push(Kind::Concat { axis: kept }, &copies, dtype, &shape)
    }

    /// The root's result for a piece that is not cut.
    fn compute(&mut self, piece: &Piece) -> TermId {
        let (root, shape) = (&self.program[self.root], shape(piece));
        let reads = self.reads(piece).into_iter();
        let mut operands: Inputs = reads
            .map(|(id, map, shape)| self.copy(id, &map, &shape))
            .collect();
        let all = Vec::from_iter(0..shape.len());
        let network = match &root.kind {
            Kind::Network(network) => Network {
                extents: shape.to_vec(),
                ..(**network).clone()
            },
            Kind::Reduce { reducer, axes } => {
                let output = Vec::from_iter(all.iter().copied().filter(|x| !axes.contains(x)));
                let is_sum = *reducer == Reducer::Sum;
                if is_sum && self.new.is_zero(operands[0]) {
                    let shape = Vec::from_iter(output.iter().map(|&axis| shape[axis]));
                    return self.new.fill(Number::Int(0), root.dtype, &shape);
                }
                let Some(factors) = self.factors(operands[0], axes).filter(|_| is_sum) else {
                    return self.new.reduce(*reducer, operands[0], axes);
                };
                operands = self.new[operands[0]].inputs.clone();
                Network {
                    operands: factors,
                    output,
                    extents: shape.to_vec(),
                    steps: Vec::new(),
                    is_pinned: false,
                }
            }
            _ => return operands[0],
        };
        for (operand, labels) in operands.iter_mut().zip(&network.operands) {
            let own = Vec::from_iter(labels.iter().map(|&label| shape[label]));
            let place = |label: &usize| match labels.iter().position(|other| other == label) {
                Some(axis) => Affine::axis(axis, own[axis]),
                None => Affine::default(),
            };
            *operand = self
                .new
                .view(*operand, &own, all.iter().map(place).collect());
        }
        let shape = Vec::from_iter(network.output.iter().map(|&label| shape[label]));
        let shapes = operands.iter().map(|&operand| &self.new[operand].shape[..]);
        let labels = network.operands.iter().map(Vec::as_slice);
        let network = Network {
            steps: network.steps.clone(),
            is_pinned: network.is_pinned,
            ..Network::new(labels.zip(shapes), &network.output)
        };
        (self.new).push(
            Kind::Network(Box::new(network)),
            &operands,
            root.dtype,
            &shape,
        )
    }

    /// The axes of each factor, if a new term is a product of two that both vary along `summed`.
    fn factors(&self, id: TermId, summed: &[usize]) -> Option<Vec<Vec<usize>>> {
        let (term, new) = (&self.new[id], &*self.new);
        let axes = |&factor: &TermId| {
            let own = new.narrow_shape(&[factor]);
            let is_whole = summed.iter().all(|&axis| own[axis] == term.shape[axis]);
            is_whole.then(|| (0..own.len()).filter(|&axis| own[axis] > 1).collect())
        };
        (term.kind == Kind::Map(Function::Mul)).then(|| term.inputs.iter().map(axes).collect())?
    }

    fn is_copied(&self, id: TermId) -> bool {
        matches!(self.program[id].kind, Kind::Map(_) | Kind::Cast)
            && (id == self.root || self.facts.is_inner[id] || self.facts.is_formula[id])
    }

    /// Term `id` at `map`, in the new program.
    fn copy(&mut self, id: TermId, map: &IndexMap, shape: &[usize]) -> TermId {
        let (program, term) = (self.program, &self.program[id]);
        if let Kind::View(view) = &term.kind {
            return self.copy(term.inputs[0], &map.then(view), shape);
        }
        if let (Kind::Gather(_), Some(at)) = (&term.kind, window(program, id)) {
            let (table, map) = (self.ids[term.inputs[0]], map.then(&at.map));
            if borders(&map, &self.new[table].shape, shape).is_empty() {
                return self.new.view(table, shape, map);
            }
            let varying = |(axis, &extent)| if map.uses(axis) { extent } else { 1 };
            let points: Shape = shape.iter().enumerate().map(varying).collect();
            let zeros = self
                .new
                .fill(Number::Int(0), eingraph_ir::DType::I64, &points);
            let mut inputs = Inputs::from_elem(zeros, term.inputs.len());
            inputs[0] = table;
            let at = Box::new(Indexed { map, ..at.clone() });
            let read = self
                .new
                .push(Kind::Gather(at), &inputs, term.dtype, &points);
            self.new.terms[read].name.clone_from(&term.name);
            return self.new.broadcast(read, shape);
        }
        if !self.is_copied(id) {
            return self.new.view(self.ids[id], shape, map.clone());
        }
        if let Some(side) = self.chosen(id, map, shape, &mut Vec::new()) {
            return self.copy(side, map, shape);
        }
        let inputs: Inputs = term
            .inputs
            .iter()
            .map(|&x| self.copy(x, map, shape))
            .collect();
        let copy = self.new.elementwise(term.kind.clone(), &inputs, term.dtype);
        let computed = self.new.base(copy);
        self.new.terms[computed].name.clone_from(&term.name);
        copy
    }

    /// Collects the forms whose signs bear on a window, and differ between the points of `shape`.
    fn undecided(&self, id: TermId, map: &IndexMap, shape: &[usize], forms: &mut Vec<Affine>) {
        let term = &self.program[id];
        match (&term.kind, window(self.program, id)) {
            _ if !self.facts.has_window[id] => {}
            (Kind::View(view), _) => self.undecided(term.inputs[0], &map.then(view), shape, forms),
            (_, Some(at)) => {
                let table = &self.program[term.inputs[0]].shape;
                let crossed = borders(&map.then(&at.map), table, shape).into_iter();
                forms.extend(crossed.map(|(_, form)| form));
            }
            _ if !self.is_copied(id) => {}
            _ => match self.chosen(id, map, shape, forms) {
                Some(side) => self.undecided(side, map, shape, forms),
                None => (term.inputs.iter()).for_each(|&x| self.undecided(x, map, shape, forms)),
            },
        }
    }

    /// The side that a select chooses at all points. If there is none, `forms` gets those that differ.
    fn chosen(
        &self,
        id: TermId,
        map: &IndexMap,
        shape: &[usize],
        forms: &mut Vec<Affine>,
    ) -> Option<TermId> {
        let term = &self.program[id];
        (term.kind == Kind::Map(Function::Select)).then_some(())?;
        let truth = truth(self.program, (term.inputs[0], map, shape), forms, &mut {
            MAX_TEST
        })?;
        Some(term.inputs[if truth { 1 } else { 2 }])
    }
}

/// The truth of a test, if it is the same at all points. If not, `forms` gets those that differ.
pub(super) fn truth(
    program: &Program,
    (id, map, shape): (TermId, &IndexMap, &[usize]),
    forms: &mut Vec<Affine>,
    budget: &mut usize,
) -> Option<bool> {
    *budget = budget.checked_sub(1)?;
    let (term, known) = (&program[id], forms.len());
    let mut operand =
        |n: usize, map: &IndexMap| truth(program, (term.inputs[n], map, shape), forms, budget);
    // One decisive part settles the whole, and otherwise all parts must be known.
    let settle = |parts: &[Option<bool>], decisive: bool| match parts.contains(&Some(decisive)) {
        true => Some(decisive),
        false => (!parts.contains(&None)).then_some(!decisive),
    };
    let truth = match &term.kind {
        Kind::Constant(_) => Some(program.scalar(id)? == Number::Bool(true)),
        Kind::View(view) => operand(0, &map.then(view)),
        Kind::Map(Function::Not) => operand(0, map).map(|truth| !truth),
        Kind::Map(function @ (Function::And | Function::Or)) => settle(
            &[operand(0, map), operand(1, map)],
            *function == Function::Or,
        ),
        _ => {
            let comparison = program.comparison(id)?;
            let holds = |form: &Affine| {
                let form = form.at(map);
                let (least, greatest) = form.bounds(shape).into_inner();
                let is_decided = least >= 0 || greatest < 0;
                forms.extend((!is_decided).then_some(form));
                is_decided.then_some(least >= 0)
            };
            let parts: Vec<_> = comparison.forms.iter().map(holds).collect();
            settle(&parts, false).map(|truth| truth != comparison.is_negated)
        }
    };
    truth.inspect(|_| forms.truncate(known))
}

/// The axis along which `form` varies most, and the range of it outside which the sign does not
/// depend on the other axes. `None` if that leaves less than a third of the axis decided.
fn band(form: &Affine, shape: &[usize]) -> Option<(usize, Range<usize>)> {
    let span = |&&(axis, step): &&(usize, isize)| step.unsigned_abs() * (shape[axis] - 1);
    let &(axis, step) = form.steps.iter().rev().max_by_key(span)?;
    let mut rest = form.clone();
    rest.add_step(axis, -step);
    let ((least, greatest), step) = (rest.bounds(shape).into_inner(), step as i128);
    // The first position at which `rest + step · position` has changed its sign.
    let change = |rest: i128| match step > 0 {
        true => -rest.div_euclid(step),
        false => rest.div_euclid(-step) + 1,
    };
    let [a, b] = [least, greatest].map(|rest| change(rest).clamp(0, shape[axis] as i128) as usize);
    let band = a.min(b)..a.max(b);
    (3 * band.len() <= 2 * shape[axis]).then_some((axis, band))
}

fn shape(piece: &Piece) -> Shape {
    piece.iter().map(Range::len).collect()
}

fn points(piece: &Piece) -> usize {
    piece.iter().map(Range::len).fold(1, usize::saturating_mul)
}
