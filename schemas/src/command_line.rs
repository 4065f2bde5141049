//! What the command lines of all the binaries have in common.

use std::env;
use std::io::Write;

use clap::{Arg, Parser};
use clap_complete::Shell;

const COMPLETIONS: &str = "completions";

/// Parses this process's arguments. Every subcommand gets `--version`, and the binary `--completions`.
pub fn parse<T: Parser>() -> T {
    let completions = Arg::new(COMPLETIONS).long(COMPLETIONS).value_name("SHELL").exclusive(true);
    let completions =
        completions.value_parser(clap::value_parser!(Shell)).help("Print the script that completes this command");
    let mut command = T::command().arg(completions).propagate_version(true).subcommand_required(false);
    let matches = command.get_matches_mut();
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
