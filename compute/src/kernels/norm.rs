//! Layer normalisation with a frozen gain and bias, and RMSNorm, which has no bias and does not subtract the mean.

use burn::prelude::*;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::host::to_host;
use crate::vectorised;

/// With fewer rows, waking another thread costs more than it saves.
const LEAST_SHARED: usize = 32;

/// The weights of a norm. Each tensor is one row, and gets no gradient.
#[derive(Debug, Module)]
pub struct FrozenNorm<B: Backend> {
    /// It multiplies each standardised row.
    pub gain: Tensor<B, 2>,
    /// Without one, it is RMSNorm.
    pub bias: Option<Tensor<B, 2>>,
    /// It is added to the variance.
    #[module(skip)]
    pub epsilon: f32,
}

/// A [`FrozenNorm`] as the CPU's kernels read it.
pub(super) struct HostNorm {
    gain: Vec<f32>,
    bias: Option<Vec<f32>>,
    epsilon: f32,
}

pub(crate) fn plain<B: Backend>(input: Tensor<B, 2>, norm: &FrozenNorm<B>) -> Tensor<B, 2> {
    let FrozenNorm { gain, bias, epsilon } = norm.clone();
    let scaled = |rows: Tensor<B, 2>| rows.clone() / (rows.square().mean_dim(1) + epsilon).sqrt() * gain;
    match bias {
        Some(bias) => scaled(input.clone() - input.mean_dim(1)) + bias,
        None => scaled(input),
    }
}

impl HostNorm {
    pub(super) fn of<B: Backend>(norm: &FrozenNorm<B>) -> Self {
        Self { gain: to_host(norm.gain.clone()), bias: norm.bias.clone().map(to_host), epsilon: norm.epsilon }
    }

    /// Writes `row` at a mean square of 1, and returns the factor.
    #[inline(always)]
    fn standardise(&self, row: &[f32], standardised: &mut [f32]) -> f32 {
        let mean = self.mean(row);
        standardised.iter_mut().zip(row).for_each(|(centred, x)| *centred = x - mean);
        let scale = (simd::dot(standardised, standardised) / row.len() as f32 + self.epsilon).sqrt().recip();
        standardised.iter_mut().for_each(|x| *x *= scale);
        scale
    }

    /// What is subtracted from `row`.
    #[inline(always)]
    fn mean(&self, row: &[f32]) -> f32 {
        if self.bias.is_some() { simd::sum(row) / row.len() as f32 } else { 0.0 }
    }

    #[inline(always)]
    pub(super) fn write(&self, row: &[f32], output: &mut [f32]) {
        self.standardise(row, output);
        output.iter_mut().zip(&self.gain).for_each(|(y, gain)| *y *= gain);
        simd::add(output, 1.0, self.bias.as_deref().unwrap_or_default());
    }
}

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>, norm: &FrozenNorm<B>) -> Tensor<B, 2> {
    let norm = HostNorm::of(norm);
    B::fused([input], |[input]| {
        let width = input.width();
        let mut output = zeros(input.len());
        let rows = (output.par_chunks_mut(width), input.par_chunks(width)).into_par_iter();
        rows.with_min_len(LEAST_SHARED).for_each(|(output, row)| vectorised!(norm.write(row, output)));
        let backward = move |gradient: Matrix, _| {
            let mut grad_input = zeros(input.len());
            let rows = (grad_input.par_chunks_mut(width), input.par_chunks(width), gradient.par_chunks(width));
            let scratch = || vec![0.0; width];
            rows.into_par_iter().with_min_len(LEAST_SHARED).for_each_init(
                scratch,
                |standardised, (grad_row, row, gradient)| {
                    vectorised! {
                        let scale = norm.standardise(row, standardised);
                        for ((grad_x, grad_y), gain) in grad_row.iter_mut().zip(gradient).zip(&norm.gain) {
                            *grad_x = grad_y * gain;
                        }
                        let mean = norm.mean(grad_row);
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
