//! The built-in default model with its real weights, which come from the user's Hugging Face cache or the hub.

use std::path::Path;

use mcnoc_schemas::table::UserObject;
use mcnoc_tests::{Ran, Scratch};
use mcnoc_train::{Captioner, LoadOptions, ModelSource, Photo};
use serde_json::{Value, json};

/// `tests/fixtures/draw.py` drew the pictures. No training caption has the snowman often enough to learn its name.
#[test]
fn the_default_model_names_what_is_drawn() {
    let names = ["clock", "stop sign", "snowman"];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/drawn");
    let photos = names.map(|name| Photo::open(&folder.join(name.replace(' ', "-") + ".jpg")).unwrap());
    let captioner = Captioner::load(&ModelSource::BuiltIn, &LoadOptions::default()).unwrap();
    let results = captioner.caption(&photos, &captioner.options()).unwrap();
    for (name, result) in names.iter().zip(&results) {
        let caption = &result.captioned.caption;
        assert_eq!(Vec::from_iter(names.iter().filter(|&name| caption.contains(name))), [name], "{caption}");
        assert!(result.written_by.model == "general" && result.written_by.matcher.is_some());
    }
    assert_eq!(results[2].captioned.object.as_ref().unwrap().name, "snowman");

    let blank = captioner.caption(&[Photo::blank()], &captioner.options()).unwrap().remove(0).captioned;
    assert!(["blank", "plain", "solid"].iter().any(|word| blank.caption.contains(word)), "{}", blank.caption);
    assert!(blank.objects.is_empty(), "{:?}", blank.objects);
}

#[test]
fn a_triplet_that_the_picture_shows_is_said_in_the_users_words_and_a_false_one_is_not() {
    let mut snowman = UserObject::named("snowman");
    snowman.triplets =
        [["snowman", "wear", "top hat"], ["snowman", "ride", "motorcycle"]].map(|names| names.map(String::from)).into();
    let options = LoadOptions { added_objects: vec![snowman], ..LoadOptions::default() };
    let captioner = Captioner::load(&ModelSource::BuiltIn, &options).unwrap();
    let photo = Photo::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/drawn/snowman.jpg")).unwrap();
    let caption = captioner.caption(&[photo], &captioner.options()).unwrap().remove(0).captioned.caption;
    assert!(caption.contains("snowman wearing a top hat") && !caption.contains("motorcycle"), "{caption}");
}

#[test]
fn only_things_that_can_be_seen_may_become_objects() {
    let options = LoadOptions::default();
    let trained = mcnoc_captioner::Trained::open_with(&ModelSource::BuiltIn, &options).unwrap();
    let names = ["ambience", "viewpoint", "winch", "tiller", "quorbit"].map(String::from);
    let visible = mcnoc_captioner::are_visible(&names, &trained, &options, &mcnoc_compute::OpenDevice::CPU).unwrap();
    assert_eq!(visible, [false, false, true, true, true]);
}

#[test]
fn the_matcher_prefers_true_captions_to_swapped_ones_with_references_or_without() {
    let scratch = Scratch::default();
    let photos = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/drawn");
    scratch.write("true.csv", "image,caption\nsnowman.jpg,a snowman\nclock.jpg,a clock\n");
    scratch.write("swapped.csv", "image,caption\nclock.jpg,a snowman\nsnowman.jpg,a clock\n");
    let score = |more: &[&str]| {
        let words = ["score", "--json", "--photos", photos, "--predictions", "true.csv", "swapped.csv"];
        Ran::of(scratch.command_with_hub("mcnoc").args(words).args(more))
    };
    let cosines = |ran: Ran| {
        assert!(ran.stderr.contains("not CLIPScore"), "{}", ran.stderr);
        let scores: Value = serde_json::from_str(&ran.stdout).unwrap();
        ["true", "swapped"].map(|system| scores[system]["overall"]["matcher_cosine"].as_f64().unwrap())
    };
    let [right, wrong] = cosines(score(&[]));
    assert!(right > wrong + 5.0, "{right} and {wrong}");
    let with_references = cosines(score(&["--references", "true.csv", "--no-meteor"]));
    assert!((with_references[0] - right).abs() < 0.01 && (with_references[1] - wrong).abs() < 0.01);
    let refused = score(&["--by-domain"]);
    assert!(!refused.success && refused.stderr.contains("--references"));
    scratch.write("true.csv", "image,caption\nyeti.jpg,a yeti\n");
    score(&[]).fails_with(&["true.csv", "no photo of the images yeti.jpg"]);
}

#[test]
fn both_built_in_models_write_a_nocaps_submission_without_any_training_image() {
    let scratch = Scratch::default();
    let photos = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/drawn");
    let image = |id: u32, name: &str| json!({"id": id, "file_name": name, "domain": "out-domain"});
    let said = [json!({"image_id": 0, "caption": "A round clock."})];
    scratch.write("val.json", json!({"images": [image(0, "clock.jpg")], "annotations": said}).to_string());
    scratch.write("test.json", json!({"images": [image(4500, "snowman.jpg")]}).to_string());
    scratch.write("classes.csv", "/m/0152hh,Snowman\n/m/01x3z,Clock\n");
    let sources = format!(
        "nocaps_val_captions = 'val.json'\nnocaps_test_images = 'test.json'\nopen_images_classes = 'classes.csv'\n\
        nocaps_val_photos = '{photos}'\nnocaps_test_photos = '{photos}'"
    );
    scratch.write("sources.toml", sources);
    let mcnoc = |words: &[&str]| Ran::of(scratch.command_with_hub("mcnoc").args(words).args(["--out", "my out"]));
    let start = ["--profile", "nocaps-submission", "--sources", "sources.toml"];
    mcnoc(&[&["fetch"], &start[..], &["--set", "downloads.open_images_hierarchy=none"]].concat()).ok();
    for stage in ["classes", "features", "shards"] {
        mcnoc(&[stage]).ok();
    }
    assert!(mcnoc(&["plan"]).ok().stdout.trim_end().ends_with("shards    is up to date"));
    mcnoc(&["train"]).fails_with(&["dataset.train", "--checkpoint general"]);
    let submitted = |model: &str| {
        mcnoc(&["evaluate", "--checkpoint", model]).ok();
        let submission = scratch.json("run/nocaps-submission.json");
        assert!(submission.as_array().unwrap().len() == 1 && submission[0]["image_id"] == 4500);
        submission[0]["caption"].as_str().unwrap().to_owned()
    };
    let general = submitted("general");
    assert!(general.contains("snowman"), "{general}");
    assert_eq!(scratch.json("run/metrics-val.json")["threshold"], 0.1);
    assert_ne!(submitted("mini"), general);
}
