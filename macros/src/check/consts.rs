//! Names that the block does not define and takes for Rust consts.
//!
//! The macro can't look outside its block, so a misspelt or undeclared dimension is such a name
//! too. This file keeps that mistake to one error.

use eingraph_ir::table::Step;
use eingraph_ir::{Bound, DType, Elem, Extent, NodeId, Op, RuleError, Symbol, SymbolKind, Type};
use quote::quote_spanned;

use super::suggest::closest;
use super::unit::{ConstValue, RustConst};
use super::value::Want;
use super::{Block, Checker};
use crate::ast::{Name, Path};
use crate::errors::{Place, Reported, Result};

impl Checker<'_, '_> {
    /// Refuses a name in mixed case, which few consts have, if it is near that of a dimension or,
    /// where it `is_value`, of a tensor.
    pub(super) fn refuse_misspelt(&mut self, name: &Name, is_value: bool) -> Result<()> {
        let tensors = self.locals.names().filter(|_| is_value);
        let Some(meant) = (name.text.contains(char::is_lowercase))
            .then(|| closest(&name.text, self.dimension_names().chain(tensors)))
            .flatten()
        else {
            return Ok(());
        };
        let noun = match self.dimension(meant) {
            Some(_) => "dimension",
            None => "tensor",
        };
        let message = format!(
            "cannot find {noun} `{name}`\n\
             help: did you mean `{meant}`? For a Rust const, write `{{{name}}}`"
        );
        self.errors.fail(name.span(), message)
    }

    pub(super) fn const_extent(&mut self, path: &Path) -> Extent {
        self.keyed_const(path, "")
    }

    /// A const that may be a `bool`, as an extent.
    pub(super) fn const_flag(&mut self, path: &Path) -> Extent {
        let (tokens, span) = (&path.tokens, path.place.first);
        let converted = Path {
            tokens: quote_spanned!(span=> #tokens as ::core::primitive::usize),
            ..path.clone()
        };
        self.keyed_const(&converted, " as usize")
    }

    fn keyed_const(&mut self, path: &Path, suffix: &str) -> Extent {
        let symbol = self.block.const_symbol(RustConst {
            key: format!("{:x} {path}{suffix}", self.block.id),
            ..path.into()
        });
        self.links.consts.insert(symbol.clone());
        symbol.into()
    }

    pub(super) fn const_value(&mut self, path: &Path, want: &Want) -> NodeId {
        let elem = want.elem.clone().unwrap_or(DType::I64.into());
        let values = &mut self.links.values;
        let is_it =
            |known: &ConstValue| known.name.path.text == path.text && known.written_as == elem;
        let slot = values.iter().position(is_it).unwrap_or_else(|| {
            values.push(ConstValue {
                name: path.into(),
                written_as: elem.clone(),
                meets: Vec::new(),
            });
            values.len() - 1
        });
        let id = self.store.add(
            Step::Const { slot },
            Vec::new(),
            Type::new(elem, Vec::new()),
        );
        self.store.note_untyped(id);
        id
    }

    /// Finds the element types that each const meets, directly or through other numbers without a
    /// type, for rustc to check it against. Typed handles are made of the `outputs`.
    pub(super) fn find_what_consts_meet(&mut self, outputs: &[NodeId]) {
        let (rows, types) = (&self.store.rows, &self.store);
        let mut meets: Vec<Vec<Elem>> = vec![Vec::new(); rows.len()];
        let add = |all: &mut Vec<Elem>, elem: &Elem| {
            all.extend((!all.contains(elem)).then(|| elem.clone()));
        };
        for &row in outputs {
            add(&mut meets[row.0], &types.ty(row).elem);
        }
        for (position, row) in rows.iter().enumerate().rev() {
            let (mut own, elem) = (
                std::mem::take(&mut meets[position]),
                &types.ty(NodeId(position)).elem,
            );
            if !row.is_open() {
                own = vec![elem.clone()];
            }
            if row.converts() || row.rounds() {
                own.clear();
            }
            let takes = match &row.step {
                Step::Const { slot } => {
                    own.iter()
                        .for_each(|elem| add(&mut self.links.values[*slot].meets, elem));
                    continue;
                }
                Step::Apply(Op::Map(function)) => function.takes(),
                Step::Apply(Op::Reduce { reducer, .. }) => reducer.takes(),
                Step::Apply(Op::Cast(to)) if !to.always(DType::is_complex) => Bound::Real.members(),
                _ => Bound::Number.members(),
            };
            if !own.iter().any(|elem| elem.is_in(takes)) && !takes.contains(&DType::C64) {
                let widest = if takes.contains(&DType::F64) {
                    DType::F64
                } else {
                    DType::I64
                };
                add(&mut own, &widest.into());
            }
            for (n, &input) in row
                .inputs
                .iter()
                .enumerate()
                .filter(|(_, x)| rows[x.0].is_open())
            {
                match row.untyped.is_some() && row.numbers().contains(&n) {
                    true => own.iter().for_each(|elem| add(&mut meets[input.0], elem)),
                    false => add(&mut meets[input.0], &types.ty(input).elem),
                }
            }
        }
        // Any number is a value of this.
        for value in self
            .links
            .values
            .iter_mut()
            .filter(|value| value.meets.is_empty())
        {
            value.meets.push(DType::C64.into());
        }
    }

    /// Reports a rule's error. If it sets a dimension against a const that could pass for one, it
    /// says so, and rustc is kept from adding that there is no such const.
    pub(super) fn report_doubting(&mut self, place: Place, mut error: RuleError) -> Reported {
        let is_break = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let words: Vec<_> = error.message.split(is_break).collect();
        let has_dimension = self.dimension_names().any(|name| words.contains(&name));
        let doubted = self.links.consts.iter().find(|symbol| {
            let name = &*symbol.name;
            !self.block.consts[symbol.id as usize].is_imported
                && (has_dimension && words.contains(&name) && self.dimension(name).is_none())
                && (name.len() <= 2 || closest(name, self.dimension_names()).is_some())
        });
        if let Some(Symbol { name, .. }) = doubted {
            error = error.note(format!(
                "`{}` declares no dimension `{name}`, so that is taken for a Rust const",
                self.item.name
            ));
        }
        let reported = self.errors.report(place, error.to_string());
        if let Some(symbol) = doubted {
            self.block.consts[symbol.id as usize].doubt = self.errors.list.last().cloned();
        }
        reported
    }
}

impl Block<'_> {
    pub(super) fn const_symbol(&mut self, own: RustConst) -> Symbol {
        let name = own.path.text.as_str().into();
        let known = self.consts.iter().position(|known| known.key == own.key);
        let id = known.unwrap_or_else(|| {
            self.consts.push(own);
            self.consts.len() - 1
        });
        Symbol {
            kind: SymbolKind::Const,
            id: id as u64,
            name,
        }
    }
}

impl From<&Path> for RustConst {
    fn from(path: &Path) -> Self {
        Self {
            path: path.clone(),
            key: String::new(),
            is_imported: false,
            doubt: None,
        }
    }
}
