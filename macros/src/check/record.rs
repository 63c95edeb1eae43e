//! Expressions that may give a record or an array: fields, picks and lists.

use eingraph_ir::table::{Form, Member, Step};
use eingraph_ir::{Extent, NodeId, RuleError, SymbolKind};

use super::Checker;
use super::suggest::did_you_mean;
use super::tree::{Tree, TreeType, Wants, columns, field, paired_lengths, present};
use super::value::Value;
use super::vocabulary::{Builtin, looks_like_const};
use crate::ast::{Expr, ExprKind, Name, Path};
use crate::errors::{Result, all};
use crate::print::{brief, listed};

impl<'a> Checker<'a, '_> {
    /// The form that `expr` will turn out to have, apart from the lengths of its arrays. An
    /// expression with a mistake may pass for a tensor.
    pub(super) fn form_of(&self, expr: &Expr) -> Form {
        let is_tree = |form: &Form| *form != Form::Tensor;
        let array = |entry: Form| Form::Array(Extent::ZERO, entry.into());
        let result = |position: usize| {
            let signature = self.block.headers[position].signature.as_ref().ok()?;
            (signature.results.len() == 1).then(|| signature.results[0].form.clone())
        };
        let form = match &expr.kind {
            ExprKind::Name(name) => {
                let tree = self
                    .locals
                    .get(&name.text)
                    .and_then(|local| local.value.as_ref().ok());
                tree.map(|tree| tree.form.clone())
            }
            ExprKind::Field(base, name) => {
                field(&self.form_of(base), &name.text).map(|(_, form)| present(form).clone())
            }
            ExprKind::Subscripted(base, _) => match self.form_of(base) {
                Form::Array(_, entry) => Some(Form::clone(&entry)),
                _ => None,
            },
            ExprKind::Record(literal) => self.block.record(&literal.name.text).and_then(result),
            ExprKind::Repeat(entry, _) => Some(array(self.form_of(entry))),
            ExprKind::List(entries) => entries
                .iter()
                .map(|entry| self.form_of(entry))
                .find(is_tree)
                .map(array),
            _ if matches!(expr.kind, ExprKind::If(..)) || self.is_elementwise(expr) => expr
                .children()
                .into_iter()
                .map(|x| self.form_of(x))
                .find(is_tree),
            ExprKind::Call(call) => match self.builtin(call) {
                Some(Builtin::Derive(kind)) => self.form_of_derivative(kind, &call.arguments),
                Some(Builtin::Assign) => call.arguments.first().map(|x| match &x.kind {
                    ExprKind::Tuple(parts) if !parts.is_empty() => self.form_of(&parts[0]),
                    _ => self.form_of(x),
                }),
                _ if self.is_map(call) => self.form_of_map(call),
                _ => match self.block.function(&call.callee.text, self.item) {
                    Some(position) => self.form_of_call(position, call),
                    None => self.property_of(call).map(|record| self.form_of(record)),
                },
            },
            _ => None,
        };
        form.unwrap_or_default()
    }

    /// Whether `expr` is a field of a record or an entry of an array.
    pub(super) fn is_part(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Field(..) => true,
            ExprKind::Subscripted(base, _) => matches!(self.form_of(base), Form::Array(..)),
            _ => false,
        }
    }

    /// Whether `expr` is a name, a field or an entry, and not some elements of a tensor.
    pub(super) fn is_whole(&self, expr: &Expr) -> bool {
        self.is_part(expr) || matches!(expr.kind, ExprKind::Name(_))
    }

    /// An expression of any form, with no left side.
    pub(super) fn tree(&mut self, expr: &'a Expr, wants: &Wants) -> Result<Tree> {
        let is_tensor = self.form_of(expr) == Form::Tensor;
        match &expr.kind {
            ExprKind::Field(..) | ExprKind::Repeat(..) => self.part_or_copies(expr, wants),
            ExprKind::Subscripted(..) if self.is_part(expr) => self.part_or_copies(expr, wants),
            ExprKind::Record(literal) => self.record(literal, expr, wants),
            ExprKind::Call(call) if self.property_of(call).is_some() => self.property(call, expr),
            ExprKind::Call(call) if wants.form != Form::Tensor && self.as_init(expr).is_some() => {
                self.init(&call.arguments[0], expr, wants)
            }
            ExprKind::If(..) if self.is_branch(expr) => self.outcome(expr, wants),
            ExprKind::List(entries) if !is_tensor || matches!(wants.form, Form::Array(..)) => {
                self.array(entries, expr, wants)
            }
            _ if is_tensor && (wants.form == Form::Tensor || !self.takes_shape(expr)) => {
                self.whole(expr, &wants.tensor()).map(Tree::from)
            }
            ExprKind::Name(name) => self.local(name, expr),
            ExprKind::Call(call) if !is_tensor && !self.is_elementwise(expr) => {
                self.single_result(call, expr, wants)
            }
            _ => self.leafwise(expr, wants, false),
        }
    }

    /// A field, an entry, or an array of copies. [`tree`](Self::tree) recurses, and keeps its frame small.
    fn part_or_copies(&mut self, expr: &'a Expr, wants: &Wants) -> Result<Tree> {
        let (form, columns) = match &expr.kind {
            ExprKind::Field(base, name) => {
                let record = self.tree(base, &Wants::default())?;
                let Some((range, form)) = field(&record.form, &name.text) else {
                    return self.errors.fail(name.span(), self.no_field(&record, name));
                };
                match form {
                    Form::Optional(flag, entry) => {
                        self.require_present(&record, name, flag)?;
                        self.picked(&record.columns[range], Extent::ZERO, entry)
                    }
                    _ => (form.clone(), record.columns[range].to_vec()),
                }
            }
            ExprKind::Subscripted(base, _) => {
                let array = self.tree(base, &Wants::default())?;
                let (position, entry) = self.position(&array, expr)?;
                self.picked(&array.columns, position, &entry)
            }
            ExprKind::Repeat(entry, length) => {
                let (entry, count) = (self.tree(entry, &wants.entry()), self.length(length)?);
                let (entry, form) =
                    entry.map(|entry| (entry.columns, Form::Array(count, entry.form.into())))?;
                self.check_form(&form, expr.place)?;
                self.require_counted(&form, expr.place)?;
                let copies = entry.into_iter().zip(columns(&form));
                let copies = copies.map(|(row, column)| self.store.repeated(row, &column.each));
                (form.clone(), copies.collect())
            }
            _ => unreachable!("`tree` takes any other"),
        };
        Ok(Tree::of(expr, form, columns))
    }

    /// The form and the rows of the entry at `position` in the outermost array of `rows`.
    fn picked(&mut self, rows: &[NodeId], position: Extent, entry: &Form) -> (Form, Vec<NodeId>) {
        let picks = rows.iter().zip(columns(entry)).map(|(&row, column)| {
            let (step, ty) = (Step::Pick(position.clone()), self.store.ty(row).clone());
            self.store.add_each(step, vec![row], ty, column.each)
        });
        (entry.clone(), picks.collect())
    }

    /// Refuses to read an optional field that is absent, or may be with no `if` to guard it.
    fn require_present(&mut self, record: &Tree, name: &Name, flag: &Extent) -> Result<()> {
        let label = &record.label;
        let message = match flag.known() {
            Some(0) => format!("`{label}` is declared without its `{name}`"),
            None if flag.mentions(SymbolKind::Dimension) && !self.flow.is_guarded() => format!(
                "`{label}` may have no `{name}`\nhelp: read it only under `if {flag} {{ … }}`"
            ),
            _ => {
                return self.check_pick(
                    &Extent::ZERO,
                    flag,
                    &format!("{label}.{name}"),
                    name.span().into(),
                );
            }
        };
        self.errors.fail(name.span(), message)
    }

    /// The value of `name`, which `expr` is.
    pub(super) fn local(&mut self, name: &Name, expr: &Expr) -> Result<Tree> {
        match self.locals.get(&name.text) {
            Some(local) => local
                .value
                .clone()
                .map(|tree| Tree::of(expr, tree.form, tree.columns)),
            None => Err(self.unknown_name(name)),
        }
    }

    /// Refuses a record or an array.
    pub(super) fn tensor(&mut self, tree: Tree) -> Result<Value> {
        let mut values = tree.values();
        if tree.form == Form::Tensor {
            return Ok(values.remove(0));
        }
        if let Form::Leaves(_) = tree.form {
            let message = format!(
                "expected a tensor, but `{}` is {}\nhelp: call a function for each of its leaves, as in `map(f, {0})`",
                tree.label,
                self.described(&tree)
            );
            return self.errors.fail(tree.place, message);
        }
        let message = format!(
            "expected a tensor, but `{}` is {}\nhelp: use one of its tensors, as in `{}`",
            tree.label,
            self.described(&tree),
            values[0].label.replace("[_]", "[0]")
        );
        self.errors.fail(tree.place, message)
    }

    pub(super) fn type_of(&self, tree: &Tree) -> TreeType {
        let columns = tree.columns.iter().map(|&row| self.store.ty(row).clone());
        TreeType {
            form: tree.form.clone(),
            columns: columns.collect(),
        }
    }

    /// What follows "`x` is".
    pub(super) fn described(&self, tree: &Tree) -> String {
        match tree.form {
            Form::Tensor | Form::Optional(..) => self.type_of(tree).to_string(),
            Form::Record(..) | Form::Leaves(_) => format!("the record {}", self.type_of(tree)),
            Form::Array(..) => format!("the array {}", self.type_of(tree)),
        }
    }

    fn no_field(&self, tree: &Tree, name: &Name) -> String {
        let label = &tree.label;
        match &tree.form {
            Form::Record(record, members) => no_member(&record.text, members, name),
            Form::Leaves(param) => format!(
                "`{label}` may be any record, as its type is `{}`, so it has no known fields\n\
                 help: choose its leaves with `named({label}, \"{name}\")`",
                param.name
            ),
            Form::Array(..) => format!(
                "`{label}` is {}, which has no fields\nhelp: pick an entry first, as in `{label}[0].{name}`",
                self.described(tree)
            ),
            Form::Tensor | Form::Optional(..) => format!(
                "`{label}` is {}, and a tensor has no fields{}",
                self.described(tree),
                match name.text.as_str() {
                    "T" => format!("\nhelp: write `transpose({label})`"),
                    "re" | "im" => format!("\nhelp: write `{name}({label})`"),
                    _ => String::new(),
                }
            ),
        }
    }

    /// Requires that `tree` has the form `expected`. `what` begins the message: "`x` is declared as Net".
    pub(super) fn require_form(&mut self, tree: &Tree, expected: &Form, what: &str) -> Result<()> {
        let label = &tree.label;
        let Some(lengths) = paired_lengths(expected, &tree.form) else {
            let (path, [wanted, found]) = first_difference(expected, &tree.form);
            let mut message = match path.contains('.') {
                false => format!("{what}, but `{label}` is {}", self.described(tree)),
                true => format!(
                    "{what}, whose `{}` is {}, but `{label}{path}` is {}",
                    path.trim_start_matches('.'),
                    kind_of(wanted),
                    kind_of(found)
                ),
            };
            if let (Form::Record(a, _), Form::Record(b, _)) = (wanted, found)
                && a.text == b.text
            {
                message += "\nthese are two `struct`s with one name, from different blocks";
            }
            return self.errors.fail(tree.place, message);
        };
        if let Some((path, [wanted, found])) = other_presence(expected, &tree.form) {
            let [wanted, found] = [wanted, found].map(|flag| match flag.known() {
                Some(0) => "absent".to_owned(),
                Some(_) => "present".to_owned(),
                None => format!("present only if `{flag}`"),
            });
            let message = format!(
                "{what}, whose `{}` is {wanted}, but `{label}{path}` is {found}",
                path.trim_start_matches('.')
            );
            return self.errors.fail(tree.place, message);
        }
        lengths.iter().try_for_each(|(expected, found)| {
            let message =
                format!("{what}, with an array of {expected} where `{label}` has one of {found}");
            let open = self.require(tree.place, |conditions| {
                conditions.equal(expected, found, || RuleError::new(&message))
            })?;
            // No run could check this, since arrays are laid out when the graph is built.
            match open.is_empty() {
                true => Ok(()),
                false => self.errors.fail(tree.place, message),
            }
        })
    }

    fn array(&mut self, entries: &'a [Expr], expr: &Expr, wants: &Wants) -> Result<Tree> {
        let trees = all(entries.iter().map(|entry| self.tree(entry, &wants.entry())))?;
        let Some(first) = trees.first() else {
            let message = "an empty list says nothing of its entries\nhelp: write `[zeros(); 0]`";
            return self.errors.fail(expr.place, message);
        };
        let (ty, what) = (
            self.type_of(first),
            format!(
                "the entries of an array need one type, and `{}` is",
                first.label
            ),
        );
        let trees = all(trees
            .into_iter()
            .map(|tree| self.conform_tree(tree, &ty, &what)))?;
        let form = Form::Array(trees.len().into(), ty.form.into());
        self.check_form(&form, expr.place)?;
        let stacks =
            columns(&form)
                .into_iter()
                .zip(ty.columns)
                .enumerate()
                .map(|(n, (column, ty))| {
                    let inputs = trees.iter().map(|tree| tree.columns[n]).collect();
                    self.store.add_each(Step::Stack, inputs, ty, column.each)
                });
        Ok(Tree::of(expr, form.clone(), stacks.collect()))
    }

    /// The position that `pick`, which is `array[…]`, names, and the form of an entry.
    pub(super) fn position(&mut self, array: &Tree, pick: &Expr) -> Result<(Extent, Form)> {
        let (Form::Array(length, entry), ExprKind::Subscripted(_, subscripts)) =
            (&array.form, &pick.kind)
        else {
            unreachable!("`is_part` has seen an array");
        };
        let label = &array.label;
        let [subscript] = &subscripts[..] else {
            let message = format!(
                "`{label}` is {}, and takes one position\n\
                 help: subscript the entry in brackets of its own, as in `{label}[0][i, j]`",
                self.described(array)
            );
            return self.errors.fail(pick.place, message);
        };
        if let Some(part) = self.unknown_when_built(subscript) {
            let message = format!(
                "`{}` can't pick an entry of the array `{label}`\n\
                 a position in an array is made of numbers, consts, `dim`s and the variables of loops",
                brief(part)
            );
            return self.errors.fail(part.place, message);
        }
        let position = self.extent_of_counters(subscript)?;
        self.check_pick(&position, length, label, subscript.place)?;
        Ok((position, Form::clone(entry)))
    }

    /// A part of a position or a worker that stands for an index or a tensor.
    pub(super) fn unknown_when_built<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        match &expr.kind {
            ExprKind::Name(name) => {
                let is_known = self.is_counter(name)
                    || self.dimension(&name.text).is_some()
                    || looks_like_const(name);
                (!is_known).then_some(expr)
            }
            ExprKind::Subscripted(..) | ExprKind::Field(..) | ExprKind::Rest => Some(expr),
            _ => expr
                .children()
                .into_iter()
                .find_map(|child| self.unknown_when_built(child)),
        }
    }

    /// The place of a `struct` among the items.
    pub(super) fn find_record(&mut self, name: &Path) -> Result<usize> {
        self.block.record(&name.text).ok_or_else(|| {
            if self.block.functions.contains_key(&*name.text) {
                return self.errors.report(name.place, format!("`{name}` is a function, not a record"));
            }
            let mut help = did_you_mean(&name.text, self.block.records.keys().copied());
            if help.is_empty() {
                help = "\na `struct` of another block needs a `use` inside this one, and a tensor's type is written as in `f32[N, 3]`".into();
            }
            self.errors.report(name.place, format!("cannot find record `{name}` in this block{help}"))
        })
    }
}

