//! The backend extension trait: each default is plain burn, and the CPU overrides them all.

use std::sync::Arc;

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::backend::AutodiffBackend;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cpu::{Cpu, CpuBackend};
use crate::kernels::adapted_linear::{self, AdaptedLinear};
use crate::kernels::attention_lstm::{self, AttentionLstm, LstmCache, PackedSequences};
use crate::kernels::cross_entropy::{self, Targets};
use crate::kernels::linear::{self, FrozenLinear, WeightLayout};
use crate::kernels::optimiser::{self, Moments, Update};
use crate::kernels::pseudo_likelihood::{self, Observation};
use crate::kernels::self_attention::{self, SelfAttention};
use crate::kernels::sparse_attention::{self, SparseAttention};
use crate::kernels::{activation, gelu, layer_norm};

/// The operations that are worth a kernel of their own. They compute in f32: see
/// [`MatmulPrecision`](crate::MatmulPrecision) for less.
pub trait Kernels: Backend {
    /// Whether each new shape costs a compilation or a tuning, so that padding to a few shapes pays.
    const PREFERS_FEW_SHAPES: bool = true;

    /// A pool to run one training loop in, if that is quicker.
    fn training_pool() -> Option<Arc<ThreadPool>> {
        None
    }

    /// Runs `work`, which calls many small kernels, on the thread that suits them.
    fn scoped<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        work()
    }

    /// `input × weight`, plus `bias`, which is one row, in each row.
    fn affine(input: Tensor<Self, 2>, weight: Tensor<Self, 2>, bias: Option<Tensor<Self, 2>>) -> Tensor<Self, 2> {
        linear::plain(input, weight, bias, FloatDType::F32)
    }

    /// A linear layer for inference, whose weight is prepared once for many inputs.
    fn freeze(
        weight: Tensor<Self, 2>,
        layout: WeightLayout,
        bias: Option<Tensor<Self, 2>>,
    ) -> Box<dyn FrozenLinear<Self>> {
        linear::plain_frozen(weight, layout, bias, FloatDType::F32)
    }

    /// A frozen linear layer with a low-rank adapter.
    fn adapted_linear(input: Tensor<Self, 2>, layer: AdaptedLinear<Self>) -> Tensor<Self, 2> {
        adapted_linear::plain(input, layer)
    }

    /// Layer normalisation of each row. `gain` and `bias` are one row each, and get no gradient.
    fn frozen_layer_norm(input: Tensor<Self, 2>, gain: Tensor<Self, 2>, bias: Tensor<Self, 2>) -> Tensor<Self, 2> {
        layer_norm::plain(input, gain, bias)
    }

    /// GELU, in its tanh approximation.
    fn tanh_gelu(input: Tensor<Self, 2>) -> Tensor<Self, 2> {
        gelu::plain(input)
    }

    /// Multi-head attention over the tokens that each one lists: `[tokens, width]`.
    fn sparse_attention(attention: SparseAttention<Self>) -> Tensor<Self, 2> {
        sparse_attention::plain(attention)
    }

    /// Multi-head attention, for inference.
    fn self_attention(attention: SelfAttention<Self>) -> Tensor<Self, 2> {
        self_attention::plain(attention)
    }

    /// `x × sigmoid(1.702 x)`, for inference.
    fn quick_gelu(input: Tensor<Self, 2>) -> Tensor<Self, 2> {
        activation::plain_quick_gelu(input)
    }

    /// The softmax of each row. No gradient follows.
    fn softmax_rows(logits: Tensor<Self, 2>) -> Tensor<Self, 2> {
        softmax(logits.detach(), 1)
    }

    /// The log-softmax of each row. No gradient follows.
    fn log_softmax_rows(logits: Tensor<Self, 2>) -> Tensor<Self, 2> {
        log_softmax(logits.detach(), 1)
    }

    /// The weighted sum of −log p(target), where the logits are `hidden × embeddingᵀ + bias`.
    fn cross_entropy(
        hidden: Tensor<Self, 2>,
        embedding: Tensor<Self, 2>,
        bias: Tensor<Self, 2>,
        targets: &Targets,
    ) -> Tensor<Self, 1> {
        cross_entropy::plain(hidden, embedding, bias, targets, FloatDType::F32)
    }

    /// The language LSTM's hidden state at each step of `sequences`: `[steps, hidden]`, packed.
    fn attention_lstm(lstm: AttentionLstm<Self>, sequences: PackedSequences<Self>) -> Tensor<Self, 2> {
        attention_lstm::plain::unroll(lstm, sequences, FloatDType::F32)
    }

    /// The same recurrence a step at a time, for decoding.
    fn attention_lstm_cache(lstm: AttentionLstm<Self>) -> Box<dyn LstmCache<Self>> {
        attention_lstm::plain::cache(lstm, FloatDType::F32)
    }

    /// A pairwise CRF's negative log pseudo-likelihood, summed over graphs. `unary` is `[graphs, nodes, labels]`,
    /// `pairwise` is `[graphs, subject node, object node, relations]`, and `observed` has a list for each graph.
    fn pseudo_likelihood(
        unary: Tensor<Self, 3>,
        pairwise: Tensor<Self, 4>,
        observed: &[Vec<Observation>],
    ) -> Tensor<Self, 1> {
        pseudo_likelihood::plain(unary, pairwise, observed)
    }

    /// The sum of the squares. No gradient follows.
    fn squared_norm<const D: usize>(tensor: Tensor<Self, D>) -> Tensor<Self, 1> {
        tensor.square().sum()
    }

    /// One step of SGD or AdamW, whichever `moments` are of. It returns the new weight and moments.
    fn optimiser_step(
        weight: Tensor<Self, 1>,
        moments: Moments<Self>,
        update: Update<Self>,
    ) -> (Tensor<Self, 1>, Moments<Self>) {
        optimiser::plain(weight, moments, update)
    }
}

