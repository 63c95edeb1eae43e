//! The limits of docs/limits.md, at and past each. Every test runs in a process of its own, under a
//! memory cap and on a 2 MiB stack, so an abort, an overflow or a hang fails that test alone.
//!
//! `LIMITS=full` takes every shape of graph to 100,000 nodes, and adds the limits that take
//! minutes to reach without optimisation.

#![cfg(target_os = "linux")]

mod chains;
#[path = "../common/counting.rs"]
mod counting;
mod counts;
#[path = "../common/errors.rs"]
mod errors;
mod files;
mod growth;
mod memory;
mod names;
mod nesting;
#[allow(dead_code, reason = "the GraphDef tests use the rest")]
#[path = "../graphdef/proto.rs"]
mod proto;
mod sizes;
mod threads;
mod timeouts;

use std::process::Command;
use std::{env, thread};

use eingraph::{AnyTensor, DType, ExportOptions, Graph, ImportOptions, Result, Session, feeds};

use errors::assert_fails;

/// The address space of a test, in bytes.
const CAP: usize = 1 << 30;

const CHILD: &str = "LIMITS_CHILD";

fn is_full() -> bool {
    env::var_os("LIMITS").is_some_and(|mode| mode == "full")
}

/// Runs the calling test again in a child process, where this call runs `test`.
fn confined(test: impl FnOnce() -> Result<()> + Send + 'static) {
    confined_to(CAP, test);
}

fn confined_to(bytes: usize, test: impl FnOnce() -> Result<()> + Send + 'static) {
    confined_with(bytes, &[], test);
}

fn confined_with<F>(bytes: usize, environment: &[(&str, String)], test: F)
where
    F: FnOnce() -> Result<()> + Send + 'static,
{
    if env::var_os(CHILD).is_some() {
        let thread = thread::Builder::new().stack_size(2 << 20).spawn(test);
        return thread.unwrap().join().unwrap().unwrap();
    }
    let path: Vec<_> = std::any::type_name::<F>().split("::").collect();
    // The bound on processor time is only there to end a hang.
    let seconds = if is_full() { 3600 } else { 600 };
    let script = format!(
        "ulimit -c 0 && ulimit -v {} && ulimit -t {seconds} && exec \"$@\"",
        bytes >> 10
    );
    let output = Command::new("sh")
        .args(["-c", &script, "sh"])
        .arg(env::current_exe().unwrap())
        .args([&path[1..3].join("::"), "--exact", "--nocapture"])
        // Threads and their heaps take address space, which would vary with the machine.
        .envs([CHILD, "MALLOC_ARENA_MAX"].map(|name| (name, "1")))
        .env("RAYON_NUM_THREADS", "2")
        .envs(environment.iter().cloned())
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    print!("{out}{err}");
    assert!(output.status.success(), "{}", output.status);
    assert!(out.contains(" 1 passed"), "the child did not find the test");
}

fn export(graph: &Graph) -> Result<Vec<u8>> {
    graph.as_graph_def(&ExportOptions::default())
}

fn import(bytes: &[u8]) -> Result<Graph> {
    let graph = Graph::new();
    graph.import_graph_def(bytes, &ImportOptions::default().prefix(""))?;
    Ok(graph)
}

/// The value of an `f64[]` that needs no feed.
fn value(session: &Session, x: &AnyTensor) -> Result<f64> {
    session.run(&x.typed::<f64, ()>()?, feeds![])
}

/// The session and its graph still take new work.
#[track_caller]
fn assert_usable(session: &Session) {
    let x = session.graph().arange(DType::F64, 1000).unwrap();
    let total = x.cumsum(0).unwrap().max(&[0]).unwrap();
    assert_eq!(value(session, &total).unwrap(), 499_500.0);
}
