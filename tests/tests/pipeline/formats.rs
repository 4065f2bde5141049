//! `fixtures/version-1` was written by that version, from the generated demo world. It never changes.

use std::path::{Path, PathBuf};

use mcnoc_schemas::Manifest;
use mcnoc_schemas::table::{self, *};
use mcnoc_tests::{Ran, Scratch};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/version-1").join(name)
}

fn rows<T: Table>() -> Vec<T> {
    table::read(&fixture(&format!("{}.parquet", T::NAME))).unwrap()
}

#[test]
fn every_table_of_version_1_opens_whole() {
    let counts = [
        rows::<Sentence>().iter().filter(|row| !row.text.is_empty()).count(),
        rows::<Triplet>().iter().filter(|row| !row.relation.is_empty()).count(),
        rows::<TripletCount>().iter().filter(|row| row.count > 0).count(),
        rows::<ManualEntry>().iter().filter(|row| !row.sources.is_empty()).count(),
        rows::<Class>().iter().filter(|row| !row.plurals.is_empty()).count(),
        rows::<ClassVector>().iter().filter(|row| !row.vector.is_empty()).count(),
        rows::<Word>().iter().filter(|row| row.count > 0).count(),
        rows::<ImageFeatures>().iter().map(|row| row.features.rows().count()).sum(),
        rows::<Example>().iter().map(|row| row.annotations.captions.len()).sum(),
        rows::<SweepResult>().iter().filter(|row| row.mean > 0.0).count(),
    ];
    // As pyarrow counts them.
    assert_eq!(counts, [156, 156, 70, 70, 53, 53, 53, 340, 20, 9]);
    assert_eq!(Manifest::read(&fixture("manifest.json")).unwrap().counts.kept["triplets"], counts[3] as u64);
}

#[test]
fn each_version_of_the_checkpoint_gives_the_templates_that_it_gave() {
    let scratch = Scratch::default();
    scratch.write("my out/shards/test/part-00000.parquet", std::fs::read(fixture("shard.parquet")).unwrap());
    for version in ["version-1", "version-2"] {
        let checkpoint = fixture(&format!("../{version}/checkpoint.safetensors"));
        let settings = "decode.threshold=0.5 decode.beam=2 decode.repeat_penalty=3 decode.length_penalty=1";
        Ran::of(scratch.mcnoc(&["evaluate", "--device", "cpu"], settings).arg("--checkpoint").arg(&checkpoint)).ok();
        let template = |line: &str| {
            serde_json::from_str::<serde_json::Value>(line).unwrap()["template"].as_str().unwrap().to_owned() + "\n"
        };
        let expected = std::fs::read_to_string(checkpoint.with_file_name("templates.txt")).unwrap();
        assert_eq!(String::from_iter(scratch.text("run/explanations-test.jsonl").lines().map(template)), expected);
    }
}

#[test]
fn a_manifest_of_a_newer_release_is_refused_by_name() {
    let scratch = Scratch::default();
    scratch.write("newer.json", r#"{"format_version": 7, "layout": "unknown"}"#);
    assert!(Manifest::read(&scratch.path("newer.json")).unwrap_err().to_string().contains("version 7 is newer"));
}
