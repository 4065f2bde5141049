//! Two LSTMs with additive attention between them, as in Anderson et al., "Bottom-Up and Top-Down Attention for
//! Image Captioning and Visual Question Answering".
//!
//! ```text
//! h₁, c₁ = LSTM(input gates + [h₁, h₂] × from_state, c₁)          the attention LSTM
//! α      = softmax(tanh(keys + h₁ × query) × score + padding)
//! h₂, c₂ = LSTM([α × values, h₁, h₂] × language + bias, c₂)       the language LSTM
//! ```
//!
//! Gates lie in PyTorch's order: input, forget, cell, output. `plain` is the recurrence as written here. `forward`
//! and `backward` are the same, tuned for the CPU.

pub(crate) mod backward;
pub(crate) mod forward;
pub(crate) mod plain;

use burn::prelude::*;

/// The recurrence's weights, and the images that it attends to.
#[derive(Clone, Debug)]
pub struct AttentionLstm<B: Backend> {
    /// `[2 × hidden, 4 × hidden]`.
    pub from_state: Tensor<B, 2>,
    /// `[hidden, attention]`.
    pub query: Tensor<B, 2>,
    /// `[attention, 1]`.
    pub score: Tensor<B, 2>,
    /// `[projection + 2 × hidden, 4 × hidden]`.
    pub language: Tensor<B, 2>,
    /// `[1, 4 × hidden]`.
    pub language_bias: Tensor<B, 2>,
    /// `[images, nodes, attention]`.
    pub keys: Tensor<B, 3>,
    /// `[images, nodes, projection]`.
    pub values: Tensor<B, 3>,
    /// `[images, nodes]`, added to the attention's scores.
    pub padding: Tensor<B, 2>,
}

/// Sequences from longest to shortest, packed as PyTorch packs them: step 0 of each, then step 1 of those that have
/// one, and so on. The attention LSTM's input gates are the sum of the two tensors.
pub struct PackedSequences<'a, B: Backend> {
    /// `[steps, 4 × hidden]`, packed.
    pub step_gates: Tensor<B, 2>,
    /// `[sequences, 4 × hidden]`, the same at each step.
    pub sequence_gates: Tensor<B, 2>,
    /// The image of each sequence.
    pub images: &'a [usize],
    /// The number of sequences that are still running at each step.
    pub batch_sizes: &'a [usize],
}

/// The state of some rows, which advance a step at a time.
pub trait LstmCache<B: Backend> {
    /// Each new row goes on from row `parents[row]` of the step before, which is 0 at the first step, and attends to
    /// `images[row]`. `input_gates` is `[rows, 4 × hidden]`. It returns h₂, `[rows, hidden]`.
    fn step(&mut self, input_gates: Tensor<B, 2>, parents: &[usize], images: &[usize]) -> Tensor<B, 2>;
}
