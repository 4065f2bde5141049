//! Finished runs side by side: the settings that differ, paired differences, and the captions that changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use mcnoc_metrics::{Format, Table};
use mcnoc_runner::{Inputs, Manifest, Run, RunArgs, STAGES};
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::SweepResult;
use mcnoc_schemas::table::coco::Caption;
use mcnoc_schemas::{Error, ImageId, Layout, Result, Split};
use mcnoc_train::{default_splits, require_current_scores};
use serde_json::json;

use crate::figures::{self, BARE_DETECTOR, DEFAULT_COLUMNS, Figures, Seeds, heading, summarise};
use crate::page::SYNTHETIC;

const METHOD: &str = "Parentheses hold 95% intervals from 1,000 resamples of the images, and differences are paired by \
    image. A run is one seed, so a claim about a method needs a sweep with several.";

/// What [`compare`] found.
pub struct RunComparison {
    /// The split that was scored.
    pub split: Split,
    /// Each run's folder, as it was named.
    pub runs: Vec<String>,
    /// Each setting in which the runs' outputs differ, and each input that does, with its value in each run.
    pub settings: BTreeMap<String, Vec<String>>,
    /// Every figure of every run, with its difference from the first run's.
    pub results: Vec<SweepResult>,
    /// The images whose captions differ, in order of id.
    pub changed: Vec<ChangedCaption>,
    images: usize,
    is_synthetic: bool,
}

/// An image that the runs caption differently.
#[derive(Clone, Debug, serde::Serialize)]
pub struct ChangedCaption {
    /// Which one.
    pub image_id: ImageId,
    /// The caption of each run.
    pub captions: Vec<String>,
}

/// Compares each of the output folders `outs` with the first, on `split` or else on the one that the first is scored on.
pub fn compare(outs: &[PathBuf], split: Option<Split>) -> Result<RunComparison> {
    let [first, ..] = outs else { return Err(Error::setting("RUN", "none is named", "name two output folders")) };
    let split = split.map_or_else(|| open(first, Split::Test).map(|run| default_splits(&run)[0]), Ok)?;
    let runs = outs.iter().map(|out| open(out, split)).collect::<Result<Vec<_>>>()?;
    let mut names = Vec::<String>::new();
    let mut figures = Vec::<Seeds>::new();
    let mut captions = Vec::<HashMap<ImageId, String>>::new();
    for (out, run) in outs.iter().zip(&runs) {
        require_current_scores(run, split)?;
        let scored = Figures::read(run, Some(split), None)?;
        if figures.first().is_some_and(|first| !first[&0].has_same_images(&scored)) {
            let problem = format!("its {split} images are not those of {}, or have other references", first.display());
            return Err(Error::input(out, problem, "compare runs of one data set"));
        }
        if names.contains(&out.display().to_string()) {
            return Err(Error::input(out, "it is named twice", "name each run once"));
        }
        names.push(out.display().to_string());
        figures.push(Seeds::from([(0, scored)]));
        let predictions: Vec<Caption> = json::read(&run.out.path(&Layout::predictions(split)), "a predictions file")?;
        captions.push(predictions.into_iter().map(|prediction| (prediction.image_id, prediction.caption)).collect());
    }
    let baseline = &figures[0];
    let mut results = Vec::new();
    for (index, (name, run_figures)) in names.iter().zip(&figures).enumerate() {
        let seeds = vec![runs[index].config.train.seed];
        let summary = summarise(name, run_figures, (index > 0).then_some(baseline));
        results.extend(summary.into_iter().map(|result| SweepResult { seeds: seeds.clone(), ..result }));
    }
    if let Some(detector) = baseline[&0].of_bare_detector() {
        results.extend(summarise(BARE_DETECTOR, &Seeds::from([(0, detector)]), Some(baseline)));
    }
    let images = &baseline[&0].images;
    let of_image = |&image_id: &ImageId| ChangedCaption {
        image_id,
        captions: captions.iter().map(|by_image| by_image[&image_id].clone()).collect(),
    };
    Ok(RunComparison {
        split,
        runs: names,
        settings: differing_settings(&runs, split),
        results,
        changed: images.iter().map(of_image).filter(|image| differ(&image.captions)).collect(),
        images: images.len(),
        is_synthetic: runs.iter().any(|run| run.config.dataset.synthetic),
    })
}

/// With the settings that its outputs were built with.
fn open(out: &Path, split: Split) -> Result<Run> {
    if !out.join(Layout::MANIFESTS).is_dir() {
        return Err(Error::input(out, "this is no run", "name an output folder, or a cell of a sweep"));
    }
    let arguments = RunArgs { out: Some(out.to_owned()), ..RunArgs::default() };
    arguments.resolve()?.as_built(&Inputs::of("report").on(split))
}

fn differ(values: &[String]) -> bool {
    values.iter().any(|value| *value != values[0])
}

