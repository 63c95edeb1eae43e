//! A schedule as a table, with a row for each step.

use eingraph_ir::{count, list};
use foldhash::HashMap;

use super::flow::Flow;
use super::kernel::Kernel;
use super::schedule::{Schedule, Slot, Work};
use super::tiles::LoopAxis;
use crate::graph::{column_width, printable};

/// Appends the number, name, type and work of each step, with a loop's first body under it.
fn rows(schedule: &Schedule, prefix: &str, table: &mut Vec<[String; 4]>) {
    let mut lanes = HashMap::default();
    for stage in &schedule.stages {
        for (lane, steps) in stage.iter().enumerate() {
            lanes.extend(steps.clone().map(|step| (step, (lane + 1, stage.len()))));
        }
    }
    let mut writers: HashMap<Slot, String> = HashMap::default();
    for (position, step) in schedule.steps.iter().enumerate() {
        let (number, summary) = (format!("{prefix}{}", position + 1), &step.summary);
        let mut work = summary.describe(&|side| writers.get(&step.inputs[side]).cloned());
        match &step.work {
            Work::Kernel(Kernel::Product(product)) => {
                let notes = [" (first packed once)", " (second packed once)"];
                work += product.packed.as_ref().map_or("", |(_, side)| notes[*side]);
            }
            Work::Loop(repeat) => {
                work += &format!(" by {}:", list(repeat.axes.iter().map(chunking)))
            }
            Work::Control(control) => {
                work += match control.flow {
                    Flow::Count(_) => " of:",
                    Flow::While | Flow::Branch => ":",
                }
            }
            _ if !step.further_outputs.is_empty() => {
                work += &format!(" ({} results)", step.outputs().count())
            }
            _ if summary.is_in_place => work += " (in place)",
            _ => {}
        }
        if let Some((lane, of)) = lanes.get(&position) {
            work += &format!(" (lane {lane} of {of})");
        }
        if schedule.gpu.is_some() {
            work.insert_str(0, &format!("{}  ", summary.device));
        }
        let ty = format!("{}[{}]", summary.dtype, list(&summary.shape));
        table.push([number.clone(), printable(&summary.name), ty, work]);
        match &step.work {
            Work::Loop(repeat) => rows(&repeat.bodies[0], &format!("{number}."), table),
            Work::Control(control) => {
                let sides = match control.flow {
                    Flow::Branch => &["then.", "else."][..],
                    Flow::Count(_) | Flow::While => &[""],
                };
                for (body, side) in control.bodies.iter().zip(sides) {
                    rows(body, &format!("{number}.{side}"), table);
                }
                let carried = &step.inputs[..control.carried()];
                writers.extend(carried.iter().map(|&slot| (slot, number.clone())));
            }
            _ => {}
        }
        writers.extend(step.outputs().map(|slot| (slot, number.clone())));
    }
}

fn chunking(axis: &LoopAxis) -> String {
    format!("{} of {}", axis.chunk, axis.extent)
}

impl Schedule {
    /// The rows, and the start of a line of totals.
    pub(crate) fn table(&self) -> String {
        let mut table = Vec::new();
        rows(self, "", &mut table);
        let [numbers, names, types] =
            [0, 1, 2].map(|column| column_width(table.iter().map(|row| &*row[column])));
        let line = |[number, name, ty, work]: &[String; 4]| {
            format!("{number:numbers$}  {name:names$}  {ty:types$}  {work}\n")
        };
        let (lines, steps): (String, _) = (
            table.iter().map(line).collect(),
            count(self.steps.len(), "step", "steps"),
        );
        format!(
            "{lines}{steps}, {} flops, {} bytes at peak",
            self.flops(),
            self.peak_bytes
        )
    }
}
