//! Draws the ratios as an SVG chart, with a row for each case on a logarithmic axis.
//!
//! The background is transparent, and every colour is a middle tone that shows on white and black.

use std::fmt::Display;

use crate::Run;
use crate::report::is_loss;
use crate::timings::{Heap, Side};

/// The chart's name in `docs/`.
pub const FILE: &str = "performance.svg";

const INK: &str = "#757d87";
const WIN: &str = "#3987e5";
const LOSS: &str = "#e5484d";
const RUST: &str = "#d18616";

const WIDTH: f64 = 820.0;
const ROW: f64 = 17.0;
/// Where the axis starts and ends.
const LEFT: f64 = 270.0;
const RIGHT: f64 = WIDTH - 24.0;
/// Where the first row starts.
const TOP: f64 = 86.0;

/// The comparisons in a row, from the back to the front.
const SERIES: [(Side, Heap); 3] = [
    (Side::Python, Heap::Warm),
    (Side::Python, Heap::Cold),
    (Side::Rust, Heap::Warm),
];

pub fn svg(run: &Run) -> String {
    let ratios = |case| SERIES.map(|(side, heap)| run.timings.ratio(case, side, heap));
    let exponents = run.cases.iter().flat_map(ratios).flatten().map(f64::log2);
    let (low, high) = exponents.fold((-1.0, 1.0), |(low, high), x| {
        (x.floor().min(low), x.ceil().max(high))
    });
    let x = |ratio: f64| LEFT + (RIGHT - LEFT) * (ratio.log2() - low) / (high - low);

    let (mut rows, mut y) = (String::new(), TOP);
    for group in run.cases.chunk_by(|a, b| a.group == b.group) {
        rows += &line([8.0, y], [RIGHT, y], 0.4);
        y += 3.0;
        rows += &text(
            [8.0, y + ROW / 2.0],
            r#"font-weight="bold""#,
            &group[0].group,
        );
        for case in group {
            let middle = y + ROW / 2.0;
            rows += &text([LEFT - 10.0, middle], r#"text-anchor="end""#, &case.name);
            for (series, ratio) in SERIES.into_iter().zip(ratios(case)) {
                rows.extend(
                    ratio.map(|ratio| mark(series, is_loss(ratio), x(1.0), [x(ratio), middle])),
                );
            }
            y += ROW;
        }
        y += 3.0;
    }

    let mut axis = String::new();
    for ratio in (low as i32..=high as i32).map(|exponent| 2.0_f64.powi(exponent)) {
        axis += &line(
            [x(ratio), TOP],
            [x(ratio), y],
            if ratio == 1.0 { 1.0 } else { 0.25 },
        );
        for y in [TOP - 10.0, y + 12.0] {
            axis += &text(
                [x(ratio), y],
                r#"text-anchor="middle""#,
                format!("{ratio}×"),
            );
        }
    }

    let title = format!(
        "The best peer's time over eingraph's, on {} threads: right of 1× we are faster",
        run.options.threads
    );
    let mut legend = text([8.0, 16.0], r#"font-size="14" font-weight="bold""#, &title);
    for (position, series @ (side, heap)) in SERIES.into_iter().enumerate() {
        let start = 8.0 + 200.0 * position as f64;
        legend += &mark(series, false, start, [start + 14.0, 44.0]);
        legend += &text(
            [start + 24.0, 44.0],
            "",
            format!("{side:?} peers, {}", heap.name()),
        );
    }
    let height = y + 26.0;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="{INK}" role="img">
<title>{title}</title>
{legend}{axis}{rows}</svg>
"#
    )
}

/// The headline is a bar from `origin`. The others are a ring and a diamond.
fn mark(series: (Side, Heap), is_loss: bool, origin: f64, [x, y]: [f64; 2]) -> String {
    let element = match series {
        (Side::Python, Heap::Warm) => {
            let (left, width) = (x.min(origin), (x - origin).abs());
            let (top, fill) = (y - 5.5, if is_loss { LOSS } else { WIN });
            format!(r#"rect x="{left:.1}" y="{top}" width="{width:.1}" height="11" fill="{fill}""#)
        }
        (Side::Python, Heap::Cold) => {
            format!(
                r#"circle cx="{x:.1}" cy="{y}" r="3.5" fill="white" stroke="{INK}" stroke-width="1.5""#
            )
        }
        _ => format!(r#"path d="M{x:.1} {y}m-5 0l5 -5l5 5l-5 5z" fill="{RUST}""#),
    };
    format!("<{element}/>\n")
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], opacity: f64) -> String {
    format!(
        "<path d=\"M{x1:.1} {y1}L{x2:.1} {y2}\" stroke=\"{INK}\" stroke-opacity=\"{opacity}\"/>\n"
    )
}

/// Text that is centred on the height `y`.
fn text([x, y]: [f64; 2], attributes: &str, content: impl Display) -> String {
    let content = content
        .to_string()
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(
        "<text x=\"{x:.1}\" y=\"{}\" {attributes}>{content}</text>\n",
        y + 4.0
    )
}
