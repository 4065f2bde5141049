//! Nothing of the user's is lost, misjoined or changed on its way.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Command;

use mcnoc_schemas::io::json;
use mcnoc_schemas::table::{Example, ImageFeatures, ManualEntry};
use mcnoc_tests::{Ran, Running, Scratch, TINY};
use serde_json::{Value, json};

use crate::photos::{FIXTURES, photo};

#[test]
fn edits_at_once_all_survive_in_a_linked_file_and_an_export_goes_into_a_fifo() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    symlink("../ours/edits.csv", scratch.out("manual-edits.csv")).unwrap();
    let add = |number: u8| {
        Running::start(&mut scratch.mcnoc(&["manual", "add", "--triplet", "cat", &format!("verb{number}"), "vase"], ""))
    };
    assert!(Vec::from_iter((0..8).map(add)).into_iter().all(|running| running.finish().0 == Some(0)));
    assert_eq!(
        scratch.rows::<ManualEntry>("manual.parquet").iter().filter(|row| row.relation.starts_with("verb")).count(),
        8
    );
    assert!(scratch.out("manual-edits.csv").is_symlink());
    assert_eq!(fs::read_to_string(scratch.path("ours/edits.csv")).unwrap().lines().count(), 9);

    Ran::of(Command::new("mkfifo").arg(scratch.path("pipe"))).ok();
    let export = Running::start(&mut scratch.mcnoc(&["manual", "export", "pipe"], ""));
    assert!(
        Ran::of(Command::new("timeout").args(["60", "cat"]).arg(scratch.path("pipe"))).ok().stdout.contains("verb7")
    );
    assert!(export.finish().0 == Some(0) && scratch.path("pipe").metadata().unwrap().file_type().is_fifo());
    Ran::of(&mut scratch.mcnoc(&["manual", "export", "ours/edits.csv"], "")).fails_with(&["would be lost"]);

    scratch.write("new.csv", "subject,relation,object\ncharging pile,near,cat\ndrone,above,zebar\n");
    let expected = ["new.csv, line 2: `charging pile`", "`drone` (line 3), `zebar` (line 3)", "did you mean `zebra`?"];
    Ran::of(&mut scratch.mcnoc(&["manual", "import", "new.csv"], "")).fails_with(&expected);
}

#[test]
fn no_command_writes_over_its_input_and_shards_serve_as_references() {
    let scratch = Scratch::default();
    scratch.make("evaluate", "").ok();
    assert!(!scratch.text("run/metrics-test.json").contains("MCNOC_METEOR_DATA"));
    let before = scratch.outputs();
    let predictions = "my out/run/predictions-test.json";
    let score = ["score", "--no-meteor", "--json", "--references", "my out/shards/test", "--predictions", predictions];
    let scores: Value = serde_json::from_str(&scratch.run("mcnoc", &score).ok().stdout).unwrap();
    assert_eq!(scores["overall"]["CIDEr"], scratch.json("run/metrics-test.json")["overall"]["CIDEr"]);
    scratch
        .run("mcnoc", &[&score[..], &["--per-image", &format!("./{predictions}")]].concat())
        .fails_with(&["would be lost"]);
    scratch.run("mcnoc", &["export", "my out", "my out/run/checkpoint.safetensors"]).fails_with(&["would be lost"]);
    assert!(scratch.outputs() == before);
    scratch
        .make("train", "train.reasoning.learning_rate=1e9 train.steps=30")
        .fails_with(&["`train.reasoning.learning_rate`"]);
}

