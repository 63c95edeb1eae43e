//! Calls: of functions that are drawn with the program, and of those with a rule for their gradient.

use super::program::{Function, Kind, Type, Value};
use super::{Generator, MAX_CALLS};

impl Generator {
    /// The tests' stand-in for rustc links only so many functions, and none to another.
    pub(super) fn may_call(&self) -> bool {
        self.calls < MAX_CALLS && !self.in_function
    }

    pub(super) fn call(&mut self) -> (Value, Type) {
        let known = self.program.functions.len();
        let (function, argument) = if known > 0 && !self.in_function && self.rng.bool() {
            self.note("function called again");
            let function = self.rng.usize(..known);
            let Type { kind, shape } = self.program.functions[function].parameters[0].1.clone();
            self.depth += 1;
            let argument = self.operand(kind, shape);
            self.depth -= 1;
            (function, argument)
        } else if self.may_call() {
            let (argument, ty) = self.subject(0);
            self.draw_function(ty);
            (known, argument)
        } else {
            return self.formula();
        };
        let times = self.rng.usize(1..=3);
        if times > 1 {
            self.note("function called again");
        }
        let Function {
            parameters,
            recomputes,
            ..
        } = &self.program.functions[function];
        let (ty, recomputes) = (parameters[0].1.clone(), *recomputes);
        self.note(if recomputes { "recompute" } else { "function" });
        (Value::Call(function, argument, times), ty)
    }

    fn draw_function(&mut self, ty: Type) {
        let (first, sources) = ((self.id(), ty), self.program.sources.len());
        let outside = std::mem::replace(&mut self.known, vec![first.clone()]);
        let counters = std::mem::take(&mut self.counters);
        (self.depth, self.calls, self.in_function) = (self.depth + 1, self.calls + 1, true);
        let body = self.body(std::slice::from_ref(&first), 3);
        (self.depth, self.in_function) = (self.depth - 1, false);
        (self.known, self.counters) = (outside, counters);
        let others = self.program.sources[sources..].iter();
        let others = others.map(|(id, ty, _)| (*id, ty.clone()));
        let function = Function {
            parameters: [first].into_iter().chain(others).collect(),
            body,
            recomputes: self.rng.bool(),
        };
        self.program.functions.push(function);
    }

    pub(super) fn custom(&mut self) -> (Value, Type) {
        if !self.may_call() {
            return self.formula();
        }
        let is_vector = |ty: &Type| ty.kind == Kind::F64 && ty.shape.len() == 1;
        let (x, ty) = self.earlier(is_vector).unwrap_or_else(|| {
            let (kind, shape) = (Kind::F64, vec![self.size_beside(&[])]);
            let ty = Type { kind, shape };
            (self.source(ty.clone()), ty)
        });
        let (construct, name) = self.pick(&[("gradient rule", "wave"), ("kernel", "cube")]);
        self.note(construct);
        self.calls += 1;
        (Value::Custom(name, x), ty)
    }
}
