//! `use` in a block, by every kind of path.

use eingraph::nn::Linear;
use eingraph::{Graph, Record, Session, feeds, graph};
use ndarray::{Array1, Array3, array};

use crate::{assert_fails, sample};

graph! {
    use self::later::{double, Pair as Two};
    use later::inner::{self as deep, WIDTH};
    use deep::triple;

    fn sixfold<N>(x: f32[N]) -> f32[N] { triple(double(x)) }
    fn swapped(p: Two<WIDTH>) -> Two<deep::WIDTH> { later::Pair { a: p.b, b: deep::triple(p.a) } }
    fn beside_rust<N>(x: f32[N]) -> f32[N] { later::negated(double(x)) }
}

// Two blocks of a module may import the same name, which Rust may have too.
graph! {
    use later::double;
    use eingraph::nn::Linear;

    fn doubled(p: Linear<f32, 1, 1>) -> f32[1] { double(p.bias) }
}

mod later {
    use eingraph::{Result, Shape, Tensor};

    pub use self::hidden::*;

    pub fn negated<S: Shape>(x: &Tensor<f32, S>) -> Result<Tensor<f32, S>> {
        (-&**x)?.typed()
    }

    mod hidden {
        eingraph::graph! {
            pub fn double(x: f32[...]) -> f32[...] { 2 * x }
            pub struct Pair<N> { a: f32[N], b: f32[N] }
        }
    }

    pub mod inner {
        pub const WIDTH: usize = 2;

        eingraph::graph! {
            use super::double;

            pub(crate) fn triple<N>(x: f32[N]) -> f32[N] { double(x) + x }
        }
    }
}

#[test]
fn functions_records_modules_and_consts_come_by_use() {
    assert_eq!(sixfold::run(&[1.0, 2.0]).unwrap(), array![6.0, 12.0]);
    let pair = swapped::run(&later::Pair {
        a: [1.0, 2.0],
        b: [3.0, 4.0],
    })
    .unwrap();
    assert_eq!((pair.a, pair.b), (array![3.0, 4.0], array![3.0, 6.0]));
    assert_eq!(beside_rust::run(&[1.0]).unwrap(), array![-2.0]);
    let layer = Linear {
        weight: [[1.0]],
        bias: [4.0],
    };
    assert_eq!(doubled::run(&layer).unwrap(), array![8.0]);
}

#[test]
fn blocks_in_a_function_body_use_each_other() {
    graph! {
        use local::square as own;
        use first;

        fn second(x: f64[]) -> f64[] { own(first(x)) + square(x) }
    }
    graph! {
        pub fn first(x: f64[]) -> f64[] { x + 1 }
    }
    mod local {
        eingraph::graph! {
            pub fn square(x: f64[]) -> f64[] { 10 * x * x }
        }
    }
    assert_eq!(second::run(2.0).unwrap(), 94.0);
}

mod globs {
    eingraph::graph! {
        use eingraph::nn::*;

        pub fn one(x: f32[2], p: Linear<f32, 2, 1>) -> f32[1] { relu(linear(x, p)) }
    }

    eingraph::graph! {
        use eingraph::nn::*;
        use super::later::*;
        use crate::imports::later::inner::*;

        pub fn several(x: f32[WIDTH], p: Linear<f32, 2, 1>) -> Pair<1> {
            Pair { a: triple(linear(x, p)), b: double(p.bias) }
        }
    }
}

#[test]
fn globs_give_what_the_block_lacks() {
    let layer = Linear {
        weight: [[1.0, 2.0]],
        bias: [4.0],
    };
    assert_eq!(globs::one::run(&[1.0, 1.0], &layer).unwrap(), array![7.0]);
    let pair = globs::several::run(&[1.0, 1.0], &layer).unwrap();
    assert_eq!((pair.a[0], pair.b[0]), (21.0, 8.0));
}

macro_rules! scaling {
    ($($module:ident $factor:literal)*) => {$(
        mod $module {
            eingraph::graph! {
                pub struct Gain { gain: f32[] = $factor }
                pub fn scale(x: f32[]) -> f32[] { x * $factor }
            }
        }
    )*};
}

scaling!(two 2 three 3 two_again 2);

macro_rules! using {
    ($name:ident $($path:path)*) => {
        graph! {
            $(use $path;)*
            fn $name(x: f32[]) -> f32[] {
                let gain: three::Gain = init(0);
                two::scale(three::scale(two_again::scale(x))) + gain.gain
            }
        }
    };
}

using!(twelvefold self::two self::three self::two_again);

#[test]
fn blocks_that_one_macro_writes_are_told_apart() {
    assert_eq!(twelvefold::run(1.0).unwrap(), 15.0);
}

