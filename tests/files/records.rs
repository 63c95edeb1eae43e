//! Records in safetensors files, under the paths of their leaves.

use eingraph::{Error, Graph, Session, graph, read_record, write_record};
use ndarray::{Array1, Array2, arr0, array};

use crate::{assert_refused, holding, scratch};

const WIDTH: usize = 2;

graph! {
    struct Linear<N> { weight: f32[N, 2], bias: f32[N] }

    struct Stem { steps: i64[], #[name = "gain:0"] gains: [f64[]; 2] }

    struct Net<L> {
        #[name = "encoder.layer"]
        layers: [Linear<1>; L],
        #[name = ""]
        stem: Stem,
    }

    struct Wider {
        #[name = "encoder.layer"]
        layers: [Linear<3>; 1],
        steps: i64[2],
        #[name = "decoder"]
        heads: [f32[]; 1],
    }

    struct Pair { layers: [Linear<1>; 2] }

    struct Tied<T: Float, N, L> {
        w: T[N, WIDTH],
        gates: T[2 * N + 1],
        first: [T[]; L],
        second: [T[]; L],
    }

    graph Model {
        dim L;
        var net: Net<L> = zeros();
        var mean: Net<L> = ones();
        var wider: Wider;
    }
}

fn net() -> Net {
    let layer = |n: f32| Linear {
        weight: array![[n, n + 1.0]],
        bias: array![-n],
    };
    Net {
        layers: vec![layer(1.0), layer(3.0)],
        stem: Stem {
            steps: 7,
            gains: vec![0.5, 0.25],
        },
    }
}

fn keys(path: &std::path::Path) -> Vec<String> {
    let bytes = std::fs::read(path).unwrap();
    let len = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let header: serde_json::Map<_, _> = serde_json::from_slice(&bytes[8..][..len]).unwrap();
    let mut keys: Vec<_> = header
        .into_iter()
        .map(|(key, _)| key)
        .filter(|key| key != "__metadata__")
        .collect();
    keys.sort();
    keys
}

#[test]
fn arrays_and_variables_share_the_keys_of_their_paths() {
    let (directory, first) = scratch();
    let second = directory.path().join("second");
    write_record(&first, &net()).unwrap();
    let layers =
        ["0.bias", "0.weight", "1.bias", "1.weight"].map(|leaf| format!("encoder.layer.{leaf}"));
    assert_eq!(
        keys(&first),
        [
            &layers[..],
            &["gain:0.0", "gain:0.1", "steps"].map(String::from)
        ]
        .concat()
    );
    assert_eq!(read_record::<Net>(&first).unwrap(), net());

    let graph = Graph::new();
    let (model, session) = (Model::new_in(&graph, 2).unwrap(), Session::new(&graph));
    session.load_record(&first, &model.mean).unwrap();
    assert_eq!(session.get(&model.mean).unwrap(), net());
    assert_eq!(session.get(&model.net.stem.steps).unwrap(), 0);
    session.save_record(&second, &model.mean).unwrap();
    assert_eq!(
        std::fs::read(&first).unwrap(),
        std::fs::read(&second).unwrap()
    );

    session.save_record(&second, &model.mean.layers).unwrap();
    assert_eq!(keys(&second)[0], "0.bias");
    assert_eq!(read_record::<Vec<Linear>>(&second).unwrap(), net().layers);
}

#[test]
fn borrowed_leaves_and_empty_arrays_are_written() {
    let ((_directory, path), weight) = (scratch(), array![[1.0_f32], [2.0]]);
    write_record(
        &path,
        &Linear {
            weight: weight.t(),
            bias: vec![3.0_f32],
        },
    )
    .unwrap();
    assert_eq!(
        read_record::<Linear>(&path).unwrap(),
        Linear {
            weight: array![[1.0, 2.0]],
            bias: Array1::from(vec![3.0])
        }
    );
    let empty = Net {
        layers: Vec::new(),
        ..net()
    };
    write_record(&path, &empty).unwrap();
    assert_eq!(read_record::<Net>(&path).unwrap(), empty);
}

#[test]
fn a_checkpoint_keeps_records_of_one_type_apart() {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    let (model, session, resumed) = (
        Model::new_in(&graph, 2).unwrap(),
        Session::new(&graph),
        Session::new(&graph),
    );
    session.set(&model.net, &net()).unwrap();
    session.save_only(&path, (&model.net, &model.mean)).unwrap();
    assert!(
        ["net.encoder.layer.1.bias", "mean.steps"]
            .iter()
            .all(|key| keys(&path).contains(&key.to_string()))
    );
    resumed.load_only(&path, (&model.net, &model.mean)).unwrap();
    let (loaded, mean) = resumed.get((&model.net, &model.mean)).unwrap();
    assert_eq!((loaded, mean.stem.steps), (net(), 1));
}

#[test]
fn every_fault_is_reported_and_nothing_changes() {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    write_record(&path, &net()).unwrap();
    let (model, session) = (Model::new_in(&graph, 3).unwrap(), Session::new(&graph));
    let faults = |error| match error {
        Error::WrongCheckpoint {
            missing,
            mismatched,
            ..
        } => {
            let mismatched = mismatched
                .into_iter()
                .map(|it| format!("{} {} {}", it.variable, it.expected, it.found));
            missing.into_iter().chain(mismatched).collect::<Vec<_>>()
        }
        other => panic!("{other}"),
    };
    assert_eq!(
        faults(session.load_record(&path, &model.net).unwrap_err()),
        ["encoder.layer.2.weight", "encoder.layer.2.bias"]
    );
    assert_eq!(session.get(&model.net.stem.steps).unwrap(), 0);
    assert_eq!(
        faults(session.load_record(&path, &model.wider).unwrap_err()),
        [
            "decoder.0",
            "encoder.layer.0.weight f32[3, 2] f32[1, 2]",
            "encoder.layer.0.bias f32[3] f32[1]",
            "steps i64[2] i64[]"
        ]
    );
    assert_eq!(
        faults(read_record::<Wider>(&path).unwrap_err()),
        [
            "decoder.0",
            "steps i64[_] i64[]",
            "encoder.layer.0.weight f32[3, 2] f32[1, 2]",
            "encoder.layer.0.bias f32[3] f32[1]"
        ]
    );
    assert_eq!(
        faults(read_record::<Linear>(&path).unwrap_err()),
        ["weight", "bias"]
    );
}

#[test]
fn an_array_is_read_and_written_only_at_its_declared_length() {
    let (_directory, path) = scratch();
    let layers = |n| vec![net().layers.remove(0); n];
    for (n, expected) in [
        (3, "no variable takes its `layers.2.bias`"),
        (1, "lacks `layers.1.weight`"),
    ] {
        let given = format!("`layers` is an array of 2, but is given one of {n}");
        assert_refused(
            write_record(&path, &Pair { layers: layers(n) }),
            &path,
            &given,
        );

        let keys: Vec<_> = (0..n)
            .map(|l| ["weight", "bias"].map(|x| format!("layers.{l}.{x}")))
            .collect();
        let leaves = keys.iter().flat_map(|[weight, bias]| {
            [
                (&**weight, array![[0_f32, 0.0]].into()),
                (&**bias, array![0_f32].into()),
            ]
        });
        holding(&leaves.collect::<Vec<_>>()).save(&path).unwrap();
        let message = read_record::<Pair>(&path).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn extents_and_lengths_must_agree_with_the_dimensions() {
    type Owned = Tied<Array2<f64>, Array1<f64>, Vec<f64>, Vec<f64>>;
    let (_directory, path) = scratch();
    let tied = |w, gates, second| Owned {
        w: Array2::zeros(w),
        gates: Array1::zeros(gates),
        first: vec![0.0],
        second: vec![0.0; second],
    };
    write_record(&path, &tied((3, 2), 7, 1)).unwrap();
    assert_eq!(read_record(&path), Ok(tied((3, 2), 7, 1)));
    for (record, declared, found) in [
        (tied((3, 5), 7, 1), "`w` is f64[N = 3, 2]", "f64[3, 5]"),
        (
            tied((3, 2), 6, 1),
            "`gates` is f64[2 * N + 1 = 7]",
            "f64[6]",
        ),
        (
            tied((3, 2), 7, 2),
            "`second` is an array of L = 1",
            "one of 2",
        ),
    ] {
        let given = format!("{declared}, but is given {found}");
        assert_refused(write_record(&path, &record), &path, &given);

        let mut leaves = vec![("w", record.w.into()), ("gates", record.gates.into())];
        let scalars = ["first.0", "second.0", "second.1"]
            .into_iter()
            .take(1 + record.second.len());
        leaves.extend(scalars.map(|key| (key, arr0(0.0).into())));
        holding(&leaves).save(&path).unwrap();
        let message = read_record::<Owned>(&path).unwrap_err().to_string();
        assert!(
            message.ends_with(&format!("{declared}, but the file has {found}")),
            "{message}"
        );
    }
}

#[test]
fn a_leaf_of_another_type_is_not_written_and_each_record_of_a_vec_has_its_own_dimensions() {
    let (_directory, path) = scratch();
    let wide = Linear {
        weight: array![[1.0_f64, 2.0]],
        bias: 1.0_f32,
    };
    let expected = "`weight` is f32[N = 1, 2], but is given f64[1, 2]\n  `bias` is f32[N = 1], but is given f32[]";
    assert_refused(write_record(&path, &wide), &path, expected);
    assert!(!path.exists());

    let layer = |n| Linear {
        weight: Array2::<f32>::ones((n, 2)),
        bias: Array1::<f32>::ones(n),
    };
    let layers = vec![vec![layer(1), layer(4)], vec![layer(0)]];
    write_record(&path, &layers).unwrap();
    assert_eq!(read_record(&path), Ok(layers));
}
