//! What a backward pass costs, as its plan tells.

use eingraph::{AnyArray, AnyTensor, Config, DType, Error, Graph, Plan, Result, Session, graph};
use ndarray::{Array1, Array2, ArrayD};

use crate::support::{feeding, parts, total};

fn inputs(shapes: &[&[usize]]) -> Vec<AnyTensor> {
    let graph = Graph::new();
    let input = |&shape: &&[usize]| graph.input("x", DType::F32, shape).unwrap();
    shapes.iter().map(input).collect()
}

fn plan(inputs: &[AnyTensor], fetches: &[AnyTensor]) -> Plan {
    let zeros = |x: &AnyTensor| {
        let shape: Vec<usize> = x.shape().iter().map(|n| n.value().unwrap()).collect();
        ArrayD::<f32>::zeros(shape).into()
    };
    let arrays: Vec<AnyArray> = inputs.iter().map(zeros).collect();
    let session = Session::new(inputs[0].graph());
    session.plan(fetches, feeding(inputs, &arrays)).unwrap()
}

#[test]
fn a_perceptron_takes_two_products_a_layer() -> Result<()> {
    let x = inputs(&[
        &[128, 784],
        &[128, 10],
        &[784, 512],
        &[512],
        &[512, 10],
        &[10],
    ]);
    let hidden = (x[0].matmul(&x[2])? + &x[3])?.relu()?;
    let logits = (hidden.matmul(&x[4])? + &x[5])?;
    let loss = (-(logits.log_softmax(1)? * &x[1])?.sum(&[1])?.mean(&[0])?)?;
    let mut fetches = x[2..]
        .iter()
        .map(|w| w - (loss.grad(w)? * 0.1)?)
        .collect::<Result<Vec<_>>>()?;
    fetches.push(loss);
    let plan = plan(&x, &fetches);
    assert_eq!(
        plan.flops(),
        2.0 * 128.0 * 512.0 * (2.0 * 784.0 + 3.0 * 10.0)
    );
    Ok(())
}

#[test]
fn a_convolution_scatters_once() -> Result<()> {
    let x = inputs(&[&[32, 16, 28, 28], &[32, 16, 3, 3]]);
    let padded = x[0].pad(&[(0, 0), (0, 0), (1, 1), (1, 1)], 0.0)?;
    let windows = padded.windows(3, 3, 1)?.windows(2, 3, 1)?;
    let y = AnyTensor::einsum("nciajb,ocab->noij", &[&windows, &x[1]])?.relu()?;
    let pooled = y.windows(3, 2, 2)?.windows(2, 2, 2)?.max(&[3, 5])?;
    let loss = total(&pooled.pow(2)?)?;
    let (forward, backward) = (plan(&x, &[loss.named("loss")?]), plan(&x, &loss.grads(&x)?));
    assert_eq!(backward.flops(), 3.0 * forward.flops());
    let text = backward.to_string();
    let scatters = text.lines().filter(|row| row.ends_with("scatter_add"));
    assert_eq!(scatters.count(), 1, "{backward}");
    Ok(())
}

#[test]
fn attention_keeps_only_its_weights() -> Result<()> {
    let x = inputs(&[&[8, 256, 64], &[8, 256, 64], &[8, 256, 64]]);
    let p = (AnyTensor::einsum("hid,hjd->hij", &x[..2])? / 8.0)?.softmax(2)?;
    let loss = total(&p.matmul(&x[2])?.pow(2)?)?;
    let (forward, backward) = (plan(&x, &[loss.named("loss")?]), plan(&x, &loss.grads(&x)?));
    assert_eq!(backward.flops(), 3.0 * forward.flops());
    // The weights and their adjoint, and five tensors of the size of an input.
    assert!(
        backward.peak_bytes() < (2 * 256 + 5 * 64) * 8 * 256 * 4,
        "{backward}"
    );
    Ok(())
}

#[test]
fn a_network_costs_three_contractions_however_many_its_operands() -> Result<()> {
    let (rows, columns) = (5, 6);
    let legs = |n: usize| {
        vec![
            2 * n,
            2 * n + 1,
            2 * ((n + 1) % 30),
            2 * ((n + columns) % 30) + 1,
        ]
    };
    let labels: Vec<Vec<usize>> = (0..rows * columns).map(legs).collect();
    let x = inputs(&[&[2_usize; 4][..]; 30]);
    let loss = AnyTensor::contract(&x, &labels, &[])?;
    let mut fetches = x.iter().map(|x| loss.grad(x)).collect::<Result<Vec<_>>>()?;
    fetches.push(loss.clone());
    let (forward, backward) = (plan(&x, &[loss]), plan(&x, &fetches));
    assert!(backward.flops() <= 3.0 * forward.flops(), "{backward}");
    Ok(())
}

