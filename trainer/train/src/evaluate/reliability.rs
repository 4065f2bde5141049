//! Whether the captions' confidence means anything: what it predicts, beside what the references bear out.

use serde::{Deserialize, Serialize};

/// The captions are divided into this many groups of one size, by their confidence.
const GROUPS: usize = 5;

/// Some captions of about one confidence.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ConfidenceGroup {
    /// How many they are.
    pub captions: usize,
    /// Their mean confidence.
    pub confidence: f64,
    /// The mean share of their content words that one of five references has.
    pub borne_out: f64,
}

/// `captions` are each one's confidence, and the share of it that is borne out. The least confident group is first.
pub(super) fn reliability(mut captions: Vec<(f32, f32)>) -> Vec<ConfidenceGroup> {
    captions.sort_by(|a, b| a.0.total_cmp(&b.0));
    let group = |group: &[(f32, f32)]| {
        let mean =
            |part: fn(&(f32, f32)) -> f32| group.iter().map(part).map(f64::from).sum::<f64>() / group.len() as f64;
        ConfidenceGroup {
            captions: group.len(),
            confidence: mean(|caption| caption.0),
            borne_out: mean(|caption| caption.1),
        }
    };
    captions.chunks(captions.len().div_ceil(GROUPS).max(1)).map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captions_are_grouped_by_their_confidence() {
        let groups = reliability([(1.0, 0.5), (0.25, 0.0)].repeat(5));
        assert_eq!(groups[2], ConfidenceGroup { captions: 2, confidence: 0.625, borne_out: 0.25 });
        assert_eq!(Vec::from_iter(groups.iter().map(|group| group.borne_out)), [0.0, 0.0, 0.25, 0.5, 0.5]);
        assert_eq!(reliability(Vec::new()), []);
    }
}
