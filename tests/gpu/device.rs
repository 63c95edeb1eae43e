//! The GPU under test, and the driver's own count of what it has been asked to do.

use std::sync::{Mutex, MutexGuard, PoisonError};

use eingraph::{Config, Device, Plan};
use eingraph_gpu::{Counts, Gpu};

/// The counts are the process's, so one test has the GPU at a time.
pub struct Turn {
    _guard: MutexGuard<'static, ()>,
    pub gpu: &'static Gpu,
}

pub fn turn() -> Turn {
    static ONE: Mutex<()> = Mutex::new(());
    Turn {
        _guard: ONE.lock().unwrap_or_else(PoisonError::into_inner),
        gpu: Gpu::open(0).expect("these tests need a GPU, or a software driver"),
    }
}

impl Turn {
    /// The result of `work`, and what the GPU did for it.
    pub fn count<R>(&self, work: impl FnOnce() -> R) -> (R, Counts) {
        let (before, result, after) = (self.gpu.counts(), work(), self.gpu.counts());
        let counts = Counts {
            submissions: after.submissions - before.submissions,
            dispatches: after.dispatches - before.dispatches,
            uploaded: after.uploaded - before.uploaded,
            downloaded: after.downloaded - before.downloaded,
        };
        (result, counts)
    }
}

pub fn on_gpu() -> Config {
    Config::default().device(Device::Gpu)
}

/// The work of each step that a plan has on a device.
pub fn work_on(plan: &Plan, device: &str) -> Vec<String> {
    let (text, mark) = (plan.to_string(), format!("  {device}  "));
    let rows = text.lines().filter_map(|row| row.split_once(&mark));
    rows.map(|(_, work)| work.to_owned()).collect()
}

/// Whether all that the CPU does is to rearrange what is uploaded or downloaded, and to read the
/// one number that tells whether an `if` has chosen a fault.
pub fn is_all_on_gpu(plan: &Plan) -> bool {
    work_on(plan, "cpu")
        .iter()
        .all(|work| work.starts_with("copy") || work == "check")
}
