//! Self-critical training on CIDEr-D (Rennie et al., "Self-critical Sequence Training for Image
//! Captioning"). Each sample's baseline is the mean of the image's other samples.

use burn::prelude::*;
use mcnoc_language::{inflect, tokenise};
use mcnoc_metrics::Prepared;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::Knowledge;
use crate::captioner::{Captioner, Encoded, Start, Stepper};
use crate::captions::Caption;
use crate::decode::sampling::Sampler;
use crate::vocabulary::WordId;

/// What a slot without a cue stands for. No reference has it.
const NO_NAME: &str = "unnamed0";

/// An image to write captions for, and what they are judged by.
pub(crate) struct Task {
    references: Vec<Prepared>,
    cue: Option<Vec<f32>>,
    /// What the two slots stand for.
    names: [Vec<String>; 2],
}

impl Task {
    pub(crate) fn new(
        image: &ImageFeatures,
        references: &[Vec<String>],
        object: Option<ClassId>,
        knowledge: &Knowledge,
    ) -> Self {
        let name = object.and_then(|class| knowledge.classes[class].spoken.first()).map_or(NO_NAME, String::as_str);
        Self {
            references: references.iter().map(|tokens| knowledge.facts.survey.ngrams.prepare(tokens)).collect(),
            cue: object.map(|class| knowledge.cue(image, class)),
            names: [tokenise(name), tokenise(&inflect::plural(name))],
        }
    }

    fn reward(&self, words: &[WordId], knowledge: &Knowledge) -> f32 {
        let vocabulary = &knowledge.vocabulary;
        let spell = |&word: &WordId| match vocabulary.slots().position(|slot| slot == word) {
            Some(number) => self.names[number].iter().map(String::as_str).collect(),
            None => vec![vocabulary.word(word)],
        };
        let ours = knowledge.facts.survey.ngrams.prepare(&Vec::from_iter(words.iter().flat_map(spell)));
        self.references.iter().map(|reference| ours.cider_d(reference)).sum::<f64>() as f32
            / self.references.len() as f32
    }
}

/// Samples captions, each weighted by how far it beats the others of its image, and gives their mean reward too.
pub(crate) fn explore<B: Backend>(
    captioner: &Captioner<B>,
    encoded: &Encoded<B>,
    tasks: &[Task],
    knowledge: &Knowledge,
    mut rng: ChaCha8Rng,
) -> (Vec<Caption>, f32) {
    let count = knowledge.config.train.critic_samples;
    let starts = Vec::from_iter(tasks.iter().enumerate().map(|(image, task)| Start { image, cue: task.cue.clone() }));
    let mut stepper = Stepper::new(captioner, encoded, &starts, captioner.embedding.val());
    let sampler = Sampler { counts: vec![count; starts.len()], floor: None, knowledge };
    let drawn = sampler.draw(&mut stepper, &starts, starts.iter().map(|_| ChaCha8Rng::from_rng(&mut rng)).collect());
    let (mut captions, mut total) = (Vec::new(), 0.0);
    for ((start, task), samples) in starts.into_iter().zip(tasks).zip(drawn) {
        let rewards = Vec::from_iter(samples.iter().map(|sample| task.reward(&sample.words, knowledge)));
        let sum: f32 = samples.iter().zip(&rewards).map(|(sample, reward)| sample.times as f32 * reward).sum();
        total += sum;
        for (sample, reward) in samples.into_iter().zip(rewards) {
            let weight = sample.times as f32 * (reward - (sum - reward) / (count - 1) as f32);
            let has_end = sample.words.len() < knowledge.config.model.max_words;
            captions.push(Caption {
                weight,
                has_end,
                cue: start.cue.clone(),
                ..Caption::new(start.image, sample.words)
            });
        }
    }
    // The loss is a mean over captions, and equal samples have become one.
    let share = captions.len() as f32 / (count * tasks.len()) as f32;
    captions.iter_mut().for_each(|caption| caption.weight *= share);
    (captions, 100.0 * total / (count * tasks.len()) as f32)
}
