//! GELU in its tanh approximation, which is `x × sigmoid(SLOPE × (x + CUBIC × x³))`.

use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::vectorised;

/// 2 √(2/π).
const SLOPE: f32 = 1.595_769;
const CUBIC: f32 = 0.044_715;
/// The values that one thread takes at a time.
const CHUNK: usize = 1 << 15;

pub(crate) fn plain<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    sigmoid((input.clone().square() * CUBIC + 1.0) * input.clone() * SLOPE) * input
}

#[inline(always)]
pub(super) fn gate(x: f32) -> f32 {
    simd::sigmoid(SLOPE * x * (1.0 + CUBIC * x * x))
}

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    B::fused([input], |[input]| {
        let width = input.width();
        let mut output = zeros(input.len());
        (output.par_chunks_mut(CHUNK), input.par_chunks(CHUNK)).into_par_iter().for_each(|(output, input)| {
            vectorised! {
                for (y, &x) in output.iter_mut().zip(input) {
                    *y = x * gate(x);
                }
            }
        });
        let backward = move |gradient: Matrix, _| {
            let mut grad_input = zeros(input.len());
            let chunks = (grad_input.par_chunks_mut(CHUNK), input.par_chunks(CHUNK), gradient.par_chunks(CHUNK));
            chunks.into_par_iter().for_each(|(grad_input, input, gradient)| {
                vectorised! {
                    for ((grad_x, &x), grad_y) in grad_input.iter_mut().zip(input).zip(gradient) {
                        let gate = gate(x);
                        let slope = gate + x * gate * (1.0 - gate) * SLOPE * (1.0 + 3.0 * CUBIC * x * x);
                        // A closed gate would leave subnormal numbers to the next matmul.
                        *grad_x = if gate < 1e-9 { 0.0 } else { grad_y * slope };
                    }
                }
            });
            [Some(Matrix::new(grad_input, width))]
        };
        (Matrix::new(output, width), backward)
    })
}
