//! A transformer's multi-head attention. burn's CPU backend copies the heads apart one value at a time.

use burn::prelude::*;
use burn::tensor::module;
use burn::tensor::ops::AttentionModuleOptions;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, PackedMatrix, View, add_matmul_alone, simd};
use crate::host::floats;
use crate::vectorised;

/// The queries whose weights are held at once. For 1,024 patches they stay in the second cache.
const TILE: usize = 48;

/// The inputs of attention, whose result is `[sequences × length, width]`.
#[derive(Clone)]
pub struct SelfAttention<B: Backend> {
    /// `[sequences × length, 3 × width]`: Q, K and V side by side.
    pub query_key_value: Tensor<B, 2>,
    /// The tokens of a sequence.
    pub length: usize,
    /// It divides the width.
    pub heads: usize,
    /// Whether a token sees only those before it.
    pub is_causal: bool,
}

impl<B: Backend> SelfAttention<B> {
    /// Q, K and V, each as `[sequences, heads, length, head width]`.
    fn by_head(self) -> [Tensor<B, 4>; 3] {
        let Self { query_key_value, length, heads, .. } = self;
        let [rows, columns] = query_key_value.dims();
        let width = columns / 3;
        [0, width, 2 * width].map(|start| {
            let part = query_key_value.clone().narrow(1, start, width);
            part.reshape([rows / length, length, heads, width / heads]).swap_dims(1, 2)
        })
    }
}

/// The opposite of [`SelfAttention::by_head`].
fn by_token<B: Backend>(attended: Tensor<B, 4>) -> Tensor<B, 2> {
    let [sequences, heads, length, head_width] = attended.dims();
    attended.swap_dims(1, 2).reshape([sequences * length, heads * head_width])
}

pub(crate) fn plain<B: Backend>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let options = AttentionModuleOptions { is_causal: attention.is_causal, ..Default::default() };
    let [query, key, value] = attention.by_head();
    by_token(module::attention(query, key, value, None, None, options))
}

/// For a GPU, on which burn's own attention would be tuned for each length.
#[cfg(feature = "gpu")]
pub(crate) fn by_products<B: crate::Kernels>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let SelfAttention { length, is_causal, .. } = attention;
    let [query, key, value] = attention.by_head();
    let head_width = query.dims()[3];
    let mut scores = B::product(query, key.transpose()) / (head_width as f32).sqrt();
    if is_causal {
        let mask = (0..length * length).map(|place| if place % length > place / length { -1e9 } else { 0.0 });
        scores = floats(mask.collect(), [1, 1, length, length], &scores.device()) + scores;
    }
    by_token(B::product(burn::tensor::activation::softmax(scores, 3), value))
}

/// The matmuls read each head where it lies, and take its queries a tile at a time.
pub(crate) fn tuned<B: CpuBackend>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let SelfAttention { query_key_value, length, heads, is_causal } = attention;
    let device = query_key_value.device();
    let all = Matrix::of(query_key_value);
    let [rows, width] = [all.len() / all.width(), all.width() / 3];
    let head_width = width / heads;
    let attend = |index: usize| {
        let [first_row, first_column] = [index / heads * length, index % heads * head_width];
        let [queries, keys, values] = [0, width, 2 * width].map(|start| {
            let start = start + first_column;
            all.view().rows(first_row..first_row + length).columns(start..start + head_width)
        });
        let [keys, values] = [keys.transposed(), values].map(PackedMatrix::new);
        let mut attended = vec![0.0; length * head_width];
        let tiles = attended.par_chunks_mut(TILE * head_width).enumerate();
        tiles.for_each_init(Vec::new, |weights, (tile, attended)| {
            let tile = tile * TILE..length.min((tile + 1) * TILE);
            weights.clear();
            weights.resize(tile.len() * length, 0.0);
            add_matmul_alone(queries.rows(tile.clone()), &keys, weights);
            vectorised! {
                for (token, row) in tile.zip(weights.chunks_exact_mut(length)) {
                    let (seen, unseen) = row.split_at_mut(if is_causal { token + 1 } else { length });
                    simd::softmax(seen, (head_width as f32).sqrt().recip(), 1.0);
                    unseen.fill(0.0);
                }
            }
            add_matmul_alone(View::new(weights, length), &values, attended);
        });
        attended
    };
    let by_head: Vec<Vec<f32>> = (0..rows / length * heads).into_par_iter().map(attend).collect();
    let mut output = vec![0.0; rows * width];
    output.par_chunks_mut(width).with_min_len(TILE).enumerate().for_each(|(row, output)| {
        for (part, head) in output.chunks_mut(head_width).zip(&by_head[row / length * heads..]) {
            part.copy_from_slice(&head[row % length * head_width..][..head_width]);
        }
    });
    floats(output, [rows, width], &device)
}
