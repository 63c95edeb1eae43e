//! Calls of other `fn` items: inferred within the block, and stated across its edge.

use eingraph_ir::table::{FIRST_VALUE, Form, Step};
use eingraph_ir::{Elem, Extent, Function, NodeId, Number, Param, Symbol, SymbolKind, Type};

use super::Checker;
use super::arguments::{Argument, value_in};
use super::index::Reducer;
use super::stated::Stated;
use super::suggest::{closest, did_you_mean, offer, slip_for};
use super::tree::{Tree, TreeType, Wants, columns, lengths};
use super::unit::{Callee, Outside};
use super::vocabulary::Builtin;
use crate::ast::{Call, Expr, ExprKind, Operator};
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
    ("gelu", "x * erfc(-x / sqrt(2)) / 2"),
    ("silu", "x * sigmoid(x)"),
    ("swish", "x * sigmoid(x)"),
    ("rsqrt", "1 / sqrt(x)"),
    ("powf", "pow(x, y)"),
    ("powi", "pow(x, y)"),
    ("concatenate", "concat([a, b], 0)"),
    ("stack", "[a, b]"),
    ("permute", "transpose(x, [1, 0])"),
    ("select", "if test { a } else { b }"),
];

impl Callee<'_> {
    /// Whether one piece of Rust serves both calls.
    fn is_like(&self, other: &Self) -> bool {
        let same = |a: &[(Type, Place)], b: &[(Type, Place)]| {
            a.iter().map(|x| &x.0).eq(b.iter().map(|x| &x.0))
        };
        match (self, other) {
            (Self::Inside(a, a_elems), Self::Inside(b, b_elems)) => {
                a.text == b.text && a_elems == b_elems
            }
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
        if self.block.headers[position].has_places {
            self.unroll_for_place(&format!("reaches an `on` through `{}`", call.callee.text));
        }
        self.refuse_keyword(call)?;
        let arguments = call.arguments.iter().map(Argument::Written).collect();
        let bound = self.bind_arguments(position, arguments, wants, expr.place)?;
        let header = &self.block.headers[position];
        let (name, generics, signature) = (
            &header.item.name,
            header.generics.clone()?,
            header.signature.clone()?,
        );
        let elems = generics
            .elems
            .iter()
            .zip(bound.elems)
            .map(|(param, elem)| self.completed(param, elem, call));
        let elems = elems.collect::<Result<Vec<_>>>()?;
        let results = signature
            .results
            .iter()
            .map(|ty| ty.substitute(&value_in(&bound.dimensions), &elems));
        let results: Vec<_> = results.collect();
        for result in &results {
            let shapes = result.columns.iter().map(|ty| ty.shape.clone());
            for shape in shapes.chain([lengths(&result.form)]) {
                eingraph_ir::check_shape(&shape).map_err(|error| {
                    let error = error.note(format!("this is the shape that `{name}` would return"));
                    self.refuse(error, &[], expr.place)
                })?;
            }
        }
        self.inherited.extend(bound.conditions);
        Ok(self.add_call(
            Callee::Inside(name, elems),
            &bound.trees,
            bound.sizes,
            results,
            expr,
        ))
    }

    /// An element parameter that occurs in no parameter takes the type wanted of the result.
    fn completed(&mut self, param: &Param, elem: Option<Elem>, call: &Call) -> Result<Elem> {
        let (name, own, bound) = (&call.callee.text, &param.name, param.bound);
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
        self.errors.fail(call.callee.place, message)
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
            || Builtin::named(name).is_some()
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
                    "`{name}` is not in this block, and a record or an array can't cross into another{functions}\n\
                     help: move the function here, or pass the tensors one by one"
                );
                return self.errors.fail(place, message);
            }
            let types: Vec<_> = results.iter().flat_map(|ty| ty.columns.clone()).collect();
            let arguments = self.guessed(&call.arguments, &types)?;
            let given = arguments.iter().map(|value| (self.ty(value).clone(), value.place)).collect();
            let returned = types.into_iter().zip(stated.places.iter().copied());
            let [given, returned] = [given, returned.collect()].map(|types: Vec<_>| {
                all(types.into_iter().map(|(ty, place)| Ok((self.for_handle(ty, place)?, place))))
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
            let arguments: Vec<_> = arguments.into_iter().map(Tree::from).collect();
            Ok(self.add_call(callee, &arguments, sizes, results.to_vec(), expr))
        })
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

    fn add_call(
        &mut self,
        callee: Callee<'a>,
        arguments: &[Tree],
        sizes: Vec<Extent>,
        results: Vec<TreeType>,
        expr: &Expr,
    ) -> Vec<Tree> {
        let calls = &mut self.links.calls;
        let slot = calls
            .iter()
            .position(|known| known.is_like(&callee))
            .unwrap_or_else(|| {
                calls.push(callee);
                calls.len() - 1
            });
        let step = Step::Call {
            slot,
            arguments: arguments.iter().map(|tree| tree.form.clone()).collect(),
            sizes,
            results: results.iter().map(|ty| ty.form.clone()).collect(),
        };
        let inputs = arguments
            .iter()
            .flat_map(|tree| tree.columns.clone())
            .collect();
        let call = self
            .store
            .add_each(step, inputs, results[0].columns[0].clone(), Vec::new());
        self.results(call, results, expr)
    }

    /// The rows that take the results of `step`, which is the latest row.
    pub(super) fn results(&mut self, step: NodeId, types: Vec<TreeType>, expr: &Expr) -> Vec<Tree> {
        let tree = |TreeType {
                        form,
                        columns: types,
                    }| {
            let rows = columns(&form)
                .into_iter()
                .zip(types)
                .map(|(column, ty): (_, Type)| {
                    let position = self.store.rows.len() - step.0 - 1;
                    self.store.add_each(
                        Step::Result {
                            position,
                            ty: ty.clone(),
                        },
                        vec![step],
                        ty,
                        column.each,
                    )
                });
            Tree::of(expr, form.clone(), rows.collect())
        };
        types.into_iter().map(tree).collect()
    }

    fn refuse_keyword(&mut self, call: &Call) -> Result<()> {
        let Some((keyword, _)) = &call.keyword else {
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
                 help: give the call a `let` that states its result: {stated}"
            )
        } else {
            let functions = self.block.functions.keys().copied();
            let help = match FOREIGN.iter().find(|(foreign, _)| *foreign == name) {
                Some((_, ours)) => format!("\nhelp: write it as in `{ours}`"),
                None => format!(
                    "{}\nhelp: a call into another block states its result: {stated}",
                    offer(slip_for(name, Builtin::names()).or_else(|| closest(name, functions)))
                ),
            };
            format!("cannot find function `{name}` in this block{help}")
        };
        self.errors.report(place, message)
    }
}
