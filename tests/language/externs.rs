//! `extern fn`: what the Rust function is given for each kind of signature, and how it fails.

use std::error::Error as _;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use eingraph::{DType, Error, Graph, Session, c32, feeds, graph};
use ndarray::{
    Array1, Array2, ArrayD, ArrayView0, ArrayView1, ArrayView2, ArrayViewD, ArrayViewMut0,
    ArrayViewMut1, ArrayViewMut2, ArrayViewMutD, array, s,
};

use crate::assert_fails;

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

mod my {
    use super::*;

    pub fn root(x: ArrayView1<f64>, mut y: ArrayViewMut1<f64>) -> Outcome {
        assert!(x.iter().all(|x| !x.is_nan()), "not a number");
        if x.iter().any(|&x| x < 0.0) {
            return Err(std::io::Error::other("it is negative").into());
        }
        y.assign(&x.sqrt());
        Ok(())
    }

    pub fn top<T: Copy + PartialOrd>(
        x: ArrayView1<T>,
        k: usize,
        mut values: ArrayViewMut1<T>,
        mut last: ArrayViewMut0<i64>,
    ) -> Outcome {
        let mut order = Vec::from_iter(0..x.len());
        order.sort_by(|&a, &b| x[b].partial_cmp(&x[a]).unwrap());
        values.assign(&Array1::from_iter(order[..k].iter().map(|&n| x[n])));
        last[()] = order[k - 1] as i64;
        Ok(())
    }
}

graph! {
    /// Square roots.
    pub extern fn root<N>(x: f64[N]) -> f64[N] = my::root;
    extern fn top<T: Real, N>(x: T[N], K: usize) -> (T[K], i64[]) = self::my::top::<T>;
}

#[test]
fn it_runs_alone_and_in_any_block_or_crate() {
    graph! {
        fn norm<N>(x: f64[N]) -> f64[N] {
            let cubes: f64[N] = layers::cube(x);
            root(cubes + 1)
        }
    }
    assert_eq!(root::run(&[4.0, 9.0]).unwrap(), array![2.0, 3.0]);
    assert_eq!(root::run(&[][..]).unwrap().len(), 0);
    assert_eq!(norm::run(&[0.0, 2.0]).unwrap(), array![1.0, 3.0]);

    let (x, mut y) = (array![1.0, 4.0, 9.0], Array1::zeros(4));
    root::run_into(x.slice(s![..;-2]), y.slice_mut(s![..;2])).unwrap();
    assert_eq!(y, array![3.0, 0.0, 1.0, 0.0]);
}

#[test]
fn it_may_be_generic_take_sizes_and_give_several_results() {
    assert_eq!(top::run(&[3_i32, 9, 5], 2).unwrap(), (array![9, 5], 2));
    assert_eq!(top::run(&[0.5_f32, -1.0], 1).unwrap(), (array![0.5], 0));
    assert_eq!(root::kernel().name(), "root");
    assert_eq!(top::kernel::<f32>().name(), "top<f32>");
    assert_eq!(top::kernel::<i64>(), top::kernel::<i64>());
}

#[test]
fn it_takes_any_rank_and_element_type() {
    fn mixed(
        on: ArrayView0<bool>,
        z: ArrayViewD<c32>,
        mut same: ArrayViewMutD<c32>,
        _untouched: ArrayViewMut2<i32>,
    ) -> Outcome {
        if on[()] {
            same.assign(&z);
        }
        Ok(())
    }
    fn seven(mut y: ArrayViewMut0<f32>) -> Outcome {
        y.fill(7.0);
        Ok(())
    }
    graph! {
        extern fn f(on: bool[], z: c32[1, 1, 1, 1, 1, 1, 2]) -> (c32[1, 1, 1, 1, 1, 1, 2], i32[2, 3]) = mixed;
        extern fn constant() -> f32[] = seven;
    }
    let z = ArrayD::from_elem(&[1, 1, 1, 1, 1, 1, 2][..], c32::new(1.0, 2.0));
    let zeros = Array2::zeros((2, 3));
    assert_eq!(f::run(true, &z).unwrap(), (z.clone(), zeros.clone()));
    assert_eq!(f::run(false, &z).unwrap(), (&z - &z, zeros));
    assert_eq!(constant::run().unwrap(), 7.0);
}

