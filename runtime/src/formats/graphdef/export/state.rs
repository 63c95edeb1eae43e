//! Variables as TensorFlow's resource variables, under our rule of which value a read sees.
//!
//! TensorFlow lets a read race with an assign. So the variable's own node is its only real read, and
//! assigns wait for it; any other read passes on that value, or the value of the assign that it sees.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use eingraph_ir::{DType, NodeId, Number, Op};

use super::source::{INITIALISER, file_name, handle, part};
use super::writer::{Value, Writer, no_op};
use crate::formats::graphdef::proto::{Attr, NodeDef, Shape};
use crate::graph::Entry;

fn has_initialiser(variable: &Entry) -> bool {
    !variable.node.inputs.is_empty()
}

impl<'a> Writer<'a> {
    /// The value at the start of the run.
    pub(super) fn variable(&mut self) -> Value {
        let entry = self.entry;
        self.untyped("VarHandleOp", &[], entry.dtype(), &[]);
        self.last().name = handle(entry);
        self.set_type("dtype", entry.dtype());
        self.set("shape", Attr::Shape(Shape::of(&entry.node.ty.shape)));
        self.set("shared_name", Attr::text(file_name(entry)));

        self.untyped("VarIsInitializedOp", &[], DType::Bool, &[]);
        self.last().name = part(entry, "is_set");
        self.last().input.push(handle(entry));
        self.read_handle(entry)
    }

    fn read_handle(&mut self, variable: &Entry) -> Value {
        let (dtype, shape) = (variable.dtype(), &variable.node.ty.shape);
        let value = self.untyped("ReadVariableOp", &[], dtype, shape);
        self.set_type("dtype", dtype);
        self.last().input.push(handle(variable));
        value
    }

    fn write_handle(&mut self, variable: &Entry, value: &Value) -> &mut NodeDef {
        let inputs = vec![handle(variable), value.name.clone()];
        self.effect("AssignVariableOp", inputs);
        self.set_type("dtype", variable.dtype());
        self.last()
    }

    /// The variable that the entry reads or assigns.
    fn named_variable(&self) -> &'a Entry {
        self.source.entry(self.entry.node.inputs[0])
    }

    pub(super) fn read(&mut self) -> Value {
        self.source
            .value(match self.source.seen.get(&self.entry.id) {
                Some(&assign) => self.source.entry(assign).node.inputs[1],
                None => self.named_variable().id,
            })
    }

    pub(super) fn is_set(&mut self) -> Value {
        if self.source.seen.contains_key(&self.entry.id) {
            return self.number(Number::Bool(true), DType::Bool);
        }
        Value {
            name: part(self.named_variable(), "is_set"),
            dtype: DType::Bool,
            shape: Vec::new(),
        }
    }

    pub(super) fn assign(&mut self, value: &Value) -> Value {
        let (source, variable) = (self.source, self.named_variable());
        let control = self.entry.control.iter().map(|&id| source.control(id));
        let mut control: BTreeSet<String> = control.collect();
        control.insert(format!("^{}", part(variable, "is_set")));
        // To wait for the read of a variable that may have no value would fail its first assign.
        if has_initialiser(variable) {
            control.insert(format!("^{}", file_name(variable)));
        }
        let assign = self.write_handle(variable, value);
        assign.input.extend(control);
        let done = format!("^{}", assign.name);
        let value = self.identity(value);
        self.last().input.push(done);
        value
    }
}

/// Writes the op of each initialiser, and the one that runs them all.
pub(super) struct Initialisers {
    /// Whether the node has control inputs or reads a variable, or one that it is computed from
    /// does. An initialiser ignores the former and waits for the latter, so it needs its own copy.
    is_ordered: Vec<bool>,
    /// Whether the node's value comes from a variable that has no initialiser.
    needs_setting: Vec<bool>,
    ops: Vec<String>,
}

impl Initialisers {
    pub(super) fn new(entries: &[Arc<Entry>]) -> Self {
        let (mut is_ordered, mut needs_setting) = (Vec::<bool>::new(), Vec::<bool>::new());
        for entry in entries {
            let any = |flags: &[bool]| entry.node.inputs.iter().any(|id| flags[id.0]);
            is_ordered.push(entry.is_variable() || !entry.control.is_empty() || any(&is_ordered));
            let is_unset = entry.is_variable() && !has_initialiser(entry);
            needs_setting.push(is_unset || any(&needs_setting));
        }
        Self {
            is_ordered,
            needs_setting,
            ops: Vec::new(),
        }
    }

    /// Adds the initialiser of the writer's entry, if that is a variable with one.
    pub(super) fn write(&mut self, writer: &mut Writer<'_>) {
        let (source, variable) = (writer.source, writer.entry);
        let (true, &[initial]) = (variable.is_variable(), &variable.node.inputs[..]) else {
            return;
        };
        let (mut needed, mut unvisited) = (BTreeSet::new(), vec![initial]);
        while let Some(id) = unvisited.pop() {
            if self.is_ordered[id.0] && needed.insert(id) && !source.entry(id).is_variable() {
                unvisited.extend(&source.entry(id).node.inputs);
            }
        }
        let mut copies: HashMap<NodeId, Value> = HashMap::new();
        let value = |copies: &HashMap<_, Value>, id| {
            copies.get(&id).cloned().unwrap_or_else(|| source.value(id))
        };
        for id in needed {
            let entry = source.entry(id);
            let inputs = entry.node.inputs.iter();
            let operands: Vec<Value> = inputs.map(|&id| value(&copies, id)).collect();
            writer.entry = entry;
            let copy = match entry.node.op {
                Op::Variable(_) => {
                    let read = writer.read_handle(entry);
                    let first = has_initialiser(entry).then(|| format!("^{}", part(entry, "init")));
                    writer.last().input.extend(first);
                    Some(read)
                }
                Op::Read => Some(operands[0].clone()),
                _ => writer.lower(&operands),
            };
            copies.extend(copy.map(|copy| (id, copy)));
        }
        writer.write_handle(variable, &value(&copies, initial)).name = part(variable, "init");
        if !self.needs_setting[variable.id.0] {
            self.ops.push(format!("^{}", part(variable, "init")));
        }
    }

    pub(super) fn group(self, from_version: usize) -> Option<NodeDef> {
        let name = match from_version {
            0 => INITIALISER.into(),
            _ => format!("{INITIALISER}_{from_version}"),
        };
        (!self.ops.is_empty()).then(|| no_op(name, self.ops))
    }
}
