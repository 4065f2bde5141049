//! Tables that mean what they say.

use mcnoc_schemas::table::{ManualEntry, SweepResult};
use mcnoc_tests::{Ran, Scratch};
use serde_json::Value;

fn sweep(scratch: &Scratch, file: &str, overrides: &str) -> Ran {
    scratch.write("mine.toml", file);
    Ran::of(&mut scratch.mcnoc(&["sweep", "mine.toml", "-j2"], overrides))
}

fn result(scratch: &Scratch, row: &str, figure: &str) -> SweepResult {
    let results: Vec<SweepResult> = scratch.rows("sweeps/mine/results.parquet");
    results
        .into_iter()
        .find(|result| result.row == row && result.figure == figure)
        .unwrap_or_else(|| panic!("{row} {figure}"))
}

#[test]
fn the_rows_called_mc_noc_have_nothing_of_ours() {
    let scratch = Scratch::default();
    Ran::of(&mut scratch.mcnoc(&["sweep", "table6", "--seeds", "0", "-j2"], "")).ok();
    let settings = |cell: &str, stage: &str| {
        scratch.json(&format!("sweeps/table6/cells/{cell}-seed0/manifests/{stage}.json"))["settings"].clone()
    };
    let [train, evaluate] = ["train", "evaluate-test"].map(|stage| settings("position-and-context-mc-noc", stage));
    assert!(train["model"]["copy_share"] == 0.0 && train["model"]["tags"] == false);
    assert!(train["objects"].as_object().unwrap().values().all(|is_on| is_on == false));
    assert!(evaluate["decode"]["samples"] == 0 && evaluate["decode"]["method"] == "reconstruct");

    let mut replace = settings("position-and-replacement", "evaluate-test");
    replace["decode"]["method"] = "reconstruct".into();
    assert!(replace == evaluate && settings("position-and-replacement", "train") == train);
}

#[test]
fn a_method_that_the_model_cannot_do_is_an_error_and_one_that_nobody_named_is_recorded() {
    let scratch = Scratch::default();
    sweep(&scratch, "set = 'model.copy_share=0 decode.method=copy'", "").fails_with(&["model.copy_share above 0"]);
    assert!(!scratch.out("").exists());
    scratch.make("all", "model.copy_share=0 decode.method=copy").fails_with(&["without the copy mechanism"]);
    scratch.make("all", "model.masked_classes=0 decode.method=reconstruct").fails_with(&["position attention"]);
    assert!(scratch.make("all", "model.copy_share=0").ok().stderr.contains("decode.method is \"constrained\""));
    assert!(scratch.text("report.html").contains("<td>decode.method</td><td>&quot;constrained&quot;</td>"));
}

#[test]
fn held_out_classes_are_sighted_like_any_other() {
    let scratch = Scratch::with_sources();
    let mut captions: Value = mcnoc_schemas::io::json::read(&scratch.path("sources/captions.json"), "").unwrap();
    // The training images keep their zebras, and no caption names one.
    for annotation in captions["annotations"].as_array_mut().unwrap() {
        if annotation["image_id"].as_i64().unwrap() <= 150 {
            annotation["caption"] = annotation["caption"].as_str().unwrap().replace("zebra", "thing").into();
        }
    }
    scratch.write("sources/captions.json", captions.to_string());
    let best_zebra = |common_share: &str| {
        let settings = "objects.learn_mentions=false reason.objects=unseen reason.most_objects=4 decode.threshold=0";
        scratch.make("all", &format!("{settings} reason.common_share={common_share}")).ok();
        let text = scratch.text("run/explanations-test.jsonl");
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let objects = lines
            .flat_map(|line| ["objects", "turned_down"].map(|key| line[key].as_array().cloned().unwrap()).concat());
        objects
            .filter(|object| object["name"] == "zebra")
            .map(|zebra| zebra["score"].as_f64().unwrap())
            .fold(0.0, f64::max)
    };
    let [lenient, strict] = ["1", "0.01"].map(best_zebra);
    assert!(lenient > 0.0 && strict < lenient / 2.0, "{lenient} and {strict}");
}

#[test]
fn intervals_cover_seeds_and_the_bare_detector_is_a_row() {
    let scratch = Scratch::default();
    let file =
        "seeds = [0, 1]\ncolumns = [['Regions', 'regions.all.after_reasoning'], ['CIDEr', 'captions.overall.CIDEr']]";
    assert!(sweep(&scratch, file, "train.steps=30").ok().stdout.contains("| Bare detector |"));
    let cider = result(&scratch, "default", "captions.overall.CIDEr");
    // Student's t of one degree of freedom is 12.7, times half the gap between two seeds.
    let gap = (cider.values[0] - cider.values[1]).abs();
    assert!(gap > 0.5 && cider.high.unwrap() - cider.low.unwrap() > 11.0 * gap, "{cider:?}");

    let metrics = scratch.json("sweeps/mine/cells/default-seed0/run/metrics-test.json");
    let detector = result(&scratch, "Bare detector", "regions.all.after_reasoning");
    assert!((metrics["region_accuracy"]["all"]["detector"].as_f64().unwrap() - detector.mean).abs() < 1e-3);
    assert!(detector.difference.is_some() && scratch.text("sweeps/mine/results.tex").contains("Bare detector & 2 &"));

    // Each figure of a run has the name that a column takes.
    let figures = metrics["figures"].as_object().unwrap();
    assert_eq!(figures["captions.overall.CIDEr"], cider.values[0]);
    scratch.write("all.toml", format!("columns = {:?}", Vec::from_iter(figures.keys())));
    Ran::of(&mut scratch.mcnoc(&["sweep", "all.toml", "--dry-run"], "")).ok();
}

