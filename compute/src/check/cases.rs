//! The inputs of each check, and the tensors that come of them.

use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Check;
use crate::host::{floats, indices, to_host};
use crate::kernels::adapted_linear::AdaptedLinear;
use crate::kernels::attention_lstm::{AttentionLstm, PackedSequences};
use crate::kernels::crf::{Links, MeanField, Observation, Potentials, Triplet};
use crate::kernels::norm::FrozenNorm;
use crate::kernels::optimiser::{Moments, Update};
use crate::kernels::rotary::Rotation;
use crate::kernels::self_attention::SelfAttention;
use crate::kernels::sparse_attention::{KeysAndValues, SparseAttention};
use crate::kernels::tokens::{BARRED, Drawing, DrawnRow, RankedRow, Ranking};
use crate::{Kernels, MatmulPrecision};

type Tensors = Vec<Vec<f32>>;

/// `B` has gradients, and `I` does inference.
pub(super) fn run<B: Kernels + AutodiffBackend, I: Kernels<Device = B::Device>>(
    check: Check,
    device: &B::Device,
) -> Tensors {
    match check {
        Check::Products => [products::<I>(device), batched_products::<B>(device)].concat(),
        Check::TunedProduct => tuned_product::<I>([130, 72, 201], device),
        Check::LargeProduct => tuned_product::<I>([2050, 130, 70], device),
        Check::PaddedRows => padded_rows::<I>(device),
        Check::Bfloat16 => bfloat16::<B>(device),
        Check::Generator => generator::<B>(device),
        Check::Dropout => dropout::<B>(device),
        Check::Optimisers => optimisers::<I>(device),
        Check::Tokens => [ranked_tokens::<I>(device), drawn_tokens::<I>(device)].concat(),
        Check::Recurrence => [recurrence::<B>(device), cached_recurrence::<I>(device)].concat(),
        Check::Attention => {
            [attention::<B>(device), cached_attention::<I>(device), self_attention::<I>(device)].concat()
        }
        Check::Crf => [crf_loss::<B>(device), mean_field::<I>(device)].concat(),
    }
}

/// From -1 to 1. They depend on `seed` alone.
fn values(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn random<B: Backend, const D: usize>(shape: [usize; D], seed: u64, device: &B::Device) -> Tensor<B, D> {
    floats(values(shape.iter().product(), seed), shape, device)
}

/// `output`, and the gradient for each of `inputs` of a random sum of it.
fn with_gradients<B: AutodiffBackend>(output: Tensor<B, 2>, inputs: &[Tensor<B, 2>]) -> Tensors {
    let gradients = (output.clone() * random(output.dims(), 99, &output.device())).sum().backward();
    let of_inputs = inputs.iter().map(|input| input.grad(&gradients).map(to_host).unwrap_or_default());
    of_inputs.chain([to_host(output)]).collect()
}

fn products<B: Kernels>(device: &B::Device) -> Tensors {
    let product = |[rows, depth, columns]: [usize; 3]| {
        let bias = random([1, columns], 2, device);
        to_host(B::affine(random([rows, depth], 0, device), random([depth, columns], 1, device), Some(bias)))
    };
    [[1, 518, 256], [21, 128, 1], [21, 66, 599], [70, 1001, 17]].map(product).into()
}

fn tuned_product<B: Backend>([rows, depth, columns]: [usize; 3], device: &B::Device) -> Tensors {
    vec![to_host(random::<B, 2>([rows, depth], 0, device).matmul(random([depth, columns], 1, device)))]
}

/// No row here fills a multiple of 16 bytes.
fn padded_rows<B: Kernels>(device: &B::Device) -> Tensors {
    let joined = Tensor::cat(vec![random::<B, 2>([7, 130], 0, device) * 2.0, random([7, 1], 1, device)], 1);
    let chosen = joined.clone().select(0, indices([6, 0, 3], device));
    let product = B::product(chosen, joined.transpose()).tanh();
    let reshaped = B::product(product.clone().reshape([7, 3]), product.clone().narrow(1, 1, 5));
    vec![to_host(reshaped.sum_dim(1)), to_host(B::log_softmax_rows(product))]
}

fn bfloat16<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    let inputs = [[21, 66], [66, 34], [50, 34]]
        .map(|shape| (random::<B, 2>(shape, shape[0] as u64, device) * 0.3).require_grad());
    let [input, weight, embedding] = inputs.clone();
    let hidden = MatmulPrecision::Bf16.affine(input, weight, None);
    with_gradients(MatmulPrecision::Bf16.affine(hidden, embedding.transpose(), None), &inputs)
}

