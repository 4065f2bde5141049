//! Linear models over hashed features.
//!
//! A feature's hash picks a place in one flat table, and the weights from there on are its votes
//! for each slot. So a model stores no feature names, and scoring is one read a feature.

pub(crate) mod beam;
mod learner;

use std::ops::AddAssign;

pub(crate) use learner::Learner;

/// The most slots that a feature votes for.
const WIDEST: usize = 128;

/// A hash of a word or of a combination of hashes. Stored weights depend on every bit of it.
pub(crate) type Feature = u64;

pub(crate) const fn mix(feature: Feature, value: u64) -> Feature {
    (feature.rotate_left(26) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(crate) fn hash(text: &str) -> Feature {
    mix(
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)),
        1,
    )
}

/// Adds one feature for each bracketed combination. `$family` keeps the templates of one call
/// apart from those of another.
macro_rules! features {
    ($out:expr, $family:expr => $([$($value:expr),*])*) => {{
        let mut template: u64 = $family * 1000;
        $out.extend_from_slice(&[$({
            template += 1;
            let feature = $crate::linear::mix(0, template);
            $(let feature = $crate::linear::mix(feature, $value as u64);)*
            feature
        }),*]);
    }};
}
pub(crate) use features;

/// A weight, and a type wide enough to sum one for each feature.
pub(crate) trait Weight: Copy + Sync {
    type Sum: Copy + Default + AddAssign + From<Self> + Into<i32>;
}

/// As stored. No more than 256 features may be summed.
impl Weight for i8 {
    type Sum = i16;
}

/// While learning.
impl Weight for i16 {
    type Sum = i32;
}

#[derive(Clone)]
pub(crate) struct Weights<W = i8> {
    pub(crate) values: Vec<W>,
    /// The size of one perceptron update, in sixteenths of a weight.
    pub(crate) unit: i32,
}

impl<W: Weight> Weights<W> {
    /// Whether `length` weights can be a table.
    pub(crate) fn fits(length: usize) -> bool {
        length.checked_sub(WIDEST).is_some_and(|places| places > 1 && places.is_power_of_two())
    }

    fn place(&self, feature: Feature) -> usize {
        (feature >> (u64::BITS - (self.values.len() - WIDEST).trailing_zeros())) as usize
    }

    pub(crate) fn scores<const SLOTS: usize>(&self, features: &[Feature]) -> [i32; SLOTS] {
        // Most rows are out of the cache. Touching each in a short loop lets the misses overlap.
        for &feature in features {
            let place = self.place(feature);
            std::hint::black_box((self.values[place], self.values[place + SLOTS - 1]));
        }
        let mut sums = [W::Sum::default(); SLOTS];
        for &feature in features {
            let votes = &self.values[self.place(feature)..][..SLOTS];
            for slot in 0..SLOTS {
                sums[slot] += votes[slot].into();
            }
        }
        sums.map(Into::into)
    }

    /// `updates` perceptron updates, as a score.
    pub(crate) fn worth(&self, updates: i32) -> i32 {
        updates * self.unit / 16
    }
}

/// The first of the best-scoring choices.
pub(crate) fn best<T>(scored: impl IntoIterator<Item = (T, i32)>) -> Option<T> {
    scored.into_iter().min_by_key(|&(_, score)| -score).map(|(choice, _)| choice)
}
