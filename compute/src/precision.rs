//! The precision of matmuls, which is chosen apart from the device.

use burn::tensor::FloatDType;

/// What the operands of large matmuls are rounded to. Weights, sums and all else stay in f32.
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
}
