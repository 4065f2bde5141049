//! The `shards` stage.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_runner::{Inputs, RunArgs, command_line, exit_code};
use mcnoc_schemas::Share;
use mcnoc_schemas::io::output;
use mcnoc_stages::{pack, shards};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Join captions, boxes, labels and features into train, val and test shards
#[derive(Parser)]
#[command(name = "mcnoc-shards", version)]
#[command(
    after_help = "Examples:\n  mcnoc-shards --profile mini --sources sources.toml\n  mcnoc-shards verify --profile mini"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
    /// Write only this share of the tables, with I from 0 to N-1. The last worker to finish puts them together
    #[arg(long, value_name = "I/N", default_value = "0/1")]
    shard: Share,
}

#[derive(Subcommand)]
enum Command {
    /// Count the images, captions and regions of each split
    #[command(after_help = "Example:\n  mcnoc-shards stats --profile mini --json")]
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check for leaks between splits, missing or mixed features, and changed files
    #[command(after_help = "Example:\n  mcnoc-shards verify --profile mini")]
    Verify,
    /// Make a folder for a colleague or the Hugging Face hub: the shards, their card, and what builds them again
    #[command(after_help = "Example:\n  mcnoc-shards pack my-shards --profile mini")]
    Pack(pack::Request),
    /// Build a pack again, into --out, and say whether the bytes are the same
    #[command(after_help = "Example:\n  mcnoc-shards rebuild my-shards --out rebuilt")]
    Rebuild {
        /// The pack
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| {
        let built = || {
            let inputs = Inputs::through("shards");
            cli.run.require_within(&inputs.sections(), "shards stats`, `verify` or `pack")?;
            cli.run.resolve_reading(&inputs)
        };
        let printed = match &cli.command {
            None => return Ok(shards::run_share(&cli.run.resolve_stage("shards")?, cli.shard)?),
            Some(Command::Pack(request)) => return pack::shards(&built()?, request),
            Some(Command::Rebuild { folder }) => return pack::rebuild(folder, &cli.run),
            Some(Command::Stats { json: true }) => serde_json::to_string_pretty(&shards::stats(&built()?)?)?,
            Some(Command::Stats { json: false }) => shards::stats(&built()?)?.to_string(),
            Some(Command::Verify) => shards::verify(&built()?)?.to_string(),
        };
        Ok(output::print(printed)?)
    })
}
