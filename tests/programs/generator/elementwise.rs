//! Expressions, which grow one function at a time, on whole tensors or in index notation.

use super::program::{
    ANY, COMPLEX, Expr, FIELD, FLOAT, FUNCTIONS, INTEGER, IndexId, Kind, NUMBER, REAL, Size, Type,
    Value, divides,
};
use super::{Generator, MAX_RANK};

/// The functions that have no slope at an exact 0, or that leave the real numbers.
const SINGULAR: &[&str] = &["hypot", "atan2", "complex"];

/// Those that give a float, and whose slope is 0.
const FLAT: &[&str] = &[
    "im",
    "sign",
    "round",
    "floor",
    "ceil",
    "trunc",
    "floor_divide",
];

pub(super) type Typed = (Expr, Kind);

/// What an expression varies along, which its further operands must suit.
pub(super) struct Frame {
    pub shape: Vec<Size>,
    /// In index notation, the index of each axis.
    pub indices: Option<Vec<IndexId>>,
    /// Whether axes may come and go.
    pub is_open: bool,
}

impl Frame {
    pub fn of_shape(shape: Vec<Size>) -> Self {
        Self {
            shape,
            indices: None,
            is_open: true,
        }
    }

    pub fn closed(self) -> Self {
        Self {
            is_open: false,
            ..self
        }
    }
}

pub(super) fn map<const N: usize>(function: &'static str, operands: [Expr; N]) -> Expr {
    Expr::Map(function, operands.into())
}

impl Generator {
    pub(super) fn formula(&mut self) -> (Value, Type) {
        let (id, ty) = self.subject(0);
        let mut frame = Frame::of_shape(ty.shape);
        let (expr, kind) = self.steps((Expr::Whole(id), ty.kind), &mut frame, 3);
        let shape = frame.shape;
        (Value::Formula(expr), Type { kind, shape })
    }

    /// Applies from one to `most` functions, casts and reducers.
    pub(super) fn steps(&mut self, mut x: Typed, frame: &mut Frame, most: usize) -> Typed {
        for _ in 0..self.rng.usize(1..=most) {
            let has_indices = frame.indices.as_ref().is_some_and(|all| !all.is_empty());
            x = match self.rng.u8(..12) {
                0 => self.cast(x),
                // Little is left to check after a run of logic.
                1..=3 if x.1 == Kind::Bool && !has_indices => self.cast(x),
                1..=4 if has_indices => self.reduce(x, frame),
                _ => self.function(x, frame),
            };
        }
        x
    }

    fn cast(&mut self, (x, from): Typed) -> Typed {
        self.note("as");
        let to = match from.is(COMPLEX) && !self.slips("a cast") {
            true => self.pick(&[Kind::C32, Kind::C64, Kind::Bool]),
            false => self.kind(ANY),
        };
        (Expr::Cast(Box::new(x), to), to)
    }

    pub(super) fn converted(&mut self, (x, from): Typed, to: Kind) -> Expr {
        match from.is(COMPLEX) && to.is(REAL) {
            _ if from == to => x,
            true => Expr::Cast(Box::new(map("re", [x])), to),
            false => Expr::Cast(Box::new(x), to),
        }
    }

    fn function(&mut self, (x, kind): Typed, frame: &mut Frame) -> Typed {
        let is_blind = self.slips("a random function");
        let rows = FUNCTIONS.iter().filter(|row| is_blind || kind.is(row.2));
        let all = rows.flat_map(|&(names, arity, _)| names.iter().map(move |&name| (name, arity)));
        let (is_smooth, has_slope) = (self.is_smooth, self.is_smooth && !self.one_in(4));
        let all = all.filter(|(name, _)| !(is_smooth && SINGULAR.contains(name)));
        let all = all.filter(|(name, _)| {
            let is_flat = FLAT.contains(name) || kind.after(name) != kind;
            !(has_slope && kind == Kind::F64 && is_flat)
        });
        let (name, arity) = match kind.is(NUMBER) && !is_blind && self.one_in(3) {
            true => (self.pick(&["+", "-", "*"]), 2),
            false => self.pick(&Vec::from_iter(all)),
        };
        self.note(name);
        // Most values are kept inside the function's domain, so that there is a result to compare.
        let positive = |x| map("+", [map("abs", [x]), Expr::Number(1.0)]);
        let operands = match name {
            "sqrt" | "log" | "log1p" | "log2" | "log10" | "reciprocal" | "acosh" | "lgamma"
            | "digamma"
                if kind.is(FLOAT) =>
            {
                vec![positive(x)]
            }
            "asin" | "acos" | "atanh" | "sinh" | "cosh" if kind.is(FLOAT) => {
                vec![map("/", [map("sin", [x]), Expr::Number(2.0)])]
            }
            _ if arity == 1 => vec![x],
            _ if divides(name) && self.one_in(3) => {
                vec![x, Expr::Number(self.pick(&[2.0, 3.0, -4.0]))]
            }
            _ if divides(name)
                && kind.is(REAL)
                && !(kind.is(INTEGER) && self.slips("a zero divisor")) =>
            {
                let divisor = self.partner(kind, frame);
                vec![x, map("maximum", [divisor, Expr::Number(1.0)])]
            }
            "pow" if kind.is(FLOAT) && self.one_in(2) => match self.one_in(2) {
                true => vec![positive(x), self.partner(kind, frame)],
                false => {
                    let exponent = self.pick(&[0.5, 1.5, -0.5, -1.0, -2.0, 2.25]);
                    vec![positive(x), Expr::Number(exponent)]
                }
            },
            "pow" => vec![x, Expr::Number(self.rng.i8(0..5).into())],
            "clamp" => vec![x, Expr::Number(-1.0), self.beside(kind, frame)],
            "if" => return self.select((x, kind), frame),
            "+" | "-" | "*" | "<" | "maximum" if self.one_in(3) => {
                vec![self.beside(kind, frame), x]
            }
            _ => vec![x, self.beside(kind, frame)],
        };
        (Expr::Map(name, operands), kind.after(name))
    }

