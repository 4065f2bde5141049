//! Recognises an added object by its example photos, without training.
//!
//! A photo's *likeness* to an object is its highest cosine with one of the examples. The matcher's logit of the object's
//! name is raised with that: by a little, and by as much as the name falls short on the examples themselves. So a name
//! that the matcher knows is checked by it, and one that means nothing to it is carried by the examples alone.
//!
//! A region's *distinctness* is its cosine with an example's box, on a scale from the best that any region of an ordinary
//! photo reaches, which is 0, to a copy, which is 1. It finds a small object, and says where any object is.

use mcnoc_compute::cpu::simd;
use mcnoc_model::Recognised;
use mcnoc_model::tuning::{
    DISTINCTNESS, EXAMPLE_MARGIN, LEAST_RECOGNISED, LIKENESS, LONE_LIKENESS, MOST_EXAMPLE_WEIGHT, SMALL_SHARE,
};
use mcnoc_schemas::ClassId;

/// A photo with a higher cosine is the example itself.
const SAME_PHOTO: f32 = 0.9999;

/// What the two pretrained models make of one photo.
#[derive(Clone, Debug, Default)]
pub(crate) struct PhotoVectors {
    /// DINOv2's, at unit length.
    pub(crate) appearance: Vec<f32>,
    /// The matcher's, whose length is its logit scale. It is empty without a matcher.
    pub(crate) matched: Vec<f32>,
    /// Of an example, its box if it has one. Of any other photo, its first regions.
    pub(crate) parts: Vec<Part>,
}

/// A box of a photo.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// DINOv2's, at unit length.
    pub(crate) vector: Vec<f32>,
    /// Of the photo's area.
    pub(crate) share: f32,
}

impl Part {
    /// How distinctly `other` is like it, given the highest cosine that it has in `ordinary` photos.
    pub(crate) fn distinctness(&self, ordinary: f32, other: &Self) -> f32 {
        (simd::dot(&self.vector, &other.vector) - ordinary) / (1.0 - ordinary).max(f32::EPSILON)
    }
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
    /// The highest cosine of its box with a region of an ordinary photo.
    pub(crate) ordinary_likeness: f32,
}

/// The region of `photo` that is most distinctly like a box of `examples`, and its distinctness, if that is above 0.
fn likest_region(examples: &[&ExamplePhoto], photo: &PhotoVectors) -> Option<(usize, f32)> {
    let boxes = examples.iter().filter_map(|example| Some((example.vectors.parts.first()?, example.ordinary_likeness)));
    let pairs = boxes
        .flat_map(|(own, ordinary)| photo.parts.iter().map(move |part| own.distinctness(ordinary, part)).enumerate());
    pairs.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, distinctness)| distinctness > 0.0)
}

/// Raises `name_logits`, which are empty without a matcher, and gives the object that `photo` shows, if any. With
/// `leaves_itself_out`, an example is judged as a new photo would be.
pub(crate) fn recognise(
    examples: &[ExamplePhoto],
    photo: &PhotoVectors,
    name_logits: &mut [f32],
    leaves_itself_out: bool,
) -> Option<Recognised> {
    // The score of each of these is its weight, until the names have been weighed.
    let mut alike = Vec::new();
    let mut small = Vec::new();
    for of_class in examples.chunk_by(|a, b| a.class == b.class) {
        let class = of_class[0].class;
        let others = Vec::from_iter(
            of_class.iter().filter(|example| !(leaves_itself_out && example.vectors.is_same_photo(photo))),
        );
        let likest = likest_region(&others, photo);
        let region = likest.map(|(region, _)| region);
        let is_mostly_background =
            |example: &ExamplePhoto| example.vectors.parts.iter().any(|part| part.share < SMALL_SHARE);
        let counted = others.iter().filter(|example| region.is_some() || !is_mostly_background(example));
        let weight = counted.map(|example| example.vectors.weight(photo)).fold(0.0, f32::max);
        let shortfall = others.iter().map(|example| example.shortfall).sum::<f32>() / others.len().max(1) as f32;
        if let Some(logit) = name_logits.get_mut(class.0) {
            *logit += (shortfall + EXAMPLE_MARGIN) * weight.min(MOST_EXAMPLE_WEIGHT);
        }
        alike.extend((weight > 0.0).then_some(Recognised { class, score: weight, region }));
        if let Some((_, distinctness)) = likest.filter(|&(region, _)| photo.parts[region].share < SMALL_SHARE) {
            let score = (distinctness - DISTINCTNESS.start) / (DISTINCTNESS.end - DISTINCTNESS.start);
            small.extend((score > 0.0).then_some(Recognised { class, score: score.min(1.0), region }));
        }
    }
    let mut probabilities = name_logits.to_vec();
    if !probabilities.is_empty() {
        simd::softmax(&mut probabilities, 1.0, 1.0);
    }
    let probability = |class: ClassId| probabilities.get(class.0).copied().unwrap_or(1.0);
    let by_score = |a: &Recognised, b: &Recognised| a.score.total_cmp(&b.score);
    let subject = alike.into_iter().filter(|found| probability(found.class) >= LEAST_RECOGNISED).max_by(by_score);
    let subject = subject.map(|found| Recognised { score: probability(found.class) * found.score.min(1.0), ..found });
    // Beside the photo's subject, a region that is like another object is mostly a part of that subject.
    small.retain(|found| subject.is_none_or(|subject| subject.class == found.class));
    small.into_iter().chain(subject).max_by(by_score)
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
            parts: Vec::new(),
        }
    }

    fn example(class: usize, vectors: PhotoVectors, shortfall: f32) -> ExamplePhoto {
        ExamplePhoto { class: ClassId(class), vectors, shortfall, ordinary_likeness: 0.4 }
    }

    #[test]
    fn examples_carry_a_name_that_means_nothing_and_a_name_that_is_known_checks_them() {
        let recognised = |shortfall: f32, angle: f32, leaves_itself_out: bool| {
            let examples = [example(1, at(0.0, true), shortfall)];
            recognise(&examples, &at(angle, true), &mut [10.0, 0.0], leaves_itself_out).map(|found| found.class)
        };
        assert_eq!(recognised(10.0, 0.7, false), Some(ClassId(1)));
        assert_eq!([recognised(0.0, 0.7, false), recognised(10.0, 1.3, false), recognised(10.0, 0.0, true)], [None; 3]);
    }

    #[test]
    fn without_a_matcher_the_nearest_example_decides() {
        let examples = [(3, 0.0), (5, 0.9)].map(|(class, angle)| example(class, at(angle, false), 0.0));
        let expected = Recognised { class: ClassId(5), score: 1.0, region: None };
        assert_eq!(recognise(&examples, &at(0.6, false), &mut [], false), Some(expected));
        assert_eq!(recognise(&examples, &at(2.5, false), &mut [], false), None);
    }

    #[test]
    fn a_small_object_is_found_on_another_background_and_its_background_alone_is_not_it() {
        let photo = |background: f32, parts: &[f32]| PhotoVectors {
            parts: parts.iter().map(|&angle| Part { vector: at(angle, false).appearance, share: 0.05 }).collect(),
            ..at(background, false)
        };
        let examples = [example(2, photo(0.0, &[0.0]), 0.0)];
        let expected = Recognised { class: ClassId(2), score: 1.0, region: Some(1) };
        assert_eq!(recognise(&examples, &photo(2.0, &[1.5, 0.2]), &mut [], false), Some(expected));
        assert_eq!(recognise(&examples, &photo(0.1, &[1.5, 2.0]), &mut [], false), None);
    }
}
