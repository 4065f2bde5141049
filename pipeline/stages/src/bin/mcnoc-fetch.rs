//! The `fetch` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_runner::{RunArgs, command_line, exit_code};
use mcnoc_schemas::io::output;
use mcnoc_stages::fetch::{self, Goal};

/// Download and check the sources that a run needs, or generate the demo's
#[derive(Parser)]
#[command(name = "mcnoc-fetch", version)]
#[command(after_help = "Downloads are cached in $MCNOC_CACHE, or else in ~/.cache/mcnoc.\n\n\
    Example:\n  mcnoc-fetch --profile heldout-coco --for manual --dry-run")]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
    /// Get only the sources of this work
    #[arg(long = "for", value_name = "WORK", default_value = "all")]
    goal: Goal,
    /// List what would be downloaded and how large it is, and stop
    #[arg(long)]
    dry_run: bool,
    /// Ask each host whether it would send its file, and stop
    #[arg(long, conflicts_with = "dry_run")]
    probe: bool,
    /// Print the run's size as JSON, for `mcnoc plan` and `mcnoc doctor`
    #[arg(long, hide = true)]
    scale: bool,
}

fn main() -> ExitCode {
    let cli = command_line::parse::<Cli>();
    exit_code(|| {
        if cli.probe {
            return Ok(fetch::probe(&cli.run.resolve()?, cli.goal)?);
        } else if cli.scale {
            return Ok(output::print(serde_json::json!(fetch::scale(&cli.run.resolve()?)?))?);
        } else if cli.dry_run {
            return Ok(output::print(fetch::dry_run(&cli.run.resolve()?, cli.goal)?)?);
        }
        let starts_run = matches!(cli.goal, Goal::All | Goal::Manual);
        let run = if starts_run { cli.run.resolve_stage("fetch")? } else { cli.run.resolve()? };
        Ok(fetch::run(&run, cli.goal)?)
    })
}
