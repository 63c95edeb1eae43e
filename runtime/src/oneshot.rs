//! Contractions of arrays in one call. Each builds a graph, plans it and runs it once.

use foldhash::HashSet;
use ndarray::{ArrayD, ArrayRef, ArrayViewD, Dimension};

use crate::array::{AnyFeed, ArrayIn};
use crate::compile::order;
use crate::compile::order::ContractionOrder;
use crate::config::Config;
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::graph::builder::TensordotAxes;
use crate::graph::{AnyTensor, Graph};
use crate::session::{Callable, Engine};

/// NumPy's `einsum`, for an equation that is known only at run time.
///
/// The output may be implicit, `...` stands for leading or other unnamed axes, a repeated index
/// takes a diagonal, and an extent of 1 stretches. Three or more operands are contracted in a
/// searched order. Each call plans anew: to repeat one, put it in a `graph!` block or a [`Graph`].
///
/// ```
/// use ndarray::array;
///
/// let a = array![[1.0, 2.0], [3.0, 4.0]].into_dyn();
/// let x = array![1.0, 10.0].into_dyn();
/// let y = eingraph::einsum("ij,j->i", &[a.view(), x.view()])?;
/// assert_eq!(y, array![21.0, 43.0].into_dyn());
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If the equation is malformed or does not fit the operands, or there is not enough memory.
pub fn einsum<T: Element>(equation: &str, operands: &[ArrayViewD<'_, T>]) -> Result<ArrayD<T>> {
    once(&erased(operands), &listed, |inputs| {
        AnyTensor::einsum(equation, inputs)
    })
}

/// [`einsum`] with a number for each index, so that a network can have any number of them.
///
/// `labels` has one list for each operand. Labels that `output` lacks are summed.
///
/// ```
/// use ndarray::array;
///
/// let a = array![[1, 2], [3, 4]].into_dyn();
/// let trace_of_square = eingraph::contract(&[a.view(), a.view()], &[[0, 1], [1, 0]], &[])?;
/// assert_eq!(trace_of_square[[]], 29);
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If the labels do not fit the operands, or there is not enough memory.
pub fn contract<T: Element>(
    operands: &[ArrayViewD<'_, T>],
    labels: &[impl AsRef<[usize]>],
    output: &[usize],
) -> Result<ArrayD<T>> {
    once(&erased(operands), &listed, |inputs| {
        AnyTensor::contract(inputs, labels, output)
    })
}

/// PaddlePaddle's `tensordot`: sums products over paired axes of `x` and `y`.
///
/// The result has the other axes of `x`, then those of `y`. Paired extents must be equal, or one
/// of them 1. [`TensordotAxes`] lists the forms of `axes`; note that a flat pair such as `[1, 0]`
/// does not mean what it does in NumPy.
///
/// ```
/// use ndarray::array;
///
/// let (x, y) = (array![[1, 2], [3, 4]], array![10, 1]);
/// assert_eq!(eingraph::tensordot(&x, &y, 1)?, array![12, 34].into_dyn());
/// assert_eq!(eingraph::tensordot(&x, &y, ([0], [0]))?, array![13, 24].into_dyn());
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If an axis is out of range or named twice, paired extents differ, or there is not enough memory.
pub fn tensordot<T: Element>(
    x: &ArrayRef<T, impl Dimension>,
    y: &ArrayRef<T, impl Dimension>,
    axes: impl TensordotAxes,
) -> Result<ArrayD<T>> {
    let name = |position: usize| ["x", "y"][position].into();
    once(&[x.erase(), y.erase()], &name, |inputs| {
        inputs[0].tensordot(&inputs[1], axes)
    })
}

/// The order in which [`contract`] would take the operands, with its cost.
///
/// `extents[label]` is the extent of each label. Of the configuration, only the effort matters.
///
/// ```
/// use eingraph::{Config, contraction_order};
///
/// // Matrix, matrix, vector: start at the vector.
/// let labels = [vec![0, 1], vec![1, 2], vec![2]];
/// let order = contraction_order(&labels, &[0], &[100, 100, 100], &Config::default())?;
/// assert_eq!(order.pairs(), [(1, 2), (0, 1)]);
/// assert_eq!(order.cost(), 20_000.0);
/// # Ok::<(), eingraph::Error>(())
/// ```
///
/// # Errors
///
/// If a label has no extent, an output label is repeated or in no operand, or there are more
/// than 131,072 operands.
pub fn contraction_order(
    labels: &[impl AsRef<[usize]>],
    output: &[usize],
    extents: &[usize],
    config: &Config,
) -> Result<ContractionOrder> {
    let labels: Vec<Vec<usize>> = labels
        .iter()
        .map(|labels| labels.as_ref().to_vec())
        .collect();
    if let Some(label) = labels
        .iter()
        .flatten()
        .find(|&&label| label >= extents.len())
    {
        let given = extents.len();
        return Err(Error::invalid(format!(
            "index `{label}` has no extent: `extents` has length {given}"
        )));
    }
    eingraph_ir::limits::check_operands(labels.len()).map_err(Error::rule)?;
    let used: HashSet<_> = labels.iter().flatten().collect();
    eingraph_ir::check_output(output, |label| used.contains(&label)).map_err(Error::rule)?;
    Ok(order::search(&labels, output, extents, config.effort))
}

fn erased<'a, T: Element>(operands: &'a [ArrayViewD<'_, T>]) -> Vec<ArrayIn<'a>> {
    operands.iter().map(AnyFeed::erase).collect()
}

fn listed(position: usize) -> String {
    format!("operands[{position}]")
}

fn once<T: Element>(
    arrays: &[ArrayIn<'_>],
    name: &dyn Fn(usize) -> String,
    build: impl FnOnce(&[AnyTensor]) -> Result<AnyTensor>,
) -> Result<ArrayD<T>> {
    let graph = Graph::new();
    let input = |(position, array): (usize, &ArrayIn<'_>)| {
        let layout = array.layout();
        graph.input(&name(position), DType::from_ir(layout.dtype), layout.shape)
    };
    let inputs: Vec<AnyTensor> = arrays
        .iter()
        .enumerate()
        .map(input)
        .collect::<Result<_>>()?;
    let result = build(&inputs)?;
    let inputs: Vec<_> = inputs.iter().collect();
    let callable = Callable::new(&graph, &inputs, &[&result], Engine::new(&Config::default()))?;
    Ok(callable.run(arrays)?.take())
}
