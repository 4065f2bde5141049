//! What the CPU's kernels are made of: a matmul, SIMD arithmetic, and a way into burn's tensors and their
//! gradients. Instructions are chosen at run time.

mod bridge;
mod matmul;
pub mod simd;
mod view;

pub use bridge::{Cpu, CpuBackend, Matrix, in_place};
pub use matmul::{PackedMatrix, Right, add_matmul, affine, matmul};
pub use view::View;
