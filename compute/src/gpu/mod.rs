//! What GPUs run in place of burn's own operations, where those would take hundreds of launches, read much back, or tune for long.
//! CUDA and wgpu compile the same kernels.

mod attention;
mod cache;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod dropout;
mod launch;
mod lstm_cell;
mod matmul;
mod optimiser;
mod recurrence;
mod sparse_attention;
mod tokens;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use burn::backend::Autodiff;
use burn::prelude::*;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};
use rand_chacha::ChaCha8Rng;

use crate::kernels::attention_lstm::{AttentionLstm, LstmCache, PackedSequences};
use crate::kernels::optimiser::{Moments, Update};
use crate::kernels::self_attention::{self, SelfAttention};
use crate::kernels::sparse_attention::SparseAttention;
use crate::kernels::tokens::{Drawing, Ranked, Ranking};
use crate::{Kernels, MatmulPrecision};

type Gpu<R, Boolean> = CubeBackend<R, f32, i32, Boolean>;

pub(crate) fn reserved_bytes<R: cubecl::Runtime>(device: &R::Device) -> Option<u64> {
    Some(R::client(device).memory_usage().ok()?.bytes_reserved)
}

impl<R: CubeRuntime, Boolean: BoolElement> Kernels for Gpu<R, Boolean> {
    fn product<const D: usize>(left: Tensor<Self, D>, right: Tensor<Self, D>) -> Tensor<Self, D> {
        matmul::product(left, right)
    }

    fn self_attention(attention: SelfAttention<Self>) -> Tensor<Self, 2> {
        self_attention::by_products(attention)
    }

    fn sparse_attention(attention: SparseAttention<Self>) -> Tensor<Self, 2> {
        sparse_attention::attend(attention)
    }

    fn attention_lstm(
        lstm: AttentionLstm<Self>,
        sequences: PackedSequences<Self>,
        precision: MatmulPrecision,
    ) -> Tensor<Self, 2> {
        recurrence::Unrolled::new(lstm, sequences, precision).output()
    }

    fn attention_lstm_cache(lstm: AttentionLstm<Self>, precision: MatmulPrecision) -> Box<dyn LstmCache<Self>> {
        recurrence::cache(lstm, precision)
    }

    fn dropout_mask(count: usize, rate: f32, rng: &mut ChaCha8Rng, device: &Self::Device) -> Tensor<Self, 1> {
        dropout::mask(count, rate, rng, device)
    }

    fn rank_tokens(log_probabilities: Tensor<Self, 2>, ranking: &Ranking) -> Vec<Ranked> {
        tokens::rank(log_probabilities, ranking)
    }

    fn draw_tokens(log_probabilities: Tensor<Self, 2>, drawing: &Drawing) -> Vec<Vec<(usize, f32)>> {
        tokens::draw(log_probabilities, drawing)
    }

    fn optimiser_step(
        weight: Tensor<Self, 1>,
        moments: Moments<Self>,
        update: Update<Self>,
    ) -> (Tensor<Self, 1>, Moments<Self>) {
        optimiser::step(weight, moments, update)
    }
}

impl<R: CubeRuntime, Boolean: BoolElement> Kernels for Autodiff<Gpu<R, Boolean>> {
    fn product<const D: usize>(left: Tensor<Self, D>, right: Tensor<Self, D>) -> Tensor<Self, D> {
        matmul::with_gradients(left, right)
    }

    fn attention_lstm(
        lstm: AttentionLstm<Self>,
        sequences: PackedSequences<Self>,
        precision: MatmulPrecision,
    ) -> Tensor<Self, 2> {
        recurrence::with_gradients(lstm, sequences, precision)
    }

    fn dropout_mask(count: usize, rate: f32, rng: &mut ChaCha8Rng, device: &Self::Device) -> Tensor<Self, 1> {
        Tensor::from_inner(dropout::mask(count, rate, rng, device))
    }
}
