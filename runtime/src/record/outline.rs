//! A record's leaves and arrays beside what its `struct` declares, for records that meet no graph.
//!
//! The dimensions are solved as they are for the arguments of a `fn`. Each record of a `Vec` has
//! dimensions of its own.

use std::collections::HashMap;

use eingraph_ir::table::{Declaration, Form};
use eingraph_ir::{Elem, Extent, Symbol, SymbolKind, Type, list, solve};

use super::{Declared, OPTIONAL, Path};
use crate::element::DType;
use crate::error::Mismatch;

pub(crate) struct Outline {
    /// In the order of a walk, as are the arrays.
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) arrays: Vec<Array>,
    /// Where the leaves and the arrays of each record end.
    ends: Vec<(usize, usize)>,
}

pub(crate) struct Leaf {
    path: String,
    /// `None` for a tensor that stands for a record, which no `struct` declares.
    ty: Option<Type>,
    /// The element type and shape of its array, for the caller to fill in.
    pub(crate) found: Option<(DType, Vec<usize>)>,
}

pub(crate) struct Array {
    path: String,
    /// `None` for a `Vec` around the record.
    declared: Option<Extent>,
    pub(crate) length: usize,
}

/// Gives the length of the array at a path. It is told the declared length, if that is a number.
type Length<'a> = dyn FnMut(&str, Option<usize>) -> usize + 'a;

impl Outline {
    pub(crate) fn new(declared: &Declared, length: &mut Length<'_>) -> Self {
        let mut walk = Walk {
            outline: Self {
                leaves: Vec::new(),
                arrays: Vec::new(),
                ends: Vec::new(),
            },
            path: Path::default(),
            length,
            parameters: Vec::new(),
        };
        walk.declared(declared);
        walk.outline
    }

    /// The arrays, and the leaves that were found, that break the declaration.
    pub(crate) fn misfits(&self) -> Vec<Mismatch> {
        let (mut misfits, mut start) = (Vec::new(), (0, 0));
        for &end in &self.ends {
            check(
                &self.leaves[start.0..end.0],
                &self.arrays[start.1..end.1],
                &mut misfits,
            );
            start = end;
        }
        misfits
    }
}

impl Leaf {
    pub(crate) fn rank(&self) -> Option<usize> {
        self.ty.as_ref().map(Type::rank)
    }

    /// Notes the array that is read for it. The reader may choose another element type.
    pub(crate) fn read_as(&mut self, dtype: DType, shape: &[usize]) {
        if let Some(ty) = &mut self.ty {
            ty.elem = dtype.to_ir().into();
        }
        self.found = Some((dtype, shape.to_vec()));
    }
}

struct Walk<'a, 'b> {
    outline: Outline,
    path: Path,
    length: &'a mut Length<'b>,
    /// The record parameters of the innermost `struct`.
    parameters: Vec<(Symbol, Declared)>,
}

impl Walk<'_, '_> {
    fn declared(&mut self, declared: &Declared) {
        if declared.bytes.is_empty() {
            return self.records(declared.vectors, &Form::Tensor, &[]);
        }
        let Declaration {
            consts,
            records,
            form,
            columns,
        } = Declaration::decode(declared.bytes).expect("the macro is of the runtime's version");
        let value = |symbol: &Symbol| {
            let position = consts.iter().position(|known| known == symbol)?;
            Some(Extent::from(declared.consts[position]))
        };
        let columns = Vec::from_iter(columns.iter().map(|ty| ty.substitute(&value, &[])));
        let parameters = records.into_iter().zip(declared.records.clone()).collect();
        let outer = std::mem::replace(&mut self.parameters, parameters);
        self.records(declared.vectors, &form.substitute(&value), &columns);
        self.parameters = outer;
    }

    /// Walks the records inside that many `Vec`s.
    fn records(&mut self, vectors: usize, form: &Form, columns: &[Type]) {
        if vectors > 0 {
            return self.array(None, &|walk| walk.records(vectors - 1, form, columns));
        }
        self.part(form, columns);
        self.end_record();
    }

    fn end_record(&mut self) {
        let Outline {
            leaves,
            arrays,
            ends,
        } = &mut self.outline;
        ends.push((leaves.len(), arrays.len()));
    }

