use mcnoc_tests::Scratch;
use serde_json::Value;

#[test]
fn score_by_itself_agrees_with_evaluate() {
    let scratch = Scratch::with_sources();
    scratch.make("evaluate", "train.steps=60").ok();
    let files = ["--references", "sources/captions.json", "--predictions", "my out/run/predictions-test.json"];
    let flags = ["--set", "dataset.held_out=[bus,couch,pizza,zebra]", "--json"];
    let printed = scratch.run("mcnoc", &[&["score"][..], &files, &flags].concat()).ok().stdout;
    let (scores, metrics): (Value, _) =
        (serde_json::from_str(&printed).unwrap(), scratch.json("run/metrics-test.json"));
    assert!(scores["overall"]["CIDEr"].as_f64().unwrap() > 0.0);
    scores.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(*value, metrics[key], "{key}"));
}

#[test]
fn predictions_that_do_not_fit_the_references_are_refused() {
    let scratch = Scratch::default();
    scratch.write("references.json", r#"{"annotations": [{"image_id": 1, "caption": "a cat"}]}"#);
    for (predictions, expected) in [
        (r#"[{"image_id": 2, "caption": "a dog"}]"#, "no caption for the images 2"),
        (r#"[{"image_id": 1, "caption": "a"}, {"image_id": "1", "caption": "b"}]"#, "more than one caption"),
        (r#"[{"image_id": 1}]"#, "line 1, column 16: missing field `caption`"),
        ("[]", "there are no captions"),
    ] {
        scratch.write("ours.json", predictions);
        let ran = scratch.run("mcnoc", &["score", "--references", "references.json", "--predictions", "ours.json"]);
        ran.fails_with(&["ours.json", expected]);
    }
}
