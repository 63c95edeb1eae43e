//! Products and changes of shape, on whole tensors.

use super::program::{Axes, FIELD, Id, Kind, Size, Type, Value};
use super::{Generator, MAX_RANK};

type Made = Option<(Value, Vec<Size>)>;

impl Generator {
    pub(super) fn whole(&mut self) -> (Value, Type) {
        loop {
            let (x, ty) = self.subject(1);
            let (construct, make): (_, fn(&mut Self, Id, Type) -> Made) = match self.rng.u8(..13) {
                0 | 1 => ("@", Self::matmul),
                2..=4 => ("einsum", Self::einsum),
                5 => ("tensordot", Self::tensordot),
                6 | 7 => ("reshape", Self::reshape),
                8 => ("transpose", Self::transpose),
                9 => ("concat", Self::concat),
                10 => ("stack", Self::stack),
                11 => ("pad", Self::pad),
                _ => ("call", Self::gram),
            };
            let kind = ty.kind;
            if let Some((value, shape)) = make(self, x, ty) {
                self.note(construct);
                return (value, Type { kind, shape });
            }
        }
    }

    /// An axis, at times counted from the end.
    fn axis(&mut self, axis: usize, rank: usize) -> isize {
        let (axis, rank) = (axis as isize, rank as isize);
        match self.one_in(4) {
            _ if self.slips("an axis") => self.rng.isize(-rank - 1..=rank),
            true => axis - rank,
            false => axis,
        }
    }

    fn matmul(&mut self, x: Id, Type { kind, mut shape }: Type) -> Made {
        let (columns, batch) = (self.size_beside(&shape), shape.len().saturating_sub(2));
        let mut other = vec![shape.pop()?];
        if !self.one_in(4) {
            other.splice(..0, self.broadcasting_to(&shape[..batch]));
            other.push(columns.clone());
            shape.push(columns);
        }
        Some((Value::Matmul(x, self.operand(kind, other)), shape))
    }

    fn einsum(&mut self, x: Id, Type { kind, shape }: Type) -> Made {
        let dots = self.one_in(4).then(|| self.rng.usize(..=shape.len()));
        let (rest, named) = shape.split_at(dots.unwrap_or(0));
        let (mut sizes, mut first) = (Vec::new(), Vec::new());
        for size in named {
            let same = sizes.iter().position(|other| other == size);
            first.push(same.filter(|_| self.one_in(3)).unwrap_or_else(|| {
                sizes.push(size.clone());
                sizes.len() - 1
            }));
        }
        let (mut operands, mut labels) = (vec![x], vec![(dots.is_some(), first)]);
        for _ in 0..self.rng.usize(..4) {
            let old = sizes.len();
            let mut own = Vec::from_iter((0..old).filter(|_| self.rng.bool()));
            if rest.len() + old < MAX_RANK && !self.one_in(3) {
                sizes.push(self.size_beside(&[rest, &sizes].concat()));
                own.push(old);
            }
            self.rng.shuffle(&mut own);
            let has_dots = dots.is_some() && self.rng.bool();
            let mut shape = self.broadcasting_to(if has_dots { rest } else { &[] });
            shape.extend(
                own.iter()
                    .map(|&label| match label < old && self.one_in(10) {
                        true => 1.into(),
                        false => sizes[label].clone(),
                    }),
            );
            operands.push(self.operand(kind, shape));
            labels.push((has_dots, own));
        }
        let uses = |label: &usize| {
            labels
                .iter()
                .flat_map(|own| &own.1)
                .filter(|&l| l == label)
                .count()
        };
        let is_implicit = self.one_in(5);
        let mut output = Vec::from_iter(0..sizes.len());
        if is_implicit {
            self.note("implicit output");
            output.retain(|label| uses(label) == 1);
        } else {
            output.retain(|_| self.rng.bool());
            self.rng.shuffle(&mut output);
        }
        let kept = output.iter().map(|&label| sizes[label].clone());
        let shape = rest.iter().cloned().chain(kept).collect();
        if self.slips("an equation") {
            let letter = self.rng.usize(..=sizes.len());
            match self.rng.bool() {
                true => output.push(letter),
                false => labels[0].1.push(letter),
            }
        }
        let word = |has_dots: bool, labels: &[usize]| {
            let letters = labels.iter().map(|&label| char::from(b'a' + label as u8));
            "...".repeat(has_dots.into()) + &String::from_iter(letters)
        };
        let words = Vec::from_iter(labels.iter().map(|(has_dots, own)| word(*has_dots, own)));
        let mut equation = words.join(",");
        if !is_implicit {
            equation += &format!("->{}", word(dots.is_some(), &output));
        }
        let mut order = Vec::new();
        if operands.len() > 2 && self.one_in(3) {
            self.note("pinned order");
            for left in (2..=operands.len()).rev() {
                let second = self.rng.usize(1..left);
                order.push((self.rng.usize(..second), second));
            }
        }
        Some((Value::Einsum(equation, operands, order), shape))
    }

