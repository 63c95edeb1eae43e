//! The leaves of records one by one: `map`, which calls a function for each, and `rank`, `named` and
//! `frozen`, which tell them apart.

use std::sync::Arc;

use eingraph_ir::table::{Form, Property, Step, covers};
use eingraph_ir::{Bound, DType, Elem, Extent, Function, NodeId, Op, Param, Type};

use super::Checker;
use super::callable::{Argument, Callable};
use super::suggest::did_you_mean;
use super::tree::{Column, Tree, Wants, columns};
use super::unit::Port;
use super::value::{Value, Want};
use super::vocabulary::is_built_in;
use crate::ast::{Call, Expr, ExprKind};
use crate::errors::{Place, Reported, Result, all};
use crate::print::{brief, listed};

impl<'a> Checker<'a, '_> {
    /// Whether `call` is of this name, and nothing that the block defines or imports has that.
    pub(super) fn calls_built_in(&self, call: &Call, name: &str) -> bool {
        call.callee.text == name && self.block.function(name, self.item).is_none()
    }

    /// The position of the function that `call` maps.
    pub(super) fn mapped_function(&self, call: &Call) -> Option<usize> {
        let function = call
            .arguments
            .first()
            .filter(|_| self.calls_built_in(call, "map"))?;
        let name = function.as_path()?.text;
        (self.block.function(&name, self.item)).filter(|_| !self.locals.has(&name))
    }

    /// A Rust function of that name could take no record.
    pub(super) fn is_map(&self, call: &Call) -> bool {
        let has_record = || (call.arguments.iter()).any(|x| self.form_of(x) != Form::Tensor);
        self.mapped_function(call).is_some() || (self.calls_built_in(call, "map") && has_record())
    }

    fn unknown_mapped_function(&mut self, function: &Expr) -> Reported {
        let name = brief(function);
        let help = match function.as_path() {
            _ if self.form_of(function) != Form::Tensor => {
                "the function comes first, as in `map(function, record)`".into()
            }
            Some(path) if is_built_in(&path.text) => {
                "an elementwise built-in takes a record as it is, as in `tanh(net)`; wrap any other in a `fn`".into()
            }
            _ => format!(
                "if it is of another block, bring it in with a `use` inside this one{}",
                did_you_mean(&name, self.block.functions.keys().copied())
            ),
        };
        let message =
            format!("`map` needs a `fn`, and this block has none called `{name}`\nhelp: {help}");
        self.errors.report(function.place, message)
    }

    /// The form that a call of `map` will turn out to have.
    pub(super) fn form_of_map(&self, call: &Call) -> Option<Form> {
        let named = call.keywords.iter().map(|(_, value)| value);
        let mut forms = call.arguments[1..]
            .iter()
            .chain(named)
            .map(|x| self.form_of(x));
        forms.find(|form| *form != Form::Tensor)
    }

    /// `map(function, …)`, which gives a record for each result of the function.
    pub(super) fn mapped_call(&mut self, call: &'a Call, expr: &Expr) -> Result<Vec<Tree>> {
        let Some(position) = self.mapped_function(call) else {
            return Err(self.unknown_mapped_function(&call.arguments[0]));
        };
        let callable = Callable {
            is_mapped: true,
            ..self.callable(position)?
        };
        let arguments = self.arguments_of_map(&callable, call, expr)?;
        let records = Vec::from_iter(arguments.iter().filter_map(record));
        let Some(&first) = records.first() else {
            let bound =
                self.bind_arguments(Ok(callable), arguments, &Wants::default(), expr.place)?;
            let mut made = self.made(position, bound, expr)?;
            return Ok(self.add_call(&mut made, &[], expr));
        };
        let what = format!(
            "`map` takes records leaf by leaf, and `{}` is {}",
            first.label,
            self.described(first)
        );
        all(records
            .iter()
            .map(|other| self.require_form(other, &first.form, &what)))?;

        let mut results = vec![Vec::new(); callable.signature.results.len()];
        for (number, column) in columns(&first.form).iter().enumerate() {
            let leaves = arguments.iter().map(|argument| match record(argument) {
                Some(tree) => Argument::Given(Tree {
                    form: Form::Tensor,
                    columns: vec![tree.columns[number]],
                    label: format!("{}{}", tree.label, column.path).into(),
                    place: tree.place,
                }),
                None => argument.clone(),
            });
            let mapped = (position, &callable, &arguments[..]);
            let rows = self.call_at_leaf(mapped, leaves.collect(), &column.each, expr)?;
            (results.iter_mut().zip(rows)).for_each(|(all, row)| all.push(row));
        }
        let tree = |rows| Tree::of(expr, first.form.clone(), rows);
        Ok(results.into_iter().map(tree).collect())
    }

    /// The arguments for the function, with those that have a type computed once for all leaves.
    fn arguments_of_map(
        &mut self,
        callable: &Callable<'a>,
        call: &'a Call,
        expr: &Expr,
    ) -> Result<Vec<Argument<'a>>> {
        let (name, signature) = (&callable.item.name, &callable.signature);
        let types = signature
            .parameters
            .iter()
            .filter_map(|(_, port)| port.value());
        if let Some(ty) = types
            .chain(&signature.results)
            .find(|ty| ty.tensor().is_none())
        {
            let message =
                format!("`map` needs a function of tensors, but `{name}` takes or gives {ty}");
            return self.errors.fail(call.arguments[0].place, message);
        }
        let written = (&call.arguments[1..], &call.keywords[..]);
        let arguments = self.arranged_for(&Ok(callable.clone()), written, expr.place)?;
        let mut ports = signature
            .parameters
            .iter()
            .map(|(_, port)| (&callable.generics, port));
        let mut earlier = Vec::new();
        let mut typed = |argument| match (argument, ports.next()) {
            (Argument::Written(expr), port) if self.form_of(expr) != Form::Tensor => {
                let elem = port.and_then(|(_, port)| Some(&port.value()?.columns[0].elem));
                let tree = match self.is_untyped(expr) {
                    true => self.numbers_for_leaves(expr, elem, &earlier),
                    false => self.tree(expr, &Wants::default()),
                }?;
                earlier.extend(elem.map(|elem| (elem, tree.clone())));
                Ok(Argument::Given(tree))
            }
            (argument, port) => self.typed_argument(argument, port),
        };
        all(arguments.into_iter().map(&mut typed))
    }

    /// A record of numbers without a type, as `if frozen(p) { 0 } else { 0.1 }` is. They take the type `elem` of
    /// their parameter, or what an `earlier` record makes of that.
    fn numbers_for_leaves(
        &mut self,
        expr: &'a Expr,
        elem: Option<&Elem>,
        earlier: &[(&Elem, Tree)],
    ) -> Result<Tree> {
        let (form, model) = (
            self.form_of(expr),
            earlier.iter().find(|(own, _)| Some(*own) == elem),
        );
        let of_leaf = |column: usize| match (elem, model) {
            (Some(Elem::Known(dtype)), _) => Some(Elem::from(*dtype)),
            (_, Some((_, tree))) => {
                let ty = self.store.ty(*tree.columns.get(column)?);
                (!ty.is_discrete()).then(|| ty.elem.clone())
            }
            _ => None,
        };
        let elems = Vec::from_iter((0..form.width()).map(of_leaf));
        // A leaf that turns out to hold integers is passed over, so a fraction must not rule it out.
        let varying = Vec::from_iter(
            elems
                .iter()
                .map(|own| own.clone().filter(|own| self.generics.varies(own))),
        );
        let wanted = elems
            .into_iter()
            .zip(&varying)
            .map(|(own, varying)| match varying {
                Some(_) => Want::elem(Some(DType::F64.into())),
                None => Want::elem(own),
            });
        let wants = Wants {
            columns: wanted.collect(),
            form,
            is_complete: false,
        };
        let mut tree = self.tree(expr, &wants)?;
        for ((value, row), elem) in tree
            .values()
            .into_iter()
            .zip(&mut tree.columns)
            .zip(varying)
        {
            if let Some(elem) = elem {
                *row = self.converted(value, elem)?.node;
            }
        }
        Ok(tree)
    }

    /// The results for one column. A function that gives new values for its first arguments leaves them
    /// as they are where they hold integers or `bool` and it takes none.
    fn call_at_leaf(
        &mut self,
        (position, callable, records): (usize, &Callable<'a>, &[Argument<'a>]),
        mut leaves: Vec<Argument<'a>>,
        each: &[Extent],
        expr: &Expr,
    ) -> Result<Vec<NodeId>> {
        let (ports, results) = (&callable.signature.parameters, &callable.signature.results);
        let mut updated = Vec::new();
        for (position, result) in results.iter().enumerate() {
            if let (Some((_, Port::Value(ty))), Some(Argument::Given(leaf))) =
                (ports.get(position), leaves.get(position))
                && ty == result
                && record(&records[position]).is_some()
            {
                updated.push(leaf.columns[0]);
            }
        }
        let passes_over = updated.len() == results.len() && results[0].columns[0].is_continuous();
        let first = updated.first().map(|&row| self.store.ty(row).clone());
        let first = first.filter(|_| passes_over);
        // Passing over all of a record parameter would hide a mistake in the call behind `R: Integer`.
        let is_parameter = |ty: &Type| self.generics.records.iter().any(|x| x.is_leaf(ty));
        if (first.as_ref()).is_some_and(|ty| ty.is_discrete() && !is_parameter(ty)) {
            return Ok(updated);
        }
        let varying = first
            .map(|ty| ty.elem)
            .filter(|elem| self.generics.record_of(elem).is_some());
        if let Some(elem) = &varying {
            leaves.iter_mut().for_each(|leaf| self.narrow(leaf, elem));
        }
        let bound =
            self.bind_arguments(Ok(callable.clone()), leaves, &Wants::default(), expr.place)?;
        let mut made = self.made(position, bound, expr)?;
        if varying.is_some() {
            made.passes_over = Some(0);
            for (result, &row) in made.results.iter_mut().zip(&updated) {
                result.columns[0].elem = self.store.ty(row).elem.clone();
            }
        }
        let trees = self.add_call(&mut made, each, expr);
        Ok(trees.into_iter().map(|tree| tree.columns[0]).collect())
    }

    /// Takes a leaf of a record parameter with the element type `elem` to hold no integers or `bool`.
    fn narrow(&mut self, leaf: &mut Argument<'a>, elem: &Elem) {
        let (Argument::Given(leaf), Elem::Param(param)) = (leaf, elem) else {
            return;
        };
        let ty = self.store.ty(leaf.columns[0]).clone();
        if ty.elem == *elem {
            let bound = match elem.is_in(Bound::Real.members()) {
                true => Bound::Float,
                false => Bound::Field,
            };
            let narrowed = Elem::Param(Param {
                bound,
                ..param.clone()
            });
            let step = Step::Apply(Op::Ensure(ty.shape.clone()));
            leaf.columns[0] =
                (self.store).add(step, leaf.columns.clone(), Type::new(narrowed, ty.shape));
        }
    }

    /// What a call of `rank`, `named` or `frozen` asks about: a record, or for `rank` also a tensor in a
    /// function of any rank.
    pub(super) fn property_of<'c>(&self, call: &'c Call) -> Option<&'c Expr> {
        let mut names = ["rank", "named", "frozen"].into_iter();
        let name = names.find(|name| self.calls_built_in(call, name))?;
        let takes_tensor = name == "rank" && self.generics.rest().is_some();
        (call.arguments.first()).filter(|x| takes_tensor || self.form_of(x) != Form::Tensor)
    }

    /// A record with a scalar for each leaf of the first argument.
    pub(super) fn property(&mut self, call: &'a Call, expr: &Expr) -> Result<Tree> {
        let (name, record) = (
            &*call.callee.text,
            self.tree(&call.arguments[0], &Wants::default())?,
        );
        let (leaves, others) = (columns(&record.form), &call.arguments[1..]);
        if others.is_empty() == (name == "named") || !call.keywords.is_empty() {
            let takes = match name {
                "named" => "a record and some patterns, as in `named(net, \"*.bias\")`",
                _ => "one record",
            };
            return self
                .errors
                .fail(expr.place, format!("`{name}` takes {takes}"));
        }
        let patterns = all(others.iter().map(|x| self.pattern(x, &record, &leaves)))?;
        let mut rows = Vec::new();
        for (column, &row) in leaves.into_iter().zip(&record.columns) {
            let property = match name {
                "rank" => Property::Rank,
                "frozen" => Property::Frozen(column.is_frozen),
                _ => Property::Named {
                    path: column.key.into(),
                    patterns: patterns.clone(),
                },
            };
            let row = self.store.closed(row);
            rows.push(self.add_property(property, vec![row], column.each));
        }
        Ok(Tree::of(expr, record.form, rows))
    }

    pub(super) fn add_property(
        &mut self,
        property: Property,
        inputs: Vec<NodeId>,
        each: Vec<Extent>,
    ) -> NodeId {
        let dtype = match property {
            Property::Position | Property::Rank => DType::I64,
            Property::Frozen(_) | Property::Named { .. } => DType::Bool,
        };
        (self.store).add_each(
            Step::Leaf(property),
            inputs,
            Type::new(dtype, Vec::new()),
            each,
        )
    }

    /// Refuses a pattern that is sure to choose nothing.
    fn pattern(&mut self, expr: &Expr, record: &Tree, leaves: &[Column]) -> Result<Arc<str>> {
        let ExprKind::Text(pattern) = &expr.kind else {
            let message = format!(
                "expected a pattern such as \"*.bias\", found `{}`",
                brief(expr)
            );
            return self.errors.fail(expr.place, message);
        };
        let is_open = |column: &Column| self.record_around(column);
        if leaves.iter().any(|x| is_open(x) || covers(pattern, &x.key)) {
            return Ok(pattern.as_str().into());
        }
        let path = |column: &Column| column.key.replace(".:", ".0").replace(':', "");
        let paths = leaves
            .iter()
            .take(4)
            .map(|x| path(x).trim_start_matches('.').to_owned());
        let message = format!(
            "no leaf of `{}` has a path like {pattern:?}\n\
             a pattern names whole parts of a path from its start, and `*` stands for any number of parts\n\
             its first paths are {}",
            record.label,
            listed(paths)
        );
        self.errors.fail(expr.place, message)
    }

    /// Whether a column holds the leaves of a record parameter.
    fn record_around(&self, column: &Column) -> bool {
        let last = column.each.last().and_then(Extent::as_symbol);
        self.generics
            .records
            .iter()
            .any(|own| Some(&own.symbol) == last)
    }

    /// A gradient or a tangent, or zeros for the leaves in `#[frozen]` fields.
    pub(super) fn unless_frozen(
        &mut self,
        gradient: NodeId,
        column: &Column,
        place: Place,
    ) -> Result<NodeId> {
        if !column.is_frozen && !self.record_around(column) {
            return Ok(gradient);
        }
        let ty = self.store.ty(gradient).clone();
        let zeros = self.build(&[], place, |builder, _| builder.fill(false, &ty))?;
        let zeros = self.store.closed(zeros);
        if column.is_frozen {
            return Ok(self.store.repeated(zeros, &column.each));
        }
        let test = self.add_property(Property::Frozen(false), Vec::new(), column.each.clone());
        let values = [test, zeros, gradient].map(|node| Value {
            node,
            indices: Vec::new(),
            label: "grad".into(),
            place,
        });
        Ok(self.map(Function::Select, &values, place)?.node)
    }
}

fn record<'t>(argument: &'t Argument<'_>) -> Option<&'t Tree> {
    match argument {
        Argument::Given(tree) if tree.form != Form::Tensor => Some(tree),
        _ => None,
    }
}