/// The settings that can change an output, and the hashes of the sources, the manual's edits and any substitute manual.
fn differing_settings(runs: &[Run], split: Split) -> BTreeMap<String, Vec<String>> {
    let mut by_run = Vec::new();
    for run in runs {
        let mut values = BTreeMap::new();
        let settings = run.config.values().into_iter().filter(|(key, _)| STAGES.iter().any(|stage| stage.reads(key)));
        values.extend(settings.map(|(key, value)| (key, value.to_string())));
        // These say where files lie and how they are fetched, and the hashes say what they hold.
        values.retain(|key, _| !key.starts_with("fetch.") && key != "manual.edits");
        for (stage, only) in
            [("fetch", None), ("manual", Some("edits")), (&*format!("evaluate-{split}"), Some("manual"))]
        {
            let inputs = Manifest::read(&run.out.manifest(stage)).map(|manifest| manifest.inputs).unwrap_or_default();
            let inputs = inputs.into_iter().filter(|(role, _)| only.is_none_or(|only| role == only));
            values.extend(inputs.map(|(role, hash)| (format!("input {role}"), format!("{hash:.12}"))));
        }
        by_run.push(values);
    }
    let keys = BTreeSet::from_iter(by_run.iter().flat_map(BTreeMap::keys));
    let of_key = |key: &String| {
        (
            key.clone(),
            Vec::from_iter(by_run.iter().map(|run_settings| run_settings.get(key).cloned().unwrap_or_default())),
        )
    };
    keys.into_iter().map(of_key).filter(|(_, values)| differ(values)).collect()
}

impl RunComparison {
    /// JSON has everything, and CSV every figure. The other formats have the main figures and up to `captions` of the
    /// changed ones, spread evenly over them.
    pub fn render(&self, format: Format, captions: usize) -> String {
        let write = match format.table_writer() {
            Some(write) => write,
            None if format == Format::Csv => return figures::csv(&self.results).trim_end().to_owned(),
            None => return serde_json::to_string_pretty(&self.json()).unwrap_or_default(),
        };
        let text = |line: &str| if format == Format::Latex { format!("% {line}") } else { line.to_owned() };
        let mut sections = Vec::new();
        for (title, table) in self.tables(captions) {
            sections.push(text(&title));
            sections.extend(Some(&table).filter(|table| table.rows.len() > 1).map(write));
        }
        sections.push(text(METHOD));
        sections.extend(self.is_synthetic.then(|| text(SYNTHETIC)));
        sections.join("\n\n")
    }

    fn tables(&self, captions: usize) -> Vec<(String, Table)> {
        let is_measured = |figure: &&str| self.results.iter().any(|result| result.figure == *figure);
        let columns =
            DEFAULT_COLUMNS.into_iter().filter(is_measured).map(|figure| [heading(figure), figure.to_owned()]);
        let columns = Vec::from_iter(columns);
        let detector = self.results.iter().any(|result| result.row == BARE_DETECTOR).then_some(BARE_DETECTOR);
        let rows = Vec::from_iter(self.runs.iter().map(String::as_str).chain(detector));
        let without_seeds = |mut table: Table| {
            table.rows.iter_mut().for_each(|row| drop(row.remove(1)));
            table
        };
        let by_run = |corner: &str, lines: Vec<(String, &Vec<String>)>| {
            let lines = [(corner.to_owned(), &self.runs)].into_iter().chain(lines);
            Table::new(lines.map(|(label, cells)| [&[label], &cells[..]].concat()).collect())
        };
        let settings = by_run("setting", self.settings.iter().map(|(key, values)| (key.clone(), values)).collect());
        let shown = captions.min(self.changed.len());
        let shown = (0..shown).map(|index| &self.changed[index * self.changed.len() / shown]);
        let changed = by_run("image", shown.map(|change| (change.image_id.to_string(), &change.captions)).collect());

        let title = if self.settings.is_empty() { "No setting differs" } else { "Settings that differ" };
        let mut tables = vec![(title.to_owned(), settings)];
        tables.push((
            format!("Scores on {}", self.split),
            without_seeds(figures::scores(&self.results, &rows, &columns)),
        ));
        let differences = figures::differences(&self.results, &rows, &columns).map(without_seeds);
        tables.extend(differences.map(|table| ("Differences from the first run".to_owned(), table)));
        tables.push((format!("{} of {} captions changed", self.changed.len(), self.images), changed));
        tables
    }

    fn json(&self) -> serde_json::Value {
        let figure = |result: &SweepResult| {
            json!({
                "run": result.row, "figure": result.figure, "score": result.mean, "low": result.low, "high": result.high,
                "difference": result.difference, "difference_low": result.difference_low,
                "difference_high": result.difference_high, "p": result.p,
            })
        };
        json!({
            "split": self.split, "runs": self.runs, "images": self.images, "synthetic": self.is_synthetic,
            "settings": self.settings, "figures": Vec::from_iter(self.results.iter().map(figure)), "changed": self.changed,
        })
    }
}
