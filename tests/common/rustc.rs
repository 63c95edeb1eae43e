//! Runs rustc on a file, against the libraries that `cargo test` has already built.
//!
//! `cargo check` would first go through every dependency again, which takes over a minute.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// The crates that a file may use.
const CRATES: [&str; 4] = ["eingraph", "encoder", "layers", "ndarray"];

/// The directory of the workspace, and the arguments that lead rustc to those crates.
static SETUP: LazyLock<(String, Vec<String>)> = LazyLock::new(|| {
    let cargo = |directory: &str, arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command.args(arguments).arg("--offline");
        let output = command.current_dir(directory).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{log}");
        String::from_utf8(output.stdout).unwrap()
    };
    let locate = ["locate-project", "--workspace", "--message-format=plain"];
    let manifest = cargo(env!("CARGO_MANIFEST_DIR"), &locate);
    let root = parent(manifest.trim_end());

    // With no package named, the features are those of a plain `cargo test`, so nothing is stale.
    let build = ["test", "--no-run", "--test=ui", "--message-format=json"];
    let mut arguments = Vec::new();
    for record in cargo(root, &build).lines() {
        let record: Value = serde_json::from_str(record).unwrap();
        let Some(name) = CRATES
            .iter()
            .find(|&name| record["target"]["name"] == *name)
        else {
            continue;
        };
        for file in record["filenames"].as_array().into_iter().flatten() {
            let file = file.as_str().unwrap();
            if file.ends_with(".rmeta") {
                arguments.push(format!("--extern={name}={file}"));
                arguments.push(format!("-Ldependency={}", parent(file)));
            }
        }
    }
    assert_eq!(arguments.len(), 2 * CRATES.len(), "{arguments:?}");
    (root.to_string(), arguments)
});

fn parent(path: &str) -> &str {
    Path::new(path).parent().unwrap().to_str().unwrap()
}

/// What rustc says of a library that must not compile, as its JSON, without the closing summary.
/// A relative `path` starts at the workspace.
pub fn diagnostics(path: &Path) -> Vec<Value> {
    let (root, arguments) = &*SETUP;
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .arg(path)
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata"])
        .args(["--error-format=json", "--diagnostic-width=140"])
        .args([
            "--allow=dead_code",
            "--out-dir",
            env!("CARGO_TARGET_TMPDIR"),
        ])
        .args(arguments)
        .current_dir(root)
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    // Any other status is a success or a crash.
    assert_eq!(output.status.code(), Some(1), "{}\n{log}", path.display());
    let parse = |line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("{log}"));
    let is_summary = |said: &Value| {
        let message = said["message"].as_str().unwrap();
        said["level"] == "failure-note" || message.starts_with("aborting due to")
    };
    let all = log.lines().map(parse);
    all.filter(|said| !is_summary(said)).collect()
}