/// The path of the first optional field whose flags differ in two like forms, with both flags.
fn other_presence<'f>(a: &'f Form, b: &'f Form) -> Option<(String, [&'f Extent; 2])> {
    match (a, b) {
        (Form::Optional(x, _), Form::Optional(y, _)) if x.equals(y) == Some(false) => {
            Some((String::new(), [x, y]))
        }
        (Form::Optional(_, a), Form::Optional(_, b)) => other_presence(a, b),
        (Form::Array(_, a), Form::Array(_, b)) => {
            other_presence(a, b).map(|(path, flags)| (format!("[_]{path}"), flags))
        }
        (Form::Record(_, a), Form::Record(_, b)) => a.iter().zip(b.iter()).find_map(|(a, b)| {
            let (path, flags) = other_presence(&a.form, &b.form)?;
            Some((format!(".{}{path}", a.name), flags))
        }),
        _ => None,
    }
}

pub(super) fn no_member(record: &str, members: &[Member], name: &Name) -> String {
    let names = || members.iter().map(|member| &*member.name);
    let mut help = did_you_mean(&name.text, names());
    if help.is_empty() {
        help = format!("\nit has {}", listed(names()));
    }
    format!("`{record}` has no field `{name}`{help}")
}

/// The path to the first part in which two forms that don't pair up differ, and what each has there.
fn first_difference<'f>(a: &'f Form, b: &'f Form) -> (String, [&'f Form; 2]) {
    let (step, a, b) = match (a, b) {
        (Form::Record(own, a), Form::Record(other, b)) if own == other => {
            let mut pairs = a.iter().zip(b.iter());
            let differing = pairs.find(|(a, b)| paired_lengths(&a.form, &b.form).is_none());
            let (a, b) = differing.expect("the records differ");
            (format!(".{}", a.name), &a.form, &b.form)
        }
        (Form::Array(_, a), Form::Array(_, b)) => ("[_]".to_owned(), &**a, &**b),
        (Form::Optional(_, a), Form::Optional(_, b)) => (String::new(), &**a, &**b),
        _ => return (String::new(), [a, b]),
    };
    let (path, parts) = first_difference(a, b);
    (step + &path, parts)
}

fn kind_of(form: &Form) -> String {
    match form {
        Form::Tensor => "a tensor".to_owned(),
        Form::Record(name, _) => format!("the record {name}"),
        Form::Leaves(param) => format!("the record {}", param.name),
        Form::Array(..) => "an array".to_owned(),
        Form::Optional(..) => "an optional field".to_owned(),
    }
}
