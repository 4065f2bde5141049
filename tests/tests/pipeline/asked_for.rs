//! A command gives the result that was asked for, under its true name, or stops.

use std::process::Command;

use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

use crate::photos::FIXTURES;
use crate::your_field::{run, with_models};

fn caption(scratch: &Scratch, more: &[&str]) -> Value {
    serde_json::from_str(&run(scratch, &[&["caption", "grey.jpg", "--json", "--explain"], more].concat()).ok().stdout)
        .unwrap()
}

fn copy_folder(scratch: &Scratch, from: &str, to: &str) {
    Ran::of(Command::new("cp").args(["-r", from, to]).current_dir(scratch.path(""))).ok();
}

#[test]
fn a_run_in_the_working_folder_does_not_take_the_place_of_a_built_in_model() {
    let scratch = with_models();
    let offline = |words: &[&str]| Ran::of(scratch.command("mcnoc").args(words).env("HF_HUB_OFFLINE", "1"));
    offline(&["caption", "grey.jpg"]).fails_with(&["SmolVLM"]);
    copy_folder(&scratch, "out/mini", "mini");
    offline(&["caption", "grey.jpg", "--run", "mini"]).fails_with(&["the built-in model or", "./mini"]);
    let said = caption(&scratch, &["--run", "./mini"]);
    assert_eq!(said["model"], "./mini/run/checkpoint.safetensors");
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("mini/manifests/train.json")).unwrap()).unwrap();
    assert_eq!(said["model_sha256"], manifest["outputs"]["run/checkpoint.safetensors"]);
}

#[test]
fn a_model_does_not_go_on_without_its_matcher() {
    let scratch = with_models();
    copy_folder(&scratch, &format!("{FIXTURES}/tiny-siglip"), "siglip");
    run(&scratch, &["export", "out/mini", "matched", "--matcher", "siglip"]).ok();
    assert_eq!(caption(&scratch, &["--run", "matched"])["matcher"], "siglip");
    std::fs::remove_dir_all(scratch.path("siglip")).unwrap();
    run(&scratch, &["caption", "grey.jpg", "--run", "matched"]).fails_with(&["needs its matcher", "--matcher none"]);
    assert!(caption(&scratch, &["--run", "matched", "--matcher", "none"])["matcher"].is_null());
}

#[test]
fn a_threshold_is_the_models_own_or_the_one_that_is_set() {
    let scratch = with_models();
    scratch.write(
        "out/mini/run/calibration.json",
        json!({"threshold": 0.6, "checkpoint": "another", "curve": []}).to_string(),
    );
    run(&scratch, &["caption", "grey.jpg"]).fails_with(&["chosen for another model", "make evaluate"]);
    assert_eq!(caption(&scratch, &["--set", "decode.threshold=0.5"])["threshold"], 0.5);
    run(&scratch, &["train", "--out", "out/mini", "--set", "decode.threshold=0.25"]).ok();
    assert_eq!(caption(&scratch, &[])["threshold"], 0.25);
}

#[test]
fn a_setting_acts_or_is_refused() {
    let scratch = with_models();
    scratch.write("captions.csv", "image,caption\ngrey.jpg,a cat\n");
    for (words, setting) in [
        (&["caption", "grey.jpg"][..], "manual.control=empty"),
        (&["caption", "grey.jpg"], "generator.model=gpt2"),
        (&["teach", "crane", "grey.jpg"], "decode.beam=2"),
        (&["finetune", "captions.csv", "--output", "tuned"], "train.reasoning_epochs=9"),
        (&["score", "--references", "captions.csv", "--predictions", "captions.csv"], "decode.beam=2"),
        (&["manual", "show", "zebra", "--out", "out/mini"], "train.seed=9"),
        (&["train", "--out", "out/mini"], "generator.adapter_rank=4"),
        (&["sweep", "table5", "--seeds", "0", "--dry-run"], "train.seed=9"),
    ] {
        let key = setting.split('=').next().unwrap();
        run(&scratch, &[words, &["--set", setting]].concat()).fails_with(&[key, "no effect"]);
    }
    run(&scratch, &["finetune", "captions.csv", "--output", "tuned", "--set", "decode.threshold=0.75"]).ok();
    assert_eq!(caption(&scratch, &["--run", "tuned"])["threshold"], 0.75);
}

