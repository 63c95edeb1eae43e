//! Arrays and checkpoints on disk.

#[cfg(unix)]
mod atomic;
mod checkpoint;
mod npy;
mod records;

use std::path::{Path, PathBuf};

use eingraph::{AnyArray, Error, Result, c32, c64};
use ndarray::{Array3, arr0, array};
use tempfile::TempDir;

/// A path in a new directory, which lasts as long as the first value.
fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    (directory, path)
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// An array of each element type, a scalar and an empty one. The version-1 checkpoint holds these.
fn samples() -> [(&'static str, AnyArray); 9] {
    [
        (
            "layer/weight",
            array![[1.5_f32, -2.0, 3.25], [f32::MAX, 1e-40, f32::INFINITY]].into(),
        ),
        ("layer/bias", array![0.1, -1e300].into()),
        ("ids", array![i32::MIN, 0, i32::MAX].into()),
        ("steps", arr0(i64::MIN + 1).into()),
        ("mask", array![true, false, true].into()),
        (
            "phase",
            array![[c32::new(1.0, -2.0)], [c32::new(0.5, 3.0)]].into(),
        ),
        (
            "wave",
            array![c64::new(0.1, 0.2), c64::new(-3.0, 4.0), c64::I].into(),
        ),
        ("größe \"z\"", arr0(c64::new(5.0, -6.0)).into()),
        ("empty", Array3::<f32>::zeros((2, 0, 3)).into()),
    ]
}

/// The error must be about a file, name it, and say `expected`.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, file: &Path, expected: &str) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(
        matches!(&error, Error::File { path, .. } if path == file),
        "{message}"
    );
    assert!(message.contains(&*file.to_string_lossy()), "{message}");
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
