//! Takes any bytes for a `.npy` or a safetensors file. Reading must end in arrays or an error, and
//! an array that was read must survive being written and read again.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use eingraph::{AnyArray, DType, Graph, Result, Session};
use libfuzzer_sys::fuzz_target;

/// The readers take paths.
static FILE: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().join(format!("eingraph-fuzz-{}", std::process::id())));

fuzz_target!(|data: &[u8]| {
    let outcome = match data.strip_prefix(b"{") {
        Some(_) => safetensors(data, &FILE),
        None => npy(data, &FILE),
    };
    drop(outcome.map_err(|error| error.to_string()));
    std::fs::remove_file(&*FILE).expect("the file was written");
});

fn npy(data: &[u8], path: &Path) -> Result<()> {
    std::fs::write(path, data).expect("the folder is writable");
    drop(eingraph::read_npy::<f64, ndarray::Ix2>(path));
    let array = AnyArray::read_npy(path)?;
    eingraph::write_npy(path, &array).expect("an array that was read can be written");
    let again = AnyArray::read_npy(path).expect("a file that was written can be read");
    assert_eq!(
        (again.dtype(), again.shape()),
        (array.dtype(), array.shape())
    );
    assert!(again == array || again.to_string() == array.to_string());
    Ok(())
}

/// The first line is the header. Its length goes before it, which few mutations would keep right.
fn safetensors(data: &[u8], path: &Path) -> Result<()> {
    let header = data.iter().take_while(|&&byte| byte != b'\n').count() as u64;
    let file = [&header.to_le_bytes(), data].concat();
    std::fs::write(path, file).expect("the folder is writable");
    let graph = Graph::new();
    graph.unset_variable("w", DType::F64, [2])?;
    graph.unset_variable("n", DType::I64, ())?;
    Session::new(&graph).load(path)
}
