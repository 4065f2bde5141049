//! What `make` would download and run, and why. Each stage is asked, and does no work.

use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, bail};
use mcnoc_runner::{PLAN_VARIABLE, RunArgs, STAGES, Scale, StageSpec, WOULD_RUN};
use mcnoc_schemas::config::TrainingImages;

use crate::programs::stage_command;

/// The downloads, and then a line for each stage. `mcnoc` is the path of that binary.
pub fn plan(mcnoc: &Path, arguments: &RunArgs) -> Result<String> {
    let mut lines = Vec::new();
    let run = arguments.resolve()?;
    if !run.generates_sources() {
        lines.push(ask_fetch(mcnoc, "--dry-run", arguments)? + "\n");
    }
    let mut pending = Vec::new();
    for stage in StageSpec::targets() {
        let answer = ask(stage_command(mcnoc, stage).args(arguments.words()).env(PLAN_VARIABLE, "1"))?;
        let changing =
            Vec::from_iter(stage.prerequisites().into_iter().filter(|other| pending.contains(other))).join(" and ");
        let verdict = match answer.status.code() {
            Some(0) if changing.is_empty() => None,
            Some(0) => Some(format!("would run if {changing} gives other outputs")),
            Some(code) if code == i32::from(WOULD_RUN) => Some(format!("would run: {}", text(&answer.stdout))),
            _ if changing.is_empty() => {
                Some(format!("would fail: {}", text(&answer.stderr).trim_start_matches("error: ")))
            }
            _ => Some(format!("would run after {changing}")),
        };
        if verdict.is_some() {
            pending.push(stage.name);
        }
        lines.push(format!("{:<9} {}", stage.name, verdict.as_deref().unwrap_or("is up to date")));
        if stage.name == "shards" && run.config.dataset.train == TrainingImages::None {
            break;
        }
    }
    Ok(lines.join("\n"))
}

/// How large the run is, or will be once its sources are there.
pub fn scale(mcnoc: &Path, arguments: &RunArgs) -> Result<Scale> {
    Ok(serde_json::from_str(&ask_fetch(mcnoc, "--scale", arguments)?)?)
}

/// A line for each source that is not here yet. It fails if a host would not send one.
pub fn probe_sources(mcnoc: &Path, arguments: &RunArgs) -> Result<String> {
    ask_fetch(mcnoc, "--probe", arguments)
}

fn ask_fetch(mcnoc: &Path, flag: &str, arguments: &RunArgs) -> Result<String> {
    let answer = ask(stage_command(mcnoc, &STAGES[0]).arg(flag).args(arguments.words()))?;
    if !answer.status.success() {
        bail!("{}", text(&answer.stderr).trim_start_matches("error: "));
    }
    Ok(text(&answer.stdout))
}

fn ask(command: &mut Command) -> Result<Output> {
    command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