#[test]
fn a_mistyped_column_shows_before_any_work() {
    let scratch = Scratch::default();
    let ran = sweep(&scratch, "columns = [['CIDEr', 'captions.novel.cider']]", "");
    ran.fails_with(&["mine.toml, `columns`", "`captions.novel.CIDEr`"]);
    assert!(!scratch.out("").exists());
}

#[test]
fn a_manual_has_the_size_that_is_asked_for_and_its_coverage_is_counted() {
    let scratch = Scratch::default();
    scratch.make("manual", "sample.objects=12 sample.triplets=15").ok();
    let kept = &scratch.json("manifests/manual.json")["counts"]["kept"];
    assert!(kept["objects"] == 12 && kept["triplets"] == 15, "{kept}");
    scratch.make("manual", "sample.triplets=8475").fails_with(&["sample.triplets", "ask for 1 to"]);

    let scratch = Scratch::default();
    sweep(&scratch, "manual_only = true\nseeds = [0, 1, 2, 3]\nset = 'manual.fraction=0.5'", "").ok();
    let covered = |seed: usize| {
        let manual: Vec<ManualEntry> = scratch.rows(&format!("sweeps/mine/cells/default-seed{seed}/manual.parquet"));
        let has = |name: &&str| manual.iter().any(|entry| entry.subject == *name || entry.object == *name);
        ["bus", "couch", "pizza", "zebra"].into_iter().filter(has).count() as f64
    };
    let found = result(&scratch, "default", "manual.covered.held_out").values;
    assert!(found == [0, 1, 2, 3].map(covered) && found.iter().any(|&count| count != found[0]), "{found:?}");
}

#[test]
fn a_curve_weakens_the_detector_and_compares_rows_at_each_point() {
    for (key, strong) in [("detector.noise", "40.0"), ("detector.name_blur", "1.0")] {
        let scratch = Scratch::default();
        let rows = "rows = [{ name = 'empty', set = 'manual.control=empty' }, { name = '<true>' }]";
        let file = format!(
            "curve = '{key}'\ncolumns = ['regions.held_out.after_reasoning']\n{rows}\ngrid.{key} = [0.0, {strong}]"
        );
        sweep(&scratch, &file, "decode.samples=0 decode.threshold=0.5").ok();
        let at = |row: &str, value: &str| {
            result(&scratch, &format!("{row} {key}={value}"), "regions.held_out.after_reasoning")
        };
        assert!(
            at("Bare detector", strong).mean < at("Bare detector", "0.0").mean - 20.0,
            "{}",
            scratch.text("sweeps/mine/results.md")
        );
        let gain = at("<true>", strong).mean - at("empty", strong).mean;
        assert!(
            at("empty", strong).difference.is_none() && (at("<true>", strong).difference.unwrap() - gain).abs() < 1e-3
        );

        // The gains lack the first row, and the second keeps its colour.
        let chart =
            |name: &str| scratch.text(&format!("sweeps/mine/curves/regions.held_out.after_reasoning{name}.svg"));
        assert!(["", "-gain"].iter().all(|name| chart(name).contains("\"#e69f00\">●</tspan> &lt;true&gt;")));
    }
}

#[test]
fn val_is_scored_at_thresholds_that_its_other_images_chose() {
    let scratch = Scratch::default();
    let settings = "demo.val_images=100 decode.samples=0 decode.method=constrained objects.learn_mentions=false";
    scratch.make("train", settings).ok();
    Ran::of(&mut scratch.mcnoc(&["evaluate", "--split", "val"], settings)).ok();
    let metrics = scratch.json("run/metrics-val.json");
    let folds =
        Vec::from_iter(metrics["fold_thresholds"].as_array().unwrap().iter().map(|fold| fold.as_f64().unwrap()));
    assert!(folds.len() == 5 && folds.iter().any(|&fold| fold != folds[0]), "{folds:?}");
    for line in scratch.text("run/explanations-val.jsonl").lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let rank = mcnoc_schemas::seeded_rank(0, &line["image_id"].to_string());
        let threshold = folds[usize::from_str_radix(&rank[..6], 16).unwrap() % 5];
        assert_eq!(
            line["object"]["score"].as_f64().or(line["turned_down"][0]["score"].as_f64()).unwrap() >= threshold,
            !line["position"].is_null(),
            "{line}"
        );
    }
}

#[test]
fn the_papers_preset_says_how_it_departs() {
    let small = "preset=paper model.embedding=8 model.hidden=8 model.attention=8 model.projection=8";
    let said = Scratch::default().make("all", small).ok().stderr;
    assert!(said.contains("It still departs from the paper") && said.contains("- W of Eq. 2"), "{said}");
}
