use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use mcnoc_schemas::Layout;
use mcnoc_tests::{Ran, Running, Scratch, TINY};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The user and the group without any rights.
const NOBODY: u32 = 65_534;
/// Every phase, with its state saved often.
const LONGER: &str = "train.steps=0 train.epochs=3 train.critic_epochs=1 train.checkpoint_steps=7";

fn make(scratch: &Scratch) -> Command {
    scratch.make_command(&[&format!("SET={TINY} {LONGER}")])
}

/// `KILLS=100` kills more often.
#[test]
fn a_run_that_is_killed_at_random_moments_ends_with_the_same_bytes() {
    let whole = Scratch::default();
    let start = Instant::now();
    Ran::of(&mut make(&whole)).ok();
    let length = start.elapsed();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut left = std::env::var("KILLS").map_or(6, |kills| kills.parse().unwrap());
    let mut resumed = 0;
    while left > 0 {
        let scratch = Scratch::default();
        while left > 0 {
            let running = Running::start(&mut make(&scratch));
            std::thread::sleep(length.mul_f64(rng.random_range(0.0..0.6)));
            running.signal("KILL");
            let (code, said) = running.finish();
            resumed += said.matches("going on from step").count();
            if code.is_some() {
                assert_eq!(code, Some(0), "{said}");
                break;
            }
            left -= 1;
        }
        Ran::of(&mut make(&scratch)).ok();
        let ours = scratch.outputs();
        let theirs = whole.outputs();
        assert!(ours.keys().eq(theirs.keys()));
        ours.iter().for_each(|(name, bytes)| assert!(*bytes == theirs[name], "{} differs", name.display()));
    }
    println!("training went on from a saved state {resumed} times");
}

#[test]
fn two_runs_in_one_folder_wait_for_each_other() {
    let alone = Scratch::default();
    let shared = Scratch::default();
    Ran::of(&mut make(&alone)).ok();
    for (code, said) in [(); 2].map(|()| Running::start(&mut make(&shared))).map(Running::finish) {
        assert_eq!(code, Some(0), "{said}");
    }
    assert!(alone.outputs() == shared.outputs());
}

#[test]
fn a_damaged_or_deleted_output_is_named_and_then_mended() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let good = scratch.outputs();
    for name in ["shards/test/part-00000.parquet", Layout::CHECKPOINT, Layout::TEMPLATE, "manifests/train.json"] {
        let bytes = fs::read(scratch.out(name)).unwrap();
        fs::write(scratch.out(name), &bytes[..bytes.len() / 2]).unwrap();
        if name.starts_with("shards") || name == Layout::CHECKPOINT {
            Ran::of(&mut scratch.mcnoc(&["evaluate"], "")).fails_with(&[name]);
        }
        scratch.make("all", "").ok();
        // A changed file may be the user's work, and so is kept.
        fs::remove_dir_all(scratch.out("set-aside")).ok();
        fs::remove_file(scratch.out(name)).unwrap();
        scratch.make("all", "").ok();
        assert!(scratch.outputs() == good, "{name}");
    }
}

#[test]
fn a_full_disk_or_a_loss_that_is_no_number_leaves_the_last_good_output() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let good = scratch.outputs();
    // Past a limit on the size of files, writes fail as they do on a full disk.
    for (stage, overrides) in [("train", "train.seed=1"), ("shards", "shards.min_iou=0.6")] {
        let inner = scratch.mcnoc(&[stage], overrides);
        let mut limited = Command::new("sh");
        limited
            .args(["-c", "trap '' XFSZ; ulimit -f 16; exec \"$@\"", "sh"])
            .arg(inner.get_program())
            .args(inner.get_args());
        Ran::of(limited.current_dir(scratch.path(""))).fails_with(&["cannot write", "the disk has room"]);
    }
    let diverging = "train.steps=30 train.template.learning_rate=1e9 train.template.weight_decay=1e9";
    scratch.make("all", diverging).fails_with(&["not a number", "learning_rate"]);
    assert!(scratch.outputs() == good);
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let scratch = Scratch::default();
    scratch.write("file", "");
    scratch.run("mcnoc", &["fetch", "--out", "file/out"]).fails_with(&["file/out", "cannot write"]);
    fs::create_dir(scratch.out("")).unwrap();
    fs::set_permissions(scratch.out(""), PermissionsExt::from_mode(0o555)).unwrap();
    let mut command = scratch.command("mcnoc-fetch");
    // Root may write anywhere, so another user runs a copy of the binary, which need not lie where others can read.
    if fs::write(scratch.out("probe"), "").is_ok() {
        fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        let copied = Command::new("cp").arg(command.get_program()).arg(scratch.path("")).status().unwrap();
        assert!(copied.success());
        command = scratch.command(scratch.path("mcnoc-fetch").to_str().unwrap());
        command.uid(NOBODY).gid(NOBODY);
    }
    Ran::of(command.args(["--profile", "demo", "--out", "my out"])).fails_with(&["my out", "writable"]);
}

#[test]
fn closed_pipes_stop_no_work() {
    let scratch = Scratch::default();
    let mut running = make(&scratch).arg("-s").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((running.stdout.take(), running.stderr.take()));
    assert!(running.wait().unwrap().success() && scratch.out(Layout::REPORT).exists());
}
