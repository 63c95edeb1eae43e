//! The top-level modules of each crate depend one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Uses = BTreeMap<String, BTreeSet<String>>;

/// The code of a file or a folder, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = before_tests.lines();
    lines
        .flat_map(|line| [line.split("//").next().unwrap(), "\n"])
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The modules that each one names, by their paths or through what the root exports.
fn uses(source: &Path) -> Uses {
    let mut modules = BTreeMap::new();
    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        *modules.entry(name).or_insert_with(String::new) += &code(&path);
    }
    let root = modules.remove("lib").unwrap();
    let mut owners: BTreeMap<&str, &str> = modules.keys().map(|m| (&**m, &**m)).collect();
    for export in root.split("pub use ").skip(1) {
        let path: Vec<_> = words(export.split(';').next().unwrap()).collect();
        for item in &path[1..] {
            owners.entry(item).or_insert(path[0]);
        }
    }
    let named = |module: &String, code: &str| {
        // A macro's `$crate` paths belong to its caller.
        let code = code.replace("$crate", "");
        let mut named = BTreeSet::new();
        for path in code.split("crate::").skip(1) {
            let items = match path.strip_prefix('{') {
                Some(list) => list.split(';').next().unwrap().split(',').collect(),
                None => vec![path],
            };
            let owners = items
                .iter()
                .filter_map(|item| owners.get(words(item).next()?));
            named.extend(owners.map(|&owner| owner.to_owned()));
        }
        named.remove(module);
        (module.clone(), named)
    };
    modules
        .iter()
        .map(|(name, code)| named(name, code))
        .collect()
}

/// What is left when modules that use none of the rest, or that none uses, are taken away.
fn cycles(mut uses: Uses) -> Uses {
    loop {
        let before = uses.clone();
        uses.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|others| others.contains(module))
        });
        if uses == before {
            return uses;
        }
    }
}

#[test]
fn no_modules_use_each_other() {
    for package in [
        "macros",
        "runtime",
        "runtime/gpu",
        "runtime/ir",
        "runtime/kernels",
    ] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(package)
            .join("src");
        let uses = uses(&source);
        assert!(uses.values().any(|used| !used.is_empty()));
        assert_eq!(cycles(uses), Uses::new(), "in {package}");
    }
}

#[test]
fn a_cycle_through_the_root_is_found() {
    let source = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "pub use high::{First, Second};"),
        ("high.rs", "use crate::low::Thing;"),
        ("low.rs", "use crate::{Second, leaf};"),
        ("leaf.rs", "// crate::high"),
    ] {
        fs::write(source.path().join(file), text).unwrap();
    }
    assert!(cycles(uses(source.path())).keys().eq(["high", "low"]));
}
