//! A graph in Graphviz's DOT language. Nodes are known by number, so a name is only ever a label.

use eingraph_ir::Op;

use super::listing::{detail, printable};
use super::{Entry, Graph};

/// A label's lines are broken at this many characters. Graphviz refuses very long ones.
const MAX_LINE: usize = 100;

impl Graph {
    /// The graph for Graphviz to draw, as with `dot -Tsvg`.
    ///
    /// Each node shows its name, operation and type, and its place if it has one. Control edges are
    /// dashed, and the edge from a variable's initialiser is dotted. The look may change between
    /// releases.
    ///
    /// ```
    /// use eingraph::{DType, Graph};
    ///
    /// let graph = Graph::new();
    /// graph.input("x", DType::F32, [2, 3])?.exp()?;
    /// assert!(graph.to_dot().contains("f32[2, 3]"));
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    pub fn to_dot(&self) -> String {
        let mut dot = String::from(concat!(
            "digraph {\n",
            "  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\", fontsize=11];\n",
            "  edge [arrowsize=0.7];\n",
        ));
        for entry in self.entries() {
            let (id, label, fill) = (entry.id.0, label(&entry), fill(&entry.node.op));
            dot += &format!("  n{id} [label=\"{label}\", fillcolor=\"{fill}\"];\n");
            let style = match entry.is_variable() {
                true => " [style=dotted]",
                false => "",
            };
            for input in &entry.node.inputs {
                dot += &format!("  n{} -> n{id}{style};\n", input.0);
            }
            for input in &entry.control {
                dot += &format!("  n{} -> n{id} [style=dashed];\n", input.0);
            }
        }
        dot + "}\n"
    }
}

fn label(entry: &Entry) -> String {
    let op = &entry.node.op;
    let mut lines = vec![entry.name.to_string()];
    match detail(op) {
        Some(detail) => lines.push(format!("{} {detail}", op.name())),
        None if *entry.name == *op.name() => {}
        None => lines.push(op.name().into()),
    }
    if entry.has_value() {
        lines.push(entry.node.ty.to_string());
    }
    if !entry.place.is_open() {
        lines.push(format!("on({})", entry.place));
    }
    let lines: Vec<String> = lines.iter().map(|line| escaped(line)).collect();
    lines.join("\\n")
}

/// Text that Graphviz shows as it is, inside quotes.
fn escaped(line: &str) -> String {
    let mut escaped = String::new();
    for (position, c) in printable(line).chars().enumerate() {
        if position > 0 && position % MAX_LINE == 0 {
            escaped += "\\n";
        }
        match c {
            '"' | '\\' => escaped.extend(['\\', c]),
            // Entities are decoded even in a plain label.
            '&' => escaped += "&amp;",
            _ => escaped.push(c),
        }
    }
    escaped
}

fn fill(op: &Op) -> &'static str {
    match op {
        Op::Input(_) => "#d6e8fa",
        Op::Variable(_) => "#fde9b8",
        Op::Assign => "#f9d5cc",
        Op::Constant { .. } => "#eeeeee",
        _ => "white",
    }
}
