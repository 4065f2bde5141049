//! The `fetch` stage.

use std::process::ExitCode;

use clap::Parser;
use mcnoc_schemas::{RunArgs, exit_code};

/// Check every source that a run needs, or generate the demo's
#[derive(Parser)]
#[command(name = "mcnoc-fetch", version, after_help = "Example:\n  mcnoc-fetch --profile mini --sources sources.toml")]
struct Cli {
    #[command(flatten)]
    run: RunArgs,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| Ok(mcnoc_stages::fetch::run(&cli.run.resolve()?)?))
}
