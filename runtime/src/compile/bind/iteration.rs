//! Binds a loop: its body becomes a program of its own, without the values that nothing wants and
//! the work that is the same at every step.

use std::collections::HashMap;
use std::sync::Arc;

use eingraph_ir::{Body, DType, Function, Number, Op, Trips};

use super::{Binder, Scope};
use crate::compile::loops::Iteration;
use crate::compile::term::{Inputs, Kind, Program, TermId, Unique, size};
use crate::error::Result;

/// Work leaves the loop if its result has no more elements than this, or than one of its operands.
/// A larger one would have to be stored, where inside it may fuse.
const MAX_EXPANSION: usize = 4096;

/// Where the term of a body's node is.
#[derive(Clone, Copy)]
enum Place {
    Outside(TermId),
    Inside(TermId),
}

impl Binder<'_> {
    /// The last value of each that is carried and wanted.
    pub(super) fn iterate(
        &self,
        outer: &mut Scope,
        body: &Body,
        trips: &Trips,
        inputs: &[TermId],
    ) -> Result<Vec<Option<TermId>>> {
        let Trips::Count(count) = trips else {
            todo!("the term of a while");
        };
        let Ok(count @ 1..) = usize::try_from(self.value(count)?) else {
            return Ok(inputs.iter().copied().map(Some).collect());
        };
        let is_live = live_nodes(body, self.wanted);
        let has_elements =
            |&value: &usize| is_live[value + 1] && outer.program[inputs[value]].kind != Kind::Empty;
        let carried: Vec<usize> = (0..body.results().len()).filter(has_elements).collect();
        let mut inner = Inner {
            scope: Scope::default(),
            inputs: Inputs::new(),
            imported: HashMap::new(),
        };

        inner.scope.program.name = Arc::clone(&body.nodes()[0].0);
        inner.scope.program.site.device = outer.program.site.device;
        let mut places = vec![Place::Inside(inner.scope.program.push(
            Kind::Feed(0),
            &[],
            DType::I64,
            &[],
        ))];
        places.extend(inputs.iter().copied().map(Place::Outside));
        for &value in &carried {
            inner.scope.program.name = Arc::clone(&body.nodes()[value + 1].0);
            places[value + 1] = Place::Inside(inner.feed(&outer.program, inputs[value]));
        }
        let mut wanted = vec![Vec::new(); body.nodes().len()];
        for ((_, node), &is_live) in body.nodes().iter().zip(&is_live) {
            if let (Op::Result { position, .. }, true) = (&node.op, is_live) {
                wanted[node.inputs[0].0].push(*position);
            }
        }
        let nodes = body.nodes().iter().zip(&is_live).zip(&wanted);
        for (((name, node), &is_live), wanted) in nodes.skip(body.inputs()) {
            let binder = Binder {
                name,
                node,
                wanted,
                ..*self
            };
            let place = is_live.then(|| binder.place(outer, &mut inner, &places));
            places.push(place.unwrap_or(Ok(places[0]))?);
        }
        for &value in &carried {
            let next = inner.read(&outer.program, places[body.results()[value].0]);
            inner.scope.program.results.push(next);
        }

        let (
            program,
            Inner {
                scope,
                inputs: mut operands,
                ..
            },
        ) = (&mut outer.program, inner);
        program.name = Arc::clone(self.name);
        for operand in &mut operands[..carried.len()] {
            *operand = program.copy(*operand);
        }
        let steps = Unique(Arc::new(Iteration {
            count,
            is_shared: false,
            body: scope.program,
        }));
        let steps = program.push(Kind::Iterate(steps), &operands, DType::Bool, &[]);
        let mut results = vec![None; body.results().len()];
        for (&value, &copy) in carried.iter().zip(&operands) {
            let (dtype, shape) = (program[copy].dtype, program[copy].shape.clone());
            results[value] = Some(program.push(Kind::Final, &[steps, copy], dtype, &shape));
        }
        Ok(results)
    }

    /// Binds a node of a body, outside the loop if it can be.
    fn place(&self, outer: &mut Scope, inner: &mut Inner, places: &[Place]) -> Result<Place> {
        let (shape, packs) = (self.shape()?, Arc::default());
        outer.program.name = Arc::clone(self.name);
        outer.program.check_size(&shape)?;
        let operands = self.node.inputs.iter().map(|input| places[input.0]);
        // A choice that an extent settles leaves the other side unread.
        if let (Op::Map(Function::Select), &[test, then, otherwise]) =
            (&self.node.op, &self.node.inputs[..])
            && let Place::Outside(test) = places[test.0]
            && let Some(truth) = settled(&outer.program, test)
            && let chosen @ Place::Inside(id) = places[if truth { then.0 } else { otherwise.0 }]
            && inner.scope.program[id].shape == shape
        {
            return Ok(chosen);
        }
        let outside = operands.clone().map(|place| match place {
            Place::Outside(id) => Some(id),
            Place::Inside(_) => None,
        });
        if let Some(inputs) = outside.collect::<Option<Inputs>>() {
            let sizes = inputs
                .iter()
                .map(|&input| outer.program[outer.program.base(input)].size());
            let is_free = matches!(
                self.node.op,
                Op::View { .. } | Op::Ensure(_) | Op::Loop { .. } | Op::Result { .. }
            ) || inputs.is_empty();
            if is_free || size(&shape) <= sizes.fold(MAX_EXPANSION, usize::max) {
                return self
                    .term(outer, &inputs, &shape, &packs)
                    .map(Place::Outside);
            }
        }
        let inputs: Inputs = operands
            .map(|place| inner.read(&outer.program, place))
            .collect();
        inner.scope.program.name = Arc::clone(self.name);
        self.term(&mut inner.scope, &inputs, &shape, &packs)
            .map(Place::Inside)
    }
}

