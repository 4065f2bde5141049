//! The `classes` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::runner::command_line;
use mcnoc_schemas::{RunArgs, exit_code};

/// Join the COCO and Open Images class lists into the class table
#[derive(Parser)]
#[command(
    name = "mcnoc-classes",
    version,
    after_help = "Example:\n  mcnoc-classes --profile mini --sources sources.toml"
)]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
}

fn main() -> ExitCode {
    let cli = command_line::parse::<Cli>();
    exit_code(|| Ok(mcnoc_stages::classes::run(&cli.run.resolve_stage("classes")?)?))
}
