//! One TensorFlow node while it is lowered: its inputs, and the builder under TensorFlow's rules.
//!
//! TensorFlow compares unknown extents when it runs, and we never assume two dimensions equal. So
//! wherever an op needs two extents to agree, an `Ensure` goes in to say so.

use std::collections::HashSet;
use std::rc::Rc;

use eingraph_ir::{
    Builder, Conditions, DType, Extent, Function, Node, NodeId, Nodes, Number, Op, Operand,
    RuleError, Values, count, resolve_axes, resolve_axis,
};

use super::importer::Importer;
use super::output::Output;
pub(super) use super::output::{Alias, Built, MAX_ITEMS};
use crate::formats::graphdef::proto::NodeDef;

/// Lowers an op, and gives its first output.
pub(super) type Rule = fn(&mut Call<'_, '_, '_>) -> Built;

pub(super) struct Call<'c, 'a, 'd> {
    pub(super) importer: &'c mut Importer<'a, 'd>,
    pub(super) def: &'a NodeDef,
    /// The shape that the options give the first output.
    pub(super) given: Option<Vec<Extent>>,
    /// What the first output stands for.
    pub(super) alias: Option<Alias>,
    /// The inputs that the rule has looked through, and that the outputs therefore do not follow.
    pub(super) built_in: Vec<NodeId>,
    inputs: Vec<Output>,
    control: Vec<Output>,
    is_ordered: bool,
    /// How many inputs the rule has asked for.
    taken: usize,
    /// The outputs after the first.
    more: Vec<NodeId>,
    /// These go to the next node.
    conditions: Conditions,
    /// The first node that this call adds.
    start: usize,
}

impl<'c, 'a, 'd> Call<'c, 'a, 'd> {
    pub(super) fn new(
        importer: &'c mut Importer<'a, 'd>,
        def: &'a NodeDef,
        inputs: Vec<Output>,
        control: Vec<Output>,
        given: Option<Vec<Extent>>,
    ) -> Self {
        Self {
            start: importer.draft.len(),
            is_ordered: inputs.iter().chain(&control).any(|x| x.is_ordered),
            importer,
            def,
            given,
            alias: None,
            built_in: Vec::new(),
            inputs,
            control,
            taken: 0,
            more: Vec::new(),
            conditions: Conditions::default(),
        }
    }

    /// Gives each output a node of its own, and the new nodes their control inputs.
    pub(super) fn finish(mut self, first: NodeId) -> Built<Vec<Output>> {
        if self.taken < self.inputs.len() {
            let takes = count(self.taken, "input", "inputs");
            let given = self.inputs.len();
            return Err(RuleError::new(format!("it takes {takes} but has {given}")));
        }
        let mut nodes = std::mem::take(&mut self.more);
        nodes.insert(0, first);
        let (conditions, mut distinct) = (self.conditions.take(), HashSet::new());
        for node in &mut nodes {
            if node.0 < self.start || !distinct.insert(*node) || !conditions.is_empty() {
                conditions
                    .iter()
                    .for_each(|c| self.conditions.defer(c.clone()));
                *node = self.identity(*node)?;
            }
        }

        let draft = &*self.importer.draft;
        let new = || (self.start..draft.len()).map(NodeId);
        let stateful = new().filter(|&id| draft.get(id).op.names_variable());
        let stateful: Vec<NodeId> = stateful.collect();
        let assigns = stateful.iter().any(|&id| draft.get(id).op == Op::Assign);
        let used = new().flat_map(|id| &draft.get(id).inputs).copied();
        let used: Vec<NodeId> = used.filter(|_| nodes.len() == 1).collect();

        // An input that was used only for its shape or its known value still has to run first.
        let unused = self.ordered_inputs(&used)?;
        for node in &mut nodes {
            // A node can wait only for older ones.
            if unused.iter().any(|input| input > node) {
                let older = *node;
                let is_group = self.importer.draft.get(older).op == Op::Group;
                *node = match is_group {
                    true => self.apply(Op::Group, &[])?,
                    false => self.identity(older)?,
                };
                (self.importer.draft).wait_for(*node, is_group.then_some(older));
            }
            self.importer.draft.wait_for(*node, unused.iter().copied());
            self.importer.draft.build_in(*node, &self.built_in);
        }
        for &id in stateful.iter().chain(&nodes) {
            let control = self.control.iter().map(|x| x.node);
            self.importer.draft.wait_for(id, control);
        }
        let output = |&node: &NodeId| Output::value(node, self.is_ordered || assigns);
        let mut outputs: Vec<Output> = nodes.iter().map(output).collect();
        outputs[0].alias = self.alias;
        Ok(outputs)
    }

    /// What to wait for to come after the inputs that may follow an assign, other than `except`.
    ///
    /// For a tensor that is a copy, since waiting for the tensor would run it even when it is fed.
    fn ordered_inputs(&mut self, except: &[NodeId]) -> Built<Vec<NodeId>> {
        let draft = &mut *self.importer.draft;
        let except: HashSet<&NodeId> = except.iter().collect();
        let ordered = self
            .inputs
            .iter()
            .filter(|x| x.is_ordered && !except.contains(&x.node));
        let copy = |&Output { node, .. }: &Output| match draft.get(node) {
            Node {
                op: Op::Group | Op::Variable(_),
                ..
            } => Ok(node),
            Node { ty, .. } => {
                let op = Op::Ensure(ty.shape.clone());
                draft.builder().apply(op, &[node])
            }
        };
        ordered.map(copy).collect()
    }

