//! Fits a [`MentionModel`] in two passes over training images: one for the names' biases, and one for the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcnoc_language::tokenise;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::{Example, ImageFeatures};

use super::{Evidence, dot, sigmoid};
use crate::spec::{FEATURES, MentionModel, ModelSpec};
use crate::tuning::{FULL_WEIGHT_MENTIONS, MOST_SHORTFALL, PRIOR_IMAGES, PRIOR_MENTIONS};

const NEWTON_STEPS: usize = 12;
const RIDGE: f64 = 1.0;

/// Each name's best logit in `image`. Nothing, if it has no logits or another width than the model's.
fn best_logits(spec: &ModelSpec, image: &ImageFeatures) -> Option<Vec<f32>> {
    spec.stats.check(image).ok()?;
    let logits = spec.classes.all_detector_logits(image)?;
    let classes = spec.classes.len();
    Some(
        (0..classes)
            .map(|class| logits.iter().skip(class).step_by(classes).copied().fold(f32::MIN, f32::max))
            .collect(),
    )
}

impl ModelSpec {
    /// With a bias for each added object that has none, from those of `examples` whose captions lack it. The detector
    /// finds some names everywhere. No name is raised, since it would then take the place of its neighbours.
    #[must_use]
    pub fn with_biases_from(mut self, examples: &[Example]) -> Self {
        let Some(mut mentions) = self.mentions.take() else { return self };
        let classes = self.classes();
        let unmeasured =
            self.roles.added.iter().map(|added| added.class).filter(|class| mentions.name_biases[class.0] == 0.0);
        let mut excesses = Vec::from_iter(unmeasured.map(|class| (class, 0.0, PRIOR_IMAGES)));
        for Example { image, annotations } in examples {
            let Some(logits) = best_logits(&self, image) else { continue };
            let mean = classes.objects().map(|class| logits[class.0]).sum::<f32>() / classes.objects().count() as f32;
            let named = annotations.captions.iter().flat_map(|caption| classes.mentions(&tokenise(caption)));
            let named = BTreeSet::from_iter(named.map(|(class, _)| class));
            for (class, sum, images) in excesses.iter_mut().filter(|(class, ..)| !named.contains(class)) {
                *sum += logits[class.0] - mean;
                *images += 1.0;
            }
        }
        excesses
            .into_iter()
            .for_each(|(class, sum, images)| mentions.name_biases[class.0] = f32::max(sum / images, 0.0));
        self.mentions = Some(mentions);
        self
    }
}

/// The first pass.
pub struct NameBiases {
    spec: Arc<ModelSpec>,
    /// The sum of each name's best logit in an image.
    sums: Vec<f64>,
    images: usize,
}

impl NameBiases {
    /// Starts with no image.
    pub fn new(spec: Arc<ModelSpec>) -> Self {
        Self { sums: vec![0.0; spec.classes.len()], spec, images: 0 }
    }

    /// Counts `image`, unless it has no logits or another width than the model's.
    pub fn add(&mut self, image: &ImageFeatures) {
        let Some(logits) = best_logits(&self.spec, image) else { return };
        self.sums.iter_mut().zip(logits).for_each(|(sum, logit)| *sum += f64::from(logit));
        self.images += 1;
    }

    /// Nothing, if no image had logits.
    pub fn finish(self) -> Option<MentionFit> {
        let Self { spec, sums, images } = self;
        let objects = || spec.classes().objects();
        let mean = objects().map(|class| sums[class.0]).sum::<f64>() / objects().count() as f64;
        let name_biases = sums.iter().map(|sum| ((sum - mean) / images as f64) as f32).collect();
        (images > 0).then_some(MentionFit { spec, name_biases, trials: Vec::new() })
    }
}

/// The second pass.
pub struct MentionFit {
    spec: Arc<ModelSpec>,
    name_biases: Vec<f32>,
    trials: Vec<Trial>,
}

/// One class in one image.
struct Trial {
    class: ClassId,
    features: [f32; FEATURES],
    /// The share of the image's captions that name it.
    named: f32,
}

