//! What a model says of imagined scenes, for it to rehearse while it is fine-tuned. Its own training photos are not at
//! hand, and without these it would caption every photo in the manner of the few new ones.

use half::f16;
use mcnoc_compute::cpu::simd;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::{Embedding, Example, ImageFeatures, PhotolessText};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::decoder::Decoder;
use super::novel_names::{NovelNames, sentence};
use crate::generator::sampling::{Sampler, one_stream_each};
use crate::imagined::{draw_box, imagine};
use crate::nodes::Nodes;
use crate::spec::ModelSpec;
use crate::text::Prompt;

const CAPTIONS_A_SCENE: usize = 3;
/// Scenes decoded at once.
const BATCH: usize = 32;
/// As `decode.sample_floor`.
const SAMPLE_FLOOR: f32 = 0.005;
/// The share of the scenes that have a second object, which the manual relates to the first.
const PAIR_SHARE: f64 = 0.7;

impl Decoder {
    /// `count` scenes with captions sampled from the model. Their whole-image features lie towards those of `photos`, so
    /// that nothing but its objects tells a scene from a photo. There are none if it cannot [learn from text](ModelSpec::takes_text).
    pub fn rehearsal(&self, count: usize, photos: &[&ImageFeatures], seed: u64) -> Vec<Example> {
        let spec = self.spec();
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let scenes = (0..count).filter(|_| spec.takes_text()).filter_map(|_| draw_scene(spec, photos, &mut rng));
        let mut scenes = Vec::from_iter(scenes);
        let names = NovelNames::new(spec, 1);
        for batch in scenes.chunks_mut(BATCH) {
            let images = Vec::from_iter(batch.iter().map(|scene| &scene.image));
            let novelty = vec![0.0; images.len() * crate::nodes::padded_count(&images)];
            let encoded = self.network.encode(Nodes::new(&images, spec), novelty);
            let prompts = Vec::from_iter((0..batch.len()).map(Prompt::uncued));
            let sampler = Sampler {
                streams: one_stream_each(batch.len(), CAPTIONS_A_SCENE),
                floor: Some(SAMPLE_FLOOR),
                max_words: spec.architecture.longest_caption,
                tokeniser: &*spec.tokeniser,
            };
            let rngs = prompts.iter().map(|_| ChaCha8Rng::seed_from_u64(rng.random())).collect();
            let drawn = sampler.draw(&mut *encoded.language_model(&prompts, &[]), &prompts, rngs);
            for (scene, samples) in batch.iter_mut().zip(drawn) {
                let captions =
                    samples.iter().map(|sample| vec![sentence(&names.spell(&sample.tokens).words); sample.times]);
                scene.annotations.captions = captions.flatten().collect();
            }
        }
        scenes
    }
}

fn draw_scene(spec: &ModelSpec, photos: &[&ImageFeatures], rng: &mut ChaCha8Rng) -> Option<Example> {
    let classes = spec.classes();
    let known = Vec::from_iter(classes.objects().filter(|&class| spec.is_known(class)));
    let weight = |class: &ClassId| (spec.stats.mentions[class.0] as f64).sqrt();
    let first = *known.choose_weighted(rng, weight).ok()?;
    let related = spec.manual.links.of(first.0).iter().map(|link| ClassId(link.other));
    let related = Vec::from_iter(related.filter(|class| known.contains(class)));
    let second = related.choose(rng).copied().filter(|_| rng.random_bool(PAIR_SHARE));
    let objects = Vec::from_iter([first].into_iter().chain(second).map(|class| classes[class].name.clone()));
    let boxes = objects.iter().map(|_| draw_box(rng)).collect();
    let mut scene = imagine(&PhotolessText { objects, boxes, ..PhotolessText::default() }, spec, rng);

    let floats = |values: &[f16]| Vec::from_iter(values.iter().map(|value| value.to_f32()));
    let mut whole = floats(&photos.choose(rng)?.image_feature.0);
    let regions = scene.image.boxes.len().max(1) as f32;
    scene.image.features.rows().for_each(|row| simd::add(&mut whole, regions.recip(), &floats(row)));
    let length = simd::dot(&whole, &whole).sqrt() + 1e-6;
    scene.image.image_feature = Embedding(whole.iter().map(|value| f16::from_f32(value / length)).collect());
    Some(scene)
}
