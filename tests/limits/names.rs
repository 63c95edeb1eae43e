//! Any text is a name, and stays text wherever a name is written.

use eingraph::{DType, Extent, Graph, Result, RunOptions, Session, feeds};
use ndarray::array;

use crate::{confined, export, import};

/// Every control character, each kind of quote and markup, other scripts, and a very long name.
fn names() -> Vec<String> {
    let odd = [
        "\"]; n9 [label=\"x",
        "back\\\"slash\\",
        "\\N\\G\\l\\n",
        "</text><script>alert('x')</script>",
        "&amp; &lt; &#10; &nbsp; ]]> <!-- -->",
        "größe 重み وزن 🦀 e\u{301}",
        "\u{2028}\u{202e}\u{feff}\u{fffe}\u{ffff}",
    ];
    let controls = ('\0'..'\u{a0}').filter(|c| c.is_control()).collect();
    let long = "long\\\"".repeat(12_000);
    odd.map(String::from)
        .into_iter()
        .chain([controls, long])
        .collect()
}

/// The name is that of an input, a dimension, a scope, a product and a node in a loop.
fn graph_with(name: &str) -> Result<(Graph, String)> {
    let graph = Graph::new();
    let x = graph.input(name, DType::F64, (Extent::dimension(name), 2))?;
    let y = graph.name_scope(name, || x.matmul(&x.transpose(&[1, 0])?))?;
    let y = graph.repeat(2, &[y], |_, y| Ok(vec![y[0].sin()?.named(name)?]))?;
    Ok((graph, y[0].name().into()))
}

/// What Graphviz shows for each quoted string, and all that is outside them.
fn read_dot(dot: &str) -> (Vec<String>, String) {
    let (mut strings, mut outside, mut chars) = (Vec::new(), String::new(), dot.chars());
    while let Some(c) = chars.next() {
        outside.push(c);
        if c != '"' {
            continue;
        }
        let mut text = String::new();
        loop {
            match chars.next().unwrap() {
                '"' => break,
                '\\' => match chars.next().unwrap() {
                    'n' => {}
                    c @ ('"' | '\\') => text.push(c),
                    c => panic!("`\\{c}` means something to Graphviz"),
                },
                c => text.push(c),
            }
        }
        assert_eq!(text.matches('&').count(), text.matches("&amp;").count());
        strings.push(text.replace("&amp;", "&"));
    }
    (strings, outside)
}

/// Whether XML allows it, and it does not break a line.
fn is_plain(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}')
}

#[test]
fn a_name_changes_no_structure() {
    confined(|| {
        let describe = |name: &str| -> Result<_> {
            let (graph, y) = graph_with(name)?;
            let graph = import(&export(&graph)?)?;
            let (session, x) = (Session::new(&graph), array![[1.0, 2.0], [3.0, 4.0]]);
            let options = RunOptions::default().trace(true);
            let (_, metadata) = session.run_with(&y, feeds![name => &x], &options)?;
            let trace: serde_json::Value = serde_json::from_str(&metadata.chrome_trace()).unwrap();
            let events = trace["traceEvents"].as_array().unwrap().iter();
            let names = metadata.steps().iter().map(|step| step.name());
            assert!(
                events
                    .map(|event| event["name"].as_str().unwrap())
                    .eq(names)
            );
            assert!(metadata.steps()[0].name().starts_with(name));

            let shown = |c: char| match is_plain(c) {
                true => c.to_string(),
                false => c.escape_default().to_string(),
            };
            let shown: String = name.chars().map(shown).collect();
            let (labels, structure) = read_dot(&graph.to_dot());
            assert!(labels.contains(&format!("{shown}inputf64[{shown}, 2]")));

            let plan = session.plan(&y, feeds![name => &x])?;
            let tables = [graph.to_string(), plan.to_string(), metadata.to_string()];
            for table in &tables {
                assert!(table.chars().all(|c| c == '\n' || is_plain(c)));
                assert!(table.contains(&shown));
            }
            Ok((structure, tables.map(|table| table.lines().count())))
        };
        let plain = describe("x")?;
        for name in names() {
            assert_eq!(describe(&name)?, plain);
        }
        Ok(())
    });
}
