//! `mcnoc compare`.

use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

#[test]
fn it_gives_the_settings_the_differences_and_the_captions() {
    let scratch = Scratch::default();
    scratch.make("all", "train.steps=30").ok();
    let first = [scratch.json("run/metrics-test.json"), scratch.json("run/predictions-test.json")];
    std::fs::rename(scratch.out(""), scratch.path("first")).unwrap();
    scratch.make("all", "train.steps=30 manual.fraction=0.5").ok();
    // What counts is what an output was built with.
    Ran::of(&mut scratch.mcnoc(&["evaluate"], "train.steps=30 decode.method=plain")).ok();
    let compare = |more: &[&str]| scratch.run("mcnoc", &[&["compare", "first", "my out"], more].concat());

    let found: Value = serde_json::from_str(&compare(&["--json"]).ok().stdout).unwrap();
    assert_eq!(
        found["settings"],
        json!({ "decode.method": ["\"copy\"", "\"plain\""], "manual.fraction": ["1.0", "0.5"] })
    );
    let is_wanted = |row: &&Value| row["run"] == "my out" && row["figure"] == "captions.overall.CIDEr";
    let cider = found["figures"].as_array().unwrap().iter().find(is_wanted).unwrap();
    let [before, after] =
        [&first[0], &scratch.json("run/metrics-test.json")].map(|scores| scores["overall"]["CIDEr"].as_f64().unwrap());
    let [low, difference, high] =
        ["difference_low", "difference", "difference_high"].map(|key| cider[key].as_f64().unwrap());
    assert!((difference - (after - before)).abs() < 1e-3 && low < difference && difference < high, "{cider}");

    let second = scratch.json("run/predictions-test.json");
    let pairs = first[1].as_array().unwrap().iter().zip(second.as_array().unwrap()).filter(|(a, b)| a != b);
    let changed = Vec::from_iter(
        pairs.map(|(a, b)| json!({ "image_id": a["image_id"], "captions": [a["caption"], b["caption"]] })),
    );
    assert!(!changed.is_empty() && found["changed"] == json!(changed));
    assert!(compare(&[]).ok().stdout.contains(&format!("{} of 30 captions changed", changed.len())));
    assert!(compare(&["--format", "latex"]).ok().stdout.contains("\\begin{tabular}"));

    compare(&["--split", "val"]).fails_with(&["metrics-val.json"]);
    scratch.run("mcnoc", &["compare", "first", "nowhere"]).fails_with(&["nowhere", "no run"]);
    scratch.make("train", "train.seed=1").ok();
    compare(&[]).fails_with(&["checkpoint.safetensors as it is now"]);
    scratch.make("all", "demo.test_images=20").ok();
    compare(&[]).fails_with(&["images are not those of first"]);
}
