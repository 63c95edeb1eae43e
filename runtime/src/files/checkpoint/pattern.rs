//! Keys as paths: the prefixes of `under`, the patterns of `ignore`, and which of them to suggest.

use std::collections::{BTreeSet, HashMap, HashSet};

/// Records join the parts of a key with dots, and name scopes with slashes.
const SEPARATORS: [char; 2] = ['.', '/'];

const ANY_PART: &str = "*";

/// A prefix or a pattern without the separator that may end it.
pub(super) fn trimmed(prefix: &str) -> &str {
    prefix.strip_suffix(SEPARATORS).unwrap_or(prefix)
}

/// The rest of a key that lies under `prefix`.
pub(super) fn strip<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.strip_prefix(prefix)?.strip_prefix(SEPARATORS)
}

/// Whether `key` is `pattern` or lies under it.
pub(super) fn covers(pattern: &str, key: &str) -> bool {
    let mut parts = key.split_inclusive(SEPARATORS);
    let mut wanted = trimmed(pattern).split_inclusive(SEPARATORS);
    let is_part = |wanted: &str| {
        parts.next().is_some_and(|part| {
            let (name, separator) = wanted.split_at(trimmed(wanted).len());
            (name == ANY_PART || name == trimmed(part)) && part.ends_with(separator)
        })
    };
    pattern == key || !trimmed(pattern).is_empty() && wanted.all(is_part)
}

pub(super) fn first_parts<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<String> {
    let parts: BTreeSet<_> = keys.flat_map(|key| prefixes(key).next()).collect();
    parts.into_iter().map(str::to_owned).collect()
}

/// Short patterns that cover all of `unused` and none of `kept`, as far as there are such.
pub(super) fn covering(unused: &[String], kept: &[&str]) -> Vec<String> {
    let kept_prefixes: HashSet<&str> = kept.iter().flat_map(|key| prefixes(key)).collect();
    let mut is_free = HashMap::new();
    let mut pattern = |key: &str| {
        let prefix = prefixes(key).find(|prefix| !kept_prefixes.contains(prefix));
        let prefix = prefix.unwrap_or(key);
        let general = generalised(prefix);
        let covers_none = |general: &String| !kept.iter().any(|key| covers(general, key));
        if general != prefix
            && *is_free
                .entry(general.clone())
                .or_insert_with_key(covers_none)
        {
            return general;
        }
        prefix.to_owned()
    };
    let patterns: BTreeSet<_> = unused.iter().map(|key| pattern(key)).collect();
    patterns.into_iter().collect()
}

/// The prefix under which `unused` has more than half of `missing`.
pub(super) fn likely_prefix<'a>(missing: &[String], unused: &'a [String]) -> Option<&'a str> {
    let missing: HashSet<&str> = missing.iter().map(String::as_str).collect();
    let mut counts = HashMap::<&str, usize>::new();
    for key in unused {
        for prefix in prefixes(key) {
            if strip(key, prefix).is_some_and(|rest| missing.contains(rest)) {
                *counts.entry(prefix).or_default() += 1;
            }
        }
    }
    let best = counts
        .into_iter()
        .max_by_key(|&(prefix, count)| (count, prefix));
    best.filter(|(_, count)| 2 * count > missing.len())
        .map(|(prefix, _)| prefix)
}

/// Each run of whole parts that a key starts with, shortest first, and last the key itself.
fn prefixes(key: &str) -> impl Iterator<Item = &str> {
    let ends = key.match_indices(SEPARATORS).map(|(end, _)| end);
    let ends = ends.filter(|&end| end > 0).chain([key.len()]);
    ends.map(|end| &key[..end])
}

/// With any position in place of each position that has parts after it.
fn generalised(prefix: &str) -> String {
    let parts = prefix.split_inclusive(SEPARATORS).map(|part| {
        let (name, separator) = part.split_at(trimmed(part).len());
        match name.parse::<usize>().is_ok() && !separator.is_empty() {
            true => format!("{ANY_PART}{separator}"),
            false => part.to_owned(),
        }
    });
    parts.collect()
}