#[test]
fn many_slices_are_added_to_one_tensor() -> Result<()> {
    type View = fn(&AnyTensor) -> Result<AnyTensor>;
    let views: [View; 3] = [
        |x| Ok(x.clone()),
        |x| x.named("alias"),
        |x| x.transpose(&[1, 0]),
    ];
    for view in views {
        let x = inputs(&[&[200, 200]]);
        let mut loss = x[0].graph().constant(0.0_f32)?;
        for row in 0..20 {
            loss = (loss + total(&view(&x[0])?.slice(0, row, 1, 1)?.sin()?)?)?;
        }
        let plan = plan(&x, &loss.grads(&x)?);
        assert!(plan.peak_bytes() < 220 * 200 * 4, "{plan}");
        let text = plan.to_string();
        let is_whole_pass =
            |row: &&str| row.contains("[200, 200]") && !row.ends_with("scatter_add");
        assert_eq!(text.lines().filter(is_whole_pass).count(), 1, "{plan}");
    }
    Ok(())
}

#[test]
fn a_sum_is_not_undone_by_a_product_with_ones() -> Result<()> {
    let x = inputs(&[&[300, 200], &[200, 100]]);
    let plan = plan(&x, &total(&x[0].matmul(&x[1])?)?.grads(&x)?);
    assert_eq!(plan.flops(), 0.0, "{plan}");
    Ok(())
}

#[test]
fn separate_calls_add_what_one_call_adds() -> Result<()> {
    let nodes = |together: usize| -> Result<usize> {
        let x = inputs(&[&[4_usize, 4][..]; 6]);
        let layer = |y: AnyTensor, w: &AnyTensor| y.matmul(w)?.tanh();
        let loss = total(&x[1..].iter().try_fold(x[0].clone(), layer)?)?;
        for some in x.chunks(together).rev().chain([&x[..]]) {
            loss.grads(some)?;
        }
        Ok(loss.graph().version())
    };
    assert_eq!(nodes(1)?, nodes(6)?);
    Ok(())
}

/// Two layers of convolution.
fn convolutions(x: &[AnyTensor]) -> Result<AnyTensor> {
    let layer = |x: &[AnyTensor]| {
        let windows = x[0].pad(&[(0, 0), (1, 1)], 0.0)?.windows(1, 3, 1)?;
        let y = AnyTensor::einsum("cia,oca->oi", &[&windows, &x[1]])?;
        let twice = x[0].graph().repeat(2, &[y], |_, y| Ok(vec![y[0].sin()?]))?;
        Ok(vec![twice[0].tanh()?])
    };
    let hidden = layer(x)?;
    total(&layer(&[hidden[0].clone(), x[1].clone()])?[0])
}

