//! The `corpus` stage.

use std::io::{self, BufWriter};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_runner::{Inputs, RunArgs, command_line, exit_code};
use mcnoc_stages::corpus;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gather sentences from Wiktionary, Visual Genome and your own text
#[derive(Parser)]
#[command(name = "mcnoc-corpus", version)]
#[command(after_help = "Example:\n  mcnoc-corpus --profile mini --sources sources.toml")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Print the gathered sentences, one a line, for another parser
    #[command(after_help = "Example:\n  mcnoc-corpus export --profile mini > sentences.txt")]
    Export,
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| {
        let inputs = Inputs::through("corpus");
        let run = match cli.command {
            None => cli.run.resolve_stage("corpus")?,
            Some(Command::Export) => {
                cli.run.require_within(&inputs.sections(), "corpus export")?;
                cli.run.resolve_reading(&inputs)?
            }
        };
        Ok(match cli.command {
            Some(Command::Export) => corpus::export(&run, BufWriter::new(io::stdout().lock())),
            None => corpus::run(&run),
        }?)
    })
}
