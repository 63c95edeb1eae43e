//! A test starts this program again under `mpirun`, with only itself to run, and is then the job.

use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use eingraph::{Cluster, Config, Result};

use crate::strict::SYNCHRONOUS;

/// Set in a job, to a word that tells the test which part to play.
const PART: &str = "EINGRAPH_TEST_PART";

/// A job that has not ended by then has hung.
const SECONDS: &str = "900";

#[derive(Clone, Copy, Debug)]
pub enum Over {
    Shared,
    /// With synchronous sends.
    Tcp,
}

pub const EVERY_WAY: [(usize, Over); 8] = [
    (1, Over::Shared),
    (2, Over::Shared),
    (3, Over::Shared),
    (4, Over::Shared),
    (6, Over::Shared),
    (2, Over::Tcp),
    (3, Over::Tcp),
    (4, Over::Tcp),
];

pub const BOTH_WAYS: [(usize, Over); 2] = [(3, Over::Shared), (4, Over::Tcp)];

/// The word that the job was started with, or `None` in the test that starts it.
pub fn part() -> Option<String> {
    std::env::var(PART).ok()
}

/// The rank of this process, before it has joined.
pub fn rank() -> usize {
    std::env::var("OMPI_COMM_WORLD_RANK")
        .unwrap()
        .parse()
        .unwrap()
}

/// Runs the calling test as a job, through `wrapper` on each rank. One job runs at a time.
pub fn launch(ranks: usize, over: Over, part: &str, wrapper: &[&str]) -> Output {
    static ONE: Mutex<()> = Mutex::new(());
    let _one = ONE.lock().unwrap_or_else(PoisonError::into_inner);
    let launcher = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/launch.sh");
    let synchronous = matches!(over, Over::Tcp).then_some((SYNCHRONOUS, "1"));
    let (ranks, over) = (ranks.to_string(), format!("{over:?}").to_lowercase());
    let mut command = Command::new("timeout");
    command
        .args([SECONDS, launcher, &ranks, &over])
        .args(wrapper);
    command
        .arg(std::env::current_exe().unwrap())
        .env(PART, part)
        .envs(synchronous);
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--nocapture",
    ]);
    let output = command.output().unwrap();
    assert_ne!(
        output.status.code(),
        Some(124),
        "the job hung\n{}",
        text(&output)
    );
    output
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

#[track_caller]
pub fn assert_passed(output: &Output, what: &dyn std::fmt::Debug) {
    let text = text(output);
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{what:?}\n{text}"
    );
}

/// Runs `test` as the client of each of these clusters.
#[track_caller]
pub fn on(clusters: &[(usize, Over)], test: impl FnOnce(&Cluster) -> Result<()>) {
    if part().is_some() {
        return test(&Cluster::join().unwrap()).unwrap();
    }
    for cluster in clusters {
        assert_passed(&launch(cluster.0, cluster.1, "client", &[]), cluster);
    }
}

pub fn config(cluster: &Cluster) -> Config {
    Config::default().cluster(cluster)
}

/// The planner is told that messages are free, so it shares out even the smallest work.
pub fn eager(cluster: &Cluster) -> Config {
    config(&cluster.clone().network(Duration::ZERO, 1e15))
}
