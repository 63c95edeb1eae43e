//! The names in an item's angle brackets, and the other dimensions that hold for all of it.

use eingraph_ir::table::RecordParam;
use eingraph_ir::{Bound, DType, Elem, Param, Symbol, SymbolKind};

use super::Checker;
use super::rest::has_any_rank;
use super::suggest::did_you_mean;
use super::unit::Leaves;
use crate::ast::{Dim, Generic, ItemKind, Name};
use crate::errors::{Result, all};
use crate::print::listed;

impl Checker<'_, '_> {
    /// Declares the names in the angle brackets, and those of `dim`, which hold for the whole item.
    pub(super) fn declare(&mut self, generics: &[Generic]) -> Result<()> {
        let bracketed = all(generics
            .iter()
            .map(|x| self.generic(x).and_then(|()| self.default_of(x))));
        for (position, record) in self.generics.records.iter_mut().enumerate() {
            let param = |bound| {
                Elem::Param(Param {
                    position: self.generics.elems.len() + position,
                    name: record.symbol.name.clone(),
                    bound,
                })
            };
            let leaves = self
                .block
                .leaves
                .get(&(std::ptr::from_ref(self.item), position));
            (record.elem, record.is_uniform) = match leaves {
                None => (param(Bound::Element), false),
                Some(Leaves::Each(bound)) => (param(*bound), false),
                Some(Leaves::Alike(bound)) => (param(*bound), true),
                Some(Leaves::Exactly(elem)) => (elem.clone(), true),
            };
        }
        if has_any_rank(self.item) {
            let rest = Symbol::rest(self.block.new_id());
            self.generics.dimensions.push(rest);
        }
        for name in self.item.sizes() {
            if self.dimension(&name.text).is_none() {
                self.refuse_taken(name)?;
                let symbol = self.new_dimension(name);
                self.generics.dimensions.push(symbol);
            }
        }
        for (_, Dim { name, is_flag }) in self.item.dims() {
            let mut earlier = self.generics.dimensions.iter();
            if let Some(position) = earlier.position(|symbol| *symbol.name == name.text) {
                let message = format!(
                    "`{name}` is already a dimension that the inputs give\n\
                     help: for the constructor to take it, remove it from the angle brackets"
                );
                self.errors.report(name.span(), message);
                self.generics.dimensions.remove(position);
            }
            if self.refuse_taken(name).is_ok() {
                let symbol = self.new_dimension(name);
                self.generics.flags.extend(is_flag.then(|| symbol.clone()));
                self.generics.passed.push(symbol);
            }
        }
        bracketed.map(drop)
    }

    /// Notes the value of a dimension that a type may leave out. It may use those before it.
    fn default_of(&mut self, Generic { name, default, .. }: &Generic) -> Result<()> {
        let Some(default) = default else {
            return Ok(());
        };
        let symbol = self
            .generics
            .dimensions
            .last()
            .filter(|x| *x.name == name.text);
        let message = match (symbol.cloned(), &self.item.kind) {
            (Some(symbol), ItemKind::Struct(_)) => {
                let value = match self.generics.flags.contains(&symbol) {
                    true => self.flag_extent(default)?,
                    false => self.length(default)?,
                };
                if !value.symbols().contains(&&symbol) {
                    self.generics.defaults.push((symbol, value));
                    return Ok(());
                }
                format!("the default of `{name}` may use only the dimensions before it")
            }
            (None, ItemKind::Struct(_)) => "only a dimension or a `bool` may have a default".into(),
            (_, ItemKind::Fn { .. }) => format!(
                "the arguments give `{name}`, so it has no default here\n\
                 help: for one that a call may leave out, add the parameter `{name}: usize = {default}`"
            ),
            (_, ItemKind::Graph) => format!("the inputs give `{name}`, so it has no default"),
        };
        self.errors.fail(default.place, message)
    }

    fn refuse_taken(&mut self, name: &Name) -> Result<()> {
        let mut elems = self.generics.elems.iter();
        let mistake = if self.dimension(&name.text).is_some()
            || elems.any(|p| *p.name == name.text)
            || self.record_param(&name.text).is_some()
        {
            "is declared twice"
        } else if DType::from_name(&name.text).is_some() {
            "is an element type, so it can't be declared here"
        } else if name.text == "_" {
            "is not a name"
        } else {
            return Ok(());
        };
        self.errors.fail(name.span(), format!("`{name}` {mistake}"))
    }

    pub(super) fn new_dimension(&mut self, name: &Name) -> Symbol {
        Symbol {
            kind: SymbolKind::Dimension,
            id: self.block.new_id(),
            name: name.text.as_str().into(),
        }
    }

    fn generic(&mut self, Generic { name, bound, .. }: &Generic) -> Result<()> {
        self.refuse_taken(name)?;
        let Some(written) = bound else {
            let symbol = self.new_dimension(name);
            self.generics.dimensions.push(symbol);
            return Ok(());
        };
        let Some(bound) = Bound::from_name(&written.text) else {
            let symbol = self.new_dimension(name);
            if written.text == "bool" {
                self.generics.flags.push(symbol.clone());
                self.generics.dimensions.push(symbol);
                return Ok(());
            }
            if written.text == "Record" {
                // Its element type follows, once the item's own have been counted.
                self.generics.records.push(RecordParam {
                    symbol,
                    elem: DType::Bool.into(),
                    is_uniform: false,
                });
                return Ok(());
            }
            if written.text == "usize" && matches!(self.item.kind, ItemKind::Graph) {
                let message = format!(
                    "a dimension has no bound\nhelp: for the constructor to take it, write `dim {name};` in the body"
                );
                return self.errors.fail(written.span(), message);
            }
            if written.text == "usize" {
                let help = match self.item.kind {
                    ItemKind::Fn { .. } => {
                        format!("for the caller to pass it, add the parameter `{name}: usize`")
                    }
                    _ => format!("write a bare `{name}`"),
                };
                return self.errors.fail(
                    written.span(),
                    format!("a dimension has no bound\nhelp: {help}"),
                );
            }
            let bounds = [&Bound::ALL.map(Bound::name)[..], &["Record", "bool"]].concat();
            let help = did_you_mean(&written.text, bounds.iter().copied());
            let message = format!(
                "`{written}` is not a bound\nthe bounds are {}{help}",
                listed(bounds)
            );
            return self.errors.fail(written.span(), message);
        };
        self.generics.elems.push(Param {
            position: self.generics.elems.len(),
            name: name.text.as_str().into(),
            bound,
        });
        Ok(())
    }
}
