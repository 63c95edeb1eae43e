//! The language and the API of eingraph 0.1.

mod builder;
mod devices;
mod errors;
mod files;
mod functions;
mod graphs;
mod indices;
mod loops;
mod networks;
mod records;
mod sessions;
mod types;
mod whole;

#[track_caller]
fn assert_close<'a>(found: impl IntoIterator<Item = &'a f64>, expected: &[f64]) {
    let found: Vec<f64> = found.into_iter().copied().collect();
    let mut pairs = found.iter().zip(expected);
    assert!(
        found.len() == expected.len() && pairs.all(|(a, b)| (a - b).abs() < 1e-9),
        "{found:?} is not {expected:?}"
    );
}
