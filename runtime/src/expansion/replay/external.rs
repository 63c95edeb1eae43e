//! The one operation of an `extern fn`. Its operands are as [`views`](crate::expansion::views) reads them.

use eingraph_ir::table::{Parameter, Step};
use eingraph_ir::{DType, NodeId, Op, Type, Values};

use super::{Column, Replay};
use crate::error::{Error, Result};

impl Replay<'_> {
    /// Adds the call of the kernel, and gives the columns of its results.
    pub(super) fn external(&self) -> Result<Vec<Column>> {
        let (table, elem) = (self.table, DType::I64.into());
        let (mut operands, mut lengths, mut rows) = (Vec::new(), Vec::new(), self.nodes.iter());
        for parameter in &table.parameters {
            match parameter {
                Parameter::Value(_, form) => {
                    let layout = self.layout(std::slice::from_ref(form))?;
                    operands
                        .extend(layout.leaves(&Vec::from_iter(rows.by_ref().take(form.width()))));
                    lengths.extend_from_slice(&layout.lengths().values);
                }
                Parameter::Size(symbol) => {
                    let (elem, extent) = (Clone::clone(&elem), self.extent(&symbol.clone().into()));
                    let size = Op::Size { elem, extent };
                    operands.push(self.build(&symbol.name, |builder| builder.apply(size, &[]))?);
                }
            }
        }
        let results = self.layout(&table.results)?;
        lengths.extend(&results.lengths().values);
        if !lengths.is_empty() {
            let constant = Op::Constant {
                shape: vec![lengths.len()],
                values: Values::I64(lengths.iter().map(|&length| length as i64).collect()),
            };
            operands.insert(0, self.build("lengths", |b| b.apply(constant, &[]))?);
        }

        let declared = |&column: &usize| match &table.rows[table.outputs[column].0].step {
            Step::Result { ty, .. } => self.ty(ty),
            _ => unreachable!("an `extern fn` returns the results of its kernel"),
        };
        let types = results.order().iter().map(declared).collect();
        Ok(results.columns(&self.kernel(&operands, types)?))
    }

    fn kernel(&self, operands: &[NodeId], results: Vec<Type>) -> Result<Vec<NodeId>> {
        let kernel = self.definition.kernel.expect("an `extern fn` has one");
        let kernel = kernel(self.definition.elems);
        self.graph.extend(|draft| {
            let mut builder = draft.builder();
            let parameters = operands.iter().map(|&x| builder.ty(x).clone()).collect();
            let results = builder.apply_all(kernel.op(parameters, results), operands);
            let results = results.map_err(Error::rule)?;
            if let Some(first) = results.first() {
                let call = NodeId(first.0 - 1);
                draft.name_exactly(call, format!("{}{}", self.prefix, self.table.name));
            }
            Ok(results)
        })
    }
}
