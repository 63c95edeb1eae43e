//! The body of a `fn`, and the statements that it shares with a `graph`.

use eingraph_ir::table::{self, Form, Step, Table};
use eingraph_ir::{Conditions, NodeId, Op, Type};

use super::locals::Kind;
use super::numbers::Needs;
use super::stated::Stated;
use super::tree::{Tree, TreeType, Wants, columns};
use super::unit::{Interface, Port, Unit};
use super::value::Want;
use super::{Checker, names};
use crate::ast::{Annotation, Expr, ExprKind, ItemKind, Let, Name, Parameter, Pattern, Statement};
use crate::errors::{Reported, Result, all};
use crate::print::counted;

impl<'a> Checker<'a, '_> {
    /// Checks the body of the item at `position`.
    pub(super) fn unit(mut self, position: usize) -> Unit<'a> {
        let (item, header) = (self.item, self.block.headers[position].clone());
        let mut interface = header.signature.map(|mut signature| match item.kind {
            ItemKind::Struct(_) => Interface::Struct(signature.results.remove(0)),
            _ => Interface::Fn(signature),
        });
        let (mut ports, mut outputs, mistakes) = (Vec::new(), Vec::new(), self.errors.list.len());
        // The signature is emitted, with its consts, even if the body cannot be checked.
        if interface.is_ok() {
            self.links.consts.clone_from(&header.links.consts);
        }
        // A parameter that failed to parse would be missed wherever it is used.
        let parameters = all(header.parameters);
        if let (Ok(generics), Ok(parameters), Ok(body)) = (header.generics, parameters, &item.body)
        {
            (self.generics, self.links) = (generics, header.links);
            self.store.records.clone_from(&self.generics.records);
            match &item.kind {
                ItemKind::Fn { result, .. } => {
                    if let Ok(Interface::Fn(signature)) = &interface {
                        self.rule(signature);
                    }
                    ports.extend(
                        parameters
                            .into_iter()
                            .filter_map(|(parameter, port)| self.parameter(parameter, port)),
                    );
                    let results = match &item.kernel {
                        Some(path) => self.external(path, header.results),
                        None => self.function(body, result.as_ref().ok(), header.results),
                    };
                    outputs = results.unwrap_or_default();
                    self.refuse_places_in_call();
                }
                ItemKind::Graph => {
                    interface = self.graph(body).map(|fields| {
                        let (fields, trees) = fields.into_iter().unzip();
                        outputs = trees;
                        Interface::Graph(fields)
                    });
                }
                ItemKind::Struct(_) => {
                    if let Ok(Interface::Struct(ty)) = &interface {
                        let is_whole = header.uninitialised.is_none();
                        let body = self.initialiser(self.block.seed, ty, is_whole);
                        (ports, outputs) = body.unwrap_or_default();
                    }
                }
            }
        }
        let results = outputs.iter().map(|tree| tree.form.clone()).collect();
        let outputs: Vec<_> = outputs.into_iter().flat_map(|tree| tree.columns).collect();
        let is_fn = matches!(item.kind, ItemKind::Fn { .. });
        if self.errors.list.len() == mistakes {
            self.refuse_undecided_rounding(if is_fn { &outputs } else { &[] });
        }
        self.find_what_consts_meet(&outputs);
        let fields = match interface {
            Ok(Interface::Graph(_)) => &outputs[..],
            _ => &[],
        };
        names::distinguish(&mut self.store.rows, fields);
        let mut conditions = Conditions::default();
        // In the order of the source, so that a caller is told of the first mistake and not of its effects.
        let rows = self.store.rows.iter().enumerate();
        let own = rows.flat_map(|(row, own)| own.conditions.iter().map(move |x| (row, x)));
        let inherited = self.inherited.iter().map(|(row, x)| (*row, x));
        let mut undecided = Vec::from_iter(inherited.chain(own));
        undecided.sort_by_key(|&(row, _)| row);
        for (_, condition) in undecided {
            conditions.defer(condition.clone());
        }
        let demand = self.demand();
        let header = &mut self.block.headers[position];
        header.demand = demand;
        header.conditions = conditions.take();
        header.has_places = self.places.count() > 0;
        header
            .links
            .consts
            .extend(self.links.consts.iter().cloned());
        Unit {
            item,
            interface,
            flags: (self.generics.defaults.into_iter())
                .filter(|(symbol, _)| self.generics.flags.contains(symbol))
                .collect(),
            export: None,
            table: Table {
                name: item.name.text.as_str().into(),
                elems: self.generics.elems,
                records: self.generics.records,
                dimensions: self.generics.dimensions,
                passed: self.generics.passed,
                consts: self.links.consts.iter().cloned().collect(),
                parameters: ports,
                rows: self.store.rows,
                scopes: self.store.scopes,
                results,
                outputs,
            },
            links: self.links,
        }
    }

    fn parameter(
        &mut self,
        Parameter {
            name, is_mutable, ..
        }: &'a Parameter,
        port: Result<Port>,
    ) -> Option<table::Parameter> {
        let ty = match port {
            Ok(Port::Size(symbol)) => return Some(table::Parameter::Size(symbol)),
            Ok(Port::Value(ty)) => Ok(ty),
            Err(reported) => Err(reported),
        };
        self.input(
            name,
            if *is_mutable {
                Kind::Mutable
            } else {
                Kind::Parameter
            },
            ty.clone(),
        );
        Some(table::Parameter::Value(
            name.text.as_str().into(),
            ty.ok()?.form,
        ))
    }

    fn function(
        &mut self,
        body: &'a [Statement],
        written: Option<&Annotation>,
        results: Vec<Result<TreeType>>,
    ) -> Result<Vec<Tree>> {
        for statement in body {
            let Statement::Tail(expr) = statement else {
                self.pure(statement);
                continue;
            };
            let Some(written) = written else {
                return all(results).map(|_| Vec::new());
            };
            self.defining = None;
            self.flow.right_side = Some(expr);
            let stated = Stated {
                is_result: true,
                ..Stated::new(written, results)
            };
            return all(self.stated(expr, &stated, &format!("`{}` returns", self.item.name)));
        }
        let mut last = body.last();
        while let Some(Statement::On(on)) = last {
            last = on.body.last();
        }
        let last = match last {
            Some(Statement::Tail(_)) => return Err(Reported::ELSEWHERE),
            Some(Statement::Broken(_, reported)) => return Err(*reported),
            Some(Statement::Let(Let {
                pattern: Pattern::Name(name) | Pattern::Indexed(name, _),
                ..
            })) => Some(name),
            Some(Statement::Assignment(assignment)) => assignment.target.root(),
            _ => None,
        };
        let help = match last {
            Some(name) => format!("add `{name}` as its last line"),
            None => "end it with an expression that has no `;`".to_owned(),
        };
        let name = &self.item.name;
        self.errors.fail(
            name.span(),
            format!("the body of `{name}` has no result\nhelp: {help}"),
        )
    }

    /// A statement of a `fn`, a loop or an `if`. One that needs state is reported, and defines its names all the same.
    pub(super) fn pure(&mut self, statement: &'a Statement) {
        const PURE: &str = "a `fn` keeps no state, so take the value and return the new one";
        let is_graph = matches!(self.item.kind, ItemKind::Graph);
        let construct = self.flow.construct();
        let mut refuse = |span, keyword: &str, help: &str| {
            let message = match construct.filter(|_| is_graph) {
                Some([a, it]) => {
                    format!("`{keyword}` can't be in {a}\nhelp: move it out of the {it}")
                }
                None => format!("`{keyword}` belongs in a `graph`\nhelp: {help}"),
            };
            self.errors.report(span, message)
        };
        match statement {
            Statement::Let(binding) => {
                if let Some(first) = binding.prefix.visibility.clone().into_iter().next() {
                    refuse(first.span(), "pub let", "return the value instead");
                }
                self.binding(binding);
            }
            Statement::Assignment(assignment) => drop(self.assignment(assignment)),
            Statement::Loop(repeated) => self.repetition(repeated),
            Statement::If(expr) => drop(self.if_statement(expr)),
            Statement::Jump(jump) => drop(self.jump(*jump)),
            Statement::Assign(call) => drop(self.lone_assign(call)),
            Statement::On(on) if construct.is_none() => self.on(on, &mut Self::pure),
            Statement::On(on) => self.on(on, &mut Self::nested),
            Statement::Broken(names, reported) => {
                names
                    .iter()
                    .for_each(|name| _ = self.locals.add(name, Kind::Let, Err(*reported)));
            }
            Statement::Input(_, input) => {
                refuse(
                    input.name.span(),
                    "input",
                    "make this a parameter of the `fn`",
                );
                let ty = self.input_type(input);
                self.input(&input.name, Kind::Input, ty);
            }
            Statement::Var(Let { pattern, .. }) => {
                for name in pattern.names() {
                    self.locals
                        .add(name, Kind::Variable, Err(refuse(name.span(), "var", PURE)));
                }
            }
            Statement::UnsetVar(_, Parameter { name, .. }) => {
                self.locals
                    .add(name, Kind::Variable, Err(refuse(name.span(), "var", PURE)));
            }
            Statement::Dim(_, dims) => {
                let help = "put it in the angle brackets, and a parameter gives its value";
                refuse(dims[0].name.span(), "dim", help);
            }
            Statement::After(after) => {
                refuse(
                    after.keyword,
                    "after",
                    "put the call of this `fn` in an `after` block",
                );
                after.body.iter().for_each(|statement| self.pure(statement));
            }
            Statement::Tail(_) => {}
        }
    }

    /// Defines `name` as new inputs, and returns its position among the locals.
    pub(super) fn input(&mut self, name: &'a Name, kind: Kind, ty: Result<TreeType>) -> usize {
        let tree = ty.map(|ty| self.sources(name, &ty, |_, ty| (Op::Input(ty), Vec::new())));
        self.locals.add(name, kind, tree)
    }

    /// A row called `name` for each column of `ty`. `source` gives its op and inputs.
    pub(super) fn sources(
        &mut self,
        name: &Name,
        ty: &TreeType,
        source: impl Fn(usize, Type) -> (Op, Vec<NodeId>),
    ) -> Tree {
        let rows = columns(&ty.form)
            .into_iter()
            .zip(&ty.columns)
            .enumerate()
            .map(|(position, (column, ty))| {
                let (op, inputs) = source(position, ty.clone());
                let row = self
                    .store
                    .add_each(Step::Apply(op), inputs, ty.clone(), column.each);
                self.store.rows[row.0].name = Some(format!("{name}{}", column.key).into());
                row
            });
        Tree {
            form: ty.form.clone(),
            columns: rows.collect(),
            label: name.text.as_str().into(),
            place: name.span().into(),
        }
    }

    /// Checks a `let` and defines its names. Returns their positions among the locals.
    pub(super) fn binding(&mut self, binding: &'a Let) -> Vec<usize> {
        let names = binding.pattern.names();
        let stated = binding.annotation.as_ref().map(|a| self.annotation(a));
        let is_indexed = matches!(binding.pattern, Pattern::Indexed(..));
        self.flow.right_side = (!is_indexed).then_some(&binding.value);
        let (trees, stated) = match self.bound_values(binding, Kind::Let, stated.as_ref()) {
            Ok(trees) => (trees, stated),
            Err(reported) => (vec![Err(reported); names.len()], None),
        };
        let mut locals = Vec::new();
        for (position, (name, tree)) in names.iter().zip(trees).enumerate() {
            let is_mutable = binding.mutable[position];
            let tree = match (tree, &stated) {
                (tree, _) if name.text == "_" => tree,
                (Ok(tree), _) => self
                    .named(name, is_mutable, tree)
                    .inspect(|tree| self.note_renaming(binding, position, tree)),
                // The stated type lets the statements that follow be checked all the same.
                (Err(_), Some(stated)) => {
                    let ty = stated.types[position].clone();
                    ty.map(|ty| self.sources(name, &ty, |_, ty| (Op::Ensure(ty.shape), Vec::new())))
                }
                (Err(reported), None) => Err(reported),
            };
            locals.push(self.locals.add(
                name,
                if is_mutable { Kind::Mutable } else { Kind::Let },
                tree,
            ));
        }
        locals
    }

    fn named(&mut self, name: &'a Name, is_mutable: bool, tree: Tree) -> Result<Tree> {
        let was_open = self.store.rows[tree.columns[0].0].is_open();
        let tree = self.own_rows(&name.text, tree)?;
        if self.numbers.name(name, is_mutable, tree.columns[0]) {
            self.store.set_open(tree.columns[0], was_open);
        }
        Ok(tree)
    }

    /// Rows that no other name has claimed, so that each name has nodes to be found and fed by. They
    /// have their element types for good.
    pub(super) fn own_rows(&mut self, name: &str, mut tree: Tree) -> Result<Tree> {
        for (position, (value, column)) in tree
            .values()
            .into_iter()
            .zip(columns(&tree.form))
            .enumerate()
        {
            let row = &self.store.rows[value.node.0];
            let is_computed = matches!(
                row.step,
                Step::Apply(_) | Step::Const { .. } | Step::Random { .. }
            );
            if row.name.is_some() || !is_computed {
                let same = Op::Ensure(self.ty(&value).shape.clone());
                tree.columns[position] =
                    self.build(&[&value], value.place, |builder, x| builder.apply(same, x))?;
            }
            self.store.set_open(tree.columns[position], false);
            self.store.rows[tree.columns[position].0].name =
                Some(format!("{name}{}", column.key).into());
        }
        Ok(tree)
    }

    /// A value for each name of the pattern, unless the pattern itself is at fault.
    pub(super) fn bound_values(
        &mut self,
        binding: &'a Let,
        kind: Kind,
        stated: Option<&Stated>,
    ) -> Result<Vec<Result<Tree>>> {
        let (pattern, expr) = (&binding.pattern, &binding.value);
        let count = pattern.names().len();
        self.defining = pattern.names().first();
        if let Some(Stated { place, types, .. }) = stated
            && types.len() != count
        {
            let message = format!(
                "this `let` has {} but {}",
                counted(count, "name", "names"),
                counted(types.len(), "type", "types")
            );
            return self.errors.fail(*place, message);
        }
        let what = match pattern.names() {
            [name] => format!("`{name}` is declared as"),
            _ => "this `let` declares".to_owned(),
        };
        let kind = |position: usize| {
            if binding.mutable[position] {
                Kind::Mutable
            } else {
                kind
            }
        };
        Ok(match (pattern, stated) {
            (Pattern::Indexed(name, axes), None) => {
                vec![
                    self.indexed((name, kind(0)), axes, expr, None)
                        .map(Tree::from),
                ]
            }
            (Pattern::Indexed(name, axes), Some(Stated { types, place, .. })) => {
                let ty = types[0].clone()?;
                let Some(ty) = ty.tensor() else {
                    return self.errors.fail(
                        *place,
                        format!("index notation gives a tensor, but {what} {ty}"),
                    );
                };
                let value = self.indexed((name, kind(0)), axes, expr, Some(ty));
                vec![
                    value
                        .and_then(|value| self.conform(value, ty, &what))
                        .map(Tree::from),
                ]
            }
            (_, Some(stated)) => self.stated(expr, stated, &what),
            (Pattern::Tuple(names, span), None) => match &expr.kind {
                ExprKind::Tuple(parts) if parts.len() == count => names
                    .iter()
                    .zip(parts)
                    .enumerate()
                    .map(|(position, (name, part))| self.unstated(name, kind(position), part))
                    .collect(),
                _ => {
                    let values = self.tuple(expr, &[]);
                    self.exactly(values, count, (*span).into(), "this `let` names")?
                }
            },
            (Pattern::Name(name), None) => vec![self.unstated(name, kind(0), expr)],
        })
    }

    /// The value of a name that states no type.
    fn unstated(&mut self, name: &'a Name, kind: Kind, expr: &'a Expr) -> Result<Tree> {
        if self.form_of(expr) != Form::Tensor || expr.has_statements() {
            return self.tree(expr, &Wants::default());
        }
        self.scanned(expr, |checker| {
            let want = checker.unstated_want(name, kind, expr);
            checker.value(expr, &want).map(Tree::from)
        })
    }

    /// What a name that states no type asks of its scanned value.
    pub(super) fn unstated_want(&mut self, name: &Name, kind: Kind, expr: &Expr) -> Want {
        let key = std::ptr::from_ref(name);
        // An earlier pass over the item may have found the type of a `let mut`.
        if let Some(inferred) = self.block.inferred.get(&key) {
            return Want::elem(Some(inferred.clone()));
        }
        let needs = self.needs(expr).filter(|_| kind != Kind::Variable);
        self.numbers
            .defaulted
            .extend(needs.map(|needs| (key, needs)));
        match (kind, needs) {
            (Kind::Mutable, Some(Needs::Quotient)) => Needs::want(Some(Needs::Integer)),
            _ => Needs::want(needs),
        }
    }
}
