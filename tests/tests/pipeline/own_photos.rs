//! Every caption finds its own photo and its own column, in the layouts and the folders that people have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use mcnoc_schemas::table::{self, Example, PhotolessText, Sentence, UserObject};
use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

use crate::photos::{FIXTURES, photo};
use crate::your_field::{run, with_models};

fn bleu(scratch: &Scratch, references: &str, predictions: &str, more: &[&str]) -> Ran {
    let words = ["score", "--no-meteor", "--json", "--references", references, "--predictions", predictions];
    let mut ran = scratch.run("mcnoc", &[&words[..], more].concat());
    if let Ok(scores) = serde_json::from_str::<Value>(&ran.stdout) {
        ran.stdout = format!("{:.0}", scores["overall"]["Bleu_4"].as_f64().unwrap());
    }
    ran
}

#[test]
fn flags_choose_the_columns_and_one_sheet_is_never_scored_against_itself() {
    let scratch = Scratch::default();
    scratch.write(
        "both.csv",
        "shot,ours,theirs\nA,an elk in a wood,two cats on one mat\nB,an owl on a post,trains wait at red lights\n",
    );
    scratch.write("people.csv", "image,caption\nA,an elk in a wood\nB,an owl on a post\n");
    bleu(&scratch, "people.csv", "both.csv", &[]).fails_with(&["`ours`, `shot`, `theirs`", "--image-column"]);
    let chosen = |references: &str, more: &[&str]| {
        bleu(&scratch, references, "both.csv", &[&["--image-column", "Shot"], more].concat())
    };
    assert_eq!(chosen("people.csv", &["--caption-column", "ours"]).ok().stdout, "100");
    assert_eq!(chosen("people.csv", &["--set", "captions.caption_column=theirs"]).ok().stdout, "0");
    chosen("both.csv", &["--caption-column", "theirs"]).fails_with(&["--reference-column"]);
    assert_eq!(chosen("both.csv", &["--caption-column", "theirs", "--reference-column", "ours"]).ok().stdout, "0");
    bleu(&scratch, "people.csv", "people.csv", &["--caption-column", "mine"]).fails_with(&["no column `mine`"]);
}

#[test]
fn any_parquet_table_serves_as_captions_and_as_own_text() {
    let scratch = Scratch::with_sources();
    let text = |id, caption: &str| PhotolessText {
        image_id: Some(mcnoc_schemas::ImageId(id)),
        captions: vec![caption.to_owned()],
        ..PhotolessText::default()
    };
    table::write(
        &scratch.path("sources/table.parquet"),
        [text(901, "an elk in a wood"), text(902, "an owl on a post")],
    )
    .unwrap();
    scratch.write("ours.csv", "image,caption\n902.jpg,an owl on a post\n901.jpg,an elk in a wood\n");
    assert_eq!(bleu(&scratch, "sources/table.parquet", "ours.csv", &[]).ok().stdout, "100");
    scratch.set_source("domain_text", "table.parquet");
    scratch.make("corpus", "corpus.sources=[domain]").fails_with(&["no column `text`", "`captions`"]);
    scratch.make("corpus", "corpus.sources=[domain] corpus.text_column=captions").ok();
    assert_eq!(scratch.rows::<Sentence>("corpus").len(), 2);
}

#[test]
fn own_text_may_be_wrapped_and_lie_among_photos() {
    let scratch = Scratch::with_sources();
    scratch.write("sources/notes/a.txt", "The keeper says that the zebra\nsleeps on a couch near the old\nbus.\n");
    scratch.write("sources/notes/a.jpg", photo(2));
    scratch.write("sources/notes/b.txt", "");
    symlink("gone.jpg", scratch.path("sources/notes/b.jpg")).unwrap();
    scratch.set_source("domain_text", "notes");
    scratch.make("corpus", "corpus.sources=[domain]").ok();
    let texts = Vec::from_iter(scratch.rows::<Sentence>("corpus").into_iter().map(|sentence| sentence.text));
    assert_eq!(texts, ["The keeper says that the zebra sleeps on a couch near the old bus."]);
}

