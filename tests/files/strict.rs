//! A load takes the whole file, unless a `Checkpoint` says what may be left over.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use eingraph::{Checkpoint, Error, Graph, Result, Session, graph, read_record, write_record};
use ndarray::{Array1, array};

use crate::{assert_holds, assert_refused, holding, scalars, scratch};

graph! {
    struct Biased { weight: f32[2], bias: f32[] }
    struct Plain { weight: f32[2] }
    struct Deep { layers: [Biased; 3] }
    struct Shallow { layers: [Plain; 2] }

    graph Small { var net: Shallow = zeros(); }
    graph Cell { var w: f64[] = 0; }
}

fn deep() -> Deep {
    let layer = |n: f32| Biased {
        weight: array![n, -n],
        bias: n,
    };
    Deep {
        layers: [1.0, 2.0, 3.0].map(layer).into(),
    }
}

/// The missing keys, the unused keys, and the calls that the help offers after `open`.
#[track_caller]
fn misfit<T: std::fmt::Debug>(result: Result<T>) -> (String, String, String) {
    match result.unwrap_err() {
        Error::WrongCheckpoint {
            missing,
            unused,
            help,
            ..
        } => {
            let help = help.unwrap_or_default();
            let calls = help.split_once("open(path)?").unwrap_or_default().1;
            (
                missing.join(" "),
                unused.join(" "),
                calls.trim_end_matches('`').into(),
            )
        }
        other => panic!("{other}"),
    }
}

/// What loading a file with `stored` keys into variables called `wanted` reports.
#[track_caller]
fn check_misfit(stored: &str, wanted: &str, expected: [&str; 3]) {
    let (_directory, path) = scratch();
    holding(&scalars(stored, 1)).save(&path).unwrap();
    let session = holding(&scalars(wanted, 100));
    assert_eq!(<[String; 3]>::from(misfit(session.load(&path))), expected);
    assert_holds(&session, &scalars(wanted, 100));
}

#[test]
fn a_deeper_model_is_refused_and_the_help_loads_it() -> Result<()> {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    write_record(&path, &deep())?;
    let (model, session) = (Small::new_in(&graph)?, Session::new(&graph));
    let expected = [
        &format!("`{}` does not fit the variables:", path.display()),
        "  no variable takes its `layers.0.bias`, `layers.1.bias`, `layers.2.bias`, `layers.2.weight`",
        r#"help: to leave those keys out, load from `Checkpoint::open(path)?.ignore(["layers.*.bias", "layers.2"])`"#,
    ];
    let refusal = session.load_record(&path, &model.net).unwrap_err();
    assert_eq!(refusal.to_string(), expected.join("\n"));
    assert_eq!(read_record::<Shallow>(&path).unwrap_err(), refusal);
    assert_eq!(session.get(&model.net.layers[1].weight)?, array![0.0, 0.0]);

    let file = Checkpoint::open(&path)?.ignore(["layers.*.bias", "layers.2"]);
    session.load_record(&file, &model.net)?;
    assert_eq!(session.get(&model.net.layers[1].weight)?, array![2.0, -2.0]);
    assert_eq!(read_record::<Shallow>(&file)?, session.get(&model.net)?);
    Ok(())
}

#[test]
fn a_second_instance_does_not_get_the_weights_of_the_first() -> Result<()> {
    let ((_directory, path), both, alone) = (scratch(), Graph::new(), Graph::new());
    let cells = [Cell::new_in(&both)?, Cell::new_in(&both)?];
    let session = Session::new(&both);
    session.set(&cells[0].w, 1.0)?;
    session.save(&path)?;
    let (second, session) = (Cell::new_in(&alone)?, Session::new(&alone));
    assert_eq!(misfit(session.load(&path)).1, "w_1");
    assert_eq!(misfit(session.load_only(&path, &second.w)).1, "w_1");
    assert_eq!(session.get(&second.w)?, 0.0);
    Ok(())
}

