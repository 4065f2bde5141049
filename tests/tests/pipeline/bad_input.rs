use mcnoc_schemas::io::input;
use mcnoc_tests::Scratch;

#[test]
fn a_missing_empty_or_malformed_source_stops_the_run_before_any_work() {
    let scratch = Scratch::with_sources();
    let list = input::read_text(&scratch.path("sources/sources.toml")).unwrap();
    let names: Vec<&str> = list.split('"').skip(1).step_by(2).collect();
    assert_eq!(names.len(), 10);
    for name in names {
        let file = format!("sources/{name}");
        let whole = std::fs::read(scratch.path(&file)).unwrap();
        std::fs::remove_file(scratch.path(&file)).unwrap();
        scratch.make("all", "").fails_with(&[name, "does not exist"]);
        for damaged in [&b""[..], b"<html>\n<body>Not Found</body>\n"] {
            scratch.write(&file, damaged);
            scratch.make("all", "").fails_with(&[name]);
        }
        assert!(scratch.outputs().is_empty(), "{name} left output behind");
        scratch.write(&file, whole);
    }
    scratch.make("all", "").ok();
}

#[test]
fn errors_name_the_place() {
    let scratch = Scratch::with_sources();
    scratch.write("sources/split.json", r#"{"train": [1, 2], "val": [3], "test": [2]}"#);
    scratch.make("all", "").fails_with(&["split.json, `test`", "image 2 is also in `train`"]);
    scratch.write("sources/split.json", "{\"train\": [1],\n \"val\": [true]}");
    scratch.make("all", "").fails_with(&["split.json, line 2, column 13", "an image id"]);
    scratch.set_source("coco_caption", "captions.json");
    scratch.make("all", "").fails_with(&["sources.toml, `coco_caption`", "did you mean `coco_captions`"]);
}

#[test]
fn a_mistaken_setting_or_order_is_explained() {
    let scratch = Scratch::default();
    scratch.make("all", "manual.fracton=0.5").fails_with(&["did you mean `manual.fraction`"]);
    scratch.run("mcnoc", &["train"]).fails_with(&["shards/train", "make shards"]);
    scratch.make("all", "dataset.held_out=[zebar]").fails_with(&["dataset.held_out", "did you mean `zebra`"]);
    scratch.make("shards", "").ok();
    scratch.make("manual", "").ok();
    scratch.run("mcnoc", &["train", "--out", "my out", "--device", "cuda:99"]).fails_with(&["--device cpu"]);
    assert!(!scratch.out("run").exists());
}
