//! Matching arguments to the parameters of a `fn`, or to the fields of a `struct`.

use eingraph_ir::table::Form;
use eingraph_ir::{
    Condition, Conditions, DType, Elem, Extent, NodeId, Number, Operand, RuleError, Symbol,
};

use super::Checker;
use super::callable::{Argument, Callable, Passed};
use super::clues::{Clues, value_in};
use super::signature::operands;
use super::tree::{Tree, TreeType, Wants, columns, paired_lengths};
use super::unit::{DefaultValue, Generics, Port};
use super::value::Value;
use crate::ast::ItemKind;
use crate::errors::{Place, Result, all};
use crate::print::counted;

/// The arguments of one call, and what they make of the callee's generics.
pub(super) struct Bound<'a> {
    /// With the records of this call in place of its record parameters.
    pub callable: Callable<'a>,
    pub trees: Vec<Tree>,
    pub sizes: Vec<Extent>,
    pub records: Vec<Form>,
    /// An element type that no parameter mentions is the one that is wanted of the result, if any is.
    pub generics: Clues,
    /// What the run must still check.
    pub conditions: Vec<Condition>,
}

impl<'a> Checker<'a, '_> {
    /// Checks arguments against a callee whose result is wanted as `result`.
    pub(super) fn bind_arguments(
        &mut self,
        callable: Result<Callable<'a>>,
        arguments: Vec<Argument<'a>>,
        result: &Wants,
        place: Place,
    ) -> Result<Bound<'a>> {
        // Arguments may be calls in turn, so all that takes stack is in other functions.
        let count = arguments.len();
        let known = (callable.as_ref().ok()).filter(|x| x.signature.parameters.len() == count);
        let typed = arguments.into_iter().enumerate().map(|(n, argument)| {
            let parameter = known.map(|x| (&x.generics, &x.signature.parameters[n].1));
            self.typed_argument(argument, parameter)
        });
        let arguments = all(typed)?;
        self.bind_typed(callable?, arguments, result, place)
    }

    fn bind_typed(
        &mut self,
        mut callable: Callable<'a>,
        arguments: Vec<Argument<'a>>,
        result: &Wants,
        place: Place,
    ) -> Result<Bound<'a>> {
        let (declared, count) = (callable.clone(), arguments.len());
        if count != declared.signature.parameters.len() {
            let takes = counted(declared.signature.parameters.len(), "argument", "arguments");
            let message = format!(
                "`{}` takes {takes} but is given {count}",
                declared.item.name
            );
            return self.errors.fail(place, message);
        }
        let records = self.specialise(&mut callable, &arguments, place)?;
        let (mut sizes, mut values) = (Vec::new(), Vec::new());
        let ports = (callable.signature.parameters.iter()).zip(&declared.signature.parameters);
        for (((name, port), (_, written)), argument) in ports.zip(arguments) {
            let is_scalars =
                |ty: &TreeType| matches!(ty.form, Form::Leaves(_)) && ty.columns[0].rank() == 0;
            match (port, argument) {
                (Port::Size(symbol), Argument::Size(size))
                | (Port::Size(symbol), Argument::Default(DefaultValue::Size(size))) => {
                    sizes.push((symbol.clone(), size));
                }
                (Port::Value(ty), argument) => values.push(Passed {
                    name,
                    ty: ty.clone(),
                    argument,
                    takes_scalar: written.value().is_some_and(is_scalars),
                }),
                (Port::Size(_), _) => unreachable!("its argument has been read as an extent"),
            }
        }
        let clues = self.clues(&callable, &values, &mut sizes, result);
        let trees = values
            .iter()
            .map(|x| self.argument(x, &callable, &clues, place));
        let mut bound = Bound {
            trees: all(trees)?,
            callable,
            sizes: sizes.iter().map(|(_, size)| size.clone()).collect(),
            records,
            generics: Clues {
                dimensions: sizes,
                ..clues.clone()
            },
            conditions: Vec::new(),
        };
        if !self.instantiate(&mut bound, &values, place)? {
            bound.generics = clues;
        }
        self.refuse_varying(&bound, &declared.generics, place)?;
        Ok(bound)
    }

    /// Checks the arguments, and finds what they make of the generics. The fields of a `struct` need
    /// not give its dimensions, and then this does neither: each use checks the leaves.
    fn instantiate(
        &mut self,
        bound: &mut Bound<'a>,
        values: &[Passed<'a>],
        place: Place,
    ) -> Result<bool> {
        let (name, generics) = (&bound.callable.item.name, &bound.callable.generics);
        let (known, sizes) = (&mut bound.generics, bound.sizes.len());
        let pairs = values.iter().zip(&bound.trees);
        let lengths = pairs
            .clone()
            .filter_map(|(x, tree)| paired_lengths(&x.ty.form, &tree.form));
        known.solve(generics, lengths.flatten().collect());
        let is_fn = matches!(bound.callable.item.kind, ItemKind::Fn { .. });
        let noun = if is_fn { "parameter" } else { "field" };
        let parameters = all(pairs.map(|(passed, tree)| {
            let (own, ty) = (passed.name, &passed.ty);
            let ty = ty.substitute(&value_in(&known.dimensions), &[]);
            self.require_form(
                tree,
                &ty.form,
                &format!("{noun} `{own}` of `{name}` is {ty}"),
            )?;
            Ok(ty.named(own))
        }))?
        .concat();

        let given: Vec<Value> = bound.trees.iter().flat_map(Tree::values).collect();
        for ((_, ty), value) in parameters.iter().zip(&given) {
            if let Some(elem) = known.elem(&ty.elem) {
                self.infer(value.node, &elem);
            }
        }
        let mut open = generics.dimensions.clone();
        open.retain(|x| value_in(&known.dimensions)(x).is_none() && !generics.flags.contains(x));
        let callee = eingraph_ir::Signature {
            name: &name.text,
            elems: &generics.elems,
            dimensions: &open,
            parameters: &operands(&parameters),
        };
        if !is_fn && !callee.unsolvable().is_empty() {
            return Ok(false);
        }
        let found = Vec::from_iter(given.iter().map(|value| Operand {
            name: &value.label,
            ty: self.ty(value),
        }));
        let mut conditions = Conditions::default();
        let checked = callee.instantiate(&found, &mut conditions);
        let checked = checked.and_then(|instance| {
            let solved = open
                .iter()
                .filter_map(|x| Some((x.clone(), instance.dimensions.value(x)?)));
            known.dimensions.extend(solved);
            known.set_rest(generics, instance.rest);
            for (param, elem) in generics.elems.iter().zip(instance.elems) {
                let own = Elem::Param(param.clone());
                if parameters.iter().any(|(_, ty)| ty.elem == own) {
                    known.elems[param.position] = Some(elem);
                }
            }
            recheck(&bound.callable, &known.dimensions, &mut conditions)
        });
        checked.map_err(|mut error| {
            if let Some(rest) = error.message.strip_prefix("parameter") {
                error.message = format!("{noun}{rest}");
            }
            let message = error.message.clone();
            let is_break = |letter: char| !letter.is_alphanumeric() && letter != '_';
            for (symbol, size) in &known.dimensions[..sizes] {
                // Where there are many, most have no part in the mistake.
                if sizes < 3 || message.split(is_break).any(|word| *word == *symbol.name) {
                    error = error.note(format!("`{}` is given as {size}", symbol.name));
                }
            }
            self.refuse(error, &given.iter().collect::<Vec<_>>(), place)
        })?;
        bound.conditions = self.assert_consts(conditions.take(), place);
        Ok(true)
    }

    /// Refuses leaves of several element types where the callee takes one.
    fn refuse_varying(
        &mut self,
        bound: &Bound<'a>,
        declared: &Generics,
        place: Place,
    ) -> Result<()> {
        for (param, elem) in bound
            .callable
            .generics
            .elems
            .iter()
            .zip(&bound.generics.elems)
        {
            let is_own = param.position < declared.elems.len();
            let mut records = declared.records.iter();
            let is_one = is_own || records.any(|x| x.is_uniform && x.symbol.name == param.name);
            if let Some(elem) = elem.as_ref().filter(|elem| self.generics.varies(elem))
                && is_one
                && !bound.callable.is_mapped
            {
                let name = &bound.callable.item.name;
                let message = format!("`{name}` needs one element type in all leaves of `{elem}`");
                return self.errors.fail(place, message);
            }
        }
        Ok(())
    }

    /// Computes an argument that has a type of its own. The others wait for their parameter's.
    pub(super) fn typed_argument(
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
            _ if self.as_init(expr).is_some() => return Ok(argument),
            Some((generics, Port::Value(ty))) if ty.form != Form::Tensor => {
                Clues::default().wanted(ty, generics)
            }
            _ => Wants::default(),
        };
        self.tree(expr, &wants).map(Argument::Given)
    }

    /// The value of an argument, under what the `clues` make of its parameter's type.
    fn argument(
        &mut self,
        passed: &Passed<'a>,
        callable: &Callable<'a>,
        clues: &Clues,
        place: Place,
    ) -> Result<Tree> {
        let all = clues.wanted(&passed.ty, &callable.generics);
        let first = Wants::from(all.columns[0].clone());
        let tree = match &passed.argument {
            Argument::Given(tree) => tree.clone(),
            Argument::Written(expr)
                if passed.takes_scalar && self.form_of(expr) == Form::Tensor =>
            {
                self.tree(expr, &first)?
            }
            Argument::Written(expr) => self.tree(expr, &all)?,
            Argument::Default(DefaultValue::Number(number)) => {
                let suffix = matches!(number, Number::Bool(_)).then_some(DType::Bool);
                let scalar = self.number(*number, suffix, &first.tensor(), place)?;
                self.broadcast_default(Some(scalar), &all, passed, callable, place)?
            }
            Argument::Default(DefaultValue::Formula(formula)) => {
                let scalar = self.add_formula(formula, callable, clues);
                self.broadcast_default(scalar, &all, passed, callable, place)?
            }
            Argument::Size(_) | Argument::Default(DefaultValue::Size(_)) => {
                unreachable!("only a `usize` parameter is given an extent")
            }
        };
        let is_default = matches!(passed.argument, Argument::Default(_));
        if tree.form != Form::Tensor || !(passed.takes_scalar || is_default) {
            return Ok(tree);
        }
        let ty = self.store.ty(tree.columns[0]);
        if passed.takes_scalar && ty.rank() > 0 {
            let message = format!(
                "parameter `{}` of `{}` takes one scalar, or a record with one for each leaf, but `{}` is {ty}",
                passed.name, callable.item.name, tree.label
            );
            return self.errors.fail(tree.place, message);
        }
        let leaves = columns(&all.form).into_iter();
        let rows = leaves.map(|leaf| self.store.repeated(tree.columns[0], &leaf.each));
        Ok(Tree {
            columns: rows.collect(),
            form: all.form,
            ..tree
        })
    }

    /// A default in the shape of its parameter. There is no `scalar` if it needs a dimension that
    /// nothing gives.
    fn broadcast_default(
        &mut self,
        scalar: Option<NodeId>,
        wants: &Wants,
        passed: &Passed<'a>,
        callable: &Callable<'a>,
        place: Place,
    ) -> Result<Tree> {
        let (Some(node), Some(shape)) = (scalar, &wants.columns[0].shape) else {
            let message = format!(
                "cannot tell the {} of `{}` in this call of `{}`\n\
                 help: pass it, or give the call a `let` that states its result",
                if scalar.is_some() { "shape" } else { "default" },
                passed.name,
                callable.item.name
            );
            return self.errors.fail(place, message);
        };
        let scalar = Value {
            node,
            indices: Vec::new(),
            label: passed.name.text.as_str().into(),
            place,
        };
        let node = self.build(&[&scalar], place, |b, x| b.broadcast_to(x[0], shape))?;
        Ok(Value { node, ..scalar }.into())
    }
}

/// Requires what the callee's body needs of its dimensions.
fn recheck(
    callable: &Callable<'_>,
    dimensions: &[(Symbol, Extent)],
    conditions: &mut Conditions,
) -> std::result::Result<(), RuleError> {
    const START: &str = "in the call of";
    callable.conditions.iter().try_for_each(|condition| {
        let mut condition = condition.substitute(&value_in(dimensions));
        let mut message = &*condition.message;
        // What an imported function calls in turn is no name of the caller's.
        if message.starts_with(START) && callable.item.import.is_some() {
            message = message.split_once("`: ").map_or(message, |(_, rest)| rest);
        }
        if !message.starts_with(START) {
            condition.message = format!("{START} `{}`: {message}", callable.item.name).into();
        }
        conditions.recheck(condition)
    })
}
