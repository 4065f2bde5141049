//! One step of AdamW or of SGD with momentum, with PyTorch's constants, which published settings assume.

use burn::prelude::*;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, in_place, simd};
use crate::vectorised;

/// Adam's β₁, β₂ and ε.
pub(crate) const BETA1: f32 = 0.9;
pub(crate) const BETA2: f32 = 0.999;
pub(crate) const EPSILON: f32 = 1e-8;
/// SGD's.
pub(crate) const MOMENTUM: f32 = 0.9;
/// The CPU flushes a moment below this to 0, since subnormal numbers are slow.
const NEGLIGIBLE: f32 = 1e-30;
/// The values that one thread takes at a time.
const CHUNK: usize = 1 << 15;

/// What an optimiser keeps for one tensor of weights.
pub enum Moments<B: Backend> {
    /// SGD.
    Sgd {
        /// The momentum buffer.
        velocity: Tensor<B, 1>,
    },
    /// AdamW.
    Adamw {
        /// The moving average of the gradient.
        exp_avg: Tensor<B, 1>,
        /// The moving average of the gradient's square.
        exp_avg_sq: Tensor<B, 1>,
    },
}

/// One update of one tensor.
pub struct Update<B: Backend> {
    /// Before clipping.
    pub gradient: Tensor<B, 1>,
    /// The one number that clipping multiplies the gradient by.
    pub clip_factor: Tensor<B, 1>,
    /// After the schedule.
    pub learning_rate: f32,
    /// Decoupled for AdamW, and added to the gradient for SGD.
    pub weight_decay: f32,
    /// The tensor's updates, with this one.
    pub step: i32,
}

/// Adam's, for a moving average that started at 0.
pub(crate) fn bias_correction(beta: f32, step: i32) -> f32 {
    (1.0 - beta.powi(step)).recip()
}

pub(crate) fn plain<B: Backend>(
    weight: Tensor<B, 1>,
    moments: Moments<B>,
    update: Update<B>,
) -> (Tensor<B, 1>, Moments<B>) {
    let Update { gradient, clip_factor, learning_rate, weight_decay, step } = update;
    let gradient = gradient * clip_factor;
    match moments {
        Moments::Sgd { velocity } => {
            let velocity = velocity * MOMENTUM + gradient + weight.clone() * weight_decay;
            (weight - velocity.clone() * learning_rate, Moments::Sgd { velocity })
        }
        Moments::Adamw { exp_avg, exp_avg_sq } => {
            let exp_avg = exp_avg * BETA1 + gradient.clone() * (1.0 - BETA1);
            let exp_avg_sq = exp_avg_sq * BETA2 + gradient.square() * (1.0 - BETA2);
            let denominator = (exp_avg_sq.clone() * bias_correction(BETA2, step)).sqrt() + EPSILON;
            let step_size = learning_rate * bias_correction(BETA1, step);
            let weight = weight * (1.0 - learning_rate * weight_decay) - exp_avg.clone() * step_size / denominator;
            (weight, Moments::Adamw { exp_avg, exp_avg_sq })
        }
    }
}

/// One optimiser step in one pass, with every tensor changed where it lies.
pub(crate) fn tuned<B: CpuBackend>(
    weight: Tensor<B, 1>,
    moments: Moments<B>,
    update: Update<B>,
) -> (Tensor<B, 1>, Moments<B>) {
    let Update { gradient, clip_factor, learning_rate, weight_decay, step } = update;
    let gradient = Matrix::of(gradient);
    let rule = Rule { clip_factor: Matrix::of(clip_factor)[0], learning_rate, weight_decay, step };
    let device = weight.device();
    let mut weight = weight.into_data();
    let chunks =
        weight.as_mut_slice().expect("the tensor holds f32").par_chunks_mut(CHUNK).zip(gradient.par_chunks(CHUNK));
    let moments = match moments {
        Moments::Sgd { velocity } => Moments::Sgd {
            velocity: in_place(velocity, |velocity| {
                chunks
                    .zip(velocity.par_chunks_mut(CHUNK))
                    .for_each(|((weights, gradients), velocity)| rule.sgd(weights, gradients, velocity));
            }),
        },
        Moments::Adamw { exp_avg, exp_avg_sq } => {
            let mut exp_avg = exp_avg.into_data();
            let averages = exp_avg.as_mut_slice().expect("the tensor holds f32").par_chunks_mut(CHUNK);
            let exp_avg_sq = in_place(exp_avg_sq, |exp_avg_sq| {
                (chunks, averages, exp_avg_sq.par_chunks_mut(CHUNK)).into_par_iter().for_each(
                    |((weights, gradients), exp_avg, exp_avg_sq)| rule.adamw(weights, gradients, exp_avg, exp_avg_sq),
                );
            });
            Moments::Adamw { exp_avg: Tensor::from_data(exp_avg, &device), exp_avg_sq }
        }
    };
    (Tensor::from_data(weight, &device), moments)
}

#[derive(Clone, Copy)]
struct Rule {
    clip_factor: f32,
    learning_rate: f32,
    weight_decay: f32,
    step: i32,
}

impl Rule {
    fn sgd(self, weights: &mut [f32], gradients: &[f32], velocity: &mut [f32]) {
        vectorised! {
            let Self { clip_factor, learning_rate, weight_decay, .. } = self;
            for ((weight, gradient), velocity) in weights.iter_mut().zip(gradients).zip(velocity) {
                *velocity = flushed(*velocity * MOMENTUM + gradient * clip_factor + *weight * weight_decay);
                *weight -= *velocity * learning_rate;
            }
        }
    }

    fn adamw(self, weights: &mut [f32], gradients: &[f32], exp_avg: &mut [f32], exp_avg_sq: &mut [f32]) {
        vectorised! {
            let Self { clip_factor, learning_rate, weight_decay, step } = self;
            let step_size = learning_rate * bias_correction(BETA1, step);
            let correction = bias_correction(BETA2, step);
            let moments = exp_avg.iter_mut().zip(exp_avg_sq);
            for ((weight, gradient), (exp_avg, exp_avg_sq)) in weights.iter_mut().zip(gradients).zip(moments) {
                let gradient = gradient * clip_factor;
                *exp_avg = flushed(*exp_avg * BETA1 + gradient * (1.0 - BETA1));
                *exp_avg_sq = flushed(*exp_avg_sq * BETA2 + gradient * gradient * (1.0 - BETA2));
                let denominator = (*exp_avg_sq * correction).sqrt() + EPSILON;
                *weight = *weight * (1.0 - learning_rate * weight_decay) - *exp_avg * step_size / denominator;
            }
        }
    }
}

#[inline(always)]
fn flushed(moment: f32) -> f32 {
    if moment.abs() < NEGLIGIBLE { 0.0 } else { moment }
}

pub(crate) fn tuned_squared_norm<B: CpuBackend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, 1> {
    let device = tensor.device();
    let sums: Vec<f32> =
        Matrix::of(tensor).par_chunks(CHUNK).map(|chunk| vectorised!(simd::dot(chunk, chunk))).collect();
    Tensor::from_floats([sums.iter().sum::<f32>()], &device)
}
