use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use mcnoc_tests::server::{Reply, Server};
use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

const CAPTIONS: [(&str, &[&str]); 5] = [
    ("kids sleeping on a couch", &["the children sleep on a sofa", "a dog"]),
    ("a lamp beside the bed", &["the bed is next to a lamp"]),
    ("many t-shirts", &["lots of t shirts", "many hats"]),
    ("", &["a cat"]),
    ("a red hen", &["a red hen"]),
];
const PARAPHRASES: &str = "0.5\nnext to\nbeside\n0.1\nlots of\nmany\n";

fn with_captions() -> Scratch {
    let scratch = Scratch::default();
    let numbered = || CAPTIONS.iter().enumerate();
    let said =
        numbered().flat_map(|(id, (_, all))| all.iter().map(move |text| json!({"image_id": id, "caption": text})));
    scratch.write("references.json", json!({"annotations": Vec::from_iter(said)}).to_string());
    let ours = numbered().map(|(id, (text, _))| json!({"image_id": id.to_string(), "caption": text}));
    scratch.write("ours.json", Value::from_iter(ours).to_string());
    scratch
}

fn score(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.run("mcnoc", &[&["score", "--references", "references.json", "--predictions", "ours.json"], flags].concat())
}

fn scores(scratch: &Scratch, flags: &[&str]) -> Value {
    serde_json::from_str(&score(scratch, &[flags, &["--json"]].concat()).ok().stdout).unwrap()
}

/// A few words, in the layout of METEOR's jar.
fn meteor_jar() -> Vec<u8> {
    let mut jar = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        ("function/english.words", "a\nthe\non\nof\nis\n"),
        ("nonbreaking/english.prefixes", "v\n"),
        ("synonym/english.synsets", "couch\n1\nsofa\n1 2\nkid\n3\nchild\n3\n"),
        ("synonym/english.exceptions", "child\nchildren\n"),
    ] {
        jar.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        jar.write_all(text.as_bytes()).unwrap();
    }
    jar.finish().unwrap().into_inner()
}

/// The expected scores are those of METEOR 1.5 with the same small resources.
#[test]
fn meteor_matches_stems_synonyms_and_paraphrases_and_says_what_it_lacks() {
    let scratch = with_captions();
    let without = scores(&scratch, &[]);
    assert!(without["overall"].get("METEOR").is_none());
    assert!(without["unavailable"]["METEOR"].as_str().unwrap().contains("--meteor-data"));

    scratch.write("meteor/meteor-1.5.jar", meteor_jar());
    score(&scratch, &["--meteor-data", "meteor"]).fails_with(&["meteor", "no paraphrase-en.gz"]);
    scratch.write("meteor/data/paraphrase-en.gz", PARAPHRASES);
    assert_eq!(
        scores(&scratch, &["--meteor-data", "meteor", "--per-image", "each.jsonl"])["overall"]["METEOR"],
        41.7957
    );
    let lines = std::fs::read_to_string(scratch.path("each.jsonl")).unwrap();
    let each = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(
        Vec::from_iter(each.iter().map(|image| &image["METEOR"])),
        [41.0138, 36.9624, 84.3895, 0.0, 100.0].each_ref()
    );
    assert_eq!([&each[3]["SPICE_native"], &each[4]["SPICE_native"]], [0.0, 100.0].each_ref());

    scratch.write("meteor/data/paraphrase-en.gz", "0.5\nnext to\nbeside\n0.1\nlots of\n");
    score(&scratch, &["--meteor-data", "meteor"]).fails_with(&["paraphrase-en.gz, line 4"]);
    scratch.write("meteor/meteor-1.5.jar", "<html>");
    score(&scratch, &["--meteor-data", "meteor"]).fails_with(&["meteor-1.5.jar", "no zip archive"]);
}

#[test]
fn fetched_resources_are_found_without_a_flag() {
    let scratch = with_captions();
    let jar = meteor_jar();
    let servers =
        [jar, PARAPHRASES.into()].map(|bytes| Server::start(move |request| Reply::honest(request, &bytes, "\"v\"")));
    let files = [("meteor-jar", "meteor-1.5.jar"), ("meteor-paraphrases", "paraphrase-en.gz")].iter().zip(&servers);
    let entry = |((name, file), server): (&(_, _), &Server)| {
        format!("[{name}]\nfile = '{file}'\nlicence = ''\nurls = ['{}']\n", server.url("/f"))
    };
    scratch.write("catalogue.toml", String::from_iter(files.map(entry)));
    scratch.run("mcnoc", &["fetch", "--for", "meteor", "--set", "fetch.catalogue=catalogue.toml"]).ok();
    assert_eq!(scores(&scratch, &[])["overall"]["METEOR"], 41.7957);
    assert!(scores(&scratch, &["--no-meteor"])["overall"].get("METEOR").is_none());
}

