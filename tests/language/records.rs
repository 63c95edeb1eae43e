//! `struct` items and arrays, inside a block and as Rust sees them.

use eingraph::{Config, Const, Graph, Session, Tensor, feeds, graph};
use ndarray::{Array1, Array2, array};

use crate::assert_fails;

const DEPTH: usize = 2;

graph! {
    /// A layer.
    pub struct Linear<I, O> { weight: f64[O, I], bias: f64[O] }

    pub struct Net {
        #[name = "encoder.layer"]
        layers: [Linear<2, 2>; DEPTH],
        gain: f64[],
    }

    fn linear<I, O>(x: f64[I], layer: Linear<I, O>) -> f64[O] {
        let y[o] = sum[i](layer.weight[o, i] * x[i]) + layer.bias[o];
        y
    }

    fn forward(mut x: f64[2], net: Net) -> f64[2] {
        for l in 0..DEPTH { x = linear(x, net.layers[l]); }
        x * net.gain
    }

    fn deep<L, D>(mut x: f64[D], layers: [Linear<D, D>; L]) -> f64[D] {
        for l in 0..L { x = linear(x, layers[l]); }
        x + L
    }

    fn blend(a: Net, b: Net, share: f64[]) -> Net { a * (1 - share) + b * share }

    graph Trainer {
        input x: f64[2];
        input teacher: Net;
        var net: Net = 0.5;
        var m: Net = zeros();
        var v: Net = zeros();
        var t: f64[] = 0;

        let error = forward(x, net) - forward(x, teacher);
        pub let loss = sum[i](error[i] * error[i]);
        pub let g = grad(loss, net);
        pub let norm = sqrt(sum(g * g));
        let step = assign(t, t + 1);
        let mean = assign(m, 0.9 * m + 0.1 * g) / (1 - pow(0.9, step));
        let square = assign(v, 0.999 * v + 0.001 * g * g) / (1 - pow(0.999, step));
        pub let update = assign(net, net - 0.05 * mean / (sqrt(square) + 1e-8));
        pub let reset = assign(net.layers[1].bias, zeros());
    }
}

fn net() -> Net {
    let layer = |weight, bias| Linear { weight, bias };
    Net {
        layers: vec![
            layer(array![[1.0, 2.0], [0.0, 1.0]], array![1.0, 0.0]),
            layer(array![[0.0, 1.0], [1.0, 0.0]], array![0.0, 1.0]),
        ],
        gain: 2.0,
    }
}

#[test]
fn a_record_holds_whatever_feeds_its_tensors() {
    let (weight, x) = (array![[1.0, 0.0], [2.0, 1.0]], [1.0, 1.0]);
    assert_eq!(
        linear::run(
            &x,
            &Linear {
                weight: &weight,
                bias: [0.5, 0.0]
            }
        )
        .unwrap(),
        array![1.5, 3.0]
    );
    assert_eq!(
        linear::run(
            &x,
            &Linear {
                weight: weight.t(),
                bias: vec![0.0; 2]
            }
        )
        .unwrap(),
        array![3.0, 1.0]
    );
    assert_eq!(
        linear::run(
            &x,
            &Linear {
                weight: [[1.0, 2.0]],
                bias: &[1.0][..]
            }
        )
        .unwrap(),
        array![4.0]
    );
    assert_eq!(forward::run(&x, &net()).unwrap(), array![2.0, 10.0]);
    let Net { layers, gain } = net();
    assert_eq!(
        forward::run(
            &x,
            &Net {
                layers: [&layers[0], &layers[1]],
                gain
            }
        )
        .unwrap(),
        array![2.0, 10.0]
    );
}

#[test]
fn a_result_is_the_same_struct_of_owned_arrays() {
    let mut other = net();
    other.gain = 4.0;
    other.layers[1].bias.fill(3.0);
    let mut expected = net();
    expected.gain = 3.0;
    expected.layers[1].bias = array![1.5, 2.0];
    assert_eq!(blend::run(&net(), &other, 0.5).unwrap(), expected);
    let mut out = net();
    blend::run_into(&net(), &other, 0.5, &mut out).unwrap();
    assert_eq!(out, expected);
    out.layers.pop();
    assert_fails(
        blend::run_into(&net(), &other, 0.5, &mut out),
        "`result.layers` has length 2, but is given one of length 1",
    );
}

