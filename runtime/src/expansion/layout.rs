//! Between the columns of a table and the leaves that Rust sees, in the order of declaration.

use eingraph_ir::limits::check_nodes;
use eingraph_ir::table::Form;
use eingraph_ir::{Extent, NodeId};

use crate::error::{Error, Result};
use crate::record::check_lengths;

/// The node of each copy of a row.
pub(super) type Column = Vec<NodeId>;

/// The arrays of some records, in the order in which a walk meets them.
#[derive(Clone, Debug, Default)]
pub(super) struct Lengths {
    pub(super) paths: Vec<String>,
    pub(super) values: Vec<usize>,
}

impl Lengths {
    /// Refuses `found` unless it has the length of each array.
    pub(super) fn check(&self, found: &[usize]) -> Result<()> {
        check_lengths(&self.paths, &self.values, found)
    }
}

/// The arrays in a function's signature.
#[derive(Clone, Debug, Default)]
pub(super) struct ArrayLengths {
    pub(super) parameters: Lengths,
    pub(super) results: Lengths,
}

#[derive(Default)]
pub(super) struct Layout {
    order: Vec<usize>,
    width: usize,
    pub(super) lengths: Lengths,
}

type Length<'a> = dyn FnMut(&Extent) -> Result<usize> + 'a;

impl Layout {
    /// Appends a value called `name`. `length` gives that of each array in turn.
    pub(super) fn add(&mut self, name: &str, form: &Form, length: &mut Length<'_>) -> Result<()> {
        self.walk(name, form, self.width, length)?;
        self.width += form.width();
        Ok(())
    }

    fn walk(
        &mut self,
        path: &str,
        form: &Form,
        mut column: usize,
        length: &mut Length<'_>,
    ) -> Result<()> {
        match form {
            Form::Tensor => self.order.push(column),
            Form::Record(_, members) => {
                for member in members.iter() {
                    self.walk(
                        &format!("{path}.{}", member.name),
                        &member.form,
                        column,
                        length,
                    )?;
                    column += member.form.width();
                }
            }
            Form::Array(declared, entry) => {
                let count = length(declared)?;
                self.lengths.paths.push(path.into());
                self.lengths.values.push(count);
                let before = self.len();
                for position in 0..count {
                    self.walk(&format!("{path}[{position}]"), entry, column, length)?;
                    // The other entries are like the first.
                    if position == 0 {
                        let all = (self.len() - before).saturating_mul(count);
                        check_nodes(all.saturating_add(before), path).map_err(Error::rule)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// An array counts as a leaf does, since even an empty one takes memory.
    fn len(&self) -> usize {
        self.order.len() + self.lengths.values.len()
    }

    /// The number of columns.
    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// The column of each leaf.
    pub(super) fn order(&self) -> &[usize] {
        &self.order
    }

    pub(super) fn leaves(&self, columns: &[&Column]) -> Vec<NodeId> {
        let mut taken = vec![0; self.width];
        let leaf = |&column: &usize| {
            taken[column] += 1;
            columns[column][taken[column] - 1]
        };
        self.order.iter().map(leaf).collect()
    }

    pub(super) fn columns(&self, leaves: &[NodeId]) -> Vec<Column> {
        let mut columns = vec![Vec::new(); self.width];
        for (&column, &leaf) in self.order.iter().zip(leaves) {
            columns[column].push(leaf);
        }
        columns
    }
}

/// One parameter or result.
#[derive(Default)]
pub(super) struct Part {
    /// The name of each.
    pub(super) leaves: Vec<String>,
    pub(super) lengths: Vec<usize>,
}

impl Part {
    /// Those with these names and forms, given the `lengths` of all their arrays.
    pub(super) fn all<'a>(
        values: impl Iterator<Item = (&'a str, &'a Form)>,
        mut lengths: &[usize],
    ) -> Vec<Self> {
        let part = |(name, form): (&str, &Form)| {
            let mut part = Self::default();
            part.add(name.to_owned(), form, lengths);
            lengths = &lengths[part.lengths.len()..];
            part
        };
        values.map(part).collect()
    }

    fn add(&mut self, path: String, form: &Form, lengths: &[usize]) {
        match form {
            Form::Tensor => self.leaves.push(path),
            Form::Record(_, members) => members.iter().for_each(|member| {
                self.add(format!("{path}.{}", member.name), &member.form, lengths);
            }),
            Form::Array(_, entry) => {
                let length = lengths[self.lengths.len()];
                self.lengths.push(length);
                (0..length).for_each(|n| self.add(format!("{path}.{n}"), entry, lengths));
            }
        }
    }
}
