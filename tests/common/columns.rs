//! Running elementwise functions of any element type on columns of complex numbers.

use eingraph::{AnyTensor, DType, Feeds, Graph, Result, Session, c64};
use ndarray::Array1;

/// Feeds each column as a vector of type `dtype`, and gives the results of `build`.
pub fn run(
    dtype: DType,
    columns: &[Array1<c64>],
    build: impl Fn(&[AnyTensor]) -> Result<Vec<AnyTensor>>,
) -> Result<Vec<Vec<c64>>> {
    let graph = Graph::new();
    let inputs = (columns.iter()).map(|column| graph.input("x", DType::C64, [column.len()]));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let (mut feeds, mut operands) = (Feeds::new(), Vec::new());
    for (input, column) in inputs.iter().zip(columns) {
        feeds.push(input, column);
        operands.push(match dtype {
            DType::C32 | DType::C64 => input.cast(dtype)?,
            _ => input.re()?.cast(dtype)?,
        });
    }
    let results = build(&operands)?;
    let results = results.iter().map(|y| y.cast(DType::C64));
    let results = Session::new(&graph).run(&results.collect::<Result<Vec<_>>>()?, feeds)?;
    (results
        .into_iter()
        .map(|y| Ok(y.into_array::<c64>()?.into_iter().collect())))
    .collect()
}
