//! How large and how deep a program may be. The macro, the builder and the importer all keep to
//! these, and docs/limits.md states them. A release may raise one, and never lowers it.

use crate::error::RuleError;
pub use crate::extent::MAX_EXTENT_TERMS;

/// The axes of a tensor.
pub const MAX_RANK: usize = 256;

/// The axes of a typed handle, whose shape is a tuple.
pub const MAX_HANDLE_RANK: usize = 12;

/// The operands of one node.
pub const MAX_OPERANDS: usize = 1 << 17;

/// The nodes of a graph, by their [`weight`](crate::Node::weight). This many take some gigabytes.
pub const MAX_NODES: usize = 1 << 22;

/// The tensors that a record declares. Records that each hold two of the last double at each level.
pub const MAX_COLUMNS: usize = 10_000;

/// The entries of an array in a block, and the steps of a loop that is unrolled.
pub const MAX_ENTRIES: usize = 1 << 20;

// Each kind of nesting is followed by recursion. These depths fit a 2 MiB stack in an unoptimised
// build.

/// Brackets, prefix operators, casts and braces in the source of a block.
pub const MAX_SYNTAX_DEPTH: usize = 96;

/// Records and arrays.
pub const MAX_RECORD_DEPTH: usize = 32;

/// Loops that are not unrolled.
pub const MAX_LOOP_DEPTH: usize = 32;

/// Branches, as they are traced.
pub const MAX_BRANCH_DEPTH: usize = 32;

/// The calls, loops, branches and `after` blocks that are open while an item is built, itself included.
pub const MAX_CALL_DEPTH: usize = 128;

/// Refuses an operation on too many tensors.
pub fn check_operands(operands: usize) -> Result<(), RuleError> {
    at_most(operands, MAX_OPERANDS, &|| {
        format!("an operation may take {MAX_OPERANDS} operands, and this one has {operands}")
    })
}

/// Refuses a graph that `cause` would bring to too many nodes.
pub fn check_nodes(nodes: usize, cause: &str) -> Result<(), RuleError> {
    at_most(nodes, MAX_NODES, &|| {
        format!("a graph may hold {MAX_NODES} nodes, and `{cause}` would make it {nodes} or more")
    })
}

/// Refuses a loop that is too deep. One with no other around it has depth 1.
pub fn check_loop_depth(depth: usize) -> Result<(), RuleError> {
    at_most(depth, MAX_LOOP_DEPTH, &|| {
        format!("loops may nest {MAX_LOOP_DEPTH} deep, and these are nested {depth} deep")
    })
}

/// Refuses a branch that is too deep. One with no other around it has depth 1.
pub fn check_branch_depth(depth: usize) -> Result<(), RuleError> {
    at_most(depth, MAX_BRANCH_DEPTH, &|| {
        format!(
            "branches may nest {MAX_BRANCH_DEPTH} deep, and these are nested {depth} deep\n\
             each `else if`, and what follows a `break` or a `continue`, is one deeper"
        )
    })
}

/// Refuses an `item` that is built too deep in others.
pub fn check_call_depth(depth: usize, item: &str) -> Result<(), RuleError> {
    at_most(depth, MAX_CALL_DEPTH, &|| {
        format!(
            "calls nest more than {MAX_CALL_DEPTH} deep: {depth} at `{item}`, with the loops, branches and `after` blocks around them"
        )
    })
}

/// Refuses to unroll too many steps of the loop over `variable`.
pub fn check_unrolled(steps: usize, variable: &str) -> Result<(), RuleError> {
    at_most(steps, MAX_ENTRIES, &|| {
        format!(
            "the loop over `{variable}` is unrolled, so it may take {MAX_ENTRIES} steps, and not {steps}"
        )
    })
}

/// Refuses arrays that hold too many copies of one tensor.
pub fn check_entries(entries: usize, owner: &str) -> Result<(), RuleError> {
    at_most(entries, MAX_ENTRIES, &|| {
        format!("the arrays in `{owner}` may have {MAX_ENTRIES} entries, and have {entries}")
    })
}

/// Refuses calls, loops and branches that nest too deep in a graph.
pub fn check_body_depth(depth: usize) -> Result<(), RuleError> {
    at_most(depth, MAX_CALL_DEPTH, &|| {
        format!(
            "calls, loops and branches may nest {MAX_CALL_DEPTH} deep, and these are nested {depth} deep"
        )
    })
}

fn at_most(value: usize, limit: usize, message: &dyn Fn() -> String) -> Result<(), RuleError> {
    match value <= limit {
        true => Ok(()),
        false => Err(RuleError::new(message())),
    }
}