impl MentionFit {
    /// `before` and `after` are the model's beliefs about each region of `example`, without the manual and with it.
    pub fn add(&mut self, Example { image, annotations }: &Example, before: &[Vec<f32>], after: &[Vec<f32>]) {
        let Some(evidence) = Evidence::new(&self.spec, &self.name_biases, image, before, after) else {
            return;
        };
        let classes = self.spec.classes();
        let mut named = vec![0.0; classes.rows().len()];
        for caption in &annotations.captions {
            for class in BTreeSet::from_iter(classes.mentions(&tokenise(caption)).into_iter().map(|(class, _)| class)) {
                named[class.0] += (annotations.captions.len() as f32).recip();
            }
        }
        let plausible = classes
            .ids()
            .filter(|&class| !classes[class].spoken.is_empty() && evidence.shortfall(class) < MOST_SHORTFALL);
        self.trials.extend(plausible.map(|class| Trial {
            class,
            features: evidence.features(class),
            named: named[class.0],
        }));
    }

    /// The regression on the known classes, and then each class's prior.
    pub fn finish(self) -> MentionModel {
        let Self { spec, name_biases, trials } = self;
        let weight = |trial: &Trial| {
            (FULL_WEIGHT_MENTIONS / FULL_WEIGHT_MENTIONS.max(spec.stats.mentions[trial.class.0] as f32)).sqrt()
        };
        let known = Vec::from_iter(
            trials.iter().filter(|trial| spec.roles.is_seen(trial.class)).map(|trial| (trial, weight(trial))),
        );
        let weights = regress(&known);

        let mut observed = vec![PRIOR_MENTIONS; name_biases.len()];
        let mut expected = observed.clone();
        for Trial { class, features, named } in &trials {
            observed[class.0] += named;
            expected[class.0] += sigmoid(dot(&weights, features));
        }
        let log_priors = observed.iter().zip(expected).map(|(observed, expected)| (observed / expected).ln()).collect();
        MentionModel { weights, name_biases, log_priors }
    }
}

/// Weighted logistic regression with a ridge, by Newton's method.
fn regress(trials: &[(&Trial, f32)]) -> [f32; FEATURES] {
    let mut weights = [0.0_f32; FEATURES];
    for _ in 0..NEWTON_STEPS {
        let mut gradient = weights.map(|weight| RIDGE * f64::from(weight));
        let mut hessian: [[f64; FEATURES]; FEATURES] =
            std::array::from_fn(|i| std::array::from_fn(|j| if i == j { RIDGE } else { 0.0 }));
        for &(Trial { features, named, .. }, weight) in trials {
            let chance = sigmoid(dot(&weights, features));
            for (i, &feature) in features.iter().enumerate() {
                gradient[i] += f64::from(weight * (chance - named) * feature);
                let curvature = weight * chance * (1.0 - chance) * feature;
                hessian[i].iter_mut().zip(features).for_each(|(cell, other)| *cell += f64::from(curvature * other));
            }
        }
        weights.iter_mut().zip(solve(hessian, gradient)).for_each(|(weight, step)| *weight -= step as f32);
    }
    weights
}

/// Gauss-Jordan elimination, which needs no pivoting for a positive definite `matrix`.
fn solve(mut matrix: [[f64; FEATURES]; FEATURES], mut right: [f64; FEATURES]) -> [f64; FEATURES] {
    for pivot in 0..FEATURES {
        let pivot_row = matrix[pivot];
        for row in (0..FEATURES).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / pivot_row[pivot];
            matrix[row].iter_mut().zip(pivot_row).for_each(|(cell, above)| *cell -= factor * above);
            right[row] -= factor * right[pivot];
        }
    }
    std::array::from_fn(|row| right[row] / matrix[row][row])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_regression_finds_the_weights_that_made_its_targets() {
        let truth: [f32; FEATURES] = std::array::from_fn(|index| 0.3 * index as f32 - 1.0);
        let trial = |number: usize| {
            let features = std::array::from_fn(|index| (number as f32 * (1.0 + index as f32).sqrt()).sin());
            Trial { class: ClassId(0), features, named: sigmoid(dot(&truth, &features)) }
        };
        let trials = Vec::from_iter((0..5000).map(trial));
        let found = regress(&Vec::from_iter(trials.iter().map(|trial| (trial, 1.0))));
        assert!(found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 0.03), "{found:?}");
    }
}
