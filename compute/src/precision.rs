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

/// What the layers of pretrained networks compute in, where nothing is trained.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum FrozenPrecision {
    /// As they were published.
    F32,
    /// See [`int8`](crate::cpu::int8). Only the CPU has it.
    Int8,
}

impl FrozenPrecision {
    /// As the settings spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Int8 => "int8",
        }
    }
}

impl MatmulPrecision {
    pub(crate) fn dtype(self) -> FloatDType {
        match self {
            Self::F32 => FloatDType::F32,
            Self::Bf16 => FloatDType::BF16,
        }
    }
}