#[test]
fn namesakes_in_two_folders_are_two_photos_in_the_shards() {
    let scratch = Scratch::default();
    let fixture = |name: &str| std::fs::read(format!("{FIXTURES}/photos/{name}")).unwrap();
    for (name, source) in [("a/1.png", "tiny.png"), ("b/1.png", "alpha.png"), ("b/2.png", "alpha.png")] {
        scratch.write(&format!("photos/{name}"), fixture(source));
    }
    scratch.write("names.txt", "cat\n");
    let set = format!(
        "SET=features.model='{FIXTURES}/tiny-owlvit' features.side=24 features.regions=4 features.classes=names.txt \
        downloads.open_images_classes=none downloads.open_images_hierarchy=none corpus.sources=[domain] captions.caption_column=words"
    );
    scratch.write("notes.txt", "A zebra stands near a bus.\n");
    let widths = |list: &str, names: [&str; 3], more: &str| {
        let rows = names.iter().zip(["train", "val", "test"]).map(|(name, split)| format!("{name},a cat,{split}\n"));
        scratch.write(list, "image,words,split\n".to_owned() + &String::from_iter(rows));
        scratch.write(
            "sources.toml",
            format!("coco_captions = '{list}'\ncoco_photos = 'photos'\ndomain_text = 'notes.txt'\n{more}"),
        );
        let ran = Ran::of(&mut scratch.make_command(&["shards", "PROFILE=custom", "SOURCES=sources.toml", &set]));
        if !ran.success {
            return Err(ran);
        }
        scratch.run("mcnoc", &["shards", "verify", "--out", "my out"]).ok();
        Ok(["train", "val", "test"].map(|split| scratch.rows::<Example>(&format!("shards/{split}"))[0].image.width))
    };
    assert_eq!(widths("list.csv", ["b\\1.png", "a/1.png", "2.png"], "").unwrap(), [48, 2, 48]);
    assert_eq!(widths("photos/b/list.csv", ["../a/1.png", "1.png", "2.png"], "").unwrap(), [2, 48, 48]);
    scratch.write("photos/b/3.png", fixture("alpha.png"));
    widths("list.csv", ["1.png", "2.png", "3.png"], "").unwrap_err().fails_with(&["`a/1.png`, `b/1.png`"]);

    let extract =
        ["features", "extract", "photos", "--output", "stored", "--set", set[4..].split(" downloads").next().unwrap()];
    scratch.run("mcnoc", &extract).ok();
    let stored = "coco_features = 'stored/features'\n";
    assert_eq!(widths("list.csv", ["b/1.png", "a/1.png", "2.png"], stored).unwrap(), [48, 2, 48]);

    let turned = json!({"images": [{"id": 1, "file_name": "b/1.png", "width": 32, "height": 48}],
        "categories": [{"id": 1, "name": "cat"}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}]});
    scratch.write("boxes.json", turned.to_string());
    let refused = widths("list.csv", ["b/1.png", "a/1.png", "2.png"], "coco_instances = 'boxes.json'\n").unwrap_err();
    refused.fails_with(&["boxes.json", "b/1.png (32 × 48, and 48 × 32)"]);
}

#[test]
fn a_folder_of_photos_serves_caption_score_teach_and_finetune_whatever_else_is_in_it() {
    let scratch = with_models();
    for (name, kind) in [("10_toy_ball/1", 2), ("5_house/1", 4)] {
        scratch.write(&format!("photos/{name}.jpg"), photo(kind));
        scratch.write(&format!("photos/{name}.txt"), format!("a {kind} on a bed\n"));
    }
    scratch.write("photos/5_house/@eaDir/1.jpg/THUMB.jpg", photo(4));
    scratch.write("photos/5_house/thumbnails/1.jpg", photo(4));
    symlink("gone.jpg", scratch.path("photos/5_house/link.jpg")).unwrap();
    symlink("..", scratch.path("photos/5_house/loop")).unwrap();
    std::fs::write(scratch.path("photos/5_house").join(OsStr::from_bytes(b"caf\xe9.jpg")), photo(4)).unwrap();

    let ran = run(&scratch, &["caption", "photos", "--json"]);
    assert!(["link.jpg", "loop", "not UTF-8", "2 of 4"].iter().all(|said| ran.stderr.contains(said)), "{}", ran.stderr);
    let lines = Vec::from_iter(ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(lines.len() == 2 && lines[0]["image_id"] != lines[1]["image_id"], "{}", ran.stdout);
    scratch.write("ours.jsonl", &ran.stdout);
    bleu(&scratch, "photos", "ours.jsonl", &[]).ok();
    scratch.write("ours.jsonl", ran.stdout.lines().next().unwrap());
    bleu(&scratch, "photos/5_house", "ours.jsonl", &[])
        .fails_with(&["no caption for the images photos/10_toy_ball/1.jpg"]);

    assert!(
        run(&scratch, &["finetune", "photos", "--output", "tuned"]).ok().stderr.contains("2 photos and 2 captions")
    );
    scratch.write(
        "objects.toml",
        "[house]\nsynonyms = 'home'\nphotos = 'noise.png' # first\ntriplets = ['house', 'on', 'grass']\n",
    );
    run(&scratch, &["teach", "--folders", "photos"]).ok();
    let objects = UserObject::read_file(&scratch.path("objects.toml")).unwrap();
    assert_eq!(
        Vec::from_iter(objects.iter().map(|object| (&*object.name, object.photos.len()))),
        [("house", 2), ("toy ball", 1)]
    );
    for path in ["photos\\red.jpg", "photos\\door.jpg"] {
        scratch.write("windows.toml", format!("[house]\nphotos = [\"{path}\"]\n"));
        run(&scratch, &["caption", "grey.jpg", "--objects", "windows.toml"]).fails_with(&["windows.toml", "backslash"]);
    }
}
