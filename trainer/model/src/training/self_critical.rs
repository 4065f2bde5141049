//! Self-critical training on CIDEr-D (Rennie et al., "Self-critical Sequence Training for Image
//! Captioning"). Each sample's baseline is the mean of the image's other samples.

use mcnoc_compute::Kernels;
use mcnoc_language::{inflect, tokenise};
use mcnoc_metrics::CiderVector;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::generator::SceneReader;
use crate::generator::sampling::{Sampler, one_stream_each};
use crate::nodes::NodeTensors;
use crate::spec::ModelSpec;
use crate::text::{Caption, Cue, PackedCaptions, Prompt, TokenId};

/// What a slot without a cue stands for. No reference has it.
const NO_NAME: &str = "unnamed0";

/// The reward of one image's samples.
pub(crate) struct Reward {
    references: Vec<CiderVector>,
    cue: Option<Cue>,
    /// The words that each slot stands for.
    slot_names: Vec<Vec<String>>,
}

impl Reward {
    pub(crate) fn new(
        image: &ImageFeatures,
        references: &[Vec<String>],
        object: Option<ClassId>,
        spec: &ModelSpec,
    ) -> Self {
        let name = object.and_then(|class| spec.classes()[class].spoken.first()).map_or(NO_NAME, String::as_str);
        Self {
            references: references.iter().map(|words| spec.stats.ngrams.prepare(words)).collect(),
            cue: object.map(|class| spec.conventions().cue(spec, image, &[class])),
            slot_names: vec![tokenise(name), tokenise(&inflect::plural(name))],
        }
    }

    fn cider_d(&self, tokens: &[TokenId], spec: &ModelSpec) -> f32 {
        let mut words = Vec::new();
        for &token in tokens {
            match spec.tokeniser.slots().position(|slot| slot == token) {
                Some(slot) => words.extend_from_slice(&self.slot_names[slot]),
                None => spec.tokeniser.append(&mut words, token),
            }
        }
        let ours = spec.stats.ngrams.prepare(&words);
        self.references.iter().map(|reference| ours.cider_d(reference)).sum::<f64>() as f32
            / self.references.len() as f32
    }
}

/// Samples whose cross-entropy gives the policy gradient.
pub(crate) struct SelfCritical {
    /// Each is weighted by its advantage.
    pub(crate) captions: PackedCaptions,
    /// Their mean CIDEr-D, times 100.
    pub(crate) mean_reward: f32,
}

impl SelfCritical {
    /// Draws `count` captions of each image.
    pub(crate) fn sample<B: Kernels>(
        generator: &dyn SceneReader<B>,
        nodes: &NodeTensors<B>,
        rewards: &[Reward],
        count: usize,
        spec: &ModelSpec,
        mut rng: ChaCha8Rng,
    ) -> Self {
        let prompts =
            Vec::from_iter(rewards.iter().enumerate().map(|(image, reward)| Prompt { image, cue: reward.cue.clone() }));
        let prefix = generator.read(nodes);
        let mut model = prefix.language_model(&prompts, &[]);
        let max_words = spec.architecture.longest_caption;
        let sampler = Sampler {
            streams: one_stream_each(prompts.len(), count),
            floor: None,
            max_words,
            tokeniser: &*spec.tokeniser,
        };
        let drawn =
            sampler.draw(&mut *model, &prompts, prompts.iter().map(|_| ChaCha8Rng::from_rng(&mut rng)).collect());
        let mut captions = Vec::new();
        let mut total = 0.0;
        for ((prompt, reward), samples) in prompts.iter().zip(rewards).zip(drawn) {
            let scores = Vec::from_iter(samples.iter().map(|sample| reward.cider_d(&sample.tokens, spec)));
            let sum: f32 = samples.iter().zip(&scores).map(|(sample, score)| sample.times as f32 * score).sum();
            total += sum;
            for (sample, score) in samples.into_iter().zip(scores) {
                let baseline = (sum - score) / (count - 1) as f32;
                captions.push(Caption {
                    weight: sample.times as f32 * (score - baseline),
                    has_end: !spec.tokeniser.is_cut_short(&sample.tokens, max_words),
                    ..Caption::new(prompt.clone(), sample.tokens)
                });
            }
        }
        // The loss is a mean over captions, and equal samples have become one.
        let samples = (count * rewards.len()) as f32;
        let share = captions.len() as f32 / samples;
        captions.iter_mut().for_each(|caption| caption.weight *= share);
        Self { captions: PackedCaptions::new(captions), mean_reward: 100.0 * total / samples }
    }
}
