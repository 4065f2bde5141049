//! Runs real kernels on a device, and holds their results to the CPU's.

mod cases;

use crate::device::caught;
use crate::{OpenDevice, Reference, Task, Trainable};

/// Tensor cores may round the operands of a product to 10 bits.
const GPU_TOLERANCE: f32 = 5e-3;
const CPU_TOLERANCE: f32 = 2e-4;
/// It has 8 bits.
const BFLOAT16_TOLERANCE: f32 = 2e-2;

/// One kind of kernel, at the awkward shapes that mcnoc gives it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Check {
    /// Products of one row, of one column and of odd sizes, batched and with gradients too.
    Products,
    /// One that burn tunes, as it does the largest of a run. On a GPU it may use tensor cores.
    TunedProduct,
    /// One with an axis of 2,048 or more, which burn tunes apart and may give to another kernel.
    LargeProduct,
    /// Our kernels on what burn's have written, whose rows CUDA pads, and burn's on what ours have.
    PaddedRows,
    /// A layer and a loss in bfloat16, with their gradients.
    Bfloat16,
    /// A block of SmolVLM's decoder with its adapters, and their gradients.
    Generator,
    /// Dropout's masks.
    Dropout,
    /// SGD and AdamW.
    Optimisers,
    /// The top-k of beam search, and sampling.
    Tokens,
    /// UpDown's recurrence, with its gradients and a step at a time.
    Recurrence,
    /// The extractor's attention, and a language model's, with its gradients and over a cache.
    Attention,
    /// The CRF's loss, its gradients, and mean field.
    Crf,
}

impl Check {
    /// The quickest first.
    pub const ALL: [Self; 12] = [
        Self::Dropout,
        Self::Optimisers,
        Self::Tokens,
        Self::Products,
        Self::PaddedRows,
        Self::Attention,
        Self::Generator,
        Self::Recurrence,
        Self::Crf,
        Self::TunedProduct,
        Self::LargeProduct,
        Self::Bfloat16,
    ];

    /// The largest difference from the CPU, as a share of its tensor's largest value, or else what went wrong. On the CPU,
    /// the tuned kernels are held to the plain ones.
    pub fn run(self, device: &OpenDevice) -> Result<f32, String> {
        let (expected, tolerance) = match device.description() {
            Some(_) => (OpenDevice::CPU.dispatch(self), GPU_TOLERANCE),
            None => (cases::run::<Reference, Reference>(self, &Default::default()), CPU_TOLERANCE),
        };
        let tolerance = if self == Self::Bfloat16 { BFLOAT16_TOLERANCE } else { tolerance };
        let found = caught(device, self)?;
        let gap = |(found, expected): (&Vec<f32>, &Vec<f32>)| {
            let largest = expected.iter().fold(1e-3, |largest, value| value.abs().max(largest));
            let gaps = found.iter().zip(expected).map(|(a, b)| (a - b).abs() / largest);
            if found.len() == expected.len() { gaps.max_by(f32::total_cmp).unwrap_or(0.0) } else { f32::INFINITY }
        };
        match found.iter().zip(&expected).map(gap).max_by(f32::total_cmp) {
            Some(worst) if worst < tolerance => Ok(worst),
            worst => Err(format!("gave values that are off by {:.1e}", worst.unwrap_or(f32::INFINITY))),
        }
    }
}

impl Task for Check {
    type Output = Vec<Vec<f32>>;

    fn run<B: Trainable>(self, device: &B::Device) -> Vec<Vec<f32>> {
        cases::run::<B, B::InnerBackend>(self, device)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tuned_kernels_pass_every_check() {
        for check in Check::ALL {
            check.run(&OpenDevice::CPU).unwrap_or_else(|problem| panic!("{check:?} {problem}"));
        }
    }
}
