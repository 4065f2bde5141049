//! Regions for text that has no photo, so that any generator can learn from it as from an image.
//!
//! Each box, and each object that a caption names, may become a region whose feature lies towards its name's vector.
//! Some are missed and a few false ones are added, as a detector would have it.

use half::f16;
use mcnoc_compute::cpu::simd;
use mcnoc_language::tokenise;
use mcnoc_schemas::table::{Annotations, Embedding, Example, FeatureMatrix, ImageFeatures, PhotolessText};
use mcnoc_schemas::{ClassId, Corners};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::spec::ModelSpec;

const SIDE: f32 = 1000.0;
const MOST_REGIONS: usize = 16;
/// The shares of the boxes, and of the other objects that captions name, that become regions.
const BOXES_FOUND: f64 = 0.85;
const MENTIONS_FOUND: f64 = 0.6;
/// How far a feature lies from the mean, along its name's vector. OWL-ViT's lie about as far.
const NAME_WEIGHT: f32 = 0.5;
/// The largest noise in a feature, in standard deviations of the real ones.
const NOISE: f32 = 1.2;
const LOGIT_SCALE: f32 = 11.0;

struct Region {
    class: ClassId,
    corners: Corners,
    score: f32,
}

/// The spec's class vectors must be the detector's.
pub(crate) fn imagine(text: &PhotolessText, spec: &ModelSpec, rng: &mut ChaCha8Rng) -> Example {
    let mut regions = draw_regions(text, spec, rng);
    regions.sort_by(|a, b| b.score.total_cmp(&a.score));
    regions.truncate(MOST_REGIONS);

    let stats = &spec.stats;
    let mut image = ImageFeatures {
        width: SIDE as i32,
        height: SIDE as i32,
        features: FeatureMatrix { width: stats.feature_width(), values: Vec::new() },
        // This is standardised to zeros, which tells the generator that there is no photo.
        image_feature: Embedding(stats.feature_mean.iter().copied().map(f16::from_f32).collect()),
        ..ImageFeatures::default()
    };
    for Region { class, corners, score } in regions {
        let name = &spec.classes.vectors[class.0];
        let moments = stats.feature_mean.iter().zip(&stats.feature_spread);
        let mut feature =
            Vec::from_iter(moments.map(|(mean, deviation)| mean + deviation * rng.random_range(-NOISE..NOISE)));
        simd::add(&mut feature, NAME_WEIGHT, name);
        image.logit_shift.push((score / (1.0 - score)).ln() / LOGIT_SCALE - simd::dot(&feature, name));
        image.logit_scale.push(LOGIT_SCALE);
        image.features.values.extend(feature.into_iter().map(f16::from_f32));
        image.boxes.push(Corners(corners.0.map(|share| share * SIDE)));
        image.scores.push(score);
    }
    Example { image, annotations: Annotations { captions: text.captions.clone(), ..Annotations::default() } }
}

fn draw_regions(text: &PhotolessText, spec: &ModelSpec, rng: &mut ChaCha8Rng) -> Vec<Region> {
    let classes = spec.classes();
    let mut regions = Vec::new();
    for (name, &corners) in text.objects.iter().zip(&text.boxes) {
        if let Some(class) = classes.find(name).filter(|_| rng.random_bool(BOXES_FOUND)) {
            let highest = 0.25 + 0.5 * corners.area().clamp(0.0, 1.0).powf(0.25);
            regions.push(Region { class, corners, score: rng.random_range(0.1..highest) });
        }
    }
    let mut named = Vec::from_iter(
        text.captions.iter().flat_map(|caption| classes.mentions(&tokenise(caption))).map(|(class, _)| class),
    );
    named.sort();
    named.dedup();
    named.retain(|&class| regions.iter().all(|region| region.class != class));
    for class in named {
        if rng.random_bool(MENTIONS_FOUND) {
            // A man takes the box of a person.
            match regions.iter_mut().find(|region| classes.lineage(class).any(|kind| kind == region.class)) {
                Some(region) => region.class = class,
                None => regions.push(Region { class, corners: draw_box(rng), score: rng.random_range(0.08..0.45) }),
            }
        }
    }
    // The false regions are mostly of what the detector often sees, such as clothing.
    let possible = Vec::from_iter(classes.objects().filter(|&class| !spec.held_out().hides(class)));
    let weight = |class: &ClassId| 1.0 + (spec.stats.sighted_images(*class)).sqrt();
    for _ in 0..rng.random_range(1..=5) {
        if let Ok(&class) = possible.choose_weighted(rng, weight) {
            regions.push(Region { class, corners: draw_box(rng), score: rng.random_range(0.06..0.25) });
        }
    }
    regions
}

pub(crate) fn draw_box(rng: &mut ChaCha8Rng) -> Corners {
    let [width, height] = [0; 2].map(|_| rng.random_range(0.08..0.7_f32));
    let [x, y] = [width, height].map(|side| rng.random_range(0.0..1.0 - side));
    Corners([x, y, x + width, y + height])
}
