//! Checkpoints in the safetensors format.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use eingraph::{Checkpoint, DType, Error, Graph, Result, Session, c32, c64, feeds};
use ndarray::{arr0, array};
use serde_json::{Value, json};

use crate::{assert_holds, assert_refused, fixture, holding, safetensors, samples, scratch, unset};

#[test]
fn every_element_type_comes_back_and_equal_states_give_equal_bytes() -> Result<()> {
    let ((_directory, path), mut values) = (scratch(), samples());
    holding(&values).save(&path)?;
    let first = fs::read(&path).unwrap();
    values.reverse();
    let loaded = unset(&values);
    loaded.load(&path)?;
    assert_holds(&loaded, &values);
    loaded.save(&path)?;
    assert_eq!(fs::read(&path).unwrap(), first);

    holding(&[]).save(&path)?;
    unset(&[]).load(&path)
}

/// Every release must pass this, with the file as it is.
#[test]
fn the_version_1_checkpoint_loads() -> Result<()> {
    let session = unset(&samples());
    session.load(fixture("checkpoint_v1.safetensors"))?;
    assert_holds(&session, &samples());
    Ok(())
}

#[test]
fn the_header_has_a_version_and_aligns_each_array() -> Result<()> {
    let (_directory, path) = scratch();
    holding(&samples()).save(&path)?;
    let bytes = fs::read(path).unwrap();
    let start = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap());
    let header: Value = serde_json::from_slice(&bytes[8..start as usize]).unwrap();
    assert_eq!(header["__metadata__"]["eingraph.version"], "1");
    for (name, dtype, shape, alignment) in [
        ("wave", "F64", json!([3, 2]), 8),
        ("phase", "C64", json!([2, 1]), 8),
        ("steps", "I64", json!([]), 8),
        ("ids", "I32", json!([3]), 4),
        ("layer/weight", "F32", json!([2, 3]), 4),
    ] {
        let entry = &header[name];
        assert_eq!((&entry["dtype"], &entry["shape"]), (&json!(dtype), &shape));
        assert_eq!(
            (start + entry["data_offsets"][0].as_u64().unwrap()) % alignment,
            0
        );
    }
    Ok(())
}

#[test]
fn a_file_from_pytorch_loads_widened() -> Result<()> {
    let values = [
        (
            "linear.weight",
            array![[1.0_f32, -2.5], [0.15625, 65536.0]].into(),
        ),
        ("linear.bias", array![0.5_f64, -65504.0].into()),
        ("tokens", array![0_i64, 255].into()),
        ("phase", array![c32::new(1.0, 2.0)].into()),
        (
            "wave",
            array![c64::new(0.1, 0.2), c64::new(3.0, -4.0)].into(),
        ),
    ];
    let (session, path) = (unset(&values), fixture("foreign/torch.safetensors"));
    session.load(Checkpoint::open(&path)?.ignore(["fp8"]))?;
    assert_holds(&session, &values);

    let message = unset(&[("fp8", array![0_f32].into())])
        .load(&path)
        .unwrap_err()
        .to_string();
    assert!(message.contains("the file has F8_E4M3[1]"), "{message}");
    Ok(())
}

#[test]
fn every_misfit_is_listed_and_nothing_changes() {
    let values = [
        ("ids", array![1, 2, 3].into()),
        ("weight", array![1_f32].into()),
        (
            "layer/weight",
            array![[1_f32, 2.0], [3.0, 4.0], [5.0, 6.0]].into(),
        ),
        ("layer/bias", array![1_f32, 2.0].into()),
        ("wave", array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]].into()),
        ("steps", array![1_i64].into()),
        ("momentum", arr0(1.0).into()),
    ];
    let (session, path) = (holding(&values), fixture("checkpoint_v1.safetensors"));
    let error = session.load(&path).unwrap_err();
    let expected = [
        &format!("`{}` does not fit the variables:", path.display()),
        "  `layer/weight` is f32[3, 2], but the file has f32[2, 3]",
        "  `layer/bias` is f32[2], but the file has f64[2]",
        "  `wave` is f64[3, 2], but the file has c64[3]",
        "  `steps` is i64[1], but the file has i64[]",
        "  the file lacks `weight`, `momentum`",
        "  no variable takes its `empty`, `größe \"z\"`, `mask`, `phase`",
        concat!(
            "help: to leave those keys out, and to let variables without a key stay as they are, load from ",
            r#"`Checkpoint::open(path)?.ignore(["empty", "größe \"z\"", "mask", "phase"]).partial()`"#
        ),
    ];
    assert_eq!(error.to_string(), expected.join("\n"));
    let Error::WrongCheckpoint {
        missing,
        mismatched,
        ..
    } = error
    else {
        panic!("{error}")
    };
    assert_eq!(
        (missing.len(), &*mismatched[0].variable),
        (2, "layer/weight")
    );
    assert_holds(&session, &values);
}

