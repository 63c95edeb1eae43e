//! Elementwise expressions on records, which are checked once for each column, and their totals.

use eingraph_ir::table::{Form, Step};
use eingraph_ir::{Function, NodeId, Reducer, Reduction};

use super::Checker;
use super::scope::Role;
use super::tree::{Tree, Wants, columns, paired_lengths};
use super::value::{Value, has_matmul};
use super::vocabulary::Builtin;
use crate::ast::{Call, Expr, ExprKind};
use crate::errors::{Result, all};
use crate::print::listed;

/// The reducers that apply to all the elements of a record, and how each combines two leaves.
const TOTALS: [(Reducer, Function); 6] = [
    (Reducer::Sum, Function::Add),
    (Reducer::Prod, Function::Mul),
    (Reducer::Max, Function::Maximum),
    (Reducer::Min, Function::Minimum),
    (Reducer::Any, Function::Or),
    (Reducer::All, Function::And),
];

impl<'a> Checker<'a, '_> {
    /// Whether the operation at the top of `expr` works element by element on its children.
    pub(super) fn is_elementwise(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Unary(..) | ExprKind::Cast(..) => true,
            ExprKind::If(..) => !self.is_branch(expr),
            ExprKind::Chain(_, links) => !has_matmul(links),
            ExprKind::Call(call) => self
                .builtin(call)
                .is_some_and(|builtin| builtin.is_elementwise(call)),
            _ => false,
        }
    }

    /// Whether `expr` has an operand such as `zeros()`, which takes the shape that is wanted.
    pub(super) fn takes_shape(&self, expr: &Expr) -> bool {
        let is_open = |call: &Call| match self.builtin(call) {
            Some(Builtin::Fill(_)) => expr.children().is_empty(),
            Some(Builtin::Random(_)) => expr.children().len() == 1,
            _ => false,
        };
        matches!(&expr.kind, ExprKind::Call(call) if is_open(call))
            || (self.is_elementwise(expr) && expr.children().iter().any(|x| self.takes_shape(x)))
    }

    /// Applies `expr` to each leaf of the records in it, or else of the wanted one. If it `fills`,
    /// a scalar stands for every element.
    pub(super) fn leafwise(&mut self, expr: &'a Expr, wants: &Wants, fills: bool) -> Result<Tree> {
        self.scoped(|checker| {
            let mut records = Vec::new();
            let sound = checker.leaf_operands(expr, wants, &mut records);
            checker.settle(expr, None);
            checker.find_extents(Vec::new());
            sound?;
            let wants = checker.leaf_wants(&records, expr, wants)?;
            let mut rows = Vec::new();
            for (position, (column, want)) in columns(&wants.form)
                .into_iter()
                .zip(&wants.columns)
                .enumerate()
            {
                checker.scope.column = Some((position, column.clone()));
                let mistakes = checker.errors.list.len();
                let row = checker
                    .value(expr, want)
                    .and_then(|value| match &want.shape {
                        Some(shape) if fills => checker
                            .build(&[&value], value.place, |b, x| b.broadcast_to(x[0], shape)),
                        _ => Ok(value.node),
                    });
                if checker.errors.list.len() > mistakes && !column.path.is_empty() {
                    checker.errors.note(&format!(
                        "this is at the leaf `{}`",
                        column.path.trim_start_matches('.')
                    ));
                    if let Some(help) = checker.floats_only(expr, &records, position) {
                        checker.errors.note(&help);
                    }
                }
                rows.push(checker.store.repeated(row?, &column.each));
            }
            Ok(Tree::of(expr, wants.form, rows))
        })
    }

    /// Advice on leaving out the integers and `bool`s of `records`, if `expr` fails at one of them.
    fn floats_only(&self, expr: &Expr, records: &[Tree], position: usize) -> Option<String> {
        let first = records.first()?;
        let is_discrete = |row: &NodeId| self.store.ty(*row).is_discrete();
        let float = first.columns.iter().position(|row| !is_discrete(row))?;
        if !is_discrete(&first.columns[position]) {
            return None;
        }
        let path = columns(&first.form)
            .swap_remove(float)
            .path
            .replace("[_]", "[l]");
        let mut source = expr.to_string();
        let mut from = 0;
        for record in records {
            let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
            let (start, _) = source
                .match_indices(&*record.label)
                .find(|&(start, label)| {
                    start >= from
                        && !source[..start].ends_with(is_name)
                        && !source[start + label.len()..].starts_with(is_name)
                })?;
            from = start + record.label.len();
            source.insert_str(from, &path);
            from += path.len();
        }
        let (label, field) = (&first.label, path.trim_start_matches('.'));
        let example = match &first.form {
            Form::Record(name, _) if !field.contains(['.', '[']) => {
                format!("`{name} {{ {field}: {source}, ..{label} }}`")
            }
            _ => format!("`let mut new = {label};` and `new{path} = {source};`"),
        };
        Some(format!(
            "help: to keep the integers and `bool`s as they are, compute each field of floats by itself, as in {example}"
        ))
    }

    /// Computes the records and the typed scalars in `expr`, once for all columns.
    fn leaf_operands(
        &mut self,
        expr: &'a Expr,
        wants: &Wants,
        records: &mut Vec<Tree>,
    ) -> Result<()> {
        let is_record = self.form_of(expr) != Form::Tensor;
        if self.is_elementwise(expr) && (is_record || self.takes_shape(expr)) {
            let (mut outcomes, was_masked) = (Vec::new(), self.flow.is_masked);
            self.flow.is_masked |= matches!(expr.kind, ExprKind::If(..));
            self.each_child(expr, &mut |checker, child| {
                outcomes.push(checker.leaf_operands(child, wants, records))
            });
            self.flow.is_masked = was_masked;
            return all(outcomes).map(drop);
        }
        let values = if is_record {
            records.push(self.tree(expr, wants)?);
            records[records.len() - 1].values()
        } else if self.is_untyped(expr) {
            self.scan(expr, false);
            return Ok(());
        } else {
            let tree = self.tree(expr, &Wants::default())?;
            if tree.form != Form::Tensor {
                self.scope.assign(expr, Role::Leaves(tree.values()));
                records.push(tree);
                return Ok(());
            }
            let value = self.tensor(tree)?;
            if self.ty(&value).rank() > 0 {
                let message = format!(
                    "only scalars and like records combine with a record, but `{}` is {}",
                    value.label,
                    self.ty(&value)
                );
                return self.errors.fail(value.place, message);
            }
            vec![value]
        };
        self.scope.assign(expr, Role::Leaves(values));
        Ok(())
    }

    /// The form of the result, and what each of its columns wants.
    fn leaf_wants(&mut self, records: &[Tree], expr: &Expr, wants: &Wants) -> Result<Wants> {
        // A record of scalars may choose among others, whose shapes are then the result's.
        let axes = |tree: &&Tree| (tree.columns.iter()).any(|&row| self.store.ty(row).rank() > 0);
        let Some(first) = records.iter().find(axes).or(records.first()) else {
            let message = format!(
                "cannot tell the type of `{expr}`\nhelp: give it a `let` that states its type"
            );
            return match wants.is_complete {
                true => Ok(wants.clone()),
                false => self.errors.fail(expr.place, message),
            };
        };
        let what = format!(
            "records combine leaf by leaf, and `{}` is {}",
            first.label,
            self.described(first)
        );
        all(records
            .iter()
            .map(|other| self.require_form(other, &first.form, &what)))?;
        let mut own = Wants::of(&self.type_of(first));
        if self.is_untyped(expr) {
            own.columns.iter_mut().for_each(|own| own.elem = None);
        }
        if paired_lengths(&wants.form, &own.form).is_some() {
            for (own, wanted) in own.columns.iter_mut().zip(&wants.columns) {
                own.elem = wanted.elem.clone().or(own.elem.take());
            }
        }
        Ok(own)
    }

    fn has_subscripts(&self, expr: &Expr) -> bool {
        match expr.kind {
            ExprKind::Subscripted(..) => !self.is_part(expr),
            _ => expr.children().iter().any(|x| self.has_subscripts(x)),
        }
    }

    /// `sum(record)` and its kin, or `None` if `call` is nothing of the kind.
    pub(super) fn total(&mut self, call: &'a Call, expr: &Expr) -> Option<Result<Value>> {
        let reduction = Reduction::all().find(|reduction| reduction.name() == call.callee.text)?;
        let [argument] = &call.arguments[..] else {
            return None;
        };
        if !call.keywords.is_empty() || self.block.function(&call.callee.text, self.item).is_some()
        {
            return None;
        }
        if self.form_of(argument) == Form::Tensor && self.has_subscripts(argument) {
            return None;
        }
        // What passes for a tensor may be a record with a mistake, which is then the one to report.
        let total = self.tree(argument, &Wants::default()).and_then(|record| {
            if record.form == Form::Tensor {
                return Err(self.unknown_function(call, expr));
            }
            let Some(&(_, function)) = TOTALS.iter().find(|(reducer, _)| reduction == Reduction::Primitive(*reducer)) else {
                let names = listed(TOTALS.map(|(reducer, _)| reducer.name()));
                let message = format!("`{}` does not apply to a record\nthose that do are {names}", reduction.name());
                return self.errors.fail(call.callee.place, message);
            };
            let mut parts = Vec::new();
            for leaf in record.values() {
                let (first, ty) = (self.store.ty(record.columns[0]), self.ty(&leaf));
                if self.generics.varies(&ty.elem) {
                    let message = format!("`{}` needs one element type in all leaves of `{}`", reduction.name(), record.label);
                    return self.errors.fail(record.place, message);
                }
                if ty.elem != first.elem {
                    let message = format!(
                        "`{}` needs one element type, but `{}` holds both {} and {}\nhelp: convert it with `as`",
                        reduction.name(), record.label, first.elem, ty.elem
                    );
                    return self.errors.fail(record.place, message);
                }
                // A leaf's own product may be out of range where the record's is not.
                let rank = if function == Function::Mul { 0 } else { ty.rank() };
                let axes: Vec<_> = (0..rank).collect();
                parts.push(self.build(&[&leaf], leaf.place, |b, x| b.reduce(reduction, x[0], &axes))?);
            }
            let mut ty = self.store.ty(parts[0]).clone();
            ty.shape.clear();
            Ok(Value::of(expr, self.store.add_each(Step::Fold(function), parts, ty, Vec::new())))
        });
        Some(total)
    }
}
