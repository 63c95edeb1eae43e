//! `fold_in`, and `init`, which gives each field a seed by it.

use std::collections::HashSet;

use eingraph::{DType, Graph, Record, Session, feeds, graph};
use ndarray::array;

graph! {
    use eingraph::nn::{self, ConvTranspose1d, Linear};

    fn seeds(seed: i64[], N: usize) -> i64[N, N] { let all[i: N, j: N] = fold_in(seed, i, j); all }
    fn first() -> i64[3] { fold_in(1234567, [0, 1, 2]) }
    fn draws(step: i64[]) -> f64[2, 10000] { [uniform(fold_in(0, step), [10000]), uniform(fold_in(0, step + 1), [10000])] }

    struct Block<D> {
        layer: Linear<f32, D, 3>,
        gain: f32[D] = 0.5,
        tables: [f32[2]; 2] = normal(seed),
        wide: f32[D, 8] = nn::xavier_uniform(seed),
    }
    struct Net<L> { blocks: [[Block<4>; 2]; L], up: ConvTranspose1d<f32, 4, 6, 3, Groups = 2> }

    graph Model {
        dim L;
        input seed: i64[];
        pub let net: Net<L> = init(seed);
        pub let renewed = Block { layer: init(seed + 1), ..net.blocks[0][0] };
    }
}

/// The first outputs of SplitMix64 for this seed, as published with the generator.
#[test]
fn fold_in_gives_the_same_bits_for_good() {
    let expected = array![
        6457827717110365317_u64,
        3203168211198807973,
        9817491932198370423
    ];
    assert_eq!(first::run().unwrap(), expected.mapv(|bits| bits as i64));
    let graph = Graph::new();
    let [seed, number] = ["seed", "number"].map(|name| graph.input(name, DType::I64, ()).unwrap());
    let folded = seed.fold_in(&number).unwrap().typed::<i64, ()>().unwrap();
    let found = Session::new(&graph).run(&folded, feeds![seed => 1234567_i64, number => 1_i64]);
    assert_eq!(found.unwrap(), expected[1] as i64);
}

#[test]
fn near_seeds_and_numbers_give_unrelated_streams() {
    let all = HashSet::<i64>::from_iter((0..10).flat_map(|seed| seeds::run(seed, 30).unwrap()));
    assert_eq!(all.len(), 10 * 30 * 30);
    let centred = draws::run(5).unwrap() - 0.5;
    assert!((centred.row(0).dot(&centred.row(1)) * 12.0 / 1e4).abs() < 0.04);
}

#[test]
fn each_field_and_entry_has_numbers_of_its_own() {
    let drawn = |layers, seed: i64| {
        let graph = Graph::new();
        let (model, session) = (Model::new_in(&graph, layers).unwrap(), Session::new(&graph));
        session
            .run((&model.net, &model.renewed), feeds![model.seed => seed])
            .unwrap()
    };
    let (net, renewed) = drawn(2, 1);
    let mut seen = HashSet::new();
    for (path, leaf) in net.leaves() {
        let numbers = leaf.view::<f32>().unwrap();
        match path.ends_with("gain") {
            true => assert!(numbers.iter().all(|&x| x == 0.5)),
            false => assert!(numbers.iter().all(|x| seen.insert(x.to_bits())), "{path}"),
        }
    }
    assert_eq!(net.up.weight.dim(), (4, 3, 3));
    let block = &net.blocks[0][0];
    assert!(renewed.wide == block.wide && renewed.layer != block.layer);
    assert_ne!(drawn(2, 2).0.up, net.up);
    // More layers leave the others as they were.
    let deeper = drawn(3, 1).0;
    assert_eq!(
        (&deeper.blocks[..2], &deeper.up),
        (&net.blocks[..], &net.up)
    );
}

mod scaled {
    const DEPTH: usize = 8;

    eingraph::graph! {
        pub struct Residual<D, Depth = 1, Zero: bool = false> { weight: f32[D] = if Zero { 0 } else { 1.0 / Depth } }
        pub struct Stack { layers: [Residual<1, DEPTH>; 2] }
        pub fn first(p: Residual<1, 16>) -> f32[] { p.weight[0] }
    }
}

graph! {
    use scaled::{Residual, Stack, first};

    struct Parts<Size, Count> { all: f32[Size * Count] = Count }

    fn started(Depth: usize) -> f32[7] {
        let (usual, deep, zero): (Residual<1>, Residual<1, Depth>, Residual<1, Zero = true>) = (init(1), init(1), init(1));
        let (mut stack, parts): (Stack, Parts<2, 3>) = (init(1), init(1));
        stack.layers[1] = init(2);
        [first(usual), first(deep), first(zero), first(stack.layers[0]), first(stack.layers[1]), first(init(1)), parts.all[0]]
    }
}

#[test]
fn initial_values_see_the_arguments_that_no_shape_tells() {
    let expected = array![1.0, 0.25, 0.0, 0.125, 0.125, 0.0625, 3.0];
    assert_eq!(started::run(4).unwrap(), expected);
}
