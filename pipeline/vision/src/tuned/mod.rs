//! What tuned CPU kernels are made of: a matrix product, vector arithmetic, and a way into burn's
//! tensors and its gradients. Instructions are chosen at run time.

mod bridge;
pub mod lanes;
mod product;
mod view;

pub use bridge::{Matrix, fused, in_place, is_cpu};
pub use product::{Packed, Right, add_product, affine, product};
pub use view::View;
