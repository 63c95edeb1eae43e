//! The part of an item that its callers see, checked before any body so that order is free.

use std::collections::HashSet;

use eingraph_ir::{Bound, DType, Extent, Operand, Param, Symbol, SymbolKind, Type, unsolvable};

use super::Checker;
use super::header::{Demand, Header};
use super::suggest::{closest, did_you_mean};
use super::tree::{TreeType, lengths};
use super::unit::{Links, Port, Signature};
use crate::ast::{Generic, Item, ItemKind, Name, Parameter, TypeExpr};
use crate::errors::{Reported, Result, all};
use crate::print::listed;

impl<'a> Header<'a> {
    pub fn unchecked(item: &'a Item) -> Self {
        Self {
            item,
            generics: Err(Reported::ELSEWHERE),
            parameters: Vec::new(),
            results: Vec::new(),
            signature: Err(Reported::ELSEWHERE),
            links: Links::default(),
            conditions: Vec::new(),
            has_places: false,
            demand: Demand::default(),
        }
    }
}

impl<'a> Checker<'a, '_> {
    pub(super) fn header(mut self) -> Header<'a> {
        let item = self.item;
        let declared = item.generics.as_ref().map_err(|reported| *reported);
        let mut sound = declared.and_then(|generics| self.declare(generics));
        let (mut parameters, mut results, mut is_tuple) = (Vec::new(), Vec::new(), false);
        match (sound, &item.kind) {
            (
                Ok(()),
                ItemKind::Fn {
                    parameters: written,
                    result,
                },
            ) => {
                parameters = self.parameters(written.iter().map(Result::as_ref));
                sound = self.count_entries(&parameters);
                match result {
                    Ok(result) => {
                        is_tuple = result.is_tuple;
                        results.extend(result.types.iter().map(|ty| self.outer_type(ty)));
                    }
                    Err(reported) => results.push(Err(*reported)),
                }
            }
            (Ok(()), ItemKind::Struct(members)) => {
                parameters =
                    self.parameters(members.iter().map(|member| Ok(&member.as_ref()?.declared)));
                let ports = all(parameters.iter().cloned().map(|parameter| parameter?.1));
                let members: Vec<_> = members.iter().flatten().collect();
                results.push(ports.and_then(|ports| {
                    let types = ports.iter().filter_map(Port::value).cloned();
                    self.declared_record(&members, types.collect())
                }));
            }
            _ => {}
        }
        let signature = sound.and_then(|()| {
            let typed = parameters
                .iter()
                .cloned()
                .map(|p| p.and_then(|(p, port)| Ok((&p.name, port?))));
            let (parameters, results) = (all(typed)?, all(results.iter().cloned())?);
            let values = parameters
                .iter()
                .filter_map(|(name, port)| Some(port.value()?.named(name)));
            let solved = match item.kind {
                ItemKind::Fn { .. } => {
                    self.solvable(&values.flatten().collect::<Vec<_>>(), "parameter")
                }
                ItemKind::Graph | ItemKind::Struct(_) => Ok(()),
            };
            // One of the consts may be the missing dimension, misspelt.
            if !self.links.consts.is_empty() {
                sound = solved;
            }
            solved.map(|()| Signature {
                parameters,
                results,
                is_tuple,
            })
        });
        Header {
            item,
            generics: sound.map(|()| self.generics),
            parameters,
            results,
            signature,
            links: self.links,
            conditions: Vec::new(),
            has_places: false,
            demand: Demand::default(),
        }
    }

    fn parameters(
        &mut self,
        written: impl Iterator<Item = std::result::Result<&'a Parameter, &'a Reported>>,
    ) -> Vec<Result<(&'a Parameter, Result<Port>)>> {
        let is_fn = matches!(self.item.kind, ItemKind::Fn { .. });
        let mut names = HashSet::new();
        let mut port = |parameter: &'a Parameter| {
            let (name, ty) = (
                &parameter.name,
                parameter.ty.as_ref().map_err(|reported| *reported)?,
            );
            let dimension = self.dimension(&name.text);
            if name.text != "_" && !names.insert(&name.text) {
                let nouns = if is_fn { "parameters" } else { "fields" };
                let message = format!("`{}` has two {nouns} called `{name}`", self.item.name);
                self.errors.fail(name.span(), message)
            } else if let Some(symbol) = dimension
                .as_ref()
                .and_then(Extent::as_symbol)
                .filter(|_| is_fn && parameter.is_size())
            {
                Ok(Port::Size(symbol.clone()))
            } else {
                self.written(ty)
                    .and_then(|written| self.for_handles(written, ty.place))
                    .map(Port::Value)
            }
        };
        written
            .map(|parameter| {
                parameter
                    .map(|p| (p, port(p)))
                    .map_err(|reported| *reported)
            })
            .collect()
    }

    /// Sets apart the dimensions that count the entries of an array, which shape the graph itself.
    fn count_entries(&mut self, parameters: &[Result<(&Parameter, Result<Port>)>]) -> Result<()> {
        let types = parameters
            .iter()
            .flatten()
            .filter_map(|(_, port)| port.as_ref().ok()?.value());
        let lengths: Vec<_> = types.flat_map(|ty| lengths(&ty.form)).collect();
        let is_counted = |symbol: &mut Symbol| {
            lengths
                .iter()
                .any(|length| length.symbols().contains(&&*symbol))
        };
        let counted: Vec<_> = self
            .generics
            .dimensions
            .extract_if(.., is_counted)
            .collect();
        let open = unsolvable(&Vec::from_iter(&lengths), &counted);
        let open = listed(open.iter().map(|symbol| &symbol.name));
        self.generics.passed.extend(counted);
        let name = &self.item.name;
        match open.is_empty() {
            true => Ok(()),
            false => self.errors.fail(
                name.span(),
                format!("the lengths of the arrays that `{name}` takes don't determine {open}"),
            ),
        }
    }

    pub(super) fn input_type(&mut self, parameter: &Parameter) -> Result<TreeType> {
        self.outer_type(parameter.ty.as_ref().map_err(|reported| *reported)?)
    }

    /// A type that crosses into Rust, other than a parameter's.
    fn outer_type(&mut self, written: &TypeExpr) -> Result<TreeType> {
        let ty = self.counted_type(written)?;
        self.for_handles(ty, written.place)
    }

    /// Declares the names in the angle brackets, and those of `dim`, which hold for the whole item.
    fn declare(&mut self, generics: &[Generic]) -> Result<()> {
        let bracketed = all(generics.iter().map(|generic| self.generic(generic)));
        for name in self.item.sizes() {
            if self.dimension(&name.text).is_none() {
                self.refuse_taken(name)?;
                let symbol = self.new_dimension(name);
                self.generics.dimensions.push(symbol);
            }
        }
        for (_, name) in self.item.dims() {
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
                self.generics.passed.push(symbol);
            }
        }
        bracketed.map(drop)
    }

    fn refuse_taken(&mut self, name: &Name) -> Result<()> {
        let mut elems = self.generics.elems.iter();
        let mistake = if self.dimension(&name.text).is_some() || elems.any(|p| *p.name == name.text)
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
        self.block.dimensions += 1;
        Symbol {
            kind: SymbolKind::Dimension,
            id: self.block.dimensions,
            name: name.text.as_str().into(),
        }
    }

    fn generic(&mut self, Generic { name, bound }: &Generic) -> Result<()> {
        self.refuse_taken(name)?;
        let Some(written) = bound else {
            let symbol = self.new_dimension(name);
            self.generics.dimensions.push(symbol);
            return Ok(());
        };
        let Some(bound) = Bound::from_name(&written.text) else {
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
            let bounds = Bound::ALL.map(Bound::name);
            let help = did_you_mean(&written.text, bounds);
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

    /// Requires that the extents of `inputs`, each of which is a `noun`, give every dimension.
    pub(super) fn solvable(&mut self, inputs: &[(String, Type)], noun: &str) -> Result<()> {
        let (sizes, mut open) = (self.item.sizes(), self.generics.dimensions.clone());
        open.retain(|symbol| sizes.iter().all(|size| *size.text != *symbol.name));
        let signature = eingraph_ir::Signature {
            name: &self.item.name.text,
            elems: &self.generics.elems,
            dimensions: &open,
            parameters: &operands(inputs),
        };
        let extents = inputs.iter().flat_map(|(_, ty)| &ty.shape);
        let mentioned: Vec<_> = extents.flat_map(|extent| extent.symbols()).collect();
        let (tangled, absent): (Vec<_>, Vec<_>) =
            (signature.unsolvable().into_iter()).partition(|symbol| mentioned.contains(symbol));
        let item = self.item;
        let span = |symbol: &Symbol| {
            let mut declared = item.generics.iter().flatten().map(|generic| &generic.name);
            let name = declared.find(|name| *name.text == *symbol.name);
            name.unwrap_or(&item.name).span()
        };
        let mut sound = Ok(());
        for symbol in absent {
            let (name, consts) = (&symbol.name, &self.links.consts);
            let help = match closest(name, consts.iter().map(|other| &*other.name)) {
                Some(other) => format!("is `{other}` a misspelling of it?"),
                None if matches!(item.kind, ItemKind::Graph) => format!(
                    "use it in one of their types, or have the constructor take it with `dim {name};`"
                ),
                None => format!(
                    "use it in one of their types, add the parameter `{name}: usize`, or make it a Rust const"
                ),
            };
            let message = format!(
                "dimension `{name}` occurs in no {noun}, so nothing gives its value\nhelp: {help}"
            );
            sound = self.errors.fail(span(symbol), message);
        }
        if let Some(first) = tangled.first() {
            let message = format!(
                "the {noun}s of `{}` don't determine {}\n\
                 dimensions are found one at a time, each from an extent such as `N` or `2 * N + 1` \
                 in which it is the only unknown",
                item.name,
                listed(tangled.iter().map(|symbol| &symbol.name))
            );
            sound = self.errors.fail(span(first), message);
        }
        sound
    }
}

impl Port {
    pub fn value(&self) -> Option<&TreeType> {
        match self {
            Self::Value(ty) => Some(ty),
            Self::Size(_) => None,
        }
    }
}

pub(super) fn operands(named: &[(String, Type)]) -> Vec<Operand<'_>> {
    named
        .iter()
        .map(|(name, ty)| Operand { name, ty })
        .collect()
}
