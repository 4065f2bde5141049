//! The `evaluate` stage: from a checkpoint and a split to captions and scores.

mod calibrate;
mod regions;
mod scoring;
mod subject;

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_compute::Device;
use mcnoc_metrics::{MeteorData, Report};
use mcnoc_model::Decoder;
use mcnoc_schemas::config::DatasetKind;
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::coco::Caption;
use mcnoc_schemas::{Counts, Layout, Role, Run, Split, Stage};
use serde::{Deserialize, Serialize};

pub use regions::RegionAccuracy;
use regions::RegionCounts;
pub use scoring::statistics;
use scoring::{item, meteor_data, scorer};
use subject::Subject;

use crate::progress::Progress;
use crate::shards::Shards;

/// The layout of `run/metrics-SPLIT.json`: the keys of `mcnoc score --json`, and three more.
#[derive(Deserialize, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Whether the data is the demo's, whose scores are not results.
    pub synthetic: bool,
    /// The score that a novel object needed.
    pub threshold: f64,
    /// The captions' scores.
    #[serde(flatten)]
    pub report: Report,
    /// The CRF's.
    pub region_accuracy: RegionAccuracy,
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

/// What to evaluate, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The images to caption.
    pub split: Split,
    /// Where to compute.
    pub device: Device,
    /// Another run's checkpoint, in place of this one's.
    pub checkpoint: Option<PathBuf>,
    /// Another manual, as CSV, TSV or Parquet, in place of the one that the model was trained with.
    pub manual: Option<PathBuf>,
}

impl Evaluation {
    /// Of the run's own model.
    pub fn new(split: Split, device: Device) -> Self {
        Self { split, device, checkpoint: None, manual: None }
    }
}

/// Chooses the threshold on val, and writes the predictions, metrics and explanations of a split into `run/`.
pub fn evaluate(run: &Run, evaluation: Evaluation) -> Result<()> {
    let Evaluation { split, device, checkpoint, manual } = evaluation;
    let checkpoint = checkpoint.map_or_else(|| run.out.existing(Layout::CHECKPOINT, "train"), Ok)?;
    let subject = Subject { checkpoint, manual, device, fetch: run.config.fetch.clone() };
    let threshold = calibrate::threshold(run, &subject)?;
    let meteor = meteor_data(run)?;
    let mut stage = subject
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
    stage.run(|staging, counts| caption_split(run, split, &subject.load()?, threshold, meteor, staging, counts))?;
    Ok(())
}

fn caption_split(
    run: &Run,
    split: Split,
    decoder: &Decoder,
    threshold: f64,
    meteor: Option<MeteorData>,
    staging: &Path,
    counts: &mut Counts,
) -> Result<()> {
    let Run { out, config, .. } = run;
    let spec = decoder.spec();
    let shards = Shards::open(out, split)?;
    let progress = Progress::new("evaluate", shards.images());

    let mut captions = Vec::new();
    let mut regions = Vec::new();
    shards.for_each_batch(spec, config.decode.batch_images, |examples| {
        let images: Vec<_> = examples.iter().map(|example| &example.image).collect();
        for (example, (captioned, reasoned)) in
            examples.iter().zip(decoder.caption(&images, &config.reason, &config.decode, threshold as f32)?)
        {
            regions.push(RegionCounts::new(spec, example, &reasoned));
            captions.push((captioned, example.annotations.clone()));
        }
        progress.advance(examples.len(), format!("{split} images"));
        Ok(())
    })?;
    regions.sort_by_key(|counts: &RegionCounts| counts.image_id);
    output::write_json_lines(&staging.join(Layout::regions(split)), &regions)?;
    captions.sort_by_key(|(captioned, _)| captioned.image_id);

    let (captions, annotations): (Vec<_>, Vec<_>) = captions.into_iter().unzip();
    let results =
        Vec::from_iter(captions.iter().map(|ours| Caption { image_id: ours.image_id, caption: ours.caption.clone() }));
    if is_submitted(run, split) {
        output::write_json(&staging.join(Layout::SUBMISSION), &results)?;
    } else {
        let items = Vec::from_iter(results.iter().zip(annotations).map(|(ours, said)| item(&ours.caption, said)));
        let scorer = scorer(spec, meteor);
        let mut report = Report::new(scorer.measure(&items)?.scores(), &scorer);
        if let Some(name) = spec.architecture().language_model()
            && !spec.architecture().has_random_weights()
            && !spec.held_out().objects().is_empty()
        {
            report.warnings.push(format!("{name} has read the held-out objects' names in its pretraining"));
        }
        let metrics = Metrics {
            synthetic: spec.protocol().is_synthetic(),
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
