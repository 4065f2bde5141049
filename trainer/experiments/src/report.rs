//! The `report` stage: what a run made, for a person to read.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use mcnoc_metrics::{Format, Table};
use mcnoc_model::Captioned;
use mcnoc_runner::{Inputs, Run, Stage};
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Result, Split};
use mcnoc_train::{Metrics, require_current_scores};

use crate::page::{Page, Provenance, SYNTHETIC, TEMPLATES, losses, reliability_chart};

const CAPTIONS_SHOWN: usize = 4;
const WITHOUT_A_MODEL: &str = "This run has a manual and no model, so it has no scores. `make` trains and scores one.";

/// Brings the `report.html` of a run up to date. It fails if the scores are not those of the run's model.
pub fn write_report(run: &Run, split: Split) -> anyhow::Result<()> {
    require_current_scores(run, split)?;
    let run = &run.as_built(&Inputs::of("report").on(split))?;
    let out = &run.out;
    let provenance = Provenance::read(run)?;
    let mut stage =
        Stage::new(out.root(), "report", 1).built_in("page", TEMPLATES.concat()).setting("provenance", &provenance);
    for name in [&Layout::metrics(split), &Layout::explanations(split), Layout::LOSSES, Layout::MANUAL] {
        stage = stage.input(name, &out.existing(name, "evaluate")?);
    }
    stage.output(Layout::REPORT).run(|staging, counts| {
        let Metrics { synthetic, report, region_accuracy, reliability, .. } =
            json::read(&out.path(&Layout::metrics(split)), "a metrics file")?;
        let tables = report.tables().into_iter().chain(region_accuracy.table());
        let page = Page {
            title: format!("The run in {}, on {split}", out.root().display()),
            tables: tables.map(|Table { rows, .. }| (String::new(), rows)).collect(),
            notes: if synthetic { vec![SYNTHETIC.to_owned()] } else { report.notes() },
            reliability: Vec::from_iter(reliability_chart(&reliability)),
            losses: losses(&[(0, "", run)])?,
            ..Page::about(run, Some(split))?
        };
        counts.keep("images shown", page.gallery.iter().map(|group| group.pictures.len()).sum());
        page.write(staging)
    })?;
    Ok(())
}

/// Brings the `report.html` of a run without a model up to date, and returns the size of its manual as text.
pub fn write_manual_report(run: &Run) -> anyhow::Result<String> {
    let path = run.out.path(Layout::MANUAL);
    let manual: Vec<ManualEntry> = table::read(&path)?;
    let mut by_source = BTreeMap::<&str, Vec<&ManualEntry>>::new();
    for entry in &manual {
        entry.sources.iter().for_each(|source| by_source.entry(source).or_default().push(entry));
    }
    let size = |(source, entries): (&str, Vec<&ManualEntry>)| {
        let names = HashSet::<_>::from_iter(entries.iter().flat_map(|entry| [&entry.subject, &entry.object]));
        let relations = HashSet::<_>::from_iter(entries.iter().map(|entry| &entry.relation));
        let counts = [entries.len(), names.len(), relations.len()].map(|count| count.to_string());
        [&[source.to_owned()], &counts[..]].concat()
    };
    let header = ["source", "triplets", "objects and places", "relations"].map(String::from).to_vec();
    let sizes = by_source.into_iter().chain([("all", manual.iter().collect())]).map(size);
    let sizes = Table::new([header].into_iter().chain(sizes).collect());

    let stage = Stage::new(run.out.root(), "report", 1)
        .built_in("page", TEMPLATES.concat())
        .setting("provenance", &Provenance::read(run)?)
        .input(Layout::MANUAL, &path);
    stage.output(Layout::REPORT).run(|staging, counts| {
        counts.keep("triplets", manual.len());
        let page = Page {
            title: format!("The manual in {}", run.out.root().display()),
            tables: vec![("The manual's size".to_owned(), sizes.rows.clone())],
            notes: vec![WITHOUT_A_MODEL.to_owned()],
            ..Page::about(run, None)?
        };
        page.write(staging)
    })?;
    Ok(format!("\n{}\n\n{WITHOUT_A_MODEL}\nIts page is {}", sizes.plain(), run.out.path(Layout::REPORT).display()))
}

/// A few captions with the triplets behind them, the scores, and where the outputs are.
pub fn summary(run: &Run, split: Split) -> Result<String> {
    require_current_scores(run, split)?;
    let out = &run.out;
    let metrics: Metrics = json::read(&out.existing(&Layout::metrics(split), "evaluate")?, "a metrics file")?;
    let mut sections = examples(&out.existing(&Layout::explanations(split), "evaluate")?)?;
    if metrics.synthetic {
        sections.push(SYNTHETIC.to_owned());
    } else {
        sections.push(match &metrics.fold_thresholds[..] {
            [] => format!("Scores on {split}, at the threshold {}", metrics.threshold),
            folds => format!("Scores on {split}, at thresholds cross-validated over its folds: {folds:?}"),
        });
        sections.push(metrics.report.render(Format::Table));
        sections.extend(metrics.region_accuracy.table().map(|table| table.plain()));
        sections.extend(metrics.report.notes());
    }
    let outputs = [
        ("manual", Layout::MANUAL.to_owned()),
        ("shards", "shards".to_owned()),
        ("checkpoint", Layout::CHECKPOINT.to_owned()),
        ("captions", Layout::predictions(split)),
        ("reasons", Layout::explanations(split)),
        ("metrics", Layout::metrics(split)),
        ("page", Layout::REPORT.to_owned()),
        ("submission", Layout::SUBMISSION.to_owned()),
    ];
    let line = |(what, name): (&str, String)| format!("\n  {what:<11} {}", out.path(&name).display());
    sections.push(
        "Outputs".to_owned()
            + &String::from_iter(outputs.into_iter().filter(|(_, name)| out.path(name).exists()).map(line)),
    );
    Ok(format!("\n{}", sections.join("\n\n")))
}

/// The first caption that names each of a few novel objects, right or wrong.
fn examples(path: &Path) -> Result<Vec<String>> {
    let mut shown = Vec::new();
    let mut objects = HashSet::new();
    for stored in json::read_lines::<Captioned>(path, "an explanation")? {
        let Captioned { image_id, caption, template, object, .. } = stored.migrated();
        let Some(object) = object.filter(|object| objects.insert(object.name.clone())) else {
            continue;
        };
        let mut text = format!("Image {image_id}: {caption}\n  template    {template}");
        text += &format!("\n  object      {}, score {:.2}", object.name, object.score);
        for support in object.triplets {
            text += &format!("\n  triplet     ⟨{}⟩ {:+.2}", support.triplet.join(", "), support.weight);
        }
        shown.push(text);
        if shown.len() == CAPTIONS_SHOWN {
            break;
        }
    }
    if shown.is_empty() {
        shown.push("No caption names a novel object.".to_owned());
    }
    Ok(shown)
}
