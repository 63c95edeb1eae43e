//! Calls: inferred for the `fn` items of the block and those that it imports, and stated for any other.

use eingraph_ir::table::{self, FIRST_VALUE, Form, Step};
use eingraph_ir::{Elem, Extent, Function, NodeId, Number, Param, Symbol, SymbolKind, Type};

use super::Checker;
use super::arguments::Bound;
use super::index::Reducer;
use super::stated::Stated;
use super::suggest::{closest, did_you_mean, offer, slip_for};
use super::tree::{Tree, TreeType, Wants, columns, lengths};
use super::unit::{Callee, Inside, Outside};
use super::vocabulary::{Builtin, OF_RECORDS};
use crate::ast::{Call, Expr, ExprKind, Name, Operator};
use crate::errors::{Place, Reported, Result, all};
use crate::print::brief;

/// Other libraries' names, and what a block writes instead.
const FOREIGN: &[(&str, &str)] = &[
    ("matmul", "a @ b"),
    ("dot", "a @ b"),
    ("clip", "clamp(x, low, high)"),
    ("ln", "log(x)"),
    ("range", "arange(N)"),
    ("arcsin", "asin(x)"),
    ("arccos", "acos(x)"),
    ("arctan", "atan(x)"),
    ("arctan2", "atan2(y, x)"),
    ("real", "re(x)"),
    ("imag", "im(x)"),
    ("power", "pow(x, y)"),
    ("exp2", "pow(2, x)"),
    ("gelu", "use eingraph::nn; … nn::gelu(x)"),
    ("silu", "use eingraph::nn; … nn::silu(x)"),
    ("swish", "use eingraph::nn; … nn::silu(x)"),
    (
        "value_and_grad",
        "let loss = f(x); let slope = grad(loss, x);",
    ),
    ("jacfwd", "jacobian(y, x)"),
    ("jacrev", "jacobian(y, x)"),
    ("vmap", "fn f<D>(x: f32[..., D])"),
    ("assert", "let x = ensure(x, test, \"message\");"),
    ("ensure", "let x = ensure(x, test, \"message\");"),
    ("rsqrt", "1 / sqrt(x)"),
    ("powf", "pow(x, y)"),
    ("powi", "pow(x, y)"),
    ("concatenate", "concat([a, b], 0)"),
    ("stack", "[a, b]"),
    ("permute", "transpose(x, [1, 0])"),
    ("select", "if test { a } else { b }"),
];

/// A call that has been checked.
pub(super) struct Made<'a> {
    pub callee: Callee<'a>,
    pub arguments: Vec<Tree>,
    pub sizes: Vec<Extent>,
    pub records: Vec<Form>,
    pub results: Vec<TreeType>,
    pub passes_over: Option<usize>,
}

impl Callee<'_> {
    /// Whether one piece of Rust serves both calls.
    fn is_like(&self, other: &Self) -> bool {
        let same = |a: &[(Type, Place)], b: &[(Type, Place)]| {
            a.iter().map(|x| &x.0).eq(b.iter().map(|x| &x.0))
        };
        match (self, other) {
            (Self::Inside(a), Self::Inside(b)) => (a.position, &a.elems) == (b.position, &b.elems),
            (Self::Outside(a), Self::Outside(b)) => {
                (&a.path.text, a.is_tuple, &a.sizes) == (&b.path.text, b.is_tuple, &b.sizes)
                    && same(&a.arguments, &b.arguments)
                    && same(&a.results, &b.results)
            }
            _ => false,
        }
    }
}

