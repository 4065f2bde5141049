use std::collections::BTreeSet;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_tests::{Ran, Scratch, TINY};
use serde_json::{Value, json};

fn built() -> Scratch {
    let scratch = Scratch::with_sources();
    scratch.make("manual", "").ok();
    scratch
}

fn manual(scratch: &Scratch, words: &[&str]) -> Ran {
    scratch.run(
        "mcnoc",
        &[&["manual"], words, &["--out", "my out", "--sources", "sources/sources.toml", "--set", TINY]].concat(),
    )
}

fn triplets(rows: Vec<ManualEntry>) -> BTreeSet<[String; 3]> {
    rows.into_iter().map(|row| [row.subject, row.relation, row.object]).collect()
}

fn copy(scratch: &Scratch, flags: &[&str]) -> Vec<ManualEntry> {
    manual(scratch, &[&["build", "--output", "copy.parquet"], flags].concat()).ok();
    table::read(&scratch.path("copy.parquet")).unwrap()
}

#[test]
fn sizes_are_nested_and_stats_counts_them() {
    let scratch = built();
    let before = scratch.outputs();
    let sizes =
        ["1", "0.7", "0.5", "0.2"].map(|fraction| triplets(copy(&scratch, &["--fraction", fraction, "--seed", "3"])));
    assert!(sizes.windows(2).all(|pair| pair[1].is_subset(&pair[0]) && pair[1].len() < pair[0].len()));

    let stats: Value =
        serde_json::from_str(&manual(&scratch, &["stats", "--json", "--seed", "3"]).ok().stdout).unwrap();
    assert!((0..4).all(|n| stats["sizes"][n]["triplets"] == sizes[n].len()));
    assert_eq!(stats["barely_covered"]["vase"], 0);
    assert!(stats["held_out"]["zebra"].as_u64().unwrap() >= 3 && stats["barely_covered"].get("zebra").is_none());
    assert!(scratch.outputs() == before);
}

#[test]
fn relations_counts_objects_and_sources_can_be_chosen() {
    let scratch = built();
    let whole: Vec<ManualEntry> = scratch.rows("manual.parquet");
    let total = |relation: &str| whole.iter().filter(|row| row.relation == relation).map(|row| row.count).sum::<u64>();
    let top = copy(&scratch, &["--relations", "1"]);
    assert!(top.iter().all(|row| row.relation == top[0].relation));
    assert!(whole.iter().all(|row| total(&row.relation) <= total(&top[0].relation)));

    let frequent = Vec::from_iter(whole.iter().filter(|row| row.count >= 5).cloned());
    assert!(frequent.len() < whole.len() && copy(&scratch, &["--min-count", "5"]) == frequent);
    assert!(
        copy(&scratch, &["--from", "wiktionary"]).iter().all(|row| row.sources == ["wiktionary"] && row.count == 1)
    );

    scratch.write("my objects.txt", "# Wild\r\nZebras\r\n\r\n\"tree\"\r\n");
    let listed = copy(&scratch, &["--objects", "my objects.txt"]);
    assert!(!listed.is_empty() && listed.iter().all(|row| row.subject == "zebra" && row.object == "tree"));
    scratch.write("my objects.txt", "zebra\ntreee\n");
    manual(&scratch, &["build", "--objects", "my objects.txt"])
        .fails_with(&["my objects.txt, line 2", "did you mean `tree`"]);
    manual(&scratch, &["build", "--from", "domain"]).fails_with(&["manual.sources", "corpus.sources"]);
}

#[test]
fn show_gives_each_triplet_its_sentences() {
    let scratch = built();
    let shown: Vec<Value> = serde_json::from_str(&manual(&scratch, &["show", "Sofas", "--json"]).ok().stdout).unwrap();
    let of_couches = scratch.rows::<ManualEntry>("manual.parquet").into_iter().filter(|row| row.subject == "couch");
    assert!(shown.len() > 1 && shown.len() == of_couches.count());
    for row in &shown {
        assert!(row["examples"][0]["sentence"].as_str().unwrap().contains(row["object"].as_str().unwrap()), "{row}");
    }
    manual(&scratch, &["show", "cuoch"]).fails_with(&["did you mean `couch`"]);
}

#[test]
fn an_export_imports_back_unchanged() {
    let scratch = built();
    let before = std::fs::read(scratch.out("manual.parquet")).unwrap();
    for file in ["m.csv", "m.tsv"] {
        manual(&scratch, &["export", file]).ok();
        assert!(
            manual(&scratch, &["import", file]).ok().stdout.starts_with("0 added, 0 removed, 0 with another count")
        );
        assert!(std::fs::read(scratch.out("manual.parquet")).unwrap() == before);
    }
    assert!(input::read_text(&scratch.path("m.tsv")).unwrap().starts_with("subject\trelation\t"));
}

#[test]
fn edits_outlive_a_rebuild_and_a_bad_file_changes_nothing() {
    let scratch = built();
    let original = manual(&scratch, &["export"]).ok().stdout;
    scratch.write("original.csv", &original);
    let kept = original.lines().filter(|line| !line.starts_with("zebra,under,tree,"));
    scratch.write("m.csv", String::from_iter(kept.map(|line| format!("{line}\n"))) + "Vases, Stand On ,sofa,,\n");
    manual(&scratch, &["import", "m.csv"]).ok();
    manual(&scratch, &["add", "A bird was sitting on a clock.", "--triplet", "book", "under", "vase"]).ok();
    manual(&scratch, &["add", "--triplet", "book", "under", "vase"]).ok();

    std::fs::remove_file(scratch.out("manual.parquet")).unwrap();
    scratch.make("manual", "").ok();
    let changes = manual(&scratch, &["diff", "original.csv", "my out"]).ok().stdout;
    let lines: Vec<&str> = changes.lines().collect();
    assert_eq!(lines[..3], ["+ ⟨bird, sit on, clock⟩ 1", "+ ⟨book, under, vase⟩ 2", "+ ⟨vase, stand on, couch⟩ 1"]);
    assert!(lines[3].starts_with("- ⟨zebra, under, tree⟩") && lines[4].starts_with("3 added, 1 removed"), "{changes}");
    let shown: Value = serde_json::from_str(&manual(&scratch, &["show", "bird", "--json"]).ok().stdout).unwrap();
    assert_eq!(
        (&shown[0]["sources"], &shown[0]["examples"][0]["sentence"]),
        (&json!(["user"]), &json!("A bird was sitting on a clock."))
    );

    let edited = scratch.outputs();
    for (rows, expected) in [
        ("zebar,on,tree,1", "did you mean `zebra`"),
        ("zebra,,tree,1", "relation is empty"),
        ("zebra,on,tree,1.5", "`1.5`"),
    ] {
        scratch.write("m.csv", format!("subject,relation,object,count\n\n{rows}\n"));
        manual(&scratch, &["import", "m.csv"]).fails_with(&["m.csv, line 3", expected]);
    }
    manual(&scratch, &["add", "a unicorn on a cloud"]).fails_with(&["extra_classes"]);
    assert!(scratch.outputs() == edited);
}
