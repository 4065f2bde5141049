//! The additive attention of the recurrence, and its gradients. Rows name their image, so no image is copied for them.

use burn::prelude::{Int, Tensor};
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, array, integers, reduce, softmax_terms};
use crate::kernels::attention_lstm::AttentionLstm;

/// The threads that share the sum of one row and node.
const LANES: usize = 32;

/// For one step's rows.
pub(super) struct Attention<'a, B: GpuBackend> {
    pub(super) gpu: &'a Launcher<B>,
    pub(super) lstm: &'a AttentionLstm<B>,
    /// The image of each row, and maybe of more.
    pub(super) images: &'a Tensor<B, 1, Int>,
}

impl<B: GpuBackend> Attention<'_, B> {
    /// `[rows, nodes]`: each row's score of its keys if `is_score`, and else its product with each of its values.
    fn node_sums(&self, by_row: &Tensor<B, 2>, is_score: bool) -> Tensor<B, 2> {
        let Self { gpu, lstm, images } = *self;
        let [rows, width] = by_row.dims();
        let nodes = lstm.padding.dims()[1];
        let by_node = if is_score { &lstm.keys } else { &lstm.values };
        let sums = gpu.output([rows, nodes]);
        let (cubes, size) = gpu.cubes(rows * nodes, LANES);
        sum_over_columns::launch(
            &gpu.client,
            cubes,
            size,
            array(by_row),
            array(by_node),
            array(&lstm.score),
            array(&lstm.padding),
            integers(images),
            array(&sums),
            rows,
            nodes,
            width,
            is_score,
        );
        sums
    }

    /// The weights, `[rows, nodes]`, and the attended region, `[rows, projection]`.
    pub(super) fn forward(&self, queries: &Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let Self { gpu, lstm, images } = *self;
        let scores = self.node_sums(queries, true);
        let rows = queries.dims()[0];
        let [_, nodes, width] = lstm.values.dims();
        let weights = gpu.output([rows, nodes]);
        let attended = gpu.output([rows, width]);
        let (cubes, size) = gpu.threads(rows * width);
        attend::launch(
            &gpu.client,
            cubes,
            size,
            array(&scores),
            array(&lstm.values),
            integers(images),
            array(&weights),
            array(&attended),
            rows,
            nodes,
            width,
        );
        (weights, attended)
    }

    /// From the gradient of the attended region to those of the scores and of the queries.
    pub(super) fn backward(
        &self,
        queries: &Tensor<B, 2>,
        weights: &Tensor<B, 2>,
        grad_attended: &Tensor<B, 2>,
    ) -> (Tensor<B, 2>, Tensor<B, 2>) {
        let Self { gpu, lstm, images } = *self;
        let grad_weights = self.node_sums(grad_attended, false);
        let [rows, width] = queries.dims();
        let nodes = weights.dims()[1];
        let grad_scores = gpu.output([rows, nodes]);
        let grad_queries = gpu.output([rows, width]);
        let (cubes, size) = gpu.threads(rows * width);
        attend_backward::launch(
            &gpu.client,
            cubes,
            size,
            array(queries),
            array(weights),
            array(&grad_weights),
            array(&lstm.keys),
            array(&lstm.score),
            integers(images),
            array(&grad_scores),
            array(&grad_queries),
            rows,
            nodes,
            width,
        );
        (grad_scores, grad_queries)
    }
}

/// The gradients of the keys and of the last layer. Both tensors have the rows of all steps, and each image sums its own.
pub(super) fn key_gradients<B: GpuBackend>(
    gpu: &Launcher<B>,
    lstm: &AttentionLstm<B>,
    rows_by_image: &[Vec<usize>],
    queries: &Tensor<B, 2>,
    grad_scores: &Tensor<B, 2>,
) -> (Tensor<B, 3>, Tensor<B, 2>) {
    let [images, nodes, width] = lstm.keys.dims();
    let grad_keys = gpu.output([images, nodes, width]);
    let grad_score = gpu.output([images * nodes, width]);
    let (cubes, size) = gpu.threads(images * nodes * width);
    sum_key_gradients::launch(
        &gpu.client,
        cubes,
        size,
        array(queries),
        array(grad_scores),
        array(&lstm.keys),
        array(&lstm.score),
        gpu.starts(rows_by_image.iter().map(Vec::len)),
        gpu.list(rows_by_image.concat()),
        array(&grad_keys),
        array(&grad_score),
        images,
        nodes,
        width,
    );
    (grad_keys, grad_score.sum_dim(0).reshape([width, 1]))
}

/// `[groups, nodes, width]`: over each group's rows, the sum of a row of `values` times its weight for the node.
pub(super) fn weighted_sums<B: GpuBackend>(
    gpu: &Launcher<B>,
    groups: &[Vec<usize>],
    weights: &Tensor<B, 2>,
    values: &Tensor<B, 2>,
) -> Tensor<B, 3> {
    let nodes = weights.dims()[1];
    let width = values.dims()[1];
    let sums = gpu.output([groups.len(), nodes, width]);
    let (cubes, size) = gpu.threads(groups.len() * nodes * width);
    sum_weighted_rows::launch(
        &gpu.client,
        cubes,
        size,
        array(weights),
        array(values),
        gpu.starts(groups.iter().map(Vec::len)),
        gpu.list(groups.concat()),
        array(&sums),
        groups.len(),
        nodes,
        width,
    );
    sums
}

