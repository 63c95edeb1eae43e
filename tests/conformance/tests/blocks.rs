//! Every reference case of rank 12 or less through `graph!`, where an error is a compile error.

#[path = "../../common/rustc.rs"]
mod rustc;

use std::collections::BTreeSet;
use std::path::Path;

use eingraph_conformance::cases::{self, Case};
use eingraph_conformance::{accepted, arrays, expected};

fn cases(accepted: bool) -> Vec<Case> {
    let mut cases = cases::all();
    cases.retain(|case| case.fits_a_block() && case.result.is_some() == accepted);
    assert!(cases.len() > 90);
    cases
}

#[test]
fn valid_cases_give_the_reference_results() {
    for case in cases(true) {
        let found = accepted::run(&case.id, &arrays(&case, |x| x)).unwrap();
        assert_eq!(Some(found), expected(&case, |x| x), "{}", case.id);
    }
}

#[test]
fn each_invalid_case_is_one_error_of_ours() {
    let refused = Path::new(concat!(env!("OUT_DIR"), "/refused.rs"));
    let (diagnostics, mut lines) = (rustc::diagnostics(refused), BTreeSet::new());
    for error in diagnostics.iter().filter(|said| said["level"] == "error") {
        let (text, span) = (error["rendered"].as_str().unwrap(), &error["spans"][0]);
        // The macro's own errors have no code, unlike rustc's.
        assert!(
            error["code"].is_null() && !text.contains("panicked"),
            "{text}"
        );
        assert!(span["file_name"] == refused.to_str().unwrap(), "{text}");
        assert!(
            lines.insert(span["line_start"].as_u64().unwrap()),
            "a second error: {text}"
        );
    }
    for (line, case) in (1..).zip(cases(false)) {
        assert!(lines.contains(&line), "{case:?} compiled");
    }
}
