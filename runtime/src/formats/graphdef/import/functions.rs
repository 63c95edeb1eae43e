//! One of TensorFlow's functions as a body: it is imported as a graph of its own, for the types of
//! one node's operands. A body has no state, so a variable's handle is passed as its value.

use std::sync::Arc;

use eingraph_ir::limits::MAX_RANK;
use eingraph_ir::{
    Body, BodyNodes, Builder, DType, Extent, Function, Node, NodeId, Number, Op, RuleError, Type,
};

use super::call::{Alias, Built, Call};
use super::importer::Importer;
use super::library::{Argument, Depth, Known};
use crate::error::{Error, Result};
use crate::formats::graphdef::function::plain_edge;
use crate::formats::graphdef::proto::{Attr, Edge, FunctionDef, GraphDef, NodeDef, VersionDef};
use crate::formats::graphdef::tensor;
use crate::graph::Graph;

/// What importing a function counts as, in bytes of one, besides its own.
const FUNCTION_BYTES: usize = 2048;

/// The position of an output to take, and the shape that it must have, if any.
pub(super) type Wanted<'w> = (usize, Option<&'w [Extent]>);

/// A function of some node and a known integer, as those three.
pub(super) type Form = (Function, NodeId, Extent);

pub(super) struct Imported {
    pub(super) body: Arc<Body>,
    /// These have an entry for each result.
    pub(super) known: Vec<Known>,
    pub(super) forms: Vec<Option<Form>>,
}

impl<'a> Call<'_, 'a, '_> {
    /// The values of the inputs from `first` on, which are those of the node's functions.
    pub(super) fn passed(&mut self, first: usize) -> Built<Vec<NodeId>> {
        let positions = first..self.input_count();
        let value = |position| match self.input(position)?.alias {
            Some(Alias::Handle(_)) => self.read(position),
            _ => self.x(position),
        };
        positions.map(value).collect()
    }

    /// If `x` is an integer that is known and `is_fixed`, the function is imported for that value.
    pub(super) fn argument(&mut self, position: usize, x: NodeId, is_fixed: bool) -> Argument {
        let known = (is_fixed && self.dtype(x).is_integer())
            .then(|| self.known(x))
            .flatten();
        self.built_in.extend(known.as_ref().map(|_| x));
        let ty = self.operand(x).ty.clone();
        Argument {
            position,
            ty,
            known,
        }
    }

    /// A function that must take this many inputs, and give this many `outputs` if that is stated.
    pub(super) fn open(
        &self,
        name: &str,
        inputs: usize,
        outputs: Option<usize>,
    ) -> Built<&'a FunctionDef> {
        let function = self.importer.library.open(name)?;
        let (takes, gives) = (
            function.signature.inputs.len(),
            function.signature.outputs.len(),
        );
        match takes == inputs && outputs.is_none_or(|outputs| outputs == gives) {
            true => Ok(function),
            false => Err(RuleError::new(format!(
                "its function `{name}` does not fit its inputs"
            ))),
        }
    }

    /// Adds an op with several results, and gives those.
    pub(super) fn results_of(&mut self, op: Op, operands: &[NodeId]) -> Built<Vec<NodeId>> {
        // Each result may wait for each input.
        let results = op.results().map_or(0, |results| results.len());
        (self.importer.library).charge(results.saturating_mul(self.input_count()))?;
        self.importer.draft.builder().apply_all(op, operands)
    }

    /// The body that takes the `arguments` and gives what is `wanted`, each in that order.
    pub(super) fn import(
        &self,
        function: &FunctionDef,
        arguments: &[Argument],
        wanted: &[Wanted<'_>],
        depth: Depth,
    ) -> Built<Imported> {
        let (outer, signature) = (&*self.importer, &function.signature);
        let inputs = arguments
            .iter()
            .map(|x| (&*signature.inputs[x.position].name, &x.ty));
        let inputs: Vec<(&str, &Type)> = inputs.collect();
        outer.library.charge(FUNCTION_BYTES)?;
        depth.check_imported()?;
        let (def, graph) = (
            as_graph(function, &inputs, outer.file.producer),
            Graph::new(),
        );
        let import = || -> Result<_> {
            let file = Importer::file_of(&def)?;
            graph.extend(|draft| {
                let mut importer = Box::new(Importer::new(&file, outer.library, draft));
                importer.depth = depth;
                importer.defaults = outer.defaults.clone();
                for (id, (argument, (name, ty))) in arguments.iter().zip(&inputs).enumerate() {
                    importer.shapes.insert(Edge::parse(name), &ty.shape);
                    importer.statics.set(NodeId(id), argument.known.clone());
                }
                let names = file.nodes.iter().map(|node| node.def.name.clone());
                importer.add_all(&Vec::from_iter(names), "")?;
                importer.returned(function, wanted).map_err(Error::rule)
            })
        };
        let (outputs, known, forms) =
            import().map_err(|error| in_function(&signature.name, &error, depth))?;
        let body = Arc::new(body_of(&graph, &outputs)?);
        Ok(Imported { body, known, forms })
    }
}

/// The outermost function and the innermost mistake are enough, where there may be a hundred between.
fn in_function(name: &str, error: &Error, depth: Depth) -> RuleError {
    const START: &str = "in its function `";
    let message = error.to_string();
    RuleError::new(match message.rfind(START).filter(|_| !depth.is_first()) {
        Some(innermost) => message[innermost..].to_owned(),
        None => format!("{START}{name}`: {message}"),
    })
}

