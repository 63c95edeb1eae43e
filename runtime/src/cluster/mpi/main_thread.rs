//! The thread that initialises MPI, and that the standard therefore requires to finalise it.
//!
//! It is one of our own, since the thread that joins a cluster may be gone when the program ends,
//! and any thread may end it. In between it sleeps, and other threads make the calls, one at a time.

use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use mpi::Threading;

use super::world::World;
use crate::error::{Error, Result};

/// The thread finalises MPI once the sender is dropped.
static RUNNING: Mutex<Option<(Sender<()>, JoinHandle<()>)>> = Mutex::new(None);

/// Initialises MPI and runs `first` on its main thread. If that fails, MPI is finalised again.
pub(super) fn initialize<R: Send + 'static>(
    first: impl FnOnce(&World, Threading) -> Result<R> + Send + 'static,
) -> Result<R> {
    let ((report, outcome), (running, dismissal)) = (mpsc::channel(), mpsc::channel());
    let main = move || {
        let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Serialized)
        else {
            let message = "MPI has been initialised already, and a cluster needs it to itself";
            return drop(report.send(Err(Error::invalid(message))));
        };
        // Dropping it in a panic would wait for ranks that are waiting for this one.
        std::mem::forget(universe);
        let outcome = first(&World::lock(), threading);
        drop(report.send(outcome));
        let _ = dismissal.recv();
        World::lock().finalize();
    };
    let thread = thread::Builder::new()
        .name("eingraph-mpi".into())
        .spawn(main);
    let thread = thread
        .map_err(|error| Error::invalid(format!("cannot start a thread for MPI: {error}")))?;
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = Some((running, thread));
    let outcome = outcome.recv().expect("starting MPI does not panic");
    outcome.inspect_err(|_| finalize())
}

/// Returns once MPI is finalised. The caller must not hold the [`World`].
pub(super) fn finalize() {
    let running = RUNNING
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
    if let Some((running, thread)) = running {
        drop(running);
        drop(thread.join());
    }
}
