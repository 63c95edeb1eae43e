//! The builder's variables and assigns. Their values live in sessions.

use eingraph_ir::{Op, Type};

use super::names::check_name;
use super::{AnyTensor, Graph};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::extent::{IntoShape, shape_of};

impl Graph {
    /// A variable with the type of `initial`, which a session computes when it first needs the
    /// variable's value.
    ///
    /// As an operand or a fetch, a variable is its value at the start of the run. See
    /// [`AnyTensor::assign`] and [`control_dependencies`](Self::control_dependencies).
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let w = graph.variable("w", &graph.ones(DType::F32, ())?)?.typed::<f32, ()>()?;
    /// let halve = w.assign((&w / 2.0)?)?;
    /// let session = Session::new(&graph);
    /// session.run(halve.done(), feeds![])?;
    /// assert_eq!(session.get(&w)?, 0.5);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `initial` is in another graph, has a dimension in its shape, or depends on an input or an
    /// assign. It may depend on other variables.
    pub fn variable(&self, name: &str, initial: &AnyTensor) -> Result<AnyTensor> {
        check_name(name)?;
        let op = Op::Variable(initial.entry().node.ty.clone());
        let id = self.extend(|draft| {
            let initial = draft.id_of(initial)?;
            let id = draft.builder().apply(op, &[initial]).map_err(Error::rule)?;
            draft.name(id, name);
            Ok(id)
        })?;
        Ok(self.handle(id))
    }

    /// A variable that must be set, loaded or assigned before it is read.
    ///
    /// # Errors
    ///
    /// If the shape has a dimension in it.
    pub fn unset_variable(
        &self,
        name: &str,
        dtype: DType,
        shape: impl IntoShape,
    ) -> Result<AnyTensor> {
        let op = Op::Variable(Type::new(dtype.to_ir(), shape_of(shape)));
        self.source(Some(name), |builder| builder.apply(op, &[]))
    }

    /// Every variable, in the order that they were added.
    pub fn variables(&self) -> Vec<AnyTensor> {
        let variables = self
            .entries()
            .into_iter()
            .filter(|entry| entry.is_variable());
        variables
            .map(|entry| AnyTensor::new(self.clone(), entry))
            .collect()
    }
}
