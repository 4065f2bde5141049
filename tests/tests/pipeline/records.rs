//! A run knows what it is: its settings, its sources, and the model that each result is of.

use mcnoc_schemas::table::ManualEntry;
use mcnoc_tests::{Ran, Scratch, TINY};
use serde_json::Value;

fn only_out(scratch: &Scratch, words: &[&str]) -> Ran {
    scratch.run("mcnoc", &[words, &["--out", "my out"]].concat())
}

fn triplets(scratch: &Scratch) -> usize {
    scratch.rows::<ManualEntry>("manual.parquet").len()
}

/// The notes in the header of a checkpoint.
fn exported_threshold(scratch: &Scratch) -> Value {
    scratch.run("mcnoc", &["export", "my out", "model.safetensors"]).ok();
    let bytes = std::fs::read(scratch.path("model.safetensors")).unwrap();
    let length = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&bytes[8..][..length]).unwrap();
    let texts = header["__metadata__"].as_object().unwrap().values();
    let mut headers = texts.filter_map(|text| serde_json::from_str::<Value>(text.as_str()?).ok());
    headers.find(|header| header.is_object()).unwrap()["training"]["threshold"].clone()
}

#[test]
fn a_command_given_only_the_folder_uses_its_settings_and_sources() {
    let scratch = Scratch::with_sources();
    scratch.make("all", "manual.fraction=0.7 decode.beam=1").ok();
    let before = scratch.outputs();
    for stage in ["fetch", "classes", "corpus", "features", "shards", "manual", "train", "evaluate", "report"] {
        only_out(&scratch, &[stage]).ok();
        assert!(scratch.outputs() == before, "{stage} changed something");
    }
    Ran::of(&mut scratch.make_command(&[])).ok();
    assert!(scratch.outputs() == before);

    // From elsewhere too. An override joins the record, unless it only tries another way to decode.
    let mut elsewhere = scratch.command("mcnoc");
    Ran::of(elsewhere.current_dir(scratch.path("sources")).args(["shards", "--out", "../my out"])).ok();
    only_out(&scratch, &["manual", "--set", "manual.control=empty"]).ok();
    only_out(&scratch, &["manual"]).ok();
    assert_eq!(triplets(&scratch), 0);
    only_out(&scratch, &["manual", "--set", "manual.control=none"]).ok();
    only_out(&scratch, &["evaluate", "--set", "decode.beam=2"]).ok();
    only_out(&scratch, &["evaluate"]).ok();
    assert!(scratch.outputs() == before);
}

#[test]
fn settings_that_contradict_the_inputs_stop_a_command() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let before = scratch.outputs();
    for command in ["train", "evaluate", "report"] {
        let ran = Ran::of(&mut scratch.mcnoc(&[command], "manual.control=empty"));
        ran.fails_with(&["`manual.control`", "built with \"none\"", "make manual"]);
    }
    Ran::of(&mut scratch.mcnoc(&["evaluate"], "train.seed=4")).fails_with(&["`train.seed`", "make train"]);
    Ran::of(&mut scratch.mcnoc(&["report"], "decode.beam=1")).fails_with(&["`decode.beam`", "make evaluate"]);
    Ran::of(&mut scratch.mcnoc(&["manual"], "corpus.sources=[wiktionary]")).fails_with(&["`corpus.sources`"]);
    only_out(&scratch, &["train", "--profile", "nocaps"]).fails_with(&["was built with"]);
    assert!(scratch.outputs() == before);

    // The manual is now what the settings say, but the model was trained on another.
    scratch.make("manual", "manual.control=empty").ok();
    for command in ["evaluate", "report"] {
        Ran::of(&mut scratch.mcnoc(&[command], "manual.control=empty"))
            .fails_with(&["did not run on my out/manual.parquet", "make train"]);
    }
}

#[test]
fn what_a_command_leaves_unsaid_is_as_it_was_built_and_the_page_says_so() {
    let scratch = Scratch::default();
    scratch.make("shards", "").ok();
    scratch.make("manual", "").ok();
    let with_profile = |words: &[&str]| Ran::of(&mut scratch.mcnoc(words, "")).ok();
    with_profile(&["manual", "build", "--fraction", "0.5"]);
    ["train", "evaluate", "report"].iter().for_each(|command| drop(with_profile(&[command])));
    assert!(scratch.text("report.html").contains("<td>manual.fraction</td><td>0.5</td>"));
}

#[test]
fn names_mean_the_same_files_to_mcnoc_as_to_make() {
    let scratch = Scratch::default();
    scratch.write("profiles/demo.toml", "extends = 'demo'\nmanual.relations = 2\n");
    scratch.make("manual", "").ok();
    let before = triplets(&scratch);
    let add = ["manual", "add", "--triplet", "zebra", "dream of", "pizza"];
    Ran::of(&mut scratch.mcnoc(&add, "")).ok();
    assert_eq!(triplets(&scratch), before + 1);
    // Without that file, the name means another profile.
    std::fs::remove_file(scratch.path("profiles/demo.toml")).unwrap();
    Ran::of(&mut scratch.mcnoc(&add, "")).fails_with(&["was built with"]);

    scratch.write("sweeps/mine.toml", "manual_only = true\ntitle = 'My own'");
    assert!(Ran::of(&mut scratch.mcnoc(&["sweep", "mine"], "")).ok().stdout.contains("# My own"));
}

