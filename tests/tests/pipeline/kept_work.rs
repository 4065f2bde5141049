//! No command destroys a run, a result, an edit or an input under its default settings.

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{ManualEntry, UserObject};
use mcnoc_tests::{Ran, Running, Scratch};

use crate::your_field::{self, with_models};

fn triplets(scratch: &Scratch) -> usize {
    scratch.rows::<ManualEntry>("manual.parquet").len()
}

fn manual(scratch: &Scratch, words: &[&str]) -> Ran {
    Ran::of(&mut scratch.mcnoc(&[&["manual"], words].concat(), ""))
}

#[test]
fn set_and_sources_build_on_the_record_when_make_is_given_no_profile() {
    let scratch = Scratch::with_sources();
    scratch.make("all", "manual.fraction=0.7").ok();
    let model = std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap();
    for given in ["SET=decode.beam=3", "SOURCES=sources/sources.toml"] {
        let said = Ran::of(&mut scratch.make_command(&["evaluate", given])).ok().stderr;
        assert!(said.contains("train: up to date"), "{said}");
        assert_eq!(scratch.json("manifests/evaluate-test.json")["settings"]["decode"]["beam"], 3);
    }
    assert!(std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap() == model);
    assert!(!scratch.out("demo-sources").exists());
}

#[test]
fn another_data_set_replaces_a_run_only_when_that_is_asked_for() {
    let scratch = Scratch::with_sources();
    scratch.make("shards", "dataset.held_out=[zebra]").ok();
    let before = scratch.outputs();
    scratch.make("shards", "").fails_with(&["another data set", "`dataset.held_out`", "REPLACE=1"]);
    scratch.run("mcnoc", &["fetch", "--profile", "field", "--out", "my out"]).fails_with(&["another data set"]);

    let other = Scratch::default();
    other.make("fetch", "demo.seed=1").ok();
    let sources = format!("SOURCES={}", other.out("demo-sources/sources.toml").display());
    Ran::of(&mut scratch.make_command(&["shards", &sources])).fails_with(&["another `coco_captions`"]);
    assert!(scratch.outputs() == before);
    Ran::of(&mut scratch.make_command(&["shards", "PROFILE=demo", &sources, "REPLACE=1"])).ok();
    assert!(scratch.outputs() != before);
}

#[test]
fn make_keeps_the_flags_of_manual_build_until_they_are_given_otherwise() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    let whole = triplets(&scratch);
    manual(&scratch, &["build", "--fraction", "0.5"]).ok();
    let half = triplets(&scratch);
    scratch.make("manual", "").ok();
    Ran::of(&mut scratch.make_command(&["manual"])).ok();
    assert!(triplets(&scratch) == half && half < whole);
    scratch.run("mcnoc", &["manual", "build", "--out", "my out"]).ok();
    assert_eq!(triplets(&scratch), whole);
    manual(&scratch, &["build", "--fraction", "0.5"]).ok();
    scratch.make("manual", "manual.fraction=1").ok();
    scratch.make("manual", "").ok();
    assert_eq!(triplets(&scratch), whole);
}

#[test]
fn clean_keeps_the_record_and_users_files_in_a_sweep_and_says_what_it_removes() {
    let scratch = Scratch::default();
    scratch.write("curve.toml", "manual_only = true\ncurve = 'manual.fraction'\ncolumns = ['manual.size.triplets']\ngrid.manual.fraction = [0.5, 1.0]");
    Ran::of(&mut scratch.mcnoc(&["sweep", "curve.toml"], "")).ok();
    let mine = ["sweeps/curve/curves/mine.svg", "sweeps/curve/logs/mine.log"];
    mine.iter().for_each(|name| scratch.write(&format!("my out/{name}"), "mine"));
    let before = scratch.outputs();

    let listed = Ran::of(&mut scratch.make_command(&["clean", "DRY_RUN=1"])).ok().stdout;
    assert!(scratch.outputs() == before);
    assert!(listed.contains("would remove my out/sweeps/curve/curves/manual.size.triplets.svg"), "{listed}");
    let said = scratch.make("clean", "").ok().stdout;
    assert!(said.contains("removed my out/sweeps/curve: ") && !said.contains("holds nothing"), "{said}");
    assert_eq!(Vec::from_iter(scratch.outputs().keys().map(|path| path.to_str().unwrap().to_owned())), mine);
    assert!(scratch.text("record/settings.toml").contains("train_images = 150"));
}

