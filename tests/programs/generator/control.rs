//! Loops and branches, and their tests.

use super::elementwise::map;
use super::indexed::empty_frame;
use super::program::{
    Body, Branch, Expr, Id, Jump, Kind, Loop, Size, Source, Statement, Steps, Subscript, Type,
};
use super::{Generator, MAX_DEPTH, Tensor};

impl Generator {
    pub(super) fn repeat(&mut self) -> Statement {
        self.note(if self.depth == 0 {
            "loop"
        } else {
            "nested loop"
        });
        let firsts = Vec::from_iter((0..self.rng.usize(1..=2)).map(|_| self.subject(0)));
        let own = Vec::from_iter(firsts.iter().map(|(_, ty)| (self.id(), ty.clone())));
        let (counter, outside, outer) = (self.id(), self.known.clone(), self.counters.len());
        let (steps, end) = self.loop_steps(&own[0]);
        self.counters.extend(end.map(|end| (counter, end)));
        self.known.extend(own.iter().cloned());
        self.depth += 1;
        let mut body = self.body(&own, 3);
        let jump = self.one_in(2).then(|| {
            let breaks = !self.one_in(3);
            self.note(if breaks { "break" } else { "continue" });
            Jump {
                test: self.test(),
                breaks,
                rest: self.body(&own, 2),
            }
        });
        self.depth -= 1;
        self.counters.truncate(outer);
        if own.len() == 2 && own[0].1 == own[1].1 && self.one_in(2) {
            body.results[0] = own[1].0;
        }
        if jump.is_none() && self.slips("a carried value") {
            body.results[0] = self.rng.choice(&self.known).expect("it carries one").0;
        }
        let carried = ids(&own);
        self.known = [outside, own].concat();
        Statement::Loop(Loop {
            counter,
            steps,
            carried,
            first: ids(&firsts),
            body,
            jump,
        })
    }

    /// The steps of a loop that carries `carried`, and a bound on its variable if it has one.
    fn loop_steps(&mut self, carried: &Tensor) -> (Steps, Option<i64>) {
        let is_inclusive = self.rng.bool();
        let (ends, end) = match (self.rng.u8(..8), self.counters.last().copied()) {
            (0..5, Some((outer, end))) => {
                self.note("range of a counter");
                let (outer, zero) = (Expr::Counter(outer), Expr::Number(0.0));
                match self.rng.bool() {
                    true => ([zero, outer], end),
                    false => {
                        let next = map("+", [outer, Expr::Number(1.0)]);
                        ([next, Expr::Number(end as f64)], end + 1)
                    }
                }
            }
            (0 | 1, _) => {
                self.note("range of inputs");
                let inputs = [0..2, 0..4].map(|range| self.scalar(Kind::I64, range));
                (inputs.map(Expr::Whole), 4)
            }
            (2..5, _) => {
                let is_loop = self.one_in(3);
                self.note(if is_loop { "`loop`" } else { "while" });
                let (test, most) = (self.compared(carried), self.rng.i64(1..=4));
                return (
                    Steps::While {
                        test,
                        most,
                        is_loop,
                    },
                    None,
                );
            }
            _ => {
                self.note("range of extents");
                let count = Some(self.size_beside(&[])).filter(|size| self.value(size) <= 4);
                let count = count.unwrap_or_else(|| self.rng.i64(0..4).into());
                let start = self.pick(&[0, 0, 1, 2]);
                let end = start + self.value(&count);
                return (Steps::Count { start, count }, Some(end));
            }
        };
        (Steps::Between { ends, is_inclusive }, Some(end))
    }

    /// Fewer than `most` statements, and then a new value like each of `tensors`.
    pub(super) fn body(&mut self, tensors: &[Tensor], most: usize) -> Body {
        let mut statements = Vec::new();
        if !self.counters.is_empty() && self.depth < MAX_DEPTH && self.one_in(2) {
            statements.push(self.repeat());
        } else {
            let most = if self.is_smooth { most - 1 } else { most };
            statements.extend((0..self.rng.usize(..most)).map(|_| self.statement()));
        }
        let mut results = Vec::new();
        for (id, ty) in tensors {
            let from = self.earlier(|other| other == ty).map_or(*id, |(id, _)| id);
            statements.push(match self.one_in(3) && !ty.shape.is_empty() {
                true => self.scatter((from, ty.clone())),
                false => self.update(from, ty),
            });
            results.push(self.known.last().expect("it was just made").0);
        }
        Body {
            statements,
            results,
        }
    }