/// The real jar needs Stanford's models, so a script stands in for Java and for it.
#[test]
fn the_official_spice_is_run_checked_and_stopped_against_a_stand_in() {
    let scratch = with_captions();
    scratch.write("spice.jar", "");
    let run = |version: &str, body: &str| {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = -version ] && {{ echo 'openjdk version \"{version}\"' >&2; exit; }}\n{body}\n"
        );
        scratch.write("java", script);
        std::fs::set_permissions(scratch.path("java"), std::fs::Permissions::from_mode(0o755)).unwrap();
        score(&scratch, &["--spice-jar", "spice.jar", "--java", "./java", "--spice-timeout", "3", "--json"])
    };
    let results =
        Value::from_iter((0..5).rev().map(|id| json!({"image_id": id, "scores": {"All": {"f": id as f64 / 10.0}}})));
    let honest = format!("cp \"$4\" given.json; echo '{results}' > \"$6\"");
    let printed: Value = serde_json::from_str(&run("1.8.0_392", &honest).ok().stdout).unwrap();
    assert_eq!(printed["overall"]["SPICE"], 20.0);
    let given: Value = mcnoc_schemas::io::json::read(&scratch.path("given.json"), "JSON").unwrap();
    assert_eq!(given[4], json!({"image_id": 4, "test": "a red hen", "refs": ["a red hen"]}));

    run("17.0.2", &honest).fails_with(&["Java 17", "--java"]);
    run("11.0.2", "echo no models; exit 1").fails_with(&["spice.jar", "no models"]);
    run("11.0.2", "echo [] > \"$6\"").fails_with(&["unscored"]);
    run("11.0.2", "exec sleep 600").fails_with(&["stopped after 3 s"]);
}

#[test]
fn two_systems_are_compared_in_every_format() {
    let scratch = with_captions();
    let theirs = |ids: std::ops::Range<usize>| {
        Value::from_iter(ids.map(|id| json!({"image_id": id, "caption": "zzz"}))).to_string()
    };
    scratch.write("theirs.json", theirs(0..5));
    let flags = ["--against", "theirs.json", "--bootstrap"];
    let all = scores(&scratch, &flags);
    let rouge = &all["overall"]["ROUGE_L"];
    let paired = &all["against"]["overall"]["ROUGE_L"];
    assert!(paired["other"] == 0.0 && paired["difference"] == *rouge && paired["p"].as_f64().unwrap() < 0.05);
    assert_eq!(paired["interval"], all["intervals"]["overall"]["ROUGE_L"]);
    assert!(all["warnings"][0].as_str().unwrap().contains("CIDEr means little"));
    let shown = format!("{:.1}", rouge.as_f64().unwrap());
    for (format, expected) in [
        ("table", format!("  {shown}  ")),
        ("csv", format!("captions,overall,5,ROUGE_L,{rouge},")),
        ("markdown", format!("| {shown} |")),
        ("latex", format!("& {shown} &")),
    ] {
        let ran = score(&scratch, &[&flags[..], &["--format", format]].concat()).ok();
        assert!(ran.stdout.contains(&expected) && ran.stderr.contains("CIDEr means little"), "{ran:?}");
    }
    scratch.write("theirs.json", theirs(1..5));
    score(&scratch, &flags).fails_with(&["theirs.json", "the images 0"]);
}

#[test]
fn missing_predictions_and_domains_are_named() {
    let scratch = with_captions();
    scratch.write("ours.json", r#"[{"image_id": 0, "caption": "=a"}, {"image_id": 3, "caption": "b"}]"#);
    assert!(score(&scratch, &["--per-image", "each.csv"]).ok().stderr.contains("no prediction for the images 1, 2, 4"));
    assert!(std::fs::read_to_string(scratch.path("each.csv")).unwrap().contains("\n0,'=a,"));
    score(&scratch, &["--complete"]).fails_with(&["ours.json", "1, 2, 4"]);
    score(&scratch, &["--by-domain"]).fails_with(&["references.json, image 0", "`domain`"]);
}

#[test]
fn score_by_itself_agrees_with_evaluate() {
    let scratch = Scratch::with_sources();
    scratch.make("evaluate", "train.steps=60").ok();
    let files = ["--references", "sources/captions.json", "--predictions", "my out/run/predictions-test.json"];
    let objects = ["--classes", "my out/classes.parquet", "--training-captions", "my out/shards/train"];
    let flags =
        ["--instances", "sources/instances.json", "--set", "dataset.held_out=[bus,couch,pizza,zebra]", "--json"];
    let printed = scratch.run("mcnoc", &[&["score"][..], &files, &objects, &flags].concat()).ok().stdout;
    let scores: Value = serde_json::from_str(&printed).unwrap();
    let metrics = scratch.json("run/metrics-test.json");
    assert!(scores["overall"]["CIDEr"].as_f64().unwrap() > 0.0 && scores["objects"]["out-domain"].is_object());
    // Each command has its own remedies.
    let unavailable = |report: &Value| Vec::from_iter(report["unavailable"].as_object().unwrap().keys().cloned());
    assert_eq!(unavailable(&scores), unavailable(&metrics));
    for (key, value) in scores
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| !["warnings", "unavailable", "referenced_images"].contains(&key.as_str()))
    {
        assert_eq!(*value, metrics[key], "{key}");
    }
}

