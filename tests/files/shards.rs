//! Sharded checkpoints and tied weights, laid out as Hugging Face's libraries write them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use eingraph::{Checkpoint, Error, Result, graph, read_record};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_holds, assert_refused, holding, safetensors, scalars, scratch};

graph! {
    struct Shared<L> { layers: [i64[]; L] }
}

/// Writes `i64` scalars that count from `first`.
pub fn write_shard(path: &Path, keys: &str, first: i64, metadata: &Value) {
    let (mut header, mut data) = (json!({"__metadata__": metadata}), Vec::new());
    for (key, value) in keys.split(' ').zip(first..) {
        let offsets = [data.len(), data.len() + 8];
        header[key] = json!({"dtype": "I64", "shape": [], "data_offsets": offsets});
        data.extend(value.to_le_bytes());
    }
    fs::write(path, safetensors(&header, &data)).unwrap();
}

/// An index with this text, beside the shards `one`, with `a` and `b`, and `two`, with `c`.
fn sharded(index: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.safetensors.index.json");
    let metadata = json!({"format": "pt"});
    write_shard(&path.with_file_name("one"), "a b", 1, &metadata);
    write_shard(&path.with_file_name("two"), "c", 3, &metadata);
    fs::write(&path, index).unwrap();
    (directory, path)
}

const INDEX: &str =
    r#"{"metadata": {"total_size": 24}, "weight_map": {"a": "one", "b": "one", "c": "two"}}"#;

#[track_caller]
fn check_loads(path: &Path, keys: &str) {
    let session = holding(&scalars(keys, 100));
    session.load(path).unwrap();
    assert_holds(&session, &scalars(keys, 1));
}

