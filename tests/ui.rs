//! Programs that must not compile, with the errors that they get: one file for each kind of mistake.

#[path = "common/rustc.rs"]
mod rustc;

use std::path::{Path, PathBuf};
use std::{env, fs};

use rayon::prelude::*;
use serde_json::Value;

fn programs(directory: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(directory).unwrap();
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "rs"));
    assert!(!paths.is_empty());
    paths
}

fn rendered(said: &Value) -> &str {
    said["rendered"].as_str().unwrap()
}

/// After a change to a message, run with `UI=overwrite` and read the new `.stderr` files.
#[test]
fn mistakes_get_the_errors_of_the_macro() {
    let overwrites = env::var_os("UI").is_some_and(|mode| mode == "overwrite");
    let difference = |path: PathBuf| {
        let found: String = rustc::diagnostics(&path).iter().map(rendered).collect();
        let (found, file) = (found.trim_end(), path.with_extension("stderr"));
        if overwrites {
            fs::write(&file, format!("{found}\n")).unwrap();
        }
        let expected = fs::read_to_string(&file).unwrap_or_default();
        let file = file.display();
        (!found.lines().eq(expected.lines()))
            .then(|| format!("{file} has\n\n{expected}\nbut rustc says\n\n{found}\n\n"))
    };
    let programs = programs("tests/ui").into_par_iter();
    let differences: String = programs.filter_map(difference).collect();
    assert!(differences.is_empty(), "{differences}");
}

/// rustc lays its errors out anew in most releases, so these files have no `.stderr`. Each line
/// that must get an error ends in `//~` and the part of the message that is ours or the user's.
#[test]
fn mistakes_get_the_errors_of_rustc() {
    let programs = programs("tests/ui/rustc").into_par_iter();
    programs.for_each(|path| check_comments(&path));
}

fn check_comments(path: &Path) {
    let source = fs::read_to_string(path).unwrap();
    let lines = (1..).zip(source.lines());
    let mut expected: Vec<(u64, &str)> = lines
        .flat_map(|(n, line)| line.split("//~").skip(1).map(move |text| (n, text.trim())))
        .collect();
    let diagnostics = rustc::diagnostics(path);
    for error in diagnostics.iter().filter(|said| said["level"] == "error") {
        let text = rendered(error);
        let mut spans = error["spans"].as_array().unwrap().iter();
        let mut span = spans.find(|span| span["is_primary"] == true).expect(text);
        // rustc shows a place inside another crate's macro as that of its call.
        while span["expansion"].is_object() && span["file_name"] != path.to_str().unwrap() {
            span = &span["expansion"]["span"];
        }
        // The quoted source holds the expected text too.
        let said: Vec<_> = text.lines().filter(|line| !line.contains("//~")).collect();
        let said = said.join("\n").replace("eingraph::", "");
        let is_it = |&(line, part): &(u64, &str)| span["line_start"] == line && said.contains(part);
        match expected.iter().position(is_it) {
            Some(position) => drop(expected.remove(position)),
            None => panic!("unexpected in {}:\n{text}", path.display()),
        }
    }
    assert!(expected.is_empty(), "{} lacks {expected:?}", path.display());
}
