//! The user's own objects, with tiny random models. `docs/your-field.md` is run as it is written.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use mcnoc_model::Checkpoint;
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::table::UserObject;
use mcnoc_tests::{Ran, Scratch};
use serde_json::Value;

use crate::photos::{FIXTURES, make, official, photo};

/// With a small model in `out/mini`, and a DINOv2 in a folder of the real one's name.
pub fn with_models() -> Scratch {
    let scratch = Scratch::default();
    official(&scratch);
    make(&scratch, "heldout-coco", "", &["train", "OUT=out/mini"]).ok();
    for file in ["config.json", "model.safetensors"] {
        let bytes = std::fs::read(format!("{FIXTURES}/tiny-dinov2/{file}")).unwrap();
        scratch.write(&format!("facebook/dinov2-small/{file}"), bytes);
    }
    // The checkpoint knows its extractor by this name.
    std::os::unix::fs::symlink(format!("{FIXTURES}/tiny-owlvit"), scratch.path("tiny-owlvit")).unwrap();
    scratch.write("noise.png", std::fs::read(format!("{FIXTURES}/noise.png")).unwrap());
    scratch.write("grey.jpg", photo(2));
    scratch
}

/// A command that loads a model is given that of [`with_models`], unless it names another.
pub fn mcnoc(scratch: &Scratch, words: &[&str]) -> Command {
    let mut command = scratch.command("mcnoc");
    command.env("HF_HUB_OFFLINE", "1").args(words);
    if words.first().is_some_and(|name| ["caption", "teach", "finetune"].contains(name)) && !words.contains(&"--run") {
        command.args(["--run", "out/mini"]);
    }
    command
}

pub fn run(scratch: &Scratch, words: &[&str]) -> Ran {
    Ran::of(&mut mcnoc(scratch, words))
}

#[test]
fn the_page_runs_from_sentences_and_photos_to_captions() {
    let scratch = with_models();
    (1..=3).for_each(|number| scratch.write(&format!("photos/pile{number}.jpg"), photo(number + 3)));
    scratch.write("photos/street.jpg", photo(4));
    scratch.write("others/a.jpg", photo(2));
    scratch.write("classes.csv", "/m/1,Cart\n/m/2,Woman\n");
    scratch.write("hierarchy.json", r#"{"LabelName": "/m/0"}"#);

    let page = input::read_text(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/your-field.md")).unwrap();
    let scripts = Vec::from_iter(page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()));
    // The two class lists are local here, and are downloads for a user.
    let local = "domain_text = \"notes.txt\"\nopen_images_classes = \"classes.csv\"\nopen_images_hierarchy = \"hierarchy.json\"";
    let script = scripts.concat().replace("domain_text = \"notes.txt\"", local);
    // The built-in model needs the real pretrained ones.
    let script = r#"mcnoc() { case "$1 $*" in *--run*) ;; caption*|teach*|finetune*) set -- "$@" --run out/mini ;; esac; command mcnoc "$@"; }"#
        .to_owned()
        + "\n"
        + &script;
    let mut template = mcnoc(&scratch, &[]);
    template.env("SET", "parser.prose=linear");
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(scratch.path(""));
    for (name, value) in template.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    let binaries = Path::new(template.get_program()).parent().unwrap();
    let ran = Ran::of(shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))).ok();

    assert!(scripts.len() >= 5 && !ran.stderr.contains("the manual lacks"), "{}", ran.stderr);
    let report = input::read_text(&scratch.path("out/field/domain-report.csv")).unwrap();
    assert!(
        report.contains("yes,,robot vacuum,clean,floor") && report.contains("yes,,drone,fly over,field"),
        "{report}"
    );
    let objects = UserObject::read_file(&scratch.path("objects.toml")).unwrap();
    let pile = objects.iter().find(|object| object.name == "charging pile").unwrap();
    assert!(pile.photos.len() == 3 && pile.threshold.is_some());
    assert!(scratch.path("drawn/street.jpg.png").exists() && scratch.path("mine.safetensors").exists());
    let last = ran.stdout.lines().last().unwrap();
    assert!(last.contains("charging pile"), "{}", ran.stdout);
}

