//! The `mcnoc` command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use mcnoc_compute::Device;
use mcnoc_runner::{RunArgs, command_line, exit_code};
use mcnoc_schemas::Split;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
The data stages are commands too: `mcnoc manual …` runs `mcnoc-manual …`, and so do
fetch, classes, corpus, triplets, features and shards.

Example:
  mcnoc caption photo.jpg

Exit codes: 0 on success, 1 for a bad file or a failure, 2 for a bad flag or setting, and 128 + N after signal N.";

/// Caption images that show objects no training caption mentions
#[derive(Parser)]
#[command(name = "mcnoc", version, after_help = AFTER_HELP)]
enum Command {
    /// Write a Makefile, profiles and sweeps into a folder, to run the pipeline there
    #[command(after_help = "Example:\n  mcnoc init work && make -C work")]
    Init {
        /// The folder, which need not exist
        folder: PathBuf,
    },
    /// Say what a run would download and rebuild, and why
    #[command(after_help = "Example:\n  mcnoc plan --profile mini --set manual.fraction=0.5")]
    Plan {
        #[command(flatten)]
        run: RunArgs,
        /// Estimate its time, disk and memory too, from a short trial on the device
        #[arg(long)]
        trial: bool,
        /// auto, cpu, cuda:N or wgpu
        #[arg(long, default_value = "auto")]
        device: Device,
    },
    /// Check that this machine can do a run: its device, disk, locks and sources
    #[command(after_help = "Example:\n  mcnoc doctor --profile heldout-coco --device cuda:0")]
    Doctor(mcnoc::doctor::Request),
    /// Fit the model to the training shards and the manual
    #[command(after_help = "Example:\n  mcnoc train --profile mini --set train.seed=1")]
    Train {
        #[command(flatten)]
        run: RunArgs,
        /// auto, cpu, cuda:N or wgpu
        #[arg(long, default_value = "auto")]
        device: Device,
    },
    /// Choose the threshold on val, then caption and score a split
    #[command(after_help = "Example:\n  mcnoc evaluate --profile mini --split val --set decode.beam=3")]
    Evaluate {
        #[command(flatten)]
        run: RunArgs,
        /// The split to caption [default: test, and for nocaps val too]
        #[arg(long)]
        split: Option<Split>,
        #[command(flatten)]
        substitutes: mcnoc::evaluate::Substitutes,
        /// auto, cpu, cuda:N or wgpu
        #[arg(long, default_value = "auto")]
        device: Device,
    },
    /// Write report.html, and print a run's scores, and a few captions with the triplets behind them
    #[command(after_help = "Example:\n  mcnoc report --profile mini")]
    Report {
        #[command(flatten)]
        run: RunArgs,
        /// The split that was evaluated [default: test, or for nocaps val]
        #[arg(long)]
        split: Option<Split>,
    },
    /// Show how finished runs differ: in settings, in scores, and in captions
    #[command(after_help = "Example:\n  mcnoc compare out/mini out/half --captions 20")]
    Compare(mcnoc::compare::Request),
    /// Remove what was built in an output folder. Its record, the manual's edits, the lock and your own files stay
    #[command(after_help = "Example:\n  mcnoc clean --profile mini")]
    Clean {
        #[command(flatten)]
        run: RunArgs,
        /// List the files that would be removed, and remove none
        #[arg(long)]
        dry_run: bool,
    },
    /// Show what the sweeps' stores and the download cache hold, and free what no run needs
    #[command(after_help = "Examples:\n  mcnoc storage\n  mcnoc storage out/mini --free")]
    Storage(mcnoc::storage::Request),
    /// Run a grid of settings and seeds, here or on Slurm, and compare the results
    #[command(after_help = "Examples:\n  mcnoc sweep table5 --profile mini -j 4\n  \
        mcnoc sweep mine.toml --profile nocaps --executor slurm --slurm-gpu=--partition=gpu")]
    Sweep(Box<mcnoc::sweep::Request>),
    /// Run the paper's Tables 1 to 6, and write one page with its figures beside ours
    #[command(after_help = "Example:\n  mcnoc paper --profile mini -j 2")]
    Paper(Box<mcnoc::sweep::SweepFlags>),
    #[command(hide = true)]
    SweepJob(mcnoc::sweep::job::Request),
    /// Write a run's model as one file of half the size, with its threshold
    #[command(after_help = "Example:\n  mcnoc export out/mini model.safetensors")]
    Export {
        /// An output folder, its run folder, or a checkpoint
        run: PathBuf,
        /// The file to write, which then serves as `mcnoc caption --run`
        file: PathBuf,
        /// Settings of `decode` and `reason` for it to caption with, such as "decode.threshold=0.15"
        #[arg(long, value_name = "KEY=VALUE")]
        set: Vec<String>,
        /// A SigLIP model for it to caption with, such as google/siglip-base-patch16-224, or `none`
        #[arg(long, value_name = "MODEL")]
        matcher: Option<String>,
    },
    /// Caption photos with a trained model
    #[command(
        after_help = "Examples:\n  mcnoc caption photo.jpg --explain\n  mcnoc caption room.jpg --object \"robot vacuum\"\n  \
        mcnoc caption photos/ --output captions.csv\n  ls photos/*.jpg | mcnoc caption - --objects objects.toml --json"
    )]
    Caption(mcnoc::caption::Request),
    /// Learn an object from a few photos, without training, and add it to an objects file
    #[command(after_help = "Example:\n  mcnoc teach \"charging pile\" pile1.jpg pile2.jpg --without others/\n  \
        mcnoc caption --objects objects.toml street.jpg")]
    Teach(mcnoc::teach::Request),
    /// Fine-tune a model on a few photos with your own captions
    #[command(
        name = "finetune",
        alias = "fine-tune",
        after_help = "Example:\n  mcnoc finetune captions.csv --photos photos/ --output mine.safetensors --set train.epochs=10"
    )]
    FineTune(mcnoc::fine_tune::Request),
    /// Score any systems' captions against references, or against their photos
    #[command(after_help = "Examples:\n  mcnoc score --references captions.json --predictions results.json --json\n  \
        mcnoc score --references nocaps.json --predictions ours.json --by-domain --against theirs.json\n  \
        mcnoc score --references captions.json --predictions a.json b.json --plain --format latex\n  \
        mcnoc score --photos photos/ --predictions captions.csv")]
    Score(Box<mcnoc::score::Request>),
    /// Print each line's tokens, as training and scoring see them
    #[command(alias = "tokenize", after_help = "Example:\n  mcnoc tokenise captions.txt")]
    Tokenise {
        /// Plain text, one caption a line
        file: PathBuf,
    },
    /// Time one kind of work. The last line is its seconds
    #[command(after_help = "Examples:\n  mcnoc bench step small\n  mcnoc bench step paper --reasoning --device cuda:0")]
    Bench(mcnoc::bench::Request),
    #[command(external_subcommand)]
    Stage(Vec<OsString>),
}

