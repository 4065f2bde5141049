//! Runs `mcnoc-manual …` for `mcnoc manual …`, so that the trainer need not link the stages.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use mcnoc_experiments::stage_command;
use mcnoc_runner::{Program, StageSpec, verbosity_flag};
use tracing::error;

/// Runs the stage that the first of `words` names.
pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let name = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    let Some(stage) = StageSpec::named(&name).filter(|stage| stage.program == Program::StageBinary) else {
        error!("`{name}` is not a command\n  remedy: see `mcnoc --help`");
        return Ok(ExitCode::from(2));
    };
    let status = stage_command(&env::current_exe()?, stage)
        .args(verbosity_flag())
        .args(&words[1..])
        .status()
        .with_context(|| format!("cannot run mcnoc-{name}, which the package mcnoc-stages installs"))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