    pub(super) fn branch(&mut self) -> Statement {
        let firsts = Vec::from_iter((0..self.rng.usize(1..=2)).map(|_| self.subject(0)));
        let (outside, is_statement) = (self.known.clone(), self.rng.bool());
        self.note(if is_statement {
            "if statement"
        } else {
            "if with statements"
        });
        self.depth += 1;
        let mut arms = Vec::new();
        while arms.is_empty() || (arms.len() < 2 && self.one_in(2)) {
            if !arms.is_empty() {
                self.note("else if");
            }
            let guarded = self.guarded_arm(&firsts);
            arms.push(guarded.unwrap_or_else(|| (self.test(), self.body(&firsts, 2))));
            self.known.clone_from(&outside);
        }
        let otherwise = match self.rng.bool() {
            true => self.body(&firsts, 2),
            false => Body {
                statements: Vec::new(),
                results: ids(&firsts),
            },
        };
        self.depth -= 1;
        let own = Vec::from_iter(firsts.iter().map(|(_, ty)| (self.id(), ty.clone())));
        let branch = Branch {
            ids: ids(&own),
            arms,
            otherwise,
            first: is_statement.then(|| ids(&firsts)),
        };
        self.known = [outside, own].concat();
        Statement::Branch(branch)
    }

    /// At times, a side that would write out of bounds if it ran when it is not taken.
    fn guarded_arm(&mut self, tensors: &[Tensor]) -> Option<(Expr, Body)> {
        let (base, ty) = tensors[0].clone();
        (!ty.shape.is_empty() && ty.kind != Kind::Bool && self.one_in(3)).then_some(())?;
        self.note("guarded side");
        let position = self.scalar(Kind::I64, -2..self.value(&ty.shape[0]) + 2);
        let mut frame = empty_frame();
        let mut subscripts = vec![Subscript::Gather(Expr::Read(position, Vec::new()))];
        for (axis, size) in ty.shape.iter().enumerate().skip(1) {
            let index = self.fresh(size, &mut frame);
            subscripts.push(self.bare(index, base, axis));
        }
        let (id, mut results) = (self.id(), ids(tensors));
        results[0] = id;
        let statements = vec![Statement::Scatter {
            id,
            base,
            subscripts,
            operator: "*",
            value: Expr::Number(3.0),
        }];
        let test = is_inside(|| Expr::Whole(position), &ty.shape[0]);
        Some((
            test,
            Body {
                statements,
                results,
            },
        ))
    }

    fn scalar(&mut self, kind: Kind, range: std::ops::Range<i64>) -> Id {
        self.add_source(kind, Vec::new(), Source::Input(range))
    }

    /// A `bool[]`.
    fn test(&mut self) -> Expr {
        match (self.rng.u8(..4), self.counters.last()) {
            (0, _) => Expr::Whole(self.scalar(Kind::Bool, 0..2)),
            (1, Some(&(counter, _))) => {
                let parity = map("%", [Expr::Counter(counter), Expr::Number(2.0)]);
                map("==", [parity, Expr::Number(1.0)])
            }
            _ => {
                let subject = self.subject(0);
                self.compared(&subject)
            }
        }
    }

    /// A test of the sum of a tensor, against a number that sums of quarters do not come to.
    fn compared(&mut self, tensor: &Tensor) -> Expr {
        let (operator, bound) = self.pick(&[("<", 2.1), ("<", 0.3), (">", -0.7), (">", 0.3)]);
        map(operator, [self.total(tensor), Expr::Number(bound)])
    }

    /// The sum of a tensor, as an `f64[]`.
    pub(super) fn total(&mut self, (id, Type { kind, shape }): &Tensor) -> Expr {
        let mut frame = empty_frame();
        let indices = Vec::from_iter(shape.iter().map(|size| self.fresh(size, &mut frame)));
        let read = self.read(*id, &indices);
        let terms = self.converted((read, *kind), Kind::F64);
        match indices.is_empty() {
            true => terms,
            false => Expr::Reduce("sum", indices, terms.into()),
        }
    }
}

/// Whether a position is in an axis.
pub(super) fn is_inside(mut position: impl FnMut() -> Expr, size: &Size) -> Expr {
    let from = map(">=", [position(), Expr::Number(0.0)]);
    map(
        "&",
        [from, map("<", [position(), Expr::Size(size.clone())])],
    )
}

fn ids(tensors: &[Tensor]) -> Vec<Id> {
    tensors.iter().map(|(id, _)| *id).collect()
}
