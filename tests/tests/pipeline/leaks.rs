//! Nothing about a val or test image reaches what a run learns from, and no model is judged on what it has read.

use mcnoc_schemas::table::{Example, PhotolessText, Sentence};
use mcnoc_tests::{Ran, Scratch};

const OWN: &str = "A zebra dreams of a pizza.";

/// With own text that has each caption of test, shouted and after a sentence of the user's.
fn with_test_captions_as_own_text() -> Scratch {
    let scratch = Scratch::with_sources();
    scratch.make("shards", "").ok();
    let captions = scratch.rows::<Example>("shards/test").into_iter().flat_map(|example| example.annotations.captions);
    let lines = captions.enumerate().map(|(index, caption)| match index {
        0 => format!("{OWN} {caption}\n"),
        _ => format!("{}\n", caption.to_uppercase()),
    });
    scratch.write("sources/own.txt", String::from_iter(lines));
    scratch.set_source("domain_text", "own.txt");
    scratch
}

#[test]
fn own_text_that_repeats_a_test_caption_stays_out_of_the_manual() {
    let scratch = with_test_captions_as_own_text();
    assert!(scratch.make("manual", "").ok().stderr.contains("repeat a val or test caption"));
    let kept = scratch.rows::<Sentence>("corpus").into_iter().filter(|sentence| sentence.source == "domain");
    assert_eq!(Vec::from_iter(kept.map(|sentence| sentence.text)), [OWN]);

    let caption = scratch.rows::<Example>("shards/val").remove(0).annotations.captions.remove(0);
    Ran::of(&mut scratch.mcnoc(&["manual", "add", &caption], "")).fails_with(&["about a val or test image"]);
}

#[test]
fn own_text_that_repeats_a_test_caption_stays_out_of_the_text_without_photos() {
    let scratch = with_test_captions_as_own_text();
    scratch.make("shards", "text.sources=[domain] dataset.held_out=[bus]").ok();
    assert_eq!(
        Vec::from_iter(scratch.rows::<PhotolessText>("shards/text").into_iter().flat_map(|text| text.captions)),
        [OWN]
    );
}

#[test]
fn a_checkpoint_is_not_judged_on_images_that_its_text_described() {
    let judge = Scratch::with_sources();
    judge.make("shards", "").ok();
    let tested = judge.rows::<Example>("shards/test").remove(0).image.image_id;

    // For this run, that image is in no split.
    let reader = Scratch::with_sources();
    let split = std::fs::read_to_string(reader.path("sources/sources.toml")).unwrap();
    let split = split.parse::<toml::Table>().unwrap()["coco_split"].as_str().unwrap().to_owned();
    let mut ids: serde_json::Value =
        serde_json::from_slice(&std::fs::read(reader.path("sources").join(&split)).unwrap()).unwrap();
    ids["test"].as_array_mut().unwrap().retain(|id| *id != tested.0);
    reader.write(&format!("sources/{split}"), ids.to_string());
    reader.write("sources/text.csv", format!("image_id,caption\n{tested},a horse is waiting for somebody to come\n"));
    reader.set_source("text_captions", "text.csv");
    reader.make("train", "text.sources=[captions]").ok();

    let checkpoint = reader.out("run/checkpoint.safetensors").display().to_string();
    let ran = Ran::of(&mut judge.mcnoc(&["evaluate", "--checkpoint", &checkpoint], ""));
    ran.fails_with(&[&format!("image {tested}"), "trained on text about this image"]);
}
