//! Finding the name that a misspelt one was meant to be.

use std::collections::BTreeSet;

/// A line that offers the closest candidate, or nothing if none is close.
pub(super) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    offer(closest(name, candidates))
}

pub(super) fn offer(meant: Option<&str>) -> String {
    meant.map_or(String::new(), |meant| {
        format!("\nhelp: did you mean `{meant}`?")
    })
}

/// The candidate fewest edits away, if those change at most a third of the name. Case is free.
pub(super) fn closest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let letters = |word: &str| word.to_lowercase().chars().collect::<Vec<_>>();
    let written = letters(name);
    let scored = candidates.into_iter().filter_map(|candidate| {
        let other = letters(candidate);
        let allowed = written.len().max(other.len()) / 3;
        let is_near = written.len().abs_diff(other.len()) <= allowed && candidate != name;
        let edits = is_near.then(|| distance(&written, &other))?;
        (edits <= allowed).then_some((edits, candidate))
    });
    scored.min().map(|(_, candidate)| candidate)
}

/// The built-in name that `name` is surely a slip of the fingers for.
///
/// The functions of mathematics lie close together, as `gelu` and `relu` or `sort` and `sqrt` do, so
/// in a short name only a swap or a doubled letter counts, and in a long one no change at either end.
pub(super) fn slip_for<'a>(
    name: &str,
    built_in: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let written: Vec<char> = name.to_lowercase().chars().collect();
    built_in.into_iter().find(|candidate| {
        let meant: Vec<char> = candidate.chars().collect();
        let letters = |word: &[char]| BTreeSet::from_iter(word.iter().copied());
        let has_same_ends = (written.first(), written.last()) == (meant.first(), meant.last());
        (letters(&written) == letters(&meant) || (meant.len() > 5 && has_same_ends))
            && written.len().abs_diff(meant.len()) <= 1
            && distance(&written, &meant) <= 1
    })
}

/// The number of insertions, deletions, replacements and swaps of neighbours between two words.
fn distance(a: &[char], b: &[char]) -> usize {
    let mut rows = vec![(0..=b.len()).collect::<Vec<_>>()];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let replaced = rows[i][j] + usize::from(a[i] != b[j]);
            let mut best = replaced.min(rows[i][j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                best = best.min(rows[i - 1][j - 1] + 1);
            }
            row.push(best);
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
