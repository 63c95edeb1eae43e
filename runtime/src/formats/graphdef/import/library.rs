//! The functions of a file, and the bounds on reading them.
//!
//! A function may name itself, or be named any number of times, so each reading is counted.

use std::cell::Cell;
use std::collections::HashMap;

use eingraph_ir::RuleError;
use eingraph_ir::limits::MAX_LOOP_DEPTH;
use prost::Message;

use super::call::Built;
use crate::formats::graphdef::proto::{FunctionDef, GraphDef};

/// An import may read this many bytes of functions, and [`READINGS`] times the file's.
const ALLOWANCE: usize = 1 << 22;
const READINGS: usize = 64;

pub(super) struct Library<'a> {
    functions: HashMap<&'a str, &'a FunctionDef>,
    bytes_left: Cell<usize>,
}

impl<'a> Library<'a> {
    pub(super) fn new(def: &'a GraphDef, file_size: usize) -> Self {
        let named = |function: &'a FunctionDef| (&*function.signature.name, function);
        Self {
            functions: def.functions().iter().map(named).collect(),
            bytes_left: Cell::new(file_size.saturating_mul(READINGS).saturating_add(ALLOWANCE)),
        }
    }

    /// The function of a loop that is inside `nesting` others.
    pub(super) fn open(&self, name: &str, nesting: usize) -> Built<&'a FunctionDef> {
        if nesting >= MAX_LOOP_DEPTH {
            let message = format!("loops are nested more than {MAX_LOOP_DEPTH} deep");
            return Err(RuleError::new(message));
        }
        let missing = || RuleError::new(format!("its function `{name}` is not in the file"));
        let function = self.functions.get(name).ok_or_else(missing)?;
        self.charge(function.encoded_len())?;
        Ok(function)
    }

    pub(super) fn charge(&self, bytes: usize) -> Built<()> {
        let message = "the file's loops expand to far more than its size accounts for";
        let left = self.bytes_left.get().checked_sub(bytes);
        (self.bytes_left).set(left.ok_or_else(|| RuleError::new(message))?);
        Ok(())
    }
}
