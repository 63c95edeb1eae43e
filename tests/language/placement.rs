//! `on` blocks. A session on one machine runs them as if they were not there.

use eingraph::{DType, Dyn, Graph, Place, Result, Session, Tensor, feeds, graph};
use ndarray::{Array1, array};

use crate::places::{assert_all_at, assert_places};
use crate::{assert_fails, check};

const LAST: usize = 5;

mod outside {
    eingraph::graph! {
        pub fn square<N>(x: f64[N]) -> f64[N] { x * x }

        pub fn far<N>(x: f64[N]) -> f64[N] {
            on(worker = 7) { let y = x + 1; }
            y
        }
    }
}

fn vector(graph: &Graph) -> Result<Tensor<f64, (Dyn,)>> {
    graph.input("v", DType::F64, [2])?.typed()
}

fn loops(graph: &Graph) -> usize {
    let operations = graph.operations();
    operations.iter().filter(|x| x.kind() == "loop").count()
}

#[test]
fn blocks_nest_and_open_no_scope_for_names() -> Result<()> {
    graph! {
        graph Nested {
            input x: f64[2];
            on(worker = 1) {
                input fed: f64[2];
                let a = exp(x) * 0 + fed;
                on(device = cpu) {
                    let b = a + 1;
                    on(split = 0) { let c = b + 1; }
                    on(anywhere) { let d = c + 1; }
                    on(everywhere,) { let e = d + 1; }
                }
                on(device = cpu, anywhere) { let f = e + 1; }
                on(worker = 2) {}
                let g = f + 1;
            }
            pub let y = g + a;
        }
    }
    let graph = Graph::new();
    let model = Nested::new_in(&graph)?;
    assert_all_at(&graph, "a", "worker = 1");
    let expected = [
        ("x", "anywhere"),
        ("fed", "worker = 1"),
        ("b", "worker = 1, device = cpu"),
        ("c", "split = 0, device = cpu"),
        ("d", "anywhere"),
        ("e", "everywhere, device = cpu"),
        ("f", "device = cpu"),
        ("g", "worker = 1"),
        ("y", "anywhere"),
    ];
    assert_places(&graph, &expected);
    let feeds = feeds![model.x => &[0.0, 0.0], model.fed => &[1.0, 2.0]];
    assert_eq!(
        Session::new(&graph).run(&model.y, feeds)?,
        array![8.0, 10.0]
    );
    Ok(())
}

#[test]
fn a_worker_is_any_extent_that_building_knows() -> Result<()> {
    graph! {
        graph Ranks {
            on(worker = LAST) { dim W; let a = 1; }
            on(worker = W - 1) { let b = 2; }
            on(worker = (crate::placement::LAST + W) % 3) { let c = 3; }
            on(worker = 12 / (4 - W)) { let d = 4; }
        }
    }
    let graph = Graph::new();
    Ranks::new_in(&graph, 3)?;
    let workers = ["a", "b", "c", "d"].map(|name| graph.operation(name).unwrap().place());
    assert_eq!(workers, [5, 2, 2, 12].map(Place::worker));

    let version = graph.version();
    assert_fails(
        Ranks::new_in(&graph, 0),
        "the worker `W - 1` of an `on` in `Ranks` is -1",
    );
    assert_fails(Ranks::new_in(&graph, 4), "divides by zero");
    assert_eq!(graph.version(), version);
    assert!(graph.constant(1)?.done().place() == Place::anywhere());
    Ok(())
}

#[test]
fn a_name_for_an_older_value_is_a_new_node() -> Result<()> {
    graph! {
        struct Pair { a: f64[], b: f64[] }

        graph Moved {
            on(worker = 0) { let x = 2.0_f64; let pair = Pair { a: x, b: 3 }; }
            pub let mut z = x;
            on(worker = 1) {
                let y = x;
                let both = pair;
                z = y;
            }
        }
    }
    let graph = Graph::new();
    let model = Moved::new_in(&graph)?;
    assert_places(
        &graph,
        &[
            ("x", "worker = 0"),
            ("y", "worker = 1"),
            ("z", "worker = 1"),
        ],
    );
    assert_all_at(&graph, "pair.", "worker = 0");
    assert_all_at(&graph, "both.", "worker = 1");
    assert_eq!(Session::new(&graph).run(&model.z, feeds![])?, 2.0);
    Ok(())
}

