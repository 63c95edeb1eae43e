//! Getting and setting a session's variables outside a run.

use std::sync::Arc;

use eingraph_ir::sort_by_key;

use super::callable::Plans;
use super::{FedBy, Feeds, Fetch, Session};
use crate::compile::prune::Request;
use crate::error::{Error, Result};
use crate::graph::{Entry, Operations, References};
#[cfg(feature = "safetensors")]
use crate::value::Value;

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

    fn set_all(&self, mut variables: Vec<Arc<Entry>>, feeds: Feeds<'_>) -> Result<()> {
        if let Some(mistake) = feeds.mistake {
            return Err(*mistake);
        }
        let (open, fed) = (self.open()?, variables.clone());
        sort_by_key(&mut variables, |variable| variable.id);
        let key = || {
            [usize::MAX]
                .into_iter()
                .chain(fed.iter().map(|variable| variable.id.0))
        };
        let make = || {
            let request = Request {
                feeds: fed.iter().collect(),
                sets: variables.iter().zip(&variables).collect(),
                ..Request::default()
            };
            Ok((key().collect(), Plans::new(&self.graph, &request)?))
        };
        let plans = (open.plans).get_or_make(|other| other.iter().copied().eq(key()), make)?;
        let turn = open.state.own_turn(&open.engine.threads)?;
        open.set(&plans, &feeds.arrays, &turn, &open.engine.context())
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn files(&self) -> std::sync::MutexGuard<'_, super::history::History> {
        let files = self.files.lock();
        files.unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Zeros for a variable of this graph, if its home is not the master alone.
    #[cfg(feature = "safetensors")]
    pub(crate) fn blank_elsewhere(&self, variable: &Entry) -> Result<Option<Value>> {
        let engine = &self.open()?.engine;
        let home = Some(engine.home(variable))
            .filter(|home| *home != crate::cluster::sharding::Sharding::HOME);
        (home.map(|home| Value::blank(variable, &home, &engine.team))).transpose()
    }

    /// Gives variables of this graph new values, all at once.
    ///
    /// # Panics
    ///
    /// Unless each value that is all here is in C order and has its variable's type.
    #[cfg(feature = "safetensors")]
    pub(crate) fn store(&self, values: Vec<(Arc<Entry>, Value)>) -> Result<()> {
        let checked = values.into_iter().map(|(variable, value)| {
            let array = &value.array;
            assert!(array.dtype().to_ir() == variable.dtype() && array.is_in_c_order());
            assert!(!value.is_all_here() || *array.shape() == *variable.fixed_shape());
            (variable.id, Arc::new(value), super::state::Change::Given)
        });
        let (checked, open): (Vec<_>, _) = (checked.collect(), self.open()?);
        open.state
            .own_turn(&open.engine.threads)?
            .commit(&mut checked.into_iter());
        Ok(())
    }

    /// The values that variables of this graph have at one moment, without a copy.
    #[cfg(feature = "safetensors")]
    pub(crate) fn values(&self, variables: &[Arc<Entry>]) -> Result<Vec<Arc<Value>>> {
        let open = self.open()?;
        let (values, _) = open.snapshot(variables, &[], &open.engine.context())?;
        Ok(values.into_vec())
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
