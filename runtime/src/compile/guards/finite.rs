//! The rules of `check_finite`, which mark each NaN that an op makes from finite operands.
//!
//! An infinity that an op makes, or that is written as a literal, gets a harmless mark, and a NaN
//! that comes of it counts too. What is fed has no mark, so nothing that follows from it is an error.

use std::sync::Arc;

use eingraph_ir::{Combine, DType, Function, Number};
use eingraph_kernels::Transfer;
use num_complex::{Complex32, Complex64};

use super::causes::{Causes, DETAILS, decode, encode};
use super::demand::Chooses;
use super::marks::{CLEAN, HARMLESS};
use super::walk::{Rules, Scope, rewrite};
use crate::compile::index_map::IndexMap;
use crate::compile::term::{Inputs, Kind, Program, Shape, Term, TermId, size};
use crate::error::Error;
use crate::kernel::KernelCall;

/// The most terms below one `if` whose operands are kept in memory for the error.
const MAX_WITNESSES: usize = 32;

pub(crate) fn check(program: &Program) -> Program {
    let mut finite = Finite(Causes::new());
    let program = rewrite(&mut finite, program);
    finite.0.finish();
    program
}

struct Finite(Causes<Origin>);

/// A term that may make a NaN or an infinity. The detail of its code counts its elements in C order,
/// and goes on counting through the steps of its loop.
struct Origin {
    tensor: Arc<str>,
    op: Box<str>,
    shape: Shape,
    is_in_loop: bool,
}

/// What an error can say of an origin's operands. Each term has the origin's shape.
#[derive(Clone)]
struct Witness {
    origin: usize,
    operands: Inputs,
    /// The mark that spreads from them.
    mark: Option<TermId>,
}

struct State {
    /// Whether the mark of each old term may hold a NaN that no step has checked for.
    is_unchecked: Vec<bool>,
    witnesses: Vec<Option<Witness>>,
}

fn is_continuous(dtype: DType) -> bool {
    dtype != DType::Bool && !dtype.is_integer()
}

impl Rules for Finite {
    type State = State;

    /// A gradient may compute slopes that it never reads.
    const CHOOSES: Chooses = Chooses {
        moves: |term| term.is_derived && matches!(term.kind, Kind::View(_) | Kind::Gather(_)),
        empty_rows: true,
    };

    fn stays_marked(dtype: DType) -> bool {
        is_continuous(dtype)
    }

    fn start(scope: &Scope<'_>) -> State {
        State {
            is_unchecked: vec![false; scope.old.terms.len()],
            witnesses: vec![None; scope.old.terms.len()],
        }
    }

    fn term(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let term = &scope.old[id];
        scope.keep(id, &scope.inputs(id));
        state.is_unchecked[id] = term.inputs.iter().any(|&input| state.is_unchecked[input]);
        let is_infinite = |x| matches!(x, Number::Float(x) if x.is_infinite());
        if matches!(term.kind, Kind::Constant(_)) && scope.old.scalar(id).is_some_and(is_infinite) {
            let code = HARMLESS + self.origin(scope, id, "constant");
            scope.marks[id] = Some(scope.new.fill(Number::Int(code), DType::I64, &term.shape));
        } else if let Some(op) = arithmetic(scope, id) {
            state.witnesses[id] = Some(self.mark(scope, id, op));
            state.is_unchecked[id] = true;
        } else if !is_continuous(term.dtype) && !has_results(term) {
            let mark = scope.marks[id].filter(|_| state.is_unchecked[id]);
            scope.marks[id] = mark.map(|mark| {
                let is_fatal = scope.new.is_fatal(mark);
                scope.new.mark_where(is_fatal, mark)
            });
        }
    }

