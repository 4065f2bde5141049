//! The `manual` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::{RunArgs, exit_code};

/// Count the parsed triplets and write the manual
#[derive(Parser)]
#[command(
    name = "mcnoc-manual",
    version,
    after_help = "Example:\n  mcnoc-manual --profile mini --set manual.fraction=0.5"
)]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| mcnoc_stages::manual::run(&cli.run.resolve()?))
}