#[test]
fn a_wrong_leaf_or_length_is_named() {
    let mut wrong = net();
    wrong.layers[1].bias = Array1::zeros(3);
    assert_fails(
        forward::run(&[0.0; 2], &wrong),
        "`net.encoder.layer.1.bias`",
    );
    wrong.layers.pop();
    let message = "the array `net.layers` has length 2, but is given one of length 1";
    assert_fails(forward::run(&[0.0; 2], &wrong), message);
    assert_fails(
        forward::prepare(&Config::default())
            .unwrap()
            .run(&[0.0; 2], &wrong),
        message,
    );

    let graph = Graph::new();
    let (model, session) = (Trainer::new_in(&graph).unwrap(), Session::new(&graph));
    assert_fails(
        session.set(&model.net, &wrong),
        "`encoder.layer` has length 2",
    );
    assert_fails(
        session.run(
            &model.loss,
            feeds![model.x => &[0.0; 2], model.teacher => &wrong],
        ),
        "has length 2",
    );
}

#[test]
fn a_dimension_counts_the_entries_of_an_array() {
    let (layers, x) = (net().layers, [1.0, 1.0]);
    assert_eq!(deep::run(&x, &layers).unwrap(), array![3.0, 7.0]);
    assert_eq!(deep::run(&x, &layers[..1]).unwrap(), array![5.0, 2.0]);
    assert_eq!(deep::run(&x, &layers[..0]).unwrap(), array![1.0, 1.0]);
    let prepared = deep::prepare(&Config::default(), 2).unwrap();
    assert_eq!(prepared.run(&x, &layers).unwrap(), array![3.0, 7.0]);
    assert_fails(prepared.plan(&x, &layers[..1]), "has length 2");
}

#[test]
fn handles_are_typed_by_field_and_named_by_path() {
    let graph = Graph::new();
    let (model, session) = (Trainer::new_in(&graph).unwrap(), Session::new(&graph));
    let weight: &Tensor<f64, (Const<2>, Const<2>)> = &model.net.layers[1].weight;
    assert_eq!(weight.name(), "net.encoder.layer.1.weight");
    assert_eq!(model.g.gain.name(), "g.gain");
    assert_eq!(session.get(weight).unwrap(), Array2::from_elem((2, 2), 0.5));

    session.set(&model.net, &net()).unwrap();
    assert_eq!(session.get(&model.net).unwrap(), net());
    session.set(&model.m.layers, &net().layers).unwrap();
    assert_eq!(session.get(&model.m.layers[0]).unwrap(), net().layers[0]);
    let y = forward(&model.x, &model.net).unwrap();
    let mixed = blend(&model.net, &model.v, &model.t).unwrap();
    assert_eq!(
        session
            .run((&y, &mixed), feeds![model.x => &[1.0, 1.0]])
            .unwrap(),
        (array![2.0, 10.0], net())
    );
    session.run(model.reset.done(), feeds![]).unwrap();
    assert_eq!(
        session.get(&model.net.layers[1].bias).unwrap(),
        array![0.0, 0.0]
    );
}

#[test]
fn adam_is_a_few_lines() {
    let graph = Graph::new();
    let (model, session, teacher) = (
        Trainer::new_in(&graph).unwrap(),
        Session::new(&graph),
        net(),
    );
    let feeds = || feeds![model.x => &[1.0, 1.0], model.teacher => &teacher];
    let (first, g, norm) = session
        .run((&model.loss, &model.g, &model.norm), feeds())
        .unwrap();
    assert_eq!(
        (first, g.gain, &g.layers[1].bias),
        (82.0, -40.0, &array![-1.0, -9.0])
    );
    let squares = g
        .layers
        .iter()
        .flat_map(|layer| layer.weight.iter().chain(&layer.bias))
        .map(|x| x * x);
    assert_eq!(norm, (squares.sum::<f64>() + 1600.0).sqrt());
    for _ in 0..300 {
        let () = session.run(model.update.done(), feeds()).unwrap();
    }
    assert!(session.run(&model.loss, feeds()).unwrap() < 1e-4);
}

