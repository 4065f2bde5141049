//! The `shards` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::{RunArgs, exit_code};

/// Join captions, boxes, labels and features into train, val and test shards
#[derive(Parser)]
#[command(
    name = "mcnoc-shards",
    version,
    after_help = "Example:\n  mcnoc-shards --profile mini --sources sources.toml"
)]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| Ok(mcnoc_stages::shards::run(&cli.run.resolve()?)?))
}
