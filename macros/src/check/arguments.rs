//! Matching arguments to the parameters of a `fn` in this block, or to the fields of a `struct`.

use eingraph_ir::table::Form;
use eingraph_ir::{Condition, Conditions, Elem, Extent, Operand, Param, Symbol, Type, solve};

use super::Checker;
use super::signature::operands;
use super::tree::{Tree, TreeType, Wants, lengths, paired_lengths};
use super::unit::{Generics, Port};
use super::value::{Value, Want};
use crate::ast::{Expr, ItemKind, Name};
use crate::errors::{Place, Result, all};
use crate::print::counted;

pub(super) enum Argument<'a> {
    Written(&'a Expr),
    Given(Tree),
    /// The value of a `usize` parameter.
    Size(Extent),
}

/// The arguments of one call, and what they make of the callee's generics.
pub(super) struct Bound {
    pub trees: Vec<Tree>,
    pub sizes: Vec<Extent>,
    /// One that no parameter mentions is the type that is wanted of the result, if any is.
    pub elems: Vec<Option<Elem>>,
    pub dimensions: Vec<(Symbol, Extent)>,
    /// What the run must still check.
    pub conditions: Vec<Condition>,
}

pub(super) fn value_in(dimensions: &[(Symbol, Extent)]) -> impl Fn(&Symbol) -> Option<Extent> {
    |symbol| {
        dimensions
            .iter()
            .find(|(known, _)| known == symbol)
            .map(|(_, value)| value.clone())
    }
}

