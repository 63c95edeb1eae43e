//! `pad`, `normal` and `uniform`.

use eingraph::{Graph, Session, graph};
use ndarray::array;

use crate::check;

const MARGIN: usize = 2;

#[test]
fn pad_takes_widths_and_a_value() {
    check!([N] (x: i32[N, 1] = &[[7]]) -> i32[N + 2, 3] { pad(x, [[1, 1], [0, 2]]) } == array![[0, 0, 0], [7, 0, 0], [0, 0, 0]]);
    check!([N] (x: f32[N] = &[1.0]) -> f32[2 * N + MARGIN] { pad(x, [(N, MARGIN)], -1) } == array![-1.0, 1.0, -1.0, -1.0]);
    check!([] (x: f32[1] = &[1.0], v: f32[] = 5.0) -> f32[2] { pad(x, ((0, 1),), value = v) } == array![1.0, 5.0]);
    check!([N] (x: i32[N] = &[1, 2, 4]) -> i32[N] {
        let y[i] = pad(x, [[1, 1]])[i + k] * [1, 1, 1][k] as i32;
        y
    } == array![3, 7, 6]);
}

#[test]
fn random_numbers_are_a_function_of_the_seed() {
    graph! {
        fn draw(seed: i64[]) -> (f64[4000], f32[4000], f64[]) {
            let bell: f64[4000] = normal(seed) * 2 + 1;
            let kept: bool[4000] = uniform(seed) > 0.25;
            (bell, uniform(seed, [4000]), mean[i](kept[i] as f64))
        }
    }
    let (bell, flat, kept) = draw::run(1).unwrap();
    assert!((bell.mean().unwrap() - 1.0).abs() < 0.15 && (bell.std(0.0) - 2.0).abs() < 0.15);
    assert!(
        flat.iter().all(|x| (0.0..1.0).contains(x)) && (flat.mean().unwrap() - 0.5).abs() < 0.03
    );
    assert!((kept - 0.75).abs() < 0.03);
    assert_eq!(draw::run(1).unwrap().0, bell);
    assert_ne!(draw::run(2).unwrap().0, bell);
}

#[test]
fn each_leaf_of_a_record_has_the_stream_of_its_place() {
    graph! {
        struct Pair { a: f32[3], b: f32[3] }

        struct Flat { p: f32[3], q: f32[3], r: f32[3], s: f32[3] }

        graph Model {
            var pairs: [Pair; 2] = normal(7) * 0.02;
            var flat: Flat = normal(7) * 0.02;
            var alone: f32[3] = normal(7) * 0.02;
        }
    }
    let graph = Graph::new();
    let model = Model::new_in(&graph).unwrap();
    let (pairs, flat, alone) = Session::new(&graph)
        .get((&model.pairs, &model.flat, &model.alone))
        .unwrap();
    assert_eq!(
        [&pairs[0].a, &pairs[0].b, &pairs[1].a, &pairs[1].b],
        [&flat.p, &flat.q, &flat.r, &flat.s]
    );
    assert!(alone == flat.p && flat.p != flat.q && flat.q != flat.r && flat.p != flat.r);
}
