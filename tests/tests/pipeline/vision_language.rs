//! The generator that sees, from photos to scores, with the tiny random SmolVLM, OWL-ViT and SigLIP.

use mcnoc_schemas::table::Example;
use mcnoc_tests::{Ran, Scratch};
use serde_json::Value;

use crate::photos::{FIXTURES, make, official, photo};

const SMOLVLM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../trainer/model/tests/fixtures/tiny-smolvlm");

fn make_with_smolvlm(scratch: &Scratch, target: &str, overrides: &str) -> Ran {
    let settings = format!(
        "preset=vision-language generator.model='{SMOLVLM}' features.matcher='{FIXTURES}/tiny-siglip' \
        generator.adapter_rank=4 train.template.learning_rate=0.01 decode.samples=8 decode.threshold=0.01 {overrides}"
    );
    make(scratch, "heldout-coco", &settings, &[target])
}

#[test]
fn evaluate_gives_the_captions_that_caption_gives_and_says_that_the_held_out_words_were_read() {
    let scratch = Scratch::default();
    official(&scratch);
    // `caption` knows of no held-out objects, so the run must choose among all unseen classes too.
    make_with_smolvlm(&scratch, "all", "reason.objects=unseen decode.beam=5").ok();
    assert!(scratch.json("run/metrics-test.json")["warnings"].to_string().contains("has read the held-out"));
    let stored = scratch.rows::<Example>("shards/test").remove(0).image;
    assert_eq!(
        (stored.photo_tokens.rows().count(), stored.photo_tokens.width, stored.matcher_vector.len()),
        (4, 32, 12)
    );

    // The checkpoint knows its extractor by this name.
    std::os::unix::fs::symlink(format!("{FIXTURES}/tiny-owlvit"), scratch.path("tiny-owlvit")).unwrap();
    (17..=20).for_each(|id| scratch.write(&format!("photos/{id}.jpg"), photo(id)));
    let captioned = scratch.run("mcnoc", &["caption", "photos", "--json", "--run", "my out"]).ok().stdout;
    let essentials = |lines: &str| {
        let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        Vec::from_iter(records.map(|record| ["caption", "confidence", "objects"].map(|key| record[key].clone())))
    };
    let evaluated = essentials(&scratch.text("run/explanations-test.jsonl"));
    assert!(evaluated.len() == 4 && evaluated.iter().all(|[_, confidence, _]| confidence.is_number()));
    assert_eq!(essentials(&captioned), evaluated);

    scratch.write("captions.csv", "image,caption\n17.jpg,an otter on a bed\n18.jpg,an otter\n");
    scratch.write("none.toml", "[otter]\n");
    let encoder = format!("{FIXTURES}/tiny-dinov2");
    let tuning = ["finetune", "captions.csv", "--photos", "photos", "--run", "my out", "--output", "tuned"];
    scratch.run("mcnoc", &[&tuning[..], &["--objects", "none.toml", "--example-encoder", &encoder]].concat()).ok();
    let tuned =
        scratch.run("mcnoc", &["caption", "photos/17.jpg", "--run", "tuned", "--set", "decode.threshold=0"]).ok();
    assert!(tuned.stdout.contains("otter"), "{}", tuned.stdout);
}

#[test]
fn features_without_photo_tokens_and_text_without_photos_are_refused() {
    let scratch = Scratch::default();
    official(&scratch);
    make_with_smolvlm(&scratch, "train", "features.photo_tokens=false").fails_with(&["no photo tokens"]);
    make_with_smolvlm(&scratch, "train", "text.sources=[visual-genome]").fails_with(&["text.sources"]);
}
