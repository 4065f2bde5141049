//! Training images, made ready on the host, so that another thread can do it.

use std::sync::Arc;

use mcnoc_compute::Kernels;
use mcnoc_compute::kernels::crf::Observation;
use mcnoc_language::tokenise;
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::table::{Example, ImageFeatures, PhotolessText};
use mcnoc_schemas::{ClassId, Share};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::phase::Phase;
use super::self_critical::Reward;
use crate::cue::references::Reference;
use crate::imagined::imagine;
use crate::mcnoc::{PositionTargets, RegionTargets, Supervision, Terms};
use crate::nodes::{NodeTensors, Nodes};
use crate::position::WordSteps;
use crate::reasoner::geometry::Pairs;
use crate::spec::{ImageError, ModelSpec};
use crate::text::{Caption, PackedCaptions, Tokeniser};

/// The images of one step. It holds no tensor, and so may cross threads.
#[derive(Clone)]
pub struct TrainingBatch {
    pub(crate) phase: Phase,
    pub(crate) nodes: Nodes,
    pub(crate) captions: PackedCaptions,
    /// If the CRF is being fitted. `observed` then has each image's labelled nodes.
    pub(crate) pairs: Option<Pairs>,
    pub(crate) observed: Arc<[Vec<Observation>]>,
    /// In self-critical training, one for each image.
    pub(crate) rewards: Arc<[Reward]>,
    /// For the step's further draws.
    pub(crate) rng: ChaCha8Rng,
}

impl TrainingBatch {
    /// Each of `examples` needs a caption, and features like those that the model was built for. The template
    /// generator learns from `texts` too, if the spec [takes any](ModelSpec::takes_text).
    pub fn new(
        examples: &[Example],
        texts: &[PhotolessText],
        spec: &ModelSpec,
        settings: &TrainSettings,
        phase: Phase,
        step: usize,
    ) -> Result<Self, ImageError> {
        Self::part(examples, texts, spec, settings, phase, step_rng(settings, step, 0))
    }

    /// The images of one step as at most `count` batches, whose gradients are accumulated.
    pub fn in_parts(
        examples: &[Example],
        texts: &[PhotolessText],
        spec: &ModelSpec,
        settings: &TrainSettings,
        phase: Phase,
        step: usize,
        count: usize,
    ) -> Result<Vec<Self>, ImageError> {
        let part = |(part, share): (usize, Share)| {
            let examples = &examples[share.stretch(examples.len())];
            Self::part(
                examples,
                &texts[share.stretch(texts.len())],
                spec,
                settings,
                phase,
                step_rng(settings, step, part),
            )
        };
        Share::each(count.min(examples.len()).max(1)).enumerate().map(part).collect()
    }

    /// What each of its losses is a mean over.
    pub(crate) fn sizes(&self) -> Terms<usize> {
        let captions = &self.captions.captions;
        Terms {
            template: captions.len() + self.rewards.len(),
            reasoning: self.observed.len(),
            position: captions.iter().filter(|caption| caption.masked_word.is_some()).count(),
        }
    }

