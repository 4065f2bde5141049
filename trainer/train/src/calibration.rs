//! Chooses, on val, the score below which a novel object goes unmentioned.

use mcnoc_captioner::{Calibration, PhotoScorer};
use mcnoc_language::tokenise;
use mcnoc_metrics::ObjectScore;
use mcnoc_model::{Decoder, ImageError, ModelSpec, NovelObject};
use mcnoc_schemas::config::{NovelObjects, ReasonSettings};
use mcnoc_schemas::table::Example;
use mcnoc_schemas::{ClassId, Error, ImageId, Result, seeded_rank};

/// Thresholds are tried in steps of one over this.
const STEPS: usize = 100;
/// Each is judged with this many neighbours on either side, since one image can make a spike.
const NEIGHBOURS: usize = 3;
/// Val is scored in this many parts, each at the threshold that the others choose.
pub(crate) const FOLDS: usize = 5;

/// It depends on nothing but the id.
pub(crate) fn fold_of(image: ImageId) -> usize {
    usize::from_str_radix(&seeded_rank(0, &image.to_string())[..6], 16).unwrap_or(0) % FOLDS
}

/// One image's evidence about one object.
#[derive(Clone, Copy)]
struct Trial {
    fold: usize,
    /// The object's, if it is among the likeliest.
    score: Option<f32>,
    /// Whether a reference names it.
    is_there: bool,
}

/// The trials of each held-out object. Unseen classes are too many and too rare to be judged apart, so they count as one.
#[derive(Default)]
pub(crate) struct Trials(Vec<Vec<Trial>>);

impl Trials {
    pub(crate) fn add(
        &mut self,
        decoder: &Decoder,
        scorer: &PhotoScorer,
        examples: &[Example],
        settings: &ReasonSettings,
    ) -> Result<(), ImageError> {
        let spec = decoder.spec();
        let forms = spec.protocol().scored_forms();
        let is_pooled = settings.objects == NovelObjects::Unseen;
        self.0.resize(if is_pooled { 1 } else { forms.len() }, Vec::new());
        let images = Vec::from_iter(examples.iter().map(|example| &example.image));
        let reasoned = scorer.with_scenes(&images, |scenes| decoder.reason(scenes, settings))?;
        for (example, reasoned) in examples.iter().zip(reasoned) {
            let captions = &example.annotations.captions;
            let fold = fold_of(example.image.image_id);
            if is_pooled {
                self.0[0].extend(pooled_trials(fold, captions, &reasoned.objects, spec));
                continue;
            }
            for ((trials, &class), (_, forms)) in self.0.iter_mut().zip(spec.held_out().objects()).zip(&forms) {
                trials.push(Trial {
                    fold,
                    score: score_of(&reasoned.objects, class),
                    is_there: captions.iter().any(|caption| forms.named_in(caption)),
                });
            }
        }
        Ok(())
    }

    /// It belongs to no checkpoint yet.
    pub(crate) fn choose(&self) -> Result<Calibration> {
        if !self.0.iter().flatten().any(|trial| trial.is_there) {
            let problem = "no val caption names a novel object, so there is nothing to choose it by";
            return Err(Error::setting("decode.threshold", problem, "give a number, such as 0.2"));
        }
        let curve = self.curve(None);
        let fold_thresholds = (0..FOLDS).map(|fold| best_of(&self.curve(Some(fold)))).collect();
        Ok(Calibration { threshold: best_of(&curve), checkpoint: None, fold_thresholds, curve })
    }

    /// Each threshold and its mean F1, without the images of the fold `left_out`.
    fn curve(&self, left_out: Option<usize>) -> Vec<(f64, f64)> {
        let mean_f1 = |threshold: f64| {
            let outcome = |trial: &Trial| (trial.score.is_some_and(|score| score >= threshold as f32), trial.is_there);
            let f1 = |trials: &Vec<Trial>| {
                ObjectScore::new(trials.iter().filter(|trial| Some(trial.fold) != left_out).map(outcome)).f1
            };
            self.0.iter().map(f1).sum::<f64>() / self.0.len() as f64
        };
        (1..STEPS).map(|step| step as f64 / STEPS as f64).map(|at| (at, mean_f1(at))).collect()
    }
}

fn score_of(found: &[NovelObject], class: ClassId) -> Option<f32> {
    found.iter().find(|object| object.class == class).map(|object| object.score)
}

/// One for a novel object that a reference names, and one for the best guess if no guess was right.
fn pooled_trials(fold: usize, captions: &[String], found: &[NovelObject], spec: &ModelSpec) -> [Trial; 2] {
    let classes = spec.classes();
    let named = captions.iter().flat_map(|caption| classes.mentions(&tokenise(caption))).map(|(class, _)| class);
    let novel = Vec::from_iter(named.filter(|&class| !spec.is_known(class) && !classes[class].spoken.is_empty()));
    let right = novel.iter().find_map(|&class| score_of(found, class));
    let wrong = found.first().filter(|_| right.is_none()).map(|object| object.score);
    [Trial { fold, score: right, is_there: !novel.is_empty() }, Trial { fold, score: wrong, is_there: false }]
}

fn best_of(curve: &[(f64, f64)]) -> f64 {
    let smoothed = |index: usize| {
        let window = &curve[index.saturating_sub(NEIGHBOURS)..curve.len().min(index + NEIGHBOURS + 1)];
        window.iter().map(|(_, f1)| f1).sum::<f64>() / window.len() as f64
    };
    // Of several equally good thresholds, the middle one is the furthest from a mistake.
    let best = (0..curve.len()).map(smoothed).fold(0.0, f64::max);
    let tied: Vec<usize> = (0..curve.len()).filter(|&index| smoothed(index) > best - 1e-9).collect();
    curve[tied[tied.len() / 2]].0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trials(images: &[(f32, bool)]) -> Trials {
        let trial = |(fold, &(score, is_there))| Trial { fold, score: Some(score), is_there };
        Trials(vec![images.iter().enumerate().map(trial).collect()])
    }

    #[test]
    fn the_threshold_falls_midway_between_wrong_and_right_objects() {
        let images = [(0.105, false), (0.305, false), (0.705, true), (0.905, true)];
        assert_eq!(trials(&images).choose().unwrap().threshold, 0.51);
        assert!(trials(&images[..2]).choose().is_err());
    }

    #[test]
    fn a_fold_has_no_say_in_its_own_threshold() {
        let folds =
            |second| trials(&[(0.105, false), second, (0.705, true), (0.905, true)]).choose().unwrap().fold_thresholds;
        let [wrong, right] = [(0.305, false), (0.305, true)].map(folds);
        assert!(wrong[1] == right[1] && wrong[0] != right[0], "{wrong:?} {right:?}");
    }
}
