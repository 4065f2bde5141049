//! Chooses, on val, the score below which a novel object goes unmentioned.

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_metrics::{HeldOutF1, ObjectScore};
use mcnoc_model::{Captioning, Device, Job, checkpoint};
use mcnoc_schemas::config::Threshold;
use mcnoc_schemas::{Error, Layout, Run, Split, Stage, json, output};
use serde::{Deserialize, Serialize};

use crate::shards::Shards;

/// Thresholds are tried in steps of one over this.
const STEPS: usize = 100;
/// Each is judged with this many neighbours on either side, since one image can make a spike.
const NEIGHBOURS: usize = 3;

#[derive(Deserialize, Serialize)]
struct Calibration {
    threshold: f64,
    /// Each threshold tried, and the mean held-out F1 on val if every object above it is named.
    curve: Vec<(f64, f64)>,
}

/// `decode.threshold`, or else the one in `run/calibration.json`, which this brings up to date.
pub(crate) fn threshold(run: &Run, device: Device) -> Result<f64> {
    if let Threshold::Fixed(threshold) = run.config.decode.threshold {
        return Ok(threshold);
    }
    let stage = Stage::new(run.out.root(), "calibrate", 1)
        .input("checkpoint", &run.out.existing(Layout::CHECKPOINT, "train")?)
        .input("shards", &Shards::folder(&run.out, Split::Val)?)
        .setting("reason", &run.config.reason);
    stage.output(Layout::CALIBRATION).run(|staging, counts| -> Result<()> {
        let images = device.run(Score { run })??;
        counts.keep("val images", images.len());
        Ok(output::write_json(&staging.join(Layout::CALIBRATION), &choose(&images)?)?)
    })?;
    Ok(json::read::<Calibration>(&run.out.path(Layout::CALIBRATION), "a calibration")?.threshold)
}

/// For each held-out object: its score if it is the image's likeliest, and whether it is there.
type Evidence = Vec<(Option<f32>, bool)>;

struct Score<'a> {
    run: &'a Run,
}

impl Job for Score<'_> {
    type Output = Result<Vec<Evidence>>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Self::Output {
        let Run { out, config, .. } = self.run;
        let (knowledge, model) = checkpoint::load::<B::InnerBackend>(&out.path(Layout::CHECKPOINT), device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let forms = knowledge.config.dataset.scored_forms();
        let mut images = Vec::new();
        Shards::open(out, Split::Val)?.for_each_batch(&knowledge, config.decode.batch_images, |examples| {
            let reasoned = captioning.reason(&Vec::from_iter(examples.iter().map(|example| &example.image)));
            for (example, reasoned) in examples.iter().zip(reasoned) {
                let evidence = knowledge.held_out.objects().iter().zip(&forms).map(|(&class, (_, forms))| {
                    let score =
                        reasoned.object.as_ref().filter(|object| object.class == class).map(|object| object.score);
                    (score, example.annotations.captions.iter().any(|caption| forms.named_in(caption)))
                });
                images.push(evidence.collect());
            }
        })?;
        Ok(images)
    }
}

fn choose(images: &[Evidence]) -> mcnoc_schemas::Result<Calibration> {
    if !images.iter().flatten().any(|&(_, is_there)| is_there) {
        let problem = "no val caption names a held-out object, so there is nothing to choose it by";
        return Err(Error::setting("decode.threshold", problem, "give a number, such as 0.2"));
    }
    let mean_f1 = |threshold: f64| {
        let outcome =
            |&(score, is_there): &(Option<f32>, bool)| (score.is_some_and(|score| score >= threshold as f32), is_there);
        let object =
            |index: usize| (index.to_string(), ObjectScore::new(images.iter().map(|image| outcome(&image[index]))));
        (0..images[0].len()).map(object).collect::<HeldOutF1>().mean
    };
    let curve: Vec<(f64, f64)> =
        (1..STEPS).map(|step| step as f64 / STEPS as f64).map(|at| (at, mean_f1(at))).collect();
    let smoothed = |index: usize| {
        let window = &curve[index.saturating_sub(NEIGHBOURS)..curve.len().min(index + NEIGHBOURS + 1)];
        window.iter().map(|(_, f1)| f1).sum::<f64>() / window.len() as f64
    };
    // Of several equally good thresholds, the middle one is the furthest from a mistake.
    let best = (0..curve.len()).map(smoothed).fold(0.0, f64::max);
    let tied: Vec<usize> = (0..curve.len()).filter(|&index| smoothed(index) > best - 1e-9).collect();
    Ok(Calibration { threshold: curve[tied[tied.len() / 2]].0, curve })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_falls_midway_between_wrong_and_right_objects() {
        let images = [(0.105, false), (0.305, false), (0.705, true), (0.905, true)]
            .map(|(score, there)| vec![(Some(score), there)]);
        assert_eq!(choose(&images).unwrap().threshold, 0.51);
        assert!(choose(&images[..2]).is_err());
    }
}
