//! From photos to captions, with the tiny random extractor. Its captions mean nothing.

use std::collections::HashMap;
use std::io::{Cursor, Write};

use mcnoc_captioner::{CaptionError, Captioner, LoadOptions, ModelSource, Photo};
use mcnoc_compute::Device;
use mcnoc_schemas::ImageId;
use mcnoc_schemas::config::Threshold;
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{Example, ImageFeatures};
use mcnoc_tests::server::{Reply, Server};
use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

pub(crate) const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/vision/tests/fixtures");
const SUBJECTS: [&str; 4] = ["cat", "dog", "horse", "bird"];

fn small() -> String {
    format!(
        "features.model='{FIXTURES}/tiny-owlvit' features.side=24 features.regions=4 features.images_per_part=8 \
         fetch.catalogue=catalogue.toml fetch.first_wait=0.01 parser.prose=linear manual.min_relation_count=1 model.masked_classes=0 \
         model.min_word_count=1 model.embedding=8 model.hidden=8 model.attention=4 model.projection=8 model.max_words=6 \
         train.steps=30 train.template.learning_rate=0.05 decode.beam=2"
    )
}

pub(crate) fn photo(number: usize) -> Vec<u8> {
    let files = input::files(format!("{FIXTURES}/photos").as_ref()).unwrap();
    std::fs::read(&files[number % files.len()]).unwrap()
}

fn zipped(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::DEFAULT).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Serves small files in the official layouts, under the names of the built-in catalogue.
/// COCO's train part has the images 1 to 12, and its val part 13 to 20, of which the even ones show a zebra.
pub(crate) fn official(scratch: &Scratch) -> Server {
    let photos = Server::start(|request| {
        match request.target.rsplit(['/', '_', 'x']).next().unwrap().trim_end_matches(".jpg").parse() {
            Ok(4502) | Err(_) => Reply::status(404),
            Ok(number) => Reply::honest(request, &photo(number), "\"1\""),
        }
    });
    let mut files: HashMap<String, Vec<u8>> = HashMap::new();
    let mut add = |name: &str, file: &str, bytes: Vec<u8>| drop(files.insert(format!("/{name}/{file}"), bytes));
    let text = |value: Value| value.to_string().into_bytes();
    for year in [2014, 2017] {
        let mut members = Vec::new();
        for (part, ids) in [("train", 1..=12), ("val", 13..=20)] {
            let name = |id: usize| {
                if year == 2014 { format!("COCO_{part}2014_{id:012}.jpg") } else { format!("{id:012}.jpg") }
            };
            let images = Value::from_iter(ids.clone().map(
                |id| json!({ "id": id, "file_name": name(id), "coco_url": photos.url(&format!("/{}", name(id))) }),
            ));
            let caption = |id: usize| json!({ "image_id": id, "caption": format!("a {} on a bed", if id > 12 && id.is_multiple_of(2) { "zebra" } else { SUBJECTS[id % 4] }) });
            members.push((
                format!("annotations/captions_{part}{year}.json"),
                text(json!({ "images": images, "annotations": Value::from_iter(ids.clone().map(caption)) })),
            ));
            let names = SUBJECTS.iter().chain(&[
                "bed",
                "bottle",
                "bus",
                "couch",
                "microwave",
                "pizza",
                "tennis racket",
                "suitcase",
                "zebra",
            ]);
            let categories = Value::from_iter(names.enumerate().map(|(id, name)| json!({ "id": id, "name": name })));
            members.push((
                format!("annotations/instances_{part}{year}.json"),
                text(json!({ "categories": categories, "annotations": [] })),
            ));
            members.push((format!("annotations/person_keypoints_{part}{year}.json"), b"{}".to_vec()));
            add(
                &format!("coco-{part}{year}"),
                "photos.zip",
                zipped(ids.map(|id| (format!("{part}{year}/{}", name(id)), photo(id)))),
            );
        }
        add(&format!("coco-{year}"), "annotations.zip", zipped(members));
    }
    let keyed = |ids: std::ops::RangeInclusive<u8>| Value::Object(ids.map(|id| (id.to_string(), json!(1))).collect());
    add(
        "heldout-coco-ids",
        "ids.json",
        text(
            json!({ "train": keyed(1..=10), "val": keyed(14..=14), "test": keyed(18..=18), "val_train": keyed(13..=16), "test_train": keyed(17..=20) }),
        ),
    );
    let listed = |id: usize| json!({ "id": id, "file_name": format!("0ax{id}.jpg"), "coco_url": photos.url(&format!("/0ax{id}.jpg")), "domain": (["in-domain", "near-domain", "out-domain"][id % 3]) });
    let references = Value::from_iter(
        (0..6).map(|id| json!({ "image_id": id, "caption": format!("an otter and a {}", SUBJECTS[id % 4]) })),
    );
    add(
        "nocaps-val",
        "val.json",
        text(json!({ "images": Value::from_iter((0..6).map(listed)), "annotations": references })),
    );
    add("nocaps-test", "test.json", text(json!({ "images": Value::from_iter((4500..4503).map(listed)) })));
    add("open-images-classes", "classes.csv", b"/m/1,Otter\n/m/2,Cat\n".to_vec());
    add("open-images-hierarchy", "hierarchy.json", text(json!({ "LabelName": "/m/0" })));
    add("vg-images", "images.json", text(json!([{ "image_id": 1, "coco_id": 1 }, { "image_id": 2, "coco_id": 18 }])));
    let regions = |id: u8, phrase: &str| json!({ "id": id, "regions": [{ "region_id": id, "phrase": phrase }] });
    add("vg-regions", "regions.json", text(json!([regions(1, "a cat on a bed"), regions(2, "a zebra on a bed")])));
    add(
        "wiktextract",
        "words.jsonl",
        text(json!({ "lang_code": "en", "senses": [{ "examples": [{ "text": "an otter near a dog" }] }] })),
    );

    let paths = Vec::from_iter(files.keys().cloned());
    let server = Server::start(move |request| Reply::honest(request, &files[&request.target], "\"1\""));
    let entry = |path: &String| {
        let (name, file) = path[1..].split_once('/').unwrap();
        format!("[{name}]\nfile = '{file}'\nurls = ['{}']\n", server.url(path))
    };
    scratch.write("catalogue.toml", String::from_iter(paths.iter().map(entry)));
    photos
}

