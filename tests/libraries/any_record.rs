//! Functions over any record, `map`, and leaves chosen by their path or rank.

use eingraph::{Graph, Record, Session, feeds, graph};
use ndarray::{Array1, array};

use crate::assert_fails;

const THREE: usize = 3;

graph! {
    use layers::gated::descend;

    struct Layer<N> { weight: f32[N, N], bias: f32[N] }
    struct Net<L> { #[name = "h"] layers: [Layer<2>; L], #[frozen] gain: f32[] }
    pub(crate) struct Mixed { single: f32[2], double: f64[1, 1], count: i64[] }
    struct Average<R: Record> { mean: R, seen: i64[] }

    fn stepped<L>(p: Net<L>, g: Net<L>) -> Net<L> { descend(p, g, 0.5) }
    fn of_others(x: f32[2], all: [f32[]; 2]) -> (f32[2], [f32[]; 2]) { (descend(x, x, 2), descend(all, all, 3)) }

    fn third<R: Record>(p: R) -> R { (p + p) / THREE + 1 }
    fn thirds(p: Mixed) -> (Mixed, Mixed) { (third(p), (p + p) / THREE + 1) }
    fn unit<R: Record>(p: R) -> R { p / sqrt(sum(p * p)) }
    fn noisy<R: Record>(p: R, seed: i64[]) -> R { p + normal(seed) }
    fn noises<L>(p: Net<L>) -> (Net<L>, Net<L>) { (noisy(p, 4), p + normal(4)) }

    fn centred<T: Float>(x: T[...], by: T[] = 1) -> T[...] { x - by * mean[...](x[...]) }
    fn extremes<T: Real>(x: T[...], y: T[...]) -> (T[], T[]) { (min[...](x[...]), max[...](y[...])) }
    fn centre<R: Record>(p: R) -> R { map(centred, p, by = 0.5) }
    fn centres(p: Mixed) -> (Mixed, Mixed) { (centre(p), map(centred, p, by = 0.5)) }
    fn widest<L>(p: Net<L>) -> f32[] { let (low, high) = map(extremes, p, -p); sum(low - high) }

    fn chosen<R: Record>(p: R) -> R {
        if named(p, "h.1.bias", "gain") { 0 } else { p * if rank(p) > 1 { 10 } else { 1 } }
    }
    fn choices<L>(p: Net<L>) -> (Net<L>, Net<L>) {
        (chosen(p), if named(p, "*.1.bias") | frozen(p) { zeros() } else { p * if rank(p) > 1 { 10 } else { 1 } })
    }
    fn slope<R: Record>(p: R) -> R { grad(sum(p * p), p) }
    fn slopes<L>(p: Net<L>) -> (Net<L>, Net<L>) { (slope(p), grad(sum(p * p), p)) }

    fn averaged<R: Record>(mut state: Average<R>, p: R, weight: R<f32[]> = 1) -> Average<R> {
        for _ in 0..2 { state.mean += weight * p; }
        Average { seen: state.seen + 1, ..state }
    }

    graph Track {
        var net: Net<1> = ones();
        var state: Average<Net<1>> = zeros();
        pub let step = assign((state, net), (averaged(state, net, rank(net) as f32), 2 * net));
        pub let plain = averaged(state, net).mean.gain;
    }
}

fn net(layers: usize) -> Net {
    let layer = |l| Layer {
        weight: array![[1.0, 2.0], [3.0, 4.0]] + l as f32,
        bias: array![5.0, 6.0],
    };
    Net {
        layers: (0..layers).map(layer).collect(),
        gain: 8.0,
    }
}

fn mixed() -> Mixed {
    Mixed {
        single: array![1.0, 5.0],
        double: array![[0.1]],
        count: 7,
    }
}

#[test]
fn one_function_serves_records_arrays_and_tensors() {
    for layers in [0, 2] {
        let half = stepped::run(&net(layers), &net(layers)).unwrap();
        assert_eq!((half.gain, half.layers.len()), (4.0, layers));
        assert!(
            half.layers
                .iter()
                .all(|layer| layer.bias == array![2.5, 3.0])
        );
    }
    let (x, all) = of_others::run(&[1.0, 2.0], &[1.0, 4.0]).unwrap();
    assert_eq!((x, all), (array![-1.0, -2.0], vec![-2.0, -8.0]));
}

#[test]
fn each_leaf_keeps_its_own_element_type() {
    let (generic, written_out) = thirds::run(&mixed()).unwrap();
    assert_eq!((&generic, generic.count), (&written_out, 5));
    assert_eq!(third::run(&mixed()).unwrap(), written_out);
}

#[test]
fn rust_passes_any_record_of_arrays_or_handles() {
    let layer = Layer {
        weight: array![[3.0_f64]],
        bias: array![4.0_f64],
    };
    assert_eq!(unit::run(&layer).unwrap().bias, array![0.8]);
    let twice = layers::gated::descend::run(&vec![net(1), net(2)], &vec![net(1), net(2)], -1.0);
    assert_eq!(twice.unwrap()[1].layers[1].weight[(0, 0)], 4.0);
    assert_fails(
        layers::gated::descend::run(&net(1), &net(2), 1.0),
        "has length 1, but is given one of length 2",
    );
    assert_fails(
        unit::run(&mixed()),
        "in every leaf of `R`, but `double` holds f64",
    );

    let graph = Graph::new();
    let (track, session) = (Track::new_in(&graph).unwrap(), Session::new(&graph));
    assert_eq!(
        session
            .run(&slope(&track.net).unwrap(), feeds![])
            .unwrap()
            .layers[0]
            .bias,
        array![2.0, 2.0]
    );
}

#[test]
fn each_leaf_draws_what_it_would_in_a_named_record() {
    let (generic, written_out) = noises::run(&net(2)).unwrap();
    assert_eq!(generic, written_out);
    assert_ne!(generic.layers[0].bias, generic.layers[1].bias);
}

#[test]
fn map_calls_a_function_for_each_leaf_and_passes_over_integers() {
    let (generic, written_out) = centres::run(&mixed()).unwrap();
    let expected = Mixed {
        single: array![-0.5, 3.5],
        double: array![[0.05]],
        count: 7,
    };
    assert_eq!([&generic, &written_out], [&expected; 2]);
    assert_eq!(
        widest::run(&net(2)).unwrap(),
        2.0 * (1.0 + 5.0 + 2.0 + 5.0 + 8.0)
    );
}

#[test]
fn leaves_are_chosen_by_path_rank_and_attribute() {
    let (generic, written_out) = choices::run(&net(2)).unwrap();
    let mut expected = net(2);
    expected
        .layers
        .iter_mut()
        .for_each(|layer| layer.weight *= 10.0);
    (expected.layers[1].bias, expected.gain) = (Array1::zeros(2), 0.0);
    assert_eq!([&generic, &written_out], [&expected; 2]);
    assert_eq!(chosen::run(&net(2)).unwrap(), expected);
}

#[test]
fn a_frozen_field_has_no_gradient() {
    let (generic, written_out) = slopes::run(&net(1)).unwrap();
    assert_eq!((&generic, generic.gain), (&written_out, 0.0));
    assert_eq!(generic.layers[0].bias, array![10.0, 12.0]);
    assert_eq!(slope::run(&net(1)).unwrap(), generic);
}

#[test]
fn a_struct_holds_any_record_and_a_tuple_of_variables_is_assigned() {
    let graph = Graph::new();
    let (track, session) = (Track::new_in(&graph).unwrap(), Session::new(&graph));
    for _ in 0..2 {
        session.run(track.step.done(), feeds![]).unwrap();
    }
    let state = session.get(&track.state).unwrap();
    assert_eq!((state.seen, state.mean.gain), (2, 0.0));
    assert_eq!(state.mean.layers[0].weight[(0, 0)], 2.0 * 2.0 * (1.0 + 2.0));
    assert_eq!(session.run(&track.plain, feeds![]).unwrap(), 8.0);

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("state.safetensors");
    session.save_record(&file, &track.state).unwrap();
    let read: Average<Net, i64> = eingraph::read_record(&file).unwrap();
    assert_eq!(read, state);
}

#[test]
fn a_struct_is_a_record_wherever_it_holds_its_record_parameter() {
    graph! {
        struct One { gain: f32[] }
        struct Stack<R: Record, L> { layers: [[R; 1]; L] }
        struct Around<R: Record> { steps: i64[], stack: Stack<R, 2> }
        struct Perhaps<R: Record, Has: bool> { head: R if Has }
        struct Both<A: Record, B: Record> { spare: Perhaps<A, false>, body: Around<A>, top: Perhaps<B, true> }

        graph Held { var all: Both<One, Stack<One, 1>> = ones(); }
    }
    let graph = Graph::new();
    let (held, session) = (Held::new_in(&graph).unwrap(), Session::new(&graph));
    let mut all = session.get(&held.all).unwrap();
    assert_eq!(
        Vec::from_iter(all.leaves().into_iter().map(|(path, _)| path)),
        [
            "body.steps",
            "body.stack.layers.0.0.gain",
            "body.stack.layers.1.0.gain",
            "top.head.layers.0.0.gain"
        ]
    );

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("all.safetensors");
    all.body.stack.layers[1][0].gain = 5.0;
    eingraph::write_record(&file, &all).unwrap();
    session.load_record(&file, &held.all).unwrap();
    assert_eq!(session.get(&held.all).unwrap(), all);
    let expected = all.clone();
    all = eingraph::read_record(&file).unwrap();
    assert_eq!(all, expected);
}

#[test]
fn rust_sees_the_leaves_with_their_paths() {
    let weights = net(1);
    assert_eq!(
        format!("{:?}", weights.leaves()),
        r#"[("h.0.weight", f32[2, 2]), ("h.0.bias", f32[2]), ("gain", f32[])]"#
    );
    let (_, bias) = &weights.leaves()[1];
    assert_eq!(bias.view::<f32>().unwrap(), array![5.0, 6.0].into_dyn());
    assert!(bias.view::<f64>().is_none());

    let track = Track::new_in(&Graph::new()).unwrap();
    for (path, handle) in track.state.leaves() {
        assert_eq!(handle.name(), format!("state.{path}"));
    }
}

#[test]
fn numbers_for_each_leaf_take_the_type_that_the_mapped_function_needs() {
    graph! {
        use self::Mixed;

        fn times<T: Float>(x: T[...], by: T[], plus: f32[]) -> T[...] { x * by + plus as T }
        fn any<R: Record>(p: R) -> R { map(times, p, if rank(p) > 1 { 0.5 } else { 2 }, if frozen(p) { 0 } else { 1 }) }
        fn both(p: Mixed) -> (Mixed, Mixed) {
            (any(p), map(times, p, if rank(p) > 1 { 0.5 } else { 2 }, if frozen(p) { 0 } else { 1 }))
        }
    }
    let (generic, written_out) = both::run(&mixed()).unwrap();
    let expected = Mixed {
        single: array![3.0, 11.0],
        double: array![[1.05]],
        count: 7,
    };
    assert_eq!([&generic, &written_out], [&expected; 2]);
}

graph! {
    use eingraph::optim::{self, Adam};

    struct Tuned { free: f32[], #[frozen] fixed: f32[] }

    fn pulled<R: Record>(p: R) -> (R, f32[]) { (vjp(p * p, p, p), jvp(sum(p * p), p, p)) }
    fn derivatives(p: Tuned) -> (Tuned, Tuned, Tuned, f32[], f32[]) {
        let y = p.free * p.fixed;
        (grad(y, p), vjp(y, p, 1), jacobian(y, p), jvp(y, p, ones()), grad(y, p.fixed))
    }

    fn rated<R: Record>(rate: R<f32[]>, p: R) -> R { rate * p }

    graph Plain {
        var w: [f32[2]; 2] = ones();
        var state: Adam<[f32[2]; 2]> = zeros();
        pub let step = assign((w, state), optim::adam(w, w, state));
        pub let half: f32[] = 0.5;
    }
}

#[test]
fn a_frozen_field_is_a_constant_to_each_derivative_by_its_record() {
    let tuned = |free: f32, fixed: f32| Tuned { free, fixed };
    let (p, slope) = (tuned(2.0, 3.0), tuned(3.0, 0.0));
    let expected = (slope.clone(), slope.clone(), slope, 3.0, 2.0);
    assert_eq!(derivatives::run(&p).unwrap(), expected);
    assert_eq!(pulled::run(&p).unwrap(), (tuned(8.0, 0.0), 8.0));
}

#[test]
fn rust_gives_tensors_for_a_record_and_one_scalar_for_all_leaves() {
    let (w, halves) = (array![2.0_f32, 4.0], array![1.0_f32, 2.0]);
    assert_eq!(rated::run(0.5, &w).unwrap(), halves);
    assert_eq!(rated::run(0.5, &3.0_f32).unwrap(), 1.5);
    let both = vec![w.clone(), halves.clone()];
    assert_eq!(rated::run(0.5, &both).unwrap(), [halves, array![0.5, 1.0]]);
    assert_eq!(rated::run(&[1.0_f32, 2.0], &both).unwrap(), [&w, &w]);
    assert_fails(rated::run(&[1.0_f32], &both), "length");

    let graph = Graph::new();
    let model = Plain::new_in(&graph).unwrap();
    let halved = rated(&model.half, &model.w).unwrap();
    let halved = Session::new(&graph).run(&halved, feeds![]).unwrap();
    assert_eq!(halved, vec![array![0.5, 0.5]; 2]);
}

#[test]
fn the_state_of_an_optimiser_of_plain_tensors_goes_to_a_file_and_back() {
    use eingraph::optim::Adam;
    type Dynamic = Vec<ndarray::ArrayD<f32>>;

    let graph = Graph::new();
    let (model, session) = (Plain::new_in(&graph).unwrap(), Session::new(&graph));
    session.run(&model.step, feeds![]).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.safetensors");
    let state = session.get(&model.state).unwrap();
    assert_eq!(state.leaves()[1].0, "exp_avg.1");
    eingraph::write_record(&path, &state).unwrap();
    let read: Adam<Dynamic, Dynamic, i64> = eingraph::read_record(&path).unwrap();
    assert_eq!(read.exp_avg[1], state.exp_avg[1].clone().into_dyn());
    assert_eq!((read.exp_avg.len(), read.step), (2, 1));
}
