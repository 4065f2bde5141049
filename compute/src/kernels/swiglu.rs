//! SwiGLU, after Shazeer, "GLU Variants Improve Transformer": `gate × sigmoid(gate) × up`. The first half of each row is
//! the gate, and the second half is `up`.

use burn::prelude::*;
use burn::tensor::activation::silu;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::vectorised;

/// With fewer rows, waking another thread costs more than it saves.
const LEAST_SHARED: usize = 16;

pub(crate) fn plain<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    let width = input.dims()[1] / 2;
    silu(input.clone().narrow(1, 0, width)) * input.narrow(1, width, width)
}

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    B::fused([input], |[input]| {
        let width = input.width() / 2;
        let mut output = zeros(input.len() / 2);
        let rows = (output.par_chunks_mut(width), input.par_chunks(2 * width)).into_par_iter();
        rows.with_min_len(LEAST_SHARED).for_each(|(output, row)| {
            vectorised! {
                for ((y, &gate), up) in output.iter_mut().zip(row).zip(&row[width..]) {
                    *y = gate * simd::sigmoid(gate) * up;
                }
            }
        });
        let backward = move |gradient: Matrix, _| {
            let mut grad_input = zeros(input.len());
            let rows = (grad_input.par_chunks_mut(2 * width), input.par_chunks(2 * width), gradient.par_chunks(width));
            rows.into_par_iter().with_min_len(LEAST_SHARED).for_each(|(grad_row, row, gradient)| {
                let (grad_gates, grad_ups) = grad_row.split_at_mut(width);
                vectorised! {
                    let inputs = row.iter().zip(&row[width..]).zip(gradient);
                    for ((grad_gate, grad_up), ((&gate, up), grad_y)) in grad_gates.iter_mut().zip(grad_ups).zip(inputs) {
                        let sigmoid = simd::sigmoid(gate);
                        // A closed gate would leave subnormal numbers to the next matmul.
                        let open = if sigmoid < 1e-9 { 0.0 } else { sigmoid };
                        *grad_gate = grad_y * up * open * (1.0 + gate * (1.0 - open));
                        *grad_up = grad_y * gate * open;
                    }
                }
            });
            [Some(Matrix::new(grad_input, 2 * width))]
        };
        (Matrix::new(output, width), backward)
    })
}