/// A backend with gradients, which has the kernels both with them and without.
pub trait Trainable: AutodiffBackend<InnerBackend: Kernels> + Kernels {}

impl<B: AutodiffBackend<InnerBackend: Kernels> + Kernels> Trainable for B {}

/// The CPU with the default kernels, as a GPU has them. Tests compare the tuned ones with it.
pub type Reference = Autodiff<Cpu, BalancedCheckpointing>;

impl Kernels for Reference {}

#[cfg(feature = "cuda")]
impl Kernels for burn::backend::Cuda {}
#[cfg(feature = "cuda")]
impl Kernels for Autodiff<burn::backend::Cuda> {}
#[cfg(feature = "wgpu")]
impl Kernels for burn::backend::Wgpu {}
#[cfg(feature = "wgpu")]
impl Kernels for Autodiff<burn::backend::Wgpu> {}

impl<B: CpuBackend> Kernels for B {
    const PREFERS_FEW_SHAPES: bool = false;

    /// The kernels share out many small tasks, which is quickest from inside a pool. Each loop has its own: a thread
    /// that took up another loop's step while it held burn's lock on a graph would wait for itself.
    fn training_pool() -> Option<Arc<ThreadPool>> {
        ThreadPoolBuilder::new().build().ok().map(Arc::new)
    }

    fn scoped<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        rayon::scope(|_| work())
    }

    fn affine(input: Tensor<B, 2>, weight: Tensor<B, 2>, bias: Option<Tensor<B, 2>>) -> Tensor<B, 2> {
        linear::tuned(input, weight, bias)
    }

    fn freeze(weight: Tensor<B, 2>, layout: WeightLayout, bias: Option<Tensor<B, 2>>) -> Box<dyn FrozenLinear<B>> {
        linear::tuned_frozen(weight, layout, bias)
    }

    fn adapted_linear(input: Tensor<B, 2>, layer: AdaptedLinear<B>) -> Tensor<B, 2> {
        adapted_linear::tuned(input, layer)
    }

    fn frozen_layer_norm(input: Tensor<B, 2>, gain: Tensor<B, 2>, bias: Tensor<B, 2>) -> Tensor<B, 2> {
        layer_norm::tuned(input, gain, bias)
    }

    fn tanh_gelu(input: Tensor<B, 2>) -> Tensor<B, 2> {
        gelu::tuned(input)
    }

    fn sparse_attention(attention: SparseAttention<B>) -> Tensor<B, 2> {
        sparse_attention::tuned(attention)
    }

    fn self_attention(attention: SelfAttention<B>) -> Tensor<B, 2> {
        self_attention::tuned(attention)
    }

    fn quick_gelu(input: Tensor<B, 2>) -> Tensor<B, 2> {
        activation::tuned_quick_gelu(input)
    }

    fn softmax_rows(logits: Tensor<B, 2>) -> Tensor<B, 2> {
        activation::tuned_softmax(logits)
    }

    fn log_softmax_rows(logits: Tensor<B, 2>) -> Tensor<B, 2> {
        activation::tuned_log_softmax(logits)
    }

    fn cross_entropy(
        hidden: Tensor<B, 2>,
        embedding: Tensor<B, 2>,
        bias: Tensor<B, 2>,
        targets: &Targets,
    ) -> Tensor<B, 1> {
        cross_entropy::tuned(hidden, embedding, bias, targets)
    }

    fn attention_lstm(lstm: AttentionLstm<B>, sequences: PackedSequences<B>) -> Tensor<B, 2> {
        attention_lstm::backward::unroll(lstm, sequences)
    }

    fn attention_lstm_cache(lstm: AttentionLstm<B>) -> Box<dyn LstmCache<B>> {
        attention_lstm::forward::cache(lstm)
    }

    fn pseudo_likelihood(unary: Tensor<B, 3>, pairwise: Tensor<B, 4>, observed: &[Vec<Observation>]) -> Tensor<B, 1> {
        pseudo_likelihood::tuned::loss(unary, pairwise, observed)
    }

    fn squared_norm<const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, 1> {
        optimiser::tuned_squared_norm(tensor)
    }

    fn optimiser_step(weight: Tensor<B, 1>, moments: Moments<B>, update: Update<B>) -> (Tensor<B, 1>, Moments<B>) {
        optimiser::tuned(weight, moments, update)
    }
}