#[test]
fn a_sample_is_counted_as_one_and_its_export_removes_nothing() {
    let scratch = Scratch::default();
    scratch.make("manual", "manual.fraction=0.5").ok();
    let built = triplets(&scratch);
    for overrides in ["", "manual.fraction=0.5"] {
        let stats = Ran::of(&mut scratch.mcnoc(&["manual", "stats", "--json"], overrides)).ok().stdout;
        assert_eq!(serde_json::from_str::<Value>(&stats).unwrap()["sizes"][0]["triplets"], built);
    }
    Ran::of(&mut scratch.mcnoc(&["manual", "export", "half.csv"], "")).ok();
    Ran::of(&mut scratch.mcnoc(&["manual", "import", "half.csv"], "")).fails_with(&["not a sample"]);
    assert!(!scratch.out("manual-edits.csv").exists() && triplets(&scratch) == built);
}

#[test]
fn a_threshold_and_a_report_are_of_one_checkpoint() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    Ran::of(&mut scratch.mcnoc(&["evaluate", "--split", "val"], "")).ok();
    assert_eq!(exported_threshold(&scratch), scratch.json("run/calibration.json")["threshold"]);

    scratch.make("train", "train.seed=1").ok();
    scratch.run("mcnoc", &["export", "my out", "stale"]).fails_with(&["chosen for another model"]);
    scratch.make("all", "train.seed=1").ok();
    let report = Ran::of(&mut scratch.mcnoc(&["report", "--split", "val"], "train.seed=1"));
    report.fails_with(&["checkpoint.safetensors as it is now", "evaluate --split val"]);
    let hash = &scratch.json("manifests/train.json")["outputs"]["run/checkpoint.safetensors"];
    assert_eq!(&scratch.json("run/metrics-test.json")["checkpoint"], hash);
}

#[test]
fn another_checkpoint_leaves_the_calibration_alone_and_is_scored_on_what_is_held_out() {
    let other = Scratch::default();
    other.make("train", "train.seed=1").ok();
    let checkpoint = other.out("run/checkpoint.safetensors").display().to_string();
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let original = scratch.text("run/calibration.json");
    let evaluate = |overrides| {
        Ran::of(&mut scratch.mcnoc(&["evaluate", "--checkpoint", &checkpoint, "--output", "my out/other"], overrides))
    };

    evaluate("").ok();
    assert_eq!(scratch.text("run/calibration.json"), original);
    evaluate("dataset.held_out=[zebra] decode.threshold=0.5").ok();
    let metrics = scratch.json("other/run/metrics-test.json");
    assert_eq!(Vec::from_iter(metrics["held_out_f1"]["objects"].as_object().unwrap().keys()), ["zebra"]);
    evaluate("dataset.held_out=[horse]").fails_with(&["trained on captions that name `horse`"]);
    only_out(&scratch, &["report"]).ok();
}

#[test]
fn other_weights_under_the_same_config_are_another_extractor() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/vision/tests/fixtures");
    let scratch = Scratch::default();
    for file in std::fs::read_dir(format!("{fixtures}/tiny-owlvit")).unwrap().flatten() {
        scratch.write(&format!("tuned/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
    }
    scratch.write("names.txt", "cat\ndog\n");
    let extract = |output: &str| {
        let settings = "features.model=tuned features.side=24 features.regions=4 features.classes=names.txt";
        let photos = format!("{fixtures}/photos");
        scratch.run("mcnoc-features", &["extract", &photos, "--output", output, "--set", settings]).ok().stderr
    };
    extract("first");
    extract("second");
    assert!(extract("second").contains("up to date"));
    let mut weights = std::fs::read(scratch.path("tuned/model.safetensors")).unwrap();
    let last = weights.len() - 4;
    weights[last] ^= 1;
    scratch.write("tuned/model.safetensors", weights);
    assert!(!extract("second").contains("up to date"));

    // The two may not be mixed.
    let run = Scratch::with_sources();
    for name in ["first", "second"] {
        let table = std::fs::read(scratch.path(name).join("features/part-00000.parquet")).unwrap();
        run.write(&format!("sources/mixed/{name}.parquet"), table);
    }
    run.set_source("coco_features", "mixed");
    run.make("features", "").fails_with(&["weights", "one extractor"]);
}

#[test]
fn a_folder_with_a_sweep_can_be_moved() {
    let scratch = Scratch::default();
    scratch.write("one.toml", "");
    Ran::of(&mut scratch.mcnoc(&["sweep", "one.toml"], "")).ok();
    std::fs::create_dir(scratch.path("far")).unwrap();
    std::fs::rename(scratch.out(""), scratch.path("far/away")).unwrap();
    let cell = "far/away/sweeps/one/cells/default-seed0";
    scratch.run("mcnoc", &["export", cell, "model.safetensors"]).ok();
    scratch.run("mcnoc", &["report", "--out", cell]).ok();
    scratch.run("mcnoc", &["sweep", "one.toml", "--out", "far/away", "--set", TINY]).ok();
    let log = std::fs::read_to_string(scratch.path("far/away/sweeps/one/logs/default-seed0.evaluate.log")).unwrap();
    assert!(log.contains("train: up to date") && log.contains("evaluate-test: up to date"), "{log}");
}