#[test]
fn a_run_without_a_record_is_evaluated_as_its_manifests_say() {
    let scratch = Scratch::default();
    scratch.make("evaluate", "decode.samples=7").ok();
    std::fs::remove_dir_all(scratch.out("record")).unwrap();
    let before = scratch.outputs();
    scratch.run("mcnoc", &["evaluate", "--out", "my out"]).ok();
    Ran::of(&mut scratch.make_command(&["evaluate"])).ok();
    assert!(scratch.outputs() == before);
}

#[test]
fn a_sweep_says_what_its_rows_start_from_and_a_cell_can_be_copied() {
    let scratch = Scratch::default();
    scratch.write("one.toml", "manual_only = true\nrows = [{ name = 'Our default' }]");
    let tables = Ran::of(&mut scratch.mcnoc(&["sweep", "one.toml"], "preset=plain-manual")).ok().stdout;
    assert!(
        tables.contains("Our default + preset=plain-manual") && tables.contains("demo.train_images=150"),
        "{tables}"
    );
    copy_folder(&scratch, "my out/sweeps/one/cells/our-default-seed0", "copy");
    std::fs::remove_dir_all(scratch.out("")).unwrap();
    assert!(scratch.run("mcnoc", &["manual", "--out", "copy"]).ok().stderr.contains("manual: up to date"));
}

#[test]
fn a_score_says_which_images_and_boxes_it_is_of_and_nocaps_holds_nothing_out() {
    let scratch = Scratch::default();
    let images =
        Vec::from_iter((0..3).map(|id| json!({"id": id, "file_name": format!("{id}.jpg"), "domain": "in-domain"})));
    let captions = Vec::from_iter((0..3).map(|id| json!({"image_id": id, "caption": "a zebra near a bus"})));
    scratch.write("nocaps.json", json!({"images": images, "annotations": captions}).to_string());
    scratch.write("ours.json", json!(captions[..2]).to_string());
    let score = |more: &[&str]| {
        let words = ["score", "--references", "nocaps.json", "--predictions", "ours.json"];
        scratch.run("mcnoc", &[&words[..], more].concat()).ok().stdout
    };
    let tables = score(&[]);
    assert!(!tables.contains("held out") && !tables.contains("all images"), "{tables}");
    assert!(tables.contains("2 of 3 images, CHAIR without boxes"), "{tables}");
    assert!(score(&["--set", "dataset.held_out=[zebra]"]).contains("held out"));
    let figures: Value = serde_json::from_str(&score(&["--json"])).unwrap();
    assert!(figures["referenced_images"] == 3 && figures["boxed_images"] == 0 && figures.get("held_out_f1").is_none());
}

#[test]
fn runs_on_other_images_with_the_same_ids_are_not_compared() {
    let scratch = Scratch::default();
    scratch.make("evaluate", "").ok();
    std::fs::rename(scratch.out(""), scratch.path("first")).unwrap();
    scratch.make("evaluate", "demo.seed=1").ok();
    scratch.run("mcnoc", &["compare", "first", "my out"]).fails_with(&["are not those of first"]);
}

#[test]
fn a_model_with_other_arithmetic_than_ours_is_refused() {
    let scratch = with_models();
    let gpt2 = concat!(env!("CARGO_MANIFEST_DIR"), "/../trainer/model/tests/fixtures/tiny-gpt2");
    let siglip = format!("{FIXTURES}/tiny-siglip");
    let train = ["train", "--out", "out/mini", "--set", "generator.model=changed"];
    for (model, usual, other, words) in [
        (gpt2, "gelu_new", "relu", &train[..]),
        (gpt2, "1e-05", "1e-12", &train),
        (&siglip, "gelu_pytorch_tanh", "silu", &["caption", "grey.jpg", "--matcher", "changed"]),
    ] {
        _ = std::fs::remove_dir_all(scratch.path("changed"));
        copy_folder(&scratch, model, "changed");
        let config = std::fs::read_to_string(scratch.path("changed/config.json")).unwrap();
        scratch.write("changed/config.json", config.replace(usual, other));
        run(&scratch, words).fails_with(&["changed/config.json", "usual architecture"]);
    }
}
