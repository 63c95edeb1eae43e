//! Formats figures as Markdown, and puts them between the markers in the docs.

use crate::{Result, host};

/// [`write_in`] for `docs/performance.md`.
pub fn write(name: &str, text: &str) -> Result<()> {
    write_in("performance", name, text)
}

/// Replaces what stands between `<!-- begin NAME -->` and `<!-- end NAME -->` on a page of the docs.
pub fn write_in(page: &str, name: &str, text: &str) -> Result<()> {
    let path = host::path(&format!("../docs/{page}.md"));
    let text = replace(&std::fs::read_to_string(&path)?, name, text)
        .ok_or_else(|| format!("docs/{page}.md has lost the markers of `{name}`"))?;
    Ok(std::fs::write(path, text)?)
}

fn replace(page: &str, name: &str, text: &str) -> Option<String> {
    let [begin, end] = ["begin", "end"].map(|edge| format!("<!-- {edge} {name} -->"));
    let (before, rest) = page.split_once(&begin)?;
    let (_, after) = rest.split_once(&end)?;
    Some(format!(
        "{before}{begin}\n\n{}\n\n{end}{after}",
        text.trim()
    ))
}

/// A table with its first column at the left and the others at the right, and an empty line.
///
/// Columns with nothing in them are left out.
pub fn table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let is_used = |&column: &usize| rows.iter().any(|row| !row[column].is_empty());
    let columns: Vec<usize> = (0..headings.len()).filter(is_used).collect();
    if columns.is_empty() {
        return String::new();
    }
    let line = |cell: &dyn Fn(usize) -> String| {
        let cells: Vec<String> = columns.iter().map(|&column| cell(column)).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let mut text = line(&|column| headings[column].into());
    text += &line(&|column| if column == 0 { "---" } else { "---:" }.into());
    text.extend(rows.iter().map(|row| line(&|column| row[column].clone())));
    text + "\n"
}

/// A ratio or a count of units, to three digits or two decimals.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

pub fn duration(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e3, "ms"), (1e6, "µs")]
        .into_iter()
        .find(|(scale, _)| seconds * scale >= 1.0)
        .unwrap_or((1e9, "ns"));
    format!("{} {unit}", figure(seconds * scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_text_is_replaced() {
        let page = "a\n<!-- begin x -->old<!-- end x -->\nb";
        let new = "a\n<!-- begin x -->\n\nnew\n\n<!-- end x -->\nb";
        assert_eq!(replace(page, "x", "new\n").as_deref(), Some(new));
        assert_eq!(replace(page, "y", "new"), None);
    }

    #[test]
    fn the_page_has_markers_for_each_benchmark() {
        let page = include_str!("../../docs/performance.md");
        for name in ["suite", "models", "planning", "cluster", "gpu"] {
            assert!(replace(page, name, "").is_some(), "{name}");
        }
    }
}
