//! What a sweep asks of Slurm, and how its jobs end, with stand-ins for Slurm's commands.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use mcnoc_schemas::io::input;
use mcnoc_tests::{Ran, Running, Scratch, TINY};

fn script(scratch: &Scratch, name: &str, text: &str) {
    scratch.write(&format!("bin/{name}"), format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(scratch.path(&format!("bin/{name}")), PermissionsExt::from_mode(0o755)).unwrap();
}

fn with_scripts<'a>(scratch: &Scratch, command: &'a mut Command) -> &'a mut Command {
    command.env("PATH", format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap()))
}

/// The arguments of each sbatch.
fn submit(scratch: &Scratch, variables: &[&str]) -> Vec<String> {
    script(scratch, "sbatch", "echo \"$@\" >> submitted; wc -l < submitted | tr -d ' '");
    script(scratch, "sinfo", "echo 'cpu* 2 1'; echo 'gpu 64 500000'");
    scratch.write("one.toml", "");
    let mut make = scratch.make_command(&["sweep", "SWEEP=one.toml", "EXECUTOR=slurm", "DETACH=1", "DEVICE=cuda:0"]);
    Ran::of(with_scripts(scratch, make.arg(format!("SET={TINY}")).args(variables))).ok();
    input::read_text(&scratch.path("submitted")).unwrap().lines().map(str::to_owned).collect()
}

fn job<'a>(submitted: &'a [String], kind: &str) -> &'a str {
    submitted.iter().find(|line| line.contains(&format!("=mcnoc-{kind} "))).unwrap()
}

#[test]
fn cpu_and_gpu_jobs_get_their_own_options_cores_memory_and_device() {
    let submitted = submit(&Scratch::default(), &["SLURM=--account=lab", "SLURM_CPU=--time=9", "SLURM_GPU=-p gpu"]);
    for kind in ["text", "shards", "results"] {
        let line = job(&submitted, kind);
        assert!(line.contains("--cpus-per-task=2 --job-name") && line.contains("--account=lab --time=9"), "{line}");
        assert!(line.contains("/logs cpu ") && !line.contains("--gres"), "{line}");
    }
    for kind in ["features", "template", "train", "evaluate"] {
        let line = job(&submitted, kind);
        assert!(line.contains("--cpus-per-task=8 --mem=12000M") && line.contains("/logs cuda:0 "), "{line}");
        assert!(line.contains("--gres=gpu:1 --account=lab -p gpu") && !line.contains("--time"), "{line}");
    }
    let submitted = submit(&Scratch::default(), &["SLURM_GPU=-p gpu --gpus=a100:1 --mem-per-cpu=2G -c 3"]);
    let line = job(&submitted, "train");
    assert!(["--gres", "--mem=", "--cpus-per-task"].iter().all(|option| !line.contains(option)), "{line}");
}

#[test]
fn jobs_run_copies_of_the_binaries() {
    let scratch = Scratch::default();
    let submitted = submit(&scratch, &[]);
    let (_, rest) = job(&submitted, "train").split_once("my out/store/").unwrap();
    let copy = scratch.out("store").join(rest.split(' ').next().unwrap());
    assert!(!copy.is_symlink() && copy.with_file_name("mcnoc-shards").is_file());
    Ran::of(Command::new(&copy).args(["shards", "--version"])).ok();
}

#[test]
fn a_job_that_runs_out_of_time_is_requeued_only_if_it_saved_work() {
    let scratch = Scratch::default();
    submit(&scratch, &[]);
    script(&scratch, "scontrol", "echo \"$@\" >> requeued");
    for (work, requeued) in [("touch \"$MCNOC_PROGRESS\"", "requeue 7\n"), ("true", "requeue 7\n")] {
        // The signal that Slurm sends before a job's time limit.
        script(&scratch, "program", &format!("{work}; sleep 0.5; kill -USR1 $PPID; exec sleep 60"));
        let mut task = Command::new("bash");
        task.arg(scratch.out("sweeps/one/.mcnoc/job.sh")).args(["bin/program", "plan", ".", "cpu", "0:train"]);
        let task = with_scripts(&scratch, task.current_dir(scratch.path("")).env("SLURM_JOB_ID", "7"));
        assert_eq!(Running::start(task).finish().0, Some(143));
        assert_eq!(input::read_text(&scratch.path("requeued")).unwrap(), requeued);
    }
    assert!(input::read_text(&scratch.path("train.log")).unwrap().contains("is not requeued"));
}

#[test]
fn a_login_node_builds_for_the_gpus_of_its_cluster() {
    let scratch = Scratch::default();
    script(&scratch, "nvidia-smi", "exit 1");
    for (resources, is_for_cuda) in [("(null)", false), ("gpu:h100:4", true)] {
        script(&scratch, "sinfo", &format!("echo '{resources}'"));
        let mut make = scratch.make_command(&["build", "--dry-run"]);
        let build = Ran::of(with_scripts(&scratch, make.env_remove("CUDA"))).ok().stdout;
        assert_eq!(build.contains("--features cuda"), is_for_cuda, "{build}");
    }
}