    fn select(&mut self, (x, kind): Typed, frame: &mut Frame) -> Typed {
        if kind == Kind::Bool && !self.one_in(4) {
            let kind = self.kind(NUMBER);
            let choices = [x, self.partner(kind, frame), self.beside(kind, frame)];
            return (map("if", choices), kind);
        }
        let test = match frame.indices.as_deref() {
            Some(&[first, .., last]) if self.rng.bool() => {
                self.note("index as a value");
                map("<=", [Expr::Index(last), Expr::Index(first)])
            }
            _ => self.partner(Kind::Bool, frame),
        };
        let otherwise = match kind.is(FLOAT) && !self.is_smooth && self.one_in(6) {
            true => Expr::Number(f64::NEG_INFINITY),
            false => self.beside(kind, frame),
        };
        (map("if", [test, x, otherwise]), kind)
    }

    /// An operand for a function that has a typed one already.
    pub(super) fn beside(&mut self, kind: Kind, frame: &mut Frame) -> Expr {
        let dimensions = self.program.dimensions.len();
        let index = self
            .rng
            .choice(frame.indices.as_deref().unwrap_or_default());
        match (self.rng.u8(..16), index, self.counters.last().copied()) {
            _ if kind == Kind::Bool && !self.slips("a number") => self.partner(kind, frame),
            (0 | 1, ..) => Expr::Number(self.rng.i8(-3..4).into()),
            (2, ..) if kind.is(FIELD) || self.slips("a number") => {
                Expr::Number(self.pick(&[0.5, -1.25, 0.1]))
            }
            (3, ..) if dimensions > 0 => {
                self.note("dimension as a value");
                Expr::Size(Size::Dimension(self.rng.usize(..dimensions)))
            }
            (4, Some(&index), _) => {
                self.note("index as a value");
                Expr::Index(index)
            }
            (5..9, _, Some((counter, _))) => {
                self.note("counter as a value");
                Expr::Counter(counter)
            }
            _ => self.partner(kind, frame),
        }
    }

    /// A typed operand that suits the frame, and may widen it.
    pub(super) fn partner(&mut self, kind: Kind, frame: &mut Frame) -> Expr {
        if frame.indices.is_some() {
            return self.indexed_partner(kind, frame);
        }
        let mut shape = self.broadcasting_to(&frame.shape);
        let unit = frame.shape.iter().position(|size| *size == 1.into());
        if frame.is_open && self.one_in(4) {
            let size = self.size_beside(&frame.shape);
            match unit {
                Some(axis) => frame.shape[axis] = size,
                None if frame.shape.len() < MAX_RANK => frame.shape.insert(0, size),
                None => {}
            }
            shape = frame.shape.clone();
            if let [_, .., last] = &mut shape[..]
                && unit != Some(frame.shape.len() - 1)
            {
                *last = 1.into();
            }
        }
        if shape != frame.shape {
            self.note("broadcast");
        }
        Expr::Whole(self.operand(kind, shape))
    }

    /// A shape that may lack leading axes of this one, and have 1 for others.
    pub(super) fn broadcasting_to(&mut self, shape: &[Size]) -> Vec<Size> {
        let skipped = self.rng.usize(..=shape.len()) * self.rng.usize(..2);
        let own = |size: &Size| match self.one_in(6) {
            true => 1.into(),
            false => size.clone(),
        };
        shape[skipped..].iter().map(own).collect()
    }
}