    fn part(
        examples: &[Example],
        texts: &[PhotolessText],
        spec: &ModelSpec,
        settings: &TrainSettings,
        phase: Phase,
        mut rng: ChaCha8Rng,
    ) -> Result<Self, ImageError> {
        let fits_crf = phase.loss_weights(settings).reasoning > 0.0;
        let copy_probability = spec.architecture.copy_probability;
        let texts = if phase.learns_from_text() && spec.takes_text() { texts } else { &[] };
        let imagined = Vec::from_iter(texts.iter().map(|text| imagine(text, spec, &mut rng)));
        let images = Vec::from_iter(examples.iter().chain(&imagined).map(|example| &example.image));
        spec.check_for_generator(&images)?;
        let mut captions = Vec::new();
        let mut observed = Vec::new();
        let mut rewards = Vec::new();
        for (index, example @ Example { image, annotations }) in examples.iter().chain(&imagined).enumerate() {
            if annotations.captions.is_empty() {
                return Err(ImageError { image_id: image.image_id, problem: "it has no caption".to_owned() });
            }
            let texts = Vec::from_iter(annotations.captions.iter().map(|text| tokenise(text)));
            let references = Vec::from_iter(texts.iter().map(|words| Reference { words, spec }));
            // One caption labels the extra node, which so learns how likely a caption is to name the object.
            let drawn = &references[rng.random_range(0..references.len())];
            if fits_crf && index >= examples.len() {
                observed.push(Vec::new());
            } else if fits_crf {
                let named = drawn.masked_mentions().first().map_or(spec.classes.none(), |(class, _)| *class);
                observed.push(observations(example, named, settings.detector_labels as f32, spec));
            }
            match phase {
                Phase::Critic => {
                    let mention = drawn.draw_mention(&mut rng).filter(|_| rng.random_bool(copy_probability));
                    rewards.push(Reward::new(image, &texts, mention.map(|(class, _)| class), spec));
                }
                Phase::Reasoning => {
                    let all = references.iter().map(|reference| reference.caption(index));
                    captions.extend(all.filter(|caption| caption.masked_word.is_some()));
                }
                Phase::Template | Phase::Joint => {
                    captions.extend(references.iter().map(|reference| maybe_copied(reference, index, image, &mut rng)));
                }
            }
        }
        Ok(Self {
            phase,
            nodes: Nodes::new(&images, spec),
            captions: PackedCaptions::new(captions),
            pairs: fits_crf.then(|| Pairs::new(&images)),
            observed: observed.into(),
            rewards: rewards.into(),
            rng,
        })
    }
}

/// Stream 0 drew the weights. Each step has its own, and each part its own stretch of that, so that none depends on
/// another's draws.
fn step_rng(settings: &TrainSettings, step: usize, part: usize) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
    rng.set_stream(1 + step as u64);
    rng.set_word_pos((part as u128) << 48);
    rng
}

/// With a cue, at the model's probability of copying.
fn maybe_copied(reference: &Reference, index: usize, image: &ImageFeatures, rng: &mut ChaCha8Rng) -> Caption {
    let probability = reference.spec.architecture.copy_probability;
    if probability == 0.0 {
        return reference.caption(index);
    }
    let is_copied = rng.random_bool(probability);
    match reference.spec.conventions().cued_caption(reference, index, image, rng) {
        Some(caption) if is_copied => caption,
        Some(_) => reference.caption(index),
        // Or else captions without an object would be too common among those without a cue.
        None => Caption { weight: 1.0 - probability as f32, ..reference.caption(index) },
    }
}

/// The extra node as the class `named`, and each region whose label is not held out.
fn observations(
    Example { image, annotations }: &Example,
    named: ClassId,
    detector_weight: f32,
    spec: &ModelSpec,
) -> Vec<Observation> {
    let mut observed = vec![Observation { node: 0, label: named.0, weight: 1.0 }];
    for (region, (name, &from_box)) in image.labels.iter().zip(&annotations.label_from_box).enumerate() {
        let class = name.as_deref().and_then(|name| spec.classes().find(name));
        if let Some(class) = class.filter(|&class| spec.is_label(class) && !spec.held_out().hides(class)) {
            let weight = if from_box { 1.0 } else { detector_weight };
            observed.push(Observation { node: 1 + region, label: class.0, weight });
        }
    }
    observed
}

impl<'a, B: Kernels> Supervision<'a, B> {
    /// With the targets of each term whose weight is above 0. L_cr needs a caption that names a masked class.
    pub(crate) fn new(
        nodes: NodeTensors<B>,
        captions: PackedCaptions,
        regions: Option<RegionTargets<'a, B>>,
        weights: Terms<f64>,
        tokeniser: &dyn Tokeniser,
    ) -> Self {
        let captions = if B::PREFERS_FEW_SHAPES { captions.padded() } else { captions };
        let masked =
            captions.captions.iter().enumerate().filter_map(|(row, caption)| Some((row, caption.masked_word?)));
        let (rows, words): (Vec<usize>, Vec<usize>) = masked.unzip();
        let positions = (weights.position > 0.0 && !rows.is_empty())
            .then(|| PositionTargets { captions: WordSteps::new(&captions, &rows, tokeniser), words });
        Self { nodes, captions, fits_template: weights.template > 0.0, regions, positions }
    }
}