    fn after(&mut self, scope: &mut Scope<'_>, state: &mut State, id: TermId) {
        let Some(mark) = scope.marks[id] else { return };
        state.is_unchecked[id] |= matches!(scope.old[id].kind, Kind::Feed(_) | Kind::Final);
        if !scope.is_total[id] || !std::mem::take(&mut state.is_unchecked[id]) {
            return;
        }
        let (mut below, mut visited) = (vec![id], 0);
        while let Some(&term) = below.get(visited).filter(|_| visited < MAX_WITNESSES) {
            for &input in &scope.old[term].inputs {
                below.extend(
                    (state.is_unchecked[input] && !below.contains(&input)).then_some(input),
                );
            }
            visited += 1;
        }
        // From here on, a witness's terms are positions among the inputs of the check.
        let (mut witnesses, mut evidence) = (Vec::new(), Vec::new());
        for mut witness in below[..visited]
            .iter()
            .filter_map(|&x| state.witnesses[x].clone())
        {
            for term in witness.operands.iter_mut().chain(&mut witness.mark) {
                evidence.push(*term);
                *term = evidence.len();
            }
            witnesses.push(witness);
        }
        let code = scope.new.join_all(mark, &[]);
        self.0.check(
            &mut scope.new,
            code,
            &evidence,
            move |origins, code, call| explain(origins, code, &witnesses, call),
        );
    }
}

fn has_results(term: &Term) -> bool {
    matches!(&term.kind, Kind::Opaque(opaque) if !opaque.results.is_empty())
}

/// The name of the term's op, if it computes floats and does not only move them.
fn arithmetic<'a>(scope: &Scope<'a>, id: TermId) -> Option<&'a str> {
    let (old, term) = (scope.old, &scope.old[id]);
    is_continuous(term.dtype).then_some(())?;
    let is_compared = |x: TermId| matches!(old[x].kind, Kind::Map(Function::Eq | Function::Ne));
    match &term.kind {
        Kind::Map(Function::Select) => None,
        // This is how `isfinite` and `isinf` are spelt.
        Kind::Map(Function::Sub)
            if term.inputs[0] == term.inputs[1] && scope.reader[id].is_some_and(is_compared) =>
        {
            None
        }
        Kind::Map(function) => Some(function.spelling()),
        Kind::Cast => is_continuous(old[term.inputs[0]].dtype).then_some("cast"),
        Kind::Reduce { reducer, .. } => Some(reducer.name()),
        Kind::Network(_) => Some("contract"),
        Kind::Scatter(at) => {
            (at.transfer != Transfer::Scatter(Combine::Replace)).then(|| at.transfer.name())
        }
        Kind::Opaque(opaque) => Some(opaque.code.name()),
        Kind::Result(_) => match &old[term.inputs[0]].kind {
            Kind::Opaque(opaque) => Some(opaque.code.name()),
            _ => None,
        },
        _ => None,
    }
}

impl Finite {
    fn origin(&mut self, scope: &Scope<'_>, id: TermId, op: &str) -> i64 {
        self.0.add(Origin {
            tensor: Arc::clone(&scope.old[id].name),
            op: op.into(),
            shape: scope.old[id].shape.clone(),
            is_in_loop: scope.step.is_some(),
        })
    }

    /// Adds to the mark of a term what its own op makes.
    fn mark(&mut self, scope: &mut Scope<'_>, id: TermId, op: &str) -> Witness {
        let (term, out, first) = (&scope.old[id], scope.ids[id], self.origin(scope, id, op));
        let (new, shape) = (&mut scope.new, &term.shape);
        let strides = crate::array::contiguous_strides(shape);
        let flat = IndexMap::identity(shape).combine(0, strides.into_iter().enumerate());
        let mut detail = new.tabulate(&flat, shape);
        if let Some(step) = scope.step {
            let step = new.apply_to(Function::Minimum, step, last_step(shape));
            let before = new.apply_to(Function::Mul, step, size(shape) as i64);
            let before = new.broadcast(before, shape);
            detail = new.apply(Function::Add, &[detail, before]);
        }
        let nan = encode(new, first, detail);
        let infinity = new.apply_to(Function::Add, nan, HARMLESS);

        let [from_nan, from_non_finite] =
            [is_nan, is_not_finite].map(|test| of_operands(new, out, test));
        let (clean, mut given) = (new.clean(DType::I64, shape), scope.marks[id]);
        let [makes_nan, makes_non_finite] = [is_nan, is_not_finite].map(|test| test(new, out));
        // Which operands an element of such a result comes from is not known.
        if matches!(term.kind, Kind::Result(_)) {
            given = given.map(|mark| new.mark_where(makes_non_finite, mark));
        }
        let incoming = given.unwrap_or(clean);
        let is_unmarked = new.apply_to(Function::Eq, incoming, CLEAN);
        let from_feed = new.apply(Function::And, &[from_non_finite, is_unmarked]);
        let is_excused = new.apply(Function::Or, &[from_nan, from_feed]);
        let nan = new.select(is_excused, clean, nan);
        let infinity = new.select(from_non_finite, incoming, infinity);
        let own = new.mark_where(makes_non_finite, infinity);
        let own = new.select(makes_nan, nan, own);
        let is_fatal = new.is_fatal(incoming);
        scope.marks[id] = Some(new.select(is_fatal, incoming, own));
        Witness {
            origin: decode(first).0,
            operands: match term.kind {
                Kind::Map(_) => scope.inputs(id),
                _ => Inputs::new(),
            },
            mark: given,
        }
    }
}

