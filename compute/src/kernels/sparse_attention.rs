//! Multi-head attention in which each token lists those that it sees. So many sequences can share one prefix, and
//! the hypotheses of a search can share one cache, without a copy.

use burn::prelude::*;
use burn::tensor::activation::softmax;
use rayon::prelude::*;

use crate::Kernels;
use crate::cpu::{CpuBackend, Matrix, simd, zeros};
use crate::host::floats;
use crate::vectorised;

/// The keys and the values of some tokens. Each is `[tokens, key heads × head width]`.
#[derive(Clone)]
pub struct KeysAndValues<B: Backend> {
    /// K.
    pub keys: Tensor<B, 2>,
    /// V.
    pub values: Tensor<B, 2>,
}

/// One layer's attention. Tokens are numbered through the cache's tensors, and then through the new ones.
pub struct SparseAttention<'a, B: Backend> {
    /// `[tokens, heads × head width]`: the query of each new token.
    pub queries: Tensor<B, 2>,
    /// The keys and values of the new tokens. If they are narrower than the queries, neighbouring heads share them.
    pub new: KeysAndValues<B>,
    /// Cached keys and values of earlier tokens. It must be empty in training.
    pub cache: &'a [KeysAndValues<B>],
    /// For each new token, those that it sees, of which there is at least one.
    pub visible: &'a [Vec<usize>],
    /// The number of query heads.
    pub heads: usize,
}

impl<B: Backend> SparseAttention<'_, B> {
    /// The keys and values of the cached tokens and the new ones together.
    pub(crate) fn joined(&self) -> KeysAndValues<B> {
        let parts = self.cache.iter().chain([&self.new]).map(|part| (part.keys.clone(), part.values.clone()));
        let (keys, values) = parts.unzip();
        KeysAndValues { keys: Tensor::cat(keys, 0), values: Tensor::cat(values, 0) }
    }
}

/// As dense attention under a mask. Gathering what each token sees would make its gradient a long serial loop.
pub(crate) fn plain<B: Kernels>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let KeysAndValues { keys, values } = attention.joined();
    let SparseAttention { queries, visible, heads, .. } = attention;
    let [tokens, width] = queries.dims();
    let [known, key_width] = keys.dims();
    let head_width = width / heads;
    let key_heads = key_width / head_width;
    let group = heads / key_heads;
    let mut mask = vec![-1e9; tokens * known];
    for (row, seen) in mask.chunks_mut(known).zip(visible) {
        seen.iter().for_each(|&token| row[token] = 0.0);
    }
    let mask = floats(mask.repeat(group), [1, group * tokens, known], &queries.device());

    // The heads that share keys lie one below another: [key heads, group × tokens, head width].
    let by_head =
        |rows: Tensor<B, 2>, heads: usize| rows.reshape([-1, heads as i32, head_width as i32]).swap_dims(0, 1);
    let queries = by_head(queries, heads).reshape([key_heads, group * tokens, head_width]) / (head_width as f32).sqrt();
    let weights = softmax(B::product(queries, by_head(keys, key_heads).swap_dims(1, 2)) + mask, 2);
    let attended = B::product(weights, by_head(values, key_heads));
    attended.reshape([heads, tokens, head_width]).swap_dims(0, 1).reshape([tokens, width])
}

/// The rows of every token's keys and values, and how they divide into heads.
struct Heads<'a> {
    keys: Vec<&'a [f32]>,
    values: Vec<&'a [f32]>,
    head_width: usize,
    /// The query heads that share one head of keys.
    group: usize,
}

impl<'a> Heads<'a> {
    fn new(parts: impl Iterator<Item = [&'a Matrix; 2]>, width: usize, heads: usize) -> Self {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for [part_keys, part_values] in parts {
            keys.extend(part_keys.chunks(part_keys.width()));
            values.extend(part_values.chunks(part_values.width()));
        }
        Self { head_width: width / heads, group: width / keys[0].len(), keys, values }
    }

    #[inline(always)]
    fn key(&self, token: usize, head: usize) -> &[f32] {
        &self.keys[token][head / self.group * self.head_width..][..self.head_width]
    }

