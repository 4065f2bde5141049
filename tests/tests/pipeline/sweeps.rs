use std::os::unix::fs::PermissionsExt;

use mcnoc_schemas::table::SweepResult;
use mcnoc_tests::{Ran, Running, Scratch, TINY};

const SWEEP: &str = r#"
title = "It's <b>$(mine)</b>"
seeds = [0, 1]
rows = [
    { name = "=first; $(touch injected)" },
    { name = "half", set = "manual.fraction=0.5", seeds = [0] },
    { name = "narrow", set = "decode.beam=1", seeds = [0] },
    { name = "broken", set = "model.masked_classes=500", seeds = [0] },
]
"#;
const RESULTS: [&str; 3] =
    ["sweeps/my sweep/results.csv", "sweeps/my sweep/results.md", "sweeps/my sweep/results.parquet"];

fn sweep(scratch: &Scratch, more: &[&str]) -> std::process::Command {
    scratch.write("my sweep.toml", SWEEP);
    scratch.make_command(&[&["sweep", "SWEEP=my sweep.toml", "FEATURE_JOBS=2", &format!("SET={TINY}")], more].concat())
}

fn stored(scratch: &Scratch, stage: &str) -> usize {
    let names = scratch.out("store").read_dir().unwrap().map(|entry| entry.unwrap().path());
    names
        .filter(|path| {
            path.join("manifest.json").exists() && path.file_name().unwrap().to_str().unwrap().starts_with(stage)
        })
        .count()
}

fn assert_same_as_local(scratch: &Scratch) {
    let local = Scratch::default();
    Ran::of(&mut sweep(&local, &[]));
    for name in RESULTS {
        assert!(std::fs::read(local.out(name)).unwrap() == std::fs::read(scratch.out(name)).unwrap(), "{name} differs");
    }
}

#[test]
fn cells_share_their_work_outlive_a_failure_and_resume() {
    let scratch = Scratch::default();
    let mut killed = Running::start(&mut sweep(&scratch, &["-j2"]));
    killed.until("template done");
    killed.signal("KILL");
    killed.finish();
    let ran = Ran::of(&mut sweep(&scratch, &["-j2"]));
    ran.fails_with(&["logs/broken-seed0.template.log"]);
    assert!(scratch.text("sweeps/my sweep/logs/broken-seed0.template.log").contains("model.masked_classes"));
    assert!(ran.stdout.contains("| broken | failed |") && ran.stdout.contains("Differences"), "{}", ran.stdout);
    assert_eq!(["shards-", "template-", "train-", "evaluate-"].map(|stage| stored(&scratch, stage)), [1, 2, 3, 4]);
    assert_same_as_local(&scratch);

    // A cell is what an ordinary run with its settings gives.
    scratch.make("all", "decode.beam=1").ok();
    let results: Vec<SweepResult> = scratch.rows(RESULTS[2]);
    let narrow =
        results.iter().find(|result| result.row == "narrow" && result.figure == "captions.overall.CIDEr").unwrap();
    assert_eq!(narrow.mean, scratch.json("run/metrics-test.json")["overall"]["CIDEr"]);
    assert!(results[0].spread.is_some() && narrow.difference.is_some());

    let page = scratch.text("sweeps/my sweep/report.html");
    assert!(page.contains("Score against manual size") && page.contains("&lt;b&gt;$(mine)"));
    assert!(scratch.text(RESULTS[0]).contains("\n'=first") && !scratch.path("injected").exists());
}

