//! What the CPU's kernels are made of: a matmul, SIMD arithmetic, and a way into burn's tensors and their
//! gradients. Instructions are chosen at run time.

mod bfloat16;
mod bridge;
pub mod int8;
mod matmul;
pub mod simd;
mod tile;
mod view;

pub(crate) use bfloat16::add_rounded_matmul;
pub use bridge::{Cpu, CpuBackend, Matrix, in_place};
pub use matmul::{PackedMatrix, Right, add_matmul, affine, matmul};
pub(crate) use matmul::{add_matmul_alone, zeros};
pub use view::View;