fn generator<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    const WIDTH: usize = 24;
    let hidden = random::<B, 2>([5, WIDTH], 0, device).require_grad();
    let mut trained = vec![hidden.clone()];
    let mut project = |input: Tensor<B, 2>, outputs: usize| {
        let [_, inputs] = input.dims();
        let [down, up] = [[inputs, 4], [4, outputs]].map(|shape| (random(shape, 1, device) * 0.2).require_grad());
        trained.extend([down.clone(), up.clone()]);
        let weight = random([inputs, outputs], 2, device) * 0.3;
        let bias = Tensor::zeros([1, outputs], device);
        B::adapted_linear(input, AdaptedLinear { weight, bias, down, up, precision: MatmulPrecision::F32 })
    };
    let norm = FrozenNorm { gain: random([1, WIDTH], 3, device) * 2.0, bias: None, epsilon: 1e-5 };
    let projected = project(B::frozen_norm(hidden.clone(), &norm), WIDTH + 16);
    let angles = random::<B, 2>([5, 4], 4, device) * 3.0;
    let turned = |rows| B::rotary(rows, Rotation { cos: angles.clone().cos(), sin: angles.clone().sin() });
    let [queries, keys, values] =
        [0..WIDTH, WIDTH..WIDTH + 8, WIDTH + 8..WIDTH + 16].map(|columns| B::columns(projected.clone(), columns));
    let visible = [vec![0], vec![0, 1], vec![0, 1, 2], vec![0, 1, 3], vec![0, 1, 3, 4]];
    let new = KeysAndValues { keys: turned(keys), values };
    let attended =
        B::sparse_attention(SparseAttention { queries: turned(queries), new, cache: &[], visible: &visible, heads: 3 });
    let gated = B::swiglu(project(attended + hidden, 34));
    let output = project(gated, WIDTH);
    with_gradients(output, &trained)
}

/// Products of views whose axes are swapped.
fn batched_products<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    let with_rows = |rows: usize| {
        let operands = [rows, 19].map(|lines| random::<B, 2>([6 * 23, lines], lines as u64, device).require_grad());
        let [left, right] = operands.clone().map(|operand| operand.reshape([2, 23, 3, -1]).swap_dims(1, 2));
        with_gradients(B::product(left.transpose(), right).flatten(0, 2), &operands)
    };
    [2, 67].into_iter().flat_map(with_rows).collect()
}

fn dropout<B: Kernels>(device: &B::Device) -> Tensors {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    rng.set_stream(u64::MAX - 2);
    // The low word of the block counter overflows on the way.
    rng.set_word_pos((1 << 36) - 100);
    [1, 33, 1001].map(|count| to_host(B::dropout_mask(count, 0.3, &mut rng, device))).into()
}

fn optimisers<B: Kernels>(device: &B::Device) -> Tensors {
    let zeros = || Tensor::zeros([777], device);
    let three_steps = |mut moments: Moments<B>| {
        let mut weight = random([777], 0, device);
        for step in 1..4 {
            let gradient = random([777], step as u64, device);
            let clip_factor = floats(vec![0.5], [1], device);
            let update = Update { gradient, clip_factor, learning_rate: 0.1, weight_decay: 0.5, step };
            (weight, moments) = B::optimiser_step(weight, moments, update);
        }
        to_host(weight)
    };
    [Moments::Sgd { velocity: zeros() }, Moments::Adamw { exp_avg: zeros(), exp_avg_sq: zeros() }]
        .map(three_steps)
        .into()
}

const TOKENS: usize = 1003;

/// The scores of four rows. Many tie, as they are in whole steps.
fn scores() -> Vec<f32> {
    values(4 * TOKENS, 0).into_iter().map(|value| (100.0 * value).round() / 32.0 - 7.5).collect()
}

/// Token 0 is of a kind of its own, and the others take turns at two.
fn kinds() -> Vec<u32> {
    (0..TOKENS).map(|token| if token == 0 { 4 } else { 1 << (token % 2) }).collect()
}

/// Each choice is a tensor of its own, so that no tolerance hides a wrong one.
fn exactly(choice: usize) -> Vec<f32> {
    (0..12).map(|bit| f32::from(choice >> bit & 1 == 1)).collect()
}

