//! Recognises an added object by its example photos, without training.
//!
//! A photo's *likeness* to an object is its highest cosine with one of the examples. The matcher's logit of the object's
//! name is raised with that: by a little, and by as much as the name falls short on the examples themselves. So a name
//! that the matcher knows is checked by it, and one that means nothing to it is carried by the examples alone.

use mcnoc_compute::cpu::simd;
use mcnoc_model::tuning::{EXAMPLE_MARGIN, LEAST_RECOGNISED, LIKENESS, LONE_LIKENESS, MOST_EXAMPLE_WEIGHT};
use mcnoc_schemas::ClassId;

/// A photo with a higher cosine is the example itself.
const SAME_PHOTO: f32 = 0.9999;

/// What the two pretrained models make of one photo.
#[derive(Clone, Debug)]
pub(crate) struct PhotoVectors {
    /// DINOv2's, at unit length.
    pub(crate) appearance: Vec<f32>,
    /// The matcher's, whose length is its logit scale. It is empty without a matcher.
    pub(crate) matched: Vec<f32>,
}

impl PhotoVectors {
    /// From 0 for a photo that is unlike it, through 1 for one that is alike.
    pub(crate) fn weight(&self, other: &Self) -> f32 {
        let cosine = |a: &[f32], b: &[f32]| simd::dot(a, b) / (simd::dot(a, a) * simd::dot(b, b)).sqrt();
        let appearance = simd::dot(&self.appearance, &other.appearance);
        let (likeness, range) = match self.matched.is_empty() || other.matched.is_empty() {
            true => (appearance, LONE_LIKENESS),
            false => (appearance.midpoint(cosine(&self.matched, &other.matched)), LIKENESS),
        };
        (likeness - range.start) / (range.end - range.start)
    }

    fn is_same_photo(&self, other: &Self) -> bool {
        simd::dot(&self.appearance, &other.appearance) > SAME_PHOTO
    }
}

/// One example photo of one class.
pub(crate) struct ExamplePhoto {
    pub(crate) class: ClassId,
    pub(crate) vectors: PhotoVectors,
    /// How far the logit of its class's name lies below the best name's.
    pub(crate) shortfall: f32,
}

/// Raises `name_logits`, which are empty without a matcher, and gives the class that `photo` is of, if any, with its
/// score. With `leaves_itself_out`, an example is judged as a new photo would be.
pub(crate) fn recognise(
    examples: &[ExamplePhoto],
    photo: &PhotoVectors,
    name_logits: &mut [f32],
    leaves_itself_out: bool,
) -> Option<(ClassId, f32)> {
    let mut weights = Vec::new();
    for of_class in examples.chunk_by(|a, b| a.class == b.class) {
        let others = Vec::from_iter(
            of_class.iter().filter(|example| !(leaves_itself_out && example.vectors.is_same_photo(photo))),
        );
        let weight = others.iter().map(|example| example.vectors.weight(photo)).fold(0.0, f32::max);
        let shortfall = others.iter().map(|example| example.shortfall).sum::<f32>() / others.len().max(1) as f32;
        if let Some(logit) = name_logits.get_mut(of_class[0].class.0) {
            *logit += (shortfall + EXAMPLE_MARGIN) * weight.min(MOST_EXAMPLE_WEIGHT);
        }
        weights.extend((weight > 0.0).then_some((of_class[0].class, weight)));
    }
    let mut probabilities = name_logits.to_vec();
    if !probabilities.is_empty() {
        simd::softmax(&mut probabilities, 1.0, 1.0);
    }
    let probability = |class: ClassId| probabilities.get(class.0).copied().unwrap_or(1.0);
    let likely = weights.into_iter().filter(|&(class, _)| probability(class) >= LEAST_RECOGNISED);
    likely.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(class, weight)| (class, probability(class) * weight.min(1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cosine of two is that of the angle between them.
    fn at(angle: f32, has_matcher: bool) -> PhotoVectors {
        let appearance = vec![angle.cos(), angle.sin()];
        PhotoVectors {
            matched: if has_matcher { vec![9.0 * angle.cos(), 9.0 * angle.sin()] } else { Vec::new() },
            appearance,
        }
    }

    #[test]
    fn examples_carry_a_name_that_means_nothing_and_a_name_that_is_known_checks_them() {
        let recognised = |shortfall: f32, angle: f32, leaves_itself_out: bool| {
            let examples = [ExamplePhoto { class: ClassId(1), vectors: at(0.0, true), shortfall }];
            recognise(&examples, &at(angle, true), &mut [10.0, 0.0], leaves_itself_out).map(|(class, _)| class)
        };
        assert_eq!(recognised(10.0, 0.7, false), Some(ClassId(1)));
        assert_eq!([recognised(0.0, 0.7, false), recognised(10.0, 1.3, false), recognised(10.0, 0.0, true)], [None; 3]);
    }

    #[test]
    fn without_a_matcher_the_nearest_example_decides() {
        let example =
            |(class, angle)| ExamplePhoto { class: ClassId(class), vectors: at(angle, false), shortfall: 0.0 };
        let examples = [(3, 0.0), (5, 0.9)].map(example);
        assert_eq!(recognise(&examples, &at(0.6, false), &mut [], false), Some((ClassId(5), 1.0)));
        assert_eq!(recognise(&examples, &at(2.5, false), &mut [], false), None);
    }
}
