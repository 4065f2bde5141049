//! Activations without gradients. burn's CPU backend calls libm for every exponential.

use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use rayon::prelude::*;

use super::gelu;
use crate::Kernels;
use crate::cpu::{CpuBackend, in_place, simd};
use crate::vectorised;

const GELU_SLOPE: f32 = 1.702;
/// The values that one thread takes at a time.
const CHUNK: usize = 1 << 14;

/// The activation of a frozen feed-forward layer.
#[derive(Clone, Copy)]
pub enum Activation {
    /// See [`Kernels::quick_gelu`].
    QuickGelu,
    /// See [`Kernels::tanh_gelu`].
    TanhGelu,
}

impl Activation {
    pub(crate) fn forward<B: Kernels>(self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        match self {
            Self::QuickGelu => B::quick_gelu(input),
            Self::TanhGelu => B::tanh_gelu(input),
        }
    }

    #[inline(always)]
    pub(crate) fn apply(self, values: &mut [f32]) {
        match self {
            Self::QuickGelu => {
                for x in values {
                    *x *= simd::sigmoid(GELU_SLOPE * *x);
                }
            }
            Self::TanhGelu => {
                for x in values {
                    *x *= gelu::gate(*x);
                }
            }
        }
    }
}

pub(crate) fn plain_quick_gelu<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    sigmoid(input.clone() * GELU_SLOPE) * input
}

pub(crate) fn tuned_quick_gelu<B: CpuBackend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    let activate = |values: &mut [f32]| vectorised!(Activation::QuickGelu.apply(values));
    in_place(input, |values| values.par_chunks_mut(CHUNK).for_each(activate))
}

pub(crate) fn tuned_softmax<B: CpuBackend>(logits: Tensor<B, 2>) -> Tensor<B, 2> {
    let width = logits.dims()[1];
    in_place(logits, |rows| rows.chunks_mut(width).for_each(|row| _ = vectorised!(simd::softmax(row, 1.0, 1.0))))
}

pub(crate) fn tuned_log_softmax<B: CpuBackend>(logits: Tensor<B, 2>) -> Tensor<B, 2> {
    let width = logits.dims()[1];
    in_place(logits, |rows| {
        rows.par_chunks_mut(width).for_each_init(Vec::new, |scratch, row| {
            row.clone_into(scratch);
            vectorised! {
                let log_sum_exp = simd::softmax(scratch, 1.0, 1.0);
                for logit in row {
                    *logit -= log_sum_exp;
                }
            }
        });
    })
}
