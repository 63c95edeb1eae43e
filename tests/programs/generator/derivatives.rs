//! Programs that end by differentiating what they have computed, in both modes.

use super::elementwise::map;
use super::program::{Derivatives, Expr, Id, Kind, Program, Size, Source, Statement, Type, Value};
use super::{Generator, MAX_DEPTH};

/// The most elements of `x` in a `hessian`, whose finite differences take eight runs for each pair.
const MAX_FOR_HESSIAN: i64 = 3;

impl Generator {
    pub(super) fn differentiated(mut self) -> Program {
        let mut shape = vec![self.size_beside(&[])];
        if self.value(&shape[0]) < 4 && self.one_in(3) {
            shape.insert(self.rng.usize(..2), 2.into());
        }
        let x = (self.direction(&shape), float(shape));
        self.known.push(x.clone());
        // Derivatives multiply the bodies that a plan has, so only one statement has any.
        self.depth = MAX_DEPTH;
        let mut statements = Vec::from_iter((0..self.rng.usize(..2)).map(|_| self.statement()));
        self.depth = 0;
        let earlier = std::mem::take(&mut self.program.constructs);
        statements.push(self.featured());
        let through = self.program.constructs.clone();
        self.program.constructs.extend(earlier);

        // A block refuses a derivative by what nothing comes from, so `x` is added.
        let (last, ty) = self.known.last().expect("it was just made").clone();
        let value = self.converted((Expr::Whole(last), ty.kind), Kind::F64);
        let value = map("+", [value, self.total(&x)]);
        let y = self.add(&mut statements, Value::Formula(value), ty.shape.clone());
        let sines = Value::Formula(map("sin", [Expr::Whole(y)]));
        let sines = self.add(&mut statements, sines, ty.shape.clone());
        let total = self.total(&(sines, float(ty.shape.clone())));
        let loss = self.add(&mut statements, Value::Formula(total), Vec::new());

        let (after, (x, Type { shape, .. })) = (statements.len(), x);
        let (dx, dy) = (self.direction(&shape), self.direction(&ty.shape));
        let third = match self.rng.u8(..5) {
            _ if self.program.constructs.contains("nested loop") => ("grad", loss, &[][..]),
            0..3 if self.points(&shape) <= MAX_FOR_HESSIAN => ("hessian", loss, &shape[..]),
            0 | 3 => ("grad", loss, &[][..]),
            _ => ("jacobian", y, &ty.shape[..]),
        };
        let derivatives = [
            ("vjp", vec![y, x, dy], shape.clone()),
            ("jvp", vec![y, x, dx], ty.shape.clone()),
            (third.0, vec![third.1, x], [third.2, &shape].concat()),
        ];
        let [vjp, jvp, _] = derivatives.map(|(name, arguments, shape)| {
            self.note(name);
            self.add(&mut statements, Value::Derivative(name, arguments), shape)
        });
        let last = self.known.len() - 1;
        self.program
            .results
            .extend_from_slice(&self.known[last - 2..last]);
        self.program.derivatives = Some(Derivatives {
            after,
            x,
            pairs: [[dx, vjp], [dy, jvp]],
            through,
        });
        self.finish(statements)
    }

    /// Control flow or a call, each kind in turn as the seeds go up.
    fn featured(&mut self) -> Statement {
        let (value, ty) = match self.program.seed / 9 % 12 {
            0..4 => return self.repeat(),
            4 | 5 => return self.branch(),
            6 | 7 => self.call(),
            8 | 9 => self.custom(),
            _ => self.guarded(),
        };
        self.define(value, ty)
    }

    fn direction(&mut self, shape: &[Size]) -> Id {
        self.add_source(Kind::F64, shape.to_vec(), Source::Input(-6..7))
    }

    fn add(&mut self, statements: &mut Vec<Statement>, value: Value, shape: Vec<Size>) -> Id {
        statements.push(self.define(value, float(shape)));
        self.known.last().expect("it was just made").0
    }
}

fn float(shape: Vec<Size>) -> Type {
    let kind = Kind::F64;
    Type { kind, shape }
}
