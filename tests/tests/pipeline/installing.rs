use std::path::Path;
use std::process::Command;

use mcnoc_tests::{Ran, Scratch, TINY};

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// With a `cargo` first on `PATH` that fails.
fn runs_the_demo_without_cargo(scratch: &Scratch, mcnoc: &Path) {
    Ran::of(Command::new(mcnoc).arg("init").arg(scratch.path("new work"))).ok();
    std::fs::create_dir(scratch.path("stubs")).unwrap();
    std::os::unix::fs::symlink("/bin/false", scratch.path("stubs/cargo")).unwrap();
    let make = |words: &[&str]| {
        let mut make = scratch.command("make");
        make.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("stubs").display())).env_remove("BIN");
        Ran::of(make.args(["-C", "new work", "DEVICE=cpu", &format!("SET={TINY}")]).args(words)).ok().stdout
    };
    assert!(make(&[]).contains("out/demo/report.html") && make(&["help"]).contains("SWEEP"));
    // The sweep's file is the user's to edit, and `init` leaves it so.
    scratch.write("new work/sweeps/table4.toml", "title = 'Edited'\nmanual_only = true");
    assert!(Ran::of(Command::new(mcnoc).arg("init").arg(scratch.path("new work"))).ok().stderr.contains("table4.toml"));
    assert!(make(&["sweep", "SWEEP=table4"]).contains("# Edited"));
}

#[test]
fn the_package_runs_the_demo_outside_the_checkout() {
    let scratch = Scratch::default();
    Ran::of(&mut scratch.make_command(&["dist", "DIST=packed"])).ok();
    let unpack = "mkdir 'my $tools' && tar -xzf packed/*.tar.gz -C 'my $tools' --strip-components 1 && rm -r packed";
    Ran::of(Command::new("sh").args(["-c", unpack]).current_dir(scratch.path(""))).ok();
    assert!(scratch.path("my $tools/LICENSE-MIT").exists());
    runs_the_demo_without_cargo(&scratch, &scratch.path("my $tools/bin/mcnoc"));
}

#[test]
#[ignore = "builds the last commit again: run `make test-install`"]
fn cargo_install_from_git_runs_the_demo_outside_the_checkout() {
    let scratch = Scratch::default();
    let url = format!("file://{}", checkout().display());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--git", &url, "mcnoc", "mcnoc-stages", "--root"]).arg(scratch.path("root"));
    Ran::of(cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap())).ok();
    runs_the_demo_without_cargo(&scratch, &scratch.path("root/bin/mcnoc"));
}

#[test]
fn the_makefile_is_found_from_outside_a_checkout_whose_path_has_a_space() {
    let scratch = Scratch::default();
    for name in ["Makefile", "pipeline.mk"] {
        scratch.write(&format!("my clone/{name}"), std::fs::read_to_string(checkout().join(name)).unwrap());
    }
    assert!(Ran::of(scratch.command("make").args(["-f", "my clone/Makefile", "help"])).ok().stdout.contains("SWEEP"));
}

#[test]
fn the_plan_says_what_would_run_and_why_and_does_none_of_it() {
    let scratch = Scratch::default();
    let fresh = scratch.make("plan", "").ok().stdout;
    assert!(
        fresh.contains("fetch     would run: it has not run") && fresh.contains("after shards and manual"),
        "{fresh}"
    );
    assert!(!scratch.out("").exists());
    scratch.make("all", "").ok();
    let before = scratch.outputs();
    assert_eq!(scratch.make("plan", "").ok().stdout.matches("is up to date").count(), 10);
    let changed = scratch.make("plan", "manual.fraction=0.5").ok().stdout;
    for line in
        ["shards    is up to date", "manual    would run: `manual.fraction` changed", "train     would run if manual"]
    {
        assert!(changed.contains(line), "{changed}");
    }
    assert!(scratch.outputs() == before);
    let real = scratch.run("mcnoc", &["plan", "--profile", "mini", "--set", "fetch.offline=true"]).ok().stdout;
    assert!(real.contains("download  wiktionary") && real.contains("the sources are not in place"), "{real}");
}
