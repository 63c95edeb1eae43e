//! The part of an item that its callers see, checked before any body so that order is free.

use std::collections::HashSet;

use eingraph_ir::{Extent, Operand, Symbol, Type, unsolvable};

use super::Checker;
use super::header::Header;
use super::suggest::closest;
use super::tree::{TreeType, lengths};
use super::unit::{Port, Signature};
use crate::ast::{ItemKind, Name, Parameter, TypeExpr};
use crate::errors::{Reported, Result, all};
use crate::print::listed;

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
            let defaults = self.defaults(&parameters)?;
            self.require_records(&parameters)?;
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
                defaults,
                results,
                is_tuple,
            })
        });
        Header {
            uninitialised: self.uninitialised(&parameters),
            generics: sound.map(|()| self.generics),
            parameters,
            results,
            signature,
            links: self.links,
            ..Header::unchecked(item)
        }
    }

    /// Requires that the parameters or the fields give each record parameter.
    fn require_records(&mut self, parameters: &[(&Name, Port)]) -> Result<()> {
        let types = parameters.iter().filter_map(|(_, port)| port.value());
        let columns = Vec::from_iter(types.flat_map(|ty| &ty.columns));
        let mut records = self.generics.records.iter();
        let Some(absent) = records.find(|x| !columns.iter().any(|ty| x.is_leaf(ty))) else {
            return Ok(());
        };
        let (name, item) = (&absent.symbol.name, &self.item.name);
        let message =
            format!("nothing that `{item}` takes is of type `{name}`, so nothing gives it");
        self.errors.fail(item.span(), message)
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