#[test]
fn examples_name_their_object_beside_all_others_and_the_file_keeps_what_the_user_wrote() {
    let scratch = with_models();
    let before =
        "# Ours.\n[RTG]\ndescription = \"A crane.\" # tall\ntriplets = [[\"RTG\", \"stand on\", \"Floors\"]]\n";
    scratch.write("my things/objects.toml", before);
    scratch.write("sets/red_panda/a.jpg", photo(2));
    let file = ["--objects", "my things/objects.toml"];
    let teach = |words: &[&str]| run(&scratch, &[&["teach"], &file[..], words].concat());
    assert!(teach(&["rtg", "noise.png", "noise.png"]).ok().stdout.contains("not calibrated"));
    let after = input::read_text(&scratch.path(file[1])).unwrap();
    assert!(
        after.starts_with(before)
            && after.matches("noise.png\"]").count() == 1
            && after.contains("photos = [\"")
            && !after.contains("noise.png\", ")
            && !after.contains("threshold"),
        "{after}"
    );
    let printed = teach(&["--folders", "sets"]).ok().stdout;
    assert!(printed.starts_with("red panda: threshold ") && printed.contains("in its one photo"), "{printed}");

    let caption = |more: &[&str]| run(&scratch, &[&["caption", "noise.png", "grey.jpg"], more].concat()).ok();
    let ran = caption(&[&file[..], &["--explain"]].concat());
    let first_lines = Vec::from_iter(ran.stdout.lines().filter(|line| !line.starts_with(' ')));
    assert!(first_lines[0].contains("RTG") && first_lines[1].contains("red panda"), "{}", ran.stdout);
    assert!(
        ran.stdout.contains("score by your example photos 1.00") && !ran.stderr.contains("left out"),
        "{}",
        ran.stderr
    );
    assert!(!caption(&[]).stdout.contains("RTG"));
    let only = caption(&[&file[..], &["--object", "red panda"]].concat()).stdout;
    assert!(only.contains("red panda") && !only.contains("RTG"), "{only}");
    scratch.write("eager.toml", "zebra = { threshold = 0 }\ndrone = { threshold = 1 }");
    let eager =
        caption(&["--objects", "eager.toml", "--object", "zebra", "--object", "drone", "--set", "decode.threshold=1"]);
    assert!(!eager.stdout.contains("drone"), "{}", eager.stdout);

    let unchanged = std::fs::read(scratch.path(file[1])).unwrap();
    teach(&["crane", "noise.png", "--without", "noise.png"]).fails_with(&["noise.png", "--without"]);
    teach(&["crane", "classes.toml"]).fails_with(&["classes.toml"]);
    teach(&["crane", "catalogue.toml"]).fails_with(&["catalogue.toml", "it is not a"]);
    teach(&["noise.png", "grey.jpg"]).fails_with(&["name before its photos"]);
    assert!(std::fs::read(scratch.path(file[1])).unwrap() == unchanged);
    for (text, expected) in [
        ("[robot vacuum]", "[\"robot vacuum\"]"),
        ("[drone]\nphoto = ['a.jpg']", "line 2"),
        ("[drone]\nthreshold = 30", "out of range"),
        ("[drone]\n[Drone]", "the same name"),
        ("[drone]\nphotos = ['gone.jpg']", "gone.jpg"),
    ] {
        scratch.write("bad.toml", text);
        run(&scratch, &["caption", "grey.jpg", "--objects", "bad.toml"]).fails_with(&[expected]);
    }
}

#[test]
fn a_lesson_waits_for_another_change_of_its_file_and_keeps_it() {
    let scratch = with_models();
    let lock = output::lock_for_change(&scratch.path("objects.toml")).unwrap();
    let mut child = mcnoc(&scratch, &["teach", "crane", "noise.png"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("waiting for another change")));
    scratch.write("objects.toml", "[drone]\n");
    drop(lock);
    assert!(child.wait().unwrap().success());
    let objects = UserObject::read_file(&scratch.path("objects.toml")).unwrap();
    assert!(["crane", "drone"].iter().all(|name| objects.iter().any(|object| object.name == *name)));
}

