//! Names that the block does not define and takes for Rust consts.
//!
//! The macro can't look outside its block, so a misspelt or undeclared dimension is such a name
//! too. This file keeps that mistake to one error.

use eingraph_ir::table::Step;
use eingraph_ir::{DType, Extent, NodeId, RuleError, Symbol, SymbolKind, Type};

use super::suggest::closest;
use super::value::Want;
use super::{Checker, RustConst};
use crate::ast::{Name, Path};
use crate::errors::{Place, Reported, Result};

/// Whether a name that the block does not define is taken for a Rust const. This goes by Rust's
/// naming convention, and keeps the other names for errors of our own.
pub(super) fn looks_like_const(name: &Name) -> bool {
    name.text
        .trim_start_matches('_')
        .starts_with(char::is_uppercase)
}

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
        let consts = &mut self.block.consts;
        let known = consts.iter().position(|known| known.path.text == path.text);
        let id = known.unwrap_or_else(|| {
            consts.push(path.into());
            consts.len() - 1
        });
        let symbol = Symbol {
            kind: SymbolKind::Const,
            id: id as u64,
            name: path.text.as_str().into(),
        };
        self.links.consts.insert(symbol.clone());
        symbol.into()
    }

    pub(super) fn const_value(&mut self, path: &Path, want: &Want) -> NodeId {
        let elem = want.elem.clone().unwrap_or(DType::I64.into());
        let values = &mut self.links.values;
        let known = values
            .iter()
            .position(|(known, e)| known.path.text == path.text && *e == elem);
        let slot = known.unwrap_or_else(|| {
            values.push((path.into(), elem.clone()));
            values.len() - 1
        });
        let ty = Type::new(elem.clone(), Vec::new());
        self.store.add(Step::Const { slot, elem }, Vec::new(), ty)
    }

    /// Reports a rule's error. If it sets a dimension against a const that could pass for one, it
    /// says so, and rustc is kept from adding that there is no such const.
    pub(super) fn report_doubting(&mut self, place: Place, mut error: RuleError) -> Reported {
        let is_break = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let words: Vec<_> = error.message.split(is_break).collect();
        let has_dimension = self.dimension_names().any(|name| words.contains(&name));
        let doubted = self.links.consts.iter().find(|symbol| {
            let name = &*symbol.name;
            (has_dimension && words.contains(&name) && self.dimension(name).is_none())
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

impl From<&Path> for RustConst {
    fn from(path: &Path) -> Self {
        Self {
            path: path.clone(),
            doubt: None,
        }
    }
}
