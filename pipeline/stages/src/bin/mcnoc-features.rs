//! The `features` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::{RunArgs, Share, exit_code};

/// Check and store precomputed region features and class-name vectors
#[derive(Parser)]
#[command(
    name = "mcnoc-features",
    version,
    after_help = "Example:\n  mcnoc-features --profile mini --sources sources.toml --shard 0/4"
)]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
    /// Do only this share of the tables, with I from 0 to N-1
    #[arg(long, value_name = "I/N", default_value = "0/1")]
    shard: Share,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| Ok(mcnoc_stages::features::run(&cli.run.resolve()?, cli.shard)?))
}
