//! Graphs of any size in many shapes, and the whole life of one: built, differentiated, run,
//! printed, saved, reloaded and dropped.

use eingraph::{AnyArray, AnyTensor, DType, Feeds, Graph, ImportOptions, Result, Session};
use ndarray::{Array2, array};

use crate::{confined_to, export, is_full};

/// A graph in which `y` is `scale * x + offset`, for a 2 × 2 input `x`.
pub struct Chain {
    y: AnyTensor,
    scale: f64,
    offset: f64,
    /// Further tensors to fetch.
    fetches: Vec<AnyTensor>,
    /// Further inputs, which are fed ones.
    inputs: Vec<AnyTensor>,
}

/// Adds about this many nodes after `x`.
pub type Shape = fn(&AnyTensor, usize) -> Result<Chain>;

/// Near enough to 1 that its 100,000th power is.
const GAIN: f64 = 1.000_001;

impl Chain {
    fn new(y: AnyTensor, gains: usize, offset: usize) -> Self {
        Self {
            y,
            scale: GAIN.powi(gains as i32),
            offset: offset as f64,
            fetches: Vec::new(),
            inputs: Vec::new(),
        }
    }
}

fn repeated(
    x: &AnyTensor,
    steps: usize,
    mut step: impl FnMut(AnyTensor) -> Result<AnyTensor>,
) -> Result<AnyTensor> {
    (0..steps).try_fold(x.clone(), |y, _| step(y))
}

fn gain_matrix(graph: &Graph) -> Result<AnyTensor> {
    graph.constant(&(Array2::<f64>::eye(2) * GAIN))
}

pub fn elementwise(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (gain, one) = (x.graph().constant(GAIN)?, x.graph().constant(1.0)?);
    let y = repeated(x, nodes / 2, |y| y * &gain)?;
    let y = repeated(&y, nodes / 2, |y| y + &one)?;
    Ok(Chain::new(y, nodes / 2, nodes / 2))
}

pub fn products(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let w = gain_matrix(x.graph())?;
    // With their gradients they are twice as many, and each takes part in a search for an order.
    let steps = nodes / 2;
    Ok(Chain::new(repeated(x, steps, |y| y.matmul(&w))?, steps, 0))
}

pub fn mixed(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (w, steps) = (gain_matrix(x.graph())?, nodes / 16);
    let swap = x.graph().constant(&[1_i64, 0])?;
    let y = repeated(x, steps, |y| {
        let swapped = y.matmul(&w)?.relu()?.gather(&swap, 0)?;
        let rows = [swapped.slice(0, 1, 1, 1)?, swapped.slice(0, 0, 1, 1)?];
        let y = AnyTensor::concat(&rows, 0)?;
        &y * y.softmax(1)?.sum(&[1])?
    })?;
    Ok(Chain::new(y, steps, 0))
}

pub fn layouts(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let y = repeated(x, nodes / 2, |y| y.reshape([4])?.reshape([2, 2]))?;
    Ok(Chain::new((y * GAIN)?, 1, 0))
}

/// One node is read by all the others, and one reads them all.
pub fn fan(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (row, count) = (x.reshape([1, 2, 2])?, nodes / 4 * 2 + 1);
    let rows = (0..count).map(|n| &row + n as f64);
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let y = AnyTensor::concat(&rows, 0)?.mean(&[0])?;
    Ok(Chain::new(y, 0, count / 2))
}

/// Every other intermediate stays alive, which leaves a gap beside each.
pub fn gaps(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (w, count) = (gain_matrix(x.graph())?, nodes / 10);
    let stored = |n: usize| (x + n as f64)?.cumsum(0);
    let all = (0..2 * count).map(stored).collect::<Result<Vec<_>>>()?;
    let add = |y: AnyTensor, other: &AnyTensor| y.matmul(&w)?.maximum((-other)?);
    let y = all.iter().step_by(2).try_fold(x.clone(), add)?;
    let wide = |y: AnyTensor| y.broadcast_to([9, 2, 2])?.cumsum(1)?.cumsum(0);
    let mut fetches = Vec::new();
    for other in all.iter().skip(1).step_by(2) {
        fetches.push(wide((&y + other)?)?.sum(&[0])?);
    }
    Ok(Chain {
        fetches,
        ..Chain::new(y, count, 0)
    })
}

pub fn feeds_and_fetches(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (mut inputs, mut fetches) = (Vec::new(), Vec::new());
    let y = repeated(x, nodes / 2, |y| {
        inputs.push(x.graph().input("one", DType::F64, [2, 2])?);
        fetches.push((y + &inputs[inputs.len() - 1])?);
        Ok(fetches[fetches.len() - 1].clone())
    })?;
    Ok(Chain {
        inputs,
        fetches,
        ..Chain::new(y, 0, nodes / 2)
    })
}