pub(crate) fn make(scratch: &Scratch, profile: &str, overrides: &str, more: &[&str]) -> Ran {
    Ran::of(scratch.make_command(&[&format!("PROFILE={profile}"), &format!("SET={} {overrides}", small())]).args(more))
}

fn ids(scratch: &Scratch, split: &str) -> Vec<i64> {
    scratch.rows::<Example>(&format!("shards/{split}")).iter().map(|example| example.image.image_id.0).collect()
}

#[test]
fn heldout_coco_runs_from_fetch_to_report_and_its_shards_can_be_audited() {
    let scratch = Scratch::default();
    let photos = official(&scratch);
    assert!(make(&scratch, "heldout-coco", "", &[]).ok().stdout.contains("novel images"));
    assert_eq!(
        ["train", "val", "test"].map(|split| ids(&scratch, split)),
        [1..=10, 13..=16, 17..=20].map(Vec::from_iter)
    );
    assert!(photos.requests().is_empty());

    let shards =
        |command: &str| scratch.run("mcnoc", &["shards", command, "--profile", "heldout-coco", "--out", "my out"]);
    assert!(shards("stats").ok().stdout.contains("test        1        4        2         4"));
    shards("verify").ok();
    let shard = |split: &str| scratch.out(&format!("shards/{split}/part-00000.parquet"));
    std::fs::copy(shard("test"), shard("train")).unwrap();
    shards("verify").fails_with(&[
        "shards/train differs",
        "in both train and test",
        "18, 20 are in train with a held-out word",
    ]);

    make(
        &scratch,
        "heldout-coco",
        "dataset.held_out=[horse] dataset.train=rest downloads.coco_photos=listed",
        &["shards"],
    )
    .ok();
    assert_eq!((ids(&scratch, "train"), photos.requests().len()), (vec![1, 3, 4, 5, 7, 8, 9, 11, 12], 20));
}

#[test]
fn extraction_that_is_up_to_date_opens_neither_the_zips_nor_the_device() {
    let scratch = Scratch::default();
    official(&scratch);
    make(&scratch, "heldout-coco", "", &["features"]).ok();
    let zip = scratch.path("cache/coco-train2014/photos.zip");
    let before = zip.metadata().unwrap();
    std::fs::write(&zip, vec![0; before.len() as usize]).unwrap();
    let again = || scratch.run("mcnoc-features", &["--out", "my out", "--device", "cuda:99"]);
    let set_date = |date| std::fs::File::options().write(true).open(&zip).unwrap().set_modified(date).unwrap();
    set_date(before.modified().unwrap());
    again().ok();
    set_date(std::time::UNIX_EPOCH);
    again().fails_with(&["photos.zip"]);
}

#[test]
fn nocaps_runs_from_fetch_to_scores_by_domain_and_a_submission() {
    let scratch = Scratch::default();
    let photos = official(&scratch);
    make(&scratch, "nocaps", "", &[]).fails_with(&["404", "no features for the images 4502", "missing_features=skip"]);
    assert!(make(&scratch, "nocaps", "dataset.missing_features=skip", &[]).ok().stdout.contains("out-domain"));
    assert_eq!(
        ["train", "val", "test"].map(|split| ids(&scratch, split)),
        [1..=12, 0..=5, 4500..=4501].map(Vec::from_iter)
    );
    assert_eq!(photos.requests().len(), 10);

    let metrics = scratch.json("run/metrics-val.json");
    assert!(["in-domain", "near-domain", "out-domain"].iter().all(|domain| metrics[domain]["CIDEr"].is_number()));
    let submission = scratch.json("run/nocaps-submission.json");
    assert!(
        submission[1]["image_id"] == 4501
            && submission[1]["caption"].is_string()
            && submission.as_array().unwrap().len() == 2
    );
}

