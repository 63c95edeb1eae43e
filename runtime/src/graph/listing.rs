//! A graph as text for people to read, one line for each node.

use std::fmt;
use std::sync::Arc;

use eingraph_ir::{Body, NodeId, Op, Positions, Subscript, Trips, Values, list};

use super::{Entry, Graph};

/// Constants with more elements than this are listed by their type alone.
const MAX_LISTED: usize = 6;

/// One line for each node: `y: f32[B, 10] = add(contract, b) after update on(worker = 1)`. The text
/// is for people to read, and may change between releases.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.entries();
        for entry in &entries {
            write!(f, "{}", printable(&entry.name))?;
            if entry.has_value() {
                write!(f, ": {}", printable(&entry.node.ty.to_string()))?;
            }
            write!(f, " = {}", application(entry, &entries))?;
            if !entry.control.is_empty() {
                write!(f, " after {}", names(&entry.control, &entries))?;
            }
            if !entry.place.is_open() {
                write!(f, " on({})", entry.place)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// A name with its line breaks and other control characters escaped, and those that XML forbids.
pub(crate) fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for c in name.chars() {
        match c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            true => text.extend(c.escape_default()),
            false => text.push(c),
        }
    }
    text
}

/// The width of a table's column. A very long cell overflows it, so as not to lengthen every row.
pub(crate) fn column_width<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    const MAX_WIDTH: usize = 200;
    let widths = cells.map(|cell| cell.chars().count());
    widths
        .filter(|&width| width <= MAX_WIDTH)
        .fold(0, usize::max)
}

fn names(ids: &[NodeId], entries: &[Arc<Entry>]) -> String {
    list(ids.iter().map(|id| printable(&entries[id.0].name)))
}

fn application(entry: &Entry, entries: &[Arc<Entry>]) -> String {
    let (op, inputs) = (&entry.node.op, names(&entry.node.inputs, entries));
    // Extents hold the names of dimensions.
    match (detail(op).as_deref().map(printable), inputs.is_empty()) {
        (None, true) => op.name().into(),
        (None, false) => format!("{}({inputs})", op.name()),
        (Some(detail), true) => format!("{}({detail})", op.name()),
        (Some(detail), false) => format!("{}({inputs}; {detail})", op.name()),
    }
}

/// What an op's name and type leave unsaid.
pub(crate) fn detail(op: &Op) -> Option<String> {
    let size = |body: &Body| body.nodes().len() - body.inputs();
    match op {
        Op::Constant { values, .. } => listed(values),
        Op::Size { extent, .. } => Some(extent.to_string()),
        Op::Reduce { axes, .. } => Some(format!("axes [{}]", list(axes))),
        Op::Routine { routine, result } => {
            let mut attributes = routine.attributes();
            attributes.extend((*result > 0).then_some(("result", *result)));
            let words = attributes
                .iter()
                .map(|(name, value)| format!("{name} {value}"));
            (!attributes.is_empty()).then(|| list(words))
        }
        Op::Concat { axis } => Some(format!("axis {axis}")),
        Op::Contract {
            operands, output, ..
        } => Some(equation(operands, output)),
        Op::View { subscripts, .. } => Some(format!("[{}]", list(subscripts.iter().map(position)))),
        Op::Gather(positions) | Op::Scatter { positions, .. } => Some(indexed(positions)),
        Op::Uniform { stream, .. } => Some(format!("stream {stream}")),
        Op::Call(callee) => Some(format!("{} of {} nodes", callee.name, size(&callee.body))),
        Op::Loop { body, trips } => Some(match trips {
            Trips::Count(count) => format!("{count} steps of {} nodes", size(body)),
            Trips::While => format!("steps of {} nodes", size(body)),
        }),
        Op::Branch { then, otherwise } => {
            Some(format!("{} or {} nodes", size(then), size(otherwise)))
        }
        Op::Extern(external) => Some(external.name.to_string()),
        Op::Result { position, .. } => Some(position.to_string()),
        Op::Input(_)
        | Op::StopGradient
        | Op::Literal { .. }
        | Op::Iota { .. }
        | Op::Map(_)
        | Op::Cast(_)
        | Op::Reshape(_)
        | Op::Ensure(_)
        | Op::Variable(_)
        | Op::Read
        | Op::Assign
        | Op::IsSet
        | Op::Group => None,
    }
}

fn listed(values: &Values) -> Option<String> {
    let number = |position: usize| match values {
        Values::F32(values) => Some(format!("{:?}", values[position])),
        _ => Some(values.number(position)?.to_string()),
    };
    let numbers = (1..=MAX_LISTED).contains(&values.len());
    let numbers: Option<Vec<_>> = numbers.then(|| (0..values.len()).map(number).collect())?;
    numbers.map(list)
}

/// An einsum equation, with numbers for indices once the letters run out.
fn equation(operands: &[Vec<usize>], output: &[usize]) -> String {
    let letters: Vec<char> = ('a'..='z').chain('A'..='Z').collect();
    let mut labels = Vec::new();
    for label in operands.iter().flatten() {
        if labels.len() <= letters.len() && !labels.contains(label) {
            labels.push(*label);
        }
    }
    let term = |term: &[usize]| match labels.len() <= letters.len() {
        true => (term.iter())
            .filter_map(|label| Some(letters[labels.iter().position(|other| other == label)?]))
            .collect(),
        false => format!("[{}]", list(term)),
    };
    let operands: Vec<String> = operands.iter().map(|labels| term(labels)).collect();
    format!("{}->{}", operands.join(","), term(output))
}

/// Subscripts in which `_` stands for the next index tensor.
fn indexed(positions: &Positions) -> String {
    let subscript =
        |(axis, subscript)| match (positions.indexed.contains(&axis), position(subscript)) {
            (false, own) => own,
            (true, own) if own == "0" => "_".into(),
            (true, own) => format!("_ + {own}"),
        };
    format!(
        "[{}]",
        list(positions.subscripts.iter().enumerate().map(subscript))
    )
}

/// A subscript in terms of the view's own indices `i0`, `i1` and so on.
fn position(subscript: &Subscript) -> String {
    let steps = subscript
        .steps
        .iter()
        .map(|(axis, step)| match step.known() {
            Some(1) => format!("i{axis}"),
            Some(step) => format!("{step} * i{axis}"),
            None => format!("({step}) * i{axis}"),
        });
    let mut terms: Vec<String> = steps.collect();
    if terms.is_empty() || subscript.offset.known() != Some(0) {
        terms.push(subscript.offset.to_string());
    }
    terms.join(" + ")
}
