//! A save over a file that the session has loaded loses nothing of it.

use std::fs;

use eingraph::{Checkpoint, Result};
use serde_json::json;

use crate::shards::write_shard;
use crate::{assert_holds, assert_refused, holding, scalars, scratch};

#[test]
fn keys_are_neither_renamed_nor_replaced_unread() -> Result<()> {
    for (stored, variables, lost) in [
        ("w ema.w", "w", "destroy `ema.w`, `w`\n"),
        ("w ema.w", "w ema.w", "destroy `w`\n"),
        ("ema.w", "w", "destroy `ema.w`\n"),
    ] {
        let ((_directory, path), session) = (scratch(), holding(&scalars(variables, 100)));
        holding(&scalars(stored, 1)).save(&path)?;
        let before = fs::read(&path).unwrap();
        session.load_only(Checkpoint::open(&path)?.under("ema"), "w")?;
        assert_refused(session.save(&path), &path, lost);
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    Ok(())
}

#[test]
fn loads_of_one_file_add_up() -> Result<()> {
    let ((_directory, path), session) = (scratch(), holding(&scalars("a b new", 100)));
    holding(&scalars("a b", 1)).save(&path)?;
    session.load_only(&path, "a")?;
    assert_refused(session.save(&path), &path, "destroy `b`");
    session.load_only(&path, "b")?;
    assert_refused(session.save_only(&path, "b"), &path, "destroy `a`");
    session.save_only(&path, ["a", "b"])?;
    session.save(&path)?;

    // What was read or written before says nothing of a file that has taken its place.
    holding(&scalars("a b", 5)).save(&path)?;
    session.load_only(&path, "a")?;
    assert_refused(session.save(&path), &path, "destroy `b`");
    Ok(())
}

#[test]
fn a_tied_weight_keeps_all_its_names() -> Result<()> {
    for name in ["w", "head"] {
        let ((_directory, path), session) = (scratch(), holding(&scalars(name, 100)));
        write_shard(&path, "w", 1, &json!({"head": "w", "out": "w"}));
        session.load(&path)?;
        for value in [7, 8] {
            session.set(name, &scalars(name, value)[0].1)?;
            session.save(&path)?;
            let all = holding(&scalars("w head out", 100));
            all.load(&path)?;
            assert_holds(
                &all,
                &["w", "head", "out"].map(|k| scalars(k, value)).concat(),
            );
        }
    }
    Ok(())
}