type Layer<'a> = &'a dyn Fn(&[AnyTensor]) -> Result<Vec<AnyTensor>>;
type Wrap = fn(&[AnyTensor], Layer<'_>) -> Result<Vec<AnyTensor>>;

/// A gradient through a call repeats its body, and counts on this.
#[test]
fn repeated_padding_and_loops_are_computed_once() -> Result<()> {
    let x = inputs(&[&[8, 100], &[8, 8, 3]]);
    let [first, second] = [(); 2].map(|()| convolutions(&x));
    let (first, second) = (first?, second?);
    let (once, twice) = (
        plan(&x, std::slice::from_ref(&first)),
        plan(&x, &[(first + second)?]),
    );
    assert_eq!(twice.flops(), once.flops(), "{twice}");
    assert_eq!(twice.to_string().matches("steps of").count(), 2, "{twice}");
    Ok(())
}

#[test]
fn recomputed_layers_keep_only_their_arguments() -> Result<()> {
    let (layers, rows, width, hidden) = (12, 192, 32, 512);
    let cost = |wrap: Wrap| -> Result<(usize, f64)> {
        let x = inputs(&[&[rows, width], &[width, hidden], &[hidden, width]]);
        let layer = |x: &[AnyTensor]| Ok(vec![x[0].matmul(&x[1])?.tanh()?.matmul(&x[2])?.sin()?]);
        let mut y = x[0].clone();
        for _ in 0..layers {
            y = wrap(&[y, x[1].clone(), x[2].clone()], &layer)?.remove(0);
        }
        let loss = total(&y)?;
        let plan = plan(&x, &[loss.grads(&x)?, vec![loss]].concat());
        Ok((plan.peak_bytes(), plan.flops()))
    };
    let plain = cost(|x, layer| layer(x))?;
    let recomputed = cost(|x, layer| x[0].graph().recompute(&Vec::from_iter(x), layer))?;
    assert_eq!(recomputed.1, plain.1 * 4.0 / 3.0);
    assert!(
        2 * recomputed.0 < plain.0,
        "{recomputed:?} against {plain:?}"
    );
    Ok(())
}

#[test]
fn masks_that_hide_no_row_or_column_guard_no_product() -> Result<()> {
    let hiders: [fn(&AnyTensor) -> Result<AnyTensor>; 5] = [
        |s| s.relu(),
        |s| s.greater(0.0)?.select(s, (s * 0.1)?),
        |s| AnyTensor::concat(&[s.slice(1, 9, 55, 1)?, s.slice(1, 0, 9, 1)?], 1),
        |s| s.log_softmax(1),
        |s| {
            let i = s.graph().arange(DType::I64, 64)?;
            i.less_equal(i.reshape([64, 1])?)?
                .select(s, f32::NEG_INFINITY)
        },
    ];
    let x = inputs(&[&[64, 16], &[64, 16]]);
    for hider in hiders {
        let loss = total(
            &hider(&AnyTensor::einsum("id,jd->ij", &x)?)?
                .softmax(1)?
                .pow(2)?,
        )?;
        let text = plan(&x, &loss.grads(&x)?).to_string();
        let is_guard = |row: &str| row.contains("[64, 16]") && !row.contains("contract ");
        assert!(!text.lines().any(is_guard), "{text}");
    }
    Ok(())
}

#[test]
fn a_call_costs_what_its_body_would() -> Result<()> {
    macro_rules! both_ways {
        (|$x:ident, $t:ident, $ids:ident, $w:ident| $($layer:tt)*) => {
            graph! {
                fn layer<N, V, D>($x: f32[N, D], $t: f32[V, D], $ids: i64[N], $w: f32[D, D]) -> f32[N, D] {
                    $($layer)*
                    $x
                }
                fn called<N, V, D>(x: f32[N, D], t: f32[V, D], ids: i64[N], w: f32[D, D]) -> (f32[V, D], f32[D, D]) {
                    let y = layer(layer(layer(x, t, ids, w), t, ids, w), t, ids, w);
                    grad(sum[n, d](y[n, d]), (t, w))
                }
                fn written<N, V, D>($x: f32[N, D], $t: f32[V, D], $ids: i64[N], $w: f32[D, D]) -> (f32[V, D], f32[D, D]) {
                    $($layer)* $($layer)* $($layer)*
                    grad(sum[n, d]($x[n, d]), ($t, $w))
                }
            }
        };
    }
    both_ways! { |x, t, ids, w|
        let e[n, d] = t[ids[n], d] + x[n, d];
        let c[n, d] = e[n, d] - mean[k](e[n, k]);
        let z[n, d] = c[n, d] / sqrt(mean[k](c[n, k] * c[n, k]) + 1e-5);
        let s[i, j] = relu(z @ w)[i, d] * z[j, d];
        let p[i, j] = softmax[j](if j <= i { s[i, j] } else { -inf });
        let x = tanh(p @ z) + e;
    }
    let [x, t, w] = [(40, 16), (500, 16), (16, 16)].map(Array2::zeros);
    let (ids, config) = (Array1::zeros(40), Config::default());
    let called = called::prepare(&config)?.plan(&x, &t, &ids, &w)?;
    let written = written::prepare(&config)?.plan(&x, &t, &ids, &w)?;
    let totals = |plan: &Plan| {
        plan.to_string()
            .lines()
            .find(|row| row.ends_with("at peak"))
            .map(String::from)
    };
    assert_eq!(
        totals(&called).unwrap(),
        totals(&written).unwrap(),
        "{called}\n{written}"
    );
    Ok(())
}

graph! {
    fn entropy<N, D, K>(x: f32[N, D], w: f32[D, K], ids: i64[N]) -> f32[D, K] {
        let l[i, j] = log_softmax[j](sum[d](x[i, d] * w[d, j]));
        grad(-mean[n](l[n, ids[n]]), w)
    }

    fn padded<B, D, E>(x: f64[B, D], w: f64[D, E], keep: bool[B]) -> f64[D, E] {
        let y = tanh(x @ w);
        grad(sum[i, j](if keep[i] { y[i, j] * y[i, j] } else { 0 }), w)
    }

    fn causal<S>(q: f32[S, 4], k: f32[S, 4]) -> f32[S, 4] {
        let p[i, j] = softmax[j](if j <= i { sum[d](q[i, d] * k[j, d]) } else { -inf });
        grad(sum[i, j](p[i, j] * p[i, j]), k)
    }
}

#[test]
fn a_cross_entropy_checks_its_labels_in_its_scatter() -> Result<()> {
    let (x, mut w) = (Array2::ones([2, 1]), Array2::zeros([1, 3]));
    let plan = entropy::prepare(&Config::default())?.plan(&x, &w, &[0, 1])?;
    assert!(!plan.to_string().contains("check"), "{plan}");
    for logit in [0.0, f32::NEG_INFINITY] {
        w.fill(logit);
        let error = entropy::run(&x, &w, &[0, 3]).unwrap_err();
        assert!(matches!(error, Error::OutOfBounds { .. }), "{error}");
    }
    assert_eq!(entropy::run(&x, &w, &[0, 2])?, Array2::<f32>::zeros([1, 3]));
    Ok(())
}

#[test]
fn a_padded_batch_takes_no_pass_over_a_layer_s_input() -> Result<()> {
    let wave = |(i, j)| ((3 * i + 7 * j) as f64).sin() / 8.0;
    let [x, w] = [(64, 80), (80, 96)].map(|shape| Array2::from_shape_fn(shape, wave));
    let keep = Array1::from_shape_fn(64, |row| row % 5 != 0);
    let plan = padded::prepare(&Config::default())?.plan(&x, &w, &keep)?;
    let is_pass = |row: &str| row.contains("f64[64, 80]") && !row.contains(".then.");
    assert!(!plan.to_string().lines().any(is_pass), "{plan}");

    let expected = padded::prepare(&Config::default().optimize(false))?.run(&x, &w, &keep)?;
    for (at, value) in [([0, 0], 9.0), ([5, 0], f64::NAN), ([60, 79], f64::INFINITY)] {
        let mut x = x.clone();
        x[at] = value;
        let errors = padded::run(&x, &w, &keep)? - &expected;
        assert!(errors.iter().all(|error| error.abs() < 1e-12), "{value}");
    }
    Ok(())
}

#[test]
fn a_causal_mask_that_is_too_large_to_fold_guards_no_product() -> Result<()> {
    let x = Array2::zeros([4096, 4]);
    let plan = causal::prepare(&Config::default())?.plan(&x, &x)?;
    assert!(!plan.to_string().contains("any"), "{plan}");
    Ok(())
}

/// Whether a row or a column has an element that counts is decided from the inequality alone.
#[test]
fn triangular_masks_guard_the_rows_and_columns_that_they_hide() -> Result<()> {
    for (shift, negates) in (-2..=2).flat_map(|shift| [(shift, false), (shift, true)]) {
        let graph = Graph::new();
        let (i, j) = (graph.arange(DType::I64, 3)?, graph.arange(DType::I64, 4)?);
        let mut test = j.less_equal((i.reshape([3, 1])? + shift)?)?;
        if negates {
            test = (!test)?;
        }
        let counts = |i: usize, j: usize| (j as i32 <= i as i32 + shift) != negates;
        let rows = Array1::from_shape_fn(3, |i| (0..4).filter(|&j| counts(i, j)).count() as f64);
        let columns = Array1::from_shape_fn(4, |j| (0..3).filter(|&i| counts(i, j)).count() as f64);
        let mut x = Vec::new();
        let mut arrays: Vec<AnyArray> = Vec::new();
        for counts in [&rows, &columns] {
            let value = |(n, _)| if counts[n] > 0.0 { 1.0 } else { f64::NAN };
            arrays.push(Array2::from_shape_fn([counts.len(), 1], value).into());
            x.push(graph.input("x", DType::F64, [counts.len(), 1])?);
        }
        let loss = total(&test.select(AnyTensor::einsum("id,jd->ij", &x)?, 0.0)?)?;
        let found = Session::new(&graph).run(&loss.grads(&x)?, feeding(&x, &arrays))?;
        assert_eq!(parts(&found[0]), rows.to_vec(), "{shift}, {negates}");
        assert_eq!(parts(&found[1]), columns.to_vec(), "{shift}, {negates}");
    }
    Ok(())
}