    /// Makes these the outputs, and gives the first.
    pub(super) fn outputs(&mut self, mut outputs: Vec<NodeId>) -> Built {
        if outputs.is_empty() {
            return Err(RuleError::new("it has no outputs"));
        }
        self.more = outputs.split_off(1);
        Ok(outputs[0])
    }

    pub(super) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub(super) fn has_control_inputs(&self) -> bool {
        !self.control.is_empty()
    }

    pub(super) fn input(&mut self, position: usize) -> Built<Output> {
        self.taken = self.taken.max(position + 1);
        self.inputs.get(position).copied().ok_or_else(|| {
            let given = count(self.inputs.len(), "input", "inputs");
            RuleError::new(format!("it has {given}, which is too few"))
        })
    }

    /// The value of an input.
    pub(super) fn x(&mut self, position: usize) -> Built {
        let input = self.input(position)?;
        match input.alias {
            Some(Alias::Memory(variable)) if self.is_ordered => {
                self.built_in.push(input.node);
                self.apply(Op::Read, &[variable])
            }
            Some(Alias::Handle(_)) => Err(RuleError::new(format!(
                "{} is the handle of a variable, and not a value",
                self.operand(input.node)
            ))),
            _ => Ok(input.node),
        }
    }

    /// The values of the first `N` inputs.
    pub(super) fn first<const N: usize>(&mut self) -> Built<[NodeId; N]> {
        let values = self.values(0..N)?;
        Ok(std::array::from_fn(|position| values[position]))
    }

    pub(super) fn values(&mut self, positions: std::ops::Range<usize>) -> Built<Vec<NodeId>> {
        positions.map(|position| self.x(position)).collect()
    }

    /// The values of all inputs, of which there is at least one.
    pub(super) fn all(&mut self) -> Built<Vec<NodeId>> {
        self.values(0..self.inputs.len().max(1))
    }

    /// The elements of a node, if they follow from constants and shapes.
    pub(super) fn known(&mut self, x: NodeId) -> Option<Rc<[Extent]>> {
        self.importer.statics.get(self.importer.draft, x)
    }

    /// The elements of an input that says what shape the result has.
    pub(super) fn extents(&mut self, position: usize) -> Built<Vec<Extent>> {
        let x = self.input(position)?.node;
        self.built_in.push(x);
        let known = self.known(x).filter(|_| self.dtype(x).is_integer());
        known.map(|known| known.to_vec()).ok_or_else(|| {
            RuleError::new(format!(
                "its shape depends on the values in {}, which must be integers that follow from constants and shapes",
                self.operand(x)
            ))
        })
    }

    pub(super) fn integers(&mut self, position: usize) -> Built<Vec<isize>> {
        let known = |extent: &Extent| isize::try_from(extent.known()?).ok();
        let integers: Option<_> = self.extents(position)?.iter().map(known).collect();
        let x = self.operand(self.inputs[position].node);
        integers.ok_or_else(|| RuleError::new(format!("{x} must not vary from run to run")))
    }

    /// The only element of an input.
    pub(super) fn one<T>(&self, position: usize, mut elements: Vec<T>) -> Built<T> {
        let x = self.operand(self.inputs[position].node);
        let only = elements.pop().filter(|_| elements.is_empty());
        only.ok_or_else(|| RuleError::new(format!("it needs one number, but {}", x.typed())))
    }

    pub(super) fn integer(&mut self, position: usize) -> Built<isize> {
        let integers = self.integers(position)?;
        self.one(position, integers)
    }

    /// The axis of `x` that an input names.
    pub(super) fn axis(&mut self, position: usize, x: NodeId) -> Built<usize> {
        resolve_axis(self.integer(position)?, self.operand(x))
    }

    /// The axes of `x` that an input names, in increasing order.
    pub(super) fn axes(&mut self, position: usize, x: NodeId) -> Built<Vec<usize>> {
        let mut axes = resolve_axes(&self.integers(position)?, self.operand(x))?;
        axes.sort_unstable();
        Ok(axes)
    }

