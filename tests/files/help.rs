//! Following the help of a refused load gives the right weights.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::Path;

use eingraph::{Checkpoint, Error, Graph, Result, Session, graph, read_record, write_npz};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::shards::write_shard;
use crate::{assert_holds, holding, scalars, scratch};

graph! {
    struct Net { w: i64[] }
    struct Output { #[name = "a:0"] a: i64[] }
    struct Stack<L> { layers: [i64[]; L] }

    graph Imported { var net: Output = zeros(); }
    graph Trainer { var net: Net = ones(); var m: Net = zeros(); var v: Net = zeros(); }
}

#[track_caller]
fn help<T: Debug>(result: Result<T>) -> String {
    match result.unwrap_err() {
        Error::WrongCheckpoint { help, .. } => help.unwrap_or_default(),
        other => panic!("{other}"),
    }
}

/// Each chain of calls that a help offers after `open`.
fn chains(help: &str) -> Vec<&str> {
    let code = help.split('`');
    code.filter_map(|code| code.strip_prefix("Checkpoint::open(path)?"))
        .collect()
}

/// The checkpoint that a chain gives, and the prefix that it takes off.
fn follow(path: &Path, chain: &str) -> (Checkpoint, Option<String>) {
    let (mut file, mut prefix) = (Checkpoint::open(path).unwrap(), None);
    for call in chain.split_terminator(')') {
        let (method, argument) = call.split_once('(').unwrap();
        let keys = || serde_json::from_str::<Vec<String>>(argument).unwrap();
        file = match method {
            ".under" => file.under(prefix.insert(argument.trim_matches('"').to_owned())),
            ".ignore" => file.ignore(keys()),
            ".ignore_exact" => file.ignore_exact(keys()),
            ".partial" => file.partial(),
            _ => panic!("{chain}"),
        };
    }
    (file, prefix)
}

#[test]
fn moments_are_not_offered_as_weights() -> Result<()> {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    let (model, session) = (Trainer::new_in(&graph)?, Session::new(&graph));
    session.save(&path)?;
    let all = [r#".under("m")"#, r#".under("net")"#, r#".under("v")"#];
    for (record, chain) in [&model.m, &model.net, &model.v].into_iter().zip(all) {
        assert_eq!(chains(&help(session.load_record(&path, record))), [chain]);
    }
    assert_eq!(chains(&help(read_record::<Net>(&path))), all);
    Ok(())
}

#[test]
fn layers_that_a_record_would_take_are_not_ignored() {
    let (_directory, path) = scratch();
    write_shard(&path, "net.layers.0 net.layers.1", 1, &json!({}));
    let help = help(read_record::<Stack>(&path));
    assert_eq!(chains(&help), [r#".under("net")"#]);
}

#[test]
fn a_load_that_takes_nothing_is_neither_offered_nor_allowed() -> Result<()> {
    for (name, stored, wanted, advice) in [
        (
            "m.safetensors",
            "w",
            "net.w",
            "`net`; pass that record to `load_record`",
        ),
        ("m.npz", "a:0 b:0", "a b", r#"`#[name = "a:0"]`"#),
    ] {
        let (directory, _) = scratch();
        let (path, session) = (directory.path().join(name), holding(&scalars(wanted, 100)));
        let arrays = scalars(stored, 1);
        match name.ends_with(".npz") {
            true => write_npz(&path, arrays.iter().map(|(key, array)| (key, array)))?,
            false => holding(&arrays).save(&path)?,
        }
        let offered = help(session.load(&path));
        assert!(
            offered.contains(advice) && chains(&offered).is_empty(),
            "{offered}"
        );
        let nothing = Checkpoint::open(&path)?.ignore(stored.split(' ')).partial();
        assert_eq!(help(session.load(nothing)), "no key is left to load");
    }
    Ok(())
}

#[test]
fn a_field_takes_a_key_that_no_variable_could_be_called() -> Result<()> {
    let ((_directory, path), graph) = (scratch(), Graph::new());
    let (model, session) = (Imported::new_in(&graph)?, Session::new(&graph));
    write_shard(&path, "a:0", 3, &json!({}));
    session.load_record(&path, &model.net)?;
    assert_eq!(session.get(&model.net.a)?, 3);
    Ok(())
}

#[test]
fn a_key_can_be_left_out_without_those_under_it() -> Result<()> {
    let ((_directory, path), session) = (scratch(), holding(&scalars("w.scale", 100)));
    holding(&scalars("w w.scale", 1)).save(&path)?;
    assert_eq!(
        chains(&help(session.load(&path))),
        [r#".ignore_exact(["w"])"#]
    );
    session.load(Checkpoint::open(&path)?.ignore_exact(["w"]))?;
    assert_holds(&session, &scalars("w.scale", 2));
    Ok(())
}

/// Up to `most` keys, of so few different parts that many are prefixes of others.
fn random_keys(rng: &mut Rng, parts: &[&str], most: usize) -> BTreeSet<String> {
    let key = |_| {
        let mut key = String::from(parts[rng.usize(..2)]);
        for _ in 0..rng.usize(..3) {
            key.push(['.', '.', '.', '/'][rng.usize(..4)]);
            key += parts[rng.usize(..parts.len())];
        }
        key
    };
    (0..most).map(key).collect()
}

#[test]
fn following_the_help_loads_every_variable_that_has_a_key() {
    let ((_directory, path), mut offered) = (scratch(), String::new());
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let parts = ["a", "b", "0", "1", "*", ""];
        let sizes = (rng.usize(1..10), rng.usize(1..4));
        let stored = Vec::from_iter(random_keys(&mut rng, &parts, sizes.0));
        let wanted = Vec::from_iter(random_keys(&mut rng, &parts[..4], sizes.1)).join(" ");
        let mut values: Vec<_> = stored.iter().cloned().zip(1..).collect();
        let mut ties = Value::Object(Default::default());
        for name in random_keys(&mut rng, &parts, 2) {
            if !stored.contains(&name) && rng.bool() {
                let (key, value) = values[rng.usize(..stored.len())].clone();
                ties[&name] = key.into();
                values.push((name, value));
            }
        }
        write_shard(&path, &stored.join(" "), 1, &ties);
        let session = || holding(&scalars(&wanted, 100));
        let outcome = session().load(&path);
        let help = if outcome.is_ok() {
            "`Checkpoint::open(path)?`".into()
        } else {
            help(outcome)
        };
        let case = format!("{stored:?} and {ties} into {wanted}: {help}");
        let has_key = |name| values.iter().any(|(key, _)| key == name);
        assert!(
            !wanted.split(' ').any(has_key) || chains(&help).len() == 1,
            "{case}"
        );
        for chain in chains(&help) {
            let ((file, prefix), session) = (follow(&path, chain), session());
            assert_eq!(session.load(file), Ok(()), "{case}");
            let mut loaded = 0;
            for (name, before) in scalars(&wanted, 100) {
                let keys = match &prefix {
                    Some(prefix) => vec![format!("{prefix}.{name}"), format!("{prefix}/{name}")],
                    None => vec![name.into()],
                };
                let found = values.iter().filter(|(key, _)| keys.contains(key));
                let found: Vec<_> = found.map(|&(_, n)| scalars(name, n).remove(0).1).collect();
                let value = session.get(name).unwrap();
                assert!(
                    found.contains(&value) || found.is_empty() && value == before,
                    "{case}"
                );
                loaded += found.len();
            }
            assert!(loaded > 0, "{case}");
            offered += chain;
        }
    }
    for method in [".under(", ".ignore(", ".ignore_exact(", ".partial("] {
        assert!(offered.matches(method).count() > 20, "{method}");
    }
}
