//! Layer normalisation with a frozen gain and bias, and RMSNorm, which has no bias and does not subtract the mean.

use burn::prelude::*;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::vectorised;

const EPSILON: f32 = 1e-5;
/// With fewer rows, waking another thread costs more than it saves.
const LEAST_SHARED: usize = 32;

pub(crate) fn plain<B: Backend>(input: Tensor<B, 2>, gain: Tensor<B, 2>, bias: Option<Tensor<B, 2>>) -> Tensor<B, 2> {
    let scaled = |rows: Tensor<B, 2>| rows.clone() / (rows.square().mean_dim(1) + EPSILON).sqrt() * gain;
    match bias {
        Some(bias) => scaled(input.clone() - input.mean_dim(1)) + bias,
        None => scaled(input),
    }
}

/// Writes `row` at a mean square of 1, after subtracting its mean if it `is_centred`, and returns the factor.
#[inline(always)]
fn standardise(row: &[f32], standardised: &mut [f32], is_centred: bool) -> f32 {
    let mean = if is_centred { simd::sum(row) / row.len() as f32 } else { 0.0 };
    standardised.iter_mut().zip(row).for_each(|(centred, x)| *centred = x - mean);
    let scale = (simd::dot(standardised, standardised) / row.len() as f32 + EPSILON).sqrt().recip();
    standardised.iter_mut().for_each(|x| *x *= scale);
    scale
}

pub(crate) fn tuned<B: CpuBackend>(
    input: Tensor<B, 2>,
    gain: Tensor<B, 2>,
    bias: Option<Tensor<B, 2>>,
) -> Tensor<B, 2> {
    let is_centred = bias.is_some();
    let gain = Matrix::of(gain);
    let bias = bias.map_or_else(|| Matrix::new(vec![0.0; gain.len()], gain.len()), Matrix::of);
    B::fused([input], |[input]| {
        let width = input.width();
        let mut output = zeros(input.len());
        let rows = (output.par_chunks_mut(width), input.par_chunks(width)).into_par_iter();
        rows.with_min_len(LEAST_SHARED).for_each(|(output, row)| {
            vectorised! {
                standardise(row, output, is_centred);
                for ((y, gain), bias) in output.iter_mut().zip(&*gain).zip(&*bias) {
                    *y = *y * gain + bias;
                }
            }
        });
        let backward = move |gradient: Matrix, _| {
            let mut grad_input = zeros(input.len());
            let rows = (grad_input.par_chunks_mut(width), input.par_chunks(width), gradient.par_chunks(width));
            let scratch = || vec![0.0; width];
            rows.into_par_iter().with_min_len(LEAST_SHARED).for_each_init(
                scratch,
                |standardised, (grad_row, row, gradient)| {
                    vectorised! {
                        let scale = standardise(row, standardised, is_centred);
                        for ((grad_x, grad_y), gain) in grad_row.iter_mut().zip(gradient).zip(&*gain) {
                            *grad_x = grad_y * gain;
                        }
                        let mean = if is_centred { simd::sum(grad_row) / width as f32 } else { 0.0 };
                        let along = simd::dot(grad_row, standardised) / width as f32;
                        for (grad_x, x) in grad_row.iter_mut().zip(&*standardised) {
                            *grad_x = scale * (*grad_x - mean - x * along);
                        }
                    }
                },
            );
            [Some(Matrix::new(grad_input, width))]
        };
        (Matrix::new(output, width), backward)
    })
}
