//! Matching arguments to a function's parameters, as both the macro and a call on handles do.

use std::ops::Range;

use crate::condition::Conditions;
use crate::element::{Elem, Param};
use crate::error::{Operand, RuleError};
use crate::extent::{Extent, Symbol};
use crate::rest::Alignment;
use crate::solve::{Solution, solve, unsolvable};
use crate::text::{count, list};

/// The position of a parameter, one of its axes, and the argument's axis there.
type Place = (usize, usize, usize);

/// The position of a parameter, and the argument's axes under its `...`.
type Rest = (usize, Range<usize>);

/// What a caller must supply.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    pub name: &'a str,
    pub elems: &'a [Param],
    /// A `...` among them stands for the same axes in each parameter.
    pub dimensions: &'a [Symbol],
    pub parameters: &'a [Operand<'a>],
}

/// The element types and dimensions of one call.
#[derive(Clone, Debug)]
pub struct Instance {
    /// By parameter position. One that no argument determines stands for itself.
    pub elems: Vec<Elem>,
    pub dimensions: Solution,
    /// The axes that its `...` stands for.
    pub rest: Vec<Extent>,
}

impl Signature<'_> {
    /// The dimensions that no arguments could determine.
    pub fn unsolvable(&self) -> Vec<&Symbol> {
        let patterns = self
            .parameters
            .iter()
            .flat_map(|parameter| &parameter.ty.shape);
        unsolvable(&patterns.collect::<Vec<_>>(), self.dimensions)
    }

    /// Infers the call's element types and dimensions, and checks every argument against them.
    pub fn instantiate(
        &self,
        arguments: &[Operand<'_>],
        conditions: &mut Conditions,
    ) -> Result<Instance, RuleError> {
        let (name, parameters) = (self.name, self.parameters);
        if arguments.len() != parameters.len() {
            let takes = count(parameters.len(), "argument", "arguments");
            return Err(RuleError::new(format!(
                "`{name}` takes {takes} but is given {}",
                arguments.len()
            )));
        }
        let (places, rests) = self.align(arguments)?;
        let elems = self.infer_elems(arguments)?;

        let equation = |&(position, own, axis): &Place| {
            (
                &parameters[position].ty.shape[own],
                &arguments[position].ty.shape[axis],
            )
        };
        let equations: Vec<_> = places.iter().map(equation).collect();
        let dimensions = solve(&equations, &|symbol| self.dimensions.contains(symbol));
        for (number, (&(position, _, axis), &(pattern, actual))) in
            places.iter().zip(&equations).enumerate()
        {
            let (argument, expected) = (arguments[position], dimensions.apply(pattern));
            let mut symbols = pattern.symbols();
            symbols.retain(|symbol| dimensions.source(symbol).is_some());
            let mistake = || {
                let source = pattern
                    .as_symbol()
                    .and_then(|symbol| dimensions.source(symbol));
                let error = match source.map(|source| places[source]) {
                    Some((first, _, first_axis)) => RuleError::new(format!(
                        "dimension `{pattern}` of `{name}` is {expected} in {} (axis {first_axis}) but {actual} in {argument} (axis {axis})",
                        arguments[first]
                    ))
                    .between(arguments[first], argument),
                    None => symbols.iter().fold(self.mismatch(position, argument), |error, &symbol| {
                        match dimensions.source(symbol).filter(|&source| source != number) {
                            Some(source) => {
                                let value = dimensions.apply(&symbol.clone().into());
                                error.note(format!("`{}` is {value}, from {}", symbol.name, arguments[places[source].0]))
                            }
                            None => error.note(format!("no value of `{}` makes {pattern} equal {actual}", symbol.name)),
                        }
                    }),
                };
                error.at_axis(position, axis)
            };
            conditions.equal(&expected, actual, mistake)?;
            let is_open =
                |symbol: &&Symbol| self.dimensions.contains(symbol) && !symbols.contains(symbol);
            if let Some(open) = pattern.symbols().into_iter().find(is_open) {
                let message = format!(
                    "nothing gives dimension `{}` of `{name}`, since {pattern} is {actual} in {argument} whatever it is",
                    open.name
                );
                return Err(RuleError::new(message).at_axis(position, axis));
            }
            for &symbol in symbols
                .iter()
                .filter(|symbol| dimensions.source(symbol) == Some(number))
            {
                conditions.at_most(
                    &Extent::ZERO,
                    &dimensions.apply(&symbol.clone().into()),
                    mistake,
                )?;
            }
        }
        let rest = self.common_rest(arguments, &rests, conditions)?;
        Ok(Instance {
            elems,
            dimensions,
            rest,
        })
    }

    /// The axes that parameters name, and those under each `...`.
    fn align(&self, arguments: &[Operand<'_>]) -> Result<(Vec<Place>, Vec<Rest>), RuleError> {
        let (mut places, mut rests) = (Vec::new(), Vec::new());
        for (position, (parameter, argument)) in self.parameters.iter().zip(arguments).enumerate() {
            let mismatch = || self.mismatch(position, *argument);
            let is_open = |symbol: &Symbol| self.dimensions.contains(symbol);
            let aligned = parameter.ty.align(argument.ty.rank(), &is_open);
            let Alignment { pairs, rest } = aligned.ok_or_else(mismatch)?;
            for (own, axis) in pairs {
                if argument.ty.shape[axis].as_rest() != parameter.ty.shape[own].as_rest() {
                    return Err(mismatch().note("a `...` may stand for any number of axes"));
                }
                places.push((position, own, axis));
            }
            rests.extend(rest.map(|rest| (position, rest)));
        }
        Ok((places, rests))
    }

    fn common_rest(
        &self,
        arguments: &[Operand<'_>],
        rests: &[Rest],
        conditions: &mut Conditions,
    ) -> Result<Vec<Extent>, RuleError> {
        let axes = |(position, range): &Rest| &arguments[*position].ty.shape[range.clone()];
        let Some((first, others)) = rests.split_first() else {
            return Ok(Vec::new());
        };
        for other in others {
            let mistake = || {
                let (x, y) = (arguments[first.0], arguments[other.0]);
                let (name, was, is) = (self.name, list(axes(first)), list(axes(other)));
                let message = format!("`...` of `{name}` is [{was}] in {x} but [{is}] in {y}");
                RuleError::new(message).between(x, y).at(other.0)
            };
            if axes(first).len() != axes(other).len() {
                return Err(mistake());
            }
            for (expected, extent) in axes(first).iter().zip(axes(other)) {
                conditions.equal(expected, extent, mistake)?;
            }
        }
        Ok(axes(first).to_vec())
    }

    fn infer_elems(&self, arguments: &[Operand<'_>]) -> Result<Vec<Elem>, RuleError> {
        let pairs = || self.parameters.iter().zip(arguments).enumerate();
        let mut elems = Vec::new();
        for param in self.elems {
            let own = Elem::Param(param.clone());
            let mut uses = pairs().filter(|(_, (parameter, _))| parameter.ty.elem == own);
            let Some((position, (_, first))) = uses.next() else {
                elems.push(own);
                continue;
            };
            if !first.ty.elem.is_in(param.bound.members()) {
                let message = format!(
                    "`{}` needs `{own}: {}`, but {}",
                    self.name,
                    param.bound.name(),
                    first.typed()
                );
                return Err(RuleError::new(message).at(position));
            }
            if let Some((position, (_, other))) =
                uses.find(|(_, (_, x))| x.ty.elem != first.ty.elem)
            {
                let (was, is) = (&first.ty.elem, &other.ty.elem);
                let message = format!(
                    "`{own}` of `{}` is {was} in {first} but {is} in {other}",
                    self.name
                );
                return Err(RuleError::new(message).at(position));
            }
            elems.push(first.ty.elem.clone());
        }
        match pairs().find(|(_, (parameter, x))| parameter.ty.elem.substitute(&elems) != x.ty.elem)
        {
            Some((position, (_, argument))) => Err(self.mismatch(position, *argument)),
            None => Ok(elems),
        }
    }

    fn mismatch(&self, position: usize, argument: Operand<'_>) -> RuleError {
        let parameter = self.parameters[position];
        let message = format!(
            "parameter {parameter} of `{}` is {}, but {}",
            self.name,
            parameter.ty,
            argument.typed()
        );
        RuleError::new(message).at(position)
    }
}