#[test]
fn literals_build_records_and_arrays() {
    graph! {
        struct Point<T: Float, N> { at: T[N], mass: T[] }

        struct Cloud<T: Float> { grid: [[Point<T, 2>; 2]; 3], ids: [i64[2]; 2] }

        fn build<T: Float>(at: T[2]) -> (Cloud<T>, Point<T, 2>) {
            let first = Point { at, mass: 1 };
            let second = Point { mass: 2, ..first };
            let cloud = Cloud { grid: [[first, second]; 3], ids: [[1, 2], [3, 4]] };
            (cloud, Point { at: ones(), mass: cloud.grid[2][1].mass + cloud.ids[1][0] as T })
        }

        fn round<N>(p: Point<f64, N>, limit: f32[]) -> Point<f32, N> {
            let p = p as f32;
            if max(abs(p)) > limit { zeros() } else { floor(if p > 0 { p } else { -p }) }
        }
    }
    let (cloud, point) = build::run(&[5.0_f32, 6.0]).unwrap();
    let row = [1.0, 2.0]
        .map(|mass| Point {
            at: array![5.0, 6.0],
            mass,
        })
        .to_vec();
    assert_eq!(
        cloud,
        Cloud {
            grid: vec![row; 3],
            ids: vec![array![1, 2], array![3, 4]]
        }
    );
    assert_eq!(
        point,
        Point {
            at: array![1.0, 1.0],
            mass: 5.0
        }
    );
    let point = Point {
        at: [-1.5],
        mass: 2.5,
    };
    assert_eq!(
        round::run(&point, 3.0).unwrap(),
        Point {
            at: array![1.0],
            mass: 2.0
        }
    );
    assert_eq!(
        round::run(&point, 2.0).unwrap(),
        Point {
            at: array![0.0],
            mass: 0.0
        }
    );
}

#[test]
fn parts_of_a_let_mut_are_assigned_and_carried() {
    graph! {
        struct Slot { k: i64[3], v: i64[] }

        struct State { slots: [[Slot; 2]; 2], count: i64[] }

        fn fill(pos: i64[]) -> State {
            let mut state: State = zeros();
            for a in 0..2 {
                for b in 0..2 { state.slots[a][b].k[pos[] + t] = [a, b][t] + 1; }
            }
            for _ in 0..3 {
                state.count += 1;
                state.slots[1][0].v += state.count;
            }
            state.slots[0][1] = state.slots[1][0] * 2;
            for _ in 0..2 { state += 1; }
            state
        }
    }
    let slot = |k: [i64; 3], v| Slot {
        k: Array1::from(k.to_vec()),
        v,
    };
    let slots = vec![
        vec![slot([2, 3, 3], 2), slot([2, 6, 4], 14)],
        vec![slot([2, 4, 3], 8), slot([2, 4, 4], 2)],
    ];
    assert_eq!(fill::run(1).unwrap(), State { slots, count: 5 });
}

#[test]
fn another_crate_s_record_is_a_plain_struct() {
    let layer = layers::Layer {
        weight: [[2.0]],
        Bias: [1.0],
    };
    assert_eq!(
        layers::stack::run(&[[1.0]], &[&layer, &layer], 2).unwrap(),
        array![[31.0]]
    );
}

#[test]
fn a_long_array_builds_from_a_short_table() {
    graph! {
        struct Cell { gain: i64[], bias: i64[2] }

        graph Chain {
            dim L;
            var cells: [Cell; L] = 1;
            let mut new = cells;
            pub let mut x: i64[2] = zeros();
            for l in 0..L {
                x = x * cells[l].gain + cells[L - 1 - l].bias;
                new[l].bias[1] = l;
            }
            after(assign(cells, new)) {
                pub let total = sum(cells);
            }
        }
    }
    let graph = Graph::new();
    let (chain, session) = (Chain::new_in(&graph, 200).unwrap(), Session::new(&graph));
    let found = session.run((&chain.x, &chain.total), feeds![]).unwrap();
    assert_eq!(found, (array![200, 200], 400 + 199 * 100));
    assert_fails(Chain::new_in(&graph, 0), "has no tensors");
    assert_fails(
        Chain::new_in(&graph, usize::MAX / 2),
        "a length must be from 0 to",
    );
}
