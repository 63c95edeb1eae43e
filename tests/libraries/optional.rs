//! Fields that may be absent.

use eingraph::nn::{self, Linear};
use eingraph::{Graph, Session, feeds, graph, read_record, write_record};
use ndarray::{Array1, Array2, array};

use crate::assert_fails;

const SKIPS: bool = true;

graph! {
    use eingraph::nn::{self, Linear};

    struct Unit<Skip: bool = false> { main: Linear<f32, 1, 1, Bias = false>, skip: Linear<f32, 1, 1> if Skip }

    fn unit<Skip: bool>(x: f32[1], p: Unit<Skip>) -> f32[1] {
        let y[i] = nn::linear(x, p.main)[i] + if Skip { nn::linear(x, p.skip)[i] } else { x[i] };
        y
    }

    fn shifted<Bias: bool>(mut p: Linear<f32, 1, 1, Bias>) -> Linear<f32, 1, 1, Bias> {
        if Bias { p.bias += 1; }
        2 * p
    }

    fn literals(w: f32[1, 1]) -> (Linear<f32, 1, 1, false>, f32[1]) {
        let (with, without) = (Linear { weight: w, bias: [3] }, Linear { weight: w, bias: () });
        (shifted(without), nn::linear([1], shifted(with)) + nn::linear([1], without))
    }

    graph Units {
        dim Third;
        input x: f32[1];
        var first: Unit = ones();
        var second: Unit<SKIPS> = ones();
        var third: Unit<Third> = ones();
        pub let y = unit(unit(unit(x, first), second), third);
        pub let slope = grad(y[0], first);
    }
}

#[test]
fn a_field_takes_an_array_nothing_or_an_option() {
    let (x, weight, bias) = (
        array![1.0_f32, 2.0],
        array![[1.0_f32, 10.0]],
        array![0.5_f32],
    );
    let with = Linear {
        weight: &weight,
        bias: &bias,
    };
    assert_eq!(nn::linear::run(&x, &with).unwrap(), array![21.5]);
    assert_eq!(
        nn::linear::run(
            &x,
            &Linear {
                weight: &weight,
                bias: ()
            }
        )
        .unwrap(),
        array![21.0]
    );
    for (bias, expected) in [(Some(bias.view()), 21.5), (None, 21.0)] {
        assert_eq!(
            nn::linear::run(
                &x,
                &Linear {
                    weight: &weight,
                    bias
                }
            )
            .unwrap()[0],
            expected
        );
    }
    assert_eq!(
        shifted::run(&Linear {
            weight: [[1.0]],
            bias: [1.0]
        })
        .unwrap()
        .bias,
        Some(array![4.0])
    );
    assert_eq!(
        shifted::run(&Linear {
            weight: [[1.0]],
            bias: ()
        })
        .unwrap()
        .bias,
        None
    );
}

#[test]
fn a_literal_gives_a_field_or_leaves_it_out() {
    let (Linear { weight, bias: () }, y) = literals::run(&[[5.0]]).unwrap();
    assert_eq!((weight[(0, 0)], y[0]), (10.0, 10.0 + 8.0 + 5.0));
}

#[test]
fn a_flag_is_a_literal_a_const_or_a_dim() {
    for (third, expected, variables) in [(0, 10.0, 5), (1, 11.0, 7)] {
        let graph = Graph::new();
        let (units, session) = (Units::new_in(&graph, third).unwrap(), Session::new(&graph));
        let (y, slope) = session
            .run((&units.y, &units.slope), feeds![units.x => &[1.0]])
            .unwrap();
        assert_eq!((y[0], slope.main.weight[(0, 0)]), (expected, 4.0));
        assert_eq!(
            (graph.variables().len(), units.third.skip.is_some()),
            (variables, third == 1)
        );
        assert_eq!(
            units.second.skip.as_ref().unwrap().bias.name(),
            "second.skip.bias"
        );
    }
}

#[test]
fn a_graph_tests_a_flag_that_its_constructor_takes() {
    graph! {
        use eingraph::nn::Linear;

        graph Shift {
            dim Skip: bool, N;
            var p: Unit<Skip> = 2 * ones();
            var other: Unit<!Skip> = ones();
            pub let y = N * if Skip { p.skip.bias } else { other.skip.bias };
        }

        struct Unit<Skip: bool> { skip: Linear<f32, 1, 1> if Skip }
    }
    for (skips, expected) in [(false, 3.0), (true, 6.0)] {
        let graph = Graph::new();
        let shift = Shift::new_in(&graph, skips, 3).unwrap();
        let y = Session::new(&graph).run(&shift.y, feeds![]).unwrap();
        assert_eq!((y[0], shift.p.skip.is_some()), (expected, skips));
    }
}

#[test]
fn a_field_that_is_declared_must_be_given() {
    let graph = Graph::new();
    let (units, session) = (Units::new_in(&graph, 1).unwrap(), Session::new(&graph));
    let without = Unit {
        main: Linear {
            weight: [[1.0_f32]],
            bias: (),
        },
        skip: (),
    };
    assert_fails(
        session.set(&units.third, &without),
        "the field `skip` needs a value, but is given none",
    );
}

#[test]
fn files_hold_only_the_fields_that_are_there() {
    type Layer<Bias> = Linear<Array2<f32>, Bias>;
    let folder = tempfile::tempdir().unwrap();
    let [with, without] = ["with", "without"].map(|name| folder.path().join(name));
    write_record(
        &with,
        &Linear {
            weight: array![[1.0_f32]],
            bias: array![2.0_f32],
        },
    )
    .unwrap();
    write_record(
        &without,
        &Linear {
            weight: array![[1.0_f32]],
            bias: (),
        },
    )
    .unwrap();
    let either = |file| {
        read_record::<Layer<Option<Array1<f32>>>>(file)
            .unwrap()
            .bias
    };
    assert_eq!([either(&with), either(&without)], [Some(array![2.0]), None]);
    assert_fails(read_record::<Layer<()>>(&with), "bias");
    assert_fails(read_record::<Layer<Array1<f32>>>(&without), "bias");
}

graph! {
    use eingraph::nn::{LayerNorm, Linear};

    struct Stage<Skip: bool> {
        norm: LayerNorm<f32, 2>,
        skips: [Linear<f32, 2, 2>; 2] if Skip,
        tables: [f32[2]; 2] if Skip = normal(seed),
    }

    graph Stages {
        var with: Stage<true> = init(1);
        var without: Stage<false> = init(2);
        pub let total = sum(with * with) + sum(without * without);
    }
}

#[test]
fn optional_fields_have_initial_values_that_a_graph_def_can_hold() {
    let graph = Graph::new();
    let (model, session) = (Stages::new_in(&graph).unwrap(), Session::new(&graph));
    let with = session.get(&model.with).unwrap();
    assert_ne!(with.skips[0], with.skips[1]);
    assert_ne!(with.tables[0], with.tables[1]);

    let (bytes, copy) = (graph.as_graph_def(&Default::default()), Graph::new());
    let options = eingraph::ImportOptions::default().prefix("");
    copy.import_graph_def(&bytes.unwrap(), &options).unwrap();
    assert_eq!(
        Session::new(&copy).run("total", feeds![]).unwrap(),
        ndarray::arr0(session.run(&model.total, feeds![]).unwrap()).into()
    );
}
