//! Each of `fixtures/version-N` was written by that version, from the generated demo world. They never change.

use std::path::{Path, PathBuf};

use mcnoc_model::Checkpoint;
use mcnoc_runner::Manifest;
use mcnoc_schemas::table::{self, *};
use mcnoc_tests::{Ran, Scratch};

/// The settings that each version's captions were written with.
pub(super) const DECODING: &str =
    "decode.threshold=0.5 decode.beam=2 decode.repeat_penalty=3 decode.length_penalty=1 decode.samples=256";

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
fn each_version_of_the_checkpoint_gives_the_templates_and_captions_that_it_gave() {
    let scratch = Scratch::default();
    scratch.make("fetch", "").ok();
    scratch.write("my out/shards/test/part-00000.parquet", std::fs::read(fixture("shard.parquet")).unwrap());
    for version in ["version-1", "version-2", "version-3"] {
        let checkpoint = fixture(&format!("../{version}/checkpoint.safetensors"));
        Ran::of(scratch.mcnoc(&["evaluate", "--device", "cpu"], DECODING).arg("--checkpoint").arg(&checkpoint)).ok();
        for key in ["template", "caption"] {
            let text = |line: &str| {
                serde_json::from_str::<serde_json::Value>(line).unwrap()[key].as_str().unwrap().to_owned() + "\n"
            };
            let expected = std::fs::read_to_string(checkpoint.with_file_name(format!("{key}s.txt"))).unwrap();
            assert_eq!(String::from_iter(scratch.text("run/explanations-test.jsonl").lines().map(text)), expected);
        }
    }
}

#[test]
fn an_old_checkpoint_opens_though_it_has_a_setting_that_no_longer_exists() {
    let path = fixture("../version-2/checkpoint.safetensors");
    let original = std::fs::read(&path).unwrap();
    let mut bytes = original.clone();
    let at = bytes.windows(9).position(|window| window == b"clip_norm").unwrap();
    bytes[at..][..9].copy_from_slice(b"norm_clip");
    let [renamed, original] =
        [bytes, original].map(|bytes| Checkpoint::from_bytes(&path, &bytes, |_| unreachable!()).unwrap().model);
    assert!(renamed.weights() == original.weights() && renamed.spec().tables() == original.spec().tables());
}

#[test]
fn a_manifest_of_a_newer_release_is_refused_by_name() {
    let scratch = Scratch::default();
    scratch.write("newer.json", r#"{"format_version": 7, "layout": "unknown"}"#);
    assert!(Manifest::read(&scratch.path("newer.json")).unwrap_err().to_string().contains("version 7 is newer"));
}
