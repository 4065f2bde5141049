//! The precision of matmuls, which is chosen apart from the device.

use burn::prelude::*;
use burn::tensor::FloatDType;

use crate::backend::Kernels;
use crate::kernels::cross_entropy::{self, Targets};
use crate::kernels::linear::{self, FrozenLinear, WeightLayout};

/// What the operands of large matmuls are rounded to. Weights, sums and all else stay in f32.
///
/// Each method is that of [`Kernels`]. None of their tuned kernels has bfloat16, so with it every device runs the plain ones.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum MatmulPrecision {
    /// No rounding.
    #[default]
    F32,
    /// bfloat16, for tensor cores.
    Bf16,
}

impl MatmulPrecision {
    pub(crate) fn dtype(self) -> FloatDType {
        match self {
            Self::F32 => FloatDType::F32,
            Self::Bf16 => FloatDType::BF16,
        }
    }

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
            Self::Bf16 => linear::plain_frozen(weight, layout, bias, FloatDType::BF16),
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