    #[inline(always)]
    fn value(&self, token: usize, head: usize) -> &[f32] {
        &self.values[token][head / self.group * self.head_width..][..self.head_width]
    }

    fn scale(&self) -> f32 {
        (self.head_width as f32).sqrt().recip()
    }

    /// The softmax of the scores of one head's `query` against the keys of `seen`.
    #[inline(always)]
    fn weigh(&self, query: &[f32], head: usize, seen: &[usize], weights: &mut Vec<f32>) {
        weights.clear();
        for &token in seen {
            weights.push(simd::dot(query, self.key(token, head)));
        }
        simd::softmax(weights, self.scale(), 1.0);
    }

    /// The gradients of the queries, the keys and the values that belong to one head of keys, each with a row a token.
    fn gradients(&self, key_head: usize, queries: &Matrix, visible: &[Vec<usize>], gradient: &Matrix) -> [Vec<f32>; 3] {
        let width = self.head_width;
        let [mut grad_queries, mut grad_keys, mut grad_values] =
            [self.group, 1, 1].map(|heads| vec![0.0; visible.len() * heads * width]);
        let mut weights = Vec::new();
        let mut grad_weights = Vec::new();
        vectorised! {
            for (place, grad_query) in grad_queries.chunks_mut(width).enumerate() {
                let row = place / self.group;
                let head = key_head * self.group + place % self.group;
                let seen = &visible[row];
                let query = &queries.row(row)[head * width..][..width];
                let grad_output = &gradient.row(row)[head * width..][..width];
                self.weigh(query, head, seen, &mut weights);
                grad_weights.clear();
                for &token in seen {
                    grad_weights.push(simd::dot(grad_output, self.value(token, head)));
                }
                let mean = simd::dot(&weights, &grad_weights);
                for ((&token, &weight), grad_weight) in seen.iter().zip(&weights).zip(&grad_weights) {
                    let grad_score = weight * (grad_weight - mean) * self.scale();
                    simd::add(grad_query, grad_score, self.key(token, head));
                    simd::add(&mut grad_keys[token * width..][..width], grad_score, query);
                    simd::add(&mut grad_values[token * width..][..width], weight, grad_output);
                }
            }
        }
        [grad_queries, grad_keys, grad_values]
    }
}

pub(crate) fn tuned<B: CpuBackend>(attention: SparseAttention<B>) -> Tensor<B, 2> {
    let SparseAttention { queries, new, cache, visible, heads: head_count } = attention;
    let cache = Vec::from_iter(cache.iter().map(|part| [part.keys.clone(), part.values.clone()].map(Matrix::of)));
    B::fused([queries, new.keys, new.values], |[queries, keys, values]| {
        let width = queries.width();
        let heads = Heads::new(cache.iter().map(<[Matrix; 2]>::each_ref).chain([[&keys, &values]]), width, head_count);
        let mut output = zeros(queries.len());
        let tokens = (output.par_chunks_mut(width), queries.par_chunks(width), visible).into_par_iter();
        tokens.with_min_len(4).for_each_init(Vec::new, |weights, (output, queries, seen)| {
            vectorised! {
                let by_head = output.chunks_mut(heads.head_width).zip(queries.chunks(heads.head_width));
                for (head, (output, query)) in by_head.enumerate() {
                    heads.weigh(query, head, seen, weights);
                    for (&token, &weight) in seen.iter().zip(&*weights) {
                        simd::add(output, weight, heads.value(token, head));
                    }
                }
            }
        });

        let visible = visible.to_vec();
        let backward = move |gradient: Matrix, _| {
            let heads = Heads::new([[&keys, &values]].into_iter(), width, head_count);
            let of_head = |key_head| heads.gradients(key_head, &queries, &visible, &gradient);
            let by_head: Vec<_> = (0..head_count / heads.group).into_par_iter().map(of_head).collect();
            std::array::from_fn(|input| {
                let part = by_head[0][input].len() / visible.len();
                let parts = (0..visible.len())
                    .flat_map(|row| by_head.iter().map(move |head| &head[input][row * part..][..part]));
                Some(Matrix::new(Vec::from_iter(parts).concat(), part * by_head.len()))
            })
        };
        (Matrix::new(output, width), backward)
    })
}
