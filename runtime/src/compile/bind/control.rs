//! Binds a loop or a branch. Each body becomes a program of its own, without the values that nothing
//! wants. Loop-invariant code motion takes the work that is the same at every step out of a loop.

use std::sync::Arc;

use eingraph_ir::{Body, DType, Function, NodeId, Number, Op, Trips};
use foldhash::HashMap;

use super::live::live_nodes;
use super::settled::settled;
use super::{Binder, Scope};
use crate::compile::term::{Control, Inputs, Kind, Program, TermId, Unique, size};
use crate::error::{Error, Result};
use crate::exec::flow::Flow;

/// Work leaves the loop if its result has no more elements than this, or than one of its operands.
/// A larger one would have to be stored, where inside it may fuse.
const MAX_EXPANSION: usize = 4096;

/// The term of each result that is wanted and has elements.
type Results = Vec<Option<TermId>>;

/// Where the term of a body's node is.
#[derive(Clone, Copy)]
enum Place {
    Outside(TermId),
    Inside(TermId),
}

/// Which work may leave a body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    /// The body is bound in the program around it.
    All,
    /// What is the same at every step of a loop that takes at least one.
    Invariant,
    /// The same, unless it could fail or not end: the loop may take no step.
    Harmless,
    /// Only what costs nothing.
    Free,
}