#[test]
fn a_stream_answers_each_line_before_the_next_is_sent() {
    let scratch = with_models();
    let mut command = mcnoc(&scratch, &["caption", "-", "--json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut questions = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut ask = |line: &str| {
        write!(questions, "{line}").unwrap();
        serde_json::from_str::<Value>(&answers.next().unwrap().unwrap()).unwrap()
    };
    let first = ask("grey.jpg\n");
    let failure = ask("gone.jpg\n");
    assert!(failure["file"] == "gone.jpg" && failure["error"].as_str().unwrap().contains("; remedy: "), "{failure}");
    assert_eq!(ask("\r\n'grey.jpg' \r\n"), first);
    assert_eq!(
        first,
        serde_json::from_str::<Value>(&run(&scratch, &["caption", "grey.jpg", "--json"]).ok().stdout).unwrap()
    );
    drop(questions);
    assert_eq!(child.wait().unwrap().code(), Some(1));
    run(&scratch, &["caption", "-", "--explain"]).fails_with(&["add --json"]);
}

#[test]
fn fine_tuning_moves_only_the_generator_and_stores_the_new_objects_with_their_examples() {
    let scratch = with_models();
    scratch.write("noise 2.png", std::fs::read(scratch.path("noise.png")).unwrap());
    let captions = "image,caption\nnoise.png,a drone with a winch on a bed\nnoise 2.png,a drone with a winch near a zebra\ngrey.jpg,a cat on a bed\n";
    scratch.write("captions.csv", captions);
    let tune = |output: &str| run(&scratch, &["finetune", "captions.csv", "--output", output]);
    assert!(tune("mine").ok().stderr.contains("example photos: drone (2)\n"));
    let [before, after] = ["out/mini/run/checkpoint.safetensors", "mine"]
        .map(|file| Checkpoint::read(&scratch.path(file)).unwrap().model);
    let moved = |prefix: &str| {
        let generator = before.weights().iter().filter(|(name, _)| name.starts_with(prefix));
        let pairs = generator.flat_map(|(name, old)| old.rows().flatten().zip(after.weights()[name].rows().flatten()));
        // It is stored in half precision.
        pairs.into_iter().any(|(old, new)| (old - new).abs() > 1e-3 * old.abs() + 1e-6)
    };
    assert!(moved("template.") && !moved("reasoning."));
    let [old, new] = [&before, &after].map(|model| model.spec().tables());
    assert!(old.stats.ngrams == new.stats.ngrams && new.mentions.is_some());
    let held_out = Vec::from_iter(after.spec().protocol().scored_forms().into_iter().map(|(name, _)| name));
    assert!(held_out.contains(&"bus".to_owned()) && !held_out.contains(&"zebra".to_owned()));

    run(&scratch, &["export", "mine", "again"]).ok();
    std::fs::remove_file(scratch.path("noise 2.png")).unwrap();
    let said = run(&scratch, &["caption", "--run", "again", "noise.png", "--explain"]).ok().stdout;
    assert!(said.lines().next().unwrap().contains("drone") && said.contains("by your example photos"), "{said}");

    tune("other").fails_with(&["captions.csv", "no photo of the images noise 2.png"]);
    scratch.write("captions.csv", "image,caption\ngrey.jpg,a cat\n");
    ["captions.csv", "grey.jpg", "out/mini/run/checkpoint.safetensors"]
        .into_iter()
        .for_each(|input| tune(input).fails_with(&["would be lost"]));
}

#[test]
fn an_example_carries_a_box_which_the_file_keeps_and_a_wrong_one_is_refused() {
    let scratch = with_models();
    let teach = |corners: &str| run(&scratch, &["teach", "winch", "noise.png", "--box", corners]);
    teach("2,3,4000,12").fails_with(&["noise.png", "leaves the photo"]);
    teach("0.1,0.2,0.5,0.6").fails_with(&["--box", "holds nothing"]);
    run(&scratch, &["teach", "winch", "noise.png", "grey.jpg", "--box", "1,1,9,9"]).fails_with(&["as many boxes"]);
    assert!(!scratch.path("objects.toml").exists());
    assert!(teach("2,3,10,12").ok().stdout.contains("has a box in 1 of its 1 photos"));
    let written = input::read_text(&scratch.path("objects.toml")).unwrap();
    assert!(written.contains("[winch.boxes]\n\"noise.png\" = [2, 3, 10, 12]"), "{written}");

    scratch.write("objects.toml", written.replace("[2, 3, 10, 12]", "[1, 3, 10.0, 12] # moved"));
    run(&scratch, &["teach", "winch", "grey.jpg"]).ok();
    assert!(input::read_text(&scratch.path("objects.toml")).unwrap().contains("[1, 3, 10.0, 12] # moved"));
    run(&scratch, &["caption", "noise.png", "--objects", "objects.toml"]).ok();
}

#[test]
fn fine_tuning_reads_a_long_caption_to_its_end_and_writes_no_worse_model_unless_told_to() {
    let scratch = with_models();
    (0..8).for_each(|number| scratch.write(&format!("{number}.jpg"), photo(number + 1)));
    let tune = |ending: &str, more: &[&str]| {
        let rows = (0..8).map(|number| format!("{number}.jpg,{} {ending}\n", ["a cat on a bed"; 5].join(" ")));
        scratch.write("captions.csv", "image,caption\n".to_owned() + &String::from_iter(rows));
        run(&scratch, &[&["finetune", "captions.csv", "--output", "mine"], more].concat())
    };
    let ruinous = ["--set", "train.template.learning_rate=30"];
    let refused = tune("near a cat", &ruinous);
    refused.fails_with(&["does worse", "--allow-worse"]);
    assert!(refused.stdout.contains("On 2 photos held aside") && !scratch.path("mine").exists(), "{}", refused.stdout);
    tune("near a cat", &[&ruinous[..], &["--allow-worse"]].concat()).ok();
    assert!(scratch.path("mine").exists());

    let [first, second] = ["near a cat", "a cat near"].map(|ending| {
        tune(ending, &[]).ok();
        Checkpoint::read(&scratch.path("mine")).unwrap().model.weights().clone()
    });
    assert!(first != second);
    tune(&["cat"; 200].join(" "), &[]).fails_with(&["captions.csv", ".jpg", "225 words"]);
}
