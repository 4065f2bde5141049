//! The `corpus` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::{RunArgs, exit_code};

/// Gather sentences from Wiktionary and Visual Genome
#[derive(Parser)]
#[command(
    name = "mcnoc-corpus",
    version,
    after_help = "Example:\n  mcnoc-corpus --profile mini --sources sources.toml"
)]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| Ok(mcnoc_stages::corpus::run(&cli.run.resolve()?)?))
}
