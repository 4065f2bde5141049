//! The arguments of [`Kernels`](crate::Kernels)' methods. Each module has its operation twice: in plain burn, and
//! tuned for the CPU.

pub mod activation;
pub mod adapted_linear;
pub mod attention_lstm;
pub(crate) mod broadcast;
pub(crate) mod columns;
pub mod crf;
pub mod cross_entropy;
pub(crate) mod dropout;
pub mod frozen_linear;
pub(crate) mod gelu;
pub(crate) mod linear;
pub mod norm;
pub mod optimiser;
pub(crate) mod product;
pub mod rotary;
pub mod self_attention;
pub mod sparse_attention;
pub(crate) mod swiglu;
pub mod tokens;

#[cfg(test)]
mod tests;
