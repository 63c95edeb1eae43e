//! Drops the operations that a default argument or a generic element type leaves without effect, such
//! as `x * 1` and the conjugate of a real number.
//!
//! Each identity holds at every special value, so this changes no result.

use eingraph_ir::{Function, Number, Reducer};

use crate::compile::index_map::IndexMap;
use crate::compile::term::{Inputs, Kind, Program, Term, TermId};
use crate::place::Workers;

enum Simpler {
    Operand(usize),
    Zeros,
    /// All operands repeat one element, so the result is computed once and repeated.
    Scalar,
}

pub(crate) fn simplify(program: Program) -> Program {
    let shows_sign = shows_sign_of_zero(&program);
    let is_simpler =
        |(term, &shows): (&Term, &bool)| simpler(&program, term, &term.inputs, shows).is_some();
    if !program.terms.iter().zip(&shows_sign).any(is_simpler) {
        return program;
    }
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        match simpler(new, term, inputs, shows_sign[id]) {
            None => new.keep(term, inputs),
            Some(Simpler::Operand(position)) => inputs[position],
            Some(Simpler::Zeros) => new.fill(Number::Int(0), term.dtype, &term.shape),
            Some(Simpler::Scalar) => {
                let scalars: Inputs = inputs.iter().map(|&x| new.base(x)).collect();
                let scalar = new.push(term.kind.clone(), &scalars, term.dtype, &[]);
                new.view(scalar, &term.shape, IndexMap(Vec::new()))
            }
        }
    })
}

fn simpler(program: &Program, term: &Term, inputs: &[TermId], shows_sign: bool) -> Option<Simpler> {
    use Function::{Add, Conj, Div, Im, Mul, Re, Sub};
    let Kind::Map(function) = term.kind else {
        return None;
    };
    // A term with a worker may be there to move a value.
    if program[inputs[0]].dtype.is_complex()
        || term.may_fault()
        || term.site.workers != Workers::Any
    {
        return None;
    }
    let base = |position: usize| &program[program.base(inputs[position])];
    let is = |position: usize, neutral: f64| match &base(position).kind {
        Kind::Constant(one) if one.values.len() == 1 => matches!(
            one.values.number(0),
            Some(Number::Float(own))
                if own == neutral && (own.to_bits() == neutral.to_bits() || !shows_sign)
        ),
        _ => false,
    };
    Some(match function {
        Re | Conj => Simpler::Operand(0),
        Im => Simpler::Zeros,
        Mul | Div if is(1, 1.0) => Simpler::Operand(0),
        Mul if is(0, 1.0) => Simpler::Operand(1),
        Add if is(1, -0.0) => Simpler::Operand(0),
        Add if is(0, -0.0) => Simpler::Operand(1),
        Sub if is(1, 0.0) => Simpler::Operand(0),
        _ if term.size() > 1 && (0..inputs.len()).all(|x| base(x).shape.is_empty()) => {
            Simpler::Scalar
        }
        _ => return None,
    })
}

/// For each term, whether a result may depend on the signs of its zeros. Those of attention's scores
/// reach only `exp` and comparisons, so a bias of 0 need not be added.
fn shows_sign_of_zero(program: &Program) -> Vec<bool> {
    use Function::{Add, Eq, Exp, Ge, Gt, Le, Lt, Mul, Ne, Select, Sub};
    let mut shows = vec![false; program.terms.len()];
    program.roots().for_each(|root| shows[root] = true);
    for (id, term) in program.terms.iter().enumerate().rev() {
        let passes_on = match term.kind {
            _ if term.dtype.is_complex() => true,
            Kind::Map(Exp | Eq | Ne | Lt | Le | Gt | Ge) => false,
            Kind::Map(Add | Sub | Mul | Select)
            | Kind::View(_)
            | Kind::Reshape
            | Kind::Reduce {
                reducer: Reducer::Max,
                ..
            } => shows[id],
            _ => true,
        };
        term.inputs
            .iter()
            .for_each(|&input| shows[input] |= passes_on);
    }
    shows
}
