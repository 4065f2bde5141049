//! Chooses, on val, the score below which a novel object goes unmentioned.

use std::path::Path;

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_language::tokenise;
use mcnoc_metrics::ObjectScore;
use mcnoc_model::{Captioning, Device, Job};
use mcnoc_schemas::config::{NovelObjects, Threshold};
use mcnoc_schemas::{Error, Layout, Run, Split, Stage, json, output};
use serde::{Deserialize, Serialize};

use crate::shards::Shards;
use crate::trained::Trained;

/// Thresholds are tried in steps of one over this.
const STEPS: usize = 100;
/// Each is judged with this many neighbours on either side, since one image can make a spike.
const NEIGHBOURS: usize = 3;

#[derive(Deserialize, Serialize)]
struct Calibration {
    threshold: f64,
    /// Each threshold tried, and the mean F1 of the objects on val if every object above it is named.
    curve: Vec<(f64, f64)>,
}

/// `decode.threshold`, or else the one in `run/calibration.json`, which this brings up to date.
pub(crate) fn threshold(run: &Run, trained: &Trained, device: Device) -> Result<f64> {
    if let Threshold::Fixed(threshold) = run.config.decode.threshold {
        return Ok(threshold);
    }
    let stage = trained
        .read_by(Stage::new(run.out.root(), "calibrate", 2))
        .input("shards", &Shards::folder(&run.out, Split::Val)?)
        .setting("reason", &run.config.reason);
    stage.output(Layout::CALIBRATION).run(|staging, counts| -> Result<()> {
        let objects = device.run(Score { run, trained })??;
        counts.keep("val images", Shards::open(&run.out, Split::Val)?.images());
        Ok(output::write_json(&staging.join(Layout::CALIBRATION), &choose(&objects)?)?)
    })?;
    Ok(json::read::<Calibration>(&run.out.path(Layout::CALIBRATION), "a calibration")?.threshold)
}

/// The threshold that was chosen for a checkpoint in its own run folder, if one was.
pub(crate) fn stored_beside(checkpoint: &Path) -> mcnoc_schemas::Result<Option<f64>> {
    let path = checkpoint.with_file_name(Path::new(Layout::CALIBRATION).file_name().unwrap_or_default());
    Ok(path
        .exists()
        .then(|| json::read::<Calibration>(&path, "a calibration"))
        .transpose()?
        .map(|chosen| chosen.threshold))
}

/// Of one object, for each image: its score if it is among the likeliest, and whether a reference names it.
/// Unseen classes are too many and too rare to be judged apart, so they count as one object.
type Evidence = Vec<(Option<f32>, bool)>;

struct Score<'a> {
    run: &'a Run,
    trained: &'a Trained,
}

impl Job for Score<'_> {
    type Output = Result<Vec<Evidence>>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Self::Output {
        let Run { out, config, .. } = self.run;
        let (knowledge, model) = self.trained.load::<B::InnerBackend>(device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let forms = knowledge.config.dataset.scored_forms();
        let classes = &knowledge.classes;
        let is_pooled = config.reason.objects == NovelObjects::Unseen;
        let mut objects = vec![Evidence::new(); if is_pooled { 1 } else { forms.len() }];
        Shards::open(out, Split::Val)?.for_each_batch(&knowledge, config.decode.batch_images, |examples| {
            let reasoned = captioning.reason(&Vec::from_iter(examples.iter().map(|example| &example.image)));
            for (captions, found) in examples
                .iter()
                .zip(reasoned)
                .map(|(example, reasoned)| (&example.annotations.captions, reasoned.objects))
            {
                let score_of = |class| found.iter().find(|found| found.class == class).map(|found| found.score);
                if is_pooled {
                    let named = captions
                        .iter()
                        .flat_map(|caption| classes.mentions(&tokenise(caption)))
                        .map(|(class, _)| class);
                    let novel = Vec::from_iter(
                        named.filter(|&class| !knowledge.is_known(class) && !classes[class].spoken.is_empty()),
                    );
                    let right = novel.iter().find_map(|&class| score_of(class));
                    let wrong = found.first().filter(|_| right.is_none()).map(|found| found.score);
                    objects[0].extend([(right, !novel.is_empty()), (wrong, false)]);
                    continue;
                }
                for ((evidence, &class), (_, forms)) in objects.iter_mut().zip(knowledge.held_out.objects()).zip(&forms)
                {
                    evidence.push((score_of(class), captions.iter().any(|caption| forms.named_in(caption))));
                }
            }
        })?;
        Ok(objects)
    }
}

fn choose(objects: &[Evidence]) -> mcnoc_schemas::Result<Calibration> {
    if !objects.iter().flatten().any(|&(_, is_there)| is_there) {
        let problem = "no val caption names a novel object, so there is nothing to choose it by";
        return Err(Error::setting("decode.threshold", problem, "give a number, such as 0.2"));
    }
    let mean_f1 = |threshold: f64| {
        let outcome =
            |&(score, is_there): &(Option<f32>, bool)| (score.is_some_and(|score| score >= threshold as f32), is_there);
        let scores = objects.iter().map(|evidence| ObjectScore::new(evidence.iter().map(outcome)).f1);
        scores.sum::<f64>() / objects.len() as f64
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
        let images =
            [(0.105, false), (0.305, false), (0.705, true), (0.905, true)].map(|(score, there)| (Some(score), there));
        assert_eq!(choose(&[images.to_vec()]).unwrap().threshold, 0.51);
        assert!(choose(&[images[..2].to_vec()]).is_err());
    }
}
