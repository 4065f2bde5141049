//! Sparse attention without gradients. No key or value is copied for the tokens that see it.

use burn::prelude::Tensor;
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, array, integers, softmax_terms};
use crate::kernels::sparse_attention::SparseAttention;

pub(super) fn attend<B: GpuBackend>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let SparseAttention { projected, cache, visible, heads } = attention;
    let gpu = Launcher::<B>::new(&projected.device());
    let tokens = visible.len();
    let width = projected.dims()[1] / 3;
    let most = visible.iter().map(Vec::len).max().unwrap_or(1);
    let seen = gpu.upload(visible.iter().flat_map(|seen| (0..most).map(|at| *seen.get(at).unwrap_or(&0))));
    let counts = gpu.list(visible.iter().map(Vec::len));
    let all = Tensor::cat(cache.iter().cloned().chain([projected.clone()]).collect(), 0);

    let scores = gpu.output([tokens, heads, most]);
    let (cubes, size) = gpu.threads(tokens * heads * most);
    head_scores::launch(
        &gpu.client,
        cubes,
        size,
        array(&projected),
        array(&all),
        integers(&seen),
        array(&scores),
        tokens,
        heads,
        most,
        width,
    );
    let output = gpu.output([tokens, width]);
    let (cubes, size) = gpu.threads(tokens * width);
    weighted_values::launch(
        &gpu.client,
        cubes,
        size,
        array(&scores),
        array(&all),
        integers(&seen),
        counts,
        array(&output),
        tokens,
        heads,
        most,
        width,
    );
    output
}

#[cube(launch)]
fn head_scores(
    projected: &Array<f32>,
    all: &Array<f32>,
    seen: &Array<u32>,
    scores: &mut Array<f32>,
    tokens: usize,
    heads: usize,
    most: usize,
    width: usize,
) {
    let token = ABSOLUTE_POS / (heads * most);
    if token < tokens {
        let head_width = width / heads;
        let first = ABSOLUTE_POS / most % heads * head_width;
        let key = (seen[token * most + ABSOLUTE_POS % most] as usize * 3 + 1) * width;
        let mut sum = 0.0f32;
        for column in first..first + head_width {
            sum += projected[token * 3 * width + column] * all[key + column];
        }
        scores[ABSOLUTE_POS] = sum / f32::sqrt(head_width as f32);
    }
}

#[cube(launch)]
fn weighted_values(
    scores: &Array<f32>,
    all: &Array<f32>,
    seen: &Array<u32>,
    counts: &Array<u32>,
    output: &mut Array<f32>,
    tokens: usize,
    heads: usize,
    most: usize,
    width: usize,
) {
    let token = ABSOLUTE_POS / width;
    if token < tokens {
        let column = ABSOLUTE_POS % width;
        let first = (token * heads + column / (width / heads)) * most;
        let count = counts[token] as usize;
        let (highest, total) = softmax_terms(scores, first, count);
        let mut sum = 0.0f32;
        for at in 0..count {
            let value = all[(seen[token * most + at] as usize * 3 + 2) * width + column];
            sum += f32::exp(scores[first + at] - highest) * value;
        }
        output[ABSOLUTE_POS] = sum / total;
    }
}