impl Binder<'_> {
    /// The last value of each that a loop carries.
    pub(super) fn iterate(
        &self,
        outer: &mut Scope,
        body: &Body,
        trips: &Trips,
        inputs: &[TermId],
    ) -> Result<Results> {
        let flow = match trips {
            Trips::Count(count) => Flow::Count(usize::try_from(self.value(count)?).unwrap_or(0)),
            Trips::While if settled(&outer.program, inputs[0]) == Some(false) => Flow::Count(0),
            Trips::While => Flow::While,
        };
        if flow == Flow::Count(0) {
            return Ok(inputs.iter().copied().map(Some).collect());
        }
        let needed = self.wanted.iter().copied().chain(flow.test(0));
        let is_live = live_nodes(body, needed.map(|value| NodeId(value + 1)), true);
        let has_elements =
            |&value: &usize| is_live[value + 1] && outer.program[inputs[value]].kind != Kind::Empty;
        let carried: Vec<usize> = (0..body.results().len()).filter(has_elements).collect();

        let mut inner = Inner::new(&outer.program, carried.iter().map(|&n| inputs[n]).collect());
        inner.scope.program.name = Arc::clone(&body.nodes()[0].0);
        let counter = (inner.scope.program).push(Kind::Feed(0), &[], DType::I64, &[]);
        let mut places = vec![Place::Inside(counter)];
        places.extend(inputs.iter().copied().map(Place::Outside));
        for (position, &value) in carried.iter().enumerate() {
            inner.scope.program.name = Arc::clone(&body.nodes()[value + 1].0);
            places[value + 1] = Place::Inside(inner.feed(&outer.program, position));
        }
        let motion = if flow == Flow::While {
            Motion::Harmless
        } else {
            Motion::Invariant
        };
        let bound = self.nodes(outer, &mut inner, body, places, &is_live, motion);
        let refusal = inner.finish(&outer.program, bound, body, &carried, flow)?;
        let control = Control {
            flow,
            is_distributed: false,
            bodies: vec![inner.scope.program],
            refusals: vec![refusal],
            unread: Vec::new(),
        };
        Ok(self.finals(&mut outer.program, control, inner.inputs, &carried, body))
    }

    /// The results of a branch. Each is carried: it starts as the operand that a side hands on or
    /// scatters into, so that neither need copy that.
    pub(super) fn branch(
        &self,
        outer: &mut Scope,
        sides: [&Body; 2],
        inputs: &[TermId],
    ) -> Result<Results> {
        let (test, operands) = (inputs[0], &inputs[1..]);
        if let Some(truth) = settled(&outer.program, test) {
            return self.inline(outer, sides[usize::from(!truth)], operands);
        }
        let (mut carried, mut origins, mut first) = (Vec::new(), Vec::new(), Inputs::new());
        let (mut is_wanted, mut is_taken) = (
            vec![false; sides[0].results().len()],
            vec![false; operands.len()],
        );
        self.wanted
            .iter()
            .for_each(|&value| is_wanted[value] = true);
        for value in (0..is_wanted.len()).filter(|&value| is_wanted[value]) {
            let (name, node) = &sides[0].nodes()[sides[0].results()[value].0];
            let result = Binder {
                name,
                node,
                ..*self
            };
            let shape = result.extents(&node.ty.shape)?;
            outer.program.name = Arc::clone(name);
            outer.program.check_size(&shape)?;
            if shape.contains(&0) {
                continue;
            }
            let mut found = sides.iter().filter_map(|side| origin(side, value));
            let origin = found.find(|&n| !is_taken[n] && outer.program[operands[n]].shape == shape);
            origin.iter().for_each(|&n| is_taken[n] = true);
            let zeros = || outer.program.fill(Number::Int(0), result.dtype(), &shape);
            first.push(origin.map_or_else(zeros, |n| operands[n]));
            carried.push(value);
            origins.push(origin);
        }
        first.push(test);

        let mut control = Control {
            flow: Flow::Branch,
            is_distributed: false,
            bodies: Vec::new(),
            refusals: Vec::new(),
            unread: (0..origins.len())
                .filter(|&n| origins[n].is_none())
                .collect(),
        };
        let mut inner = Inner::new(&outer.program, first);
        for side in sides {
            let mut places: Vec<Place> = operands.iter().copied().map(Place::Outside).collect();
            for (position, &origin) in origins.iter().enumerate() {
                if let Some(origin) = origin {
                    inner.scope.program.name = Arc::clone(&side.nodes()[origin].0);
                    places[origin] = Place::Inside(inner.feed(&outer.program, position));
                }
            }
            let is_live = live_nodes(side, carried.iter().map(|&n| side.results()[n]), false);
            let bound = self.nodes(outer, &mut inner, side, places, &is_live, Motion::Free);
            let refusal = inner.finish(&outer.program, bound, side, &carried, Flow::Branch)?;
            control.refusals.push(refusal);
            control.bodies.push(inner.restart(&outer.program));
        }
        Ok(self.finals(
            &mut outer.program,
            control,
            inner.inputs,
            &carried,
            sides[0],
        ))
    }

    /// The wanted results of a body that is bound as if it were written out.
    pub(super) fn inline(
        &self,
        scope: &mut Scope,
        body: &Body,
        inputs: &[TermId],
    ) -> Result<Results> {
        let is_live = live_nodes(body, self.wanted.iter().map(|&n| body.results()[n]), false);
        let places = inputs.iter().copied().map(Place::Outside).collect();
        let mut unused = Inner::new(&scope.program, Inputs::new());
        let places = self.nodes(scope, &mut unused, body, places, &is_live, Motion::All)?;
        let term = |result: &NodeId| match places[result.0] {
            Place::Outside(id) if is_live[result.0] => Some(id),
            _ => None,
        };
        Ok(body.results().iter().map(term).collect())
    }

    /// Adds the term of a loop or a branch, which works on copies of the `carried` operands.
    fn finals(
        &self,
        program: &mut Program,
        control: Control,
        mut operands: Inputs,
        carried: &[usize],
        body: &Body,
    ) -> Results {
        program.name = Arc::clone(self.name);
        for operand in &mut operands[..carried.len()] {
            *operand = program.copy(*operand);
        }
        let control = Kind::Control(Unique(Arc::new(control)));
        let control = program.push(control, &operands, DType::Bool, &[]);
        let mut results = vec![None; body.results().len()];
        for (&value, &copy) in carried.iter().zip(&operands) {
            let (dtype, shape) = (program[copy].dtype, program[copy].shape.clone());
            results[value] = Some(program.push(Kind::Final, &[control, copy], dtype, &shape));
        }
        results
    }

    /// Binds the live nodes of a body whose inputs are at `places`, and gives the place of each node.
    fn nodes(
        &self,
        outer: &mut Scope,
        inner: &mut Inner,
        body: &Body,
        mut places: Vec<Place>,
        is_live: &[bool],
        motion: Motion,
    ) -> Result<Vec<Place>> {
        let mut wanted = vec![Vec::new(); body.nodes().len()];
        for ((_, node), &is_live) in body.nodes().iter().zip(is_live) {
            if let (Op::Result { position, .. }, true) = (&node.op, is_live) {
                wanted[node.inputs[0].0].push(*position);
            }
        }
        // An inner loop may have dead operands, which it does not read.
        let dead = Place::Outside(outer.program.push(Kind::Empty, &[], DType::Bool, &[0]));
        for (place, _) in places
            .iter_mut()
            .zip(is_live)
            .filter(|(_, is_live)| !**is_live)
        {
            *place = dead;
        }
        let nodes = body.nodes().iter().zip(is_live).zip(&wanted);
        for (((name, node), &is_live), wanted) in nodes.skip(body.inputs()) {
            let binder = Binder {
                name,
                node,
                wanted,
                ..*self
            };
            places.push(match is_live {
                true => binder.place(outer, inner, &places, motion)?,
                false => dead,
            });
        }
        Ok(places)
    }

    /// Binds a node of a body, outside it if it can be.
    fn place(
        &self,
        outer: &mut Scope,
        inner: &mut Inner,
        places: &[Place],
        motion: Motion,
    ) -> Result<Place> {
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
        if let Some(inputs) = outside.collect::<Option<Inputs>>()
            && self.moves_out(&outer.program, &inputs, &shape, motion)
        {
            return self
                .term(outer, &inputs, &shape, &packs)
                .map(Place::Outside);
        }
        let inputs: Inputs = operands
            .map(|place| inner.read(&outer.program, place))
            .collect();
        inner.scope.program.name = Arc::clone(self.name);
        self.term(&mut inner.scope, &inputs, &shape, &packs)
            .map(Place::Inside)
    }

    /// Whether a node whose `inputs` are all outside its body is bound there too.
    fn moves_out(
        &self,
        outer: &Program,
        inputs: &[TermId],
        shape: &[usize],
        motion: Motion,
    ) -> bool {
        let op = &self.node.op;
        let is_free = matches!(op, Op::View { .. } | Op::Ensure(_) | Op::Result { .. })
            || (inputs.is_empty() && op.has_value());
        let is_harmless = match op {
            _ if self.checks_finite && self.node.ty.is_continuous() => false,
            Op::Map(function) => !function.may_fault(self.dtype()),
            Op::Routine { routine, .. } => routine.is_infallible(),
            Op::Gather(_) | Op::Scatter { .. } => false,
            _ => op.has_value(),
        };
        let sizes = inputs.iter().map(|&input| outer[outer.base(input)].size());
        let is_small = size(shape) <= sizes.fold(MAX_EXPANSION, usize::max);
        match motion {
            Motion::All => true,
            Motion::Invariant => is_free || is_small,
            Motion::Harmless => is_free || (is_small && is_harmless),
            Motion::Free => is_free,
        }
    }
}

