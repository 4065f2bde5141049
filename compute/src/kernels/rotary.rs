//! Rotary position embeddings, after Su et al., "RoFormer". A value in the first half of a head turns with the value at
//! the same place in its second half, as in Llama.

use burn::prelude::*;

use crate::cpu::{CpuBackend, Matrix};

/// The angles of some tokens. Each tensor is `[tokens, head width / 2]`, and gets no gradient.
#[derive(Clone)]
pub struct Rotation<B: Backend> {
    /// Their cosines.
    pub cos: Tensor<B, 2>,
    /// Their sines.
    pub sin: Tensor<B, 2>,
}

pub(crate) fn plain<B: Backend>(input: Tensor<B, 2>, Rotation { cos, sin }: Rotation<B>) -> Tensor<B, 2> {
    let [tokens, width] = input.dims();
    let half = cos.dims()[1];
    let by_head = input.reshape([tokens, width / (2 * half), 2 * half]);
    let [first, second] = [0, half].map(|start| by_head.clone().narrow(2, start, half));
    let [cos, sin] = [cos, sin].map(|angles| angles.unsqueeze_dim::<3>(1));
    let turned = vec![first.clone() * cos.clone() - second.clone() * sin.clone(), second * cos + first * sin];
    Tensor::cat(turned, 2).reshape([tokens, width])
}

/// Turns each head of `input` forwards for a `direction` of 1, and back for -1.
fn turn(input: &Matrix, cos: &Matrix, sin: &Matrix, direction: f32) -> Matrix {
    let half = cos.width();
    let mut output = input.to_vec();
    for (token, row) in output.chunks_mut(input.width()).enumerate() {
        for (first, second) in row.chunks_mut(2 * half).map(|head| head.split_at_mut(half)) {
            for ((x, y), (cos, sin)) in first.iter_mut().zip(second).zip(cos.row(token).iter().zip(sin.row(token))) {
                (*x, *y) = (*x * cos - *y * sin * direction, *y * cos + *x * sin * direction);
            }
        }
    }
    Matrix::new(output, input.width())
}

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>, Rotation { cos, sin }: Rotation<B>) -> Tensor<B, 2> {
    let [cos, sin] = [cos, sin].map(Matrix::of);
    B::fused([input], |[input]| {
        (turn(&input, &cos, &sin, 1.0), move |gradient: Matrix, _| [Some(turn(&gradient, &cos, &sin, -1.0))])
    })
}
