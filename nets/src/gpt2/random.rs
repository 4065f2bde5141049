//! The weights that a GPT-2 has before its pretraining, for a control that shows what the pretraining is worth.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The deviation of GPT-2's initial matrices.
const STANDARD_DEVIATION: f32 = 0.02;

/// `length` values for the tensor `name`. Each `stream` gives others, and always the same ones: checkpoints do not
/// store them, so changing this function would break those that were trained over it.
pub(super) fn initial_values(name: &str, stream: usize, length: usize) -> Vec<f32> {
    if name.ends_with(".bias") {
        return vec![0.0; length];
    }
    if name.contains("ln_") {
        return vec![1.0; length];
    }
    let mut seed = [0; 32];
    seed.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    let mut rng = ChaCha8Rng::from_seed(seed);
    rng.set_stream(stream as u64);
    let bound = STANDARD_DEVIATION * 3f32.sqrt();
    (0..length).map(|_| bound * (2.0 * rng.next_u32() as f32 / u32::MAX as f32 - 1.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn norms_start_as_the_identity_and_matrices_at_gpt2s_deviation() {
        assert_eq!(initial_values("h.0.ln_1.weight", 0, 2), [1.0; 2]);
        assert_eq!(initial_values("h.0.mlp.c_fc.bias", 0, 2), [0.0; 2]);
        let matrix = initial_values("h.0.mlp.c_fc.weight", 0, 4096);
        let deviation = (matrix.iter().map(|value| value * value).sum::<f32>() / matrix.len() as f32).sqrt();
        assert!((deviation - 0.02).abs() < 0.002, "{deviation}");
    }
}
