//! GraphDef export and import, and the `run_graph` example. None of this needs TensorFlow.
//!
//! `scripts/check.py` compares with TensorFlow itself, and records the results that are read here.

mod bad_files;
mod case;
#[path = "../common/columns.rs"]
mod columns;
mod control;
mod defaults;
mod elementwise;
#[path = "../common/errors.rs"]
mod errors;
mod extremes;
mod functions;
mod gradients;
mod indexing;
mod loop_results;
mod loops;
mod options;
mod placement;
#[path = "../common/places.rs"]
mod places;
mod primitives;
mod program;
mod proto;
mod recorded;
mod records;
mod round_trip;
mod running;

use std::path::{Path, PathBuf};

use eingraph::{ExportOptions, Graph, ImportOptions, Result};

use errors::assert_fails;

/// A path under `tests/`.
fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(relative)
}

#[track_caller]
fn export(graph: &Graph) -> Vec<u8> {
    graph.as_graph_def(&ExportOptions::default()).unwrap()
}

fn unprefixed() -> ImportOptions {
    ImportOptions::default().prefix("")
}

fn import(bytes: &[u8]) -> Result<Graph> {
    let graph = Graph::new();
    graph.import_graph_def(bytes, &unprefixed())?;
    Ok(graph)
}
