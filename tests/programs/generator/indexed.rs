//! Statements in index notation: their subscripts, reducers and left sides, and scatters.

use super::elementwise::{Frame, Typed, map};
use super::program::{
    Expr, INTEGER, Id, Index, IndexId, Kind, NUMBER, REAL, REDUCERS, Size, Source, Spelling,
    Statement, Subscript, Type, Value, keeps_its_index,
};
use super::{Generator, MAX_RANK, Tensor};

/// What the generator knows of an index.
pub(super) struct Known {
    size: Size,
    /// Whether a binder or a bare subscript gives its extent, which outranks a window or a split.
    is_settled: bool,
}

pub(super) fn empty_frame() -> Frame {
    Frame {
        indices: Some(Vec::new()),
        ..Frame::of_shape(Vec::new())
    }
}

impl Frame {
    pub(super) fn all(&self) -> &[IndexId] {
        self.indices.as_deref().expect("this is index notation")
    }

    fn remove(&mut self, axis: usize) -> IndexId {
        self.shape.remove(axis);
        self.indices.get_or_insert_default().remove(axis)
    }
}

impl Generator {
    pub(super) fn indexed(&mut self) -> (Value, Type) {
        let ((id, ty), mut frame) = (self.subject(1), empty_frame());
        let read = Expr::Read(id, self.subscripts(id, &ty, &mut frame, true));
        let (right, kind) = match self.one_in(6) {
            true => (read, ty.kind),
            false => self.steps((read, ty.kind), &mut frame, 4),
        };
        if frame.shape.len() < MAX_RANK && self.one_in(10) {
            self.note("index only on the left");
            let size = self.size_beside(&frame.shape);
            self.stated(size, &mut frame);
        }
        self.with_left((right, kind), frame.all().to_vec(), Spelling::Plain)
    }

    /// A product whose summed indices are not written, or whose leading ones are `...`.
    pub(super) fn shorthand(&mut self) -> (Value, Type) {
        let ((id, ty), mut frame) = (self.subject(1), empty_frame());
        if !ty.kind.is(NUMBER) {
            return self.indexed();
        }
        let all = Vec::from_iter(ty.shape.iter().map(|size| self.fresh(size, &mut frame)));
        let mut product = self.read(id, &all);
        let (rest, named) = all.split_at(self.rng.usize(..all.len()) * self.rng.usize(..2));
        let (mut summed, mut kept) = (Vec::new(), named.to_vec());
        for _ in 0..self.rng.usize(1..=2) {
            let mut own = kept.clone();
            own.retain(|_| !self.one_in(3));
            summed.extend(own.iter().filter(|_| self.rng.bool()));
            kept.retain(|index| !summed.contains(index));
            if frame.shape.len() < MAX_RANK && self.one_in(2) {
                let size = self.size_beside(&frame.shape);
                own.push(self.fresh(&size, &mut frame));
                kept.extend(own.last());
            }
            self.rng.shuffle(&mut own);
            let own = [&rest[self.rng.usize(..=rest.len())..], &own].concat();
            let factor = self.operand(ty.kind, self.shape_of(&own));
            product = map("*", [product, self.read(factor, &own)]);
        }
        let spelling = match rest.len() {
            // A mistake might be taken up by the `...`, which has any number of axes.
            1.. if self.program.mistake.is_none() => Spelling::Rest(rest.len()),
            _ if summed.is_empty() => Spelling::Plain,
            _ => Spelling::Shorthand,
        };
        if !summed.is_empty() {
            product = Expr::Reduce("sum", summed, Box::new(product));
        }
        self.with_left((product, ty.kind), [rest, &kept].concat(), spelling)
    }

    pub(super) fn with_left(
        &mut self,
        x: Typed,
        mut all: Vec<IndexId>,
        spelling: Spelling,
    ) -> (Value, Type) {
        let (construct, rest) = match spelling {
            Spelling::Plain => ("index notation", 0),
            Spelling::Shorthand => ("shorthand", 0),
            Spelling::Rest(axes) => ("...", axes),
        };
        self.note(construct);
        if self.one_in(2) {
            self.rng.shuffle(&mut all[rest..]);
        }
        let mut left = Vec::from_iter(all.iter().map(|&index| vec![index]));
        while left.len() > rest + 1 && (left.len() > MAX_RANK || self.one_in(5)) {
            self.note("merge");
            let axis = self.rng.usize(rest + 1..left.len());
            let merged = left.remove(axis);
            left[axis - 1].extend(merged);
        }
        let shape = left.iter().map(|axis| Size::product(&self.shape_of(axis)));
        let ((right, kind), shape) = (x, shape.collect());
        let value = Value::Indexed {
            left,
            right,
            spelling,
        };
        (value, Type { kind, shape })
    }

