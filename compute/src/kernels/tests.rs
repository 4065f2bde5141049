//! Each tuned kernel against the default that it overrides. `Check` and the model's tests compare the others.

use burn::prelude::*;

use super::activation::Activation;
use super::frozen_linear::{Fusion, WeightLayout};
use super::norm::FrozenNorm;
use super::self_attention::SelfAttention;
use crate::host::{floats, to_host};
use crate::{Cpu, FrozenPrecision, Kernels, Reference};

/// Wide enough for whole vectors and a remainder.
fn waves<B: Backend>(step: f32, height: f32) -> Tensor<B, 2> {
    floats((0..37 * 21).map(|n| height * (n as f32 * step).sin()).collect(), [37, 21], &Default::default())
}

#[track_caller]
fn assert_agree(tuned: Vec<f32>, plain: Vec<f32>) {
    let worst = tuned.iter().zip(&plain).map(|(a, b)| (a - b).abs() / b.abs().max(1.0)).fold(0.0, f32::max);
    assert!(tuned.len() == plain.len() && worst < 2e-4, "off by {worst}");
}

#[test]
fn attention_and_the_activations_agree_on_small_and_large_values() {
    fn outputs<B: Kernels>(height: f32) -> Vec<f32> {
        let parts = vec![waves::<B>(0.7, height), waves(1.3, 2.0), waves(2.9, height)];
        let query_key_value = Tensor::cat(vec![Tensor::cat(parts.clone(), 1), Tensor::cat(parts, 1) * 0.9], 0);
        let attended = [(74, false), (37, false), (74, true)].map(|(length, is_causal)| {
            B::self_attention(SelfAttention { query_key_value: query_key_value.clone(), length, heads: 3, is_causal })
        });
        let activated =
            [B::quick_gelu, B::softmax_rows, B::log_softmax_rows].map(|kernel| kernel(waves(0.7, 4.0 * height)));
        activated.into_iter().chain(attended).flat_map(to_host).collect()
    }
    for height in [0.5, 4.0, 30.0] {
        assert_agree(outputs::<Cpu>(height), outputs::<Reference>(height));
    }
}

#[test]
fn a_frozen_layer_agrees_in_both_layouts() {
    fn outputs<B: Kernels>() -> Vec<f32> {
        let bias = || Some(waves::<B>(0.3, 1.0).transpose().narrow(0, 0, 1));
        let layers = [
            B::freeze(waves(1.1, 1.0), WeightLayout::OutputMajor, bias()),
            B::freeze(waves(1.1, 1.0).transpose(), WeightLayout::InputMajor, None),
        ];
        layers.iter().flat_map(|layer| to_host(layer.forward(waves(0.7, 1.0)))).collect()
    }
    assert_agree(outputs::<Cpu>(), outputs::<Reference>());
}

#[test]
fn int8_fuses_what_it_would_do_step_by_step_and_is_near_float32() {
    let row = |step: f32| waves::<Cpu>(step, 1.0).narrow(0, 0, 1);
    let norm = FrozenNorm { gain: row(0.2), bias: Some(row(0.5)), epsilon: 1e-6 };
    let layer = |precision: FrozenPrecision| {
        precision.freeze(waves(1.1, 1.0).narrow(0, 0, 21), WeightLayout::InputMajor, Some(row(0.3)))
    };
    for activation in [Activation::QuickGelu, Activation::TanhGelu] {
        let fused = |precision| {
            let fusion = Fusion { norm: Some(&norm), activation: Some(activation), residual: Some(waves(2.3, 1.0)) };
            to_host(layer(precision).fused(waves(0.7, 3.0), fusion))
        };
        let linear = layer(FrozenPrecision::Int8).forward(Cpu::frozen_norm(waves(0.7, 3.0), &norm));
        assert_eq!(fused(FrozenPrecision::Int8), to_host(activation.forward(linear) + waves(2.3, 1.0)));
        let errors = fused(FrozenPrecision::Int8).into_iter().zip(fused(FrozenPrecision::F32));
        assert!((1e-4..0.15).contains(&errors.map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)));
    }
}

#[test]
fn a_broadcast_agrees_in_its_values_and_its_gradient() {
    fn outputs<B: Kernels + burn::tensor::backend::AutodiffBackend>([rows, columns]: [usize; 2]) -> Vec<f32> {
        let small = waves::<B>(0.3, 1.0).slice([0..rows, 0..columns]).detach().require_grad();
        let product = waves(0.7, 1.0) * B::broadcast(small.clone(), [37, 21]);
        [to_host(small.grad(&product.clone().sum().backward()).unwrap()), to_host(product)].concat()
    }
    for shape in [[1, 1], [37, 1], [1, 21]] {
        assert_agree(outputs::<burn::backend::Autodiff<Cpu>>(shape), outputs::<Reference>(shape));
    }
}

#[test]
fn the_norm_agrees() {
    assert_agree(to_host(Cpu::squared_norm(waves(0.9, 1.0))), to_host(Reference::squared_norm(waves(0.9, 1.0))));
}