    fn part(&mut self, form: &Form, mut columns: &[Type]) {
        match form {
            Form::Tensor => self.outline.leaves.push(Leaf {
                path: self.path.text.clone(),
                ty: columns.first().cloned(),
                found: None,
            }),
            Form::Record(_, members) => {
                for member in members.iter() {
                    self.path.enter(&member.key);
                    self.part(&member.form, columns);
                    self.path.leave();
                    columns = &columns[member.form.width()..];
                }
            }
            Form::Array(length, entry) => {
                self.array(Some(length), &|walk| walk.part(entry, columns))
            }
            Form::Optional(count, entry) => {
                let path = format!("{}{OPTIONAL}", self.path.text);
                if self.length_at(path, Some(count)) > 0 {
                    self.part(entry, columns);
                }
            }
            Form::Leaves(symbol) => {
                let given = self.parameters.iter().find(|(own, _)| own == symbol);
                let (_, declared) = given.expect("each parameter is given").clone();
                self.end_record();
                self.declared(&declared);
            }
        }
    }

    fn length_at(&mut self, path: String, declared: Option<&Extent>) -> usize {
        let stated = declared.and_then(|length| usize::try_from(length.known()?).ok());
        let length = (self.length)(&path, stated);
        self.outline.arrays.push(Array {
            path,
            declared: declared.cloned(),
            length,
        });
        length
    }

    fn array(&mut self, declared: Option<&Extent>, entry: &dyn Fn(&mut Self)) {
        for position in 0..self.length_at(self.path.text.clone(), declared) {
            self.path.enter(&position);
            entry(self);
            self.path.leave();
        }
    }
}

/// Adds the misfits of one record.
fn check(leaves: &[Leaf], arrays: &[Array], misfits: &mut Vec<Mismatch>) {
    let arrays = arrays
        .iter()
        .filter_map(|array| Some((array, array.declared.as_ref()?)));
    let leaves = leaves
        .iter()
        .filter_map(|leaf| Some((&leaf.path, leaf.ty.as_ref()?, leaf.found.as_ref()?)));
    // What each extent of the declaration first turns out to be, in the order of declaration.
    let (mut first, mut equations) = (HashMap::new(), Vec::new());
    let of_rank = leaves
        .clone()
        .filter(|(_, ty, (_, shape))| ty.rank() == shape.len());
    let extents = of_rank.flat_map(|(_, ty, (_, shape))| ty.shape.iter().zip(shape));
    let lengths = arrays
        .clone()
        .map(|(array, declared)| (declared, &array.length));
    for (declared, &found) in lengths.chain(extents) {
        first.entry(declared).or_insert_with(|| {
            equations.push((declared, Extent::from(found)));
            found
        });
    }
    let equations: Vec<_> = equations
        .iter()
        .map(|(declared, found)| (*declared, found))
        .collect();
    let solution = solve(&equations, &|symbol| symbol.kind == SymbolKind::Dimension);
    let is_negative = |symbol: &&Symbol| {
        let value = solution.value(symbol).and_then(|value| value.known());
        value.is_some_and(|value| value < 0)
    };
    // An extent such as `M * N` may leave its dimensions open, and still has only one value.
    let expected = |declared: &Extent| match solution.apply(declared).known() {
        _ if declared.symbols().iter().any(is_negative) => None,
        Some(value) => usize::try_from(value).ok(),
        None => first.get(declared).copied(),
    };
    let spelt = |declared: &Extent| match expected(declared) {
        Some(value) if declared.known().is_none() => format!("{declared} = {value}"),
        _ => declared.to_string(),
    };

    for (array, declared) in arrays {
        if expected(declared) != Some(array.length) {
            misfits.push(match array.path.strip_suffix(OPTIONAL) {
                Some(field) => Mismatch {
                    variable: field.into(),
                    expected: ["present", "absent"][array.length].into(),
                    found: ["nothing", "a value"][array.length].into(),
                },
                None => Mismatch {
                    variable: array.path.clone(),
                    expected: format!("an array of {}", spelt(declared)),
                    found: format!("one of {}", array.length),
                },
            });
        }
    }
    let mut parameters = HashMap::new();
    for (path, ty, (dtype, shape)) in leaves {
        let wanted = match &ty.elem {
            Elem::Known(known) => DType::from_ir(*known),
            parameter => *parameters.entry(parameter).or_insert(*dtype),
        };
        let extents = ty.shape.iter().map(expected);
        if wanted != *dtype || !extents.eq(shape.iter().copied().map(Some)) {
            misfits.push(Mismatch {
                variable: path.clone(),
                expected: format!("{wanted}[{}]", list(ty.shape.iter().map(spelt))),
                found: format!("{dtype}{shape:?}"),
            });
        }
    }
}
