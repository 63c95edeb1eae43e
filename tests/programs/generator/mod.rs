//! Draws a whole program from a seed. It uses nothing of eingraph, so a build script can run it.
//!
//! The generator keeps its own account of each tensor's type, and picks operands that fit. In a
//! program that is to have a mistake, one choice in the last statement [slips](Generator::slips).

pub mod block;
mod control;
mod derivatives;
mod elementwise;
mod functions;
mod guards;
mod indexed;
pub mod program;
mod whole;

use fastrand::Rng;

use self::program::{
    ANY, Expr, FIELD, Id, Kind, NUMBER, Program, Size, Source, Statement, Type, Value,
};

/// The most axes in a tensor, and the most indices that are in use at once.
const MAX_RANK: usize = 5;

/// How deep loops and branches nest.
const MAX_DEPTH: usize = 2;

/// The most functions, and calls of `gram`, in a program.
pub const MAX_CALLS: usize = 4;

/// Extents that the values of a program are drawn from, and the most points in one operation.
const SMALL: (&[i64], i64) = (&[0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 6, 9, 17], 400);
const TINY: (&[i64], i64) = (&[1, 2, 2, 2, 3, 3, 3, 4], 24);
const MEDIUM: (&[i64], i64) = (&[1, 2, 3, 8, 15, 16, 33, 64, 70], 5000);
const LARGE: (&[i64], i64) = (&[2, 3, 40, 130, 257, 300], 100_000);

impl Program {
    /// A third of the seeds give a program with a mistake, and a ninth one that takes derivatives.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (is_mistaken, is_smooth) = (seed % 3 == 2, seed % 9 == 1);
        let (extents, max_points) = match rng.u8(..100) {
            _ if is_smooth => TINY,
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
            depth: 0,
            in_function: false,
            is_smooth,
            may_slip: false,
        };
        if is_smooth {
            return generator.differentiated();
        }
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
    /// The variable of each `for` around the statement, and the end of its range.
    counters: Vec<(Id, i64)>,
    ids: usize,
    calls: usize,
    /// How many loops, branches and functions are around the statement.
    depth: usize,
    in_function: bool,
    /// Whether finite differences must be able to check its derivatives.
    is_smooth: bool,
    may_slip: bool,
}

impl Generator {
    fn finish(mut self, statements: Vec<Statement>) -> Program {
        let last = self.known.last().expect("a statement gives a tensor");
        self.program.results.push(last.clone());
        for _ in 0..self.rng.usize(1..4) * usize::from(!self.is_smooth) {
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

    /// One of these element types.
    fn kind(&mut self, kinds: &[Kind]) -> Kind {
        match self.is_smooth {
            true => Kind::F64,
            false => self.pick(kinds),
        }
    }

    fn note(&mut self, construct: &'static str) {
        self.program.constructs.insert(construct);
    }

    /// Whether to make this mistake here.
    fn slips(&mut self, mistake: &'static str) -> bool {
        let slips = self.may_slip && self.depth == 0 && self.one_in(8);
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
        let odds = if self.is_smooth { 16 } else { 4 };
        fitting.find(|_| self.rng.u8(..odds) > 0).cloned()
    }

    /// What a statement starts from: a tensor with at least `rank` axes.
    fn subject(&mut self, rank: usize) -> Tensor {
        let is_smooth = self.is_smooth;
        let suits = |ty: &Type| ty.shape.len() >= rank && (!is_smooth || ty.kind == Kind::F64);
        if let Some(tensor) = self.earlier(suits) {
            return tensor;
        }
        let (kind, mut shape) = (self.kind(&[ANY, FIELD].concat()), Vec::new());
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
        let (value, ty) = match self.rng.u8(..24) {
            0 | 1 => {
                let subject = self.subject(1);
                return self.scatter(subject);
            }
            2 if self.depth < MAX_DEPTH => return self.repeat(),
            3..=5 => self.formula(),
            6..=11 => self.indexed(),
            12 => self.shorthand(),
            20 if self.depth < MAX_DEPTH => return self.branch(),
            21 => self.guarded(),
            22 => self.call(),
            23 => self.custom(),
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

    /// A formula of tensor `id` that has its type.
    fn update(&mut self, id: Id, ty: &Type) -> Statement {
        let mut frame = elementwise::Frame::of_shape(ty.shape.clone()).closed();
        let (expr, kind) = self.steps((Expr::Whole(id), ty.kind), &mut frame, 2);
        let expr = self.converted((expr, kind), ty.kind);
        self.define(Value::Formula(expr), ty.clone())
    }
}
