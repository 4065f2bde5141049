//! Makes the detector worse by degrees, for the experiments on when a manual helps.

use half::f16;
use mcnoc_compute::cpu::simd;
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, ClassTable, HeldOut};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A name that the detector does not know looks to it like the mean of this many that it does.
const NEIGHBOURS: usize = 5;

/// Adds to each feature a random vector of `level` times its length. The direction depends on the image's id alone, so
/// every level and every run have the same.
pub(crate) fn add_noise(image: &mut ImageFeatures, level: f32) {
    let mut rng = ChaCha8Rng::seed_from_u64(image.image_id.0.cast_unsigned());
    let width = image.image_feature.0.len().max(1);
    for feature in image.features.values.chunks_mut(width).chain([&mut image.image_feature.0[..]]) {
        let mean_square = feature.iter().map(|value| value.to_f32().powi(2)).sum::<f32>() / width as f32;
        let step = level * mean_square.sqrt();
        for value in feature {
            let noisy = value.to_f32() + if rng.random() { step } else { -step };
            *value = f16::from_f32(noisy).clamp(f16::MIN, f16::MAX);
        }
    }
}

/// Moves the vector of each class that `held_out` hides the share `blur` of the way to the mean of its nearest boxed
/// classes, and keeps its length.
pub(super) fn blur_names(vectors: &mut [Vec<f32>], classes: &ClassTable, held_out: &HeldOut, blur: f32) {
    let mut known = Vec::from_iter(classes.ids().filter(|&class| classes[class].boxed && !held_out.hides(class)));
    for class in classes.ids().filter(|&class| held_out.hides(class)) {
        let original = vectors[class.0].clone();
        let likeness = |other: &ClassId| simd::dot(&original, &vectors[other.0]);
        known.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        let nearest = &known[..known.len().min(NEIGHBOURS)];
        let mut blurred = Vec::from_iter(original.iter().map(|value| (1.0 - blur) * value));
        for other in nearest {
            simd::add(&mut blurred, blur / nearest.len() as f32, &vectors[other.0]);
        }
        let scale = (simd::dot(&original, &original) / simd::dot(&blurred, &blurred).max(f32::MIN_POSITIVE)).sqrt();
        vectors[class.0] = blurred.into_iter().map(|value| scale * value).collect();
    }
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::Config;
    use mcnoc_schemas::table::{Class, Embedding};

    use super::*;

    #[test]
    fn noise_has_the_length_that_is_asked_for() {
        let mut image = ImageFeatures { image_feature: Embedding(vec![f16::ONE; 64]), ..ImageFeatures::default() };
        add_noise(&mut image, 0.5);
        let moves = Vec::from_iter(image.image_feature.0.iter().map(|value| value.to_f32() - 1.0));
        assert!(simd::dot(&moves, &moves) == 16.0 && moves.contains(&0.5) && moves.contains(&-0.5));
    }

    #[test]
    fn a_wholly_blurred_name_keeps_nothing_of_its_own_and_the_others_stay() {
        let class = |name: &str| Class { name: name.into(), boxed: true, ..Class::default() };
        let classes = ClassTable::new(["horse", "zebra"].map(class).to_vec());
        let settings = Config::overridden(&["dataset.held_out=[zebra]".into()]).unwrap().dataset;
        let mut vectors = [vec![1.0, 0.0], vec![1.2, 1.6]];
        blur_names(&mut vectors, &classes, &HeldOut::new(&settings, &classes).unwrap(), 1.0);
        assert_eq!(vectors, [[1.0, 0.0], [2.0, 0.0]]);
    }
}
