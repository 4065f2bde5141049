//! The arguments of [`Kernels`](crate::Kernels)' methods. Each module has its operation twice: in plain burn, and
//! tuned for the CPU.

pub(crate) mod activation;
pub mod attention_lstm;
pub mod cross_entropy;
pub mod linear;
pub mod optimiser;
pub mod pseudo_likelihood;
pub mod self_attention;

#[cfg(test)]
mod tests;
