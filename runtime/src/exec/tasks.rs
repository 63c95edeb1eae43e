//! Runs tasks that may fail side by side.

use std::sync::{Mutex, PoisonError};

use eingraph_kernels::Threads;

use crate::error::{Error, Result};

/// The outcome is the same as one after another: the error of the first task, by position.
pub(super) fn try_for_each(
    threads: &Threads,
    tasks: usize,
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let first = Mutex::new(None::<(usize, Error)>);
    threads.for_each(tasks, &|task| {
        if let Err(error) = work(task) {
            let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|(earlier, _)| task < *earlier) {
                *first = Some((task, error));
            }
        }
    });
    let first = first.into_inner().unwrap_or_else(PoisonError::into_inner);
    first.map_or(Ok(()), |(_, error)| Err(error))
}
