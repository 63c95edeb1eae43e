//! Ten steps of each optimiser, on a network with a batch norm and a frozen layer.

use eingraph::{Graph, Session, feeds, graph};
use ndarray::array;

graph! {
    use eingraph::nn::{self, BatchNorm, Linear};

    pub struct Net<T: Float> {
        up: Linear<T, 3, 4, Bias = false>,
        norm: BatchNorm<T, 4>,
        #[frozen] fixed: Linear<T, 4, 4>,
        down: Linear<T, 4, 2>,
    }

    /// The network with its new statistics, and its gradient.
    pub fn backward<T: Float>(net: Net<T>, x: T[6, 3], y: T[6, 2]) -> (Net<T>, Net<T>) {
        let (h, norm) = nn::batch_norm(nn::linear(x, net.up), net.norm, training = true);
        let loss = nn::mse_loss(nn::linear(nn::linear(tanh(h), net.fixed), net.down), y);
        (Net { norm, ..net }, grad(loss, net))
    }
}

macro_rules! optimisers {
    ($T:ident) => {
        optimisers! {
            $T
            sgd: Sgd { optim::sgd(p, g, state) }
            momentum: Sgd { optim::sgd(p, optim::clip_grad_norm(g, 0.25), state, 0.1, 0.9) }
            nesterov: Sgd { optim::sgd(p, g, state, 0.1, 0.8, if rank(p) > 1 { 0.5 } else { 0 }, nesterov = true) }
            adam: Adam { optim::adam(p, g, state) }
            tuned: Adam { optim::adam(p, g, state, 0.05, 0.8, 0.9, 0.01, 0.25) }
            adamw: Adam { optim::adamw(p, g, state) }
            scheduled: Adam { optim::adamw(
                p,
                optim::clip_grad_norm(g, 0.25),
                state,
                lr = 0.1 * optim::warmup_cosine(state.step, 3, 10, last = 0.1),
                weight_decay = if rank(p) > 1 { 0.5 } else { 0 },
            ) }
        }
    };
    ($T:ident $($name:ident: $State:ident { $($step:tt)* })*) => {
        eingraph::graph! {
            use eingraph::optim;
            use super::{Net, backward};

            graph Cases {
                input x: $T[6, 3];
                input y: $T[6, 2];
                input start: Net<$T>;
                $(
                    let mut net = start;
                    let mut state: optim::$State<Net<$T>> = zeros();
                    for _ in 0..10 {
                        let (p, g) = backward(net, x, y);
                        (net, state) = $($step)*;
                    }
                    let $name = net;
                )*

                let mut z[n] = complex(x[n, 0], y[n, 0]);
                let mut moments = optim::Adam { exp_avg: 0 * z, exp_avg_sq: 0 * z, step: 0 };
                for _ in 0..10 {
                    let g = grad(sum[n](square(abs(z[n] * z[n] - complex(0, 1)))), z);
                    (z, moments) = optim::adamw(z, optim::clip_grad_norm(g, 2), moments, lr = 0.1);
                }
                let (real, imaginary) = (re(z), im(z));
            }
        }
    };
}

like_pytorch!(optimisers);

#[test]
fn schedules_hold_their_last_value() {
    use eingraph::optim::{cosine, warmup, warmup_cosine};
    assert_eq!(
        [0, 1, 4, 9].map(|step| warmup::run(step, 4).unwrap()),
        [0.0, 0.25, 1.0, 1.0]
    );
    assert_eq!(
        [0, 4, 9].map(|step| cosine::run(step, 4, 0.5).unwrap()),
        [1.0, 0.5, 0.5]
    );
    assert_eq!(
        [0, 4].map(|step| warmup_cosine::run(step, 0, 4, 0.0).unwrap()),
        [1.0, 0.0]
    );
}

#[test]
fn variables_of_several_types_take_a_step_after_an_export() {
    graph! {
        use eingraph::optim::{self, Adam};

        struct Mixed { single: f32[2], double: f64[], count: i64[], #[frozen] mask: f32[] }

        graph Fit {
            var net: Mixed = Mixed { single: [3, 4], double: 12, count: 7, mask: -inf };
            var state: Adam<Mixed> = zeros();
            let g = grad(net.single @ net.single / 2 + square(net.double) as f32 / 2, net);
            pub let norm = optim::global_norm(g);
            let (next, moments) = optim::adamw(net, optim::clip_grad_norm(g, 1), state, 0.5, eps = 0, weight_decay = 1);
            after(assign((net, state), (next, moments))) { pub let stepped = net; }
        }
    }
    let (original, graph) = (Graph::new(), Graph::new());
    Fit::new_in(&original).unwrap();
    let stored = original.as_graph_def(&Default::default()).unwrap();
    let options = eingraph::ImportOptions::default().prefix("");
    graph.import_graph_def(&stored, &options).unwrap();
    let names = [
        "norm",
        "stepped.single",
        "stepped.double",
        "stepped.count",
        "stepped.mask",
    ];
    let found = Session::new(&graph).run(names, feeds![]).unwrap();
    let found = ndarray::Array::from_iter(found.iter().flat_map(super::pytorch::elements));
    assert_eq!(
        found.mapv(|x| (x * 1e4).round() / 1e4),
        array![13.0, 1.0, 1.5, 5.5, 7.0, -f64::INFINITY]
    );
}
