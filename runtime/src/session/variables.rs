//! Getting and setting a session's variables outside a run.

use std::sync::Arc;

use super::state::{Change, Value};
use super::{FedBy, Feeds, Fetch, Session};
use crate::array::AnyArray;
use crate::error::{Error, Result};
use crate::graph::{Entry, Operations, References};

impl Session {
    /// A copy of a variable's value. Several variables, given as for a fetch, come from one state.
    ///
    /// # Errors
    ///
    /// If the session is closed, or a tensor is not a variable of its graph or has no value.
    pub fn get<F: Fetch>(&self, variables: F) -> Result<F::Output> {
        self.variables("get", &variables)?;
        self.run(variables, Feeds::new())
    }

    /// Gives a variable, or a record of them, a copy of `value`. Its initialiser will not run, and those of other
    /// variables that have yet to run will see this value.
    ///
    /// ```
    /// use eingraph::{DType, Dyn, Graph, Session};
    ///
    /// let graph = Graph::new();
    /// let w = graph.unset_variable("w", DType::F64, [2])?.typed::<f64, (Dyn,)>()?;
    /// let session = Session::new(&graph);
    /// assert!(session.get(&w).is_err());
    /// session.set(&w, &[1.0, 2.0])?;
    /// assert_eq!(session.get(&w)?, ndarray::array![1.0, 2.0]);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the session is closed, the tensor is not a variable of its graph, or `value` has another
    /// element type or shape.
    pub fn set<F, V: FedBy<F> + ?Sized>(&self, variable: &V, value: F) -> Result<()> {
        self.set_all(
            self.variables("set", &variable)?,
            Feeds::new().with(variable, value),
        )
    }

    fn set_all(&self, variables: Vec<Arc<Entry>>, feeds: Feeds<'_>) -> Result<()> {
        let tensors = variables.iter().map(|entry| self.graph.handle(entry.id));
        let copies = self.run(tensors.collect::<Vec<_>>(), feeds)?;
        self.store(variables.into_iter().zip(copies).collect())
    }

    /// Gives variables of this graph new values, all at once.
    ///
    /// # Panics
    ///
    /// Unless each array is in C order and has its variable's element type and shape.
    pub(crate) fn store(&self, values: Vec<(Arc<Entry>, AnyArray)>) -> Result<()> {
        let checked = values.into_iter().map(|(variable, array)| {
            assert!(array.dtype().to_ir() == variable.dtype() && array.is_in_c_order());
            assert_eq!(*array.shape(), *variable.fixed_shape());
            (variable.id, Value::new(array), Change::Given)
        });
        let (checked, open): (Vec<_>, _) = (checked.collect(), self.open()?);
        open.state
            .own_turn(&open.engine.threads)?
            .commit(&mut checked.into_iter());
        Ok(())
    }

    /// Shows `look` the values that variables of this graph have at one moment, without a copy.
    #[cfg(feature = "safetensors")]
    pub(crate) fn with_values<R>(
        &self,
        variables: &[Arc<Entry>],
        look: impl FnOnce(&[&AnyArray]) -> R,
    ) -> Result<R> {
        let open = self.open()?;
        let (values, _) = open.snapshot(variables, &[], &open.engine.context())?;
        let arrays: Vec<&AnyArray> = values.iter().map(|value| &value.array).collect();
        Ok(look(&arrays))
    }

    /// The nodes that `variables` refers to, which must be variables of an open session.
    pub(crate) fn variables(
        &self,
        method: &str,
        variables: &impl Operations,
    ) -> Result<Vec<Arc<Entry>>> {
        self.open()?;
        let mut references = References::new();
        variables.references(&mut references);
        let variable = |reference| {
            let tensor = self.graph.resolve(reference)?;
            match tensor.entry().is_variable() {
                true => Ok(Arc::clone(tensor.entry())),
                false => Err(Error::invalid(format!(
                    "`{method}` needs a variable, and `{}` is not one",
                    tensor.name()
                ))),
            }
        };
        references.into_iter().map(variable).collect()
    }
}
