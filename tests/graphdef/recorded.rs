//! Graphs with the results that TensorFlow gave for them.

use eingraph::{Result, Session};

use crate::case::{Match, read_index};
use crate::program::replay;
use crate::{import, path};

#[test]
fn the_samples_reproduce() {
    read_index(&path("data/graphdef")).iter().for_each(replay);
}

#[test]
fn the_generated_graphs_reproduce() {
    read_index(&path("data/graphdef/generated"))
        .iter()
        .for_each(replay);
}

#[test]
fn one_import_serves_every_run_of_a_sample() -> Result<()> {
    for case in read_index(&path("data/graphdef")) {
        case.check(&Session::new(&import(&case.graph_def)?), Match::Close);
    }
    Ok(())
}

#[test]
fn files_in_version_1_open() -> Result<()> {
    let folders = ["graphdef_v1", "graphdef_v1/indexing_and_loops"];
    for case in folders
        .iter()
        .flat_map(|name| read_index(&path("fixtures").join(name)))
    {
        let graph = import(&case.graph_def)?;
        // Only our attributes leave out the helpers, name dimensions and hold initialisers.
        assert!(
            graph
                .operations()
                .iter()
                .all(|node| !node.name().contains("/."))
        );
        if !case.name.starts_with("imported") {
            assert_eq!(graph.tensor("x")?.shape()[0].to_string(), "B");
        }
        case.check(&Session::new(&graph), Match::Close);
    }
    Ok(())
}