#[test]
fn a_file_that_no_manifest_vouches_for_is_set_aside_and_not_replaced() {
    let scratch = Scratch::default();
    scratch.write("my out/manual.parquet", "a colleague's");
    scratch.write("my out/corpus/part-00099.parquet", "mine");
    scratch.make("manual", "").ok();
    assert_eq!(scratch.text("set-aside/manual.parquet"), "a colleague's");
    assert_eq!(scratch.text("set-aside/corpus/part-00099.parquet"), "mine");
}

#[test]
fn freeing_a_store_spares_a_run_that_was_moved() {
    let scratch = Scratch::default();
    let mut elsewhere = scratch.make_command(&["manual", "OUT=elsewhere"]);
    Ran::of(elsewhere.env("MCNOC_STORE", scratch.out("store"))).ok();
    std::fs::rename(scratch.path("elsewhere"), scratch.path("moved")).unwrap();
    scratch.run("mcnoc", &["storage", "my out", "--free"]).ok();
    scratch.run("mcnoc", &["manual", "export", "--out", "moved"]).ok();
    assert!(input::files(&scratch.out("store")).unwrap().iter().any(|file| file.ends_with("manual.parquet")));
}

#[test]
fn another_manual_or_checkpoint_has_results_of_its_own() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let before = scratch.outputs();
    scratch.write("tiny.csv", "subject,relation,object\nzebra,near,horse\n");
    std::fs::copy(scratch.out("run/template.safetensors"), scratch.path("early.safetensors")).unwrap();
    for substitute in [["--manual", "tiny.csv"], ["--checkpoint", "early.safetensors"]] {
        Ran::of(scratch.mcnoc(&["evaluate"], "").args(substitute)).ok();
    }
    let (added, kept): (Vec<_>, Vec<_>) =
        scratch.outputs().into_iter().partition(|(path, _)| path.starts_with("substitutes"));
    assert!(kept == Vec::from_iter(before));
    assert_eq!(added.iter().filter(|(path, _)| path.ends_with("metrics-test.json")).count(), 2);
    Ran::of(&mut scratch.mcnoc(&["evaluate", "--manual", "tiny.csv", "--output", "my out"], ""))
        .fails_with(&["would be lost"]);
}

#[test]
fn a_mass_removal_from_the_manual_must_be_asked_for() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    let whole = triplets(&scratch);
    scratch.write("one.csv", "subject,relation,object\nzebra,dream of,pizza\n");
    manual(&scratch, &["import", "one.csv"]).fails_with(&[&format!("lacks {whole} of"), "--remove-missing"]);
    assert_eq!(triplets(&scratch), whole);
    manual(&scratch, &["import", "one.csv", "--remove-missing"]).ok();
    assert_eq!(triplets(&scratch), 1);
}

#[test]
fn an_export_replaces_only_a_sheet_that_holds_nothing_new() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    let export = || manual(&scratch, &["export", "sheet.csv"]);
    export().ok();
    let edited = input::read_text(&scratch.path("sheet.csv")).unwrap() + "zebra,dream of,pizza,,\n";
    manual(&scratch, &["add", "--triplet", "bus", "tow", "couch"]).ok();
    export().ok();
    scratch.write("sheet.csv", &edited);
    export().fails_with(&["sheet.csv", "never imported", "--overwrite"]);
    assert_eq!(input::read_text(&scratch.path("sheet.csv")).unwrap(), edited);
    manual(&scratch, &["import", "sheet.csv"]).ok();
    export().ok();

    scratch.write("sheet.csv", edited.replacen('\n', ",my notes\n", 1));
    manual(&scratch, &["import", "sheet.csv"]).ok();
    export().fails_with(&["notes"]);
    manual(&scratch, &["export", "sheet.csv", "--overwrite"]).ok();
}