#[cube(launch)]
fn sum_over_columns(
    by_row: &Array<f32>,
    by_node: &Array<f32>,
    score: &Array<f32>,
    padding: &Array<f32>,
    images: &Array<u32>,
    sums: &mut Array<f32>,
    rows: usize,
    nodes: usize,
    width: usize,
    #[comptime] is_score: bool,
) {
    // A spare cube repeats the last pair, so that every thread reaches every barrier.
    let pair = usize::min(CUBE_POS, rows * nodes - 1);
    let row = pair / nodes;
    let node = images[row] as usize * nodes + pair % nodes;
    let mut lane_sum = 0.0f32;
    for column in range_stepped(UNIT_POS as usize, width, LANES) {
        if is_score {
            lane_sum += f32::tanh(by_node[node * width + column] + by_row[row * width + column]) * score[column];
        } else {
            lane_sum += by_node[node * width + column] * by_row[row * width + column];
        }
    }
    let mut sum = reduce(lane_sum, LANES, false);
    if is_score {
        sum += padding[node];
    }
    if UNIT_POS == 0 {
        sums[pair] = sum;
    }
}

#[cube(launch)]
fn attend(
    scores: &Array<f32>,
    values: &Array<f32>,
    images: &Array<u32>,
    weights: &mut Array<f32>,
    attended: &mut Array<f32>,
    rows: usize,
    nodes: usize,
    width: usize,
) {
    let row = ABSOLUTE_POS / width;
    if row < rows {
        let column = ABSOLUTE_POS % width;
        let (highest, total) = softmax_terms(scores, row * nodes, nodes);
        let mut sum = 0.0f32;
        for node in 0..nodes {
            let weight = f32::exp(scores[row * nodes + node] - highest) / total;
            sum += weight * values[(images[row] as usize * nodes + node) * width + column];
            if column == 0 {
                weights[row * nodes + node] = weight;
            }
        }
        attended[ABSOLUTE_POS] = sum;
    }
}

#[cube(launch)]
fn attend_backward(
    queries: &Array<f32>,
    weights: &Array<f32>,
    grad_weights: &Array<f32>,
    keys: &Array<f32>,
    score: &Array<f32>,
    images: &Array<u32>,
    grad_scores: &mut Array<f32>,
    grad_queries: &mut Array<f32>,
    rows: usize,
    nodes: usize,
    width: usize,
) {
    let row = ABSOLUTE_POS / width;
    if row < rows {
        let column = ABSOLUTE_POS % width;
        let mut mean = 0.0f32;
        for pair in row * nodes..(row + 1) * nodes {
            mean += weights[pair] * grad_weights[pair];
        }
        let mut sum = 0.0f32;
        for node in 0..nodes {
            let pair = row * nodes + node;
            let grad_score = weights[pair] * (grad_weights[pair] - mean);
            let activated =
                f32::tanh(keys[(images[row] as usize * nodes + node) * width + column] + queries[ABSOLUTE_POS]);
            sum += grad_score * (1.0 - activated * activated);
            if column == 0 {
                grad_scores[pair] = grad_score;
            }
        }
        grad_queries[ABSOLUTE_POS] = sum * score[column];
    }
}

#[cube(launch)]
fn sum_key_gradients(
    queries: &Array<f32>,
    grad_scores: &Array<f32>,
    keys: &Array<f32>,
    score: &Array<f32>,
    starts: &Array<u32>,
    rows: &Array<u32>,
    grad_keys: &mut Array<f32>,
    grad_score: &mut Array<f32>,
    images: usize,
    nodes: usize,
    width: usize,
) {
    let image = ABSOLUTE_POS / (nodes * width);
    if image < images {
        let column = ABSOLUTE_POS % width;
        let mut of_key = 0.0f32;
        let mut of_score = 0.0f32;
        for at in starts[image] as usize..starts[image + 1] as usize {
            let row = rows[at] as usize;
            let gradient = grad_scores[row * nodes + ABSOLUTE_POS / width % nodes];
            let activated = f32::tanh(keys[ABSOLUTE_POS] + queries[row * width + column]);
            of_key += gradient * (1.0 - activated * activated);
            of_score += gradient * activated;
        }
        grad_keys[ABSOLUTE_POS] = of_key * score[column];
        grad_score[ABSOLUTE_POS] = of_score;
    }
}

#[cube(launch)]
fn sum_weighted_rows(
    weights: &Array<f32>,
    values: &Array<f32>,
    starts: &Array<u32>,
    rows: &Array<u32>,
    sums: &mut Array<f32>,
    groups: usize,
    nodes: usize,
    width: usize,
) {
    let group = ABSOLUTE_POS / (nodes * width);
    if group < groups {
        let mut sum = 0.0f32;
        for at in starts[group] as usize..starts[group + 1] as usize {
            let row = rows[at] as usize;
            sum += weights[row * nodes + ABSOLUTE_POS / width % nodes] * values[row * width + ABSOLUTE_POS % width];
        }
        sums[ABSOLUTE_POS] = sum;
    }
}
