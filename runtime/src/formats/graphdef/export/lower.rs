//! Which TensorFlow ops compute each primitive.

use eingraph_ir::{DType, Extent, Function, Number, Op, Routine, Running, Values};

use super::source::{Source, argument};
use super::writer::{Value, Writer};
use crate::formats::graphdef::proto::{Attr, Shape};
use crate::graph::Entry;

impl<'a> Source<'a> {
    /// A writer with the entry's helpers, and last the node that describes it.
    pub(super) fn lower(&'a self, entry: &'a Entry) -> Writer<'a> {
        // This comes first, so that nested bodies are followed with little on the stack.
        let bodies = self.described_bodies(entry);
        let mut writer = Writer::new(self, entry);
        let value = writer.lower(&self.values(&entry.node.inputs));
        let def = writer.name_result(value, entry.control.iter().map(|&id| self.control(id)));
        (self.shared.describer).describe(entry, self.inputs(entry), bodies, def);
        writer
    }
}

impl Writer<'_> {
    /// Writes the ops that compute the current entry from `operands`. `None` is a group.
    pub(super) fn lower(&mut self, operands: &[Value]) -> Option<Value> {
        let entry = self.entry;
        let (dtype, shape) = (entry.dtype(), &entry.node.ty.shape[..]);
        Some(match &entry.node.op {
            Op::Input(_) if self.source.extras.is_some() => argument(entry.id.0, dtype, shape),
            Op::Input(_) => self.placeholder(dtype, shape),
            Op::Constant { values, .. } => self.constant(shape, values),
            Op::Literal { numbers, .. } => {
                self.constant(shape, &Values::from_numbers(dtype, numbers))
            }
            Op::Size { extent, .. } => {
                let size = self.extent(extent);
                self.cast(&size, dtype)
            }
            Op::Iota { extent, .. } => {
                let positions = self.range(extent);
                self.cast(&positions, dtype)
            }
            Op::Map(function) if function.may_fault(dtype) && self.is_guarded() => {
                let test = if function.divides() {
                    Function::Eq
                } else {
                    Function::Lt
                };
                let fails = self.with_number(test, &operands[1], Number::Int(0));
                let harmless = self.replace(&fails, Number::Int(1), operands[1].clone());
                self.function(*function, &[operands[0].clone(), harmless])
            }
            Op::Map(function) => self.function(*function, operands),
            Op::Cast(_) => self.cast(&operands[0], dtype),
            Op::Reduce { reducer, axes } => self.reduce(*reducer, &operands[0], axes),
            Op::Routine { routine, .. } => self.routine(*routine, operands),
            Op::Contract {
                operands: labels,
                output,
                order,
            } => self.contract(operands, labels, output, order),
            Op::View { subscripts, .. } => self.view(&operands[0], shape, subscripts),
            Op::Reshape(_) => self.reshape(&operands[0], shape),
            Op::Concat { axis } => self.concat(operands, *axis, shape),
            Op::Ensure(_) if entry.has_default => {
                let value = self.untyped("PlaceholderWithDefault", &[&operands[0]], dtype, shape);
                self.set_type("dtype", dtype);
                self.set("shape", Attr::Shape(Shape::of(shape)));
                value
            }
            Op::Ensure(_) => self.ensure(&operands[0], shape),
            Op::StopGradient => self.typed("StopGradient", &[&operands[0]], dtype, shape),
            Op::Gather(positions) => self.gather(&operands[0], positions, &operands[1..]),
            Op::Scatter { positions, combine } => self.scatter(
                [&operands[0], &operands[1]],
                positions,
                &operands[2..],
                *combine,
            ),
            Op::Uniform { stream, .. } => self.uniform(&operands[0], *stream),
            Op::Call(_) | Op::Loop { .. } | Op::Branch { .. } | Op::Extern(_) => Value {
                name: self.with_results(operands),
                ..self.source.value(entry.id)
            },
            Op::Result { position, .. } => {
                let of = &self.source.entry(entry.node.inputs[0]).node.op;
                let output = position + usize::from(matches!(of, Op::Loop { .. }));
                Value {
                    name: format!("{}:{output}", operands[0].name),
                    ..self.source.value(entry.id)
                }
            }
            Op::Variable(_) => self.variable(),
            Op::Read => self.read(),
            Op::Assign => self.assign(&operands[1]),
            Op::IsSet => self.is_set(),
            Op::Group => return None,
        })
    }

    /// One that TensorFlow has no op for here gets an op that only this crate reads.
    fn routine(&mut self, routine: Routine, operands: &[Value]) -> Value {
        let (dtype, shape) = (self.entry.dtype(), &self.entry.node.ty.shape[..]);
        #[allow(unreachable_patterns, reason = "so far each has an op")]
        match routine {
            Routine::Scan { running, axis } => {
                let op = match running {
                    Running::Sum => "Cumsum",
                    Running::Prod => "Cumprod",
                };
                let axis = self.axis(axis);
                self.typed(op, &[&operands[0], &axis], dtype, shape)
            }
            _ => self.untyped("EingraphRoutine", &Vec::from_iter(operands), dtype, shape),
        }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.source.is_guarded[self.entry.id.0]
    }

    pub(super) fn placeholder(&mut self, dtype: DType, shape: &[Extent]) -> Value {
        let value = self.untyped("Placeholder", &[], dtype, shape);
        self.set_type("dtype", dtype);
        self.set("shape", Attr::Shape(Shape::of(shape)));
        value
    }
}
