//! Arrays and checkpoints on disk.

#[cfg(unix)]
mod atomic;
mod checkpoint;
mod help;
mod npy;
mod npz;
mod records;
mod saving_back;
mod shards;
mod strict;

use std::path::{Path, PathBuf};

use eingraph::{AnyArray, Error, Graph, Result, Session, c32, c64};
use ndarray::{Array3, arr0, array};
use serde_json::Value;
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

/// A session whose variables have the types of `values`, and no value yet.
fn unset(values: &[(&str, AnyArray)]) -> Session {
    let graph = Graph::new();
    for (name, value) in values {
        graph
            .unset_variable(name, value.dtype(), value.shape())
            .unwrap();
    }
    Session::new(&graph)
}

fn holding(values: &[(&str, AnyArray)]) -> Session {
    let session = unset(values);
    for (name, value) in values {
        session.set(name, value).unwrap();
    }
    session
}

#[track_caller]
fn assert_holds(session: &Session, values: &[(&str, AnyArray)]) {
    for (name, value) in values {
        assert_eq!(session.get(name).as_ref(), Ok(value), "{name}");
    }
}

fn safetensors(header: &Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// An `i64` scalar for each word of `keys`, counting from `first`.
fn scalars(keys: &str, first: i64) -> Vec<(&str, AnyArray)> {
    let pairs = keys.split(' ').zip(first..);
    pairs.map(|(key, n)| (key, arr0(n).into())).collect()
}