/// A body's program, and the outer terms that feed it.
struct Inner {
    scope: Scope,
    inputs: Inputs,
    imported: HashMap<TermId, TermId>,
}

impl Inner {
    fn feed(&mut self, outer: &Program, id: TermId) -> TermId {
        self.inputs.push(id);
        (self.scope.program).push(
            Kind::Feed(self.inputs.len()),
            &[],
            outer[id].dtype,
            &outer[id].shape,
        )
    }

    /// Views and what needs no memory are made again inside, where they can fuse.
    fn read(&mut self, outer: &Program, place: Place) -> TermId {
        let id = match place {
            Place::Inside(id) => return id,
            Place::Outside(id) => id,
        };
        if let Some(&imported) = self.imported.get(&id) {
            return imported;
        }
        let term = &outer[id];
        let base = matches!(term.kind, Kind::View(_))
            .then(|| self.read(outer, Place::Outside(term.inputs[0])));
        self.scope.program.name = Arc::clone(&term.name);
        let imported = match term.kind {
            Kind::Empty | Kind::Constant(_) | Kind::Iota | Kind::View(_) => {
                self.scope.program.keep(term, base.as_slice())
            }
            _ => self.feed(outer, id),
        };
        self.imported.insert(id, imported);
        imported
    }
}

/// The truth of a term that is a whole number cast to `bool`.
fn settled(program: &Program, test: TermId) -> Option<bool> {
    let (Kind::Cast, &[number]) = (&program[test].kind, &program[test].inputs[..]) else {
        return None;
    };
    match &program[number].kind {
        Kind::Constant(one) if one.values.len() == 1 && one.values.dtype().is_integer() => {
            Some(one.values.number(0)? != Number::Int(0))
        }
        _ => None,
    }
}

/// Whether each node of `body` bears on the last of the `wanted` values.
fn live_nodes(body: &Body, wanted: &[usize]) -> Vec<bool> {
    let mut is_live = vec![false; body.nodes().len()];
    let mut unvisited: Vec<usize> = wanted.iter().map(|value| value + 1).collect();
    while let Some(id) = unvisited.pop() {
        if !std::mem::replace(&mut is_live[id], true) {
            let next = id
                .checked_sub(1)
                .and_then(|value| body.results().get(value));
            unvisited.extend(
                body.nodes()[id]
                    .1
                    .inputs
                    .iter()
                    .chain(next)
                    .map(|input| input.0),
            );
        }
    }
    is_live
}
