//! Between the columns of a table and the leaves that Rust sees, in the order of declaration.

use eingraph_ir::limits::check_nodes;
use eingraph_ir::table::{Form, RecordParam};
use eingraph_ir::{Extent, NodeId, Symbol};

use crate::array::ArrayIn;
use crate::error::{Error, Result};
use crate::graph::AnyTensor;
use crate::record::{Handles, Holds, Leaves, OPTIONAL, Record, check_lengths};

/// The node of each copy of a row.
pub(super) type Column = Vec<NodeId>;

/// The arrays and optional fields of some records, in the order in which a walk meets them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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

/// What a record parameter stands for in one call, apart from the types of its leaves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RecordLayout {
    /// The path of each leaf.
    pub(super) keys: Vec<String>,
    pub(super) frozen: Vec<bool>,
    lengths: Lengths,
}

impl RecordLayout {
    pub fn of_arrays<R: Record + Holds<R::Untyped>>(record: &R) -> Self {
        Leaves::<ArrayIn<'_>>::with_paths()
            .arrays::<R::Untyped, _>(record)
            .into()
    }

    pub fn of_handles(record: &dyn Handles) -> Self {
        Leaves::<&AnyTensor>::with_paths().handles(record).into()
    }
}

impl<L> From<Leaves<L>> for RecordLayout {
    fn from(leaves: Leaves<L>) -> Self {
        Self {
            keys: leaves.keys,
            frozen: leaves.frozen,
            lengths: Lengths {
                paths: leaves.arrays,
                values: leaves.lengths,
            },
        }
    }
}

/// The record parameters of an item, and what each stands for.
#[derive(Clone, Copy)]
pub(super) struct Records<'a>(pub(super) &'a [RecordParam], pub(super) &'a [RecordLayout]);

impl<'a> Records<'a> {
    pub(super) fn get(self, symbol: &Symbol) -> Option<&'a RecordLayout> {
        self.1.get(self.0.iter().position(|x| x.symbol == *symbol)?)
    }
}

#[derive(Default)]
pub(super) struct Layout {
    order: Vec<usize>,
    width: usize,
    /// The path of each leaf, and the rest.
    pub(super) record: RecordLayout,
}

type Length<'a> = dyn FnMut(&Extent) -> Result<usize> + 'a;

/// Where a walk stands.
#[derive(Clone)]
struct Position {
    /// As a message spells it, and as a file does.
    path: String,
    key: String,
    column: usize,
    is_frozen: bool,
}

/// `outer.inner`, or either alone if the other is empty.
pub(super) fn dotted(outer: &str, inner: &str) -> String {
    match (outer, inner) {
        ("", only) | (only, "") => only.into(),
        _ => format!("{outer}.{inner}"),
    }
}

impl Layout {
    /// Appends a value called `name`. `length` gives that of each array in turn.
    pub(super) fn add(
        &mut self,
        name: &str,
        form: &Form,
        records: Records<'_>,
        length: &mut Length<'_>,
    ) -> Result<()> {
        let start = Position {
            path: name.into(),
            key: name.into(),
            column: self.width,
            is_frozen: false,
        };
        self.width += form.width();
        self.walk(start, form, records, length)
    }

    fn walk(
        &mut self,
        mut at: Position,
        form: &Form,
        records: Records<'_>,
        length: &mut Length<'_>,
    ) -> Result<()> {
        match form {
            Form::Tensor => self.add_leaf(at.column, at.key, at.is_frozen),
            Form::Record(_, members) => {
                for member in members.iter() {
                    let inner = Position {
                        path: dotted(&at.path, &member.name),
                        key: dotted(&at.key, &member.key),
                        is_frozen: at.is_frozen || member.is_frozen,
                        ..at
                    };
                    self.walk(inner, &member.form, records, length)?;
                    at.column += member.form.width();
                }
            }
            Form::Array(declared, entry) => {
                let count = self.add_length(at.path.clone(), length(declared)?);
                let before = self.len();
                for position in 0..count {
                    let inner = Position {
                        path: format!("{}[{position}]", at.path),
                        key: dotted(&at.key, &position.to_string()),
                        ..at
                    };
                    self.walk(inner, entry, records, length)?;
                    // The other entries are like the first.
                    if position == 0 {
                        let all = (self.len() - before).saturating_mul(count);
                        check_nodes(all.saturating_add(before), &at.path).map_err(Error::rule)?;
                    }
                }
            }
            Form::Optional(declared, entry) => {
                if self.add_length(format!("{}{OPTIONAL}", at.path), length(declared)?) > 0 {
                    self.walk(at, entry, records, length)?;
                }
            }
            Form::Leaves(symbol) => {
                let record = records.get(symbol).expect("each parameter is given");
                for (path, &value) in record.lengths.paths.iter().zip(&record.lengths.values) {
                    self.add_length(dotted(&at.path, path), length(&value.into())?);
                }
                for (key, &is_frozen) in record.keys.iter().zip(&record.frozen) {
                    self.add_leaf(at.column, dotted(&at.key, key), at.is_frozen || is_frozen);
                }
            }
        }
        Ok(())
    }

    fn add_leaf(&mut self, column: usize, key: String, is_frozen: bool) {
        self.order.push(column);
        self.record.keys.push(key);
        self.record.frozen.push(is_frozen);
    }

    fn add_length(&mut self, path: String, length: usize) -> usize {
        self.record.lengths.paths.push(path);
        self.record.lengths.values.push(length);
        length
    }

    pub(super) fn lengths(&self) -> &Lengths {
        &self.record.lengths
    }

    /// An array counts as a leaf does, since even an empty one takes memory.
    fn len(&self) -> usize {
        self.order.len() + self.lengths().values.len()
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

    /// One for each of the `values`, given the `lengths` of all their arrays.
    pub(super) fn each(
        values: &mut dyn Iterator<Item = (&str, &Form)>,
        records: Records<'_>,
        lengths: &[usize],
    ) -> Result<Vec<Self>> {
        let (mut all, mut lengths) = (Vec::new(), lengths.iter());
        for (name, form) in values {
            let mut own = Self::default();
            own.add(name, form, records, &mut |_| {
                Ok(lengths.next().copied().unwrap_or(0))
            })?;
            all.push(own);
        }
        Ok(all)
    }
}
