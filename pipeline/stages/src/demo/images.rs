//! Makes up images: their boxes, what a detector would see in them, and their captions.

use std::collections::BTreeMap;

use half::f16;
use mcnoc_language::inflect::article;
use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures};
use mcnoc_schemas::{CocoBox, ImageId, Split};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::world::{Place, Subject, World};

const WIDTH: usize = 64;
/// The regions of an image, roughly, and the width of a feature.
pub(crate) const USUAL_FEATURES: [usize; 2] = [5, WIDTH];
pub(super) const IMAGE_SIZE: (i32, i32) = (640, 480);
const LOGIT_SHIFT: f32 = -0.75;
const LOGIT_SCALE: f32 = 12.0;
/// How far apart the names of look-alikes are, and how noisy a feature is, as vector lengths.
const NAME_GAP: f32 = 0.25;
const NOISE: f32 = 0.35;

pub(super) struct Image<'w> {
    pub(super) split: Split,
    pub(super) subject: &'w Subject,
    pub(super) objects: Vec<(&'w str, CocoBox)>,
    pub(super) captions: Vec<String>,
    pub(super) features: ImageFeatures,
}

/// A detector whose features share a space with the names, as OWL-ViT's do.
pub(super) struct Camera<'w> {
    world: &'w World,
    pub(super) names: BTreeMap<&'w str, Vec<f32>>,
    looks: BTreeMap<&'w str, Vec<f32>>,
}

fn unit(vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt();
    vector.into_iter().map(|x| x / length).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn direction(rng: &mut ChaCha8Rng) -> Vec<f32> {
    unit((0..WIDTH).map(|_| rng.random_range(-1.0..1.0)).collect())
}

fn shifted(vector: &[f32], by: &[f32], distance: f32) -> Vec<f32> {
    unit(vector.iter().zip(by).map(|(x, step)| x + distance * step).collect())
}

fn pick<'a, T>(items: &'a [T], rng: &mut ChaCha8Rng) -> &'a T {
    &items[rng.random_range(0..items.len())]
}

impl<'w> Camera<'w> {
    pub(super) fn new(world: &'w World, rng: &mut ChaCha8Rng) -> Self {
        let mut looks: BTreeMap<&str, Vec<f32>> =
            world.objects().into_iter().map(|name| (name, direction(rng))).collect();
        let mut names = looks.clone();
        for pair in &world.pairs {
            let look = direction(rng);
            let gap = direction(rng);
            for (subject, side) in [(&pair.first, 1.0), (&pair.second, -1.0)] {
                names.insert(&subject.name, shifted(&look, &gap, side * NAME_GAP));
                looks.insert(&subject.name, look.clone());
            }
        }
        for (name, kind) in &world.kinds {
            names.insert(kind, shifted(&names[name.as_str()], &direction(rng), NAME_GAP));
        }
        Self { world, names, looks }
    }

    pub(super) fn take(&self, id: i64, split: Split, rng: &mut ChaCha8Rng) -> Image<'w> {
        let subject = *pick(&Vec::from_iter(self.world.subjects()), rng);
        let x = rng.random_range(200.0..280.0);
        let y = rng.random_range(150.0..190.0);
        let mut objects = vec![(subject.name.as_str(), CocoBox([x, y, 160.0, 140.0]))];
        for (place, name) in &subject.around {
            let (dx, dy) = match place {
                Place::Near => (*pick(&[-150.0, 190.0], rng), 20.0),
                Place::On => (20.0, 150.0),
                Place::Under => (20.0, -130.0),
            };
            objects
                .push((name, CocoBox([x + dx, y + dy, rng.random_range(90.0..130.0), rng.random_range(90.0..120.0)])));
        }
        for corner in [[10.0, 10.0], [560.0, 400.0]].into_iter().take(rng.random_range(0..=2)) {
            objects.push((pick(&self.world.clutter, rng).as_str(), CocoBox([corner[0], corner[1], 60.0, 60.0])));
        }
        let captions = (0..5).map(|_| caption(subject, rng)).collect();
        let features = self.detect(ImageId(id), &objects, rng);
        Image { split, subject, objects, captions, features }
    }

    fn detect(&self, image_id: ImageId, objects: &[(&str, CocoBox)], rng: &mut ChaCha8Rng) -> ImageFeatures {
        let seen: Vec<Vec<f32>> =
            objects.iter().map(|(name, _)| shifted(&self.looks[name], &direction(rng), NOISE)).collect();
        let best_name = |feature: &Vec<f32>| {
            let logits =
                self.names.iter().map(|(name, vector)| (*name, (dot(feature, vector) + LOGIT_SHIFT) * LOGIT_SCALE));
            let (name, logit) = logits.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
            (Some(name.to_owned()), 1.0 / (1.0 + (-logit).exp()))
        };
        let (labels, scores) = seen.iter().map(best_name).unzip();
        let whole = unit((0..WIDTH).map(|index| seen.iter().map(|feature| feature[index]).sum()).collect());
        ImageFeatures {
            image_id,
            width: IMAGE_SIZE.0,
            height: IMAGE_SIZE.1,
            boxes: objects.iter().map(|&(_, drawn)| drawn.into()).collect(),
            features: FeatureMatrix {
                width: WIDTH,
                values: seen.iter().flatten().copied().map(f16::from_f32).collect(),
            },
            scores,
            labels,
            logit_shift: vec![LOGIT_SHIFT; objects.len()],
            logit_scale: vec![LOGIT_SCALE; objects.len()],
            image_feature: Embedding(whole.into_iter().map(f16::from_f32).collect()),
            ..ImageFeatures::default()
        }
    }
}

pub(super) fn with_article(name: &str) -> String {
    format!("{} {name}", article(name))
}

fn caption(subject: &Subject, rng: &mut ChaCha8Rng) -> String {
    let name = subject.other_name.as_ref().filter(|_| rng.random_bool(0.3)).unwrap_or(&subject.name);
    let (place, thing) = pick(&subject.around, rng);
    let name = with_article(name);
    let verb = &subject.verb;
    let place = place.word();
    let thing = with_article(thing);
    match rng.random_range(0..6) {
        0 => format!("There is {name} {place} {thing}."),
        1 => format!("A photo of {name} {verb} {place} {thing}."),
        2 => format!("{name} is {verb} {place} {thing}"),
        _ => format!("{name} {verb} {place} {thing}."),
    }
}
