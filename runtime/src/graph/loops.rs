//! The builder's loops. A step is traced in the graph, and its nodes then move into a body.

use std::collections::HashMap;
use std::sync::Arc;

use eingraph_ir::limits::check_loop_depth;
use eingraph_ir::{self as ir, Body, Node, NodeId, Op, Trips, Type, count};

use super::{AnyTensor, Entry, Graph, Store};
use crate::error::{Error, Result};
use crate::extent::Extent;

type Step<'a> = dyn FnMut(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>> + 'a;

impl Graph {
    /// The values that `step` gives after `count` steps from `initial`.
    ///
    /// `step` is called once. It gets the number of the step as an `i64[]` and the values so far,
    /// and returns the next, each of the same type. It may use any tensor of the graph. The
    /// tensors that it makes belong to the loop, and mean nothing once it has returned. The size
    /// of the graph and of a plan does not depend on `count`. The loop runs as a whole at the
    /// [place](Self::on) around it.
    ///
    /// ```
    /// use eingraph::{Graph, Session, feeds};
    ///
    /// let graph = Graph::new();
    /// let start = [graph.constant(0_i64)?, graph.constant(1_i64)?];
    /// let last = graph.repeat(50, &start, |_, x| Ok(vec![x[1].clone(), (&x[0] + &x[1])?]))?;
    /// let fibonacci = last[0].typed::<i64, ()>()?;
    /// assert_eq!(Session::new(&graph).run(&fibonacci, feeds![])?, 12_586_269_025);
    /// # Ok::<(), eingraph::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `step`; if its values differ from `initial` in number or type; or if it makes an
    /// input, a variable, an assign, a control dependency or a node at another place than the
    /// loop's; or if loops nest more than 32 deep. The graph is then as it was.
    pub fn repeat(
        &self,
        count: impl Into<Extent>,
        initial: &[impl AsRef<AnyTensor>],
        step: impl FnOnce(&AnyTensor, &[AnyTensor]) -> Result<Vec<AnyTensor>>,
    ) -> Result<Vec<AnyTensor>> {
        let initial: Vec<&AnyTensor> = initial.iter().map(AsRef::as_ref).collect();
        let mut step = Some(step);
        self.repeat_erased(count.into().0, "step", &initial, &mut |counter, carried| {
            step.take().expect("a step is traced once")(counter, carried)
        })
    }

    /// The body of [`repeat`](Self::repeat), compiled once for all its callers.
    pub(crate) fn repeat_erased(
        &self,
        count: ir::Extent,
        counter: &str,
        initial: &[&AnyTensor],
        step: &mut Step<'_>,
    ) -> Result<Vec<AnyTensor>> {
        check_loop_depth(self.scope().steps + 1).map_err(Error::rule)?;
        let mut operands = self.ids(&initial)?;
        let (body, captured) =
            self.tentatively(|| self.in_step(|| self.trace(counter, initial, step)))?;
        operands.extend(captured);
        let (body, trips) = (Arc::new(body), Trips::Count(count));
        let results = self.extend(|draft| {
            let op = Op::Loop { body, trips };
            (draft.builder().apply_all(op, &operands)).map_err(Error::rule)
        })?;
        Ok(results.into_iter().map(|id| self.handle(id)).collect())
    }

    /// The body of one step, and the older nodes that it uses.
    fn trace(
        &self,
        counter: &str,
        initial: &[&AnyTensor],
        step: &mut Step<'_>,
    ) -> Result<(Body, Vec<NodeId>)> {
        let start = self.version();
        let input = |name: &str, ty: Type| {
            self.source(Some(name), |builder| builder.apply(Op::Input(ty), &[]))
        };
        let counter = input(counter, Type::new(ir::DType::I64, Vec::new()))?;
        let carried = initial.iter().map(|first| {
            let name = first
                .name()
                .rsplit('/')
                .next()
                .filter(|name| super::check_name(name).is_ok());
            input(name.unwrap_or("carried"), first.entry().node.ty.clone())
        });
        let next = step(&counter, &carried.collect::<Result<Vec<_>>>()?)?;
        if next.len() != initial.len() {
            let carries = count(initial.len(), "value", "values");
            return Err(Error::invalid(format!(
                "the loop carries {carries}, but its step gives {}",
                next.len()
            )));
        }
        let next = self.ids(&next)?;
        extract(&self.read(), start, &next)
    }
}

/// The nodes from `start` on as a body. They begin with the counter and the carried values.
fn extract(store: &Store, start: usize, next: &[NodeId]) -> Result<(Body, Vec<NodeId>)> {
    let (own_inputs, rest) = store.entries()[start..].split_at(1 + next.len());
    let has_no_place =
        |entry: &&Arc<Entry>| !entry.control.is_empty() || matches!(entry.node.op, Op::Input(_));
    if let Some(entry) = rest.iter().find(has_no_place) {
        return Err(Error::invalid(format!(
            "a loop cannot hold `{}`, which is an input or has a control dependency\nhelp: make it outside the loop",
            entry.name
        )));
    }
    let has_state = |op: &Op| matches!(op, Op::Variable(_) | Op::Group) || op.names_variable();
    if let Some(entry) = rest.iter().find(|entry| has_state(&entry.node.op)) {
        return Err(Error::invalid(format!(
            "a loop cannot hold the {} `{}`\nhelp: carry the value, and move this out of the loop",
            entry.node.op.name(),
            entry.name
        )));
    }
    let whole = own_inputs[0].place;
    if let Some(entry) = rest.iter().rfind(|entry| entry.place != whole) {
        return Err(Error::invalid(format!(
            "a loop runs as a whole at one place, but it is `on({whole})` and its `{}` is `on({})`\n\
             help: put the place around the loop, or unroll the loop: in the builder with a Rust `for`, and in a block with an `on` in its body",
            entry.name, entry.place
        )));
    }
    let (mut captured, mut places) = (Vec::new(), HashMap::new());
    for &id in rest.iter().flat_map(|entry| &entry.node.inputs).chain(next) {
        if id.0 < start && !places.contains_key(&id) {
            places.insert(id, own_inputs.len() + captured.len());
            captured.push(id);
        }
    }
    let place = |id: &NodeId| {
        NodeId(match id.0.checked_sub(start) {
            None => places[id],
            Some(own) if own < own_inputs.len() => own,
            Some(own) => own + captured.len(),
        })
    };
    let inputs = own_inputs
        .iter()
        .chain(captured.iter().map(|&id| store.entry(id)));
    let inputs = inputs.map(|entry| {
        let ty = entry.node.ty.clone();
        let node = Node {
            op: Op::Input(ty.clone()),
            inputs: Vec::new(),
            ty,
            conditions: Vec::new(),
        };
        (Arc::clone(&entry.name), node)
    });
    let rest = rest.iter().map(|entry| {
        let inputs = entry.node.inputs.iter().map(place).collect();
        (
            Arc::clone(&entry.name),
            Node {
                inputs,
                ..entry.node.clone()
            },
        )
    });
    let body = Body::new(
        inputs.chain(rest).collect(),
        next.iter().map(place).collect(),
    );
    Ok((body.map_err(Error::rule)?, captured))
}
