//! How every binary ends.

use std::process::ExitCode;

use crate::Error;

/// Runs `main`, and prints its error with each cause. A reader that closes the pipe early,
/// as `head` does, is no failure.
pub fn exit_code(main: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    match main() {
        Err(error) if !matches!(error.downcast_ref(), Some(Error::PipeClosed)) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
