//! Holds the runtime to what the MPI standard promises, where Open MPI would forgive it.
//!
//! These functions take the place of the library's, through its profiling interface. Open MPI's
//! handles are pointers.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

/// Set in a job in which no send ends before it is received, as any library is free to have it.
pub const SYNCHRONOUS: &str = "EINGRAPH_TEST_SYNCHRONOUS";

type Handle = *mut c_void;
type Send = unsafe extern "C" fn(Handle, c_int, Handle, c_int, c_int, Handle, Handle) -> c_int;

unsafe extern "C" {
    fn PMPI_Isend(
        _: Handle,
        _: c_int,
        _: Handle,
        _: c_int,
        _: c_int,
        _: Handle,
        _: Handle,
    ) -> c_int;
    fn PMPI_Issend(
        _: Handle,
        _: c_int,
        _: Handle,
        _: c_int,
        _: c_int,
        _: Handle,
        _: Handle,
    ) -> c_int;
    fn PMPI_Is_thread_main(flag: &mut c_int) -> c_int;
    fn PMPI_Finalize() -> c_int;
}

/// # Safety
///
/// As the standard says.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Isend(
    buffer: Handle,
    count: c_int,
    datatype: Handle,
    peer: c_int,
    tag: c_int,
    communicator: Handle,
    request: Handle,
) -> c_int {
    static SEND: LazyLock<Send> = LazyLock::new(|| match std::env::var_os(SYNCHRONOUS) {
        Some(_) => {
            eprintln!("sends are synchronous");
            PMPI_Issend
        }
        None => PMPI_Isend,
    });
    // SAFETY: both take the same arguments as this.
    unsafe { SEND(buffer, count, datatype, peer, tag, communicator, request) }
}

/// # Safety
///
/// As the standard says.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Finalize() -> c_int {
    let mut is_main = 0;
    // SAFETY: MPI is initialised.
    unsafe { PMPI_Is_thread_main(&mut is_main) };
    assert!(is_main != 0, "another thread has initialised MPI");
    eprintln!("finalised on the main thread");
    // SAFETY: the caller's promise.
    unsafe { PMPI_Finalize() }
}
