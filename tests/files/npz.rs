//! NumPy's `.npz` files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, ErrorKind, Write};
use std::path::Path;

use eingraph::{
    AnyArray, Checkpoint, Error, Npz, Result, c64, read_npz, write_npz, write_npz_compressed,
};
use ndarray::{Array, Array1, ArrayD, Ix1, Ix2, arr0, array};
use zip::write::SimpleFileOptions;

use crate::{assert_holds, assert_refused, fixture, holding, samples, scratch, unset};

/// What the fixtures hold.
fn from_numpy() -> [(&'static str, AnyArray); 4] {
    let counting = Array::from_shape_fn((2, 3, 4), |(i, j, k)| (i * 12 + j * 4 + k) as f64);
    [
        ("plain", counting.mapv(|x| x as i32).into()),
        ("half", counting.mapv(|x| x as f32).into()),
        ("fortran", counting.into()),
        ("größe/z", arr0(c64::new(5.0, -6.0)).into()),
    ]
}

fn map(arrays: &[(&str, AnyArray)]) -> BTreeMap<String, AnyArray> {
    arrays
        .iter()
        .map(|(key, x)| (key.to_string(), x.clone()))
        .collect()
}

fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn files_from_numpy_read_as_arrays_and_as_checkpoints() -> Result<()> {
    for name in ["foreign/stored.npz", "foreign/compressed.npz"] {
        assert_eq!(read_npz(fixture(name))?, map(&from_numpy()));
        let session = unset(&from_numpy());
        session.load(fixture(name))?;
        assert_holds(&session, &from_numpy());
        let refusal = unset(&from_numpy()[1..]).load(fixture(name)).unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("no variable takes its `plain`")
        );
    }
    Ok(())
}

/// Older releases of Python state a zip64 member's sizes in the plain fields too.
#[test]
fn sizes_may_be_stated_twice() -> Result<()> {
    let (_directory, path) = scratch();
    let mut bytes = fs::read(fixture("foreign/stored.npz")).unwrap();
    assert_eq!(bytes[18..26], [0xff; 8]);
    bytes[18..26].copy_from_slice(&[224, 0, 0, 0, 224, 0, 0, 0]);
    bytes[4] = 20;
    fs::write(&path, bytes).unwrap();
    assert_eq!(read_npz(&path)?, map(&from_numpy()));
    Ok(())
}

/// `read_npz.py` has NumPy read these.
#[test]
fn copies_are_written_for_numpy() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("npz");
    fs::create_dir_all(&folder).unwrap();
    let arrays = read_npz(fixture("foreign/stored.npz"))?;
    let paths = ["stored.npz", "compressed.npz"].map(|name| folder.join(name));
    write_npz(&paths[0], &arrays)?;
    write_npz_compressed(&paths[1], &arrays)?;
    assert_eq!(
        [read_npz(&paths[0])?, read_npz(&paths[1])?],
        [arrays.clone(), arrays]
    );
    Ok(())
}

#[test]
fn every_element_type_comes_back_compressed_or_not() -> Result<()> {
    let ((directory, path), mut arrays) = (scratch(), map(&samples()));
    arrays.insert(
        "long".into(),
        Array1::from_shape_fn(100_003, |i| i as i64 % 7).into(),
    );
    write_npz(&path, &arrays)?;
    let stored = fs::read(&path).unwrap();
    assert_eq!(read_npz(&path)?, arrays);
    write_npz_compressed(&path, &arrays)?;
    assert_eq!(read_npz(&path)?, arrays);
    assert!(fs::read(&path).unwrap().len() < stored.len() / 20);
    write_npz(&path, &arrays)?;
    assert_eq!(fs::read(&path).unwrap(), stored);
    write_npz(&path, &map(&[]))?;
    assert!(read_npz(&path)?.is_empty());

    let checkpoint = directory.path().join("model.npz");
    holding(&samples()).save(&checkpoint)?;
    assert_eq!(read_npz(&checkpoint)?, map(&samples()));
    Ok(())
}

