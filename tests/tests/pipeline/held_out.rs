use std::collections::HashSet;

use mcnoc_schemas::io::{input, json};
use mcnoc_schemas::table::{Example, ManualEntry, Triplet, Word};
use mcnoc_tests::Scratch;
use serde_json::{Value, json};

/// Written out here, so that the test does not lean on the class table that it checks.
const HELD_OUT: [&str; 11] =
    ["bus", "buses", "minibus", "couch", "couches", "sofa", "sofas", "pizza", "pizzas", "zebra", "zebras"];

fn names_held_out(text: &str) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| HELD_OUT.contains(&word))
}

fn texts(examples: &[Example]) -> impl Iterator<Item = &String> {
    examples.iter().flat_map(|example| example.annotations.captions.iter().chain(example.image.labels.iter().flatten()))
}

#[test]
fn no_training_shard_holds_a_held_out_word_or_label() {
    let scratch = Scratch::with_sources();
    let mut captions: Value = json::read(&scratch.path("sources/captions.json"), "").unwrap();
    // Every third image keeps its boxes and loses the name from its captions, as happens in COCO.
    for annotation in captions["annotations"].as_array_mut().unwrap() {
        if annotation["image_id"].as_i64().unwrap() % 3 == 0 {
            annotation["caption"] = json!("something in a room");
        }
    }
    let planted = ["Two BUSES.", "a minibus", "a zebra-striped rug", "the sofa's arm", "a sofa bed"];
    let planted = (1..).zip(planted).map(|(n, text)| json!({ "image_id": 3 * n, "caption": text }));
    captions["annotations"].as_array_mut().unwrap().extend(planted);
    scratch.write("sources/captions.json", captions.to_string());
    scratch.make("shards", "").ok();

    let training = scratch.rows::<Example>("shards/train");
    assert_eq!(texts(&training).find(|text| names_held_out(text)), None);
    assert!(texts(&scratch.rows("shards/test")).any(|text| names_held_out(text)));

    let dropped = &scratch.json("manifests/shards.json")["counts"]["dropped"];
    assert_eq!(dropped["training images that name a held-out object"], 150 - training.len());
    assert!(dropped["training labels of a held-out class"].as_u64().unwrap() > 0);
    let words = scratch.rows::<Word>("shards/vocabulary.parquet");
    assert!(words.iter().any(|row| row.word == "zebra"));
    assert!(words.iter().all(|row| row.count == 0 || !names_held_out(&row.word)));
}

#[test]
fn no_manual_triplet_comes_from_an_evaluation_image() {
    let scratch = Scratch::with_sources();
    let regions = input::read_text(&scratch.path("sources/region_descriptions.json.zip")).unwrap();
    let mut images: Vec<Value> = serde_json::from_str(&regions).unwrap();
    for (index, image) in images.iter_mut().enumerate() {
        let phrase = if index < 150 { "a vase on a book" } else { "a clock on a bird" };
        image["regions"].as_array_mut().unwrap().push(json!({ "region_id": index, "phrase": phrase }));
    }
    scratch.write("sources/region_descriptions.json.zip", json!(images).to_string());
    scratch.make("manual", "").ok();
    scratch.make("shards", "").ok();

    let evaluated = ["shards/val", "shards/test"].into_iter().flat_map(|split| scratch.rows::<Example>(split));
    let evaluated: HashSet<_> = evaluated.map(|example| example.image.image_id).collect();
    let described: HashSet<_> = scratch.rows::<Triplet>("triplets").iter().filter_map(|row| row.image_id).collect();
    assert_eq!((evaluated.len(), described.len()), (60, 150));
    assert!(evaluated.is_disjoint(&described));
    let manual = scratch.rows::<ManualEntry>("manual.parquet");
    let count = |subject: &str| manual.iter().find(|entry| entry.subject == subject).map(|entry| entry.count);
    assert_eq!((count("vase"), count("clock")), (Some(150), None));
}

#[test]
fn evaluation_refuses_images_that_the_checkpoint_was_trained_on() {
    let scratch = Scratch::default();
    scratch.make("train", "").ok();
    let shard = |split: &str| scratch.out(&format!("shards/{split}/part-00000.parquet"));
    std::fs::copy(shard("train"), shard("test")).unwrap();
    scratch.run("mcnoc", &["evaluate", "--out", "my out"]).fails_with(&["shards/test", "trained on this image"]);
    assert!(!scratch.out("run/predictions-test.json").exists());
}
