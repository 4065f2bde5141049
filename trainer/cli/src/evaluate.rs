//! The `evaluate` stage: from a checkpoint and a split to captions and scores.

use std::path::Path;

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_metrics::{Item, Scores};
use mcnoc_model::{Captioning, Device, Job, checkpoint};
use mcnoc_schemas::coco::Caption;
use mcnoc_schemas::{Counts, Layout, Run, Split, Stage, output};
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
    pub(crate) scores: Scores,
    pub(crate) region_accuracy: RegionAccuracy,
}

/// Writes the predictions, metrics and explanations of `split` into `run/`.
pub fn run(run: &Run, split: Split, device: Device) -> Result<()> {
    let threshold = calibrate::threshold(run, device)?;
    let stage = Stage::new(run.out.root(), &format!("evaluate-{split}"), 1)
        .input("checkpoint", &run.out.existing(Layout::CHECKPOINT, "train")?)
        .input("shards", &Shards::folder(&run.out, split)?)
        .setting("reason", &run.config.reason)
        .setting("decode", &run.config.decode)
        .setting("threshold", &threshold)
        .output(&Layout::predictions(split))
        .output(&Layout::metrics(split))
        .output(&Layout::explanations(split));
    stage.run(|staging, counts| device.run(Evaluate { run, split, threshold, staging, counts })?)?;
    Ok(())
}

struct Evaluate<'a> {
    run: &'a Run,
    split: Split,
    threshold: f64,
    staging: &'a Path,
    counts: &'a mut Counts,
}

impl Job for Evaluate<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let Self { run: Run { out, config, .. }, split, threshold, staging, counts } = self;
        let (knowledge, model) = checkpoint::load::<B::InnerBackend>(&out.path(Layout::CHECKPOINT), device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let shards = Shards::open(out, split)?;
        let progress = Progress::new("evaluate", shards.images());

        let (mut captions, mut regions) = (Vec::new(), RegionOutcomes::default());
        shards.for_each_batch(&knowledge, config.decode.batch_images, |examples| {
            let images: Vec<_> = examples.iter().map(|example| &example.image).collect();
            for (example, (captioned, reasoned)) in examples.iter().zip(captioning.caption(&images, threshold as f32)) {
                regions.add(&knowledge, example, &reasoned);
                captions.push((captioned, example.annotations.captions.clone()));
            }
            progress.advance(examples.len(), format!("{split} images"));
        })?;
        captions.sort_by_key(|(captioned, _)| captioned.image_id);

        let (captions, references): (Vec<_>, Vec<_>) = captions.into_iter().unzip();
        let items = captions
            .iter()
            .zip(references)
            .map(|(ours, references)| Item { prediction: ours.caption.clone(), references });
        let dataset = &knowledge.config.dataset;
        let scores = Scores::new(&Vec::from_iter(items), &dataset.scored_forms());
        let metrics = Metrics { synthetic: dataset.synthetic, threshold, scores, region_accuracy: regions.accuracy() };
        let results = captions.iter().map(|ours| Caption { image_id: ours.image_id, caption: ours.caption.clone() });

        counts.keep("images", captions.len());
        counts.keep("novel objects named", captions.iter().filter(|ours| ours.position.is_some()).count());
        output::write_json(&staging.join(Layout::predictions(split)), &Vec::from_iter(results))?;
        output::write_json(&staging.join(Layout::metrics(split)), &metrics)?;
        Ok(output::write_json_lines(&staging.join(Layout::explanations(split)), captions)?)
    }
}
