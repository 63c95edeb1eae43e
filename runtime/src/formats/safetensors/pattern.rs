//! Keys as paths: the prefixes of `under`, the patterns of `ignore`, and which of them to suggest.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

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

/// Short patterns that cover `unused` and none of `kept`, and the keys that have no such pattern.
pub(super) fn covering(unused: &[String], kept: &[&str]) -> (Vec<String>, Vec<String>) {
    let kept_prefixes: HashSet<&str> = kept.iter().flat_map(|key| prefixes(key)).collect();
    let is_literal = |prefix: &str| !prefix.contains(ANY_PART) && trimmed(prefix) == prefix;
    let (mut is_free, mut patterns, mut exact) = (HashMap::new(), BTreeSet::new(), Vec::new());
    for key in unused {
        let prefix = prefixes(key).find(|p| is_literal(p) && !kept_prefixes.contains(p));
        let Some(prefix) = prefix else {
            exact.push(key.clone());
            continue;
        };
        let general = generalised(prefix);
        let covers_none = |general: &String| !kept.iter().any(|key| covers(general, key));
        let is_general = general != prefix
            && *is_free
                .entry(general.clone())
                .or_insert_with_key(covers_none);
        patterns.insert(if is_general { general } else { prefix.into() });
    }
    (patterns.into_iter().collect(), exact)
}

/// The prefixes under which `keys` has the most of `wanted`, if that is more than half. A record's
/// `own` name goes before the others, which may hold its optimiser's moments.
pub(super) fn likely_prefixes(
    wanted: &[String],
    keys: &[String],
    own: Option<&str>,
) -> Vec<String> {
    let mut counts = counts_under(wanted, keys, &SEPARATORS);
    let is_most = |count: usize| 2 * count > wanted.len();
    match own.and_then(|own| counts.get_key_value(own)) {
        Some((&own, count)) if is_most(*count) || Some(count) == counts.values().max() => {
            vec![own.into()]
        }
        _ => {
            counts.retain(|_, count| is_most(*count));
            greatest(&counts)
        }
    }
}

/// The records among `variables` that have the most of `keys` as the paths of their leaves.
pub(super) fn likely_records(keys: &[String], variables: &[String]) -> Vec<String> {
    greatest(&counts_under(keys, variables, &['.']))
}

/// For each prefix, how many of `short` are in `long` after it and one of `separators`.
fn counts_under<'a>(
    short: &[String],
    long: &'a [String],
    separators: &[char],
) -> BTreeMap<&'a str, usize> {
    let short: HashSet<&str> = short.iter().map(String::as_str).collect();
    let mut found = HashSet::new();
    for key in long {
        for prefix in prefixes(key).filter(|prefix| trimmed(prefix) == *prefix) {
            let rest = key[prefix.len()..].strip_prefix(separators);
            found.extend(
                rest.filter(|rest| short.contains(rest))
                    .map(|rest| (prefix, rest)),
            );
        }
    }
    let mut counts = BTreeMap::new();
    for (prefix, _) in found {
        *counts.entry(prefix).or_default() += 1;
    }
    counts
}

fn greatest(counts: &BTreeMap<&str, usize>) -> Vec<String> {
    let most = counts.values().max();
    let best = counts.iter().filter(|(_, count)| Some(*count) == most);
    best.map(|(&prefix, _)| prefix.into()).collect()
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