fn main() -> ExitCode {
    let command = command_line::parse::<Command>();
    if let Command::Stage(words) = &command {
        return mcnoc::stage_binary::run(words).unwrap_or_else(|error| exit_code(|| Err(error)));
    }
    exit_code(|| match command {
        Command::Init { folder } => mcnoc::init::run(&folder),
        Command::Plan { run, trial, device } => mcnoc::plan::run(&run, trial.then_some(device)),
        Command::Doctor(request) => mcnoc::doctor::run(&request),
        Command::Export { run, file, set, matcher } => {
            let options = mcnoc_captioner::ExportOptions { overrides: set, matcher };
            Ok(mcnoc_captioner::export(&mcnoc_captioner::ModelSource::Path(run), &file, &options)?)
        }
        Command::Train { run, device } => mcnoc::train::run(&run, device),
        Command::Evaluate { run, split, substitutes, device } => {
            mcnoc::evaluate::run(&run, split, &substitutes, device)
        }
        Command::Report { run, split } => mcnoc::report::run(&run, split),
        Command::Compare(request) => mcnoc::compare::run(&request),
        Command::Clean { run, dry_run } => mcnoc::clean::run(&run, dry_run),
        Command::Storage(request) => mcnoc::storage::run(&request),
        Command::Sweep(request) => mcnoc::sweep::run(&request),
        Command::Paper(flags) => mcnoc::sweep::run_paper(&flags),
        Command::SweepJob(request) => mcnoc::sweep::job::run(&request),
        Command::Caption(request) => mcnoc::caption::run(&request),
        Command::Teach(request) => mcnoc::teach::run(&request),
        Command::FineTune(request) => mcnoc::fine_tune::run(&request),
        Command::Score(request) => mcnoc::score::run(&request),
        Command::Tokenise { file } => Ok(mcnoc::tokenise::run(&file)?),
        Command::Bench(request) => mcnoc::bench::run(&request),
        Command::Stage(_) => Ok(()),
    })
}