fn ranked_tokens<B: Kernels>(device: &B::Device) -> Tensors {
    let penalties =
        Vec::from_iter((0..TOKENS).step_by(3).map(|token| (token, if token % 2 == 0 { BARRED } else { 0.5 })));
    let row =
        |total, allowed| RankedRow { total, allowed, penalties: penalties.clone(), lookups: vec![3, 0, TOKENS - 1] };
    let beams = vec![
        vec![row(-1.0, 1), row(-1.0, 3)],
        vec![RankedRow { allowed: 4, ..RankedRow::default() }],
        vec![row(0.0, 0)],
    ];
    let mut tensors = Vec::new();
    for ranked in B::rank_tokens(floats(scores(), [4, TOKENS], device), &Ranking { kinds: &kinds(), beams, width: 7 }) {
        tensors.extend(ranked.looked_up);
        tensors.push(ranked.best.iter().map(|found| found.total).collect());
        tensors.push(ranked.best.iter().flat_map(|found| exactly(found.row * TOKENS + found.token)).collect());
    }
    tensors
}

/// Both ends, and the middle of every third token that may be drawn, where no rounding can change the draw.
fn safe_points(scores: &[f32], allowed: u32, floor: f32) -> Vec<f32> {
    let drawable = scores.iter().zip(kinds()).filter(|&(score, kind)| kind & allowed != 0 && score.exp() >= floor);
    let weights = Vec::from_iter(drawable.map(|(score, _)| score.exp()));
    let middle =
        |token: usize| (weights[..token].iter().sum::<f32>() + weights[token] / 2.0) / weights.iter().sum::<f32>();
    (0..weights.len()).step_by(3).map(middle).chain([0.0, 1.0]).collect()
}

fn drawn_tokens<B: Kernels>(device: &B::Device) -> Tensors {
    let with_floor = |floor: f32| {
        let row = |(scores, allowed)| DrawnRow { allowed, points: safe_points(scores, allowed, floor) };
        let drawing =
            Drawing { kinds: &kinds(), rows: scores().chunks(TOKENS).zip([3, 1, 4, 7]).map(row).collect(), floor };
        let drawn = B::draw_tokens(floats(scores(), [4, TOKENS], device), &drawing).concat();
        [drawn.iter().flat_map(|&(token, _)| exactly(token)).collect(), drawn.iter().map(|&(_, score)| score).collect()]
    };
    [0.0, 0.01, 0.5].into_iter().flat_map(with_floor).collect()
}

const HIDDEN: usize = 37;

/// Three images of five nodes, of which the first has two of padding.
fn lstm_inputs<B: Backend>(device: &B::Device) -> [Tensor<B, 2>; 7] {
    let gates = 4 * HIDDEN;
    let shapes = [[2 * HIDDEN, gates], [HIDDEN, 19], [19, 1], [21 + 2 * HIDDEN, gates], [1, gates], [15, 19], [15, 21]];
    std::array::from_fn(|index| (random(shapes[index], index as u64, device) * 0.5).detach().require_grad())
}

fn lstm<B: Backend>(inputs: [Tensor<B, 2>; 7]) -> AttentionLstm<B> {
    let [from_state, query, score, language, language_bias, keys, values] = inputs;
    let padding = (0..15).map(|node| if (3..5).contains(&node) { -1e9 } else { 0.0 });
    let padding = floats(padding.collect(), [3, 5], &keys.device());
    let [keys, values] = [keys, values].map(|by_node| by_node.reshape([3, 5, -1]));
    AttentionLstm { from_state, query, score, language, language_bias, keys, values, padding }
}

fn recurrence<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    let inputs = lstm_inputs::<B>(device);
    let gates = [11, 4].map(|rows| random([rows, 4 * HIDDEN], rows as u64, device).require_grad());
    let [step_gates, sequence_gates] = gates.clone();
    let sequences = PackedSequences { step_gates, sequence_gates, images: &[2, 0, 0, 2], batch_sizes: &[4, 3, 3, 1] };
    let output = B::attention_lstm(lstm(inputs.clone()), sequences, MatmulPrecision::F32);
    with_gradients(output, &[&inputs[..], &gates].concat())
}