    fn tensordot(&mut self, x: Id, Type { kind, shape }: Type) -> Made {
        let (rank, is_count) = (shape.len(), self.one_in(3));
        let (count, mut order) = (self.rng.usize(..=rank), Vec::from_iter(0..rank));
        let new = Vec::from_iter((rank < MAX_RANK).then(|| self.size_beside(&shape)));
        let mut places = Vec::from_iter(0..count + new.len());
        if !is_count {
            self.rng.shuffle(&mut order);
            self.rng.shuffle(&mut places);
        }
        let paired = &order[rank - count..];
        let sizes = paired.iter().map(|&axis| &shape[axis]).chain(&new);
        let mut other = vec![Size::Number(1); places.len()];
        for (&place, size) in places.iter().zip(sizes) {
            other[place] = size.clone();
        }
        let axes = match is_count {
            true => Axes::Count(count + usize::from(self.slips("an axis"))),
            false => Axes::Lists(
                paired.iter().map(|&axis| self.axis(axis, rank)).collect(),
                (0..count)
                    .map(|n| self.axis(places[n], places.len()))
                    .collect(),
            ),
        };
        let kept = (0..rank).filter(|axis| !paired.contains(axis));
        let kept = kept.map(|axis| shape[axis].clone()).chain(new).collect();
        Some((Value::Tensordot(x, self.operand(kind, other), axes), kept))
    }

    fn reshape(&mut self, x: Id, Type { mut shape, .. }: Type) -> Made {
        let axis = self.rng.usize(..shape.len());
        match self.rng.u8(..4) {
            0 if axis > 0 => {
                let merged = shape.remove(axis);
                shape[axis - 1] = shape[axis - 1].with('*', merged);
            }
            1 if shape.len() < MAX_RANK && self.value(&shape[axis]) % 2 == 0 => {
                shape[axis] = shape[axis].with('/', 2);
                shape.insert(axis + self.rng.usize(..2), 2.into());
            }
            2 if shape.len() < MAX_RANK => shape.insert(axis, 1.into()),
            _ => self.rng.shuffle(&mut shape),
        }
        let (mut written, axis) = (shape.clone(), self.rng.usize(..shape.len()));
        if self.slips("a new shape") {
            let others = [written[axis].with('+', 1), self.size_beside(&[])];
            written[axis] = self.pick(&others);
        } else if shape.iter().all(|size| self.value(size) > 0) && self.one_in(3) {
            self.note("-1 in a shape");
            written[axis] = (-1).into();
            let others = [&shape[..axis], &shape[axis + 1..]].concat();
            let whole = self.known.iter().find(|(id, _)| *id == x)?;
            shape[axis] = Size::product(&whole.1.shape).with('/', Size::product(&others));
        }
        Some((Value::Reshape(x, written), shape))
    }

    fn transpose(&mut self, x: Id, Type { shape, .. }: Type) -> Made {
        let mut order = Vec::from_iter(0..shape.len());
        self.rng.shuffle(&mut order);
        let written = order
            .iter()
            .map(|&axis| self.axis(axis, shape.len()))
            .collect();
        let shape = order.iter().map(|&axis| shape[axis].clone()).collect();
        Some((Value::Transpose(x, written), shape))
    }

    fn concat(&mut self, x: Id, Type { kind, mut shape }: Type) -> Made {
        let (axis, mut operands) = (self.rng.usize(..shape.len()), vec![x]);
        self.has_room(&shape, 3).then_some(())?;
        let mut other = shape.clone();
        for _ in 0..self.rng.usize(1..=2) {
            if self.rng.bool() {
                other[axis] = self.rng.i64(0..3).into();
            }
            shape[axis] = shape[axis].with('+', other[axis].clone());
            operands.push(self.operand(kind, other.clone()));
        }
        self.rng.shuffle(&mut operands);
        Some((Value::Concat(operands, self.axis(axis, shape.len())), shape))
    }

    fn stack(&mut self, x: Id, Type { kind, mut shape }: Type) -> Made {
        (self.has_room(&shape, 2) && shape.len() < MAX_RANK).then_some(())?;
        let operands = vec![self.operand(kind, shape.clone()), x];
        shape.insert(0, 2.into());
        Some((Value::Stack(operands), shape))
    }

    fn pad(&mut self, x: Id, Type { kind, mut shape }: Type) -> Made {
        (kind != Kind::Bool).then_some(())?;
        let mut widths = Vec::new();
        for axis in 0..shape.len() {
            let mut pair = (Size::Number(0), Size::Number(0));
            if self.has_room(&shape, 4) && self.rng.bool() {
                let own = shape[axis].clone();
                pair = (
                    self.rng.i64(0..3).into(),
                    self.pick(&[0.into(), 1.into(), own]),
                );
                shape[axis] = pair
                    .0
                    .with('+', shape[axis].clone())
                    .with('+', pair.1.clone());
            }
            widths.push(pair);
        }
        // Few statements pad, so this mistake gets more chances than the others.
        if (0..4).any(|_| self.slips("a width")) {
            match self.rng.bool() {
                true => widths[0].0 = (-1).into(),
                false => widths.truncate(widths.len() - 1),
            }
        }
        let value = match self.rng.u8(..3) {
            0 if kind.is(FIELD) => 0.5,
            1 => -2.0,
            _ => 0.0,
        };
        Some((Value::Pad(x, widths, value), shape))
    }

    fn gram(&mut self, x: Id, Type { shape, .. }: Type) -> Made {
        let fits = self.may_call() && self.has_room(&shape, self.value(&shape[0]));
        (fits && (shape.len() == 2 || self.slips("an argument's rank"))).then_some(())?;
        self.calls += 1;
        Some((Value::Gram(x), vec![shape[0].clone(); 2]))
    }
}
