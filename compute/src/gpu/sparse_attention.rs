//! Sparse attention without gradients. No key or value is copied for the tokens that see it.

use burn::prelude::Tensor;
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, array, integers, softmax_terms};
use crate::kernels::sparse_attention::{KeysAndValues, SparseAttention};

pub(super) fn attend<B: GpuBackend>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let KeysAndValues { keys, values } = attention.joined();
    let SparseAttention { queries, visible, heads, .. } = attention;
    let gpu = Launcher::<B>::new(&queries.device());
    let [tokens, width] = queries.dims();
    let group = width / keys.dims()[1];
    let most = visible.iter().map(Vec::len).max().unwrap_or(1);
    let seen = gpu.upload(visible.iter().flat_map(|seen| (0..most).map(|at| *seen.get(at).unwrap_or(&0))));
    let counts = gpu.list(visible.iter().map(Vec::len));

    let scores = gpu.output([tokens, heads, most]);
    let (cubes, size) = gpu.threads(tokens * heads * most);
    head_scores::launch(
        &gpu.client,
        cubes,
        size,
        array(&queries),
        array(&keys),
        integers(&seen),
        array(&scores),
        tokens,
        heads,
        most,
        width,
        group,
    );
    let output = gpu.output([tokens, width]);
    let (cubes, size) = gpu.threads(tokens * width);
    weighted_values::launch(
        &gpu.client,
        cubes,
        size,
        array(&scores),
        array(&values),
        integers(&seen),
        counts,
        array(&output),
        tokens,
        heads,
        most,
        width,
        group,
    );
    output
}

#[cube(launch)]
fn head_scores(
    queries: &Array<f32>,
    keys: &Array<f32>,
    seen: &Array<u32>,
    scores: &mut Array<f32>,
    tokens: usize,
    heads: usize,
    most: usize,
    width: usize,
    group: usize,
) {
    let token = ABSOLUTE_POS / (heads * most);
    if token < tokens {
        let head_width = width / heads;
        let head = ABSOLUTE_POS / most % heads;
        let query = token * width + head * head_width;
        let key = seen[token * most + ABSOLUTE_POS % most] as usize * (width / group) + head / group * head_width;
        let mut sum = 0.0f32;
        for column in 0..head_width {
            sum += queries[query + column] * keys[key + column];
        }
        scores[ABSOLUTE_POS] = sum / f32::sqrt(head_width as f32);
    }
}

#[cube(launch)]
fn weighted_values(
    scores: &Array<f32>,
    values: &Array<f32>,
    seen: &Array<u32>,
    counts: &Array<u32>,
    output: &mut Array<f32>,
    tokens: usize,
    heads: usize,
    most: usize,
    width: usize,
    group: usize,
) {
    let token = ABSOLUTE_POS / width;
    if token < tokens {
        let head_width = width / heads;
        let head = ABSOLUTE_POS % width / head_width;
        let column = head / group * head_width + ABSOLUTE_POS % head_width;
        let first = (token * heads + head) * most;
        let count = counts[token] as usize;
        let (highest, total) = softmax_terms(scores, first, count);
        let mut sum = 0.0f32;
        for at in 0..count {
            let value = values[seen[token * most + at] as usize * (width / group) + column];
            sum += f32::exp(scores[first + at] - highest) * value;
        }
        output[ABSOLUTE_POS] = sum / total;
    }
}
