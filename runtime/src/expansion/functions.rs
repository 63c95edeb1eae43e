//! Adds an item to a graph: by replaying its table, or from the template of an earlier call.
//!
//! A function's first call is replayed in place, since most have no other. The second is traced in
//! a graph of its own, and gives the template for all that follow. A function with `#[grad]` or
//! `#[recompute]` must be one call node, and so is traced at once.

use std::sync::Arc;

use eingraph_ir::table::{Form, Parameter, Table};
use eingraph_ir::{Body, Callee, Derivative, Extent};

use super::cache::{Functions, Key, Known, Traced};
use super::definition::{Definition, Gradient, Rule};
use super::depth::{Level, is_outermost};
use super::layout::{Layout, Records};
use super::replay::{check_arguments, inputs_of, replay};
use super::site::{Built, Site, Tensors};
use crate::element::DType;
use crate::error::Result;
use crate::graph::{AnyTensor, Graph, OpenScope, Template};

/// The highest derivative through rules that call functions with rules, such as their own.
const MAX_ORDER: usize = 8;

impl Site {
    /// Adds the item's nodes, or none if it fails. Those of a call are named `callee/…`.
    pub fn replay(&self, definition: &Definition<'_>) -> Built {
        // Calls nest deeply, so all that takes stack is in other functions.
        self.graph.atomically(None, || {
            let functions = Functions::of(&self.graph);
            let mark = is_outermost().then(|| functions.begin());
            let first = self.graph.read().entries().len();
            let call = Call {
                site: self,
                definition,
                functions: &functions,
            };
            let built = match &self.arguments {
                Some(arguments) => call.on(arguments),
                None => call.instance(),
            };
            match (&built, mark) {
                (Ok(_), _) => functions.returned(self, first),
                (Err(_), Some(mark)) => functions.undo(mark),
                (Err(_), None) => {}
            }
            built
        })
    }
}

struct Call<'a> {
    site: &'a Site,
    definition: &'a Definition<'a>,
    functions: &'a Functions,
}