#[test]
fn a_record_is_its_struct_of_views_and_an_array_a_vec() {
    fn totals(
        layers: Vec<Layer<ArrayView2<f64>, ArrayView0<i64>>>,
        mut total: Layer<ArrayViewMut2<f64>, ArrayViewMut0<i64>>,
        traces: Vec<ArrayViewMut0<f64>>,
    ) -> Outcome {
        for (layer, mut trace) in layers.iter().zip(traces) {
            total.weight += &layer.weight;
            total.r#type += &layer.r#type;
            trace.fill(layer.weight.diag().sum());
        }
        Ok(())
    }
    graph! {
        struct Layer { weight: f64[1, 2], r#type: i64[] }
        extern fn sum_of<L>(layers: [Layer; L]) -> (Layer, [f64[]; L]) = totals;
    }
    let layer = |w: f64, r#type: i64| Layer {
        weight: array![[w, 1.0]],
        r#type,
    };
    let (total, traces) = sum_of::run(&[layer(2.0, 1), layer(5.0, 10)]).unwrap();
    assert_eq!((total.weight, total.r#type), (array![[7.0, 2.0]], 11));
    assert_eq!(traces, [2.0, 5.0]);
}

#[test]
fn a_failure_names_the_kernel_and_leaves_the_destination() {
    graph! {
        fn caller<N>(x: f64[N]) -> f64[N] { let y: f64[N] = root(x - 1); y }
    }
    let mut y = array![7.0];
    let error = caller::run_into(&[0.0], &mut y).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the kernel `root` failed in `y/root/root`: it is negative"
    );
    assert!(error.source().unwrap().is::<std::io::Error>());
    assert_fails(
        root::run_into(&[f64::NAN], &mut y),
        "panicked: not a number",
    );
    assert_eq!(y, array![7.0]);
    assert_eq!(caller::run(&[5.0]).unwrap(), array![2.0]);
}

#[test]
fn it_never_runs_in_a_side_that_is_not_taken_or_a_loop_without_steps() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn counting(x: ArrayView0<f64>, mut y: ArrayViewMut0<f64>) -> Outcome {
        CALLS.fetch_add(1, SeqCst);
        y.assign(&x);
        Ok(())
    }
    graph! {
        extern fn same(x: f64[]) -> f64[] = counting;
        fn guarded(x: f64[], go: bool[], n: i64[], K: usize) -> f64[] {
            let mut y = x;
            if go { y += same(x); }
            while y < 0 { y += same(100); }
            for _ in 0..n { y += same(x + 1); }
            for _ in 0..K { y += same(x + 2); }
            y
        }
        fn twice(x: f64[]) -> f64[] { same(x) + same(x) }
    }
    assert_eq!(guarded::run(1.0, false, 0, 0).unwrap(), 1.0);
    assert_eq!(CALLS.load(SeqCst), 0);
    assert_eq!(guarded::run(1.0, true, 1, 1).unwrap(), 7.0);
    assert_eq!(CALLS.swap(0, SeqCst), 3);
    assert_eq!((twice::run(2.0).unwrap(), CALLS.load(SeqCst)), (4.0, 1));
}

#[test]
fn its_kernel_refuses_a_call_of_other_types() -> eingraph::Result<()> {
    let graph = Graph::new();
    let (vector, scalar) = (graph.constant(&[4.0])?, graph.constant(4.0)?);
    let run = |arguments: &[&eingraph::AnyTensor]| {
        let y = graph.call_kernel(&root::kernel(), arguments, &[(DType::F64, vector.shape())])?;
        Session::new(&graph).run(&y[0], feeds![])
    };
    assert_eq!(run(&[&vector])?, array![2.0].into());
    assert!(matches!(run(&[]), Err(Error::Kernel { .. })));
    assert_fails(run(&[&scalar]), "input 0 has 0 axes, not 1");
    assert_fails(
        run(&[&vector, &vector]),
        "it takes 1 input and 1 output, but the call has 2 inputs and 1 output",
    );
    Ok(())
}

#[test]
fn a_stored_graph_takes_its_kernels_by_name() -> eingraph::Result<()> {
    let (graph, imported) = (Graph::new(), Graph::new());
    let x = graph
        .constant(&[4.0, 25.0, 9.0])?
        .typed::<f64, (eingraph::Dyn,)>()?;
    top(&root(&x)?, 2)?.0.named("y")?;
    let bytes = graph.as_graph_def(&Default::default())?;
    let options = eingraph::ImportOptions::default().kernel(root::kernel());
    assert_fails(imported.import_graph_def(&bytes, &options), "top<f64>");
    imported.import_graph_def(&bytes, &options.kernel(top::kernel::<f64>()))?;
    assert_eq!(
        Session::new(&imported).run("import/y", feeds![])?,
        array![5.0, 3.0].into()
    );
    Ok(())
}

#[test]
fn a_kernel_does_not_run_after_an_operand_that_decides() {
    graph! {
        use self::root;

        fn selected<N>(a: bool[], x: f64[N]) -> f64[] { if a && root(x)[0] > 1 { 1 } else { 2 } }
        fn named<N>(a: bool[], x: f64[N]) -> bool[] { let test = !a | x[0] > 9 | sum[i](root(x)[i]) > 3; test }
        fn indexed<N>(a: bool[], x: f64[N]) -> f64[N] { let y[i] = if a & root(x)[0] > 1 { x[i] } else { 0 }; y }
    }
    assert_eq!(selected::run(false, &[-4.0]).unwrap(), 2.0);
    assert_eq!(selected::run(true, &[4.0]).unwrap(), 1.0);
    assert!(selected::run(true, &[-4.0]).is_err());
    assert!(named::run(false, &[-4.0]).unwrap() && named::run(true, &[10.0, -4.0]).unwrap());
    assert!(!named::run(true, &[4.0]).unwrap());
    assert_eq!(indexed::run(false, &[-4.0]).unwrap(), array![0.0]);
    assert_eq!(indexed::run(true, &[4.0]).unwrap(), array![4.0]);
}
