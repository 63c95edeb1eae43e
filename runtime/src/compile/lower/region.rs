//! Writes a fused group as a region for the kernels.

use std::sync::Arc;

use eingraph_ir::{Number, Values};
use eingraph_kernels::{Region, RegionAxis, Spec, Store, Value};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::fuse::Group;
use super::placement::Placement;
use crate::compile::index_map::IndexMap;
use crate::compile::term::{Kind, Program, Term, TermId};
use crate::exec::faults::Faults;
use crate::exec::schedule::{Slot, Step, Work};
use crate::exec::summary::Summary;

/// A region that is yet to be told where its result goes.
#[derive(Default)]
pub(super) struct Body {
    pub(super) region: Region,
    inputs: SmallVec<[Slot; 4]>,
    faults: Faults,
    operations: Vec<&'static str>,
    result: usize,
}

impl Body {
    /// Every stored term that the group reads must have a placement.
    pub(super) fn new(program: &Program, group: &Group, placements: &[Option<Placement>]) -> Self {
        let mut writer = Writer {
            program,
            placements,
            body: Self::default(),
            members: HashMap::default(),
        };
        writer.body.region.axes.clone_from(&group.axes);
        for (id, map) in group.members.iter().rev() {
            writer.compute(*id, map);
        }
        writer.body
    }

    pub(super) fn copy(term: &Term, from: &Placement) -> Self {
        let load = Value::Load {
            input: 0,
            dtype: term.dtype,
            access: from.access(),
        };
        let mut body = Self::single(term, "copy", load);
        body.inputs.push(from.slot);
        body
    }

    pub(super) fn zeros(term: &Term) -> Self {
        let zero = Values::from_numbers(term.dtype, &[Number::Int(0)]);
        Self::single(term, "zeros", Value::Scalar(zero))
    }

    fn single(term: &Term, operation: &'static str, value: Value) -> Self {
        let axis = |&extent: &usize| RegionAxis {
            extent,
            reduced: false,
        };
        let mut body = Self::default();
        body.region.axes = term.shape.iter().map(axis).collect();
        body.operations.push(operation);
        body.push(value);
        body
    }

    /// The step that writes `term`, which is what this computes, to `output`.
    pub(super) fn store(self, term: &Term, output: &Placement) -> Step {
        let (mut region, rank) = (self.region, term.shape.len());
        let mut access = output.view(&IndexMap::identity(&term.shape), rank).access();
        access.strides.resize(region.axes.len(), 0);
        region.stores.push(Store {
            value: self.result,
            access,
            per_row: region.axes.len() > rank,
        });
        let is_reduction = |value: &Value| matches!(value, Value::Reduce { .. });
        if !region.values.iter().any(is_reduction) {
            region.axes.iter_mut().for_each(|axis| axis.reduced = false);
        }
        let points = region.axes.iter().map(|axis| axis.extent as f64).product();
        let summary = Summary::fused(term, self.operations, points);
        let work = Work::Draft(Spec::Region(region));
        Step {
            faults: self.faults,
            ..Step::new(work, self.inputs, output.slot, summary)
        }
    }

    fn push(&mut self, value: Value) -> usize {
        self.region.values.push(value);
        self.region.values.len() - 1
    }
}

struct Writer<'a> {
    program: &'a Program,
    placements: &'a [Option<Placement>],
    body: Body,
    /// The value of each member so far.
    members: HashMap<TermId, usize>,
}

impl Writer<'_> {
    /// Adds member `id`, which reads its inputs at `map`.
    fn compute(&mut self, id: TermId, map: &IndexMap) {
        let term = &self.program[id];
        let operands: Vec<usize> = term
            .inputs
            .iter()
            .map(|&input| self.read(input, map))
            .collect();
        let (name, value) = match term.kind {
            Kind::Map(function) => (
                function.name(),
                self.body.push(Value::Map { function, operands }),
            ),
            Kind::Cast => {
                let (to, operand) = (term.dtype, operands[0]);
                ("cast", self.body.push(Value::Cast { to, operand }))
            }
            Kind::Reduce { reducer, .. } => {
                let operand = operands[0];
                (
                    reducer.name(),
                    self.body.push(Value::Reduce { reducer, operand }),
                )
            }
            Kind::Iota => ("arange", self.read(id, map)),
            Kind::Copy => ("copy", operands[0]),
            _ => unreachable!("only elementwise terms and reductions join groups"),
        };
        if let (Kind::Map(function), true) = (&term.kind, term.may_fault()) {
            self.body
                .faults
                .functions
                .push((value, *function, Arc::clone(&term.name)));
        }
        self.members.insert(id, value);
        self.body.operations.push(name);
        self.body.result = value;
    }

    /// The value of term `id` at `map`.
    fn read(&mut self, id: TermId, map: &IndexMap) -> usize {
        if let Some(&value) = self.members.get(&id) {
            return value;
        }
        let (term, rank) = (&self.program[id], self.body.region.axes.len());
        let value = match &term.kind {
            // A view is never of a view, so this goes one level deep.
            Kind::View(view) => return self.read(term.inputs[0], &map.then(view)),
            Kind::Constant(one) if one.values.len() == 1 => Value::Scalar(one.values.clone()),
            Kind::Carried => Value::Overwritten { dtype: term.dtype },
            Kind::Iota => {
                let positions = Placement::contiguous(Slot::Constant(0), &term.shape);
                Value::Index {
                    dtype: term.dtype,
                    access: positions.view(map, rank).access(),
                }
            }
            _ => {
                let placement = self.placements[id].as_ref();
                let placement = placement.expect("a term outside the group is stored");
                let inputs = &mut self.body.inputs;
                let input = inputs.iter().position(|&slot| slot == placement.slot);
                Value::Load {
                    input: input.unwrap_or_else(|| {
                        inputs.push(placement.slot);
                        inputs.len() - 1
                    }),
                    dtype: term.dtype,
                    access: placement.view(map, rank).access(),
                }
            }
        };
        let shared = self
            .body
            .region
            .values
            .iter()
            .position(|other| *other == value);
        shared.unwrap_or_else(|| self.body.push(value))
    }
}