    pub(super) fn scatter(&mut self, (base, ty): Tensor) -> Statement {
        let mut frame = empty_frame();
        let subscripts = self.subscripts(base, &ty, &mut frame, false);
        let mut frame = frame.closed();
        let (construct, operator) = match ty.kind {
            Kind::Bool => self.pick(&[("scatter =", ""), ("scatter |=", "|")]),
            _ => self.pick(&[
                ("scatter =", ""),
                ("scatter +=", "+"),
                ("scatter -=", "-"),
                ("scatter *=", "*"),
            ]),
        };
        self.note(construct);
        let mut value = self.beside(ty.kind, &mut frame);
        if !value.is_untyped() && self.one_in(3) {
            let grown = self.steps((value, ty.kind), &mut frame, 2);
            value = self.converted(grown, ty.kind);
        }
        let id = self.id();
        self.known.push((id, ty));
        Statement::Scatter {
            id,
            base,
            subscripts,
            operator,
            value,
        }
    }

    fn shape_of(&self, indices: &[IndexId]) -> Vec<Size> {
        let sizes = indices
            .iter()
            .map(|&index| self.indices[index].size.clone());
        sizes.collect()
    }

    /// A new index of the frame, whose `size` the language should find as `extent`.
    fn inferred(&mut self, size: &Size, extent: Size, frame: &mut Frame) -> IndexId {
        self.program.indices.push(Index {
            extent,
            is_stated: false,
        });
        self.indices.push(Known {
            size: size.clone(),
            is_settled: false,
        });
        let index = self.indices.len() - 1;
        frame.shape.push(size.clone());
        frame.indices.get_or_insert_default().push(index);
        index
    }

    /// A new index that is about to be a [bare](Self::bare) subscript.
    pub(super) fn fresh(&mut self, size: &Size, frame: &mut Frame) -> IndexId {
        self.inferred(size, size.clone(), frame)
    }

    pub(super) fn stated(&mut self, size: Size, frame: &mut Frame) -> IndexId {
        self.note("stated extent");
        let index = self.fresh(&size, frame);
        self.program.indices[index].is_stated = true;
        self.indices[index].is_settled = true;
        index
    }

    pub(super) fn bare(&mut self, index: IndexId, tensor: Id, axis: usize) -> Subscript {
        if !std::mem::replace(&mut self.indices[index].is_settled, true) {
            self.program.indices[index].extent = Size::Axis(tensor, axis);
        }
        Subscript::Bare(index)
    }

    pub(super) fn read(&mut self, tensor: Id, indices: &[IndexId]) -> Expr {
        let axes = indices.iter().enumerate();
        let subscripts = axes.map(|(axis, &index)| self.bare(index, tensor, axis));
        Expr::Read(tensor, subscripts.collect())
    }

    /// Subscripts of any form, whose indices go into the frame. Only a read has binders that can
    /// state the extent of any index.
    fn subscripts(&mut self, id: Id, ty: &Type, frame: &mut Frame, reads: bool) -> Vec<Subscript> {
        let mut subscripts = Vec::new();
        for (axis, size) in ty.shape.iter().enumerate() {
            // The other axes, as far as they are known.
            let others = [&frame.shape, &ty.shape[axis + 1..]].concat();
            let subscript = match self.rng.u8(..if reads { 16 } else { 8 }) {
                0 => self.fixed(size),
                1 | 8 => self.window((id, axis), size, &others, frame, reads),
                2 | 3 => self.gather((id, axis), size, &others, frame, reads),
                4 => self.prefix(size, frame),
                9 => self.split((id, axis), size, frame),
                5 | 10 | 11 => {
                    let same = frame.shape.iter().position(|other| other == size);
                    // A scatter would state the extent at both places.
                    let same = same.map(|axis| frame.all()[axis]);
                    let same = same.filter(|&same| reads || !self.program.indices[same].is_stated);
                    same.map(|index| {
                        self.note("diagonal");
                        self.bare(index, id, axis)
                    })
                }
                _ => None,
            };
            subscripts.push(subscript.unwrap_or_else(|| {
                let index = self.fresh(size, frame);
                self.bare(index, id, axis)
            }));
        }
        if self.one_in(3) && self.slips("a subscript too many") {
            subscripts.push(Subscript::Fixed(0.into()));
        }
        subscripts
    }

