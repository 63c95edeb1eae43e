//! The TensorFlow nodes of one entry, written one op at a time.

use std::collections::HashMap;

use eingraph_ir::{DType, Extent, Number, Values};

pub(super) use super::source::Value;
use super::source::{Source, file_name};
use crate::formats::graphdef::proto::{Attr, NodeDef, Shape};
use crate::formats::graphdef::tensor;
use crate::graph::Entry;

pub(super) struct Writer<'a> {
    pub(super) source: &'a Source<'a>,
    /// The entry that is being lowered: the owner, or a part of its initialiser.
    pub(super) entry: &'a Entry,
    /// The owner's name in the file, which its helpers go under.
    name: String,
    nodes: Vec<NodeDef>,
    /// How many helpers there are of each op.
    counts: HashMap<&'static str, usize>,
    /// The `i64` scalars that have been computed so far.
    pub(super) extents: HashMap<Extent, Value>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(source: &'a Source<'a>, entry: &'a Entry) -> Self {
        Self {
            source,
            entry,
            name: file_name(entry),
            nodes: Vec::new(),
            counts: HashMap::new(),
            extents: HashMap::new(),
        }
    }

    /// Adds a helper that has no output, or several.
    pub(super) fn effect(&mut self, op: &'static str, input: Vec<String>) -> &mut NodeDef {
        let count = self.counts.entry(op).or_default();
        let name = match std::mem::replace(count, *count + 1) {
            0 => format!("{}/.{op}", self.name),
            count => format!("{}/.{op}_{count}", self.name),
        };
        self.nodes.push(NodeDef {
            name,
            op: op.into(),
            input,
            ..NodeDef::default()
        });
        self.last()
    }

    /// Adds a helper that takes a list of values and gives one, of these `results`.
    pub(super) fn several<'v>(
        &mut self,
        op: &'static str,
        inputs: &[Value],
        results: impl Iterator<Item = &'v [Extent]>,
    ) -> String {
        let input = inputs.iter().map(|input| input.name.clone()).collect();
        let name = self.effect(op, input).name.clone();
        if self.source.shared.add_shapes {
            self.set(
                "_output_shapes",
                Attr::shapes(results.map(Shape::of).collect()),
            );
        }
        name
    }

    /// Adds a helper with no attributes of its op.
    pub(super) fn untyped(
        &mut self,
        op: &'static str,
        inputs: &[&Value],
        dtype: DType,
        shape: &[Extent],
    ) -> Value {
        let input = inputs.iter().map(|input| input.name.clone()).collect();
        let name = self.effect(op, input).name.clone();
        let highest = &self.source.shared.highest_rank;
        highest.set(highest.get().max(shape.len()));
        if self.source.shared.add_shapes {
            self.set("_output_shapes", Attr::shapes(vec![Shape::of(shape)]));
        }
        let shape = shape.to_vec();
        Value { name, dtype, shape }
    }

    /// Adds a helper whose attribute `T` is the element type of its first input.
    pub(super) fn typed(
        &mut self,
        op: &'static str,
        inputs: &[&Value],
        dtype: DType,
        shape: &[Extent],
    ) -> Value {
        let value = self.untyped(op, inputs, dtype, shape);
        self.set_type("T", inputs[0].dtype);
        value
    }

    pub(super) fn last(&mut self) -> &mut NodeDef {
        self.nodes.last_mut().expect("a node has been added")
    }

    /// Sets an attribute of the last node.
    pub(super) fn set(&mut self, key: &str, value: Attr) {
        self.last().set(key, value);
    }

    pub(super) fn set_type(&mut self, key: &str, dtype: DType) {
        self.set(key, Attr::Type(tensor::code(dtype)));
    }

    pub(super) fn set_types(&mut self, key: &str, dtypes: impl Iterator<Item = DType>) {
        self.set(key, Attr::types(dtypes.map(tensor::code).collect()));
    }

    pub(super) fn identity(&mut self, x: &Value) -> Value {
        self.typed("Identity", &[x], x.dtype, &x.shape)
    }

    pub(super) fn constant(&mut self, shape: &[Extent], values: &Values) -> Value {
        let value = self.untyped("Const", &[], values.dtype(), shape);
        self.set_type("dtype", values.dtype());
        self.set("value", Attr::Tensor(tensor::encode(shape, values).into()));
        value
    }

    pub(super) fn number(&mut self, number: Number, dtype: DType) -> Value {
        self.constant(&[], &Values::from_numbers(dtype, &[number]))
    }

    pub(super) fn axis(&mut self, axis: usize) -> Value {
        self.number(Number::Int(axis as i64), DType::I32)
    }

    pub(super) fn axes(&mut self, axes: &[usize]) -> Value {
        let values = Values::I32(axes.iter().map(|&axis| axis as i32).collect());
        self.constant(&[axes.len().into()], &values)
    }

    /// Gives the entry's name and control inputs to a node with the value `result`.
    pub(super) fn name_result(
        &mut self,
        result: Option<Value>,
        control: impl Iterator<Item = String>,
    ) -> &mut NodeDef {
        let is_last = |value: &Value| self.nodes.last().is_some_and(|n| n.name == value.name);
        match result {
            Some(value) if is_last(&value) => {}
            Some(value) => drop(self.identity(&value)),
            None => self.nodes.push(no_op(String::new(), Vec::new())),
        }
        self.extents.clear();
        let name = self.name.clone();
        let node = self.last();
        node.name = name;
        node.input.extend(control);
        node
    }

    pub(super) fn finish(self) -> Vec<NodeDef> {
        self.nodes
    }
}

pub(super) fn no_op(name: String, input: Vec<String>) -> NodeDef {
    NodeDef {
        name,
        op: "NoOp".into(),
        input,
        ..NodeDef::default()
    }
}