#[test]
fn predictions_that_do_not_fit_the_references_are_refused() {
    let scratch = Scratch::default();
    scratch.write("references.json", r#"{"annotations": [{"image_id": 1, "caption": "a cat"}]}"#);
    for (predictions, expected) in [
        (r#"[{"image_id": 2, "caption": "a dog"}]"#, "no caption for the images 2"),
        (r#"[{"image_id": 1, "caption": "a"}, {"image_id": "1", "caption": "b"}]"#, "more than one caption"),
        (r#"[{"image_id": 1}]"#, "no column is known to hold the captions. Its columns are `image_id`"),
        ("[]", "there are no captions"),
    ] {
        scratch.write("ours.json", predictions);
        let ran = scratch.run("mcnoc", &["score", "--references", "references.json", "--predictions", "ours.json"]);
        ran.fails_with(&["ours.json", expected]);
    }
}

#[test]
fn images_that_go_by_name_are_called_so_in_rows_and_messages() {
    let scratch = Scratch::default();
    scratch.write("references.json", r#"{"elk.jpg": ["an elk"], "owl.jpg": [" "]}"#);
    scratch.write("ours.json", r#"{"elk.jpg": "an elk", "owl.jpg": "an owl"}"#);
    let said = score(&scratch, &["--per-image", "each.csv"]).ok().stderr;
    assert!(said.contains("the references of the images owl.jpg are blank"), "{said}");
    let rows = std::fs::read_to_string(scratch.path("each.csv")).unwrap();
    assert!(rows.lines().next().unwrap().ends_with(",image"), "{rows}");
    assert!(rows.lines().any(|row| row.contains(",an elk,") && row.ends_with(",elk.jpg")), "{rows}");
    scratch.write("theirs.json", r#"{"elk.jpg": "a deer"}"#);
    score(&scratch, &["--against", "theirs.json"]).fails_with(&["theirs.json", "captions the images owl.jpg"]);
}

#[test]
fn several_systems_stand_side_by_side_and_a_plain_table_has_the_best_in_bold() {
    let scratch = with_captions();
    let theirs = |images| Value::from_iter((0..images).map(|id| json!({"image_id": id, "caption": "a hen on a"})));
    scratch.write("theirs.json", theirs(5).to_string());
    let alone = scores(&scratch, &[]);
    let both = scores(&scratch, &["theirs.json", "--per-image", "each.csv"]);
    assert!(both["ours"] == alone && both["theirs"]["faults"]["dangling_end"] == 100.0);
    let each = std::fs::read_to_string(scratch.path("each.csv")).unwrap();
    assert_eq!(
        [",system", ",ours", ",theirs"].map(|end| each.lines().filter(|line| line.ends_with(end)).count()),
        [1, 5, 5]
    );
    assert!(score(&scratch, &["theirs.json", "--format", "csv"]).ok().stdout.contains("\ntheirs,captions,overall,5,"));
    let tables = score(&scratch, &["theirs.json"]).ok().stdout;
    assert!(tables.lines().nth(2).unwrap().starts_with("all images: theirs"), "{tables}");

    let plain =
        score(&scratch, &["theirs.json", "--names", "Ours", "A & B", "--plain", "--format", "latex"]).ok().stdout;
    let rouge = format!("\\textbf{{{:.1}}}", alone["overall"]["ROUGE_L"].as_f64().unwrap());
    assert!(plain.lines().any(|line| line.starts_with("Ours &") && line.contains(&rouge)), "{plain}");
    let faults = plain.lines().rfind(|line| line.starts_with("A \\& B &")).unwrap();
    assert!(faults.contains("& 100.0 &"), "{plain}");

    score(&scratch, &["theirs.json", "--names", "Ours"]).fails_with(&["--names", "2 different names"]);
    scratch.write("fewer.json", theirs(4).to_string());
    score(&scratch, &["fewer.json"]).fails_with(&["fewer.json", "images 4", "same images"]);
}