#[test]
fn own_captions_train_a_model_that_captions_photos_and_takes_new_objects() {
    let scratch = Scratch::default();
    official(&scratch);
    let rows = (0..12).map(|n| {
        (
            format!("day {n}.jpg"),
            format!("a {} on a bed", if n < 10 { SUBJECTS[n % 4] } else { "zebra" }),
            ["train", "val", "test"][n.max(9) - 9],
        )
    });
    let rows = Vec::from_iter(rows);
    (0..12).for_each(|n| scratch.write(&format!("photos/{}", rows[n].0), photo(n)));
    let karpathy = rows.iter().map(|(file, text, split)| json!({ "filename": file, "split": split.replace("train", "restval"), "sentences": [{ "raw": text }] }));
    let files =
        [
            ("own.json", json!({ "images": Value::from_iter(karpathy) }).to_string()),
            (
                "own.jsonl",
                String::from_iter(rows.iter().map(|(file, text, split)| {
                    format!("{}\n", json!({ "image": file, "caption": text, "split": split }))
                })),
            ),
            (
                "own.csv",
                "Split;File name;Caption\n".to_owned()
                    + &String::from_iter(rows.iter().map(|(file, text, split)| format!("{split};{file};{text}\n"))),
            ),
        ];
    let shards = files.map(|(name, text)| {
        scratch.write(name, text);
        scratch.write("own.toml", format!("coco_captions = '{name}'\ncoco_photos = 'photos'\n"));
        make(&scratch, "custom", "", &["shards", "SOURCES=own.toml"]).ok();
        scratch.rows::<Example>("shards/train")
    });
    assert!(shards[0].len() == 10 && shards[0] == shards[1] && shards[0] == shards[2]);
    make(&scratch, "custom", "", &["SOURCES=own.toml"]).ok();

    let model = format!("features.model='{FIXTURES}/tiny-owlvit' decode.threshold=0");
    let caption = |arguments: &[&str]| {
        scratch.run("mcnoc", &[&["caption", "--run", "my out", "--set", &model], arguments].concat())
    };
    scratch.write("more.csv", "subject,relation,object\nrobot vacuum,on,bed\nrobot vacuum,polish,bed\n");
    scratch.write("broken.jpg", &photo(1)[..200]);
    let taught = ["--object", "Robot vacuum", "--manual", "more.csv", "--json", "--explain", "--draw", "drawn"];
    let ran = caption(&[&taught[..], &["broken.jpg", "photos/day 3.jpg"]].concat());
    assert!(
        !ran.success && ran.stderr.contains("broken.jpg: the photo is cut short") && ran.stderr.contains("`polish`"),
        "{}",
        ran.stderr
    );
    let line: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(
        line["file"] == "photos/day 3.jpg"
            && line["caption"].as_str().unwrap().contains("robot vacuum")
            && line["regions"].is_array(),
        "{line}"
    );
    assert!(input::read_text(&scratch.path("drawn/day 3.jpg.svg")).unwrap().contains("named: robot vacuum"));

    assert_eq!(caption(&["photos"]).ok().stdout.lines().count(), 12);
    assert!(caption(&["--explain", "photos/day 3.jpg"]).ok().stdout.contains("\n  template    a "));
    let warning = caption(&["--manual", "more.csv", "photos"]).ok().stderr;
    assert!(warning.contains("2 of your 2 triplets") && warning.contains("[\"robot vacuum\"]"), "{warning}");

    a_matcher_is_stored_by_export_and_done_without_if_it_is_gone(&scratch, &model);

    let mut setup = LoadOptions {
        device: Device::Cpu,
        extractor: Some(format!("{FIXTURES}/tiny-owlvit")),
        ..LoadOptions::default()
    };
    setup.objects.push("Robot vacuum".into());
    setup.manual = Some(scratch.path("more.csv"));
    let captioner = Captioner::load(&ModelSource::Path(scratch.out("")), &setup).unwrap();
    let mut options = captioner.options();
    options.decode.threshold = Threshold::Fixed(0.0);
    let photos = [2, 3].map(|number| Photo::decode(&photo(number)).unwrap());
    assert_eq!(captioner.caption(&photos, &options).unwrap()[1].captioned.caption, line["caption"]);
    assert!(captioner.caption(&[], &options).unwrap().is_empty());
    let narrow = captioner.caption_regions(&[ImageFeatures::default()], &options);
    assert!(matches!(narrow, Err(CaptionError::Image(_))));
    options.decode.beam = 0;
    assert!(captioner.caption(&photos, &options).unwrap_err().to_string().contains("decode.beam"));
}

