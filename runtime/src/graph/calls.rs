//! The builder's calls: of a user's kernel, and of closures that say how they are differentiated.

use std::sync::Arc;

use eingraph_ir::{Body, Callee, Derivative, NodeId, Op, Type};

use super::body::{Build, Captures, Owner};
use super::{AnyTensor, Graph};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::extent::{Extent, shape_of};
use crate::kernel::Kernel;

/// Takes the arguments, the results and their gradients.
type Rule<'a> = dyn FnMut([&[AnyTensor]; 3]) -> Result<Vec<AnyTensor>> + 'a;

impl Graph {
    /// The results of `kernel` on `arguments`. It is given an output of each type in `results`.
    ///
    /// It has no derivative, unless it is inside a [`custom_gradient`](Self::custom_gradient).
    /// [`Kernel`] has an example.
    ///
    /// # Errors
    ///
    /// If an argument is not in this graph, there is no result, an extent is negative, or the graph
    /// is finalized.
    pub fn call_kernel(
        &self,
        kernel: &Kernel,
        arguments: &[&AnyTensor],
        results: &[(DType, Vec<Extent>)],
    ) -> Result<Vec<AnyTensor>> {
        if results.is_empty() {
            return Err(Error::invalid(format!(
                "the call of `{}` has no result, and a kernel has no other effect",
                kernel.name()
            )));
        }
        let ty =
            |(dtype, shape): &(DType, Vec<Extent>)| Type::new(dtype.to_ir(), shape_of(&shape[..]));
        let op = kernel.op(types(arguments), results.iter().map(ty).collect());
        self.atomically(None, || self.apply_all(op, &self.ids(&arguments)?))
    }

    /// The values that `function` gives for `arguments`. A gradient through them keeps only the
    /// arguments, and computes everything in between again.
    ///
    /// `function` is called once, and may use any tensor of the graph. The tensors that it makes
    /// belong to the call, and mean nothing once it has returned.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, ())?;
    /// let y = graph.recompute(&[&x], |x| Ok(vec![x[0].sin()?.exp()?]))?;
    /// let slope = y[0].grad(&x)?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&slope, feeds![x => 0.0])?, 1.0);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `function`; or if it makes an input, a variable, an assign, a control dependency or
    /// a node at another place than the call's. The graph is then as it was.
    pub fn recompute(
        &self,
        arguments: &[&AnyTensor],
        function: impl FnOnce(&[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let mut function = Some(function);
        self.recompute_erased(arguments, &mut |arguments| {
            function.take().expect("it is traced once")(arguments)
        })
    }

    /// The values that `function` gives for `arguments`, with `gradient` as their derivative.
    ///
    /// `gradient` takes the arguments, the results, and the gradient of the loss with respect to each
    /// result that holds floats or complex numbers. It gives that with respect to each such argument,
    /// and must be linear in the gradients that it takes. Each closure is called once, and may use
    /// only the tensors that it is given and those that it makes.
    ///
    /// ```
    /// use eingraph::{DType, Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input("x", DType::F64, ())?;
    /// let y = graph.custom_gradient(&[&x], |x| Ok(vec![x[0].round()?]), |_, _, dy| Ok(dy.to_vec()))?;
    /// let slope = y[0].pow(2)?.grad(&x)?.typed::<f64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&slope, feeds![x => 2.7])?, 6.0);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`recompute`](Self::recompute), for both closures; if one uses another tensor; or if
    /// `gradient` gives other types than those of the arguments.
    pub fn custom_gradient(
        &self,
        arguments: &[&AnyTensor],
        function: impl FnOnce(&[AnyTensor]) -> Result<Vec<AnyTensor>>,
        gradient: impl FnOnce(&[AnyTensor], &[AnyTensor], &[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let (mut function, mut gradient) = (Some(function), Some(gradient));
        self.custom_gradient_erased(
            arguments,
            &mut |arguments| function.take().expect("it is traced once")(arguments),
            &mut |[x, y, dy]| gradient.take().expect("it is traced once")(x, y, dy),
        )
    }

    fn recompute_erased(
        &self,
        arguments: &[&AnyTensor],
        function: &mut Build<'_>,
    ) -> Result<Vec<AnyTensor>> {
        self.atomically(Some("recompute"), || {
            let mut operands = self.ids(&arguments)?;
            let (body, captured) = self.function(types(arguments), function)?;
            operands.extend(captured);
            self.call("recompute", body, Derivative::Recompute, &operands)
        })
    }

    fn custom_gradient_erased(
        &self,
        arguments: &[&AnyTensor],
        function: &mut Build<'_>,
        gradient: &mut Rule<'_>,
    ) -> Result<Vec<AnyTensor>> {
        const NAME: &str = "custom_gradient";
        // A gradient could not reach what is used behind the rule's back.
        let closed = |(body, captured): (Arc<Body>, Vec<NodeId>)| match captured.first() {
            None => Ok(body),
            Some(&other) => Err(Error::invalid(format!(
                "a closure of `{NAME}` uses `{}`, which it is not given\nhelp: add that to the arguments",
                self.handle(other).name()
            ))),
        };
        self.atomically(Some(NAME), || {
            let operands = self.ids(&arguments)?;
            let body = closed(self.function(types(arguments), function)?)?;
            let rule = self.function(body.rule_inputs(), &mut |inputs| {
                let (arguments, rest) = inputs.split_at(body.inputs());
                let (results, gradients) = rest.split_at(body.results().len());
                gradient([arguments, results, gradients])
            });
            self.call(NAME, body, Derivative::Custom(closed(rule?)?), &operands)
        })
    }

    /// The body of a closure, with names that start from the open scope, and what else it uses.
    fn function(
        &self,
        parameters: Vec<Type>,
        build: &mut Build<'_>,
    ) -> Result<(Arc<Body>, Vec<NodeId>)> {
        let inputs = parameters.into_iter().map(|ty| ("argument", ty)).collect();
        let (trace, mut captures) = (self.trace(Owner::Call, inputs, build)?, Captures::default());
        trace.capture(&mut captures);
        let (body, prefix) = (self.body(trace, &captures)?, self.name_prefix());
        let body = body.renamed(&|name| name.strip_prefix(&*prefix).unwrap_or(name).into());
        Ok((Arc::new(body), captures.ids))
    }

    fn call(
        &self,
        name: &str,
        body: Arc<Body>,
        derivative: Derivative,
        operands: &[NodeId],
    ) -> Result<Vec<AnyTensor>> {
        let callee = Callee {
            name: name.into(),
            body,
            derivative,
        };
        self.apply_all(Op::Call(Arc::new(callee)), operands)
    }

    fn apply_all(&self, op: Op, operands: &[NodeId]) -> Result<Vec<AnyTensor>> {
        let results =
            self.extend(|draft| (draft.builder().apply_all(op, operands)).map_err(Error::rule))?;
        Ok(results.into_iter().map(|id| self.handle(id)).collect())
    }
}

fn types(tensors: &[&AnyTensor]) -> Vec<Type> {
    tensors.iter().map(|x| x.entry().node.ty.clone()).collect()
}
