//! Some columns of a matrix. burn's CPU backend copies them one value at a time.

use std::ops::Range;

use burn::prelude::*;

use crate::cpu::{CpuBackend, Matrix, zeros};

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>, columns: Range<usize>) -> Tensor<B, 2> {
    B::fused([input], |[input]| {
        let width = input.width();
        let count = input.len();
        let output = Vec::from_iter(input.chunks(width).map(|row| &row[columns.clone()])).concat();
        let output = Matrix::new(output, columns.len());
        let backward = move |gradient: Matrix, _| {
            let mut grad_input = zeros(count);
            for (row, part) in grad_input.chunks_mut(width).zip(gradient.chunks(columns.len())) {
                row[columns.clone()].copy_from_slice(part);
            }
            [Some(Matrix::new(grad_input, width))]
        };
        (output, backward)
    })
}
