//! A callee as one call sees it: which argument goes to which parameter, and what its record
//! parameters stand for.

use eingraph_ir::table::Form;
use eingraph_ir::{Condition, Elem, Extent, Param, Type};

use super::Checker;
use super::suggest::did_you_mean;
use super::tree::{Tree, TreeType, with_form};
use super::unit::{DefaultValue, Generics, Port, Signature};
use crate::ast::{Expr, Item, Name};
use crate::errors::{Place, Result};
use crate::print::{commas, listed};

/// A parameter that is no `usize`, with its argument.
pub(super) struct Passed<'a> {
    pub name: &'a Name,
    pub ty: TreeType,
    pub argument: Argument<'a>,
    /// Whether a scalar may stand for each leaf, as it may for an `R<f32[]>`.
    pub takes_scalar: bool,
}

/// A `fn`, or a `struct` with its fields for parameters.
#[derive(Clone)]
pub(super) struct Callable<'a> {
    pub item: &'a Item,
    pub generics: Generics,
    pub signature: Signature<'a>,
    pub conditions: Vec<Condition>,
    /// Whether it is called for each leaf of a record, whose element types may then differ.
    pub is_mapped: bool,
}

#[derive(Clone)]
pub(super) enum Argument<'a> {
    Written(&'a Expr),
    Given(Tree),
    /// The value of a `usize` parameter.
    Size(Extent),
    Default(DefaultValue),
}

impl<'a> Checker<'a, '_> {
    pub(super) fn callable(&mut self, position: usize) -> Result<Callable<'a>> {
        let header = &self.block.headers[position];
        (self.links.consts).extend(header.links.consts.iter().cloned());
        Ok(Callable {
            item: header.item,
            generics: header.generics.clone()?,
            signature: header.signature.clone()?,
            conditions: header.conditions.clone(),
            is_mapped: false,
        })
    }

    /// The arguments in the order of the parameters. If their number is all that is wrong, that is left
    /// for binding them to find.
    pub(super) fn arranged_for(
        &mut self,
        callable: &Result<Callable<'a>>,
        (positional, keywords): (&'a [Expr], &'a [(Name, Expr)]),
        place: Place,
    ) -> Result<Vec<Argument<'a>>> {
        let mut arguments = Vec::from_iter(positional.iter().map(Argument::Written));
        let Ok(Callable {
            item, signature, ..
        }) = callable
        else {
            return Ok(arguments);
        };
        let (callee, names) = (&item.name, || {
            signature.parameters.iter().map(|x| &*x.0.text)
        });
        for (position, (name, _)) in keywords.iter().enumerate() {
            let is_repeated = keywords[..position].iter().any(|x| x.0.text == name.text);
            let message = match names().position(|own| own == name.text) {
                Some(own) if own >= positional.len() && !is_repeated => continue,
                Some(_) => format!("`{name}` of `{callee}` is given twice"),
                None => format!(
                    "`{callee}` has no parameter `{name}`\nit takes `{callee}({})`{}",
                    commas(names()),
                    did_you_mean(&name.text, names())
                ),
            };
            return self.errors.fail(name.span(), message);
        }
        let mut missing = Vec::new();
        for (name, default) in names().zip(&signature.defaults).skip(positional.len()) {
            match (keywords.iter().find(|(own, _)| own.text == name), default) {
                (Some((_, value)), _) => arguments.push(Argument::Written(value)),
                (None, Some(default)) => arguments.push(Argument::Default(default.clone())),
                (None, None) => missing.push(name),
            }
        }
        if missing.is_empty() || arguments.len() == positional.len() {
            return Ok(arguments);
        }
        let message = format!("this call of `{callee}` lacks {}", listed(missing));
        self.errors.fail(place, message)
    }

    /// Puts the records of the `arguments` in place of the callee's record parameters, and gives their
    /// forms. The element types of the leaves become parameters, which follow the callee's own.
    pub(super) fn specialise(
        &mut self,
        callable: &mut Callable<'a>,
        arguments: &[Argument<'a>],
        place: Place,
    ) -> Result<Vec<Form>> {
        let (declared, mut forms) = (callable.generics.clone(), Vec::new());
        for param in &declared.records {
            let mut pairs = callable.signature.parameters.iter().zip(arguments);
            let found = pairs.find_map(|((_, port), argument)| match argument {
                Argument::Given(tree) => port.value()?.part_for(param, &self.type_of(tree)),
                _ => None,
            });
            let Some(mut record) = found else {
                let (name, callee) = (&param.symbol.name, &callable.item.name);
                let message = format!(
                    "cannot tell what `{name}` of `{callee}` is here\n\
                     help: give its argument a `let` that states its type"
                );
                return self.errors.fail(place, message);
            };
            let elems = &mut callable.generics.elems;
            for (position, column) in record.columns.iter_mut().enumerate() {
                column.elem = match &param.elem {
                    Elem::Param(own) if declared.record_of(&param.elem).is_some() => {
                        if position == 0 || !param.is_uniform {
                            elems.push(Param {
                                position: elems.len(),
                                ..own.clone()
                            });
                        }
                        Elem::Param(elems[elems.len() - 1].clone())
                    }
                    other => other.clone(),
                };
            }
            let signature = &mut callable.signature;
            let ports = signature
                .parameters
                .iter_mut()
                .filter_map(|(_, port)| match port {
                    Port::Value(ty) => Some(ty),
                    Port::Size(_) => None,
                });
            for ty in ports.chain(&mut signature.results) {
                *ty = ty.with_record(param, &record);
            }
            forms.push(record.form);
        }
        Ok(forms)
    }

    /// The form that a call of the `fn` at `position` will turn out to have, if it has one result.
    pub(super) fn form_of_call(&self, position: usize, call: &crate::ast::Call) -> Option<Form> {
        let header = &self.block.headers[position];
        let (signature, generics) = header
            .signature
            .as_ref()
            .ok()
            .zip(header.generics.as_ref().ok())?;
        let [result] = &signature.results[..] else {
            return None;
        };
        let mut form = result.form.clone();
        for param in generics
            .records
            .iter()
            .filter(|_| result.form != Form::Tensor)
        {
            let mut parameters = signature.parameters.iter().enumerate();
            let found = parameters.find_map(|(position, (name, port))| {
                let declared = port.value()?;
                declared.columns.iter().find(|ty| param.is_leaf(ty))?;
                let named = call.keywords.iter().find(|(own, _)| own.text == name.text);
                let form = self.form_of(call.arguments.get(position).or(named.map(|x| &x.1))?);
                let columns = vec![Type::new(param.elem.clone(), Vec::new()); form.width()];
                declared.part_for(param, &TreeType { form, columns })
            });
            form = with_form(&form, &param.symbol, &found?.form);
        }
        Some(form)
    }
}
