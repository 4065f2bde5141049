//! The `classes` stage, and the command that suggests more classes.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use mcnoc_runner::{Inputs, RunArgs, command_line, exit_code};
use mcnoc_schemas::io::output;
use mcnoc_stages::classes;

/// Join the COCO and Open Images class lists into the class table
#[derive(Parser)]
#[command(
    name = "mcnoc-classes",
    version,
    after_help = "Example:\n  mcnoc-classes --profile mini --sources sources.toml"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Print the commonest objects of your text that are no classes, as a file for the source `extra_classes`
    #[command(
        after_help = "Examples:\n  mcnoc-classes suggest notes.txt\n  mcnoc-classes suggest --out out/field >> objects.toml"
    )]
    Suggest {
        /// Sentences: plain, JSON Lines, CSV or CoNLL-U [default: the source `domain_text`]
        text: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    let mut cli = command_line::parse::<Cli>();
    cli.run.set = command_line::every_set();
    exit_code(|| match &cli.command {
        None => Ok(classes::run(&cli.run.resolve_stage("classes")?)?),
        Some(Command::Suggest { text }) => {
            cli.run.require_within(&["classes", "corpus", "parser", "dataset", "fetch"], "classes suggest")?;
            let flags = if text.is_some() { cli.run.for_own_text() } else { cli.run };
            Ok(output::print(classes::suggest(&flags.resolve_reading(&Inputs::of("classes"))?, text.as_deref())?)?)
        }
    })
}
