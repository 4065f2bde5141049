//! The `manual` stage, and the commands that inspect and edit a manual.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use mcnoc_runner::{Inputs, Run, RunArgs, command_line, exit_code};
use mcnoc_schemas::io::Reads;
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_stages::manual::{self, Additions};
use mcnoc_stages::pack;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The sections of settings that only the last step of building a manual reads.
const MANUAL_SETTINGS: &[&str] = &["manual", "recipe", "sample"];
const EXAMPLES: &str = "\
Examples:
  mcnoc-manual build --profile mini --fraction 0.5
  mcnoc-manual show zebra --profile mini
  mcnoc-manual export manual.csv --profile mini";

/// Build, inspect and edit the manual. Without a command, build it
#[derive(Parser)]
#[command(name = "mcnoc-manual", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Count the parsed triplets and write the manual
    #[command(after_help = "Example:\n  mcnoc-manual build --profile mini --fraction 0.5")]
    Build {
        #[command(flatten)]
        choice: Choice,
        /// Keep this share of the objects, from 0 to 1
        #[arg(long)]
        fraction: Option<String>,
        /// Replace the manual, for an ablation
        #[arg(long, value_parser = ["none", "empty", "shuffled"])]
        control: Option<String>,
        /// Write this Parquet file, and leave the run's manual as it is
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the manual's size at several fractions, and the objects that it barely covers
    #[command(after_help = "Example:\n  mcnoc-manual stats --profile mini --sizes 100,50")]
    Stats {
        #[command(flatten)]
        choice: Choice,
        /// Percentages of the objects
        #[arg(long, value_delimiter = ',', default_value = "100,70,50,20")]
        sizes: Vec<f64>,
        /// An object with fewer triplets than this is barely covered
        #[arg(long, default_value_t = 3)]
        few: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what each source gave the manual, what it lost, and why
    #[command(after_help = "Example:\n  mcnoc-manual sources --profile mini")]
    Sources {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print an object's triplets, with their counts, sources and sentences
    #[command(after_help = "Example:\n  mcnoc-manual show zebra --profile mini")]
    Show {
        /// A class, by any of its names
        object: String,
        /// Sentences from each source for each triplet
        #[arg(long, default_value_t = 1)]
        examples: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the triplets in which two manuals differ
    #[command(after_help = "Example:\n  mcnoc-manual diff out/mini edited.csv")]
    Diff {
        /// A .parquet, CSV or TSV manual, or an output folder
        old: PathBuf,
        /// Another
        new: PathBuf,
    },
    /// Write a table from each triplet of the manual to its sentences, whose counts add up to the manual's
    #[command(after_help = "Example:\n  mcnoc-manual evidence evidence.parquet --profile mini")]
    Evidence {
        /// A .parquet file
        file: PathBuf,
    },
    /// Write the manual for a spreadsheet or another program
    #[command(after_help = "Example:\n  mcnoc-manual export manual.csv --profile mini")]
    Export {
        /// A .csv, .tsv, .json, .jsonl or .parquet file [default: standard output]
        file: Option<PathBuf>,
        /// [default: by the file's name, or else csv]
        #[arg(long)]
        format: Option<Delimiter>,
        /// Replace the file even if it has edits that were never imported
        #[arg(long, requires = "file")]
        overwrite: bool,
    },
    /// Make a folder for a colleague or the Hugging Face hub: the manual, its card, and what builds it again
    #[command(after_help = "Example:\n  mcnoc-manual pack my-manual --profile mini --sizes 100,70,50,20")]
    Pack {
        #[command(flatten)]
        request: pack::Request,
        /// A manual for each of these percentages of the objects [default: the run's own manual]
        #[arg(long, value_delimiter = ',')]
        sizes: Vec<f64>,
    },
    /// Build a pack again, into --out, and say whether the bytes are the same
    #[command(after_help = "Example:\n  mcnoc-manual rebuild my-manual --out rebuilt")]
    Rebuild {
        /// The pack
        folder: PathBuf,
    },
    /// Make the manual what a CSV or TSV file says. The changes outlive every rebuild
    #[command(after_help = "Example:\n  mcnoc-manual import manual.csv --profile mini")]
    Import {
        /// It needs the columns subject, relation and object
        file: PathBuf,
        /// Remove the triplets that the file lacks, even if they are more than a tenth of the manual
        #[arg(long)]
        remove_missing: bool,
    },
    /// Add sentences or triplets. They outlive every rebuild
    #[command(after_help = "Example:\n  mcnoc-manual add \"an orca swims beside a boat\" --profile mini")]
    Add(Additions),
}

/// Short forms of `--set manual.…`.
#[derive(Args)]
struct Choice {
    /// Keep this many of the most frequent relations
    #[arg(long, value_name = "N")]
    relations: Option<String>,
    /// Drop relations said fewer times
    #[arg(long, value_name = "N")]
    min_relation_count: Option<String>,
    /// Drop triplets said fewer times
    #[arg(long, value_name = "N")]
    min_count: Option<String>,
    /// Keep only the objects that this file lists, one a line
    #[arg(long, value_name = "FILE")]
    objects: Option<String>,
    /// Count only these sources, such as wiktionary,domain
    #[arg(long, value_name = "SOURCES")]
    from: Option<String>,
    /// Seed the sample and the shuffled control
    #[arg(long)]
    seed: Option<String>,
}

impl Command {
    fn overrides(&self) -> Vec<String> {
        let (choice, fraction, control) = match self {
            Self::Build { choice, fraction, control, .. } => (choice, fraction.clone(), control.clone()),
            Self::Stats { choice, .. } => (choice, None, None),
            _ => return Vec::new(),
        };
        let values = [
            ("relations", choice.relations.clone()),
            ("min_relation_count", choice.min_relation_count.clone()),
            ("min_count", choice.min_count.clone()),
            ("objects_file", choice.objects.clone().map(|path| toml::Value::String(path).to_string())),
            ("sources", choice.from.as_ref().map(|names| format!("[{names}]"))),
            ("seed", choice.seed.clone()),
            ("fraction", fraction),
            ("control", control),
        ];
        values.into_iter().filter_map(|(key, value)| Some(format!("manual.{key}={}", value?))).collect()
    }
}

/// The settings of the command, which must read each one that it is given.
fn resolve(Cli { command, run }: &Cli) -> mcnoc_schemas::Result<Run> {
    let Some(command) = command else { return run.resolve_stage("manual") };
    let flags = command.overrides();
    let inputs = match command {
        Command::Build { output: None, .. } => return run.resolve_manual_build(&flags),
        Command::Diff { .. } => return run.require_within(&[], "manual diff").and_then(|()| run.resolve()),
        Command::Build { .. } => Inputs::of("manual").changing(MANUAL_SETTINGS),
        Command::Rebuild { .. } => return RunArgs::default().resolve(),
        Command::Export { .. } | Command::Evidence { .. } | Command::Pack { .. } | Command::Show { .. } => {
            Inputs::through("manual")
        }
        // They go on from the manual as it was built, and may be told to build it otherwise.
        Command::Stats { .. } | Command::Sources { .. } | Command::Import { .. } | Command::Add(_) => {
            Inputs::through("manual").changing(MANUAL_SETTINGS)
        }
    };
    run.require_within(&inputs.sections(), "manual")?;
    RunArgs { set: [&run.set[..], &flags].concat(), ..run.clone() }.resolve_reading(&inputs)
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| {
        // The profile and the `SOURCES` file are inputs too.
        let _reads = Reads::watch();
        let run = resolve(&cli)?;
        let printed = match cli.command {
            None | Some(Command::Build { output: None, .. }) => return manual::run(&run),
            Some(Command::Build { output: Some(path), .. }) => return manual::write_copy(&run, &path),
            Some(Command::Export { file, format, overwrite }) => {
                return Ok(manual::export(&run, file.as_deref(), format, overwrite)?);
            }
            Some(Command::Evidence { file }) => return Ok(manual::evidence(&run, &file)?),
            Some(Command::Pack { request, sizes }) => return pack::manuals(&run, &sizes, &request),
            Some(Command::Rebuild { folder }) => return pack::rebuild(&folder, &cli.run),
            Some(Command::Stats { sizes, few, json, .. }) => {
                let stats = manual::stats(&run, &sizes, few)?;
                if json { serde_json::to_string_pretty(&stats)? } else { stats.to_string() }
            }
            Some(Command::Sources { json }) => manual::sources(&run, json)?,
            Some(Command::Show { object, examples, json }) => manual::show(&run, &object, examples, json)?,
            Some(Command::Diff { old, new }) => manual::diff(&old, &new)?,
            Some(Command::Import { file, remove_missing }) => manual::import(&run, &file, remove_missing)?,
            Some(Command::Add(additions)) => manual::add(&run, &additions)?,
        };
        Ok(output::print(printed)?)
    })
}
