//! What the command lines of all the binaries have in common.

use std::env;
use std::io::Write;

use clap::{Arg, ArgAction, Parser};
use clap_complete::Shell;
use tracing::Level;

use crate::logging;

const COMPLETIONS: &str = "completions";
const QUIET: &str = "quiet";
const VERBOSE: &str = "verbose";

/// Parses this process's arguments, and starts showing messages. Every subcommand gets `--version`, `--quiet` and
/// `--verbose`, and the binary `--completions`.
pub fn parse<T: Parser>() -> T {
    let completions = Arg::new(COMPLETIONS).long(COMPLETIONS).value_name("SHELL").exclusive(true);
    let completions =
        completions.value_parser(clap::value_parser!(Shell)).help("Print the script that completes this command");
    let mut command = T::command().arg(completions).propagate_version(true).subcommand_required(false);
    for (name, help) in
        [(QUIET, "Show only warnings and errors"), (VERBOSE, "Show details too, such as why a stage runs")]
    {
        command = command.arg(Arg::new(name).long(name).action(ArgAction::SetTrue).global(true).help(help));
    }
    let matches = command.get_matches_mut();
    let is_set = |name: &str| matches.get_flag(name);
    logging::show(match (is_set(VERBOSE), is_set(QUIET)) {
        (true, _) => Level::DEBUG,
        (false, true) => Level::WARN,
        (false, false) => Level::INFO,
    });
    if let Some(&shell) = matches.get_one::<Shell>(COMPLETIONS) {
        let name = command.get_name().to_owned();
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, name, &mut script);
        std::process::exit(std::io::stdout().write_all(&script).map_or(1, |()| 0));
    }
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

/// Every `--set` of this process, in order. Of those on both sides of a subcommand, clap keeps only the later.
pub fn every_set() -> Vec<String> {
    let words = env::args_os().map(|word| word.to_string_lossy().into_owned());
    let mut words = words.take_while(|word| word != "--");
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        found.extend(if word == "--set" { words.next() } else { word.strip_prefix("--set=").map(str::to_owned) });
    }
    found
}
