//! Percentile intervals and a paired test, from images drawn with replacement.
//!
//! With several seeds, each resample also draws their mean anew. It takes that from Student's t, since three or five
//! seeds drawn with replacement would give far too narrow an interval.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::statistic::{Statistic, rounded};

/// The share of resamples beyond each end of a 95% interval.
const TAIL: f64 = 0.025;

/// The golden ratio, whose multiples spread most evenly round a circle.
const GOLDEN: f64 = 1.618_033_988_749_895;

/// The lower and upper end of a 95% confidence interval.
pub type Interval = [f64; 2];

/// One figure of two systems, on the same images.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Comparison {
    /// The other system's score.
    pub other: f64,
    /// Ours less theirs.
    pub difference: f64,
    /// The interval of the difference.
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
        self.compare_over_seeds(std::slice::from_ref(ours), std::slice::from_ref(theirs), true)
    }

    /// The interval of the mean of a figure over `seeds`, of which there is at least one.
    pub fn interval_over_seeds(&self, seeds: &[Statistic]) -> Interval {
        let mut scores = self.scores(&Statistic::Mean(seeds.to_vec()));
        add_seed_error(&mut scores, &values(seeds), GOLDEN);
        percentiles(scores)
    }

    /// A test of two such means, paired by image. With `share_seeds`, both lists have the same seeds in one order, and
    /// it is paired by seed too.
    pub fn compare_over_seeds(&self, ours: &[Statistic], theirs: &[Statistic], share_seeds: bool) -> Comparison {
        let [our_mean, their_mean] = [ours, theirs].map(|seeds| Statistic::Mean(seeds.to_vec()));
        let mut gaps = differences(&self.scores(&our_mean), &self.scores(&their_mean));
        if share_seeds {
            add_seed_error(&mut gaps, &differences(&values(ours), &values(theirs)), GOLDEN);
        } else {
            add_seed_error(&mut gaps, &values(ours), GOLDEN);
            gaps.reverse();
            add_seed_error(&mut gaps, &values(theirs), std::f64::consts::SQRT_2);
        }
        let on_side = |sign: f64| gaps.iter().filter(|&&gap| gap * sign >= 0.0).count();
        // The observed sample counts as one more, so that p is never 0.
        let p = 2.0 * (on_side(1.0).min(on_side(-1.0)) + 1) as f64 / (gaps.len() + 1) as f64;
        let other = their_mean.value();
        Comparison {
            other,
            difference: rounded(our_mean.value() - other),
            interval: percentiles(gaps),
            p: rounded(p.min(1.0)),
        }
    }
}

fn values(seeds: &[Statistic]) -> Vec<f64> {
    seeds.iter().map(Statistic::value).collect()
}

fn differences(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours - theirs).collect()
}

/// Adds to each of `scores` the standard error of the mean of `seeds`, times a draw of Student's t by Bailey's polar
/// method. The draws lie on a lattice, whose angles are multiples of `turn`, so that even few of them fill the tails.
fn add_seed_error(scores: &mut [f64], seeds: &[f64], turn: f64) {
    if seeds.len() < 2 {
        return;
    }
    let count = seeds.len() as f64;
    let freedom = count - 1.0;
    let mean = seeds.iter().sum::<f64>() / count;
    let standard_error = (seeds.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom / count).sqrt();
    let draws = scores.len() as f64;
    for (index, score) in scores.iter_mut().enumerate() {
        let uniform = (index as f64 + 0.5) / draws;
        let radius = (freedom * (uniform.powf(-2.0 / freedom) - 1.0)).sqrt();
        *score += standard_error * radius * (TAU * turn * index as f64).cos();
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
    fn where_only_seeds_differ_the_interval_is_students() {
        let resampling = Resampling::new(400, 1000, 0);
        let constant = |share: f64| Statistic::ratio(&Vec::from_iter(0..400), |_| [share, 100.0]);
        // Their standard errors are 1 / sqrt(3) and 1 / sqrt(2).
        for (seeds, half_width) in
            [(&[49.0, 50.0, 51.0][..], 4.303 * 0.577), (&[48., 49., 50., 51., 52.], 2.776 * 0.707)]
        {
            let [low, high] = resampling.interval_over_seeds(&Vec::from_iter(seeds.iter().copied().map(constant)));
            assert!(
                [50.0 - low, high - 50.0].iter().all(|reach| (reach / half_width - 1.0).abs() < 0.05),
                "{low} {high}"
            );
        }
        // A gain of t = 2 over three seeds is no finding, unless each seed has it against its own baseline.
        let ours = [50.15, 51.15, 52.15].map(constant);
        assert!(resampling.compare_over_seeds(&ours, &[50.0; 3].map(constant), true).p > 0.1);
        assert!(resampling.compare_over_seeds(&ours, &[49.0, 50.0, 51.0].map(constant), true).p < 0.01);
        assert!(resampling.compare_over_seeds(&ours, &[49.0, 50.0, 51.0].map(constant), false).p > 0.1);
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
