//! The built-in default model with its real weights, which come from the user's Hugging Face cache or the hub.

use std::path::Path;

use mcnoc_schemas::table::UserObject;
use mcnoc_train::{Captioner, LoadOptions, ModelSource, Photo};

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