#[test]
fn some_variables_can_be_saved_or_loaded_alone() -> Result<()> {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    let one = graph.constant(1_i64)?;
    let a = graph.variable("a", &one)?.typed::<i64, ()>()?;
    let b = graph.variable("b", &one)?.typed::<i64, ()>()?;
    graph.unset_variable("never_set", DType::F32, [2])?;
    let session = Session::new(&graph);
    assert!(matches!(session.save(&path), Err(Error::Unset { .. })));
    let message = session.save_only(&path, &one).unwrap_err().to_string();
    assert_eq!(
        message,
        "`save` needs a variable, and `constant` is not one"
    );
    assert!(!path.exists());

    // `b` has never been read, so saving runs its initialiser.
    session.set(&a, 5)?;
    session.save_only(&path, (&a, "b", &a))?;
    session.run((a.assign(8)?.done(), b.assign(9)?.done()), feeds![])?;
    session.load_only(&path, ["b", "b"])?;
    assert_eq!(session.get([&a, &b])?, [8, 1]);
    session.load_only(&path, &a)?;
    assert_eq!(session.get([&a, &b])?, [5, 1]);
    Ok(())
}

#[test]
fn a_checkpoint_holds_one_state_while_another_thread_updates() -> Result<()> {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    let zeros = graph.zeros(DType::I64, [40_000])?;
    let (a, b) = (graph.variable("a", &zeros)?, graph.variable("b", &zeros)?);
    let step = graph.group("step", [a.assign((&a + 1)?)?, b.assign((&b + 1)?)?])?;
    let spread = (a.maximum(&b)?.max(&[0])? - a.minimum(&b)?.min(&[0])?)?.typed::<i64, ()>()?;
    let (session, done) = (Session::new(&graph), AtomicBool::new(false));
    let save_and_check = |_| {
        let loaded = Session::new(&graph);
        session.save(&path)?;
        loaded.load(&path)?;
        loaded.run(&spread, feeds![])
    };
    let spreads: Result<Vec<i64>> = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::SeqCst) {
                session.run(&step, feeds![]).unwrap();
            }
        });
        let spreads = (0..20).map(save_and_check).collect();
        done.store(true, Ordering::SeqCst);
        spreads
    });
    assert_eq!(spreads?, [0; 20]);
    Ok(())
}

#[test]
fn a_bad_file_gets_a_clear_error_and_changes_nothing() {
    let values = [("a", arr0(1_i64).into()), ("b", arr0(2_i64).into())];
    let ((_directory, path), session) = (scratch(), holding(&values));
    let check = |bytes: &[u8], expected| {
        fs::write(&path, bytes).unwrap();
        assert_refused(session.load(&path), &path, expected);
        assert_holds(&session, &values);
    };
    let entry = |shape: &[u64], start: u64, end: u64| json!({"dtype": "U64", "shape": shape, "data_offsets": [start, end]});
    let with_b = |b| json!({"a": entry(&[], 0, 8), "b": b});
    let good = with_b(entry(&[], 8, 16));

    check(b"", "not a safetensors file");
    check(b"\x93NUMPY\x01\x00v\x00{'descr'", "not a safetensors file");
    check(
        b"\xff\xff\xff\xff\xff\xff\xff\xff{}",
        "not a safetensors file",
    );
    check(b"PK\x03\x04 and so on", "truncated or damaged");
    check(&safetensors(&good, &[0; 17]), "too long");
    check(&safetensors(&json!({"a": 1}), &[]), "header is malformed");
    check(
        &safetensors(&with_b(entry(&[], 4, 12)), &[0; 12]),
        "header is malformed",
    );
    check(
        &safetensors(&with_b(entry(&[2], 8, 16)), &[0; 16]),
        "header is malformed",
    );
    check(
        &safetensors(&with_b(entry(&[1 << 40], 8, 8 + (8 << 40))), &[0; 16]),
        "truncated",
    );
    // `a` has been read by the time that `b` is refused.
    check(
        &safetensors(&good, &[[0; 8], [0xff; 8]].concat()),
        "at `b`, it holds a u64",
    );
    let mut newer = good.clone();
    newer["__metadata__"] = json!({"eingraph.version": "2"});
    check(&safetensors(&newer, &[0; 16]), "checkpoint version \"2\"");

    let whole = safetensors(&good, &[0; 16]);
    (9..whole.len()).for_each(|len| check(&whole[..len], "truncated"));
}

#[test]
fn the_name_that_the_format_reserves_is_refused() {
    let (_directory, path) = scratch();
    let session = holding(&[("__metadata__", arr0(1).into())]);
    assert_refused(session.save(&path), &path, "reserves the name");
}
