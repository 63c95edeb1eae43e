//! Both ends of a call: matching arguments to the item's parameters, and calling another item.

use eingraph_ir::table::{Form, Parameter, Row, Step};
use eingraph_ir::{
    Conditions, DType, Extent, Op, Operand, RuleError, Signature, Symbol, Type, solve,
};

use super::{Column, Layout, Replay, Site, Tensors, operand};
use crate::error::{Error, Result};
use crate::expansion::cache::Functions;

impl<'a> Replay<'a> {
    /// Gives each dimension its value, and the parameters their arguments if there are any.
    pub(super) fn bind(&mut self) -> Result<Layout> {
        let (table, site) = (self.table, self.site);
        let layout = self.count_entries()?;
        let Some(arguments) = &site.arguments else {
            let fresh = |symbol: &'a Symbol| (symbol, crate::Extent::dimension(&symbol.name).0);
            self.symbols.extend(table.dimensions.iter().map(fresh));
            return Ok(layout);
        };
        let mut conditions = Conditions::default();
        let sized = table
            .parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Size(symbol) => Some(symbol),
                Parameter::Value(..) => None,
            });
        for (symbol, size) in sized.zip(&site.sizes) {
            let counted = self.value(symbol).unwrap_or_else(|| size.clone());
            let mistake = |fault: String| {
                RuleError::new(format!(
                    "`{}` of `{}` is given as {size}, {fault}",
                    symbol.name, table.name
                ))
            };
            conditions
                .at_most(&Extent::ZERO, size, || {
                    mistake("which is not a length".into())
                })
                .map_err(Error::rule)?;
            conditions
                .equal(&counted, size, || {
                    mistake(format!("but the arrays make it {counted}"))
                })
                .map_err(Error::rule)?;
            self.symbols.push((symbol, counted));
        }

        let ids = arguments
            .iter()
            .map(|argument| self.graph.read().id_of(argument));
        self.returned = layout.columns(&ids.collect::<Result<Vec<_>>>()?);
        let (mut declared, mut given) = (Vec::new(), Vec::new());
        for (position, column) in self.returned.iter().enumerate() {
            let (copies, Step::Apply(Op::Input(ty))) =
                (self.copies(position)?, &table.rows[position].step)
            else {
                unreachable!("a table starts with its parameters");
            };
            declared.extend((0..column.len()).map(|copy| (copies.name(copy, ""), self.ty(ty))));
            given.extend(self.handles(column));
        }
        let parameters: Vec<_> = declared
            .iter()
            .map(|(name, ty)| Operand { name, ty })
            .collect();
        let signature = Signature {
            name: &table.name,
            elems: &[],
            dimensions: &table.dimensions,
            parameters: &parameters,
        };
        let given: Vec<_> = given.iter().map(operand).collect();
        let instance = signature
            .instantiate(&given, &mut conditions)
            .map_err(Error::rule)?;
        let solved = table
            .dimensions
            .iter()
            .filter_map(|symbol| Some((symbol, instance.dimensions.value(symbol)?)));
        self.symbols.extend(solved);
        self.conditions = conditions.take();
        Ok(layout)
    }

    /// Finds the dimensions that count the entries of arrays, and checks every length.
    fn count_entries(&mut self) -> Result<Layout> {
        let table = self.table;
        let Some(found) = &self.site.lengths else {
            return parameters(&table.parameters, &mut |declared| self.length(declared));
        };
        let mut pairs = Vec::new();
        let given = parameters(&table.parameters, &mut |declared| {
            let length = found[pairs.len()];
            pairs.push((self.extent(declared), Extent::from(length)));
            Ok(length)
        })?;
        let equations: Vec<_> = pairs
            .iter()
            .map(|(declared, length)| (declared, length))
            .collect();
        let solution = solve(&equations, &|symbol| table.passed.contains(symbol));
        // Inside an empty array there is nothing to count.
        let solved = table
            .passed
            .iter()
            .map(|symbol| (symbol, solution.value(symbol).unwrap_or(Extent::ZERO)));
        self.symbols.extend(solved);
        let declared =
            parameters(&table.parameters, &mut |declared| self.length(declared))?.lengths;
        declared.check(found).map(|()| given)
    }

    pub(super) fn call_on_inputs(&mut self) -> Result<(Site, Tensors)> {
        let (layout, mut inputs) = (self.bind()?, Tensors::new(Vec::new()));
        self.choose_versions();
        self.rows_until(layout.width())?;
        self.add_inputs(&mut inputs)?;
        let size = |parameter: &Parameter| match parameter {
            Parameter::Size(symbol) => self.value(symbol),
            Parameter::Value(..) => None,
        };
        let site = Site {
            arguments: Some(self.handles(&layout.leaves(&Vec::from_iter(&self.nodes)))),
            sizes: self.table.parameters.iter().filter_map(size).collect(),
            lengths: Some(layout.lengths.values),
            ..Site::instance(self.graph, &[])
        };
        Ok((site, inputs))
    }

    /// Lists the inputs of an instance in the order of the parameters.
    pub(super) fn add_inputs(&self, built: &mut Tensors) -> Result<()> {
        let mut rows = self.nodes.iter();
        for parameter in &self.table.parameters {
            let nodes = match parameter {
                Parameter::Value(_, form) => {
                    let columns: Vec<_> = rows.by_ref().take(form.width()).collect();
                    self.layout(std::slice::from_ref(form))?.leaves(&columns)
                }
                Parameter::Size(symbol) => {
                    let ty = Type::new(
                        DType::Bool,
                        vec![self.extent(&symbol.clone().into()), Extent::ZERO],
                    );
                    built.sizes.push(built.inputs.len());
                    vec![self.build(&symbol.name, |builder| builder.apply(Op::Input(ty), &[]))?]
                }
            };
            built.inputs.extend(self.handles(&nodes));
        }
        Ok(())
    }

    /// The callee's nodes are named `owner/…`, so that none takes a name that the source uses.
    pub(super) fn call(
        &self,
        slot: usize,
        row: &Row,
        owner: &str,
        arguments: &[Form],
        sizes: &[Extent],
        results: &[Form],
    ) -> Result<Vec<Column>> {
        // Calls nest deeply, so all that takes stack is in other functions.
        let site = self.site_of_call(row, arguments, sizes)?;
        let _scope = self
            .graph
            .open_name_scope(&format!("{}{owner}/", self.prefix))?;
        let built = Functions::of(self.graph).call(self.definition.calls[slot], &site);
        built.and_then(|built| self.columns_of_call(built, results))
    }

    fn site_of_call(&self, row: &Row, arguments: &[Form], sizes: &[Extent]) -> Result<Box<Site>> {
        let layout = self.layout(arguments)?;
        Ok(Box::new(Site {
            graph: self.graph.clone(),
            arguments: Some(self.handles(&layout.leaves(&self.columns(&row.inputs)))),
            sizes: sizes.iter().map(|size| self.extent(size)).collect(),
            lengths: Some(layout.lengths.values),
            passed: Vec::new(),
            caller: None,
        }))
    }

    fn columns_of_call(&self, built: Tensors, results: &[Form]) -> Result<Vec<Column>> {
        let ids = built.outputs.map(|output| self.graph.read().id_of(&output));
        let (ids, layout) = (ids.collect::<Result<Vec<_>>>()?, self.layout(results)?);
        let declared = &layout.lengths;
        declared.check(&built.lengths.results.values)?;
        Ok(layout.columns(&ids))
    }
}

fn parameters(
    parameters: &[Parameter],
    length: &mut dyn FnMut(&Extent) -> Result<usize>,
) -> Result<Layout> {
    let mut layout = Layout::default();
    for parameter in parameters {
        if let Parameter::Value(name, form) = parameter {
            layout.add(name, form, length)?;
        }
    }
    Ok(layout)
}
