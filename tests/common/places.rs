//! Where the nodes of a graph are.

use eingraph::Graph;

/// Each named node is at the place that is spelt as in an `on`.
#[track_caller]
pub fn assert_places(graph: &Graph, expected: &[(&str, &str)]) {
    for (name, place) in expected {
        let found = graph.operation(name).unwrap().place();
        assert_eq!(found.to_string(), *place, "`{name}` in\n{graph}");
    }
}

/// Some node's name starts with `prefix`, and all such nodes are at `place`.
#[track_caller]
pub fn assert_all_at(graph: &Graph, prefix: &str, place: &str) {
    let operations = graph.operations();
    let names = operations.iter().map(|operation| operation.name());
    let names = names.filter(|name| name.starts_with(prefix));
    let expected: Vec<_> = names.map(|name| (name, place)).collect();
    assert!(!expected.is_empty(), "no `{prefix}` in\n{graph}");
    assert_places(graph, &expected);
}