/// A body's program, and the outer terms that feed it.
struct Inner {
    scope: Scope,
    inputs: Inputs,
    /// The position among those of each that is not carried. The sides of a branch share them.
    positions: HashMap<TermId, usize>,
    imported: HashMap<TermId, TermId>,
}

impl Inner {
    fn new(outer: &Program, inputs: Inputs) -> Self {
        let mut inner = Self {
            scope: Scope::default(),
            inputs,
            positions: HashMap::default(),
            imported: HashMap::default(),
        };
        inner.restart(outer);
        inner
    }

    /// Gives the program so far, and begins another with the same inputs.
    fn restart(&mut self, outer: &Program) -> Program {
        let program = std::mem::take(&mut self.scope).program;
        self.scope.program.site.device = outer.site.device;
        self.imported.clear();
        program
    }

    /// Gives the program its results. If shapes rule out a body that may never run, the program does
    /// nothing, and the message is kept for a run that reaches it.
    fn finish(
        &mut self,
        outer: &Program,
        bound: Result<Vec<Place>>,
        body: &Body,
        carried: &[usize],
        flow: Flow,
    ) -> Result<Option<Arc<str>>> {
        match bound {
            Ok(places) => {
                for &value in carried {
                    let next = self.read(outer, places[body.results()[value].0]);
                    self.scope.program.results.push(next);
                }
                Ok(None)
            }
            Err(Error::Invalid { message }) if !matches!(flow, Flow::Count(_)) => {
                self.restart(outer);
                self.scope.program.results =
                    (0..carried.len()).map(|n| self.feed(outer, n)).collect();
                Ok(Some(message.into()))
            }
            Err(error) => Err(error),
        }
    }

    fn feed(&mut self, outer: &Program, position: usize) -> TermId {
        let term = &outer[self.inputs[position]];
        (self.scope.program).push(Kind::Feed(position + 1), &[], term.dtype, &term.shape)
    }

    /// Views, what needs no memory and settled tests are made again inside, where they can fuse.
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
        let program = &mut self.scope.program;
        program.name = Arc::clone(&term.name);
        let imported = match term.kind {
            Kind::Empty | Kind::Constant(_) | Kind::Iota | Kind::View(_) => {
                program.keep(term, base.as_slice())
            }
            _ => match settled(outer, id) {
                Some(truth) => program.fill(Number::Bool(truth), term.dtype, &term.shape),
                None => {
                    let position = *self.positions.entry(id).or_insert_with(|| {
                        self.inputs.push(id);
                        self.inputs.len() - 1
                    });
                    self.feed(outer, position)
                }
            },
        };
        self.imported.insert(id, imported);
        imported
    }
}

/// The input of `body` that a result is, or is made from by writing parts of it.
fn origin(body: &Body, value: usize) -> Option<usize> {
    let mut id = body.results()[value];
    while id.0 >= body.inputs() {
        let node = &body.nodes()[id.0].1;
        id = match node.op {
            Op::Ensure(_) | Op::Scatter { .. } => node.inputs[0],
            Op::Result { position, .. } => {
                let owner = &body.nodes()[node.inputs[0].0].1;
                owner.inputs[match &owner.op {
                    Op::Loop { .. } => position,
                    Op::Branch { then, otherwise } => {
                        1 + origin(then, position).or_else(|| origin(otherwise, position))?
                    }
                    _ => return None,
                }]
            }
            _ => return None,
        };
    }
    Some(id.0)
}
