//! The `evaluate` stage: from a checkpoint and a split to captions and scores.

use std::path::{Path, PathBuf};

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_metrics::{Item, MeteorData, Objects, Report, Scorer};
use mcnoc_model::{Captioning, Device, Job, Knowledge};
use mcnoc_schemas::coco::Caption;
use mcnoc_schemas::config::DatasetKind;
use mcnoc_schemas::table::Annotations;
use mcnoc_schemas::{Counts, Layout, Role, Run, Split, Stage, output};
use serde::{Deserialize, Serialize};

use crate::calibrate;
use crate::progress::Progress;
use crate::regions::{RegionAccuracy, RegionCounts};
use crate::shards::Shards;
use crate::trained::Trained;

/// The layout of `run/metrics-SPLIT.json`: the keys of `mcnoc score --json`, and three more.
#[derive(Deserialize, Serialize)]
pub(crate) struct Metrics {
    /// Whether the data is the demo's, whose scores are not results.
    pub(crate) synthetic: bool,
    pub(crate) threshold: f64,
    #[serde(flatten)]
    pub(crate) report: Report,
    pub(crate) region_accuracy: RegionAccuracy,
}

/// The splits that a run ends by captioning. The first is the one that it is scored on.
pub fn default_splits(run: &Run) -> &'static [Split] {
    match (run.config.dataset.kind, run.config.dataset.test) {
        (DatasetKind::Split, _) => &[Split::Test],
        (DatasetKind::Nocaps, false) => &[Split::Val],
        (DatasetKind::Nocaps, true) => &[Split::Val, Split::Test],
    }
}

/// The references of nocaps test are private, so its captions go to a scoring server.
fn is_submitted(run: &Run, split: Split) -> bool {
    run.config.dataset.kind == DatasetKind::Nocaps && split == Split::Test
}

/// What to evaluate in place of the run's own model.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Substitutes {
    /// Another run's checkpoint, in place of this one's
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Another manual, as CSV, TSV or Parquet, in place of the one that the model was trained with
    #[arg(long, value_name = "FILE")]
    pub manual: Option<PathBuf>,
}

/// Writes the predictions, metrics and explanations of `split` into `run/`.
pub fn run(run: &Run, split: Split, substitutes: &Substitutes, device: Device) -> Result<()> {
    let checkpoint =
        substitutes.checkpoint.clone().map_or_else(|| run.out.existing(Layout::CHECKPOINT, "train"), Ok)?;
    let trained = &Trained { checkpoint, manual: substitutes.manual.clone() };
    let threshold = calibrate::threshold(run, trained, device)?;
    let meteor = if run.config.dataset.synthetic { None } else { MeteorData::locate(None)? };
    let mut stage = trained
        .read_by(Stage::new(run.out.root(), &format!("evaluate-{split}"), 4))
        .input("shards", &Shards::folder(&run.out, split)?)
        .setting("reason", &run.config.reason)
        .setting("decode", &run.config.decode)
        .setting("threshold", &threshold)
        .output(&Layout::predictions(split))
        .output(&if is_submitted(run, split) { Layout::SUBMISSION.to_owned() } else { Layout::metrics(split) })
        .output(&Layout::regions(split))
        .output(&Layout::explanations(split));
    if let Some(MeteorData { jar, paraphrases }) = &meteor {
        stage = stage.input(Role::MeteorJar, jar).input(Role::MeteorParaphrases, paraphrases);
    }
    stage.run(|staging, counts| device.run(Evaluate { run, trained, split, threshold, meteor, staging, counts })?)?;
    Ok(())
}

pub(crate) fn item(prediction: &str, Annotations { captions, domain, objects, .. }: Annotations) -> Item {
    Item { prediction: prediction.to_owned(), references: captions, domain, objects }
}

pub(crate) fn scorer(knowledge: &Knowledge, meteor: Option<MeteorData>) -> Scorer {
    let training_mentions = Some(knowledge.facts.survey.mentions.clone());
    let objects = Some(Objects { classes: knowledge.classes.clone(), training_mentions });
    Scorer { held_out: knowledge.config.dataset.scored_forms(), by_domain: true, meteor, objects, ..Scorer::default() }
}

struct Evaluate<'a> {
    run: &'a Run,
    trained: &'a Trained,
    split: Split,
    threshold: f64,
    meteor: Option<MeteorData>,
    staging: &'a Path,
    counts: &'a mut Counts,
}

impl Job for Evaluate<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let Self { run: run @ Run { out, config, .. }, trained, split, threshold, meteor, staging, counts } = self;
        let (knowledge, model) = trained.load::<B::InnerBackend>(device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let shards = Shards::open(out, split)?;
        let progress = Progress::new("evaluate", shards.images());

        let mut captions = Vec::new();
        let mut regions = Vec::new();
        shards.for_each_batch(&knowledge, config.decode.batch_images, |examples| {
            let images: Vec<_> = examples.iter().map(|example| &example.image).collect();
            for (example, (captioned, reasoned)) in examples.iter().zip(captioning.caption(&images, threshold as f32)) {
                regions.push(RegionCounts::new(&knowledge, example, &reasoned));
                captions.push((captioned, example.annotations.clone()));
            }
            progress.advance(examples.len(), format!("{split} images"));
        })?;
        regions.sort_by_key(|counts: &RegionCounts| counts.image_id);
        output::write_json_lines(&staging.join(Layout::regions(split)), &regions)?;
        captions.sort_by_key(|(captioned, _)| captioned.image_id);

        let (captions, annotations): (Vec<_>, Vec<_>) = captions.into_iter().unzip();
        let results = Vec::from_iter(
            captions.iter().map(|ours| Caption { image_id: ours.image_id, caption: ours.caption.clone() }),
        );
        if is_submitted(run, split) {
            output::write_json(&staging.join(Layout::SUBMISSION), &results)?;
        } else {
            let items = Vec::from_iter(results.iter().zip(annotations).map(|(ours, said)| item(&ours.caption, said)));
            let dataset = &knowledge.config.dataset;
            let scorer = scorer(&knowledge, meteor);
            let report = Report::new(scorer.measure(&items)?.scores(), &scorer);
            let metrics = Metrics {
                synthetic: dataset.synthetic,
                threshold,
                report,
                region_accuracy: RegionAccuracy::new(&regions),
            };
            output::write_json(&staging.join(Layout::metrics(split)), &metrics)?;
        }
        counts.keep("images", captions.len());
        counts.keep("novel objects named", captions.iter().filter(|ours| ours.position.is_some()).count());
        output::write_json(&staging.join(Layout::predictions(split)), &results)?;
        Ok(output::write_json_lines(&staging.join(Layout::explanations(split)), captions)?)
    }
}