impl<'a> Checker<'a, '_> {
    /// Checks arguments against the item at `position`, whose result is wanted as `result`.
    pub(super) fn bind_arguments(
        &mut self,
        position: usize,
        arguments: Vec<Argument<'a>>,
        result: &Wants,
        place: Place,
    ) -> Result<Bound> {
        let header = self.block.headers[position].clone();
        let name = &header.item.name;
        self.links
            .consts
            .extend(header.links.consts.iter().cloned());
        let callee = header
            .generics
            .and_then(|generics| Ok((generics, header.signature?)));
        let count = arguments.len();
        let typed = arguments.into_iter().enumerate().map(|(n, argument)| {
            let known = callee
                .as_ref()
                .ok()
                .filter(|(_, signature)| signature.parameters.len() == count);
            self.typed_argument(
                argument,
                known.map(|(generics, signature)| (generics, &signature.parameters[n].1)),
            )
        });
        let (arguments, (generics, signature)) = (all(typed)?, callee?);
        if count != signature.parameters.len() {
            let takes = counted(signature.parameters.len(), "argument", "arguments");
            return self.errors.fail(
                place,
                format!("`{name}` takes {takes} but is given {count}"),
            );
        }

        let (mut dimensions, mut values) = (Vec::new(), Vec::new());
        for ((own, port), argument) in signature.parameters.iter().zip(arguments) {
            match (port, argument) {
                (Port::Size(symbol), Argument::Size(size)) => {
                    dimensions.push((symbol.clone(), size))
                }
                (Port::Value(ty), argument) => values.push((*own, ty, argument)),
                (Port::Size(_), _) => unreachable!("its argument has been read as an extent"),
            }
        }
        let sizes: Vec<_> = dimensions.iter().map(|(_, size)| size.clone()).collect();
        let (elems, so_far) = self.clues(
            &generics,
            &values,
            &dimensions,
            (&signature.results[0], result),
        );
        let trees = all(values.iter().map(|(_, ty, argument)| match argument {
            Argument::Given(tree) => Ok(tree.clone()),
            Argument::Written(expr) => self.tree(expr, &wanted(ty, &generics, &elems, &so_far)),
            Argument::Size(_) => unreachable!("only a `usize` parameter is given an extent"),
        }))?;

        let pairs = values
            .iter()
            .zip(&trees)
            .filter_map(|((_, ty, _), tree)| paired_lengths(&ty.form, &tree.form));
        extend(&mut dimensions, &generics, pairs.flatten().collect());
        let is_fn = matches!(header.item.kind, ItemKind::Fn { .. });
        let noun = if is_fn { "parameter" } else { "field" };
        let own_elems: Vec<_> = generics.elems.iter().cloned().map(Elem::Param).collect();
        let columns = all(values.iter().zip(&trees).map(|((own, ty, _), tree)| {
            let ty = ty.substitute(&value_in(&dimensions), &own_elems);
            self.require_form(
                tree,
                &ty.form,
                &format!("{noun} `{own}` of `{name}` is {ty}"),
            )?;
            Ok(ty.named(own))
        }))?
        .concat();

        let given: Vec<Value> = trees.iter().flat_map(Tree::values).collect();
        for ((_, ty), value) in columns.iter().zip(&given) {
            if let Some(elem) = wanted_elem(&ty.elem, &elems) {
                self.infer(value.node, &elem);
            }
        }
        let mut open = generics.dimensions.clone();
        open.retain(|symbol| value_in(&dimensions)(symbol).is_none());
        let callee = eingraph_ir::Signature {
            name: &name.text,
            elems: &generics.elems,
            dimensions: &open,
            parameters: &operands(&columns),
        };
        let mut bound = Bound {
            trees,
            sizes,
            elems,
            dimensions,
            conditions: Vec::new(),
        };
        // The fields of a `struct` need not give its dimensions. Each use then checks the leaves.
        if !is_fn && !callee.unsolvable().is_empty() {
            return Ok(bound);
        }
        let found: Vec<_> = given
            .iter()
            .map(|value| Operand {
                name: &value.label,
                ty: self.ty(value),
            })
            .collect();
        let mut conditions = Conditions::default();
        let checked = callee
            .instantiate(&found, &mut conditions)
            .and_then(|instance| {
                let solved = open.iter().filter_map(|symbol| {
                    Some((symbol.clone(), instance.dimensions.value(symbol)?))
                });
                bound.dimensions.extend(solved);
                for (param, elem) in generics.elems.iter().zip(instance.elems) {
                    if columns
                        .iter()
                        .any(|(_, ty)| ty.elem == own_elems[param.position])
                    {
                        bound.elems[param.position] = Some(elem);
                    }
                }
                header.conditions.iter().try_for_each(|condition| {
                    let mut condition = condition.substitute(&value_in(&bound.dimensions));
                    if !condition.message.starts_with("in the call of") {
                        condition.message =
                            format!("in the call of `{name}`: {}", condition.message).into();
                    }
                    conditions.recheck(condition)
                })
            });
        checked.map_err(|mut error| {
            if let Some(rest) = error.message.strip_prefix("parameter") {
                error.message = format!("{noun}{rest}");
            }
            for (symbol, size) in &bound.dimensions[..bound.sizes.len()] {
                error = error.note(format!("`{}` is given as {size}", symbol.name));
            }
            self.refuse(error, &given.iter().collect::<Vec<_>>(), place)
        })?;
        bound.conditions = self.assert_consts(conditions.take(), place);
        Ok(bound)
    }

    /// Computes an argument that has a type of its own. The others wait for their parameter's.
    fn typed_argument(
        &mut self,
        argument: Argument<'a>,
        parameter: Option<(&Generics, &Port)>,
    ) -> Result<Argument<'a>> {
        let Argument::Written(expr) = argument else {
            return Ok(argument);
        };
        let wants = match parameter {
            Some((_, Port::Size(_))) => return self.length(expr).map(Argument::Size),
            _ if self.is_untyped(expr) || self.takes_shape(expr) => return Ok(argument),
            Some((generics, Port::Value(ty))) if ty.form != Form::Tensor => {
                wanted(ty, generics, &[], &[])
            }
            _ => Wants::default(),
        };
        self.tree(expr, &wants).map(Argument::Given)
    }

    /// What the generics appear to be, from the typed arguments or else from the result.
    fn clues(
        &self,
        generics: &Generics,
        values: &[(&Name, &TreeType, Argument<'_>)],
        sizes: &[(Symbol, Extent)],
        (result, wants): (&TreeType, &Wants),
    ) -> (Vec<Option<Elem>>, Vec<(Symbol, Extent)>) {
        let (mut elems, mut defaults, mut extents) = (Vec::new(), Vec::new(), Vec::new());
        for (_, ty, argument) in values {
            let Argument::Given(tree) = argument else {
                continue;
            };
            let Some(lengths) = paired_lengths(&ty.form, &tree.form) else {
                continue;
            };
            extents.extend(lengths);
            for (declared, row) in ty.columns.iter().zip(&tree.columns) {
                let Type { elem, shape } = self.store.ty(*row);
                let clues = if self.numbers.undecided.contains_key(row) {
                    &mut defaults
                } else {
                    &mut elems
                };
                clues.push((&declared.elem, elem));
                extents.extend(declared.shape.iter().cloned().zip(shape.iter().cloned()));
            }
        }
        if paired_lengths(&result.form, &wants.form).is_some() {
            let wanted = result.columns.iter().zip(&wants.columns);
            elems.extend(wanted.filter_map(|(ty, want)| Some((&ty.elem, want.elem.as_ref()?))));
        }
        elems.extend(defaults);
        let find = |param: &Param| {
            let own = Elem::Param(param.clone());
            elems
                .iter()
                .find(|(declared, _)| **declared == own)
                .map(|(_, elem)| (*elem).clone())
        };
        let mut dimensions = sizes.to_vec();
        extend(&mut dimensions, generics, extents);
        (generics.elems.iter().map(find).collect(), dimensions)
    }
}

/// Adds the dimensions that pairs of a declared and an actual extent give.
fn extend(
    dimensions: &mut Vec<(Symbol, Extent)>,
    generics: &Generics,
    pairs: Vec<(Extent, Extent)>,
) {
    let declared: Vec<_> = pairs
        .iter()
        .map(|(declared, _)| declared.substitute(&value_in(dimensions)))
        .collect();
    let equations: Vec<_> = declared
        .iter()
        .zip(pairs.iter().map(|(_, actual)| actual))
        .collect();
    let solution = solve(&equations, &|symbol| generics.declares(symbol));
    let solved = generics
        .all_dimensions()
        .filter_map(|symbol| Some((symbol.clone(), solution.value(symbol)?)));
    dimensions.extend(solved);
}

fn wanted_elem(declared: &Elem, elems: &[Option<Elem>]) -> Option<Elem> {
    match declared {
        Elem::Known(_) => Some(declared.clone()),
        Elem::Param(param) => elems.get(param.position)?.clone(),
        Elem::RealOf(param) => elems.get(param.position)?.as_ref().map(Elem::real),
    }
}

/// What a parameter wants of its argument, as far as that is known before the call is.
fn wanted(
    ty: &TreeType,
    generics: &Generics,
    elems: &[Option<Elem>],
    dimensions: &[(Symbol, Extent)],
) -> Wants {
    let known = |extents: &[Extent]| -> Option<Vec<Extent>> {
        let extents = extents
            .iter()
            .map(|extent| extent.substitute(&value_in(dimensions)));
        extents
            .map(|extent| {
                (!extent.symbols().iter().any(|s| generics.declares(s))).then_some(extent)
            })
            .collect()
    };
    let column = |ty: &Type| Want {
        elem: wanted_elem(&ty.elem, elems),
        shape: known(&ty.shape),
    };
    let columns: Vec<_> = ty.columns.iter().map(column).collect();
    Wants {
        form: ty.form.substitute(&value_in(dimensions)),
        is_complete: known(&lengths(&ty.form)).is_some()
            && columns.iter().all(|want| want.shape.is_some()),
        columns,
    }
}
