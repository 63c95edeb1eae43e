//! Counts what the programs reached, so that a generator which has gone narrow fails the test.

use std::collections::BTreeSet;
use std::fmt;

use crate::agreement::Outcome;
use crate::generator::program::{ANY, FUNCTIONS, Program, REDUCERS};

/// What must occur in a program that ran, beside each function, reducer and element type.
const CONSTRUCTS: &str = "input, list, var, zeros, ones, arange, eye, as, broadcast, \
    index notation, shorthand, ..., stated extent, diagonal, split, merge, fixed position, slice, \
    reversed, stencil, sliding window, gather, computed position, several indices reduced, \
    reducer as an operand, \
    index only on the left, index only in a reducer, index as a value, dimension as a value, \
    @, einsum, implicit output, pinned order, tensordot, reshape, -1 in a shape, transpose, concat, \
    stack, pad, call, scatter =, scatter +=, scatter -=, scatter *=, scatter |=, loop, nested loop, \
    counter as a value, counter as a position, literal 0, literal 1, literal extent, symbolic 0, \
    symbolic 1, dimension, compound extent, guarded division, grad, jvp, vjp, jacobian, hessian";

/// What must also be in the last statement of a program whose slopes were compared.
const DIFFERENTIATED: &str = "range of extents, range of inputs, range of a counter, while, `loop`, \
    break, continue, nested loop, if statement, if with statements, else if, guarded side, \
    guarded window, guarded gather, function, function called again, recompute, gradient rule, kernel";

/// What must be refused, or fail its run, in some program.
const MISTAKES: &str = "an operand's extent, an operand's rank, an operand's element type, \
    a random operand, a random function, a random reducer, a number, a subscript too many, \
    a position, a stated extent, a split, a window, a gathered position, an axis, an equation, \
    a new shape, a width, an argument's rank, a carried value";

#[derive(Default)]
pub struct Coverage {
    ran: usize,
    /// Those of them whose mistake was harmless.
    harmless: usize,
    refused: usize,
    failed: usize,
    elements: usize,
    compared: usize,
    limited: usize,
    differentiated: usize,
    with_slopes: usize,
    seen: BTreeSet<String>,
}

impl Coverage {
    pub fn add(&mut self, program: &Program, outcome: &Outcome) {
        match outcome {
            Outcome::Refused => self.refused += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::Ran {
                elements,
                compared,
                limited,
                has_slopes,
            } => {
                if let Some(derivatives) = &program.derivatives {
                    let through = derivatives.through.iter().filter(|_| *has_slopes);
                    self.seen
                        .extend(through.map(|name| format!("slopes through {name}")));
                    self.differentiated += 1;
                    self.with_slopes += usize::from(*has_slopes);
                }
                self.limited += limited;
                self.ran += 1;
                self.elements += elements;
                self.compared += compared;
                if program.mistake.is_some() {
                    self.harmless += 1;
                    return;
                }
                let kinds = program.results.iter().map(|(_, ty)| ty.kind.to_string());
                self.seen.extend(kinds);
                self.seen
                    .extend(program.constructs.iter().map(|&name| name.into()));
                return;
            }
        }
        self.seen.extend(program.mistake.map(String::from));
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        let functions = FUNCTIONS.iter().flat_map(|row| row.0);
        let named = functions
            .chain(REDUCERS.iter().flat_map(|row| row.0))
            .copied();
        let listed = CONSTRUCTS.split(", ").chain(MISTAKES.split(", "));
        let wanted = named.chain(listed).map(String::from);
        let through = DIFFERENTIATED.split(", ");
        let wanted = wanted.chain(through.map(|name| format!("slopes through {name}")));
        let wanted = wanted.chain(ANY.iter().map(ToString::to_string));
        let missing = Vec::from_iter(wanted.filter(|name| !self.seen.contains(name)));
        assert!(missing.is_empty(), "no program has {missing:?}");

        let all = self.ran + self.refused + self.failed;
        assert!(self.ran * 2 > all && self.refused * 6 > all, "{self}");
        assert!(
            self.failed * 200 > all && self.harmless * 50 > all,
            "{self}"
        );
        assert!(self.with_slopes * 2 > self.differentiated, "{self}");
        assert!(self.limited * 10 > all, "{self}");
        assert!(self.compared * 10 > self.elements * 9, "{self}");
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            ran,
            harmless,
            refused,
            failed,
            elements,
            compared,
            limited,
            differentiated,
            with_slopes,
            ..
        } = self;
        write!(
            f,
            "{ran} programs ran ({harmless} with a harmless mistake), {refused} were refused and \
             {failed} failed their runs; {compared} of {elements} elements were compared, and \
             {limited} runs were cut to fit a memory limit; {with_slopes} of {differentiated} programs \
             with derivatives had slopes to compare"
        )
    }
}
