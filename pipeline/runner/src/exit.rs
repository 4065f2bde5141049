//! How every binary ends.

use std::process::ExitCode;

use mcnoc_schemas::Error;
use mcnoc_schemas::io::output;
use tracing::error;

/// As for a mistake on the command line.
const BAD_SETTING: u8 = 2;
/// The code of a stage that was only asked, and has work to do. It prints why.
pub const WOULD_RUN: u8 = 3;

/// Runs `main`, and prints its error with each cause. The code is 2 for a bad setting, 128 and the
/// number after a signal, and else 1. A reader that closes the pipe early, as `head` does, is no failure.
pub fn exit_code(main: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    crate::logging::show(tracing::Level::INFO);
    mcnoc_schemas::fault::allow_exit();
    let Err(error) = main() else { return ExitCode::SUCCESS };
    let code = match error.downcast_ref() {
        Some(Error::PipeClosed) => return ExitCode::SUCCESS,
        Some(Error::WouldRun { reason, .. }) => {
            return output::print(reason).map_or(ExitCode::FAILURE, |()| WOULD_RUN.into());
        }
        Some(Error::Setting { .. }) => BAD_SETTING,
        Some(Error::Interrupted { signal }) => 128 + signal,
        _ => 1,
    };
    error!("{error:#}");
    ExitCode::from(code)
}
