//! Training can be watched.

use mcnoc_schemas::io::input;
use mcnoc_tests::{Ran, Running, Scratch};
use serde_json::Value;

#[test]
fn losses_and_scores_on_val_appear_while_training_runs_and_outlive_a_stop() {
    let scratch = Scratch::default();
    scratch.make("shards", "").ok();
    scratch.make("manual", "").ok();
    let settings = "train.steps=900 monitor.every=300";
    let mut training = Running::start(&mut scratch.mcnoc(&["train"], settings));
    training.until("on val after step 300: loss");
    training.signal("INT");
    assert_eq!(training.finish().0, Some(130));
    let steps = || {
        Vec::from_iter(
            scratch.text("logs/template/steps.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
        )
    };
    assert!((300..900).contains(&steps().len()) && !scratch.out("run/template.safetensors").exists());

    scratch.make("all", settings).ok();
    assert_eq!(scratch.text("logs/template/steps.jsonl"), scratch.text("run/template-losses.jsonl"));
    let scored = Vec::from_iter(steps().into_iter().filter(|line| line["validation"].is_object()));
    assert_eq!(Vec::from_iter(scored.iter().map(|line| line["step"].as_u64().unwrap())), [299, 599, 899]);
    assert!(["loss", "cider", "f1"].iter().all(|name| scored[2]["validation"][name].as_f64().unwrap() > 0.0));

    let files = input::files(&scratch.out("logs/template")).unwrap();
    let events = Vec::from_iter(
        files
            .iter()
            .filter(|file| file.to_str().unwrap().contains("tfevents"))
            .flat_map(|file| std::fs::read(file).unwrap()),
    );
    let count = |tag: &str| events.windows(tag.len()).filter(|window| *window == tag.as_bytes()).count();
    assert_eq!([count("train/template_loss"), count("val/CIDEr")], [900, 3]);
    assert!(
        ["CIDEr-D on val", "F1 of novel objects on val"]
            .iter()
            .all(|title| scratch.text("report.html").contains(title))
    );
}

#[test]
fn watching_changes_no_weight() {
    let [watched, unwatched] = ["monitor.every=2", "monitor.every=0"].map(|overrides| {
        let scratch = Scratch::default();
        assert_eq!(scratch.make("train", overrides).ok().stderr.contains("on val"), overrides.ends_with('2'));
        assert!(Ran::of(&mut scratch.mcnoc(&["train"], "monitor.every=3")).ok().stderr.contains("train: up to date"));
        std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap()
    });
    assert!(watched == unwatched);
}
