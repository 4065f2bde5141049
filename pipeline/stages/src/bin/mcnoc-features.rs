//! The `features` stage, and the commands that make feature tables by themselves.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_compute::Device;
use mcnoc_runner::{RunArgs, command_line, exit_code};
use mcnoc_schemas::Share;
use mcnoc_schemas::io::{Reads, output};
use mcnoc_stages::features::{self, Import};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  mcnoc-features --profile mini --shard 0/4
  mcnoc-features extract photos/ --output features
  mcnoc-features import bottom-up trainval_36.tsv --output features";

/// Extract, import and check region features. Without a command, make those of a run
#[derive(Parser)]
#[command(name = "mcnoc-features", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
    /// Do only this share of the tables, with I from 0 to N-1
    #[arg(long, global = true, value_name = "I/N", default_value = "0/1")]
    shard: Share,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
}

#[derive(Subcommand)]
enum Command {
    /// Turn photos into feature tables
    #[command(after_help = "Example:\n  mcnoc-features extract photos/ --output features")]
    Extract {
        /// Photos, folders and zips of them, and COCO image lists. A list alone has its photos fetched
        #[arg(required = true)]
        photos: Vec<PathBuf>,
        /// The folder to write, which then serves as `coco_features`
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Turn published feature files into feature tables
    #[command(after_help = "Example:\n  mcnoc-features import bottom-up trainval_36.tsv --output features")]
    Import(Import),
    /// Write the text tower's vectors in GloVe's format
    #[command(after_help = "Example:\n  mcnoc-features vectors names.txt --output vectors.txt")]
    Vectors {
        /// One word or name a line [default: the run's classes and vocabulary]
        words: Option<PathBuf>,
        /// The file to write, which then serves as `word_vectors`
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Check that feature tables, or vector files, are interchangeable
    #[command(after_help = "Example:\n  mcnoc-features compare features reference")]
    Compare {
        /// Tables or vectors
        ours: PathBuf,
        /// The features that they should agree with
        reference: PathBuf,
    },
}

fn main() -> ExitCode {
    let Cli { command, mut run, shard, device } = command_line::parse::<Cli>();
    run.set = command_line::every_set();
    if let Some(Command::Extract { output, .. }) = &command {
        run.out = Some(output.clone());
    }
    exit_code(|| {
        // The profile and the `SOURCES` file are inputs too.
        let _reads = matches!(command, Some(Command::Vectors { .. })).then(Reads::watch);
        if let Some(command) = &command {
            let (sections, name): (&[&str], _) = match command {
                Command::Extract { .. } => (&["features", "generator.model", "downloads", "fetch"], "features extract"),
                Command::Import(_) => (&["features.images_per_part", "features.max_rejects"], "features import"),
                Command::Vectors { .. } => (&["features", "fetch"], "features vectors"),
                Command::Compare { .. } => (&["features"], "features compare"),
            };
            run.require_within(sections, name)?;
        }
        let run = if command.is_none() { run.resolve_stage("features")? } else { run.resolve()? };
        match command {
            None => features::run(&run, shard, device),
            Some(Command::Extract { photos, output }) => features::extract(&run, &photos, &output, shard, device),
            Some(Command::Import(job)) => Ok(features::import(&run, &job)?),
            Some(Command::Vectors { words, output }) => {
                features::write_vectors(&run, words.as_deref(), &output, device)
            }
            Some(Command::Compare { ours, reference }) => Ok(output::print(features::compare(&ours, &reference)?)?),
        }
    })
}
