//! One optimiser group, and clipping by the norm of all gradients together.

use burn::module::{AutodiffModule, ModuleVisitor, Param};
use burn::optim::adaptor::OptimizerAdaptor;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamW, AdamWConfig, GradientsParams, Optimizer, Sgd, SgdConfig};
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings};

pub(crate) struct Group<B: AutodiffBackend, M: AutodiffModule<B>> {
    rule: Rule<B, M>,
    learning_rate: f64,
}

enum Rule<B: AutodiffBackend, M: AutodiffModule<B>> {
    AdamW(OptimizerAdaptor<AdamW, M, B>),
    Sgd(OptimizerAdaptor<Sgd<B::InnerBackend>, M, B>),
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Group<B, M> {
    /// Epsilon and dampening are PyTorch's, which published settings assume. burn's differ.
    pub(crate) fn new(settings: &OptimiserSettings) -> Self {
        let decay = settings.weight_decay as f32;
        let rule = match settings.optimiser {
            OptimiserKind::Adamw => Rule::AdamW(AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(decay).init()),
            OptimiserKind::Sgd => {
                let momentum = MomentumConfig::new().with_momentum(0.9).with_dampening(0.0);
                let config = SgdConfig::new().with_momentum(Some(momentum));
                Rule::Sgd(config.with_weight_decay(Some(WeightDecayConfig::new(decay))).init())
            }
        };
        Self { rule, learning_rate: settings.learning_rate }
    }

    /// Updates `module` at `share` of the full learning rate.
    pub(crate) fn step(&mut self, module: M, gradients: &mut B::Gradients, share: f64) -> M {
        let (gradients, rate) = (GradientsParams::from_module(gradients, &module), self.learning_rate * share);
        match &mut self.rule {
            Rule::AdamW(optimiser) => optimiser.step(rate, module, gradients),
            Rule::Sgd(optimiser) => optimiser.step(rate, module, gradients),
        }
    }
}

/// Scales the gradients of `module` so that their joint norm is at most `limit`.
/// burn's own clipping treats each tensor alone, which turns the gradient.
pub(crate) fn clip_global_norm<B: AutodiffBackend>(module: &impl Module<B>, gradients: &mut B::Gradients, limit: f64) {
    let mut measure = Measure::<B> { gradients, squares: Vec::new() };
    module.visit(&mut measure);
    let norm = Tensor::cat(measure.squares, 0).sum().sqrt();
    let factor = (norm.clamp_min(limit) / limit).recip();
    module.visit(&mut Scale::<B> { gradients, factor });
}

struct Measure<'a, B: AutodiffBackend> {
    gradients: &'a B::Gradients,
    squares: Vec<Tensor<B::InnerBackend, 1>>,
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Measure<'_, B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.squares.extend(param.grad(self.gradients).map(|gradient| (gradient.clone() * gradient).sum()));
    }
}

struct Scale<'a, B: AutodiffBackend> {
    gradients: &'a mut B::Gradients,
    factor: Tensor<B::InnerBackend, 1>,
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Scale<'_, B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        if let Some(gradient) = param.grad_remove(self.gradients) {
            param.grad_replace(self.gradients, gradient * self.factor.clone().unsqueeze());
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::backend::Autodiff;

    use super::*;
    use crate::Cpu;
    use crate::layers::{Init, to_host};

    #[test]
    fn clipping_keeps_the_direction_across_tensors() {
        let init = Init::<Autodiff<Cpu>>::new(0, &Default::default());
        let params = vec![init.constant([1], 1.0), init.constant([1], 1.0)];
        for (limit, expected) in [(10.0, [3.0, 4.0]), (2.5, [1.5, 2.0])] {
            let mut gradients = (params[0].val() * 3.0 + params[1].val() * 4.0).backward();
            clip_global_norm(&params, &mut gradients, limit);
            let clipped = [0, 1].map(|index| to_host(params[index].grad(&gradients).unwrap())[0]);
            assert_eq!(clipped, expected);
        }
    }
}
