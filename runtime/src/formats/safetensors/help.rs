//! The advice for a checkpoint that does not fit. A chain of calls that it offers takes every key
//! that is wanted, and at least one.

use eingraph_ir::list;

use super::wanted::Wanted;
use super::{Checkpoint, pattern};
use crate::error::quoted;

pub(super) fn help(checkpoint: &Checkpoint, wanted: &Wanted<'_>) -> Option<String> {
    if wanted.is_any_in(checkpoint) {
        let (allowed, aims) = allowing(checkpoint.clone(), wanted);
        let aims = aims.join(", and ");
        return (!aims.is_empty()).then(|| format!("{aims}, load from {}", spelt(&allowed)));
    }
    let keys: Vec<_> = checkpoint.keys.keys().cloned().collect();
    let prefixes = pattern::likely_prefixes(&wanted.keys, &keys, wanted.record.as_deref());
    let chain = |prefix: &String| {
        let inside = checkpoint.clone().under(prefix);
        spelt(&match wanted.follows_file {
            true => inside,
            false => allowing(inside, wanted).0,
        })
    };
    let (under, chains) = (quoted(&prefixes), list(prefixes.iter().map(chain)));
    match prefixes.len() {
        0 => no_key_fits(&keys, wanted),
        1 => Some(format!(
            "to read the keys under {under}, load from {chains}"
        )),
        _ => Some(format!(
            "the keys under {under} fit equally well; load from the one that you mean: {chains}"
        )),
    }
}

/// The checkpoint with the calls that allow what is left over on either side, and their aims.
fn allowing(mut checkpoint: Checkpoint, wanted: &Wanted<'_>) -> (Checkpoint, Vec<&'static str>) {
    let (kept, unused) = wanted.partition(&checkpoint);
    let (patterns, exact) = pattern::covering(&unused, &kept);
    let mut aims = Vec::new();
    if !unused.is_empty() {
        aims.push("to leave those keys out");
    }
    if !patterns.is_empty() {
        checkpoint = checkpoint.ignore(patterns);
    }
    if !exact.is_empty() {
        checkpoint = checkpoint.ignore_exact(exact);
    }
    if wanted.has_values && !checkpoint.is_partial && !wanted.missing(&checkpoint).is_empty() {
        checkpoint = checkpoint.partial();
        aims.push("to let variables without a key stay as they are");
    }
    (checkpoint, aims)
}

fn no_key_fits(keys: &[String], wanted: &Wanted<'_>) -> Option<String> {
    let Some(example) = keys.first() else {
        return Some("no key is left to load".into());
    };
    let records = pattern::likely_records(keys, &wanted.keys);
    if wanted.has_values && !records.is_empty() {
        let records = records.join("` or `");
        return Some(format!(
            "its keys are paths in the record `{records}`; pass that record to `load_record`"
        ));
    }
    (!wanted.keys.is_empty()).then(|| {
        format!(
            "no key fits, so nothing would be loaded; a field of a record can take any key, as in `#[name = {example:?}]`"
        )
    })
}

fn spelt(checkpoint: &Checkpoint) -> String {
    format!("`Checkpoint::open(path)?{}`", checkpoint.calls)
}