fn a_matcher_is_stored_by_export_and_done_without_if_it_is_gone(scratch: &Scratch, set: &str) {
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        scratch.write(&format!("my siglip/{file}"), std::fs::read(format!("{FIXTURES}/tiny-siglip/{file}")).unwrap());
    }
    let caption = |run: &str, more: &[&str]| {
        scratch.run("mcnoc", &[&["caption", "photos", "--json", "--run", run, "--set", set], more].concat())
    };
    scratch.run("mcnoc", &["export", "my out", "plain"]).ok();
    scratch.run("mcnoc", &["export", "plain", "matched", "--matcher", "my siglip"]).ok();
    let without_model = |ran: &Ran| {
        Vec::from_iter(ran.stdout.lines().map(|line| line.split(r#","model":"#).next().unwrap().to_owned()))
    };
    let plain = without_model(&caption("plain", &[]).ok());
    std::fs::remove_dir_all(scratch.path("cache/vectors")).unwrap();
    let stored = caption("matched", &[]).ok();
    assert!(without_model(&stored) != plain && !stored.stderr.contains("new names"), "{}", stored.stderr);
    let named = caption("plain", &["--matcher", "my siglip"]).ok();
    assert!(without_model(&named) != plain && named.stderr.contains("new names"), "{}", named.stderr);
    assert!(!caption("plain", &["--matcher", "my siglip"]).ok().stderr.contains("new names"));
    assert_eq!(without_model(&caption("matched", &["--matcher", "none"]).ok()), plain);
    assert!(caption("matched", &["--object", "robot vacuum"]).ok().stdout.contains("robot vacuum"));

    std::fs::remove_dir_all(scratch.path("my siglip")).unwrap();
    caption("matched", &["--matcher", "my siglip"]).fails_with(&["--matcher", "tokenizer.json"]);
}

#[test]
fn extraction_skips_broken_photos_resumes_and_divides() {
    let scratch = Scratch::default();
    let mut files = Vec::from_iter((0..17).map(|n| (format!("trip/café {n}.JPG"), photo(n))));
    files.extend([
        ("trip/7.png".to_owned(), photo(0)),
        ("trip/bad.jpg".to_owned(), b"no photo".to_vec()),
        ("trip/notes.txt".to_owned(), Vec::new()),
    ]);
    files.iter().for_each(|(name, bytes)| scratch.write(name, bytes));
    scratch.write("trip.zip", zipped(files));
    scratch.write("names.txt", "cat\nHot dog\n");
    let of_features =
        Vec::from_iter(small().split(' ').filter(|text| text.starts_with("features.")).map(str::to_owned));
    let set = of_features.join(" ") + " features.classes=names.txt";
    let extract = |arguments: &[&str]| {
        scratch.run("mcnoc", &[&["features", "extract", "--set", &set], arguments].concat()).ok().stderr
    };

    extract(&["trip", "--output", "my out", "--shard", "1/2"]);
    let log = extract(&["trip", "--output", "my out"]);
    assert!(log.contains("part-00001: up to date") && log.contains("bad.jpg") && log.contains("not a JPEG"), "{log}");
    let images: Vec<ImageFeatures> = scratch.rows("features");
    assert_eq!(
        (images.len(), images[0].image_id, images[1].file_name.as_deref()),
        (18, ImageId(7), Some("café 0.JPG"))
    );

    extract(&["trip.zip", "--output", "from zip"]);
    assert!(scratch.run("mcnoc", &["features", "compare", "from zip", "my out"]).ok().stdout.starts_with("18 images"));
    extract(&["trip", "--output", "other", "--set", &(set.clone() + " features.side=40")]);
    scratch.run("mcnoc", &["features", "compare", "other", "my out"]).fails_with(&["differs"]);

    scratch.write("list.json", r#"{"images": [{"id": 99, "file_name": "café 3.jpg"}]}"#);
    extract(&["list.json", "trip.zip", "--output", "my out"]);
    assert_eq!(
        Vec::from_iter(scratch.rows::<ImageFeatures>("features").iter().map(|image| image.image_id)),
        [ImageId(99)]
    );

    scratch.run("mcnoc", &["features", "vectors", "names.txt", "--output", "v.txt", "--set", &set]).ok();
    assert!(
        input::read_text(&scratch.path("v.txt"))
            .unwrap()
            .lines()
            .map(|line| (line.split(' ').next().unwrap(), line.split(' ').count()))
            .eq([("cat", 13), ("hot_dog", 13)])
    );
}
