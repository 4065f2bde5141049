//! Multi-head attention in which each token lists those that it sees. So many sequences can share one prefix, and
//! the hypotheses of a search can share one cache, without a copy.

use burn::prelude::*;
use burn::tensor::activation::softmax;
use rayon::prelude::*;

use crate::Kernels;
use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::host::floats;
use crate::vectorised;

/// One layer's attention. Tokens are numbered through the cache's tensors, and then through `projected`.
pub struct SparseAttention<'a, B: Backend> {
    /// `[tokens, 3 × width]`: the query, the key and the value of each new token.
    pub projected: Tensor<B, 2>,
    /// The same of earlier tokens. With any, no gradient may be asked for.
    pub cache: &'a [Tensor<B, 2>],
    /// For each new token, those that it sees, of which there is at least one.
    pub visible: &'a [Vec<usize>],
    /// They divide the width.
    pub heads: usize,
}

/// As dense attention under a mask. Gathering what each token sees would make its gradient a long serial loop.
pub(crate) fn plain<B: Kernels>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let SparseAttention { projected, cache, visible, heads } = attention;
    let tokens = visible.len();
    let width = projected.dims()[1] / 3;
    let head_width = width / heads;
    let all = Tensor::cat(cache.iter().cloned().chain([projected.clone()]).collect(), 0);
    let known = all.dims()[0];
    let mut mask = vec![-1e9; tokens * known];
    for (row, seen) in mask.chunks_mut(known).zip(visible) {
        seen.iter().for_each(|&token| row[token] = 0.0);
    }
    let mask = floats(mask, [1, tokens, known], &projected.device());
    // [heads, tokens, head width]
    let by_head = |rows: Tensor<B, 2>, part: usize| {
        rows.narrow(1, part * width, width).reshape([-1, heads as i32, head_width as i32]).swap_dims(0, 1)
    };
    let queries = by_head(projected, QUERY) / (head_width as f32).sqrt();
    let weights = softmax(B::product(queries, by_head(all.clone(), KEY).swap_dims(1, 2)) + mask, 2);
    B::product(weights, by_head(all, VALUE)).swap_dims(0, 1).reshape([tokens, width])
}

/// Where one head lies in a token's row.
#[derive(Clone, Copy)]
struct Head {
    first: usize,
    head_width: usize,
}

impl Head {
    #[inline(always)]
    fn part(self, row: &[f32], part: usize) -> &[f32] {
        &row[part * row.len() / 3 + self.first..][..self.head_width]
    }

    /// The softmax of `query`'s scores against the keys of `seen`.
    #[inline(always)]
    fn weigh<'a>(self, query: &[f32], seen: impl Iterator<Item = &'a [f32]>, weights: &mut Vec<f32>) {
        weights.clear();
        for row in seen {
            weights.push(simd::dot(query, self.part(row, KEY)));
        }
        simd::softmax(weights, self.scale(), 1.0);
    }

    fn scale(self) -> f32 {
        (self.head_width as f32).sqrt().recip()
    }
}

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

pub(crate) fn tuned<B: CpuBackend>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let SparseAttention { projected, cache, visible, heads } = attention;
    let cache = Vec::from_iter(cache.iter().cloned().map(Matrix::of));
    B::fused([projected], |[projected]| {
        let width = projected.width() / 3;
        let head_width = width / heads;
        let rows = Vec::from_iter(cache.iter().chain([&projected]).flat_map(|matrix| matrix.chunks(3 * width)));
        let mut output = zeros(visible.len() * width);
        let tokens = (output.par_chunks_mut(width), projected.par_chunks(3 * width), visible).into_par_iter();
        tokens.with_min_len(4).for_each_init(Vec::new, |weights, (output, own, seen)| {
            vectorised! {
                for (index, output) in output.chunks_mut(head_width).enumerate() {
                    let head = Head { first: index * head_width, head_width };
                    head.weigh(head.part(own, QUERY), seen.iter().map(|&token| rows[token]), weights);
                    for (&token, &weight) in seen.iter().zip(&*weights) {
                        simd::add(output, weight, head.part(rows[token], VALUE));
                    }
                }
            }
        });
        let visible = visible.to_vec();
        let backward = move |gradient: Matrix, _| {
            let of_head =
                |index| head_gradient(Head { first: index * head_width, head_width }, &projected, &visible, &gradient);
            let by_head: Vec<Vec<f32>> = (0..heads).into_par_iter().map(of_head).collect();
            let mut grad_projected = zeros(projected.len());
            grad_projected.par_chunks_mut(width).enumerate().for_each(|(part, row)| {
                for (cells, own) in row.chunks_mut(head_width).zip(&by_head) {
                    cells.copy_from_slice(&own[part * head_width..][..head_width]);
                }
            });
            [Some(Matrix::new(grad_projected, 3 * width))]
        };
        (Matrix::new(output, width), backward)
    })
}

/// `[tokens, 3, head width]`.
fn head_gradient(head: Head, projected: &Matrix, visible: &[Vec<usize>], gradient: &Matrix) -> Vec<f32> {
    let width = head.head_width;
    let rows = Vec::from_iter(projected.chunks(projected.width()));
    let mut sums = vec![0.0; visible.len() * 3 * width];
    let cells = |token: usize, part: usize| (3 * token + part) * width..(3 * token + part + 1) * width;
    let mut weights = Vec::new();
    let mut grad_weights = Vec::new();
    vectorised! {
        for (own, (seen, grad_row)) in visible.iter().zip(gradient.chunks(gradient.width())).enumerate() {
            let query = head.part(rows[own], QUERY);
            let grad_output = &grad_row[head.first..][..width];
            head.weigh(query, seen.iter().map(|&token| rows[token]), &mut weights);
            grad_weights.clear();
            for &token in seen {
                grad_weights.push(simd::dot(grad_output, head.part(rows[token], VALUE)));
            }
            let mean = simd::dot(&weights, &grad_weights);
            for ((&token, &weight), grad_weight) in seen.iter().zip(&weights).zip(&grad_weights) {
                let grad_score = weight * (grad_weight - mean) * head.scale();
                simd::add(&mut sums[cells(own, QUERY)], grad_score, head.part(rows[token], KEY));
                simd::add(&mut sums[cells(token, KEY)], grad_score, query);
                simd::add(&mut sums[cells(token, VALUE)], weight, grad_output);
            }
        }
    }
    sums
}