fn cached_recurrence<B: Kernels>(device: &B::Device) -> Tensors {
    let mut cache = B::attention_lstm_cache(lstm(lstm_inputs::<B>(device)), MatmulPrecision::F32);
    let step = |(parents, images): (&[usize], &[usize])| {
        to_host(cache.step(random([parents.len(), 4 * HIDDEN], 8, device), parents, images))
    };
    [(&[0][..], &[0][..]), (&[0, 0, 0], &[0, 1, 2]), (&[2], &[2])].map(step).into()
}

fn attention<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    let visible = &[vec![0], vec![0, 1], vec![0, 2], vec![0, 1, 3], vec![0, 1, 3, 4]];
    // Six heads of 7 have keys of their own, and then share two.
    let attend = |key_width: usize| {
        let projected = random::<B, 2>([5, 42 + 2 * key_width], 0, device).require_grad();
        let [queries, keys, values] = [0..42, 42..42 + key_width, 42 + key_width..42 + 2 * key_width]
            .map(|columns| B::columns(projected.clone(), columns));
        let new = KeysAndValues { keys, values };
        with_gradients(
            B::sparse_attention(SparseAttention { queries, new, cache: &[], visible, heads: 6 }),
            &[projected],
        )
    };
    [42, 14].map(attend).concat()
}

fn cached_attention<B: Kernels>(device: &B::Device) -> Tensors {
    let attend = |key_width: usize| {
        let [first, second, new] = [4, 1, 2].map(|rows| KeysAndValues {
            keys: random::<B, 2>([rows, key_width], rows as u64, device),
            values: random([rows, key_width], 10 + rows as u64, device),
        });
        let queries = random([2, 42], 0, device);
        let visible = &[vec![0, 2, 4, 5], vec![3, 6]];
        to_host(B::sparse_attention(SparseAttention { queries, new, cache: &[first, second], visible, heads: 6 }))
    };
    [42, 14].map(attend).into()
}

fn self_attention<B: Kernels>(device: &B::Device) -> Tensors {
    let attend = |is_causal: bool| {
        let query_key_value = random::<B, 2>([2 * 17, 3 * 21], 0, device);
        to_host(B::self_attention(SelfAttention { query_key_value, length: 17, heads: 3, is_causal }))
    };
    [false, true].map(attend).into()
}

const NODES: usize = 5;
const LABELS: usize = 23;
const RELATIONS: usize = 7;

/// The links and potentials of two graphs, with a fifth of all the triplets that there could be.
fn crf_inputs() -> (Arc<Links>, Potentials) {
    let strengths = values(LABELS * LABELS * RELATIONS, 0).into_iter().enumerate().filter(|&(_, value)| value > 0.6);
    let triplets = strengths.map(|(index, strength)| Triplet {
        subject: index % LABELS,
        relation: index / LABELS % RELATIONS,
        object: index / LABELS / RELATIONS,
        strength,
    });
    let mut pairwise = values(2 * NODES * NODES * RELATIONS, 1);
    for (pair, relations) in pairwise.chunks_mut(RELATIONS).enumerate() {
        if pair % NODES == pair / NODES % NODES {
            relations.fill(0.0);
        }
    }
    let unary = values(2 * NODES * LABELS, 2);
    let potentials = Potentials { unary, pairwise, sizes: vec![NODES, 3], nodes: NODES, labels: LABELS };
    (Arc::new(Links::new(LABELS, RELATIONS, triplets)), potentials)
}

fn crf_loss<B: Kernels + AutodiffBackend>(device: &B::Device) -> Tensors {
    let (links, Potentials { unary, pairwise, .. }) = crf_inputs();
    let unary = floats::<B, 2>(unary, [2 * NODES, LABELS], device).require_grad();
    let pairwise = floats::<B, 2>(pairwise, [2 * NODES * NODES, RELATIONS], device).require_grad();
    let observe = |node: usize| Observation { node, label: node * 5, weight: node as f32 / 2.0 };
    let loss = B::crf(links, device).pseudo_likelihood(
        unary.clone().reshape([2, NODES, LABELS]),
        pairwise.clone().reshape([2, NODES, NODES, RELATIONS]),
        &[[0, 1, 3, 4].map(observe).into(), [1, 2].map(observe).into()],
    );
    with_gradients(loss.unsqueeze(), &[unary, pairwise])
}

fn mean_field<B: Kernels>(device: &B::Device) -> Tensors {
    let (links, potentials) = crf_inputs();
    B::crf(links, device).mean_field(&potentials, MeanField { top_labels: 3, sweeps: 3 })
}
