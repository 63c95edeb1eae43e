//! An `if` whose side would fail where it is not chosen.

use super::Generator;
use super::control::is_inside;
use super::elementwise::map;
use super::indexed::empty_frame;
use super::program::{Expr, INTEGER, NUMBER, Source, Spelling, Subscript, Type, Value};

impl Generator {
    pub(super) fn guarded(&mut self) -> (Value, Type) {
        let (id, ty) = self.subject(1);
        if !ty.kind.is(NUMBER) {
            return self.formula();
        }
        let choice =
            |test, side: Expr| map("if", [test, Expr::Guarded(side.into()), Expr::Number(2.0)]);
        if ty.kind.is(INTEGER) && self.rng.bool() {
            self.note("guarded division");
            let divisor = self.add_source(ty.kind, ty.shape.clone(), Source::Input(-1..3));
            let test = map("!=", [Expr::Whole(divisor), Expr::Number(0.0)]);
            let divide = self.pick(&["/", "%", "floor_divide", "remainder"]);
            let side = map(divide, [Expr::Whole(id), Expr::Whole(divisor)]);
            return (Value::Formula(choice(test, side)), ty);
        }
        let (size, mut frame) = (&ty.shape[0], empty_frame());
        let (test, position) = if self.rng.bool() {
            self.note("guarded window");
            let index = self.stated(size.clone(), &mut frame);
            let (operator, by) = self.pick(&[("-", 1.0), ("-", 2.0), ("+", 1.0)]);
            let position = || map(operator, [Expr::Index(index), Expr::Number(by)]);
            (is_inside(position, size), position())
        } else {
            self.note("guarded gather");
            let (kind, count) = (self.pick(INTEGER), self.size_beside(&ty.shape[1..]));
            let index = self.fresh(&count, &mut frame);
            let range = Source::Input(-2..self.value(size) + 2);
            let positions = self.add_source(kind, vec![count], range);
            let mut position = || self.read(positions, &[index]);
            (is_inside(&mut position, size), position())
        };
        let mut subscripts = vec![Subscript::Gather(position)];
        for (axis, size) in ty.shape.iter().enumerate().skip(1) {
            let index = self.fresh(size, &mut frame);
            subscripts.push(self.bare(index, id, axis));
        }
        let value = (choice(test, Expr::Read(id, subscripts)), ty.kind);
        self.with_left(value, frame.all().to_vec(), Spelling::Plain)
    }
}
