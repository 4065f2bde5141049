//! `make clean` and `mcnoc storage`.

use mcnoc_schemas::io::input;
use mcnoc_tests::server::{Reply, Server};
use mcnoc_tests::{Ran, Running, Scratch};
use serde_json::Value;

fn files(scratch: &Scratch) -> Vec<String> {
    let below = |path: std::path::PathBuf| path.strip_prefix(scratch.out("")).unwrap().display().to_string();
    input::files(&scratch.out("")).unwrap().into_iter().map(below).collect()
}

fn needs(scratch: &Scratch, kind: &str, more: &[&str]) -> Vec<String> {
    let ran = scratch.run("mcnoc", &[&["storage", "--json"], more].concat()).ok();
    let holdings: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let mut needs = Vec::from_iter(
        holdings
            .iter()
            .filter(|holding| holding["kind"] == kind)
            .map(|holding| holding["need"].as_str().unwrap().to_owned()),
    );
    needs.sort();
    needs
}

#[test]
fn clean_removes_what_was_built_and_nothing_of_the_users() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    Ran::of(&mut scratch.mcnoc(&["manual", "add", "a zebra sleeps on a couch"], "")).ok();
    scratch.make("all", "").ok();
    scratch.write("one.toml", "");
    Ran::of(&mut scratch.mcnoc(&["sweep", "one.toml"], "")).ok();
    let users = ["logs/mine.txt", "notes.txt", "run/best.safetensors", "shards/train/notes.txt", "sweeps/one/plot.py"];
    users.iter().for_each(|name| scratch.write(&format!("my out/{name}"), "mine"));

    std::fs::create_dir(scratch.out("empty")).unwrap();

    let mut training = Running::start(&mut scratch.mcnoc(&["train"], "train.steps=5000"));
    training.until("template: on ");
    scratch.make("clean", "").fails_with(&["work is going on"]);
    training.signal("KILL");
    training.finish();

    assert!(scratch.make("clean", "").ok().stdout.contains("manual-edits.csv"));
    let record = ["record/origin.json", "record/settings.toml"];
    assert_eq!(files(&scratch), [&users[..1], &["manual-edits.csv"], &users[1..2], &record, &users[2..]].concat());
    assert!(!scratch.out(".mcnoc").exists() && !scratch.out("store").exists() && scratch.out("empty").exists());
    scratch.make("clean", "").ok();
}

#[test]
fn storage_frees_the_work_that_no_cell_links_to() {
    let scratch = Scratch::default();
    scratch.write("one.toml", "");
    for overrides in ["manual.fraction=0.5", ""] {
        Ran::of(&mut scratch.mcnoc(&["sweep", "one.toml"], overrides)).ok();
    }
    // A run elsewhere that was given this store needs its own.
    let mut elsewhere = scratch.make_command(&["manual", "OUT=elsewhere", "SET=manual.relations=2"]);
    Ran::of(elsewhere.env("MCNOC_STORE", scratch.out("store"))).ok();
    assert_eq!(needs(&scratch, "manual", &["my out"]), ["needed", "needed", "unneeded"]);
    assert!(scratch.run("mcnoc", &["storage", "my out"]).ok().stdout.contains("--free removes"));
    assert_eq!(needs(&scratch, "train", &["my out", "--free"]), ["needed", "unneeded"]);
    assert_eq!(needs(&scratch, "train", &["my out"]), ["needed"]);
    scratch.run("mcnoc", &["report", "--out", "my out/sweeps/one/cells/default-seed0"]).ok();
    scratch.make("clean", "").ok();
    scratch.run("mcnoc", &["manual", "export", "--out", "elsewhere"]).ok();
}

#[test]
fn a_download_is_freed_only_once_nothing_can_need_it() {
    let server = Server::start(|request| Reply::honest(request, b"text", "\"1\""));
    let scratch = Scratch::default();
    scratch.write(
        "catalogue.toml",
        format!("[data]\nfile = 'data.bin'\nlicence = 'CC0'\nurls = [{:?}]", server.url("/data")),
    );
    let roles = ["treebank_train", "treebank_dev", "scene_graphs_train", "scene_graphs_dev"];
    let set = roles.map(|role| format!("downloads.{role}=data")).join(" ") + " fetch.catalogue=catalogue.toml";
    let fetch = |out: &str| scratch.run("mcnoc-fetch", &["--for", "parser", "--out", out, "--set", &set]).ok();
    let need = |more: &[&str]| needs(&scratch, "data", &[&["--free"], more].concat());
    fetch("first");
    scratch.write("cache/data/notes.txt", "mine");
    scratch.run("mcnoc", &["clean", "--out", "first"]).ok();
    assert_eq!(need(&[]), ["needed"], "its lock pins it");

    std::fs::rename(scratch.path("first"), scratch.path("moved")).unwrap();
    assert_eq!(need(&[]), ["unknown"]);

    scratch.write("sources.toml", roles.map(|role| format!("{role} = 'cache/data/data.bin'\n")).concat());
    scratch.run("mcnoc-fetch", &["--for", "parser", "--out", "second", "--sources", "sources.toml"]).ok();
    assert_eq!(need(&["--gone", "first"]), ["needed"], "a run's SOURCES names it");

    scratch.run("mcnoc", &["clean", "--out", "second"]).ok();
    assert_eq!(need(&["--gone", "first"]), ["unneeded"]);
    assert_eq!(input::files(&scratch.path("cache/data")).unwrap(), [scratch.path("cache/data/notes.txt")]);
}