impl Call<'_> {
    fn is_plain(&self) -> bool {
        matches!(self.definition.gradient, Gradient::OfBody)
    }

    fn table(&self) -> Box<Table> {
        let table = Table::decode(self.definition.table);
        Box::new(table.expect("the macro is of the runtime's version"))
    }

    fn replay(&self, site: &Site, table: &Table) -> Built {
        let _open = self.open(site, &table.name)?;
        // The graph is the default meanwhile, so that a callee without arguments adds its nodes there.
        (site.graph).as_default(|| replay(site, self.definition, table))
    }

    fn open(&self, site: &Site, name: &str) -> Result<(Option<OpenScope>, Level)> {
        let level = Level::open(name)?;
        self.functions.spend(1, name)?;
        let scope = (site.arguments.as_ref()).map(|_| site.graph.open_name_scope(name));
        Ok((scope.transpose()?, level))
    }

    /// An item with inputs of its own.
    fn instance(&self) -> Built {
        let table = self.table();
        if self.is_plain() {
            return self.replay(self.site, &table);
        }
        let (call, inputs) = inputs_of(self.site, self.definition, &table)?;
        let mut built = call.replay(self.definition)?;
        (built.inputs, built.sizes) = (inputs.inputs, inputs.sizes);
        Ok(built)
    }

    fn on(&self, arguments: &[AnyTensor]) -> Built {
        let key = self.functions.key(self.definition, self.site, arguments);
        match self.functions.get(&key) {
            Some(Known::Traced(traced)) => self.splice(&traced, arguments),
            None | Some(Known::Unshared) if self.is_plain() => self.in_place(key),
            _ => self.traced(key, arguments),
        }
    }

    fn in_place(&self, key: Box<Key>) -> Built {
        let rust_calls = self.functions.rust_calls();
        self.replay(self.site, &self.table()).inspect(|_| {
            // Plain Rust may add a variable or choose other nodes each time.
            let known = match self.functions.rust_calls() == rust_calls {
                true => Known::Called,
                false => Known::Unshared,
            };
            self.functions.set(key, known);
        })
    }

    fn traced(&self, key: Box<Key>, arguments: &[AnyTensor]) -> Built {
        let (table, rust_calls) = (self.table(), self.functions.rust_calls());
        // A mistake in the arguments is worded best in their own names.
        let explained = |error| check_arguments(self.site, self.definition, &table).and(Err(error));
        let traced = self.trace(&table, arguments).or_else(explained)?;
        if self.functions.rust_calls() == rust_calls {
            self.functions.set(key, Known::Traced(Arc::clone(&traced)));
        }
        self.splice(&traced, arguments)
    }

    fn splice(&self, traced: &Traced, arguments: &[AnyTensor]) -> Built {
        let graph = &self.site.graph;
        let results =
            graph.name_scope(&traced.name, || traced.template.splice(graph, arguments))?;
        let mut built = Tensors::new(results);
        built.lengths.clone_from(&traced.lengths);
        Ok(built)
    }

    fn trace(&self, table: &Table, arguments: &[AnyTensor]) -> Result<Arc<Traced>> {
        let (site, _place) = self.in_scratch(table, arguments)?;
        (self.replay(&site, table))
            .and_then(|built| self.finish(table, &site.graph, arguments.len(), built))
    }

    /// The same call on the inputs of a new graph.
    fn in_scratch(&self, table: &Table, arguments: &[AnyTensor]) -> Result<(Box<Site>, OpenScope)> {
        let parameters = self.parameters(table)?.into_iter();
        let names = parameters.flat_map(|part| part.record.keys);
        let types = arguments.iter().map(|x| x.entry().node.ty.clone());
        let (graph, inputs, place) = self.site.graph.scratch(names.zip(types).collect())?;
        self.functions.lend(&graph, self.functions.order);
        Ok((self.site.elsewhere(&graph, inputs), place))
    }

    fn finish(
        &self,
        table: &Table,
        graph: &Graph,
        inputs: usize,
        built: Tensors,
    ) -> Result<Arc<Traced>> {
        let (name, place) = (&table.name, self.site.graph.place());
        let template = Template::new(graph, inputs, built.outputs.as_slice())?;
        self.functions.spend(template.weight(), name)?;
        let template = match &self.definition.gradient {
            Gradient::OfBody => template.outlined(name)?,
            gradient => {
                let body = template.body(name, place)?;
                let derivative = match gradient {
                    Gradient::Rule(rule) => {
                        let mut forms = table.results.iter().map(|form| ("y", form));
                        let lengths = &built.lengths.results.values;
                        let results = Layout::each(&mut forms, Records(&[], &[]), lengths)?;
                        self.derivative(rule, table, &body, &results)?
                    }
                    _ => Derivative::Recompute,
                };
                let callee = Callee {
                    name: Arc::clone(name),
                    body,
                    derivative,
                };
                template.into_call(callee, place)?
            }
        };
        Ok(Arc::new(Traced {
            name: Arc::clone(name),
            template,
            lengths: built.lengths,
        }))
    }

    /// The leaves of each parameter that is no `usize`.
    fn parameters(&self, table: &Table) -> Result<Vec<Layout>> {
        Layout::each(
            &mut table.parameters.iter().filter_map(value),
            Records(&table.records, &self.site.records),
            self.site.lengths.as_deref().unwrap_or_default(),
        )
    }

    /// A rule may call its own function, so rules are unrolled. Only a higher derivative needs those
    /// inside the first, and so it is for that to fail if they end or cannot be built.
    fn derivative(
        &self,
        rule: &Rule<'_>,
        table: &Table,
        body: &Body,
        results: &[Layout],
    ) -> Result<Derivative> {
        let traced = || {
            self.rule(rule, table, body, results)
                .map(Derivative::Custom)
        };
        match self.functions.order {
            0 => traced(),
            1..MAX_ORDER => Ok(traced().unwrap_or(Derivative::Unknown)),
            _ => Ok(Derivative::Unknown),
        }
    }

    /// The body of a rule. In a block it takes and gives whole records, with zeros for their integers.
    fn rule(
        &self,
        rule: &Rule<'_>,
        table: &Table,
        body: &Body,
        results: &[Layout],
    ) -> Result<Arc<Body>> {
        let (parameters, types) = (self.parameters(table)?, body.rule_inputs());
        let values = parameters.iter().chain(results);
        let names = values
            .clone()
            .flat_map(|part| part.record.keys.iter().cloned());
        let names = names.chain(std::iter::repeat("dy".into()));
        let (graph, inputs, _place) = self.site.graph.scratch(names.zip(types).collect())?;
        self.functions.lend(&graph, self.functions.order + 1);

        let (x, rest) = inputs.split_at(body.inputs());
        let (y, dy) = rest.split_at(body.results().len());
        let mut arguments = match rule.is_outside {
            true => self.with_sizes(&graph, table, x)?,
            false => x.to_vec(),
        };
        arguments.extend_from_slice(y);
        let mut dy = dy.iter();
        for y in chosen(y, results, rule.results) {
            arguments.push(match y.entry().node.ty.is_continuous() {
                true => dy.next().expect("each such result has one").clone(),
                false => graph.zeros(y.dtype(), y.shape())?,
            });
        }
        let with_gradients = results.iter().zip(rule.results).filter(|(_, has)| **has);
        let parts = values.chain(with_gradients.map(|(part, _)| part));
        let mut site = self.site.elsewhere(&graph, arguments);
        site.lengths = Some(
            parts
                .flat_map(|part| part.lengths().values.clone())
                .collect(),
        );

        let _level = Level::open(&table.name)?;
        let scope = format!("{}_gradient", table.name);
        let build = || graph.name_scope(&scope, || self.functions.call(rule.build, &site));
        let gradients = graph.as_default(build)?.outputs;
        let wanted = chosen(x, &parameters, rule.parameters).zip(gradients);
        let wanted = wanted.filter(|(x, _)| x.entry().node.ty.is_continuous());
        let gradients = Vec::from_iter(wanted.map(|(_, gradient)| gradient));
        let template = Template::new(&graph, inputs.len(), &gradients)?;
        self.functions.spend(template.weight(), &table.name)?;
        template.body(&scope, graph.place())
    }

    /// Arguments that are all tensors, with an `i64[]` in the place of each `usize`.
    fn with_sizes(
        &self,
        graph: &Graph,
        table: &Table,
        tensors: &[AnyTensor],
    ) -> Result<Vec<AnyTensor>> {
        let (mut tensors, mut sizes) = (tensors.iter(), self.site.sizes.iter());
        let size = |size: &Extent| graph.size(DType::I64, crate::Extent(size.clone()));
        let arguments = table
            .parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Value(..) => tensors.next().cloned().map(Ok),
                Parameter::Size(_) => sizes.next().map(size),
            });
        arguments.collect()
    }
}

fn value(parameter: &Parameter) -> Option<(&str, &Form)> {
    match parameter {
        Parameter::Value(name, form) => Some((name, form)),
        Parameter::Size(_) => None,
    }
}

/// Those of the `leaves` that are in the chosen `parts`.
fn chosen<'a>(
    leaves: &'a [AnyTensor],
    parts: &'a [Layout],
    is_chosen: &'a [bool],
) -> impl Iterator<Item = &'a AnyTensor> {
    let each = parts.iter().zip(is_chosen);
    let each = each.flat_map(|(part, &is_chosen)| part.order().iter().map(move |_| is_chosen));
    (leaves.iter().zip(each)).filter_map(|(leaf, is_chosen)| is_chosen.then_some(leaf))
}
