//! Records in safetensors files, under the paths of their leaves.

use eingraph::{Error, Graph, Session, graph, read_record, write_record};
use ndarray::{Array1, array};

use crate::scratch;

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
        ["steps i64[_] i64[]"]
    );
    assert_eq!(
        faults(read_record::<Linear>(&path).unwrap_err()),
        ["weight", "bias"]
    );
}
