//! Runs `mcnoc-manual …` for `mcnoc manual …`, so that the trainer need not link the stages.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use mcnoc_schemas::say;

const STAGES: [&str; 7] = ["fetch", "classes", "corpus", "triplets", "manual", "features", "shards"];

/// The binary of a stage, from beside this program or else from `PATH`.
pub(crate) fn command(stage: &str) -> Command {
    let file = format!("mcnoc-{stage}{}", env::consts::EXE_SUFFIX);
    let beside = env::current_exe().ok().map(|own| own.with_file_name(&file)).filter(|path| path.exists());
    Command::new(beside.unwrap_or_else(|| file.into()))
}

/// Runs the stage that the first of `words` names.
pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let name = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    if !STAGES.contains(&&*name) {
        say!("error: `{name}` is not a command\n  remedy: see `mcnoc --help`");
        return Ok(ExitCode::from(2));
    }
    let status = command(&name)
        .args(&words[1..])
        .status()
        .with_context(|| format!("cannot run mcnoc-{name}, which the package mcnoc-stages installs"))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
