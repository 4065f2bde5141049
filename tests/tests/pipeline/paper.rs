//! `make paper`, and what its sweeps need at full size.

use std::os::unix::fs::PermissionsExt;

use mcnoc_schemas::table::SweepResult;
use mcnoc_tests::{Ran, Running, Scratch, TINY};
use serde_json::{Value, json};

fn make(scratch: &Scratch, words: &[&str]) -> Ran {
    Ran::of(&mut scratch.make_command(&[&["PROFILE=demo", &format!("SET={TINY}"), "-j2"], words].concat()))
}

/// The cell of a Markdown `table` in the row `name`, under `heading`.
fn cell<'a>(table: &'a str, name: &str, heading: &str) -> &'a str {
    let row = |name: &str| table.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap().split('|');
    row("").zip(row(name)).find(|(above, _)| above.trim() == heading).unwrap().1.trim()
}

#[test]
fn one_page_has_all_six_tables_with_the_published_figures_under_ours() {
    let scratch = Scratch::default();
    make(&scratch, &["paper", "EXECUTOR=slurm", "DETACH=1"]).fails_with(&["DETACH", "leave it out"]);
    let printed = make(&scratch, &["paper", "SEEDS=0"]).ok().stdout;
    let text = scratch.text("sweeps/paper/tables.md");
    assert!(printed.contains(&text) && text.contains("synthetic"));
    let tables = Vec::from_iter(text.split("\n## ").skip(1));
    assert_eq!(
        Vec::from_iter(tables.iter().map(|table| &table[..7])),
        [1, 2, 3, 4, 5, 6].map(|n| format!("Table {n}"))
    );

    let results: Vec<SweepResult> = scratch.rows("sweeps/table2/results.parquet");
    let ours = results.iter().find(|found| found.row == "MC-NOC" && found.figure == "captions.novel.CIDEr").unwrap();
    assert_eq!(cell(tables[1], "MC-NOC", "CIDEr-D, novel").trim_matches('*'), format!("{:.1}", ours.mean));
    assert_eq!(cell(tables[1], "Paper: MC-NOC", "CIDEr-D, novel"), "101.1");
    assert_eq!(["MC-NOC", "Paper: MC-NOC"].map(|row| cell(tables[1], row, "SPICE, novel")), ["", "20.9"]);
    assert_eq!(cell(tables[3], "Paper: 20%", "Triplets"), "398");
    assert!(!tables[3].contains("**"));

    let page = scratch.text("sweeps/paper/report.html");
    assert_eq!(page.matches("<b>").count() * 2, text.matches("**").count());
    assert!(page.contains("<b>") && page.contains("../table6/report.html"));
    assert_eq!(scratch.text("sweeps/paper/tables.tex").matches("\\begin{tabular}").count(), 6);
    let plain = scratch.text("sweeps/table2/plain.md");
    assert!(plain.contains("**") && !plain.contains('(') && !plain.contains("Seeds"), "{plain}");
    make(&scratch, &["clean"]).ok();
    assert!(!scratch.out("sweeps").exists());
}

/// The real jar needs Stanford's models, so a script stands in for Java and for it.
#[test]
fn the_official_spice_is_a_column_and_runs_once_for_the_same_captions() {
    let scratch = Scratch::default();
    scratch.write("mine.toml", "columns = ['captions.overall.CIDEr']");
    scratch.write("spice.jar", "");
    let scores = Value::from_iter((0..30).map(|id| json!({"image_id": id, "scores": {"All": {"f": 0.25}}})));
    let version = "[ \"$1\" = -version ] && { echo 'version \"11.0.2\"'; exit; }";
    scratch.write("java", format!("#!/bin/sh\n{version}\necho ran >> runs; echo '{scores}' > \"$6\"\n"));
    std::fs::set_permissions(scratch.path("java"), std::fs::Permissions::from_mode(0o755)).unwrap();
    make(&scratch, &["sweep", "SWEEP=mine.toml", "SPICE_JAR=lost.jar", "JAVA=./java"]).fails_with(&["lost.jar"]);
    assert!(!scratch.out("store").exists());
    for _ in 0..2 {
        make(&scratch, &["sweep", "SWEEP=mine.toml", "SPICE_JAR=spice.jar", "JAVA=./java"]).ok();
        assert_eq!(cell(&scratch.text("sweeps/mine/plain.md"), "default", "SPICE, all"), "25.0");
    }
    assert_eq!(std::fs::read_to_string(scratch.path("runs")).unwrap(), "ran\n");
}

#[test]
fn an_evaluation_that_is_killed_goes_on_inside_its_split_and_ends_with_the_same_bytes() {
    let settings = "demo.test_images=200 decode.batch_images=4";
    let [calm, killed] = [(); 2].map(|()| Scratch::default());
    calm.make("evaluate", settings).ok();
    killed.make("train", settings).ok();
    let journals = || killed.out(".mcnoc/saved").read_dir().into_iter().flatten().flatten();
    let running = Running::start(&mut killed.mcnoc(&["evaluate"], settings));
    let is_unfinished = || !killed.out("run/metrics-test.json").exists();
    while is_unfinished() && !journals().any(|file| std::fs::read(file.path()).is_ok_and(|text| text.contains(&b'\n')))
    {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    running.signal("KILL");
    running.finish();
    let ran = Ran::of(&mut killed.mcnoc(&["evaluate"], settings)).ok();
    assert!(ran.stderr.contains("goes on after"), "{}", ran.stderr);
    for name in ["predictions-test.json", "metrics-test.json", "explanations-test.jsonl", "regions-test.jsonl"] {
        assert!(calm.text(&format!("run/{name}")) == killed.text(&format!("run/{name}")), "{name} differs");
    }
    assert_eq!(journals().count(), 0);
}
