//! The averaged perceptron. It counts in integers, so that fitting gives the same bytes everywhere.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::{Feature, WIDEST, Weights};

/// Stored weights reach this many updates. The few larger ones are cut.
const LARGEST: i64 = 64;

pub(crate) struct Learner {
    pub(crate) weights: Weights<i16>,
    /// The sum of each weight's changes times their moments, from which its mean follows.
    timed: Vec<i64>,
    moment: i64,
}

impl Learner {
    /// Calls `learn` on each of `examples` in each epoch, in a seeded order, and returns the mean
    /// weights. The mean is taken over `runs` fresh starts too, which steadies it at no cost in use.
    pub(crate) fn fit<E>(
        examples: &[E],
        bits: u32,
        (runs, epochs): (usize, usize),
        mut learn: impl FnMut(&mut Self, &E),
    ) -> Weights {
        let length = (1 << bits) + WIDEST;
        let mut learner =
            Self { weights: Weights { values: vec![0; length], unit: 16 }, timed: vec![0; length], moment: 0 };
        let mut order = Vec::from_iter(examples);
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for _ in 0..runs {
            for _ in 0..epochs {
                order.shuffle(&mut rng);
                for example in &order {
                    learn(&mut learner, example);
                    learner.moment += 1;
                }
            }
            for (weight, timed) in learner.weights.values.iter_mut().zip(&mut learner.timed) {
                *timed -= i64::from(std::mem::take(weight)) * learner.moment;
            }
        }
        let moments = learner.moment.max(1) * LARGEST;
        let most = i64::from(i8::MAX);
        let mean = |timed: &i64| ((-timed * most - timed.signum() * moments / 2) / moments).clamp(-most, most) as i8;
        Weights { values: learner.timed.iter().map(mean).collect(), unit: (16 * most / LARGEST) as i32 }
    }

    /// Adds `change` to the vote of each of `features` for `slot`.
    pub(crate) fn update(&mut self, features: &[Feature], slot: usize, change: i16) {
        for &feature in features {
            let place = self.weights.place(feature) + slot;
            self.weights.values[place] = self.weights.values[place].saturating_add(change);
            self.timed[place] += i64::from(change) * self.moment;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::{best, features};

    #[test]
    fn combined_features_learn_exclusive_or() {
        let describe = |(a, b): (bool, bool)| {
            let mut out = Vec::new();
            features!(out, 0 => [a] [b] [a, b]);
            out
        };
        let cases = [(false, false), (false, true), (true, false), (true, true)];
        let weights = Learner::fit(&cases, 12, (2, 30), |learner, &(a, b)| {
            let features = describe((a, b));
            let right = usize::from(a != b);
            let scores = learner.weights.scores::<2>(&features);
            if scores[right] <= scores[1 - right] + 4 {
                learner.update(&features, right, 1);
                learner.update(&features, 1 - right, -1);
            }
        });
        let answer = |case| best(weights.scores::<2>(&describe(case)).into_iter().enumerate()).unwrap();
        assert_eq!(cases.map(answer), [0, 1, 1, 0]);
    }
}