#[test]
fn an_exports_own_numbers_do_not_move_its_boxes_and_verify_finds_a_misjoin() {
    let scratch = Scratch::with_sources();
    let edit = |file: &str, change: &dyn Fn(&mut Value)| {
        let mut value: Value = json::read(&scratch.path(&format!("sources/{file}")), "").unwrap();
        change(&mut value);
        scratch.write(&format!("sources/{file}"), value.to_string());
    };
    let listed = |number: &dyn Fn(i64) -> i64, prefix: &str| {
        Value::from_iter((1..=210).map(|id| json!({ "id": number(id), "file_name": format!("{prefix}{id}.jpg") })))
    };
    edit("captions.json", &|file| file["images"] = listed(&|id| id, "p"));
    scratch.make("shards", "").ok();
    let shards = || scratch.rows::<Example>("shards/val");
    let expected = shards();
    let verify = || Ran::of(&mut scratch.mcnoc(&["shards", "verify"], ""));

    let sources = fs::read_to_string(scratch.path("sources/sources.toml")).unwrap();
    let instances =
        sources.lines().find_map(|line| line.strip_prefix("coco_instances = ")).unwrap().trim_matches('"').to_owned();
    // The names now say that the boxes are other photos' than the shards have them for.
    edit(&instances, &|file| file["images"] = listed(&|id| 211 - id, "p"));
    verify().fails_with(&["have the boxes of other photos"]);
    edit(&instances, &|file| {
        let boxes = file["annotations"].as_array_mut().unwrap();
        boxes
            .iter_mut()
            .for_each(|annotation| annotation["image_id"] = json!(211 - annotation["image_id"].as_i64().unwrap()));
    });
    scratch.make("shards", "").ok();
    assert!(shards() == expected && verify().success);

    edit(&instances, &|file| file["images"] = listed(&|id| id, "other"));
    scratch.make("shards", "").fails_with(&["instances.json", "no image of `coco_instances`"]);
    verify().fails_with(&["no image of `coco_instances`"]);
}

#[test]
fn a_photo_of_the_same_size_is_noticed_and_no_file_is_passed_over_in_silence() {
    let scratch = Scratch::default();
    let padded = |number: usize| [photo(number), vec![0; 20_000 - photo(number).len()]].concat();
    scratch.write("photos/a.jfif", padded(2));
    scratch.write("photos/b.HEIC", b"\0\0\0\x18ftypheic");
    scratch.write("photos/c.cr2", "raw");
    scratch.write("names.txt", "cat");
    let set = format!("features.model='{FIXTURES}/tiny-owlvit' features.side=24 features.classes=names.txt");
    let extract =
        || scratch.run("mcnoc", &["features", "extract", "photos", "--output", "my out", "--set", &set]).ok().stderr;
    let said = extract();
    assert!(["b.HEIC", "saved as JPEG", "passed over", "c.cr2"].iter().all(|text| said.contains(text)), "{said}");
    let before: Vec<ImageFeatures> = scratch.rows("features");
    scratch.write("photos/a.jfif", padded(2));
    assert!(extract().contains("up to date"));
    scratch.write("photos/a.jfif", padded(6));
    extract();
    assert!(before.len() == 1 && scratch.rows::<ImageFeatures>("features") != before);
}

#[test]
fn what_cannot_fit_in_memory_is_refused_and_a_dollar_stays_as_typed() {
    let scratch = Scratch::default();
    for (setting, value) in [("model.hidden", 16_384), ("demo.train_images", 1_000_000_000)] {
        let make = scratch.make_command(&["train", &format!("SET={TINY} {setting}={value}")]);
        let mut limited = scratch.command("make");
        let shell = format!("SHELL={}", scratch.path("limited.sh").display());
        scratch.write("limited.sh", "#!/bin/sh\nulimit -v 16000000\nexec /bin/sh \"$@\"\n");
        fs::set_permissions(scratch.path("limited.sh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        Ran::of(limited.args(make.get_args()).arg(shell)).fails_with(&[setting, "of memory"]);
    }
    Ran::of(&mut scratch.make_command(&["classes", "OUT=$5 $(HOME) $$", &format!("SET={TINY}")])).ok();
    assert!(scratch.path("$5 $(HOME) $$/classes.parquet").exists());

    scratch.write("blank.txt", vec![b'\n'; 6 << 20]);
    scratch
        .run("mcnoc", &["classes", "suggest", "blank.txt", "--set", "parser.prose=linear"])
        .fails_with(&["blank lines in a row"]);
}
