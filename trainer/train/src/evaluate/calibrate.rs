//! Chooses, on val, the score below which a novel object goes unmentioned.

use anyhow::Result;
use mcnoc_language::tokenise;
use mcnoc_metrics::ObjectScore;
use mcnoc_model::{Decoder, ModelSpec, NovelObject};
use mcnoc_schemas::config::{NovelObjects, Threshold};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{ClassId, Config, Error, Layout, Run, Split, Stage};

use super::subject::Subject;
use crate::shards::Shards;
use crate::trained::Calibration;

/// Thresholds are tried in steps of one over this.
const STEPS: usize = 100;
/// Each is judged with this many neighbours on either side, since one image can make a spike.
const NEIGHBOURS: usize = 3;

/// `decode.threshold`, or else the one in `run/calibration.json`, which this brings up to date.
pub(super) fn threshold(run: &Run, subject: &Subject) -> Result<f64> {
    if let Threshold::Fixed(threshold) = run.config.decode.threshold {
        return Ok(threshold);
    }
    let stage = subject
        .read_by(Stage::new(run.out.root(), "calibrate", 2))
        .input("shards", &Shards::folder(&run.out, Split::Val)?)
        .setting("reason", &run.config.reason);
    stage.output(Layout::CALIBRATION).run(|staging, counts| -> Result<()> {
        let shards = Shards::open(&run.out, Split::Val)?;
        let objects = trials(&subject.load()?, &shards, &run.config)?;
        counts.keep("val images", shards.images());
        Ok(output::write_json(&staging.join(Layout::CALIBRATION), &choose(&objects)?)?)
    })?;
    Ok(Calibration::read(&run.out.path(Layout::CALIBRATION))?.threshold)
}

/// One image's evidence about one object.
#[derive(Clone, Copy)]
struct Trial {
    /// The object's, if it is among the likeliest.
    score: Option<f32>,
    /// Whether a reference names it.
    is_there: bool,
}

/// The trials of each held-out object. Unseen classes are too many and too rare to be judged apart, so they count as one.
fn trials(decoder: &Decoder, shards: &Shards, config: &Config) -> mcnoc_schemas::Result<Vec<Vec<Trial>>> {
    let spec = decoder.spec();
    let forms = spec.protocol().scored_forms();
    let is_pooled = config.reason.objects == NovelObjects::Unseen;
    let mut objects = vec![Vec::new(); if is_pooled { 1 } else { forms.len() }];
    shards.for_each_batch(spec, config.decode.batch_images, |examples| {
        let reasoned =
            decoder.reason(&Vec::from_iter(examples.iter().map(|example| &example.image)), &config.reason)?;
        for (example, reasoned) in examples.iter().zip(reasoned) {
            let captions = &example.annotations.captions;
            if is_pooled {
                objects[0].extend(pooled_trials(captions, &reasoned.objects, spec));
                continue;
            }
            for ((trials, &class), (_, forms)) in objects.iter_mut().zip(spec.held_out().objects()).zip(&forms) {
                trials.push(Trial {
                    score: score_of(&reasoned.objects, class),
                    is_there: captions.iter().any(|caption| forms.named_in(caption)),
                });
            }
        }
        Ok(())
    })?;
    Ok(objects)
}

fn score_of(found: &[NovelObject], class: ClassId) -> Option<f32> {
    found.iter().find(|object| object.class == class).map(|object| object.score)
}

/// One for a novel object that a reference names, and one for the best guess if no guess was right.
fn pooled_trials(captions: &[String], found: &[NovelObject], spec: &ModelSpec) -> [Trial; 2] {
    let classes = spec.classes();
    let named = captions.iter().flat_map(|caption| classes.mentions(&tokenise(caption))).map(|(class, _)| class);
    let novel = Vec::from_iter(named.filter(|&class| !spec.is_known(class) && !classes[class].spoken.is_empty()));
    let right = novel.iter().find_map(|&class| score_of(found, class));
    let wrong = found.first().filter(|_| right.is_none()).map(|object| object.score);
    [Trial { score: right, is_there: !novel.is_empty() }, Trial { score: wrong, is_there: false }]
}

fn choose(objects: &[Vec<Trial>]) -> mcnoc_schemas::Result<Calibration> {
    if !objects.iter().flatten().any(|trial| trial.is_there) {
        let problem = "no val caption names a novel object, so there is nothing to choose it by";
        return Err(Error::setting("decode.threshold", problem, "give a number, such as 0.2"));
    }
    let mean_f1 = |threshold: f64| {
        let outcome =
            |&Trial { score, is_there }: &Trial| (score.is_some_and(|score| score >= threshold as f32), is_there);
        let scores = objects.iter().map(|trials| ObjectScore::new(trials.iter().map(outcome)).f1);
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
        let images = [(0.105, false), (0.305, false), (0.705, true), (0.905, true)]
            .map(|(score, is_there)| Trial { score: Some(score), is_there });
        assert_eq!(choose(&[images.to_vec()]).unwrap().threshold, 0.51);
        assert!(choose(&[images[..2].to_vec()]).is_err());
    }
}
