//! How an example ends.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Prints the error of a program that failed.
pub fn exit(outcome: Result<()>) -> ExitCode {
    // A reader that has seen enough, such as `head`, is no failure.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => {
            writeln!(io::stderr(), "error: {error}").ok();
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
