//! Both ends of a call: matching arguments to the item's parameters, and calling another item.

use eingraph_ir::table::{Call, Form, Parameter, Row};
use eingraph_ir::{
    Conditions, DType, Extent, Op, Operand, RuleError, Signature, Symbol, Type, solve,
};

use super::{Built, Column, Layout, Replay, Site, Tensors, operand};
use crate::error::{Error, Result};
use crate::expansion::cache::Functions;

impl<'a> Replay<'a> {
    /// Gives each dimension its value, and the parameters their arguments if there are any.
    pub(super) fn bind(&mut self) -> Result<Layout> {
        let (table, site) = (self.table, self.site);
        let counts = site.records.iter().map(|record| record.keys.len().into());
        (self.symbols).extend(table.records.iter().map(|param| &param.symbol).zip(counts));
        let layout = self.count_entries()?;
        self.bind_generics(&layout)?;
        let Some(arguments) = &site.arguments else {
            let fresh = |symbol: &'a Symbol| (symbol, crate::Extent::dimension(&symbol.name).0);
            let named = table.dimensions.iter().filter(|symbol| !symbol.is_rest());
            self.symbols.extend(named.map(fresh));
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
            let (copies, ty) = (self.copies(position)?, self.declared(position));
            let named = |copy| (copies.name(copy, ""), self.ty_of_copy(ty, copy));
            declared.extend((0..column.len()).map(named));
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
            return self.parameters(&mut |declared| self.length(declared));
        };
        let mut pairs = Vec::new();
        let given = self.parameters(&mut |declared| {
            let length = found.get(pairs.len()).copied().unwrap_or(0);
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
        let declared = self.parameters(&mut |declared| self.length(declared))?;
        declared.lengths().check(found).map(|()| given)
    }

    fn parameters(&self, length: &mut dyn FnMut(&Extent) -> Result<usize>) -> Result<Layout> {
        let mut layout = Layout::default();
        for parameter in &self.table.parameters {
            if let Parameter::Value(name, form) = parameter {
                layout.add(name, form, self.records(), length)?;
            }
        }
        Ok(layout)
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
            lengths: Some(layout.lengths().values.clone()),
            records: self.site.records.clone(),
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

    /// The columns of the call at row `position`, with those of each of its copies in turn. The
    /// callee's nodes are named `owner/…`, so that none takes a name that the source uses.
    pub(super) fn call(&self, position: usize, call: &Call) -> Result<Vec<Column>> {
        // Calls nest deeply, so all that takes stack is in other functions.
        let (row, owner) = (&self.table.rows[position], self.owners[position]);
        let _scope = (self.graph).open_name_scope(&format!("{}{owner}/", self.prefix))?;
        let mut columns = vec![Vec::new(); call.results.iter().map(Form::width).sum()];
        for copy in 0..self.count_of(position)? {
            if let Some(site) = self.site_of_call(row, call, copy, &mut columns)? {
                let built = Functions::of(self.graph).call(self.definition.calls[call.slot], &site);
                self.add_results(built, call, &mut columns)?;
            }
        }
        Ok(columns)
    }

    fn count_of(&self, position: usize) -> Result<usize> {
        self.copies(position).map(|copies| copies.count)
    }

    /// For a copy that is passed over there is none, and this adds its results to `columns`.
    fn site_of_call(
        &self,
        row: &Row,
        call: &Call,
        copy: usize,
        columns: &mut [Column],
    ) -> Result<Option<Box<Site>>> {
        let (layout, inputs) = (self.layout(&call.arguments)?, self.columns(&row.inputs));
        let leaves = match row.each.is_empty() {
            true => layout.leaves(&inputs),
            false => inputs.iter().map(|all| all[copy % all.len()]).collect(),
        };
        let arguments = self.handles(&leaves);
        let is_discrete = |position: usize| arguments[position].entry().node.ty.is_discrete();
        if call.passes_over.is_some_and(is_discrete) {
            (columns.iter_mut().zip(leaves)).for_each(|(column, leaf)| column.push(leaf));
            return Ok(None);
        }
        let mut site = Box::new(Site::instance(self.graph, &[]));
        site.arguments = Some(arguments);
        site.lengths = Some(layout.lengths().values.clone());
        for size in &call.sizes {
            (site.sizes).push(size.substitute(&|symbol| self.value_in_copy(symbol, copy)));
        }
        for elem in &call.elems {
            (site.elems).push(crate::DType::from_ir(self.dtype_of_copy(elem, copy)));
        }
        for form in &call.records {
            let mut own = Layout::default();
            own.add("", form, self.records(), &mut |length| self.length(length))?;
            site.records.push(own.record);
        }
        Ok(Some(site))
    }

    fn add_results(&self, built: Built, call: &Call, columns: &mut [Column]) -> Result<()> {
        let built = built?;
        let ids = built.outputs.map(|output| self.graph.read().id_of(&output));
        let (ids, layout) = (
            ids.collect::<Result<Vec<_>>>()?,
            self.layout(&call.results)?,
        );
        layout.lengths().check(&built.lengths.results.values)?;
        for (&column, leaf) in layout.order().iter().zip(ids) {
            columns[column].push(leaf);
        }
        Ok(())
    }
}
