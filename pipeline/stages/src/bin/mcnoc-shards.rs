//! The `shards` stage.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_runner::{Inputs, RunArgs, command_line, exit_code};
use mcnoc_schemas::Share;
use mcnoc_schemas::io::output;
use mcnoc_stages::shards;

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
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| {
        let run = match cli.command {
            None => cli.run.resolve_stage("shards")?,
            Some(_) => {
                let inputs = Inputs::through("shards");
                cli.run.require_within(&inputs.sections(), "shards stats` or `verify")?;
                cli.run.resolve_reading(&inputs)?
            }
        };
        Ok(match cli.command {
            None => shards::run_share(&run, cli.shard),
            Some(Command::Stats { json: true }) => output::print(serde_json::to_string_pretty(&shards::stats(&run)?)?),
            Some(Command::Stats { json: false }) => output::print(shards::stats(&run)?),
            Some(Command::Verify) => output::print(shards::verify(&run)?),
        }?)
    })
}
