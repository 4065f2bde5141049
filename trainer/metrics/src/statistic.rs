//! A score as a function of counts summed over images, so that it can be resampled.

use std::sync::Arc;

/// A figure, with the counts of each image behind it.
#[derive(Clone)]
pub enum Statistic {
    /// A formula of counts that are summed over images.
    Pooled(Arc<Counts>, Formula),
    /// The mean of several, such as those of several seeds.
    Mean(Vec<Statistic>),
}

/// From summed counts to a score, where 1 is 100 on the published scale.
pub type Formula = fn(&[f64]) -> f64;

/// A row of counts for each image of a group.
pub struct Counts {
    images: Vec<usize>,
    width: usize,
    values: Vec<f64>,
}

impl Counts {
    pub(crate) fn new<const N: usize>(images: &[usize], of_image: impl Fn(usize) -> [f64; N]) -> Arc<Self> {
        let values = images.iter().flat_map(|&image| of_image(image)).collect();
        Arc::new(Self { images: images.to_vec(), width: N, values })
    }

    fn rows(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.images.iter().copied().zip(self.values.chunks(self.width))
    }
}

/// `part / whole`, and 0 of nothing.
pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// To the four decimals that coco-caption's scores are compared at.
pub(crate) fn rounded(score: f64) -> f64 {
    (score * 1e4).round() / 1e4
}

impl Statistic {
    /// The sum of each image's first count over the sum of its second.
    pub fn ratio(images: &[usize], of_image: impl Fn(usize) -> [f64; 2]) -> Self {
        Self::Pooled(Counts::new(images, of_image), |sums| share(sums[0], sums[1]))
    }

    /// The mean of `scores` over the images that this figure is of, grouped as they are here.
    pub(crate) fn with_mean_of(&self, scores: &[f64]) -> Self {
        match self {
            Self::Pooled(counts, _) => Self::ratio(&counts.images, |image| [scores[image], 1.0]),
            Self::Mean(parts) => Self::Mean(parts.iter().map(|part| part.with_mean_of(scores)).collect()),
        }
    }

    /// The score if each image counted `weight(image)` times.
    pub(crate) fn weighted(&self, weight: &impl Fn(usize) -> f64) -> f64 {
        match self {
            Self::Pooled(counts, formula) => {
                let mut sums = vec![0.0; counts.width];
                for (image, row) in counts.rows() {
                    let weight = weight(image);
                    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
                }
                100.0 * formula(&sums)
            }
            Self::Mean(parts) => share(parts.iter().map(|part| part.weighted(weight)).sum(), parts.len() as f64),
        }
    }

    /// The score.
    pub fn value(&self) -> f64 {
        rounded(self.weighted(&|_| 1.0))
    }

    /// Each image's score by itself. A mean of groups has none.
    pub(crate) fn by_image(&self) -> Vec<(usize, f64)> {
        let Self::Pooled(counts, formula) = self else { return Vec::new() };
        counts.rows().map(|(image, row)| (image, rounded(100.0 * formula(row)))).collect()
    }
}
