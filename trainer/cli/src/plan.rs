//! `mcnoc plan`: what `make` would download and run, and why. Each stage is asked, and does no work.

use std::process::{Command, Output};

use anyhow::{Context, Result, bail};
use mcnoc_schemas::{PLAN_VARIABLE, RunArgs, WOULD_RUN, output};

use crate::stage_binary;

/// Each stage, and those whose outputs it reads.
const STAGES: [(&str, &[&str]); 10] = [
    ("fetch", &[]),
    ("classes", &["fetch"]),
    ("features", &["classes"]),
    ("shards", &["features"]),
    ("corpus", &["fetch"]),
    ("triplets", &["corpus"]),
    ("manual", &["classes", "triplets"]),
    ("train", &["shards", "manual"]),
    ("evaluate", &["train"]),
    ("report", &["evaluate"]),
];

/// Prints the downloads, and then a line for each stage.
pub fn run(arguments: &RunArgs) -> Result<()> {
    let is_generated = arguments.resolve()?.generates_sources();
    if !is_generated {
        let listed = ask(stage_binary::command("fetch").arg("--dry-run").args(arguments.words()))?;
        if !listed.status.success() {
            bail!("{}", text(&listed.stderr).trim_start_matches("error: "));
        }
        output::print(text(&listed.stdout) + "\n")?;
    }
    let mut pending = Vec::new();
    for (stage, earlier) in STAGES {
        let mut command = Command::new(std::env::current_exe()?);
        let answer = ask(command.arg(stage).args(arguments.words()).env(PLAN_VARIABLE, "1"))?;
        let changing = Vec::from_iter(earlier.iter().copied().filter(|other| pending.contains(other))).join(" and ");
        let verdict = match answer.status.code() {
            Some(0) if changing.is_empty() => None,
            Some(0) => Some(format!("would run if {changing} gives other outputs")),
            Some(code) if code == i32::from(WOULD_RUN) => Some(format!("would run: {}", text(&answer.stdout))),
            _ if changing.is_empty() => {
                Some(format!("would fail: {}", text(&answer.stderr).trim_start_matches("error: ")))
            }
            _ => Some(format!("would run after {changing}")),
        };
        pending.extend(verdict.is_some().then_some(stage));
        output::print(format!("{stage:<9} {}", verdict.as_deref().unwrap_or("is up to date")))?;
    }
    Ok(())
}

fn ask(command: &mut Command) -> Result<Output> {
    command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