#[test]
fn an_index_loads_however_it_was_saved() {
    for text in [
        INDEX.into(),
        format!("\u{feff}{}\r\n", INDEX.replace(", ", ",\r\n\t")),
        INDEX.replace(r#""metadata": {"total_size": 24}"#, r#""note": null"#),
        INDEX.replace(r#""b": "one""#, r#""b": "./one""#),
    ] {
        check_loads(&sharded(text).1, "a b c");
    }
}

#[test]
fn a_sharded_load_is_strict_and_cannot_be_saved_over() -> Result<()> {
    let ((_directory, path), session) = (sharded(INDEX), holding(&scalars("a", 100)));
    let refusal = session.load(&path).unwrap_err().to_string();
    assert!(
        refusal.contains("no variable takes its `b`, `c`"),
        "{refusal}"
    );
    session.load(Checkpoint::open(&path)?.ignore(["b", "c"]))?;
    assert_refused(session.save(&path), &path, "names the index");
    let shard = path.with_file_name("one");
    assert_refused(session.save(&shard), &shard, "would destroy `b`");
    check_loads(&path, "a b c");
    Ok(())
}

#[test]
fn a_shard_keeps_exactly_its_keys() -> Result<()> {
    let ((_directory, path), session) = (sharded(INDEX), holding(&scalars("a b c", 100)));
    let (shard, index) = (path.with_file_name("one"), path.with_file_name("map.json"));
    fs::copy(&path, &index).unwrap();
    session.load(&index)?;
    for _ in 0..2 {
        assert_refused(session.save(&shard), &shard, "must hold exactly `a`, `b`");
        assert_refused(session.save_only(&shard, "a"), &shard, "would destroy `b`");
        assert_refused(session.save(&index), &index, "names the index");
        session.save_only(&shard, ["a", "b"])?;
    }
    check_loads(&path, "a b c");
    Ok(())
}

#[test]
fn the_other_names_of_an_ignored_key_are_not_left_over() -> Result<()> {
    let (_directory, path) = scratch();
    write_shard(&path, "w b", 1, &json!({"monitor": "b"}));
    let file = Checkpoint::open(&path)?;
    for keys in ["w", "w monitor"] {
        let session = holding(&scalars(keys, 100));
        session.load(file.clone().ignore(["b"]))?;
        assert_holds(&session, &scalars(keys, 1));
    }
    let refusal = holding(&scalars("w", 100)).load(file.ignore(["monitor"]));
    assert!(refusal.unwrap_err().to_string().contains("takes its `b`"));
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_links_of_the_hub_cache_are_followed() {
    let ((_blobs, blob), (snapshot, _)) = (
        sharded(INDEX.replace("one", "1").replace("two", "2")),
        scratch(),
    );
    for (name, target) in [
        ("1", "one"),
        ("2", "two"),
        ("m.index.json", "model.safetensors.index.json"),
    ] {
        std::os::unix::fs::symlink(blob.with_file_name(target), snapshot.path().join(name))
            .unwrap();
    }
    check_loads(&snapshot.path().join("m.index.json"), "a b c");
}

#[test]
fn an_index_that_is_wrong_is_refused() {
    let check = |text: &[u8], expected: &str| {
        let (_directory, path) = sharded(text);
        write_shard(&path.with_file_name("again"), "b c", 7, &json!({}));
        let outcome = Checkpoint::open(&path);
        // `NotFound` would pass for a first start.
        assert!(matches!(
            outcome,
            Err(Error::File {
                kind: ErrorKind::InvalidData,
                ..
            })
        ));
        assert_refused(outcome, &path, expected);
    };
    let changed =
        |from: &str, to: &str, expected| check(INDEX.replace(from, to).as_bytes(), expected);
    changed("two", "three", "its shard `three` is missing");
    changed(
        r#""b": "one", "#,
        "",
        "`one` has these, which the index does not list: `b`",
    );
    changed(r#""c""#, r#""d": "two", "c""#, "`two` lacks `d`");
    changed(
        "two",
        "again",
        "`again` has these, which the index puts in another shard: `b`",
    );
    changed(
        r#""c": "two""#,
        r#""c": "again", "c": "two""#,
        "`c` is given a second shard",
    );
    changed(
        "two",
        "model.safetensors.index.json",
        "is not a safetensors file",
    );
    for outside in ["../two", "inner/two", r"..\\two", "/two", "..", "", "two/"] {
        changed(
            "two",
            outside,
            "a shard must be a file in the index's own folder",
        );
    }
    changed("weight_map", "weights", "missing field `weight_map`");
    changed(r#""two""#, "2", "expected a string");
    check(&INDEX.as_bytes()[..40], "line 1 column 40");
    check(b"\xff\xfe{\0}\0", "not in UTF-8");
}

#[test]
fn a_damaged_shard_is_named() {
    let (_directory, path) = sharded(INDEX);
    let shard = path.with_file_name("two");
    let whole = fs::read(&shard).unwrap();
    fs::write(&shard, &whole[..whole.len() - 1]).unwrap();
    assert_refused(Checkpoint::open(&path), &shard, "truncated");
    fs::write(&shard, "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert_refused(Checkpoint::open(&path), &shard, "Git LFS pointer");
    let folder = path.parent().unwrap();
    assert_refused(Checkpoint::open(folder), folder, "it is a folder");
}

#[test]
fn a_tied_weight_loads_under_any_of_its_names() -> Result<()> {
    let (_directory, path) = scratch();
    let metadata = json!({"format": "pt", "net.embed": "head", "net.norm": "head"});
    write_shard(&path, "head net.norm", 1, &metadata);
    check_loads(&path, "head net.norm");
    check_loads(&path, "net.embed net.norm");
    let both = holding(&scalars("net.embed head net.norm", 100));
    both.load(&path)?;
    assert_holds(
        &both,
        &[scalars("head net.norm", 1), scalars("net.embed", 1)].concat(),
    );

    let inner = holding(&scalars("embed norm", 100));
    inner.load(Checkpoint::open(&path)?.under("net"))?;
    assert_holds(&inner, &scalars("embed norm", 1));
    let neither = holding(&scalars("net.norm", 100)).load(&path).unwrap_err();
    assert!(
        neither
            .to_string()
            .contains("takes its `head`, `net.embed`"),
        "{neither}"
    );

    write_shard(&path, "layers.0", 5, &json!({"layers.1": "layers.0"}));
    assert_eq!(read_record::<Shared>(&path)?.layers, [5, 5]);
    // Our own metadata may happen to hold a key.
    holding(&scalars("1", 1)).save(&path)?;
    assert!(Checkpoint::open(&path)?.keys().eq(["1"]));
    Ok(())
}

#[test]
fn an_index_may_tie_weights() {
    let tied = INDEX.replace("24}", r#"24, "d": "c"}"#);
    check_loads(&sharded(&tied).1, "a b d");
    check_loads(
        &sharded(tied.replace(r#""c": "two""#, r#""c": "two", "d": "two""#)).1,
        "a b d",
    );
}