#[test]
fn every_key_is_listed_with_the_calls_that_allow_it() {
    check_misfit("a", "a b c", ["b c", "", ".partial()"]);
    check_misfit("a b", "a c", ["c", "b", r#".ignore(["b"]).partial()"#]);
    check_misfit("p.a p.b q", "a b", ["a b", "p.a p.b q", r#".under("p")"#]);
    check_misfit("x/y/a", "a", ["a", "x/y/a", r#".under("x/y")"#]);
    let many = "p.0 p.1 p.2 p.3 p.4 p.5 p.6";
    check_misfit(&format!("a {many}"), "a", ["", many, r#".ignore(["p"])"#]);
    // A `*` is not offered where it would cover a key that is wanted.
    let calls = r#".ignore(["h.1.b"])"#;
    check_misfit("h.0.b h.1.a h.1.b", "h.0.b h.1.a", ["", "h.1.b", calls]);
}

#[test]
fn prefixes_and_patterns_match_whole_parts() -> Result<()> {
    let (_directory, path) = scratch();
    holding(&scalars("h.1.w h.1.wide h.10.w h/2/w head.w", 1)).save(&path)?;
    let all = || Checkpoint::open(&path).unwrap();
    let keys = |file: Checkpoint| file.keys().collect::<Vec<_>>().join(" ");
    assert_eq!(keys(all().under("h")), "1.w 1.wide 10.w 2/w");
    assert_eq!(keys(all().under("h.").under("1")), "w wide");
    assert_eq!(
        keys(all().under("").ignore(["", "absent", "he"])),
        keys(all())
    );
    assert_eq!(keys(all().ignore(["h"])), "head.w");
    assert_eq!(keys(all().ignore(["h.1"])), "h.10.w h/2/w head.w");
    assert_eq!(keys(all().ignore(["h.*.w", "head."])), "h.1.wide h/2/w");
    assert_eq!(keys(all().under("h").ignore(["1", "2"])), "10.w");
    assert_eq!(
        keys(all().ignore(vec![String::from("h.1")]).under("h")),
        "10.w 2/w"
    );
    Ok(())
}

#[test]
fn partial_lets_only_variables_be_missing() -> Result<()> {
    let (_directory, path) = scratch();
    holding(&scalars("body head", 1)).save(&path)?;
    let partial = Checkpoint::open(&path)?.partial();
    let session = holding(&scalars("body new", 100));
    let calls = r#".partial().ignore(["head"])"#;
    assert_eq!(
        misfit(session.load(&partial)),
        ("".into(), "head".into(), calls.into())
    );
    session.load(partial.clone().ignore(["head"]))?;
    assert_holds(
        &session,
        &[scalars("body", 1), scalars("new", 101)].concat(),
    );

    // A head of another shape is an error until it is left out.
    let head = [("head", array![7_i64].into())];
    let session = holding(&[&scalars("body", 100)[..], &head].concat());
    assert!(
        session
            .load(&partial)
            .unwrap_err()
            .to_string()
            .contains("`head` is i64[1]")
    );
    session.load(partial.clone().ignore(["head"]))?;
    assert_holds(&session, &[&scalars("body", 1)[..], &head].concat());

    let mistyped = session.load(partial.clone().under("bdoy"));
    assert_refused(
        mistyped,
        &path,
        "no key under `bdoy`; its keys start with `body`, `head`",
    );
    let nothing = partial.ignore(["*"]);
    assert_eq!(
        misfit(read_record::<Plain>(nothing)),
        ("weight".into(), "".into(), "".into())
    );
    Ok(())
}

#[test]
fn saving_back_a_part_does_not_destroy_the_rest() -> Result<()> {
    for name in ["model.safetensors", "model.npz"] {
        let (directory, other) = scratch();
        let path = directory.path().join(name);
        let whole = holding(&scalars("a pooler.w", 1));
        whole.save(&path)?;
        let before = fs::read(&path).unwrap();

        let part = holding(&scalars("a", 100));
        part.load(Checkpoint::open(&path)?.ignore(["pooler"]))?;
        let respelt = directory.path().join(".").join(name);
        assert_refused(part.save(&respelt), &respelt, "would destroy `pooler.w`");
        assert_refused(part.fork()?.save(&path), &path, "would destroy `pooler.w`");
        whole.load_only(&path, "a")?;
        assert_refused(
            whole.save_only(&path, "a"),
            &path,
            "would destroy `pooler.w`",
        );
        assert_eq!(fs::read(&path).unwrap(), before);

        whole.save(&path)?;
        part.save(&other)?;
        fs::remove_file(&path).unwrap();
        part.save(&path)?;
        part.save(&path)?;
    }
    Ok(())
}

#[test]
fn an_open_checkpoint_serves_many_threads_and_outlives_its_file() -> Result<()> {
    let (_directory, path) = scratch();
    let values = |n: f32| {
        [
            ("w", Array1::from_elem(100_000, n).into()),
            ("b", array![-n].into()),
        ]
    };
    holding(&values(1.0)).save(&path)?;
    let file = Checkpoint::open(&path)?;
    holding(&values(2.0)).save(&path)?;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let session = holding(&values(0.0));
                session.load(&file).unwrap();
                assert_holds(&session, &values(1.0));
            });
        }
    });
    Ok(())
}

#[test]
fn any_path_names_a_checkpoint() -> Result<()> {
    fn through(session: &Session, path: impl AsRef<Path>) -> Result<()> {
        session.load(path)
    }
    let ((_directory, path), session) = (scratch(), holding(&scalars("a", 1)));
    session.save(&path)?;
    let text = path.to_str().unwrap();
    session.load(text)?;
    session.load(String::from(text))?;
    session.load(OsString::from(text))?;
    session.load(Cow::from(&path))?;
    session.load(path.as_path())?;
    session.load(&path as &dyn AsRef<Path>)?;
    through(&session, path)
}