    fn fixed(&mut self, size: &Size) -> Option<Subscript> {
        let extent = self.value(size);
        let position = match extent {
            _ if self.slips("a position") => self.pick(&[size.clone(), extent.into()]),
            0 => return None,
            _ if self.one_in(2) => size.with('-', 1),
            _ => self.rng.i64(0..extent).into(),
        };
        self.note("fixed position");
        Some(Subscript::Fixed(position))
    }

    fn prefix(&mut self, size: &Size, frame: &mut Frame) -> Option<Subscript> {
        let extent = self.value(size);
        let stated = match self.rng.u8(..3) {
            _ if self.slips("a stated extent") => {
                self.pick(&[size.with('+', 1), (extent + 1).into()])
            }
            0 if extent > 0 => size.with('-', 1),
            1 => size.with('/', 2),
            _ => self.rng.i64(0..=extent).into(),
        };
        Some(Subscript::Bare(self.stated(stated, frame)))
    }

    fn split(&mut self, at: (Id, usize), size: &Size, frame: &mut Frame) -> Option<Subscript> {
        let is_uneven = self.slips("a split");
        let parts = [&self.sizes[..], &[2.into(), 3.into()]].concat();
        let suits = |part: &Size| match self.value(part) {
            0 => false,
            part => (self.value(size) % part != 0) == is_uneven,
        };
        let parts = Vec::from_iter(parts.into_iter().filter(suits));
        let part = self.rng.choice(parts)?;
        self.note("split");
        let extent = Size::Axis(at.0, at.1).with('/', part.clone());
        let other = self.inferred(&size.with('/', part.clone()), extent, frame);
        let stated = self.stated(part, frame);
        Some(match self.rng.bool() {
            true => Subscript::Split(stated, other),
            false => Subscript::Split(other, stated),
        })
    }

    fn window(
        &mut self,
        (id, axis): (Id, usize),
        size: &Size,
        others: &[Size],
        frame: &mut Frame,
        reads: bool,
    ) -> Option<Subscript> {
        let extent = self.value(size);
        if extent > 0 && self.one_in(4) {
            self.note("reversed");
            return Some(Subscript::Window {
                offset: size.with('-', 1),
                step: -1,
                index: self.fresh(size, frame),
                inner: None,
            });
        }
        let (step, mut offset) = (self.rng.i64(1..=3), self.rng.i64(0..=2));
        let width = match reads && self.has_room(others, 3 * extent) {
            true => self.rng.i64(1..=3),
            false => 1,
        };
        if self.slips("a window") {
            offset = extent + 2 * step;
        } else if offset + width > extent + i64::from(width == 1) {
            return None;
        }
        self.note(if width > 1 { "sliding window" } else { "slice" });
        let steps = |whole: &Size| whole.with('-', offset + width).with('/', step).with('+', 1);
        let mut own = steps(size);
        if self.value(&own) < 0 {
            own = 1.into();
        }
        Some(Subscript::Window {
            offset: offset.into(),
            step,
            index: self.inferred(&own, steps(&Size::Axis(id, axis)), frame),
            inner: (width > 1).then(|| self.stated(width.into(), frame)),
        })
    }

    fn gather(
        &mut self,
        (id, axis): (Id, usize),
        size: &Size,
        others: &[Size],
        frame: &mut Frame,
        reads: bool,
    ) -> Option<Subscript> {
        let extent = Some(self.value(size)).filter(|&extent| extent > 0)?;
        let (construct, position) = match (self.rng.u8(..6), self.counters.last().copied()) {
            (0..4, Some((counter, end))) if end <= extent => {
                ("counter as a position", Expr::Counter(counter))
            }
            (0, _) if reads => {
                let index = Expr::Index(self.stated(size.clone(), frame));
                let next = map("+", [index, Expr::Number(1.0)]);
                (
                    "computed position",
                    map("%", [next, Expr::Size(size.clone())]),
                )
            }
            (1, _) if self.has_room(others, 2 * extent) => {
                let twice = Size::Axis(id, axis).with('*', 2);
                let index = Expr::Index(self.inferred(&size.with('*', 2), twice, frame));
                ("computed position", map("/", [index, Expr::Number(2.0)]))
            }
            (way, _) => {
                let (kind, mut indices) = (self.pick(INTEGER), Vec::new());
                for _ in 0..self.pick(&[0, 1, 1, 1, 2]) {
                    let shared = self.rng.choice(frame.all()).copied();
                    let shared = shared.filter(|index| !indices.contains(index) && self.one_in(3));
                    indices.push(shared.unwrap_or_else(|| {
                        let size = self.size_beside(&[others, &self.shape_of(&indices)].concat());
                        self.fresh(&size, frame)
                    }));
                }
                let shape = self.shape_of(&indices);
                let position = if way == 2 {
                    let any = self.operand(kind, shape);
                    let (any, last) = (self.read(any, &indices), Expr::Size(size.with('-', 1)));
                    map("clamp", [any, Expr::Number(0.0), last])
                } else {
                    let excess = i64::from(self.slips("a gathered position"));
                    let range = Source::Input(-excess..extent + excess);
                    let positions = self.add_source(kind, shape, range);
                    self.read(positions, &indices)
                };
                ("gather", position)
            }
        };
        self.note(construct);
        Some(Subscript::Gather(position))
    }

