//! Draws a whole program from a seed. It uses nothing of eingraph, so a build script can run it.
//!
//! The generator keeps its own account of each tensor's type, and picks operands that fit. In a
//! program that is to have a mistake, one choice in the last statement [slips](Generator::slips).

pub mod block;
mod elementwise;
mod indexed;
pub mod program;
mod whole;

use fastrand::Rng;

use self::program::{
    ANY, Carried, Expr, FIELD, Id, Kind, NUMBER, Program, Size, Source, Statement, Type, Value,
};

/// The most axes in a tensor, and the most indices that are in use at once.
const MAX_RANK: usize = 5;

/// The most calls in a program.
pub const MAX_CALLS: usize = 4;

/// Extents that the values of a program are drawn from, and the most points in one operation.
const SMALL: (&[i64], i64) = (&[0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 6, 9, 17], 400);
const MEDIUM: (&[i64], i64) = (&[1, 2, 3, 8, 15, 16, 33, 64, 70], 5000);
const LARGE: (&[i64], i64) = (&[2, 3, 40, 130, 257, 300], 100_000);

impl Program {
    /// A third of the seeds give a program with a mistake.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let is_mistaken = seed % 3 == 2;
        let (extents, max_points) = match rng.u8(..100) {
            0 if !is_mistaken => LARGE,
            1..=8 if !is_mistaken => MEDIUM,
            _ => SMALL,
        };
        let dimensions = rng.usize(..=block::DIMENSIONS.len());
        let mut extent = || extents[rng.usize(..extents.len())];
        let program = Self {
            seed,
            dimensions: (0..dimensions).map(|_| extent()).collect(),
            ..Self::default()
        };
        let literals = (dimensions..4).map(|_| Size::Number(extent()));
        let mut generator = Generator {
            sizes: (0..dimensions)
                .map(Size::Dimension)
                .chain(literals)
                .collect(),
            rng,
            program,
            max_points,
            known: Vec::new(),
            indices: Vec::new(),
            counters: Vec::new(),
            ids: 0,
            calls: 0,
            may_slip: false,
        };
        let mut statements = Vec::new();
        for _ in 0..generator.rng.usize(1..if is_mistaken { 4 } else { 9 }) {
            statements.push(generator.statement());
        }
        generator.may_slip = is_mistaken;
        while generator.may_slip {
            statements.push(generator.statement());
        }
        generator.finish(statements)
    }
}

type Tensor = (Id, Type);

struct Generator {
    rng: Rng,
    program: Program,
    /// The extents that new axes take.
    sizes: Vec<Size>,
    max_points: i64,
    /// The tensors that a statement can name, oldest first.
    known: Vec<Tensor>,
    indices: Vec<indexed::Known>,
    /// The variable of each loop around the statement, and the end of its range.
    counters: Vec<(Id, i64)>,
    ids: usize,
    calls: usize,
    may_slip: bool,
}

