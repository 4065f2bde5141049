//! The `triplets` stage.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_compute::Device;
use mcnoc_prose::{ParserFiles, Parsers};
use mcnoc_runner::{RunArgs, command_line, exit_code};
use mcnoc_schemas::Share;
use mcnoc_schemas::io::output;
use mcnoc_stages::parser;
use mcnoc_stages::triplets::{self, Format};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parse the corpus into subject, relation and object triplets
#[derive(Parser)]
#[command(name = "mcnoc-triplets", version)]
#[command(after_help = "Examples:\n  mcnoc-triplets --profile mini --shard 0/4\n  mcnoc-triplets parse phrases.txt")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
    /// Do only this share of the tables, with I from 0 to N-1
    #[arg(long, value_name = "I/N", default_value = "0/1")]
    shard: Share,
    /// Where the neural parser runs: cpu, auto, cuda:N or wgpu
    #[arg(long, global = true, default_value = "cpu")]
    device: Device,
}

#[derive(Subcommand)]
enum Command {
    /// Print one line of JSON for each line of plain text, or for each sentence of a .conllu file
    #[command(after_help = "Example:\n  mcnoc-triplets parse phrases.txt")]
    Parse {
        /// The text, or another parser's trees
        file: PathBuf,
        /// Read the file as CoNLL-U, whatever its name
        #[arg(long)]
        conllu: bool,
        /// Print the text's trees as CoNLL-U, not its triplets
        #[arg(long, conflicts_with = "conllu")]
        trees: bool,
    },
    /// Fit both parsers to a treebank and to scene graphs, and print their scores on the dev sets
    #[command(after_help = "Example:\n  mcnoc-triplets fit --profile mini")]
    Fit,
    /// Print the scores of the run's parsers on the dev sets
    #[command(after_help = "Example:\n  mcnoc-triplets measure --profile mini")]
    Measure,
    /// Print how many lines of a file one core parses in a second
    #[command(after_help = "Example:\n  mcnoc-triplets bench phrases.txt")]
    Bench {
        /// One phrase a line
        file: PathBuf,
    },
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| {
        if let Some(Command::Parse { .. } | Command::Bench { .. }) = cli.command {
            cli.run.require_within(Parsers::SETTINGS, "triplets parse` or `bench")?;
        }
        let Some(command) = cli.command else {
            return triplets::run(&cli.run.resolve_stage("triplets")?, cli.shard, cli.device);
        };
        let run = cli.run.for_own_text().resolve()?;
        let settings = &run.config.parser;
        let device = cli.device.open()?;
        Ok(match command {
            Command::Parse { file, conllu, trees } => {
                let format = match (conllu, trees) {
                    (true, _) => Format::FromConllu,
                    (_, true) => Format::ToConllu,
                    _ => Format::ByName,
                };
                let read = if format.reads_trees(&file) { ParserFiles::linear_alone } else { ParserFiles::read };
                let parsers = read(settings)?.load(&run.config, &device)?;
                triplets::parse(&parsers, &file, format, BufWriter::new(io::stdout().lock()))
            }
            Command::Fit => output::print(parser::fit(&run, &device)?),
            Command::Measure => output::print(parser::measure(&run, &device)?),
            Command::Bench { file } => {
                let parsers = ParserFiles::read(settings)?.load(&run.config, &device)?;
                output::print(format!("{:.0} lines a second", triplets::bench(&parsers, &file)?))
            }
        }?)
    })
}
