//! The machine that a benchmark runs on, and the child processes that it starts there.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Result;

/// Keeps freed memory in the process, on huge pages. `peers.py --warm-heap` sets the same.
pub const WARM_HEAP: &str = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=8589934592";

/// A path relative to `benches/`.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Keeps this thread, and the threads and processes that it starts, on the first `count` cores.
///
/// `peers.py` picks the same ones. Only Linux is asked.
pub fn pin_to_cores(count: usize) -> Result<()> {
    let available = std::thread::available_parallelism()?.get();
    if !(1..=available).contains(&count) {
        return Err(format!("`--threads` must be from 1 to {available} on this machine").into());
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
        let (allowed, mut chosen) = (sched_getaffinity(None)?, CpuSet::new());
        let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        cores.take(count).for_each(|core| chosen.set(core));
        sched_setaffinity(None, &chosen)?;
    }
    Ok(())
}

/// A command that runs a script in `benches/`.
///
/// Cargo starts a benchmark in its package, so a relative path to the interpreter is taken from the
/// root of the repository.
pub fn python(interpreter: &str, script: &str) -> Command {
    let mut command = match interpreter.contains(std::path::is_separator) {
        true => Command::new(path("..").join(interpreter)),
        false => Command::new(interpreter),
    };
    command.arg(path(script));
    command
}

/// Runs a child to its end, and reads the JSON object on each line that it prints.
pub fn json_lines(command: &mut Command) -> Result<Vec<Value>> {
    let text = output(command)?;
    let lines = text.lines().filter(|line| line.starts_with('{'));
    let read = |line| serde_json::from_str(line).map_err(|error| format!("{error}: {line}").into());
    lines.map(read).collect()
}

/// Runs a child to its end, and gives what it has printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = (command.stderr(Stdio::inherit()).output())
        .map_err(|error| format!("cannot start {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} failed ({})", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// The most bytes that a process, or `self`, has had resident. Only Linux is asked.
pub fn peak_memory(process: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024 * line.trim().strip_suffix(" kB")?.parse::<u64>().ok()?)
}

/// A Markdown list of the date, machine, compiler, `peers` and command of this run.
pub fn describe(bench: &str, threads: usize, peers: &[String]) -> String {
    let ask = |program: &str, arguments: &[&str]| {
        let answer = output(Command::new(program).args(arguments));
        answer.unwrap_or_else(|_| "unknown".into())
    };
    let levels = eingraph::Config::default().at_each_simd_level();
    let level = levels.last().map_or("portable", |(name, _)| name);
    let mut text = format!(
        "- Date: {}, at commit {}\n- Machine: {}, {threads} thread{}, SIMD level {level}\n- Compiler: {}\n",
        ask("date", &["-u", "+%F"]),
        ask("git", &["rev-parse", "--short", "HEAD"]),
        cpu().unwrap_or(std::env::consts::ARCH.into()),
        if threads == 1 { "" } else { "s" },
        ask("rustc", &["--version"]),
    );
    if !peers.is_empty() {
        text += &format!("- Peers: {}\n", peers.join(", "));
    }
    text + &format!(
        "- Command: `cargo bench --bench {bench} -- {}`\n",
        options()
    )
}

/// Virtual machines often hide the model's name, so its numbers are given too.
fn cpu() -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let field = |name: &str| {
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
    };
    let (name, family, model) = (field("model name")?, field("cpu family")?, field("model")?);
    Some(format!("{name} (family {family}, model {model})"))
}

/// This run's options, without Cargo's own or the place of this machine's Python.
fn options() -> String {
    let mut words: Vec<String> = Vec::new();
    for word in std::env::args().skip(1).filter(|word| word != "--bench") {
        words.push(match words.last() {
            Some(last) if last == "--python" => "PYTHON".into(),
            _ if word.starts_with("--python=") => "--python PYTHON".into(),
            _ => word,
        });
    }
    words.join(" ")
}
