//! A file is replaced all at once or not at all.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{env, thread};

use eingraph::{
    AnyArray, DType, Graph, Result, Session, read_npz, write_npy, write_npz, write_npz_compressed,
};
use ndarray::{Array1, arr0};

use crate::{assert_refused, scratch};

/// Tells a test that it is its own child process, and where to write.
const CHILD: &str = "EINGRAPH_TEST_TARGET";

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries
        .map(|e| e.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn save_megabyte(path: &Path) -> Result<()> {
    let graph = Graph::new();
    graph.variable("w", &graph.ones(DType::F32, [1 << 18])?)?;
    Session::new(&graph).save(path)
}

/// Runs this test again in a process whose files cannot pass 64 KiB. A write beyond that kills the
/// process on the spot, or fails as on a full disk if `prelude` ignores the signal.
fn run_with_little_room(test: &str, prelude: &str, path: &Path) -> Output {
    let script = format!("{prelude} ulimit -c 0; ulimit -f 64; exec \"$0\" --exact atomic::{test}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(env::current_exe().unwrap());
    shell.env(CHILD, path).output().unwrap()
}

#[test]
fn a_full_disk_leaves_the_old_file_whole_and_no_litter() {
    if let Some(path) = env::var_os(CHILD) {
        let path = Path::new(&path);
        assert_refused(save_megabyte(path), path, "cannot write");
        let waves = Array1::from_shape_fn(1 << 18, |i| (i as f32).sin());
        assert_refused(write_npz(path, [("x", &waves)]), path, "too large");
        assert_refused(
            write_npz_compressed(path, [("x", &waves)]),
            path,
            "too large",
        );
        return assert_refused(
            write_npy(path, &Array1::<f32>::ones(1 << 18)),
            path,
            "cannot write",
        );
    }
    let (directory, path) = scratch();
    fs::write(&path, "old").unwrap();
    let test = "a_full_disk_leaves_the_old_file_whole_and_no_litter";
    let child = run_with_little_room(test, "trap '' XFSZ;", &path);
    assert!(
        String::from_utf8_lossy(&child.stdout).contains("ok. 1 passed"),
        "{child:?}"
    );
    assert_eq!(String::from_utf8_lossy(&child.stderr), "");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(names_in(directory.path()), ["file"]);
}

#[test]
fn a_crash_in_the_middle_leaves_the_old_file_whole() -> Result<()> {
    if let Some(path) = env::var_os(CHILD) {
        return save_megabyte(path.as_ref());
    }
    let (directory, path) = scratch();
    fs::write(&path, "old").unwrap();
    for _ in 0..17 {
        let child =
            run_with_little_room("a_crash_in_the_middle_leaves_the_old_file_whole", "", &path);
        assert!(child.status.signal().is_some(), "{child:?}");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        // The child got as far as writing, after it removed what the last one left.
        let names = names_in(directory.path());
        assert!(names.len() == 2 && names[0].ends_with(".tmp"), "{names:?}");
    }
    fs::write(directory.path().join(".notes.tmp"), "").unwrap();
    save_megabyte(&directory.path().join("next"))?;
    assert_eq!(names_in(directory.path()), [".notes.tmp", "file", "next"]);
    Ok(())
}

#[test]
fn saves_of_other_processes_are_not_taken_for_abandoned() {
    let test = "atomic::saves_of_other_processes_are_not_taken_for_abandoned";
    if let Some(path) = env::var_os(CHILD) {
        return (0..40).for_each(|_| write_npy(&path, &Array1::<f32>::ones(50_000)).unwrap());
    }
    let (directory, _) = scratch();
    let children = ["a", "b", "c"].map(|name| {
        let mut child = Command::new(env::current_exe().unwrap());
        child
            .args(["--exact", test])
            .env(CHILD, directory.path().join(name));
        child.stdout(Stdio::piped()).spawn().unwrap()
    });
    for child in children {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(names_in(directory.path()), ["a", "b", "c"]);
}

#[test]
fn permissions_are_kept_and_a_new_file_has_the_usual_ones() -> Result<()> {
    let (directory, path) = scratch();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let usual = directory.path().join("usual");
    fs::write(&usual, "").unwrap();
    write_npy(&path, 1.0)?;
    assert_eq!(mode(&path), mode(&usual));
    for wanted in [0o600, 0o666, 0o750] {
        fs::set_permissions(&path, Permissions::from_mode(wanted)).unwrap();
        write_npy(&path, 2.0)?;
        assert_eq!(mode(&path), wanted);
    }
    Ok(())
}

#[test]
fn symbolic_links_are_followed_even_to_a_file_that_is_not_there_yet() -> Result<()> {
    let (directory, path) = scratch();
    let inner = directory.path().join("inner");
    fs::create_dir(&inner).unwrap();
    symlink("inner/link", &path).unwrap();
    symlink("target", inner.join("link")).unwrap();
    for value in [1, 2] {
        write_npy(&path, value)?;
        assert_eq!(
            AnyArray::read_npy(inner.join("target"))?,
            arr0(value).into()
        );
        assert!(path.is_symlink() && inner.join("link").is_symlink());
    }
    assert_eq!(names_in(&inner), ["link", "target"]);
    Ok(())
}

#[test]
fn a_pipe_is_written_in_place_and_can_be_read() -> Result<()> {
    let (_directory, path) = scratch();
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let read = thread::scope(|scope| {
        scope.spawn(|| write_npy(&path, 7).unwrap());
        AnyArray::read_npy(&path)
    });
    assert_eq!(read?, arr0(7).into());
    let bytes = thread::scope(|scope| {
        scope.spawn(|| write_npz(&path, [("x", 7)]).unwrap());
        fs::read(&path).unwrap()
    });
    let copy = path.with_file_name("copy");
    fs::write(&copy, bytes).unwrap();
    assert_eq!(read_npz(&copy)?["x"], arr0(7).into());
    assert!(fs::metadata(&path).unwrap().file_type().is_fifo());
    Ok(())
}

#[test]
fn a_path_that_cannot_be_a_file_is_refused_without_litter() {
    let (directory, path) = scratch();
    symlink("file", &path).unwrap();
    let inside = |name| directory.path().join(name);
    for path in [
        inside("file"),
        inside("."),
        inside("absent/file"),
        inside("absent/"),
    ] {
        assert_refused(write_npy(&path, 1.0), &path, "cannot write");
    }
    assert_eq!(names_in(directory.path()), ["file"]);
}

#[test]
fn racing_writers_and_a_reader_only_ever_see_whole_files() -> Result<()> {
    let (directory, _) = scratch();
    let path = &directory.path().join("n".repeat(255));
    let write = |value: i32| write_npy(path, &Array1::from_elem(50_000, value));
    write(0)?;
    thread::scope(|scope| {
        for value in 1..4 {
            scope.spawn(move || (0..5).for_each(|_| write(value).unwrap()));
        }
        for _ in 0..15 {
            let read: Array1<i32> = eingraph::read_npy(path).unwrap();
            assert_eq!(read, Array1::from_elem(50_000, read[0]));
        }
    });
    assert_eq!(names_in(directory.path()).len(), 1);
    Ok(())
}