#[test]
fn calls_inherit_the_place() -> Result<()> {
    graph! {
        fn same<N>(x: f64[N]) -> f64[N] { x }

        fn double<N>(x: f64[N]) -> f64[N] {
            on(device = cpu) { let y = x + x; }
            y
        }

        graph Calls {
            input x: f64[2];
            on(worker = 3) {
                let a = same(x) + double(x);
                let b: f64[2] = outside::square(a);
                pub let c: f64[2] = outside::far(b);
            }
        }
    }
    let graph = Graph::new();
    let model = Calls::new_in(&graph)?;
    assert_all_at(&graph, "a/same/", "worker = 3");
    assert_all_at(&graph, "b", "worker = 3");
    let expected = [
        ("a/double/y", "worker = 3, device = cpu"),
        ("c/far/y", "worker = 7"),
        ("c", "worker = 3"),
    ];
    assert_places(&graph, &expected);
    let c = Session::new(&graph).run(&model.c, feeds![model.x => &[1.0, 2.0]])?;
    assert_eq!(c, array![10.0, 37.0]);

    let moved = graph.on(Place::worker(4), || same(&vector(&graph)?))?;
    assert_eq!(moved.done().place(), Place::worker(4));
    let again = graph.on(Place::worker(6), || Calls::new_in(&graph))?;
    assert_eq!(again.x.done().place(), Place::worker(6));
    assert_eq!(again.c.done().place(), Place::worker(3));
    Ok(())
}