/// The last step that the codes of a term tell apart from those after it.
fn last_step(shape: &[usize]) -> i64 {
    (DETAILS / size(shape) as i64 - 1).max(0)
}

fn is_nan(new: &mut Program, x: TermId) -> TermId {
    new.apply(Function::Ne, &[x, x])
}

fn is_not_finite(new: &mut Program, x: TermId) -> TermId {
    let zero_or_nan = new.apply(Function::Sub, &[x, x]);
    is_nan(new, zero_or_nan)
}

/// Whether `test` holds for any of the operands that each element of a new term is computed from.
fn of_operands(new: &mut Program, id: TermId, test: fn(&mut Program, TermId) -> TermId) -> TermId {
    let term = new[id].clone();
    let marks = term.inputs.iter().map(|&input| match new[input].kind {
        _ if has_results(&new[input]) => Some(of_operands(new, input, test)),
        _ if !is_continuous(new[input].dtype) => None,
        // Nothing but its scatter may read it.
        Kind::Copy => Some(test(new, new[input].inputs[0])),
        _ => Some(test(new, input)),
    });
    let marks: Vec<_> = marks.collect();
    (new.spread(id, &marks)).unwrap_or_else(|| new.clean(DType::Bool, &term.shape))
}

fn explain(origins: &[Origin], code: i64, witnesses: &[Witness], call: &KernelCall<'_>) -> Error {
    let (number, detail) = decode(code);
    let (origin, mut rest) = (&origins[number], detail as usize);
    let mut position = vec![0; origin.shape.len()];
    for (at, &extent) in position.iter_mut().zip(&origin.shape).rev() {
        (*at, rest) = (rest % extent, rest / extent);
    }
    let witness = witnesses.iter().find(|witness| witness.origin == number);
    let operands = witness.iter().flat_map(|witness| &witness.operands);
    let infinity = witness.and_then(|witness| {
        let code = call.input::<i64>(witness.mark?).ok()?[&position[..]];
        (HARMLESS..CLEAN)
            .contains(&code)
            .then(|| (*origins[decode(code).0].tensor).into())
    });
    Error::Nan {
        tensor: origin.tensor.to_string(),
        op: origin.op.clone(),
        operands: operands
            .filter_map(|&input| element(call, input, &position))
            .collect(),
        position,
        step: (origin.is_in_loop && (rest as i64) < last_step(&origin.shape)).then_some(rest),
        infinity,
    }
}

fn element(call: &KernelCall<'_>, input: usize, at: &[usize]) -> Option<String> {
    let real = || call.input::<f32>(input).map(|x| format!("{:?}", x[at]));
    let real = real().or_else(|_| call.input::<f64>(input).map(|x| format!("{:?}", x[at])));
    let any = real.or_else(|_| call.input::<Complex32>(input).map(|x| x[at].to_string()));
    any.or_else(|_| call.input::<Complex64>(input).map(|x| x[at].to_string()))
        .ok()
}