#[test]
fn one_array_is_read_beside_others_that_cannot_be() -> Result<()> {
    let path = fixture("foreign/with_strings.npz");
    assert_refused(
        read_npz(&path),
        &path,
        "at `names`, it holds elements of type \"<U2\"",
    );
    assert_refused(read_npz(&path), &path, "help: `Npz::open(path)?.read(key)`");
    let (file, x) = (Npz::open(&path)?, array![0.0, 1.0, 2.0]);
    assert!(file.keys().eq(["names", "x"]));
    assert_eq!(file.read::<f64, Ix1>("x")?, x);
    assert_refused(
        file.read::<f32, Ix1>("x"),
        &path,
        "at `x`, expected f32, but it holds f64",
    );
    assert_refused(file.read::<f64, Ix2>("x"), &path, "expected 2 axes");
    assert_refused(file.read_any("y"), &path, "no array `y`, only `names`, `x`");
    unset(&[("x", x.into())]).load(Checkpoint::open(&path)?.ignore(["names"]))
}

#[test]
fn what_numpy_would_misread_is_not_written() {
    let (_directory, path) = scratch();
    fs::write(&path, "old").unwrap();
    let check = |keys: &[&str], expected| {
        let arrays = keys.iter().map(|key| (key, 1.0));
        assert_refused(write_npz(&path, arrays), &path, expected);
    };
    check(&["a", "b", "a"], "two arrays have the key `a`");
    check(
        &["a.npy", "a"],
        "NumPy would give this array for `a.npy` too",
    );
    check(&["a\0b"], "zero byte");
    check(&[&"a".repeat(65_532)], "too long");
    let deep = ArrayD::from_elem(vec![1; 65], 1.0);
    assert_refused(
        write_npz(&path, [("x", &deep)]),
        &path,
        "at `x`, the array has 65 axes",
    );
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[test]
fn a_bad_archive_gets_a_clear_error() {
    let ((_directory, path), npy) = (scratch(), fs::read(fixture("foreign/plain.npy")).unwrap());
    let check = |bytes: &[u8], expected| {
        fs::write(&path, bytes).unwrap();
        assert_refused(read_npz(&path), &path, expected);
    };
    check(b"", "not a .npz file");
    check(&npy, "it is a .npy file");
    check(&archive(&[("model/data.pkl", b"")]), "torch.save");
    assert_refused(Checkpoint::open(&path), &path, "torch.save");
    check(
        &archive(&[("notes.txt", b"hello")]),
        "at `notes.txt`, it is not a .npy file",
    );
    check(
        &archive(&[("x.npy", &npy[..200])]),
        "needs 96 bytes, but 72 follow",
    );
    check(
        &archive(&[("x.npy", &npy), ("x", &npy)]),
        "two arrays have the key `x`",
    );
    let mut twice = archive(&[("x.npy", &npy), ("y.npy", &npy)]);
    while let Some(at) = twice.windows(5).position(|name| name == b"y.npy") {
        twice[at] = b'x';
    }
    check(&twice, "the same key");
}

#[test]
fn no_cut_is_accepted_and_no_changed_byte_changes_an_array() {
    let ((_directory, path), expected) = (scratch(), map(&from_numpy()));
    for name in ["foreign/stored.npz", "foreign/compressed.npz"] {
        let whole = fs::read(fixture(name)).unwrap();
        for position in 0..whole.len() {
            fs::write(&path, &whole[..position]).unwrap();
            let fault = if position < 2 {
                "not a .npz"
            } else {
                "truncated"
            };
            assert_refused(read_npz(&path), &path, fault);
            let mut changed = whole.clone();
            changed[position] ^= 1 << (position % 8);
            fs::write(&path, changed).unwrap();
            match read_npz(&path) {
                Ok(arrays) => assert_eq!(arrays, expected, "{name} at {position}"),
                Err(Error::File {
                    kind: ErrorKind::InvalidData,
                    ..
                }) => {}
                Err(other) => panic!("{name} at {position}: {other}"),
            }
        }
    }
}
