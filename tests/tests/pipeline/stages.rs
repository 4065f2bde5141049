//! `pipeline.mk` against the table of stages, and what the stages say while they run.

use std::collections::{BTreeMap, BTreeSet};

use mcnoc_runner::{Program, StageSpec};
use mcnoc_tests::{Ran, Scratch, TINY};

#[test]
fn make_has_the_targets_prerequisites_and_programs_of_the_table() {
    let scratch = Scratch::default();
    let database = Ran::of(&mut scratch.make_command(&["--dry-run", "--print-data-base"])).ok().stdout;
    let rules = BTreeMap::from_iter(database.lines().filter_map(|line| line.split_once(": ")));
    let commands = Vec::from_iter(database.lines().filter(|line| line.starts_with("mcnoc")));
    assert_eq!(commands.len(), StageSpec::targets().count(), "{commands:#?}");
    for stage in StageSpec::targets() {
        let prerequisites = rules[stage.name].split_whitespace().filter(|&target| target != "build");
        assert_eq!(BTreeSet::from_iter(prerequisites), BTreeSet::from_iter(stage.prerequisites()), "{}", stage.name);
        let program = format!("mcnoc{}{} ", if stage.program == Program::StageBinary { '-' } else { ' ' }, stage.name);
        let command = commands.iter().find(|command| command.starts_with(&program)).expect(&program);
        assert_eq!(command.contains("--device"), stage.resources.device, "{command}");
    }
}

#[test]
fn quiet_leaves_only_warnings_and_errors_and_verbose_says_why_a_stage_runs() {
    let scratch = Scratch::default();
    let make =
        |words: &[&str], overrides: &str| Ran::of(scratch.make_command(words).arg(format!("SET={TINY} {overrides}")));
    let quiet = make(&["QUIET=1"], "").ok();
    assert!(quiet.stderr.is_empty() && quiet.stdout.contains("report.html"), "{quiet:?}");
    make(&["QUIET=1"], "manual.fraction=7").fails_with(&["error: ", "manual.fraction"]);

    let why = "`manual.fraction` changed";
    assert!(!make(&["manual"], "manual.fraction=0.7").ok().stderr.contains(why));
    assert!(make(&["manual", "VERBOSE=1"], "manual.fraction=0.5").ok().stderr.contains(why));
}