    /// A tensor at some indices of the frame and perhaps a new one, which may be reduced at once.
    pub(super) fn indexed_partner(&mut self, kind: Kind, frame: &mut Frame) -> Expr {
        let mut own = frame.all().to_vec();
        own.retain(|_| !self.one_in(3));
        if self.one_in(3) {
            self.rng.shuffle(&mut own);
        }
        let (size, mut inner) = (self.size_beside(&frame.shape), empty_frame());
        let mut shape = self.shape_of(&own);
        match self.rng.u8(..8) {
            _ if frame.shape.len() >= MAX_RANK => {}
            0 | 1 if frame.is_open => own.push(self.fresh(&size, frame)),
            2 => own.push(self.fresh(&size, &mut inner)),
            4 if !frame.shape.is_empty() => {
                // As `x[i, j] - max[k](x[i, k])` has it.
                let axis = self.rng.usize(..frame.shape.len());
                own = frame.all().to_vec();
                own[axis] = self.fresh(&frame.shape[axis], &mut inner);
            }
            3 if !own.is_empty() && self.indices[own[0]].is_settled => {
                self.note("stencil");
                shape[0] = shape[0].with('+', 1);
                let tensor = self.operand(kind, shape);
                let mut subscripts = vec![Subscript::Window {
                    offset: self.rng.i64(0..2).into(),
                    step: 1,
                    index: own[0],
                    inner: None,
                }];
                subscripts.extend((1..own.len()).map(|axis| self.bare(own[axis], tensor, axis)));
                return Expr::Read(tensor, subscripts);
            }
            _ => {}
        }
        let tensor = self.operand(kind, self.shape_of(&own));
        let read = self.read(tensor, &own);
        match inner.all() {
            [] => read,
            indices => {
                let has_max = kind.is(REAL) && self.value(&inner.shape[0]) > 0;
                let reducer = match kind {
                    Kind::Bool => "any",
                    _ if has_max && self.rng.bool() => "max",
                    _ => "sum",
                };
                self.note("reducer as an operand");
                Expr::Reduce(reducer, indices.to_vec(), Box::new(read))
            }
        }
    }

    pub(super) fn reduce(&mut self, (x, kind): Typed, frame: &mut Frame) -> Typed {
        let is_blind = self.slips("a random reducer");
        let axis = self.rng.usize(..frame.shape.len());
        let is_empty = |size: &Size| self.value(size) == 0;
        let needs_one = |name: &str| name.ends_with("min") || matches!(name, "max" | "argmax");
        let rows = REDUCERS.iter().filter(|row| is_blind || kind.is(row.1));
        let names = rows
            .flat_map(|row| row.0)
            .copied()
            .chain(["sum"].repeat(usize::from(kind.is(NUMBER))));
        let names =
            names.filter(|name| is_blind || !needs_one(name) || !is_empty(&frame.shape[axis]));
        let names = Vec::from_iter(names.filter(|name| frame.is_open || keeps_its_index(name)));
        let Some(name) = self.rng.choice(names) else {
            return (x, kind);
        };
        self.note(name);
        let mut indices = match keeps_its_index(name) {
            true => vec![frame.all()[axis]],
            false => vec![frame.remove(axis)],
        };
        let takes_several = !keeps_its_index(name) && !name.starts_with("arg");
        let has_more = frame.shape.first().is_some_and(|size| self.value(size) > 0);
        if takes_several && has_more && self.one_in(3) {
            self.note("several indices reduced");
            indices.push(frame.remove(0));
        } else if takes_several && self.one_in(10) {
            self.note("index only in a reducer");
            indices.push(self.stated(2.into(), &mut empty_frame()));
        }
        (Expr::Reduce(name, indices, Box::new(x)), kind.after(name))
    }
}