#[test]
fn every_shipped_sweep_suits_every_profile_and_a_mistake_shows_before_any_work() {
    let scratch = Scratch::default();
    let tables = ["table1", "table2", "table3", "table4", "table5", "table6"];
    for name in
        tables.into_iter().chain(["controls", "noise", "names", "recipe", "variants", "generators", "vision", "text"])
    {
        // The last three hold out no name that could be blurred.
        let profiles = ["demo", "mini", "heldout-coco", "general", "nocaps", "custom"];
        for profile in &profiles[..if name == "names" { 3 } else { 6 }] {
            scratch.run("mcnoc", &["sweep", name, "--profile", profile, "--dry-run"]).ok();
        }
    }
    scratch.write("bad.toml", "grid.decode.baem = [1, 2]");
    scratch.run("mcnoc", &["sweep", "bad.toml"]).fails_with(&["bad.toml, row `decode.baem=1`", "`decode.beam`"]);
    assert!(!scratch.path("out").exists());
    assert!(Ran::of(&mut scratch.mcnoc(&["sweep", "table4"], "")).ok().stdout.contains("| 20% | 5 |"));
    assert_eq!(stored(&scratch, "template-"), 0);
}

#[test]
fn slurm_is_given_arrays_that_wait_for_single_tasks_and_a_gpu_where_one_is_used() {
    let scratch = Scratch::default();
    scratch.write("bin/sbatch", "#!/bin/sh\necho \"$*\" >> submitted\nwc -l < submitted | tr -d ' '\n");
    std::fs::set_permissions(scratch.path("bin/sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let options = ["EXECUTOR=slurm", "DETACH=1", "DEVICE=cuda:0", "SLURM=--partition=big"];
    Ran::of(sweep(&scratch, &options).env("PATH", path)).ok();
    let submitted = std::fs::read_to_string(scratch.path("submitted")).unwrap();
    let expected = [
        "text --array=0-0 --partition=big",
        "features --array=0-1 --dependency=afterok:1_0 --gres=gpu:1 --partition=big",
        "shards --array=0-0 --dependency=afterok:2_0:2_1 --partition=big",
        "template --array=0-2 --dependency=afterok:3_0 --gres=gpu:1",
        "train --array=0-1 --dependency=afterok:4_0 --gres=gpu:1",
    ];
    submitted.lines().zip(expected).for_each(|(line, expected)| assert!(line.contains(expected), "{line}"));
    assert!(submitted.lines().last().unwrap().contains("results --dependency=afterany:1:2:3:4:5"));
}

#[test]
#[ignore = "needs Slurm: run `make test-slurm`"]
fn real_slurm_gives_the_local_results() {
    let scratch = Scratch::default();
    Ran::of(&mut sweep(&scratch, &["EXECUTOR=slurm"])).fails_with(&["logs/broken-seed0.template.log"]);
    assert_same_as_local(&scratch);
}

#[test]
#[ignore = "needs Slurm: run `make test-slurm`"]
fn real_slurm_requeues_training_that_runs_out_of_time() {
    let scratch = Scratch::default();
    let local = Scratch::default();
    let words = ["sweep", "long.toml", "--device", "cpu"];
    [&scratch, &local]
        .iter()
        .for_each(|scratch| scratch.write("long.toml", "set = 'train.template.learning_rate=0.002'"));
    let running = Running::start(scratch.mcnoc(&words, "train.steps=3000").args(["--executor", "slurm"]));
    let log =
        || std::fs::read_to_string(scratch.out("sweeps/long/logs/default-seed0.template.log")).unwrap_or_default();
    let wait_for = |text: &str| {
        let pause = |_| std::thread::sleep(std::time::Duration::from_millis(100));
        assert!((0..1200).map(pause).any(|()| log().contains(text)), "no `{text}` in: {}", log());
    };
    wait_for(" left");
    // The signal that Slurm sends before a job's time limit.
    let shell = |line: &str| Ran::of(std::process::Command::new("sh").args(["-c", line]));
    shell("scancel --batch --signal=USR1 --name=mcnoc-template").ok();
    wait_for("after saving the state");
    // Slurm would hold a requeued job for two minutes.
    shell("sleep 5; scontrol update jobid=$(squeue -h -n mcnoc-template -o %i) starttime=now");
    let (code, said) = running.finish();
    assert!(code == Some(0) && log().contains("going on from step"), "{said}{}", log());
    Ran::of(&mut local.mcnoc(&words, "train.steps=3000")).ok();
    assert_eq!(scratch.text("sweeps/long/results.csv"), local.text("sweeps/long/results.csv"));
}