graph! {
    use encoder::{Encoder, encode, down, pairs};

    graph Model<B> {
        dim Layers;
        input x: f32[B, 5, 4];
        var net: Encoder<4, Layers> = init(1);
        pub let y = encode(x, net);
        // This block never names these records, nor the private const in their shapes.
        pub let last = down(net.feeds[Layers - 1]);
        pub let slope = grad(sum[...](pow(y[...], 3)), net);
    }

    fn neighbours<B, N>(x: f32[B, N]) -> f32[B, N - 3] { pairs(pairs(x), gap = 2) }
}

#[test]
fn a_crate_uses_a_crate_that_renames_another() {
    let graph = Graph::new();
    let (model, session) = (Model::new_in(&graph, 2).unwrap(), Session::new(&graph));
    let x: Array3<f32> = sample((2, 5, 4), 1);
    let fetches = (&model.y, &model.last, &model.slope, &model.net);
    let (y, last, slope, net) = session.run(fetches, feeds![model.x => &x]).unwrap();
    let Linear { weight, bias: () } = last;
    assert_eq!(weight, net.feeds[1].down.weight);
    assert!(slope.feeds[0].up.bias.iter().any(|&x| x != 0.0));

    let mut expected = x;
    for gate in &net.feeds {
        expected += &layers::gated::gate::run(&expected, gate).unwrap();
    }
    let expected = eingraph::nn::layer_norm::run(&expected, &net.norm, 1e-5).unwrap();
    assert!((y - expected).iter().all(|error| error.abs() < 1e-5));
    let paths = Vec::from_iter(net.leaves().into_iter().map(|(path, _)| path));
    assert_eq!(
        paths[4..],
        ["feeds.1.up.bias", "feeds.1.down.weight", "norm.weight"]
    );
}

#[test]
fn defaults_and_conditions_cross_crates() {
    let x = [[1.0, 2.0, 4.0, 8.0]];
    assert_eq!(neighbours::run(&x).unwrap(), array![[15.0]]);
    assert_fails(neighbours::run(&[[1.0, 2.0]]), "negative");
}

graph! {
    use layers::{cube, gated::Gate};
    use self::kernels as own;

    #[grad = own::through]
    fn snap(x: f64[...]) -> f64[...] { round(x) }
    fn slopes<N>(x: f64[N]) -> f64[N] { grad(sum[i](cube(snap(x))[i]), x) }
    extern fn first_bias(p: Gate<1>, x: f32[..., 2]) -> f32[...] = own::first_bias;
}

mod kernels {
    use eingraph::nn::Linear;
    use ndarray::{ArrayView1, ArrayView2, ArrayViewD, ArrayViewMutD};

    type Layer<'a, Bias> = Linear<ArrayView2<'a, f32>, Bias>;

    pub fn first_bias(
        p: layers::gated::Gate<Layer<ArrayView1<f32>>, Layer<()>>,
        x: ArrayViewD<f32>,
        mut y: ArrayViewMutD<f32>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        y.fill(p.up.bias[0] + x.sum());
        Ok(())
    }

    eingraph::graph! {
        pub fn through(x: f64[...], y: f64[...], dy: f64[...]) -> f64[...] { dy }
    }
}

#[test]
fn rules_and_kernels_come_by_use() {
    assert_eq!(slopes::run(&[1.9]).unwrap(), array![12.0]);
    let gate = layers::gated::Gate {
        up: Linear {
            weight: [[0.0]; 6],
            bias: [7.0; 6],
        },
        down: Linear {
            weight: [[0.0; 3]],
            bias: (),
        },
    };
    let y: Array1<f32> = first_bias::run(&gate, &[[1.0, 2.0]]).unwrap();
    assert_eq!(y, array![10.0]);
}

mod conditional {
    macro_rules! block {
        ($(#[$off:meta])*) => {
            eingraph::graph! {
                #[cfg(test)]
                use eingraph::nn::relu6 as activation;
                #[cfg(not(test))]
                use nowhere::activation;
                use eingraph::nn;

                /// Its import is absent.
                $(#[$off])*
                pub fn shifted(x: f32[], p: nowhere::Shift) -> f32[] { nn::nothing(x, p) }

                #[cfg(test)]
                #[cfg(all(test, not(any())))]
                pub fn shifted(x: f32[]) -> f32[] { activation(x) + 1 }

                pub fn doubled(x: f32[]) -> f32[] { 2 * shifted(x) }
            }
        };
    }

    block!(#[cfg(any())]);
}

#[test]
fn what_a_cfg_leaves_out_imports_nothing() {
    assert_eq!(conditional::doubled::run(9.0).unwrap(), 14.0);
}

graph! {
    use eingraph::nn::*;

    fn chances(x: f32[2]) -> f32[2] { let own[i] = softmax[i](x[i]); own + softmax(x) }
}

#[test]
fn a_glob_gives_a_function_with_the_name_of_a_reducer() {
    assert_eq!(chances::run(&[3.0, 3.0]).unwrap(), array![1.0, 1.0]);
}
