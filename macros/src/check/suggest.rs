//! Finding the name that a misspelt one was meant to be.

use std::collections::BTreeSet;

use strsim::osa_distance;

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
    let written = name.to_lowercase();
    let scored = candidates.into_iter().filter_map(|candidate| {
        let other = candidate.to_lowercase();
        let [own, its] = [&written, &other].map(|word| word.chars().count());
        let allowed = own.max(its) / 3;
        let is_near = own.abs_diff(its) <= allowed && candidate != name;
        let edits = is_near.then(|| osa_distance(&written, &other))?;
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
    let written = name.to_lowercase();
    let letters = |word: &str| BTreeSet::from_iter(word.chars());
    let ends = |word: &str| (word.chars().next(), word.chars().next_back());
    built_in.into_iter().find(|meant| {
        (letters(&written) == letters(meant) || (meant.len() > 5 && ends(&written) == ends(meant)))
            && written.chars().count().abs_diff(meant.len()) <= 1
            && osa_distance(&written, meant) <= 1
    })
}
