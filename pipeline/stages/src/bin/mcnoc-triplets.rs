//! The `triplets` stage.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_schemas::{RunArgs, Share, exit_code};
use mcnoc_stages::triplets;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parse the corpus into subject, relation and object triplets
#[derive(Parser)]
#[command(name = "mcnoc-triplets", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:\n  mcnoc-triplets --profile mini --shard 0/4\n  mcnoc-triplets parse phrases.txt")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
    /// Do only this share of the tables, with I from 0 to N-1
    #[arg(long, value_name = "I/N", default_value = "0/1")]
    shard: Share,
}

#[derive(Subcommand)]
enum Command {
    /// Print one line of JSON for each line of plain text
    Parse {
        /// The text
        file: PathBuf,
    },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    exit_code(|| match cli.command {
        Some(Command::Parse { file }) => Ok(triplets::parse(&file, BufWriter::new(io::stdout().lock()))?),
        None => Ok(triplets::run(&cli.run.resolve()?, cli.shard)?),
    })
}
