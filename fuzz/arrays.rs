//! Takes any bytes for a `.npy`, `.npz` or safetensors file, or for the index of shards. Reading must
//! end in arrays or an error, and arrays that were read must survive being written and read again.

#![no_main]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use eingraph::{AnyArray, Checkpoint, DType, Error, Graph, Result, Session};
use libfuzzer_sys::fuzz_target;

/// The readers take paths.
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().join(format!("eingraph-fuzz-{}", std::process::id())));

/// What an index can name, in the form that [`write_safetensors`] takes.
const SHARDS: [(&str, &[u8]); 2] = [
    (
        "one",
        b"{\"w\":{\"dtype\":\"F64\",\"shape\":[2],\"data_offsets\":[0,16]}}\n123456781234567",
    ),
    (
        "two",
        b"{\"n\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]}}\n1234567",
    ),
];

fuzz_target!(|data: &[u8]| {
    fs::create_dir_all(&*FOLDER).expect("the folder is writable");
    let path = FOLDER.join("file");
    let outcome = match data {
        [b'{', ..] => {
            write_safetensors(data, &path);
            load(&path)
        }
        [b'I', text @ ..] => index(text),
        [b'P', ..] => npz(data, &path),
        _ => npy(data, &path),
    };
    drop(outcome.map_err(|error| error.to_string()));
    fs::remove_dir_all(&*FOLDER).expect("the folder was made");
});

fn npy(data: &[u8], path: &Path) -> Result<()> {
    fs::write(path, data).expect("the folder is writable");
    drop(eingraph::read_npy::<f64, ndarray::Ix2>(path));
    let array = AnyArray::read_npy(path)?;
    eingraph::write_npy(path, &array).inspect_err(assert_beyond_numpy)?;
    let again = AnyArray::read_npy(path).expect("a file that was written can be read");
    assert_same(&again, &array);
    Ok(())
}

fn npz(data: &[u8], path: &Path) -> Result<()> {
    fs::write(path, data).expect("the folder is writable");
    drop(load(path));
    let arrays = eingraph::read_npz(path)?;
    eingraph::write_npz_compressed(path, &arrays).inspect_err(assert_beyond_numpy)?;
    let again = eingraph::read_npz(path).expect("a file that was written can be read");
    assert!(again.keys().eq(arrays.keys()));
    for (again, array) in again.values().zip(arrays.values()) {
        assert_same(again, array);
    }
    Ok(())
}

fn index(text: &[u8]) -> Result<()> {
    for (name, data) in SHARDS {
        write_safetensors(data, &FOLDER.join(name));
    }
    let path = FOLDER.join("index.json");
    fs::write(&path, text).expect("the folder is writable");
    load(&path)
}

/// The first line is the header. Its length goes before it, which few mutations would keep right.
fn write_safetensors(data: &[u8], path: &Path) {
    let header = data.iter().take_while(|&&byte| byte != b'\n').count() as u64;
    fs::write(path, [&header.to_le_bytes(), data].concat()).expect("the folder is writable");
}

fn load(path: &Path) -> Result<()> {
    let (graph, file) = (Graph::new(), Checkpoint::open(path)?);
    graph.unset_variable("w", DType::F64, [2])?;
    graph.unset_variable("n", DType::I64, ())?;
    let session = Session::new(&graph);
    // A key serves as a pattern that covers it.
    let others = file.keys().filter(|key| !["w", "n"].contains(key));
    let rest = session.load(file.clone().ignore(others).partial());
    assert!(!matches!(rest, Err(Error::WrongCheckpoint { unused, .. }) if !unused.is_empty()));
    session.load(&file)
}

/// We read more than NumPy does, and write only what it reads.
fn assert_beyond_numpy(error: &Error) {
    assert!(
        matches!(error, Error::File { reason, .. } if reason.contains("NumPy")),
        "{error}"
    );
}

fn assert_same(again: &AnyArray, array: &AnyArray) {
    assert_eq!(
        (again.dtype(), again.shape()),
        (array.dtype(), array.shape())
    );
    assert!(again == array || again.to_string() == array.to_string());
}
