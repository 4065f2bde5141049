//! Text without photos, and the tiny random GPT-2 as the template generator.

use std::collections::HashSet;

use mcnoc_schemas::io::json;
use mcnoc_schemas::table::{Example, PhotolessText, Word};
use mcnoc_tests::Scratch;
use serde_json::{Value, json};

const GPT2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../trainer/model/tests/fixtures/tiny-gpt2");
const TEXT: &str = "text.sources=[captions,visual-genome,domain]";

/// The run's own captions again, among those of three more images.
fn with_text() -> Scratch {
    let scratch = Scratch::with_sources();
    let mut captions: Value = json::read(&scratch.path("sources/captions.json"), "").unwrap();
    let more = [
        (9001, "a dog juggling"),
        (9001, "a dog near a minibus"),
        (9002, "a zebra yodelling"),
        (9002, "an animal yodelling"),
        (9003, "..."),
    ];
    captions["annotations"]
        .as_array_mut()
        .unwrap()
        .extend(more.map(|(id, text)| json!({ "image_id": id, "caption": text })));
    scratch.write("sources/text.json", captions.to_string());
    let drawn = |category: u8| json!({ "image_id": 9001, "category_id": category, "bbox": [50, 0, 50, 20] });
    let boxes = json!({
        "images": [{ "id": 9001, "width": 200, "height": 100 }],
        "categories": [{ "id": 1, "name": "dog" }, { "id": 2, "name": "bus" }],
        "annotations": [drawn(1), drawn(2)],
    });
    scratch.write("sources/boxes.json", boxes.to_string());
    scratch.write("sources/own.txt", "A cat whistling.\nTwo sofas whistling.\n");
    for (role, file) in [("text_captions", "text.json"), ("text_instances", "boxes.json"), ("domain_text", "own.txt")] {
        scratch.set_source(role, file);
    }
    scratch
}

#[test]
fn no_text_is_about_an_evaluation_image_or_names_a_held_out_object() {
    let scratch = with_text();
    scratch.make("shards", TEXT).ok();
    let texts: Vec<PhotolessText> = scratch.rows("shards/text");
    let evaluated = ["shards/val", "shards/test"].into_iter().flat_map(|split| scratch.rows::<Example>(split));
    let evaluated = HashSet::<_>::from_iter(evaluated.map(|example| example.image.image_id));
    assert!(texts.iter().filter_map(|text| text.image_id).all(|id| !evaluated.contains(&id)));

    let boxed = texts.iter().find(|text| !text.objects.is_empty()).unwrap();
    assert!(
        boxed.captions == ["a dog juggling"] && boxed.objects == ["dog"] && boxed.boxes[0].0 == [0.25, 0.0, 0.5, 0.2],
        "{boxed:?}"
    );
    let words = scratch.rows::<Word>("shards/vocabulary.parquet");
    let count = |word: &str| words.iter().find(|row| row.word == word).map_or(0, |row| row.count);
    assert_eq!(["juggling", "whistling", "yodelling", "zebra", "sofas", "minibus"].map(count), [1, 1, 0, 0, 0, 0]);

    scratch.write("sources/own.txt", "a pizza\n");
    scratch.make("shards", "text.sources=[domain]").fails_with(&["text.sources", "held-out"]);
}

#[test]
fn a_language_model_trains_on_text_too_and_its_scores_say_that_it_has_read_the_held_out_words() {
    let scratch = with_text();
    let settings = format!("preset=language-model generator.model='{GPT2}' generator.adapter_rank=2 decode.samples=4");
    scratch.make("train", &settings).ok();
    let without_text = scratch.text("run/losses.jsonl");
    scratch.make("all", &format!("{settings} {TEXT}")).ok();
    assert_ne!(scratch.text("run/losses.jsonl"), without_text);
    assert!(scratch.json("run/metrics-test.json")["warnings"].to_string().contains("has read the held-out"));
    scratch.make("evaluate", &format!("{settings} generator.random_weights=true")).ok();
    assert_ne!(scratch.text("run/losses.jsonl"), without_text);
    assert!(!scratch.json("run/metrics-test.json")["warnings"].to_string().contains("has read the held-out"));

    scratch.run("mcnoc", &["export", "my out", "small", "--set", "decode.beam=2"]).ok();
    scratch
        .run("mcnoc", &["export", "my out", "small", "--set", "train.seed=2"])
        .fails_with(&["no effect on `export`"]);
    scratch.make("train", "generator.model=sources").fails_with(&["config.json"]);
}
