//! What a file's nodes name: its functions, with the bounds on reading them, and the caller's kernels.
//!
//! A function may name itself, or be named any number of times, so each reading is counted.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use eingraph_ir::limits::{MAX_CALL_DEPTH, MAX_LOOP_DEPTH};
use eingraph_ir::{Callee, Extent, RuleError, Type};
use prost::Message;

use super::output::Built;
use crate::error::{Error, Result};
use crate::formats::graphdef::proto::{FunctionDef, GraphDef};
use crate::kernel::Kernel;

/// An import may read this many bytes of functions, and [`READINGS`] times the file's.
const ALLOWANCE: usize = 1 << 22;
const READINGS: usize = 64;

/// What a node of a body counts as, in bytes of a function.
const NODE_BYTES: usize = 16;

/// How deep functions may nest that are imported by their TensorFlow ops. A level takes 20 KB of
/// stack in an unoptimised build.
const MAX_IMPORTED_DEPTH: usize = 64;

/// The elements of a tensor, if they are integers that follow from constants and shapes.
pub(super) type Known = Option<Rc<[Extent]>>;

/// All that the import of one of TensorFlow's functions sees of an argument.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Argument {
    /// Among those of the function.
    pub(super) position: usize,
    pub(super) ty: Type,
    pub(super) known: Known,
}

/// One of TensorFlow's functions for some arguments, with what is known of each result.
pub(super) type Instance = Rc<(Arc<Callee>, Vec<Known>)>;

/// By the function's name and its arguments. One that is still being imported is `None`.
type Instances = HashMap<(String, Vec<Argument>), Option<Instance>>;

pub(super) struct Library<'a> {
    functions: HashMap<&'a str, &'a FunctionDef>,
    bytes_left: Cell<usize>,
    pub(super) instances: RefCell<Instances>,
    kernels: HashMap<&'a str, &'a Kernel>,
    missing_kernels: RefCell<BTreeSet<String>>,
}

impl<'a> Library<'a> {
    pub(super) fn new(def: &'a GraphDef, file_size: usize, kernels: &'a [Kernel]) -> Self {
        let named = |function: &'a FunctionDef| (&*function.signature.name, function);
        Self {
            functions: def.functions().iter().map(named).collect(),
            bytes_left: Cell::new(file_size.saturating_mul(READINGS).saturating_add(ALLOWANCE)),
            instances: RefCell::default(),
            kernels: kernels.iter().map(|own| (own.name(), own)).collect(),
            missing_kernels: RefCell::default(),
        }
    }

    pub(super) fn open(&self, name: &str) -> Built<&'a FunctionDef> {
        let missing = || RuleError::new(format!("its function `{name}` is not in the file"));
        let function = self.functions.get(name).ok_or_else(missing)?;
        self.charge(function.encoded_len())?;
        Ok(function)
    }

    pub(super) fn charge(&self, bytes: usize) -> Built<()> {
        let message = "the file's functions expand to far more than its size accounts for";
        let left = self.bytes_left.get().checked_sub(bytes);
        (self.bytes_left).set(left.ok_or_else(|| RuleError::new(message))?);
        Ok(())
    }

    pub(super) fn charge_nodes(&self, nodes: usize) -> Built<()> {
        self.charge(nodes.saturating_mul(NODE_BYTES))
    }

    /// A kernel that is missing has a stand-in, so that [one error](Self::check_kernels) lists all.
    pub(super) fn kernel(&self, name: &str) -> Kernel {
        self.kernels.get(name).copied().cloned().unwrap_or_else(|| {
            self.missing_kernels.borrow_mut().insert(name.into());
            Kernel::new(name, |_| Err("the import was not given it".into()))
        })
    }

    pub(super) fn check_kernels(&self) -> Result<()> {
        let kernels = Vec::from_iter(self.missing_kernels.take());
        match kernels.is_empty() {
            true => Ok(()),
            false => Err(Error::MissingKernels { kernels }),
        }
    }
}

/// How many bodies are around a node, and how many of them are loops.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    bodies: usize,
    loops: usize,
}

impl Depth {
    pub(super) fn is_outermost(self) -> bool {
        self.bodies == 0
    }

    /// Whether it is that of a body which is in no other.
    pub(super) fn is_first(self) -> bool {
        self.bodies == 1
    }

    pub(super) fn in_body(mut self) -> Built<Self> {
        self.bodies += 1;
        self.check(MAX_CALL_DEPTH).map(|()| self)
    }

    pub(super) fn check_imported(self) -> Built<()> {
        self.check(MAX_IMPORTED_DEPTH)
    }

    fn check(self, limit: usize) -> Built<()> {
        match self.bodies <= limit {
            true => Ok(()),
            false => Err(RuleError::new(format!(
                "functions are recursive, or are nested more than {limit} deep"
            ))),
        }
    }

    pub(super) fn in_loop(mut self) -> Built<Self> {
        self.loops += 1;
        match self.loops <= MAX_LOOP_DEPTH {
            true => self.in_body(),
            false => Err(RuleError::new(format!(
                "loops are nested more than {MAX_LOOP_DEPTH} deep"
            ))),
        }
    }
}