#[test]
fn teach_keeps_a_threshold_that_was_set_by_hand_and_renews_its_own() {
    let scratch = with_models();
    let teach = |name: &str, more: &[&str]| {
        your_field::run(&scratch, &[&["teach", name, "noise.png", "--without", "grey.jpg"], more].concat()).ok().stdout
    };
    let by_hand = "# Ours.\ndrone = { synonyms = ['uav'] } # light\n[crane]\n# After the trial.\nthreshold = 0.77 # too eager below\n";
    scratch.write("objects.toml", by_hand);
    assert!(teach("crane", &[]).starts_with("crane: threshold 0.77, as the file has it"));
    teach("drone", &[]);
    teach("drone", &["--set", "decode.threshold=0.99"]);
    let text = input::read_text(&scratch.path("objects.toml")).unwrap();
    for kept in ["# Ours.", "# light", "# After the trial.\nthreshold = 0.77 # too eager below\n"] {
        assert!(text.contains(kept), "{text}");
    }
    let objects = UserObject::read_file(&scratch.path("objects.toml")).unwrap();
    assert_eq!(Vec::from_iter(objects.iter().map(|object| object.threshold)), [Some(0.77), Some(0.99)]);
}

#[test]
fn two_lessons_at_once_on_one_name_in_two_spellings_make_one_object() {
    let scratch = with_models();
    let lock = mcnoc_schemas::io::output::lock_for_change(&scratch.path("objects.toml")).unwrap();
    let mut lesson = Running::start(&mut your_field::mcnoc(&scratch, &["teach", "Forklift", "noise.png"]));
    lesson.until("waiting for another change");
    scratch.write("objects.toml", "[forklift]\nphotos = ['noise.png']\n");
    drop(lock);
    assert_eq!(lesson.finish().0, Some(0));
    let objects = UserObject::read_file(&scratch.path("objects.toml")).unwrap();
    assert!(objects.len() == 1 && objects[0].photos.len() == 1, "{objects:?}");
}

#[test]
fn no_output_replaces_an_input() {
    let scratch = with_models();
    let bytes = |name: &str| std::fs::read(scratch.path(name)).unwrap();
    scratch.write("tuning/captions.csv", "image,caption\ngrey.jpg,a crane\n");
    scratch.write("tuning/grey.jpg", bytes("grey.jpg"));
    scratch.write("objects.toml", "[crane]\nphotos = ['noise.png']\n");
    for input in ["noise.png", "facebook/dinov2-small/model.safetensors", "objects.toml"] {
        let before = bytes(input);
        let words = ["finetune", "tuning/captions.csv", "--objects", "objects.toml", "--output", input];
        your_field::run(&scratch, &words).fails_with(&[input, "would be lost"]);
        assert!(bytes(input) == before);
    }
    scratch.write("scans/scan.jpg", bytes("grey.jpg"));
    scratch.write("scans/scan.jpg.png", bytes("noise.png"));
    your_field::run(&scratch, &["caption", "scans", "--draw", "scans"]).fails_with(&["scan.jpg.png", "would be lost"]);
    assert!(bytes("scans/scan.jpg.png") == bytes("noise.png"));
}

#[test]
fn a_run_does_not_train_over_the_checkpoint_that_it_starts_from() {
    let scratch = Scratch::default();
    scratch.make("train", "").ok();
    let model = std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap();
    scratch.make("train", "train.init_from='my out/run/checkpoint.safetensors'").fails_with(&["would replace it"]);
    assert!(std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap() == model);
}
