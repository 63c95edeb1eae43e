//! What a block can ask of each leaf of a record, and the patterns that choose leaves by their paths.

use std::sync::Arc;

/// In the name of a row, where the position in an array goes. No node's name may hold it.
///
/// After anything but a dot it marks an optional field, and nothing takes its place.
pub const POSITION: char = ':';

/// It is known when the item is built, and becomes a constant for each copy of a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Property {
    /// The number of the copy.
    Position,
    /// The number of axes of the input.
    Rank,
    /// Whether the leaf is in a `#[frozen]` field, given whether its column is.
    Frozen(bool),
    /// Whether a pattern [covers] the leaf's path, which is spelt as the name of a row.
    Named {
        path: Arc<str>,
        patterns: Vec<Arc<str>>,
    },
}

/// Whether `path` is what `pattern` names or lies under that. Both have dots between their parts, and a
/// `*` stands for any number of parts. A [`POSITION`] in the path may be any number.
pub fn covers(pattern: &str, path: &str) -> bool {
    let parts = Vec::from_iter(path.split('.').filter(|part| !part.is_empty()));
    // Whether the pattern so far can end before each part, or after the last.
    let mut can_end = vec![false; parts.len() + 1];
    can_end[0] = true;
    for wanted in pattern.split('.') {
        if wanted == "*" {
            let first = can_end.iter().position(|&can| can);
            can_end[first.unwrap_or(parts.len() + 1)..].fill(true);
            continue;
        }
        for (at, part) in parts.iter().enumerate().rev() {
            can_end[at + 1] = can_end[at]
                && match part.trim_end_matches(POSITION) {
                    "" => wanted.parse::<usize>().is_ok(),
                    name => name == wanted,
                };
        }
        can_end[0] = false;
    }
    can_end.contains(&true)
}
