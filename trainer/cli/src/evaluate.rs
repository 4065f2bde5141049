//! The `evaluate` stage: from a checkpoint and a split to captions and scores.

use std::path::Path;

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_metrics::{Item, MeteorData, Objects, Report, Scorer};
use mcnoc_model::{Captioning, Device, Job, checkpoint};
use mcnoc_schemas::coco::Caption;
use mcnoc_schemas::config::DatasetKind;
use mcnoc_schemas::table::Annotations;
use mcnoc_schemas::{Counts, Layout, Role, Run, Split, Stage, output};
use serde::{Deserialize, Serialize};

use crate::calibrate;
use crate::progress::Progress;
use crate::regions::{RegionAccuracy, RegionOutcomes};
use crate::shards::Shards;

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

/// Writes the predictions, metrics and explanations of `split` into `run/`, by the run's own
/// checkpoint unless another is given.
pub fn run(run: &Run, split: Split, checkpoint: Option<&Path>, device: Device) -> Result<()> {
    let checkpoint =
        &checkpoint.map_or_else(|| run.out.existing(Layout::CHECKPOINT, "train"), |path| Ok(path.to_owned()))?;
    let threshold = calibrate::threshold(run, checkpoint, device)?;
    let meteor = if run.config.dataset.synthetic { None } else { MeteorData::locate(None)? };
    let mut stage = Stage::new(run.out.root(), &format!("evaluate-{split}"), 2)
        .input("checkpoint", checkpoint)
        .input("shards", &Shards::folder(&run.out, split)?)
        .setting("reason", &run.config.reason)
        .setting("decode", &run.config.decode)
        .setting("threshold", &threshold)
        .output(&Layout::predictions(split))
        .output(&if is_submitted(run, split) { Layout::SUBMISSION.to_owned() } else { Layout::metrics(split) })
        .output(&Layout::explanations(split));
    if let Some(MeteorData { jar, paraphrases }) = &meteor {
        stage = stage.input(Role::MeteorJar, jar).input(Role::MeteorParaphrases, paraphrases);
    }
    stage.run(|staging, counts| {
        device.run(Evaluate { run, checkpoint, split, threshold, meteor, staging, counts })?
    })?;
    Ok(())
}

struct Evaluate<'a> {
    run: &'a Run,
    checkpoint: &'a Path,
    split: Split,
    threshold: f64,
    meteor: Option<MeteorData>,
    staging: &'a Path,
    counts: &'a mut Counts,
}

impl Job for Evaluate<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let Self { run: run @ Run { out, config, .. }, checkpoint: path, split, threshold, meteor, staging, counts } =
            self;
        let (knowledge, model) = checkpoint::load::<B::InnerBackend>(path, device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let shards = Shards::open(out, split)?;
        let progress = Progress::new("evaluate", shards.images());

        let (mut captions, mut regions) = (Vec::new(), RegionOutcomes::default());
        shards.for_each_batch(&knowledge, config.decode.batch_images, |examples| {
            let images: Vec<_> = examples.iter().map(|example| &example.image).collect();
            for (example, (captioned, reasoned)) in examples.iter().zip(captioning.caption(&images, threshold as f32)) {
                regions.add(&knowledge, example, &reasoned);
                captions.push((captioned, example.annotations.clone()));
            }
            progress.advance(examples.len(), format!("{split} images"));
        })?;
        captions.sort_by_key(|(captioned, _)| captioned.image_id);

        let (captions, annotations): (Vec<_>, Vec<_>) = captions.into_iter().unzip();
        let results = Vec::from_iter(
            captions.iter().map(|ours| Caption { image_id: ours.image_id, caption: ours.caption.clone() }),
        );
        if is_submitted(run, split) {
            output::write_json(&staging.join(Layout::SUBMISSION), &results)?;
        } else {
            let item = |(ours, Annotations { captions, domain, objects, .. }): (&Caption, Annotations)| Item {
                prediction: ours.caption.clone(),
                references: captions,
                domain,
                objects,
            };
            let items = Vec::from_iter(results.iter().zip(annotations).map(item));
            let (dataset, training_mentions) =
                (&knowledge.config.dataset, Some(knowledge.facts.survey.mentions.clone()));
            let objects = Some(Objects { classes: knowledge.classes.clone(), training_mentions });
            let scorer =
                Scorer { held_out: dataset.scored_forms(), by_domain: true, meteor, objects, ..Scorer::default() };
            let report = Report::new(scorer.measure(&items)?.scores(), &scorer);
            let metrics =
                Metrics { synthetic: dataset.synthetic, threshold, report, region_accuracy: regions.accuracy() };
            output::write_json(&staging.join(Layout::metrics(split)), &metrics)?;
        }
        counts.keep("images", captions.len());
        counts.keep("novel objects named", captions.iter().filter(|ours| ours.position.is_some()).count());
        output::write_json(&staging.join(Layout::predictions(split)), &results)?;
        Ok(output::write_json_lines(&staging.join(Layout::explanations(split)), captions)?)
    }
}