#[test]
fn variables_and_their_initialisers_are_placed() -> Result<()> {
    graph! {
        struct Affine { weight: f64[2, 2], bias: f64[2] }

        graph State {
            on(worker = 1) {
                var n: i64[] = 2 * 3;
                var unset: f32[4];
            }
            on(split = 1) { var layers: [Affine; 2] = normal(1) * 0.5; }
            after(assign(n, n + 1)) {
                on(worker = 2) {
                    pub let now = n;
                    on(everywhere) { var ramp[i]: f64[3] = i; }
                    after(None) { pub let start = n; }
                }
            }
        }
    }
    let graph = Graph::new();
    let model = State::new_in(&graph)?;
    assert_places(&graph, &[("n", "worker = 1"), ("unset", "worker = 1")]);
    assert_places(&graph, &[("now", "worker = 2"), ("start", "worker = 2")]);
    assert_eq!(model.n.done().inputs()[0].done().place(), Place::worker(1));
    assert_all_at(&graph, "layers", "split = 1");
    assert_all_at(&graph, "ramp", "everywhere");
    let session = Session::new(&graph);
    assert_eq!(session.run([&model.now, &model.start], feeds![])?, [7, 6]);
    assert_eq!(session.get(&model.ramp)?, array![0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn a_loop_pipelines_layers() -> Result<()> {
    graph! {
        fn layer(x: f64[2], gain: f64[2]) -> f64[2] { x * gain + 1 }

        graph Pipeline {
            dim Layers;
            input x: f64[2];
            var gains: [f64[2]; Layers] = 2;
            pub let mut y = x;
            for l in 0..Layers {
                on(worker = l / 2) { let h = layer(y, gains[l]); }
                on(device = cpu) { y = h; }
            }
            on(worker = 9) { let last = y; }
        }
    }
    for layers in [0, 1, 6] {
        let graph = Graph::new();
        let model = Pipeline::new_in(&graph, layers)?;
        for l in 0..layers {
            assert_all_at(&graph, &format!("l_{l}/h"), &format!("worker = {}", l / 2));
            assert_all_at(&graph, &format!("l_{l}/y"), "device = cpu");
        }
        assert_places(&graph, &[("last", "worker = 9")]);
        let y = Session::new(&graph).run(&model.y, feeds![model.x => &[0.0, 1.0]])?;
        assert_eq!(y, array![1.0, 2.0] * f64::from(1 << layers) - 1.0);
    }
    Ok(())
}

#[test]
fn only_the_loops_around_an_on_are_unrolled() -> Result<()> {
    graph! {
        fn there<N>(x: f64[N]) -> f64[N] {
            on(worker = 8) { let y = x + 1; }
            y
        }

        fn by_way<N>(x: f64[N]) -> f64[N] { there(x) }

        fn nested<N>(mut x: f64[N]) -> f64[N] {
            for i in 0..2 {
                for j in 1..3 {
                    on(worker = 2 * i + j) {
                        for _ in 0..N { x += 1; }
                    }
                }
            }
            for k in 0..2 { x = by_way(x); }
            for _ in 0..N { x *= 2; }
            x
        }
    }
    let graph = Graph::new();
    nested(&vector(&graph)?)?;
    let rolled = graph
        .operations()
        .into_iter()
        .filter(|x| x.kind() == "loop");
    let places: Vec<_> = rolled.map(|x| x.place()).collect();
    assert_eq!(places[..4], [1, 2, 3, 4].map(Place::worker));
    assert_eq!(places[4..], [Place::anywhere()]);
    let far = graph
        .operations()
        .into_iter()
        .filter(|x| x.name().ends_with("there/y"));
    assert_eq!(
        Vec::from_iter(far.map(|x| x.place())),
        [Place::worker(8); 2]
    );
    assert_eq!(nested::run(&[0.0, 1.0])?, array![40.0, 44.0]);
    Ok(())
}

#[test]
fn a_let_in_an_on_hides_an_outer_name_for_the_rest_of_a_step() {
    check!([] (x: i64[] = 1) -> i64[] {
        let (mut a, mut b) = (x, x);
        for i in 0..3 {
            on(worker = i) { let mut a = a + 10; }
            a += 1;
            b += a;
        }
        100 * a + b
    } == 137);
}

#[test]
fn an_on_in_another_block_unrolls_no_loop() -> Result<()> {
    graph! {
        fn hidden<N>(mut x: f64[N]) -> f64[N] {
            for _ in 0..2 { x = outside::far(x); }
            x
        }

        fn shown<N>(mut x: f64[N]) -> f64[N] {
            for _ in 0..2 { on(anywhere) { x = outside::far(x); } }
            x
        }

        fn together<N>(mut x: f64[N]) -> f64[N] {
            on(worker = 7) { for _ in 0..2 { x = outside::far(x); } }
            x
        }
    }
    assert_fails(hidden::run(&[1.0]), "far/y` is `on(worker = 7)`");
    assert_eq!(shown::run(&[1.0])?, array![3.0]);
    let graph = Graph::new();
    together(&vector(&graph)?)?;
    assert_eq!(loops(&graph), 1);
    assert_eq!(together::run(&[1.0])?, array![3.0]);
    Ok(())
}

#[test]
fn gradients_follow_their_layers() -> Result<()> {
    graph! {
        graph Train {
            input x: f64[2];
            on(worker = 0) { var a: f64[2] = 2; let h = a * x; }
            on(worker = 1) { var b: f64[2] = 3; let loss = sum[i](b[i] * h[i]); }
            pub let (da, db) = grad(loss, (a, b));
            pub let mut total: f64[2] = zeros();
            for _ in 0..3 { total += grad(loss, x); }
        }
    }
    let graph = Graph::new();
    let model = Train::new_in(&graph)?;
    assert_all_at(&graph, "da/grad/h/", "worker = 0");
    assert_all_at(&graph, "da/grad/loss/", "worker = 1");
    assert_eq!(loops(&graph), 1);
    let fetches = [&model.da, &model.db, &model.total];
    let found: [Array1<f64>; 3] =
        Session::new(&graph).run(fetches, feeds![model.x => &[1.0, 2.0]])?;
    assert_eq!(
        found,
        [array![3.0, 6.0], array![2.0, 4.0], array![18.0, 18.0]]
    );
    Ok(())
}

#[test]
fn endless_calls_inside_blocks_are_refused_before_the_stack_ends() {
    graph! {
        fn ping(x: f64[]) -> f64[] {
            on(worker = 0, device = cpu) { on(everywhere) { let y: f64[] = pong(x); } }
            y
        }
    }
    graph! {
        fn pong(x: f64[]) -> f64[] {
            on(worker = 1, device = cpu) { on(split = 0) { let y: f64[] = ping(x); } }
            y
        }
    }
    assert_fails(ping::run(1.0), "calls nest more than 128 deep");
}

#[test]
fn on_is_still_a_name() {
    check!([] (on: i64[] = 2) -> i64[] { on } == 2);
    check!([] (on: i64[] = 2) -> i64[] { on * {LAST} } == 10);
    check!([] (on: i64[] = 2) -> f64[] { on as f64 } == 2.0);
    check!([] (x: bool[] = true) -> i64[] {
        let on = x;
        let mut on = if on { [1, 2] } else { [3, 4] };
        on[0] += 1;
        on(worker = 1) { on = on * 2; }
        on[0]
    } == 4);
    graph! {
        fn on(x: i64[]) -> i64[] { x + 1 }
        fn twice(x: i64[]) -> i64[] { on(on(x)) }
    }
    assert_eq!(twice::run(1).unwrap(), 3);
}
