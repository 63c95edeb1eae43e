//! What plans cost: contraction order, fusion and memory.

use eingraph::{AnyTensor, DType, Feeds, Graph, Plan, Result, Session};
use ndarray::ArrayD;

fn plan(shapes: &[&[usize]], build: impl FnOnce(&[AnyTensor]) -> Result<AnyTensor>) -> Plan {
    let graph = Graph::new();
    let inputs: Vec<_> = shapes
        .iter()
        .map(|&shape| graph.input("x", DType::F32, shape).unwrap())
        .collect();
    let arrays: Vec<_> = shapes
        .iter()
        .map(|&shape| ArrayD::<f32>::zeros(shape))
        .collect();
    let feeds = inputs
        .iter()
        .zip(&arrays)
        .fold(Feeds::new(), |feeds, (input, array)| {
            feeds.with(input, array)
        });
    Session::new(&graph)
        .plan(build(&inputs).unwrap(), feeds)
        .unwrap()
}

#[test]
fn operands_are_contracted_in_a_searched_order() {
    let plan = plan(&[&[100, 100], &[100, 100], &[100]], |x| {
        AnyTensor::einsum("ij,jk,k", x)
    });
    assert_eq!(plan.flops(), 2.0 * 2.0 * 100.0 * 100.0);
}

#[test]
fn a_pairwise_contraction_holds_only_its_result() {
    let plan = plan(&[&[5, 6, 7, 8], &[9, 8, 4, 6]], |x| {
        let product = AnyTensor::einsum("aebf,dfce->abcd", &[x[0].clone(), x[1].clone()])?;
        product.transpose(&[3, 1, 2, 0])?.reshape([63, 20])
    });
    assert_eq!(
        plan.to_string(),
        "1  einsum  f32[5, 7, 4, 9]  contract x[5, 6, 7, 8] with x_1[9, 8, 4, 6]\n1 step, 120960 flops, 5040 bytes at peak"
    );
}

#[test]
fn a_reduction_over_a_broadcast_builds_no_large_array() {
    let plan = plan(&[&[300, 1, 16], &[200, 16]], |x| {
        (&x[0] - &x[1])?.pow(2)?.sum(&[2])
    });
    assert_eq!(plan.peak_bytes(), 300 * 200 * 4);
}

#[test]
fn softmax_and_layer_norm_are_one_step_each() {
    let softmax = plan(&[&[40, 30]], |x| x[0].softmax(1));
    assert!(
        softmax
            .to_string()
            .contains("max, equal, select, sub, exp, sum, cast, add, div\n1 step"),
        "{softmax}"
    );
    let norm = plan(&[&[40, 30], &[30]], |x| {
        let centred = (&x[0] - x[0].mean(&[1])?.reshape([40, 1])?)?;
        let spread = ((&centred * &centred)?.mean(&[1])? + 1e-5)?.sqrt()?;
        (centred / spread.reshape([40, 1])?)? * &x[1]
    });
    assert!(norm.to_string().contains("1 step"), "{norm}");
}

#[test]
fn intermediates_share_memory() {
    let plan = plan(&[&[64, 64]], |x| {
        (0..20).try_fold(x[0].clone(), |y, _| y.matmul(&x[0])?.tanh())
    });
    assert!(plan.peak_bytes() <= 3 * 64 * 64 * 4, "{plan}");
}