/// All are assigned, and then all are read.
pub fn variables(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (graph, count) = (x.graph(), nodes / 4);
    let (zero, one) = (graph.constant(0.0)?, graph.constant(1.0)?);
    let variables = (0..count).map(|_| graph.variable("v", &zero));
    let variables = variables.collect::<Result<Vec<_>>>()?;
    let assigns = variables.iter().map(|v| v.assign(&one));
    let y = graph.control_dependencies(assigns.collect::<Result<Vec<_>>>()?, || {
        variables.iter().try_fold(x.clone(), |y, v| y + v)
    })?;
    Ok(Chain::new(y, 0, count))
}

/// Each step waits for the last, assigns one variable and reads another.
pub fn control(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (graph, steps) = (x.graph(), nodes / 6);
    let (gain, one) = (graph.constant(GAIN)?, graph.constant(1.0)?);
    let gain = graph.variable("gain", &gain)?;
    let count = graph.variable("count", &graph.constant(0.0)?)?;
    let mut last = count.clone();
    let y = repeated(x, steps, |y| {
        graph.control_dependencies(last.clone(), || {
            last = count.assign((&count + &one)?)?;
            y * &gain
        })
    })?;
    Ok(Chain::new((y + last)?, steps, steps))
}

pub fn equal_names(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (graph, one) = (x.graph(), x.graph().constant(1.0)?);
    let y = repeated(x, nodes / 3, |y| {
        graph.name_scope("y", || y + &one)?.named("y")?.named("Y")
    })?;
    Ok(Chain::new(y, 0, nodes / 3))
}

/// Many short loops, and a long one.
pub fn loops(x: &AnyTensor, nodes: usize) -> Result<Chain> {
    let (graph, steps) = (x.graph(), nodes / 16);
    let gain = graph.constant(GAIN)?;
    let twice = |y: AnyTensor, length: usize| {
        let step = |y: &AnyTensor| repeated(y, length, |y| y * &gain);
        let mut last = graph.repeat(2, &[y], |_, y| Ok(vec![step(&y[0])?]))?;
        Ok(last.remove(0))
    };
    let y = twice(repeated(x, steps, |y| twice(y, 1))?, 4 * steps)?;
    Ok(Chain::new(y, 10 * steps, 0))
}

/// Takes a graph through its life, and tells `done` the name of each phase as it ends.
pub fn live(shape: Shape, nodes: usize, done: &mut dyn FnMut(&'static str)) -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [2, 2])?;
    let chain = shape(&x, nodes)?;
    done("build");

    let slope = chain.y.sum(&[0, 1])?.grad(&x)?;
    done("grad");

    let fetches = [&chain.y, &slope].into_iter().chain(&chain.fetches);
    let fetches: Vec<String> = fetches.map(|x| x.name().into()).collect();
    let (start, ones) = (array![[1.0, 2.0], [3.0, 4.0]], Array2::<f64>::ones([2, 2]));
    let feeds = || {
        let others = chain.inputs.iter();
        others.fold(Feeds::new().with(&x, &start), |all, x| all.with(x, &ones))
    };
    let session = Session::new(&graph);
    let plan = session.plan(&fetches, feeds())?;
    done("plan");

    let found = session.run(&fetches, feeds())?;
    assert_near(&found[0], &(&start * chain.scale + chain.offset));
    assert_near(&found[1], &(&ones * chain.scale));
    done("run");

    let listing = graph.to_string();
    assert_eq!(listing.lines().count(), graph.version());
    assert_eq!(graph.to_dot().matches("[label=").count(), graph.version());
    assert!(plan.to_string().ends_with("bytes at peak"));
    done("print");

    let (bytes, folder) = (export(&graph)?, tempfile::tempdir().unwrap());
    let checkpoint = folder.path().join("variables.safetensors");
    session.save(&checkpoint)?;
    done("save");

    let options = ImportOptions::default().prefix("");
    let copy = Graph::new();
    let returned = copy.import_graph_def(&bytes, &options.return_elements(&fetches))?;
    assert!(returned.iter().map(|x| x.name()).eq(&fetches));
    assert!(copy.to_string() == listing);
    let restored = Session::new(&copy);
    restored.load(&checkpoint)?;
    assert!(restored.get(copy.variables())? == session.get(graph.variables())?);
    done("reload");

    drop((session, restored, plan, chain, slope, x, returned));
    drop((graph, copy));
    done("drop");
    Ok(())
}

#[track_caller]
fn assert_near(found: &AnyArray, expected: &Array2<f64>) {
    let found = found.clone().into_array::<f64>().unwrap();
    let is_near = |(a, b): (&f64, &f64)| (a / b - 1.0).abs() < 1e-9;
    assert_eq!(found.shape(), expected.shape());
    assert!(
        found.iter().zip(expected).all(is_near),
        "{found} {expected}"
    );
}

#[test]
fn a_chain_of_100_000_nodes_lives_on_a_small_stack() {
    confined_to(if is_full() { 8 << 30 } else { 2 << 30 }, || {
        live(elementwise, 100_000, &mut |_| {})
    });
}
