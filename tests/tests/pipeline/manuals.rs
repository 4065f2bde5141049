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
    assert_eq!(lines[1..4], ["+ ⟨bird, sit on, clock⟩ 1", "+ ⟨book, under, vase⟩ 2", "+ ⟨vase, stand on, couch⟩ 1"]);
    assert!(lines[4].starts_with("- ⟨zebra, under, tree⟩") && lines[0].starts_with("3 added, 1 removed"), "{changes}");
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

#[test]
fn the_evidence_adds_up_to_the_manual_with_its_edits() {
    let scratch = built();
    let commonest = scratch.rows::<ManualEntry>("manual.parquet").into_iter().max_by_key(|entry| entry.count).unwrap();
    let ManualEntry { subject, relation, object, .. } = &commonest;
    scratch.write(
        "my out/manual-edits.csv",
        format!("subject,relation,object,count,sources\n{subject},{relation},{object},1,{}\n", commonest.sources[0]),
    );
    manual(&scratch, &["add", "A bird was sitting on a clock.", "--triplet", "zebra", "under", "tree"]).ok();
    manual(&scratch, &["evidence", "my out/evidence.parquet"]).ok();

    let evidence = scratch.rows::<mcnoc_schemas::table::Evidence>("evidence.parquet");
    let mut sums = std::collections::BTreeMap::<_, u64>::new();
    evidence.iter().for_each(|row| *sums.entry([&row.subject, &row.relation, &row.object]).or_default() += row.count);
    let entries = scratch.rows::<ManualEntry>("manual.parquet");
    assert_eq!(
        sums,
        entries.iter().map(|entry| ([&entry.subject, &entry.relation, &entry.object], entry.count)).collect()
    );
    assert!(evidence.iter().any(|row| row.source == "user" && row.sentence == "A bird was sitting on a clock."));
    assert!(evidence.iter().all(|row| row.source == "user" || (row.count == 1 && !row.sentence.is_empty())));

    manual(&scratch, &["evidence", "my out/triplets/part-00000.parquet"]).fails_with(&["an input too"]);
    scratch.make("manual", "manual.control=shuffled").ok();
    scratch.run("mcnoc-manual", &["evidence", "shuffled.parquet", "--out", "my out"]).fails_with(&["shuffled manual"]);
}

#[test]
fn an_export_is_what_its_ending_says_and_a_manual_alone_has_a_report() {
    let scratch = built();
    let entries = scratch.rows::<ManualEntry>("manual.parquet");
    for name in ["m.parquet", "m.json", "m.jsonl", "m.parquet"] {
        manual(&scratch, &["export", &format!("my out/{name}")]).ok();
    }
    assert_eq!(scratch.rows::<ManualEntry>("m.parquet"), entries);
    assert_eq!(scratch.json("m.json"), serde_json::json!(entries));
    assert_eq!(scratch.text("m.jsonl").lines().count(), entries.len());
    manual(&scratch, &["export", "m.xlsx"]).fails_with(&["no .xlsx file"]);
    scratch.write("mine.json", "[]");
    manual(&scratch, &["export", "mine.json"]).fails_with(&["--overwrite"]);

    let printed = scratch.run("mcnoc", &["report", "--out", "my out"]).ok().stdout;
    assert!(
        printed.lines().any(|line| line.starts_with("all") && line.contains(&entries.len().to_string())),
        "{printed}"
    );
    assert!(scratch.text("report.html").contains(&format!("{}\t{}\t", entries[0].subject, entries[0].relation)));
}
