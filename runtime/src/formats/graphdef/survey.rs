//! What an export must know of the whole graph before it writes a node: the dimensions that each
//! node mentions, the functions that are called, and the kernels.
//!
//! Each body is searched once, however many nodes share it. What is found first keeps its number
//! as the graph grows, so pieces agree.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use eingraph_ir::{Body, Extent, Extern, Node, Op, Symbol, Trips};

#[derive(Default)]
pub(super) struct Survey {
    dimensions: HashMap<*const Body, BTreeSet<Symbol>>,
    /// How the name of the function starts, for each body and rule of a callee.
    stems: HashMap<*const Body, String>,
    /// The first with each name.
    kernels: HashMap<Arc<str>, Arc<Extern>>,
    /// A name that two kernels have.
    pub(super) ambiguous_kernel: Option<Arc<str>>,
}

impl Survey {
    /// Each dimension that the node mentions, in its bodies too.
    pub(super) fn visit(&mut self, node: &Node) -> BTreeSet<Symbol> {
        let mut found = BTreeSet::new();
        for body in node.op.bodies() {
            found.extend(self.visit_body(body));
        }
        match &node.op {
            Op::Call(callee) => (node.op.bodies()).for_each(|body| self.name(body, &callee.name)),
            Op::Loop {
                trips: Trips::Count(count),
                ..
            } => found.extend(count.symbols().into_iter().cloned()),
            Op::Loop { .. } | Op::Branch { .. } => {}
            op => found.extend(symbols(op)),
        }
        if let Op::Extern(external) = &node.op {
            let first = self.kernels.entry(Arc::clone(&external.name));
            let first = first.or_insert_with(|| Arc::clone(external));
            if !Arc::ptr_eq(&first.kernel, &external.kernel) {
                self.ambiguous_kernel = Some(Arc::clone(&external.name));
            }
        }
        let sides = node.conditions.iter().flat_map(|c| [&c.left, &c.right]);
        let extents = sides.chain(&node.ty.shape);
        found.extend(extents.flat_map(Extent::symbols).cloned());
        found
    }

    pub(super) fn stem(&self, body: &Arc<Body>) -> String {
        self.stems[&Arc::as_ptr(body)].clone()
    }

    fn visit_body(&mut self, body: &Arc<Body>) -> BTreeSet<Symbol> {
        let key = Arc::as_ptr(body);
        if !self.dimensions.contains_key(&key) {
            let mut found = BTreeSet::new();
            for (_, node) in body.nodes() {
                found.extend(self.visit(node));
            }
            self.dimensions.insert(key, found);
        }
        self.dimensions[&key].clone()
    }

    /// The number keeps apart bodies that are equal but not shared.
    fn name(&mut self, body: &Arc<Body>, callee: &str) {
        let number = self.stems.len();
        self.stems.entry(Arc::as_ptr(body)).or_insert_with(|| {
            let plain = callee.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            format!("Call_{number}_{plain}")
        });
    }
}

/// Those of an op that has no body.
fn symbols(op: &Op) -> Vec<Symbol> {
    let found = RefCell::new(Vec::new());
    let note = |symbol: &Symbol| {
        found.borrow_mut().push(symbol.clone());
        None
    };
    op.substitute(&note, &[]);
    found.into_inner()
}
