//! An optimiser's update of one tensor, in one launch.

use burn::prelude::Tensor;
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, array};
use crate::kernels::optimiser::{BETA1, BETA2, EPSILON, MOMENTUM, Moments, Update, bias_correction};

/// The moments change where they lie, since nothing else holds them.
pub(super) fn step<B: GpuBackend>(
    weight: Tensor<B, 1>,
    moments: Moments<B>,
    update: Update<B>,
) -> (Tensor<B, 1>, Moments<B>) {
    let Update { gradient, clip_factor, learning_rate, weight_decay, step } = update;
    let gpu = Launcher::<B>::new(&weight.device());
    let [count] = weight.dims();
    let updated = gpu.output([count]);
    let (cubes, size) = gpu.threads(count);
    let [old, gradient, clip_factor, new] = [&weight, &gradient, &clip_factor, &updated].map(array);
    match &moments {
        Moments::Sgd { velocity } => sgd::launch(
            &gpu.client,
            cubes,
            size,
            old,
            gradient,
            clip_factor,
            array(velocity),
            new,
            count,
            learning_rate,
            weight_decay,
        ),
        Moments::Adamw { exp_avg, exp_avg_sq } => adamw::launch(
            &gpu.client,
            cubes,
            size,
            old,
            gradient,
            clip_factor,
            array(exp_avg),
            array(exp_avg_sq),
            new,
            count,
            1.0 - learning_rate * weight_decay,
            learning_rate * bias_correction(BETA1, step),
            bias_correction(BETA2, step),
        ),
    }
    (updated, moments)
}

#[cube(launch)]
fn sgd(
    weights: &Array<f32>,
    gradients: &Array<f32>,
    clip_factor: &Array<f32>,
    velocity: &mut Array<f32>,
    updated: &mut Array<f32>,
    count: usize,
    learning_rate: f32,
    weight_decay: f32,
) {
    let at = ABSOLUTE_POS;
    if at < count {
        velocity[at] = velocity[at] * MOMENTUM + gradients[at] * clip_factor[0] + weights[at] * weight_decay;
        updated[at] = weights[at] - velocity[at] * learning_rate;
    }
}

#[cube(launch)]
fn adamw(
    weights: &Array<f32>,
    gradients: &Array<f32>,
    clip_factor: &Array<f32>,
    exp_avg: &mut Array<f32>,
    exp_avg_sq: &mut Array<f32>,
    updated: &mut Array<f32>,
    count: usize,
    decayed_share: f32,
    step_size: f32,
    correction: f32,
) {
    let at = ABSOLUTE_POS;
    if at < count {
        let gradient = gradients[at] * clip_factor[0];
        exp_avg[at] = exp_avg[at] * BETA1 + gradient * comptime!(1.0 - BETA1);
        exp_avg_sq[at] = exp_avg_sq[at] * BETA2 + gradient * gradient * comptime!(1.0 - BETA2);
        let denominator = f32::sqrt(exp_avg_sq[at] * correction) + EPSILON;
        updated[at] = weights[at] * decayed_share - exp_avg[at] * step_size / denominator;
    }
}
