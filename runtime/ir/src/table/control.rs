//! What the rows of loops and branches hold.

use super::{Branch, Row, Step, Steps};
use crate::op::NodeId;

impl Branch {
    /// Those of its row's `inputs` that `side` gives.
    pub fn given<'r>(&self, inputs: &'r [NodeId], side: usize) -> &'r [NodeId] {
        &inputs[1 + side * self.results..][..self.results]
    }

    pub fn has_assigns(&self, inputs: &[NodeId]) -> bool {
        inputs.len() > 1 + 2 * self.results
    }

    /// Whether the input at `position` is needed for `result`.
    pub fn leads_to(&self, position: usize, result: usize) -> bool {
        !(1..=2 * self.results).contains(&position) || (position - 1) % self.results == result
    }
}

/// The row of a branch, and 0 or 1 for a side of it.
pub type Side = (usize, usize);

/// For each row, the sides of branches that it is in.
#[derive(Debug)]
pub struct Sides {
    /// The innermost, and how many there are.
    around: Vec<(Option<Side>, usize)>,
}

impl Sides {
    pub fn new(rows: &[Row]) -> Self {
        let mut around = vec![(None, 0); rows.len()];
        // A branch comes after all that is in it, so the inner ones are met first.
        for (position, row) in rows.iter().enumerate() {
            let Step::Branch(branch) = &row.step else {
                continue;
            };
            for (side, runs) in branch.sides.iter().enumerate() {
                for row in runs.iter().flat_map(|&(start, end)| start..end) {
                    around[row].0.get_or_insert((position, side));
                    around[row].1 += 1;
                }
            }
        }
        Self { around }
    }

    pub fn innermost(&self, row: usize) -> Option<Side> {
        self.around[row].0
    }

    pub fn depth(&self, row: usize) -> usize {
        self.around[row].1
    }
}

impl Row {
    /// The first values of what it carries, if it starts a loop.
    pub fn carried(&self) -> &[NodeId] {
        let others = match &self.step {
            Step::Loop { steps, .. } => match steps {
                Steps::Count { .. } => 0,
                Steps::Tested => 1,
                Steps::Between { .. } => 2,
            },
            _ => self.inputs.len(),
        };
        &self.inputs[..self.inputs.len() - others]
    }
}
