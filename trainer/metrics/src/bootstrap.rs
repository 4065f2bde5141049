//! Percentile intervals and a paired test, from images drawn with replacement.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::statistic::{Statistic, rounded};

/// The share of resamples beyond each end of a 95% interval.
const TAIL: f64 = 0.025;

/// The lower and upper end of a 95% confidence interval.
pub type Interval = [f64; 2];

/// One figure of two systems, on the same images.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Comparison {
    /// The other system's score.
    pub other: f64,
    /// Ours less theirs.
    pub difference: f64,
    /// Of the difference.
    pub interval: Interval,
    /// Twice the share of resamples whose difference is 0 or lies on the rarer side of it.
    pub p: f64,
}

/// How often each image is drawn, in each resample. Every figure and system uses the same draws.
pub struct Resampling(Vec<Vec<u8>>);

impl Resampling {
    /// At least one resample of `images` images.
    pub fn new(images: usize, resamples: usize, seed: u64) -> Self {
        let draw = |resample: usize| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let mut times = vec![0_u8; images];
            rng.set_stream(resample as u64);
            for _ in 0..images {
                let drawn = &mut times[rng.random_range(0..images)];
                *drawn = drawn.saturating_add(1);
            }
            times
        };
        Self((0..resamples.max(1)).into_par_iter().map(draw).collect())
    }

    fn scores(&self, statistic: &Statistic) -> Vec<f64> {
        self.0.par_iter().map(|times| statistic.weighted(&|image| f64::from(times[image]))).collect()
    }

    /// The interval of a figure of this many images.
    pub fn interval(&self, statistic: &Statistic) -> Interval {
        percentiles(self.scores(statistic))
    }

    /// A paired test of two figures of the same images.
    pub fn compare(&self, ours: &Statistic, theirs: &Statistic) -> Comparison {
        let gaps =
            Vec::from_iter(self.scores(ours).iter().zip(self.scores(theirs)).map(|(ours, theirs)| ours - theirs));
        let on_side = |sign: f64| gaps.iter().filter(|&&gap| gap * sign >= 0.0).count();
        // The observed sample counts as one more, so that p is never 0.
        let p = 2.0 * (on_side(1.0).min(on_side(-1.0)) + 1) as f64 / (gaps.len() + 1) as f64;
        let other = theirs.value();
        let difference = rounded(ours.value() - theirs.value());
        Comparison { other, difference, interval: percentiles(gaps), p: rounded(p.min(1.0)) }
    }
}

fn percentiles(mut scores: Vec<f64>) -> Interval {
    scores.sort_by(f64::total_cmp);
    [TAIL, 1.0 - TAIL].map(|share| rounded(scores[(share * (scores.len() - 1) as f64).round() as usize]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean(of_image: impl Fn(usize) -> bool) -> Statistic {
        Statistic::ratio(&Vec::from_iter(0..400), |image| [f64::from(of_image(image)), 1.0])
    }

    #[test]
    fn the_interval_of_a_share_is_the_binomial_one() {
        // 50 ± 1.96 × sqrt(50 × 50 / 400)
        let [low, high] = Resampling::new(400, 4000, 0).interval(&mean(|image| image % 2 == 0));
        assert!((low - 45.1).abs() < 0.4 && (high - 54.9).abs() < 0.4, "{low} {high}");
    }

    #[test]
    fn pairing_finds_a_gap_that_lies_well_inside_both_intervals() {
        let resampling = Resampling::new(400, 1000, 0);
        let theirs = mean(|image| image % 2 == 0);
        let better = resampling.compare(&mean(|image| image % 2 == 0 || image < 16), &theirs);
        assert!(better.difference == 2.0 && better.interval[0] > 0.0 && better.p < 0.01, "{better:?}");
        assert!(resampling.compare(&mean(|image| image % 2 == 1), &theirs).p > 0.5);
        assert_eq!(resampling.compare(&theirs, &theirs).p, 1.0);
    }
}