    pub(super) fn operand(&self, x: NodeId) -> Operand<'_> {
        self.importer.draft.operand(x)
    }

    pub(super) fn shape(&self, x: NodeId) -> Vec<Extent> {
        self.operand(x).ty.shape.clone()
    }

    pub(super) fn rank(&self, x: NodeId) -> usize {
        self.operand(x).ty.rank()
    }

    pub(super) fn dtype(&self, x: NodeId) -> DType {
        let elem = &self.operand(x).ty.elem;
        elem.known().expect("a graph has no element parameters")
    }

    pub(super) fn build(&mut self, build: impl FnOnce(&mut Builder<'_>) -> Built) -> Built {
        let mut builder = self.importer.draft.builder();
        builder.conditions = std::mem::take(&mut self.conditions);
        let built = build(&mut builder);
        self.conditions = builder.conditions;
        built
    }

    pub(super) fn apply(&mut self, op: Op, inputs: &[NodeId]) -> Built {
        let earlier = match op.names_variable() {
            true => self.ordered_inputs(inputs)?,
            false => Vec::new(),
        };
        let id = self.build(|builder| builder.apply(op, inputs))?;
        self.importer.draft.wait_for(id, earlier);
        Ok(id)
    }

    /// Requires `left <= right`, of each run if need be.
    pub(super) fn require(&mut self, left: &Extent, right: &Extent, mistake: &str) -> Built<()> {
        let name = &self.def.name;
        (self.conditions).at_most(left, right, || {
            RuleError::new(format!("`{name}` {mistake}"))
        })
    }

    pub(super) fn identity(&mut self, x: NodeId) -> Built {
        self.apply(Op::Ensure(self.shape(x)), &[x])
    }

    pub(super) fn ensure(&mut self, x: NodeId, shape: Vec<Extent>) -> Built {
        match self.operand(x).ty.shape == shape {
            true => Ok(x),
            false => self.apply(Op::Ensure(shape), &[x]),
        }
    }

    /// Makes the axes with one label agree on an extent, which is a number if any is. Axes with no
    /// label stay as they are. A conflict between numbers is left for the op's own rule to report.
    pub(super) fn unify(
        &mut self,
        operands: &[NodeId],
        label: impl Fn(usize, usize, &Extent) -> Option<usize>,
    ) -> Built<Vec<NodeId>> {
        let mut agreed = std::collections::HashMap::new();
        for (position, &x) in operands.iter().enumerate() {
            for (axis, extent) in self.shape(x).into_iter().enumerate() {
                if let Some(label) = label(position, axis, &extent) {
                    let chosen: &mut Extent = agreed.entry(label).or_insert(extent.clone());
                    let defaults = &self.importer.defaults;
                    if chosen.known().is_none() && extent.known().is_some()
                        || defaults.is_one(chosen) && !defaults.is_one(&extent)
                    {
                        *chosen = extent;
                    }
                }
            }
        }
        let unified = |(position, &(mut x)): (usize, &NodeId)| {
            let mut shape = self.shape(x);
            for (axis, extent) in shape.iter_mut().enumerate() {
                let broadcasts = label(position, axis, &Extent::ONE).is_none();
                if let (None, Some(label)) = (extent.known(), label(position, axis, extent)) {
                    if *extent != agreed[&label]
                        && broadcasts
                        && self.importer.defaults.is_one(extent)
                    {
                        x = self.stretch(x, axis, &agreed[&label])?;
                    }
                    *extent = agreed[&label].clone();
                }
            }
            self.ensure(x, shape)
        };
        operands.iter().enumerate().map(unified).collect()
    }

    /// The operands, with the extents that must agree for them to broadcast.
    pub(super) fn aligned(&mut self, operands: &[NodeId]) -> Built<Vec<NodeId>> {
        let ranks: Vec<usize> = operands.iter().map(|&x| self.rank(x)).collect();
        self.unify(operands, |position, axis, extent| {
            (!extent.is_one()).then(|| ranks[position] - axis)
        })
    }

    pub(super) fn map(&mut self, function: Function, operands: &[NodeId]) -> Built {
        let operands = self.aligned(operands)?;
        self.apply(Op::Map(function), &operands)
    }

    pub(super) fn cast(&mut self, x: NodeId, dtype: DType) -> Built {
        self.build(|builder| builder.cast(x, dtype.into()))
    }

    pub(super) fn insert_axes(&mut self, x: NodeId, positions: &[usize]) -> Built {
        self.build(|builder| builder.insert_axes(x, positions))
    }

    /// A scalar 0, or `false`.
    pub(super) fn zero(&mut self, dtype: DType) -> Built {
        self.build(|builder| builder.fill(false, &eingraph_ir::Type::new(dtype, Vec::new())))
    }

    pub(super) fn iota(&mut self, extent: Extent, dtype: DType) -> Built {
        let elem = dtype.into();
        self.apply(Op::Iota { elem, extent }, &[])
    }

    pub(super) fn size(&mut self, extent: Extent, dtype: DType) -> Built {
        let elem = dtype.into();
        self.apply(Op::Size { elem, extent }, &[])
    }

    /// A vector with these elements.
    pub(super) fn vector(&mut self, extents: &[Extent], dtype: DType) -> Built {
        let number = |extent: &Extent| extent.known().map(Number::Int);
        if let Some(numbers) = extents.iter().map(number).collect::<Option<Vec<_>>>() {
            let (shape, values) = (vec![numbers.len()], Values::from_numbers(dtype, &numbers));
            return self.apply(Op::Constant { shape, values }, &[]);
        }
        let element = |extent: &Extent| {
            let scalar = self.size(extent.clone(), dtype)?;
            self.insert_axes(scalar, &[0])
        };
        let elements: Vec<NodeId> = extents.iter().map(element).collect::<Built<_>>()?;
        self.apply(Op::Concat { axis: 0 }, &elements)
    }
}
