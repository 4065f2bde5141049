//! The backend extension trait: each default is plain burn. The CPU overrides them all, and a GPU some.

use std::ops::Range;
use std::sync::Arc;

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::backend::AutodiffBackend;
use rand_chacha::ChaCha8Rng;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cpu::{Cpu, CpuBackend, Matrix};
use crate::host::to_host;
use crate::kernels::adapted_linear::{self, AdaptedLinear};
use crate::kernels::attention_lstm::{self, AttentionLstm, LstmCache, PackedSequences};
use crate::kernels::crf::{self, Crf, Links};
use crate::kernels::cross_entropy::{self, Targets};
use crate::kernels::frozen_linear::{self, FrozenLinear, QuantisedLinear, WeightLayout};
use crate::kernels::norm::{self, FrozenNorm};
use crate::kernels::optimiser::{self, Moments, Update};
use crate::kernels::rotary::{self, Rotation};
use crate::kernels::self_attention::{self, SelfAttention};
use crate::kernels::sparse_attention::{self, SparseAttention};
use crate::kernels::tokens::{self, Drawing, Ranked, Ranking};
use crate::kernels::{activation, broadcast, columns, dropout, gelu, linear, product, swiglu};
use crate::precision::{FrozenPrecision, MatmulPrecision};

/// The operations that are worth a kernel of their own. They compute in f32: see
/// [`MatmulPrecision`](crate::MatmulPrecision) for less.
pub trait Kernels: Backend {
    /// Whether each new shape costs a compilation or a tuning, so that padding to a few shapes pays.
    const PREFERS_FEW_SHAPES: bool = true;

    /// Whether its tensors are arrays on the host, which alone may cross threads.
    const IS_ON_THE_HOST: bool = false;

    /// A pool to run one training loop in, if that is quicker.
    fn training_pool() -> Option<Arc<ThreadPool>> {
        None
    }