/// The function's nodes after a placeholder for each input, without anything that we wrote on them.
fn as_graph(function: &FunctionDef, inputs: &[(&str, &Type)], producer: i32) -> GraphDef {
    let mut nodes = Vec::new();
    for (name, ty) in inputs {
        let mut node = NodeDef {
            name: (*name).into(),
            op: "Placeholder".into(),
            ..NodeDef::default()
        };
        let dtype = ty.elem.known().expect("a graph has no element parameters");
        node.set("dtype", Attr::Type(tensor::code(dtype)));
        nodes.push(node);
    }
    for mut node in function.node.iter().cloned() {
        node.attr.retain(|key, _| !key.starts_with('_'));
        (node.input.iter_mut()).for_each(|edge| *edge = plain_edge(edge));
        nodes.push(node);
    }
    GraphDef {
        node: nodes,
        library: None,
        versions: Some(VersionDef { producer }),
    }
}

/// Groups and control edges are left out, since a body has no state for them to order.
fn body_of(graph: &Graph, outputs: &[NodeId]) -> Built<Body> {
    let (mut nodes, mut places) = (Vec::new(), Vec::new());
    for entry in graph.entries() {
        places.push(NodeId(nodes.len()));
        if entry.node.op != Op::Group {
            let mut node = entry.node.clone();
            node.inputs.iter_mut().for_each(|id| *id = places[id.0]);
            nodes.push((Arc::clone(&entry.name), node));
        }
    }
    Body::new(nodes, outputs.iter().map(|id| places[id.0]).collect())
}

/// A body that takes some `leading` inputs and then those of `like`. `build` gives its results.
pub(super) fn compose(
    leading: &[(&str, DType)],
    like: &Body,
    build: impl FnOnce(&mut BodyNodes, &[NodeId]) -> Built<Vec<NodeId>>,
) -> Built<Arc<Body>> {
    let mut nodes = BodyNodes::default();
    for &(name, dtype) in leading {
        let id = Builder::new(&mut nodes).apply(Op::Input(Type::new(dtype, Vec::new())), &[])?;
        nodes.0[id.0].0 = name.into();
    }
    nodes.0.extend_from_slice(&like.nodes()[..like.inputs()]);
    let inputs = Vec::from_iter((0..nodes.0.len()).map(NodeId));
    let results = build(&mut nodes, &inputs)?;
    Body::new(nodes.0, results).map(Arc::new)
}

/// Has `push` add a copy of each node of `body`, which takes `operands`, and gives its results.
pub(super) fn copy(
    body: &Body,
    operands: &[NodeId],
    mut push: impl FnMut(&Arc<str>, Node) -> NodeId,
) -> Vec<NodeId> {
    let mut ids = operands.to_vec();
    for (name, node) in &body.nodes()[body.inputs()..] {
        let mut node = node.clone();
        node.inputs.iter_mut().for_each(|id| *id = ids[id.0]);
        ids.push(push(name, node));
    }
    body.results().iter().map(|id| ids[id.0]).collect()
}

/// [`copy`] into another body, under the same names.
pub(super) fn copy_into(nodes: &mut BodyNodes, body: &Body, operands: &[NodeId]) -> Vec<NodeId> {
    copy(body, operands, |name, node| {
        nodes.0.push((Arc::clone(name), node));
        NodeId(nodes.0.len() - 1)
    })
}

/// TensorFlow takes a scalar for true unless it is zero, and any other tensor unless it is empty.
pub(super) fn truth(builder: &mut Builder<'_>, mut x: NodeId) -> Built {
    let ty = builder.ty(x).clone();
    if ty.rank() > 0 {
        let (elem, extent) = (DType::I64.into(), Extent::product(&ty.shape));
        x = builder.apply(Op::Size { elem, extent }, &[])?;
    } else if ty.elem == DType::Bool.into() {
        return Ok(x);
    }
    let zero = builder.scalar(Number::Int(0), builder.ty(x).elem.clone())?;
    builder.map(Function::Ne, &[x, zero])
}

impl Importer<'_, '_> {
    /// The nodes of the outputs of the function that has been added, and what is known of each.
    #[allow(clippy::type_complexity, reason = "they are the fields of `Imported`")]
    fn returned(
        &mut self,
        function: &FunctionDef,
        wanted: &[Wanted<'_>],
    ) -> Built<(Vec<NodeId>, Vec<Known>, Vec<Option<Form>>)> {
        let (mut outputs, mut known, mut forms) = (Vec::new(), Vec::new(), Vec::new());
        for &(position, shape) in wanted {
            let edge = function.ret.get(&function.signature.outputs[position].name);
            let edge = plain_edge(edge.map_or("", |edge| edge));
            let output = self.original(Edge::parse(&edge))?.node;
            let ty = self.draft.get(output).ty.clone();
            let len = Extent::product(&ty.shape).known();
            let may_be_shape = ty.elem.always(DType::is_integer) && len <= Some(MAX_RANK as i64);
            known.push(
                may_be_shape
                    .then(|| self.statics.get(self.draft, output))
                    .flatten(),
            );
            forms.push(self.form(output));
            let ensure = Op::Ensure(shape.map_or(ty.shape, <[Extent]>::to_vec));
            outputs.push(self.draft.builder().apply(ensure, &[output])?);
        }
        self.library.charge_nodes(self.draft.len())?;
        self.library.charge(self.statics.spent)?;
        Ok((outputs, known, forms))
    }

    fn form(&mut self, id: NodeId) -> Option<Form> {
        let original = |mut id: NodeId| {
            while let Op::Ensure(_) = self.draft.get(id).op {
                id = self.draft.get(id).inputs[0];
            }
            id
        };
        let node = self.draft.get(original(id));
        let (&Op::Map(function), &[x, number]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let ty = &self.draft.get(number).ty;
        if node.ty.rank() > 0 || !ty.elem.always(DType::is_integer) {
            return None;
        }
        let x = original(x);
        Some((
            function,
            x,
            self.statics.get(self.draft, number)?[0].clone(),
        ))
    }
}
