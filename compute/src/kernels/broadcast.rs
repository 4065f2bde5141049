//! Repeats a row, a column or one value. burn's CPU backend broadcasts one value at a time, and is quick on equal shapes.

use burn::prelude::*;

use crate::cpu::{CpuBackend, Matrix, simd};

pub(crate) fn tuned<B: CpuBackend, const D: usize>(small: Tensor<B, D>, shape: [usize; D]) -> Tensor<B, D> {
    let [rows, width] = [shape[..D - 1].iter().product(), shape[D - 1]];
    let own_width = small.dims()[D - 1];
    let own_rows = small.shape().num_elements() / own_width;
    let whole = B::fused([small.reshape([own_rows, own_width])], |[small]| {
        let mut values = Vec::with_capacity(rows * width);
        for row in small.chunks(own_width).cycle().take(rows) {
            match row {
                &[value] => values.resize(values.len() + width, value),
                row => values.extend_from_slice(row),
            }
        }
        let backward = move |gradient: Matrix, _| {
            let by_row =
                if own_width == 1 { gradient.chunks(width).map(simd::sum).collect() } else { gradient.to_vec() };
            [Some(Matrix::new(simd::sum_rows(&by_row, own_rows * own_width), own_width))]
        };
        (Matrix::new(values, width), backward)
    });
    whole.reshape(shape)
}
