//! The attributes on every node that we write, which say whether it is still as we wrote it.
//!
//! TensorFlow keeps attributes when it renames or rewires a node. What they say of the node then no
//! longer holds, and the importer must go by the TensorFlow ops instead.

use eingraph_ir::RuleError;

use super::proto::{Attr, Edge, NodeDef};

/// Rises when a release writes something that an earlier one would misread.
const FORMAT_VERSION: i64 = 1;

const VERSION: &str = "_eingraph_version";
const NAME: &str = "_eingraph_name";
const CHECK: &str = "_eingraph_check";

#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp<'a> {
    /// What has been put before the node's name since. Nodes with one prefix are one copy of a graph.
    pub(super) prefix: &'a str,
    pub(super) is_intact: bool,
}

/// Stamps a node whose name, op and inputs are final.
pub(super) fn write(node: &mut NodeDef) {
    node.set(VERSION, Attr::Int(FORMAT_VERSION));
    node.set(NAME, Attr::text(&*node.name));
    if let Some(check) = check(node, "") {
        node.set(CHECK, Attr::Int(check));
    }
}

/// `None` for a node that we did not write, or one that has been given another name altogether.
pub(super) fn read(node: &NodeDef) -> Result<Option<Stamp<'_>>, RuleError> {
    match node.optional(VERSION)? {
        None => return Ok(None),
        Some(1..=FORMAT_VERSION) => {}
        Some(version) => {
            let message = format!(
                "it is in version {version} of eingraph's format, and this release reads version {FORMAT_VERSION}"
            );
            return Err(RuleError::new(message).help("use a later release of eingraph"));
        }
    }
    let (name, stated): (&str, i64) = (node.get(NAME)?, node.get(CHECK)?);
    Ok(node.name.strip_suffix(name).map(|prefix| Stamp {
        prefix,
        is_intact: check(node, prefix) == Some(stated),
    }))
}

/// The hash of the op and the inputs, or `None` if an input lacks the prefix.
fn check(node: &NodeDef, prefix: &str) -> Option<i64> {
    let edges = node.input.iter().map(|input| Edge::parse(input));
    let (operands, mut control): (Vec<_>, Vec<_>) = edges.partition(|edge| edge.output.is_some());
    control.sort_unstable();
    control.dedup();
    let mut text = node.op.clone();
    for Edge { node, output } in operands.into_iter().chain(control) {
        let node = node.strip_prefix(prefix)?;
        text += &match output {
            Some(output) => format!(" {node}:{output}"),
            None => format!(" ^{node}"),
        };
    }
    Some(hash(text.as_bytes()) as i64)
}

/// The 64-bit FNV-1a hash.
pub(super) fn hash(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}