impl<'a> Checker<'a, '_> {
    /// The results of a call that states none, and that may give records or a tuple.
    pub(super) fn call_results(
        &mut self,
        call: &'a Call,
        expr: &Expr,
        wants: &Wants,
    ) -> Result<Vec<Tree>> {
        if self.is_map(call) {
            return self.mapped_call(call, expr);
        }
        let Some(builtin) = self.builtin(call) else {
            return self.inside_call(call, expr, wants);
        };
        let arguments = self.arguments(builtin, call)?;
        if let Builtin::Derive(kind) = builtin {
            return self.derivatives(kind, &arguments, expr);
        }
        let tree = self.assign(arguments[0], arguments[1], call.callee.place)?;
        Ok(vec![Tree::of(expr, tree.form, tree.columns)])
    }

    pub(super) fn single_result(
        &mut self,
        call: &'a Call,
        expr: &Expr,
        wants: &Wants,
    ) -> Result<Tree> {
        let mut results = self.call_results(call, expr, wants)?;
        if results.len() == 1 {
            return Ok(results.remove(0));
        }
        let message = format!(
            "`{}` returns {} tensors, but one is expected here\n\
             help: name each of them, as in `let (a, b) = {};`",
            call.callee.text,
            results.len(),
            brief(expr)
        );
        self.errors.fail(expr.place, message)
    }

    fn inside_call(&mut self, call: &'a Call, expr: &Expr, wants: &Wants) -> Result<Vec<Tree>> {
        let Some(position) = self.block.function(&call.callee.text, self.item) else {
            return Err(self.unknown_function(call, expr));
        };
        let callable = self.callable(position);
        let arguments =
            self.arranged_for(&callable, (&call.arguments, &call.keywords), expr.place)?;
        let bound = self.bind_arguments(callable, arguments, wants, expr.place);
        self.bound_call(position, bound, expr)
    }

    fn bound_call(
        &mut self,
        position: usize,
        bound: Result<Bound<'a>>,
        expr: &Expr,
    ) -> Result<Vec<Tree>> {
        let mut made = self.made(position, bound?, expr)?;
        Ok(self.add_call(&mut made, &[], expr))
    }

    /// The call of the item at `position` with its arguments bound.
    pub(super) fn made(
        &mut self,
        position: usize,
        bound: Bound<'a>,
        expr: &Expr,
    ) -> Result<Made<'a>> {
        let (header, item) = (&self.block.headers[position], bound.callable.item);
        let (name, own) = (&item.name, header.generics.clone()?.elems.len());
        if header.has_places {
            self.unroll_for_place(&format!("reaches an `on` through `{name}`"));
        }
        let place = match &expr.kind {
            ExprKind::Call(call) => call.callee.place,
            _ => expr.place,
        };
        let elems = bound
            .callable
            .generics
            .elems
            .iter()
            .zip(&bound.generics.elems);
        let elems = elems.map(|(param, elem)| self.completed(param, elem.clone(), name, place));
        let mut elems = elems.collect::<Result<Vec<_>>>()?;
        let results = bound.callable.signature.results.iter();
        let results = Vec::from_iter(results.map(|ty| bound.generics.apply(ty, &elems)));
        for result in &results {
            let shapes = result.columns.iter().map(|ty| ty.shape.clone());
            for shape in shapes.chain([lengths(&result.form)]) {
                eingraph_ir::check_shape(&shape).map_err(|error| {
                    let error = error.note(format!("this is the shape that `{name}` would return"));
                    self.refuse(error, &[], expr.place)
                })?;
            }
        }
        let row = self.store.rows.len();
        (self.inherited).extend(bound.conditions.into_iter().map(|x| (row, x)));
        elems.truncate(own);
        Ok(Made {
            callee: Callee::Inside(Inside {
                item,
                position,
                elems,
            }),
            arguments: bound.trees,
            sizes: bound.sizes,
            records: bound.records,
            results,
            passes_over: None,
        })
    }

    /// An element parameter that occurs in no parameter takes the type wanted of the result.
    fn completed(
        &mut self,
        param: &Param,
        elem: Option<Elem>,
        name: &Name,
        place: Place,
    ) -> Result<Elem> {
        let (own, bound) = (&param.name, param.bound);
        let message = match elem {
            Some(elem) if elem.is_in(bound.members()) => return Ok(elem),
            Some(elem) => format!(
                "`{name}` needs `{own}: {}`, but {elem} is wanted here",
                bound.name()
            ),
            None => format!(
                "cannot tell what `{own}` is in this call of `{name}`\n\
                 help: state the result, as in `let y: f32[…] = {name}(…);`"
            ),
        };
        self.errors.fail(place, message)
    }

    /// The results of `expr`, if it calls a function that the block doesn't know.
    pub(super) fn outside_call(
        &mut self,
        expr: &'a Expr,
        stated: &Stated,
        results: &[TreeType],
    ) -> Option<Result<Vec<Tree>>> {
        let ExprKind::Call(call) = &expr.kind else {
            return None;
        };
        let name = call.callee.text.as_str();
        let is_known = self.block.functions.contains_key(name)
            || self.block.record(name).is_some()
            || Builtin::called(call).is_some()
            || self.is_map(call)
            || self.property_of(call).is_some()
            || (self.as_init(expr).is_some() && results.iter().any(|ty| ty.tensor().is_none()))
            || Reducer::named(name)
                .is_some_and(|reducer| stated.is_result || matches!(reducer, Reducer::Dropping(_)));
        (!is_known).then(|| {
            self.refuse_keyword(call)?;
            if results.is_empty() {
                let message = format!("nothing here takes the result of `{name}`, and a call has no other effect");
                return self.errors.fail(stated.place, message);
            }
            let mut records = call.arguments.iter().filter(|x| self.form_of(x) != Form::Tensor).map(|x| x.place);
            if let Some(place) = records.next().or(results.iter().any(|ty| ty.tensor().is_none()).then_some(expr.place)) {
                let functions = did_you_mean(name, self.block.functions.keys().copied());
                let message = format!(
                    "this block does not know `{name}`, so it can't pass or get a record or an array{functions}\n\
                     help: if it is a `fn` of another block, bring it in with a `use` inside this one"
                );
                return self.errors.fail(place, message);
            }
            let types: Vec<_> = results.iter().flat_map(|ty| ty.columns.clone()).collect();
            let arguments = self.guessed(&call.arguments, &types)?;
            let given = arguments.iter().map(|value| (self.ty(value).clone(), value.place)).collect();
            let returned = types.into_iter().zip(stated.places.iter().copied());
            let [given, returned] = [given, returned.collect()].map(|types: Vec<_>| {
                all(types.into_iter().map(|(ty, place)| Ok((self.for_rust(ty, name, place)?, place))))
            });
            let sizes = call.arguments.iter().enumerate().filter_map(|(n, x)| Some((n, self.as_size(x)?)));
            let (positions, sizes) = sizes.filter(|(_, size)| size.is_valid()).unzip();
            let callee = Callee::Outside(Outside {
                path: &call.callee,
                similar: slip_for(name, Builtin::names()),
                arguments: given?,
                sizes: positions,
                results: returned?,
                is_tuple: stated.is_tuple,
                place: expr.place,
            });
            let mut made = Made {
                callee,
                arguments: arguments.into_iter().map(Tree::from).collect(),
                sizes,
                records: Vec::new(),
                results: results.to_vec(),
                passes_over: None,
            };
            Ok(self.add_call(&mut made, &[], expr))
        })
    }

    /// Refuses a type that no handle of a Rust function has.
    pub(super) fn for_rust(&mut self, ty: Type, callee: &str, place: Place) -> Result<Type> {
        if !ty.has_rest() && self.generics.record_of(&ty.elem).is_none() {
            return self.for_handle(ty, place);
        }
        let message = format!(
            "this block does not know `{callee}`, so the call needs one rank and one element type, and this is {ty}\n\
             help: if it is a `fn` of another block, bring it in with a `use` inside this one"
        );
        self.errors.fail(place, message)
    }

    /// An argument of an outside call as an extent, if it reads as one. Only rustc knows whether
    /// the parameter is a `usize` or a const is an integer, so the argument is a tensor as well.
    fn as_size(&self, expr: &Expr) -> Option<Extent> {
        match &expr.kind {
            ExprKind::Number(Number::Int(value), None) => Some(Extent::from_i64(*value)),
            _ if self.is_const(expr) => {
                let name = expr.to_string().replace(['{', '}'], "");
                let slot = self
                    .links
                    .values
                    .iter()
                    .position(|known| known.name.path.text == name)?;
                Some(
                    Symbol {
                        kind: SymbolKind::Const,
                        id: FIRST_VALUE + slot as u64,
                        name: name.into(),
                    }
                    .into(),
                )
            }
            ExprKind::Name(name) if !self.locals.has(&name.text) => self.dimension(&name.text),
            ExprKind::Call(call) => {
                let sizes = call.arguments.iter().map(|x| self.as_size(x));
                Some(self.extreme(call)?.of(sizes.collect::<Option<Vec<_>>>()?))
            }
            ExprKind::Chain(first, links) => {
                links.iter().try_fold(self.as_size(first)?, |left, link| {
                    let (Operator::Map(function), right) =
                        (link.operator, self.as_size(&link.operand)?)
                    else {
                        return None;
                    };
                    match function {
                        Function::Add => Some(left + right),
                        Function::Sub => Some(left - right),
                        Function::Mul => Some(left * right),
                        Function::Div => Some(left / right),
                        Function::Rem => Some(&left - &(&left / &right * right)),
                        _ => None,
                    }
                })
            }
            _ => None,
        }
    }

    /// Adds a call for each entry of arrays with the lengths `each`.
    pub(super) fn add_call(
        &mut self,
        made: &mut Made<'a>,
        each: &[Extent],
        expr: &Expr,
    ) -> Vec<Tree> {
        let calls = &mut self.links.calls;
        let known = calls.iter().position(|known| known.is_like(&made.callee));
        let slot = known.unwrap_or_else(|| {
            calls.push(made.callee.clone());
            calls.len() - 1
        });
        let of_leaves = |elem: &Elem| self.generics.record_of(elem).is_some();
        let call = table::Call {
            slot,
            arguments: made
                .arguments
                .iter()
                .map(|tree| tree.form.clone())
                .collect(),
            sizes: std::mem::take(&mut made.sizes),
            elems: match &made.callee {
                Callee::Inside(own) if own.elems.iter().any(of_leaves) => own.elems.clone(),
                _ => Vec::new(),
            },
            records: std::mem::take(&mut made.records),
            results: made.results.iter().map(|ty| ty.form.clone()).collect(),
            passes_over: made.passes_over,
        };
        let inputs = made.arguments.iter().flat_map(|tree| tree.columns.clone());
        let (step, ty) = (Step::Call(call.into()), made.results[0].columns[0].clone());
        let call = (self.store).add_each(step, inputs.collect(), ty, each.to_vec());
        self.results(call, std::mem::take(&mut made.results), expr)
    }

    /// The rows that take the results of `step`, which is the latest row.
    pub(super) fn results(&mut self, step: NodeId, types: Vec<TreeType>, expr: &Expr) -> Vec<Tree> {
        let mut trees = Vec::new();
        for TreeType {
            form,
            columns: types,
        } in types
        {
            let mut rows = Vec::new();
            for (column, ty) in columns(&form).into_iter().zip(types) {
                let result = Step::Result {
                    position: self.store.rows.len() - step.0 - 1,
                    ty: ty.clone(),
                };
                let each = [&self.store.rows[step.0].each[..], &column.each].concat();
                rows.push(self.store.add_each(result, vec![step], ty, each));
            }
            trees.push(Tree::of(expr, form, rows));
        }
        trees
    }

    fn refuse_keyword(&mut self, call: &Call) -> Result<()> {
        let Some((keyword, _)) = call.keywords.first() else {
            return Ok(());
        };
        let message = format!(
            "`{}` takes its arguments by position\nhelp: remove `{keyword} =`",
            call.callee.text
        );
        self.errors.fail(keyword.span(), message)
    }

    pub(super) fn unknown_function(&mut self, call: &Call, expr: &Expr) -> Reported {
        let (name, place) = (call.callee.text.as_str(), call.callee.place);
        let stated = format!("`let y: f32[…] = {};`", brief(expr));
        let message = if matches!(name, "max" | "min") && call.arguments.len() == 2 {
            format!("`{name}` is a reducer\nhelp: to compare two tensors, write `{name}imum(a, b)`")
        } else if Reducer::named(name).is_some() {
            let outside = match Reducer::named(name) {
                Some(Reducer::Keeping(_)) => format!(
                    "\nhelp: a `{name}` of another block needs its path, or a `let` that states its result"
                ),
                _ => String::new(),
            };
            format!(
                "`{name}` needs the indices to work along\nhelp: write it as in `{name}[j](x[i, j])`{outside}"
            )
        } else if self.block.record(name).is_some() {
            format!(
                "`{name}` is a record, not a function\nhelp: name its fields, as in `{name} {{ field: x }}`"
            )
        } else if self.locals.has(name) {
            format!("`{name}` is a tensor, not a function\nhelp: subscripts go in square brackets")
        } else if name.contains("::") {
            format!(
                "the macro can't see `{name}`, which is outside this block\n\
                 help: if it is a `fn` of another block, put `use {name};` or a `use` of its module inside this one\n\
                 help: a call of plain Rust needs a `let` that states its result: {stated}"
            )
        } else if let Some((_, example)) = OF_RECORDS.iter().find(|(own, _)| *own == name) {
            format!(
                "`{name}` works with records, and this call has none\nhelp: use it as in `{example}`"
            )
        } else {
            let functions = self.block.functions.keys().copied();
            let help = match FOREIGN.iter().find(|(foreign, _)| *foreign == name) {
                Some((_, ours)) => format!("\nhelp: write it as in `{ours}`"),
                None => format!(
                    "{}\nhelp: a `fn` of another block needs a `use` inside this one, and a call of plain Rust states its result: {stated}",
                    offer(slip_for(name, Builtin::names()).or_else(|| closest(name, functions)))
                ),
            };
            format!("cannot find function `{name}` in this block{help}")
        };
        self.errors.report(place, message)
    }
}