impl Generator {
    fn finish(mut self, statements: Vec<Statement>) -> Program {
        let last = self.known.last().expect("a statement gives a tensor");
        self.program.results.push(last.clone());
        for _ in 0..self.rng.usize(1..4) {
            let is_source = |id: &Id| self.program.sources.iter().any(|(own, ..)| own == id);
            let made = self.known.iter().filter(|(id, _)| !is_source(id));
            let other = self.rng.choice(Vec::from_iter(made.cloned()));
            self.program.results.extend(other);
        }
        for dimension in (0..self.program.dimensions.len()).map(Size::Dimension) {
            let gives = |(_, ty, _): &(Id, Type, Source)| ty.shape.contains(&dimension);
            if !self.program.inputs().any(gives) {
                self.add_source(Kind::I32, vec![dimension], Source::Input(0..1));
            }
        }
        self.program.statements = statements;
        self.program
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn note(&mut self, construct: &'static str) {
        self.program.constructs.insert(construct);
    }

    /// Whether to make this mistake here.
    fn slips(&mut self, mistake: &'static str) -> bool {
        let slips = self.may_slip && self.counters.is_empty() && self.one_in(8);
        if slips {
            (self.may_slip, self.program.mistake) = (false, Some(mistake));
        }
        slips
    }

    fn id(&mut self) -> Id {
        self.ids += 1;
        self.ids - 1
    }

    fn value(&self, size: &Size) -> i64 {
        size.value(&self.program.dimensions, &|_, _| {
            unreachable!("a type is made of numbers and dimensions")
        })
    }

    /// An empty axis counts as 1, since reducing it leaves the others.
    fn points(&self, shape: &[Size]) -> i64 {
        shape.iter().map(|size| self.value(size).max(1)).product()
    }

    /// Whether an operation on `shape` can grow by this factor.
    fn has_room(&self, shape: &[Size], factor: i64) -> bool {
        self.points(shape) * factor <= self.max_points
    }

    /// An extent for one more axis beside `shape`.
    fn size_beside(&mut self, shape: &[Size]) -> Size {
        let sizes = self.sizes.iter();
        let fitting = sizes.filter(|size| self.has_room(shape, self.value(size)));
        let fitting = Vec::from_iter(fitting.cloned());
        self.rng.choice(fitting).unwrap_or(Size::Number(1))
    }

    fn add_source(&mut self, kind: Kind, shape: Vec<Size>, source: Source) -> Id {
        let id = self.id();
        self.program
            .sources
            .push((id, Type { kind, shape }, source));
        id
    }

    /// A new input, constant or variable.
    fn source(&mut self, Type { kind, shape }: Type) -> Id {
        let is_literal = shape.iter().all(|size| matches!(size, Size::Number(1..)));
        let points = self.points(&shape);
        let (construct, source) = match (self.rng.u8(..20), &shape[..]) {
            (way @ 0..5, _) if is_literal && points <= 12 => {
                let step = if kind.is(FIELD) { 0.5 } else { 1.0 };
                let values = (0..points).map(|_| f64::from(self.rng.i8(-3..4)) * step);
                match way {
                    0 | 1 => ("var", Source::Variable(values.collect())),
                    _ => ("list", Source::List(values.collect())),
                }
            }
            (5, _) => {
                let made = self.pick(&["zeros", "ones"]);
                (made, Source::Made(made))
            }
            (6 | 7, [_]) if kind.is(NUMBER) => ("arange", Source::Made("arange")),
            (6..10, [rows, columns]) if rows == columns => ("eye", Source::Made("eye")),
            _ => ("input", Source::Input(-6..7)),
        };
        self.note(construct);
        let id = self.add_source(kind, shape.clone(), source);
        self.known.insert(0, (id, Type { kind, shape }));
        id
    }

    /// An earlier tensor that passes `test`, most often a recent one.
    fn earlier(&mut self, test: impl Fn(&Type) -> bool) -> Option<Tensor> {
        let mut fitting = self.known.iter().rev().filter(|(_, ty)| test(ty));
        fitting.find(|_| self.rng.u8(..4) > 0).cloned()
    }

    /// What a statement starts from: a tensor with at least `rank` axes.
    fn subject(&mut self, rank: usize) -> Tensor {
        if let Some(tensor) = self.earlier(|ty| ty.shape.len() >= rank) {
            return tensor;
        }
        let (kind, mut shape) = (self.pick(&[ANY, FIELD].concat()), Vec::new());
        for _ in 0..self.rng.usize(rank.max(1)..=3) {
            shape.push(self.size_beside(&shape));
        }
        let ty = Type { kind, shape };
        (self.source(ty.clone()), ty)
    }

    /// A tensor of this type, old or new.
    fn operand(&mut self, mut kind: Kind, mut shape: Vec<Size>) -> Id {
        if !shape.is_empty() && self.slips("an operand's extent") {
            let axis = self.rng.usize(..shape.len());
            let others = [shape[axis].with('+', 1), 1.into(), self.size_beside(&[])];
            shape[axis] = self.pick(&others);
        } else if self.one_in(2) && self.slips("an operand's rank") {
            if self.one_in(2) || shape.pop().is_none() {
                shape.push(2.into());
            }
        } else if self.one_in(2) && self.slips("an operand's element type") {
            kind = self.pick(ANY);
        } else if self.one_in(2) && self.slips("a random operand") {
            return self.rng.choice(&self.known).expect("there is a subject").0;
        }
        let wanted = Type { kind, shape };
        match self.earlier(|ty| *ty == wanted) {
            Some((id, _)) if !self.one_in(3) => id,
            _ => self.source(wanted),
        }
    }

    fn statement(&mut self) -> Statement {
        let (value, ty) = match self.rng.u8(..20) {
            0 | 1 => {
                let subject = self.subject(1);
                return self.scatter(subject);
            }
            2 if self.counters.len() < 2 => return self.repeat(),
            3..=5 => self.formula(),
            6..=11 => self.indexed(),
            12 => self.shorthand(),
            _ => self.whole(),
        };
        self.define(value, ty)
    }

    fn define(&mut self, value: Value, ty: Type) -> Statement {
        for size in &ty.shape {
            self.note(match (size, self.value(size)) {
                (Size::Number(_), 0) => "literal 0",
                (Size::Number(_), 1) => "literal 1",
                (Size::Number(_), _) => "literal extent",
                (_, 0) => "symbolic 0",
                (_, 1) => "symbolic 1",
                (Size::Dimension(_), _) => "dimension",
                _ => "compound extent",
            });
        }
        let id = self.id();
        self.known.push((id, ty));
        Statement::Let(id, value)
    }

    fn repeat(&mut self) -> Statement {
        self.note(["loop", "nested loop"][self.counters.len()]);
        let count = Some(self.size_beside(&[])).filter(|size| self.value(size) <= 4);
        let count = count.unwrap_or_else(|| self.rng.i64(0..4).into());
        let (counter, start) = (self.id(), self.pick(&[0, 0, 1, 2]));
        let firsts = Vec::from_iter((0..self.rng.usize(1..=2)).map(|_| self.subject(0)));
        let own = Vec::from_iter(firsts.iter().map(|(_, ty)| (self.id(), ty.clone())));
        let outside = self.known.clone();
        self.known.extend(own.iter().cloned());
        self.counters.push((counter, start + self.value(&count)));
        let mut body = Vec::from_iter((0..self.rng.usize(..3)).map(|_| self.statement()));
        let mut carried = Vec::new();
        for ((first, _), (id, ty)) in firsts.iter().zip(&own) {
            let from = self.earlier(|other| other == ty).map_or(*id, |(id, _)| id);
            body.push(match self.one_in(3) && !ty.shape.is_empty() {
                true => self.scatter((from, ty.clone())),
                false => self.update(from, ty),
            });
            carried.push(Carried {
                id: *id,
                first: *first,
                next: self.known.last().expect("it was just made").0,
            });
        }
        self.counters.pop();
        if own.len() == 2 && own[0].1 == own[1].1 && self.one_in(2) {
            carried[0].next = own[1].0;
        }
        if self.slips("a carried value") {
            carried[0].next = self.rng.choice(&self.known).expect("it carries one").0;
        }
        self.known = [outside, own].concat();
        Statement::Loop {
            counter,
            start,
            count,
            carried,
            body,
        }
    }

    /// A formula of tensor `id` that has its type.
    fn update(&mut self, id: Id, ty: &Type) -> Statement {
        let mut frame = elementwise::Frame::of_shape(ty.shape.clone()).closed();
        let (expr, kind) = self.steps((Expr::Whole(id), ty.kind), &mut frame, 2);
        let expr = self.converted((expr, kind), ty.kind);
        self.define(Value::Formula(expr), ty.clone())
    }
}