    /// Runs `work`, which calls many small kernels, on the thread that suits them.
    fn scoped<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        work()
    }

    /// `left × right`, whose batch dimensions are the same. A GPU tunes burn's own `matmul` for every new shape, and this
    /// only for the largest.
    fn product<const D: usize>(left: Tensor<Self, D>, right: Tensor<Self, D>) -> Tensor<Self, D> {
        left.matmul(right)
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
        frozen_linear::plain(weight, layout, bias, FloatDType::F32)
    }

    /// A frozen linear layer with a low-rank adapter.
    fn adapted_linear(input: Tensor<Self, 2>, layer: AdaptedLinear<Self>) -> Tensor<Self, 2> {
        adapted_linear::plain(input, layer)
    }

    /// Layer normalisation or RMSNorm of each row.
    fn frozen_norm(input: Tensor<Self, 2>, norm: &FrozenNorm<Self>) -> Tensor<Self, 2> {
        norm::plain(input, norm)
    }

    /// Turns the queries or the keys of every head by their tokens' positions.
    fn rotary(input: Tensor<Self, 2>, rotation: Rotation<Self>) -> Tensor<Self, 2> {
        rotary::plain(input, rotation)
    }

    /// SwiGLU, from rows of a gate and its input to rows of half the width.
    fn swiglu(input: Tensor<Self, 2>) -> Tensor<Self, 2> {
        swiglu::plain(input)
    }

    /// GELU, in its tanh approximation.
    fn tanh_gelu(input: Tensor<Self, 2>) -> Tensor<Self, 2> {
        gelu::plain(input)
    }

    /// `small`, as an operand beside a tensor of that `shape`. It is one row, one column or one value.
    fn broadcast<const D: usize>(small: Tensor<Self, D>, _shape: [usize; D]) -> Tensor<Self, D> {
        small
    }

    /// Some neighbouring columns of `input`.
    fn columns(input: Tensor<Self, 2>, columns: Range<usize>) -> Tensor<Self, 2> {
        input.narrow(1, columns.start, columns.len())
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
    fn attention_lstm(
        lstm: AttentionLstm<Self>,
        sequences: PackedSequences<Self>,
        precision: MatmulPrecision,
    ) -> Tensor<Self, 2> {
        attention_lstm::plain::unroll(lstm, sequences, precision.dtype())
    }

    /// The recurrence of [`attention_lstm`](Self::attention_lstm), a step at a time, for decoding.
    fn attention_lstm_cache(lstm: AttentionLstm<Self>, precision: MatmulPrecision) -> Box<dyn LstmCache<Self>> {
        attention_lstm::plain::cache(lstm, precision.dtype())
    }

    /// The loss and the inference of a CRF with these links.
    fn crf(links: Arc<Links>, device: &Self::Device) -> Box<dyn Crf<Self>> {
        Box::new(crf::products::Products::new(links, device))
    }

    /// `count` factors, of which the share `rate` are 0. Every backend draws the same ones, and moves `rng` as far.
    fn dropout_mask(count: usize, rate: f32, rng: &mut ChaCha8Rng, device: &Self::Device) -> Tensor<Self, 1> {
        dropout::on_the_host(count, rate, rng, device)
    }

    /// The best continuations of each beam. `log_probabilities` is `[rows, tokens]`.
    fn rank_tokens(log_probabilities: Tensor<Self, 2>, ranking: &Ranking) -> Vec<Ranked> {
        tokens::rank_on_the_host(&Matrix::new(to_host(log_probabilities), ranking.kinds.len()), ranking)
    }

    /// For each row, the token and its log-probability at each of its points.
    fn draw_tokens(log_probabilities: Tensor<Self, 2>, drawing: &Drawing) -> Vec<Vec<(usize, f32)>> {
        tokens::draw_on_the_host(&Matrix::new(to_host(log_probabilities), drawing.kinds.len()), drawing)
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

/// The CPU with the default kernels, which tests compare the tuned ones with.
pub type Reference = Autodiff<Cpu, BalancedCheckpointing>;

impl Kernels for Reference {}

impl<B: CpuBackend> Kernels for B {
    const PREFERS_FEW_SHAPES: bool = false;
    const IS_ON_THE_HOST: bool = true;

    /// The kernels share out many small tasks, which is quickest from inside a pool. Each loop has its own: a thread
    /// that took up another loop's step while it held burn's lock on a graph would wait for itself.
    fn training_pool() -> Option<Arc<ThreadPool>> {
        ThreadPoolBuilder::new().build().ok().map(Arc::new)
    }

    fn scoped<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        rayon::scope(|_| work())
    }

    fn product<const D: usize>(left: Tensor<B, D>, right: Tensor<B, D>) -> Tensor<B, D> {
        product::tuned(left, right)
    }

    fn affine(input: Tensor<B, 2>, weight: Tensor<B, 2>, bias: Option<Tensor<B, 2>>) -> Tensor<B, 2> {
        linear::tuned(input, weight, bias)
    }

    fn freeze(weight: Tensor<B, 2>, layout: WeightLayout, bias: Option<Tensor<B, 2>>) -> Box<dyn FrozenLinear<B>> {
        frozen_linear::packed(weight, layout, bias)
    }

    fn adapted_linear(input: Tensor<B, 2>, layer: AdaptedLinear<B>) -> Tensor<B, 2> {
        adapted_linear::tuned(input, layer)
    }

    fn frozen_norm(input: Tensor<B, 2>, norm: &FrozenNorm<B>) -> Tensor<B, 2> {
        norm::tuned(input, norm)
    }

    fn rotary(input: Tensor<B, 2>, rotation: Rotation<B>) -> Tensor<B, 2> {
        rotary::tuned(input, rotation)
    }

    fn swiglu(input: Tensor<B, 2>) -> Tensor<B, 2> {
        swiglu::tuned(input)
    }

    fn tanh_gelu(input: Tensor<B, 2>) -> Tensor<B, 2> {
        gelu::tuned(input)
    }

    fn broadcast<const D: usize>(small: Tensor<B, D>, shape: [usize; D]) -> Tensor<B, D> {
        broadcast::tuned(small, shape)
    }

    fn columns(input: Tensor<B, 2>, columns: Range<usize>) -> Tensor<B, 2> {
        columns::tuned(input, columns)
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

    fn attention_lstm(
        lstm: AttentionLstm<B>,
        sequences: PackedSequences<B>,
        precision: MatmulPrecision,
    ) -> Tensor<B, 2> {
        match precision {
            MatmulPrecision::F32 => attention_lstm::backward::unroll(lstm, sequences),
            MatmulPrecision::Bf16 => attention_lstm::plain::unroll(lstm, sequences, FloatDType::BF16),
        }
    }

    fn attention_lstm_cache(lstm: AttentionLstm<B>, precision: MatmulPrecision) -> Box<dyn LstmCache<B>> {
        match precision {
            MatmulPrecision::F32 => attention_lstm::forward::cache(lstm),
            MatmulPrecision::Bf16 => attention_lstm::plain::cache(lstm, FloatDType::BF16),
        }
    }

    fn crf(links: Arc<Links>, _: &B::Device) -> Box<dyn Crf<B>> {
        Box::new(crf::Tuned(links))
    }

    fn squared_norm<const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, 1> {
        optimiser::tuned_squared_norm(tensor)
    }

    fn optimiser_step(weight: Tensor<B, 1>, moments: Moments<B>, update: Update<B>) -> (Tensor<B, 1>, Moments<B>) {
        optimiser::tuned(weight, moments, update)
    }
}

impl FrozenPrecision {
    /// See [`Kernels::freeze`].
    pub fn freeze<B: Kernels>(
        self,
        weight: Tensor<B, 2>,
        layout: WeightLayout,
        bias: Option<Tensor<B, 2>>,
    ) -> Box<dyn FrozenLinear<B>> {
        match self {
            Self::F32 => B::freeze(weight, layout, bias),
            Self::Int8 => QuantisedLinear::of_tensor(weight, layout, bias),
        }
    }
}

/// Each method is that of [`Kernels`]. None of their tuned kernels has bfloat16, so with it every device runs the plain ones.
impl MatmulPrecision {
    /// See [`Kernels::affine`].
    pub fn affine<B: Kernels>(
        self,
        input: Tensor<B, 2>,
        weight: Tensor<B, 2>,
        bias: Option<Tensor<B, 2>>,
    ) -> Tensor<B, 2> {
        match self {
            Self::F32 => B::affine(input, weight, bias),
            Self::Bf16 => linear::plain(input, weight, bias, FloatDType::BF16),
        }
    }

    /// See [`Kernels::freeze`].
    pub fn freeze<B: Kernels>(
        self,
        weight: Tensor<B, 2>,
        layout: WeightLayout,
        bias: Option<Tensor<B, 2>>,
    ) -> Box<dyn FrozenLinear<B>> {
        match self {
            Self::F32 => B::freeze(weight, layout, bias),
            Self::Bf16 => frozen_linear::plain(weight, layout, bias, FloatDType::BF16),
        }
    }

    /// See [`Kernels::cross_entropy`].
    pub fn cross_entropy<B: Kernels>(
        self,
        hidden: Tensor<B, 2>,
        embedding: Tensor<B, 2>,
        bias: Tensor<B, 2>,
        targets: &Targets,
    ) -> Tensor<B, 1> {
        match self {
            Self::F32 => B::cross_entropy(hidden, embedding, bias, targets),
            Self::Bf16 => cross_entropy::plain(hidden, embedding, bias, targets, FloatDType::BF16),
        }
    }
}
