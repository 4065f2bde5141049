//! AdamW or SGD for a group of weights, and clipping by the norm of all gradients together.

use std::collections::BTreeMap;

use crate::host::floats;
use crate::kernels::optimiser::{Moments, Update};
use crate::{Kernels, Trainable};
use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings};

use super::weights::{Array, Weights};

/// The optimiser of one parameter group.
pub struct Optimiser<B: Trainable> {
    group: &'static str,
    settings: OptimiserSettings,
    /// By the parameter's place in its module, counted from 1.
    states: BTreeMap<usize, ParameterState<B::InnerBackend>>,
}

struct ParameterState<B: Backend> {
    /// The updates so far.
    step: i32,
    moments: Moments<B>,
}

impl<B: Backend> ParameterState<B> {
    fn tensors(&self) -> Vec<&Tensor<B, 1>> {
        match &self.moments {
            Moments::Sgd { velocity } => vec![velocity],
            Moments::Adamw { exp_avg, exp_avg_sq } => vec![exp_avg, exp_avg_sq],
        }
    }
}

impl<B: Trainable> Optimiser<B> {
    /// It goes on from whatever [`state`](Self::state) put among `saved`.
    pub fn new(group: &'static str, settings: &OptimiserSettings, saved: &Weights, device: &B::Device) -> Self {
        let mut states = BTreeMap::new();
        for name in saved.keys() {
            if let ["optimiser", own_group, place, step, "0"] = Vec::from_iter(name.split('.'))[..]
                && own_group == group
                && let (Ok(place), Ok(step)) = (place.parse(), step.parse())
            {
                let moment = |index: usize| {
                    let values = &saved.get(&state_name(group, place, step, index))?.values;
                    Some(floats(values.clone(), [values.len()], device))
                };
                let moments = match settings.optimiser {
                    OptimiserKind::Sgd => moment(0).map(|velocity| Moments::Sgd { velocity }),
                    OptimiserKind::Adamw => {
                        moment(0).zip(moment(1)).map(|(exp_avg, exp_avg_sq)| Moments::Adamw { exp_avg, exp_avg_sq })
                    }
                };
                states.extend(moments.map(|moments| (place, ParameterState { step, moments })));
            }
        }
        Self { group, settings: settings.clone(), states }
    }

    /// Its moments, by name.
    pub fn state(&self) -> impl Iterator<Item = (String, Array)> {
        self.states.iter().flat_map(move |(&place, state)| {
            let named = move |(index, moment): (usize, &Tensor<_, 1>)| {
                (state_name(self.group, place, state.step, index), Array::of(moment.clone()))
            };
            state.tensors().into_iter().enumerate().map(named)
        })
    }

    /// Updates `module` by its gradients times `clip_factor`, at the learning rate times `schedule`.
    pub fn step<M: Module<B>>(
        &mut self,
        module: M,
        gradients: &mut B::Gradients,
        clip_factor: &Tensor<B::InnerBackend, 1>,
        schedule: f64,
    ) -> M {
        module.map(&mut Step { optimiser: self, gradients, clip_factor, schedule, place: 0 })
    }
}

/// Moment 0 is SGD's velocity or Adam's `exp_avg`, and moment 1 is `exp_avg_sq`.
fn state_name(group: &str, place: usize, step: i32, moment: usize) -> String {
    format!("optimiser.{group}.{place}.{step}.{moment}")
}

struct Step<'a, B: Trainable> {
    optimiser: &'a mut Optimiser<B>,
    gradients: &'a mut B::Gradients,
    clip_factor: &'a Tensor<B::InnerBackend, 1>,
    schedule: f64,
    place: usize,
}

impl<B: Trainable> ModuleMapper<B> for Step<'_, B> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        self.place += 1;
        let Some(gradient) = param.grad_remove(self.gradients) else { return param };
        let gradient: Tensor<_, 1> = gradient.reshape([-1]);
        let Optimiser { settings, states, .. } = &mut *self.optimiser;
        // A weight for each relation changes its size with the manual, and its moments then start again.
        let state = states.remove(&self.place).filter(|state| state.tensors()[0].dims() == gradient.dims());
        let ParameterState { step, moments } = state.unwrap_or_else(|| {
            let moments = match settings.optimiser {
                OptimiserKind::Sgd => Moments::Sgd { velocity: gradient.zeros_like() },
                OptimiserKind::Adamw => {
                    Moments::Adamw { exp_avg: gradient.zeros_like(), exp_avg_sq: gradient.zeros_like() }
                }
            };
            ParameterState { step: 0, moments }
        });
        let update = Update {
            gradient,
            clip_factor: self.clip_factor.clone(),
            learning_rate: (settings.learning_rate * self.schedule) as f32,
            weight_decay: settings.weight_decay as f32,
            step: step + 1,
        };
        let shape = param.dims();
        let (id, weight, mapper) = param.consume();
        let (weight, moments) = B::InnerBackend::optimiser_step(weight.inner().reshape([-1]), moments, update);
        states.insert(self.place, ParameterState { step: step + 1, moments });
        Param::from_mapped_value(id, Tensor::from_inner(weight.reshape(shape)).require_grad(), mapper)
    }
}

/// The factor that brings the joint norm of the gradients of `module` down to `max_norm`. It stays on the device.
pub fn clip_factor<B: Trainable>(
    module: &impl Module<B>,
    gradients: &B::Gradients,
    max_norm: f64,
) -> Tensor<B::InnerBackend, 1> {
    let mut norms = SquaredNorms::<B> { gradients, squares: Vec::new() };
    module.visit(&mut norms);
    (Tensor::cat(norms.squares, 0).sum().sqrt().clamp_min(max_norm) / max_norm).recip()
}

/// Adds the `earlier` gradients of the weights of `module` to `gradients`.
pub fn accumulate<B: Trainable>(module: &impl Module<B>, earlier: B::Gradients, gradients: &mut B::Gradients) {
    module.visit(&mut Accumulate::<B> { earlier, gradients });
}

struct Accumulate<'a, B: Trainable> {
    earlier: B::Gradients,
    gradients: &'a mut B::Gradients,
}

impl<B: Trainable> ModuleVisitor<B> for Accumulate<'_, B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        let both = [param.grad_remove(&mut self.earlier), param.grad_remove(self.gradients)];
        if let Some(sum) = both.into_iter().flatten().reduce(Tensor::add) {
            param.grad_replace(self.gradients, sum);
        }
    }
}

struct SquaredNorms<'a, B: Trainable> {
    gradients: &'a B::Gradients,
    squares: Vec<Tensor<B::InnerBackend, 1>>,
}

impl<B: Trainable> ModuleVisitor<B> for SquaredNorms<'_, B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.squares.extend(param.grad(self.gradients).map(B::InnerBackend::squared_norm));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;
    use crate::host::to_host;
    use burn::backend::Autodiff;

    /// Two weights after two steps on 3a² + 4b², from a = b = 1.
    fn fit(optimiser: OptimiserKind, limit: f64) -> [f32; 2] {
        let one = || Param::from_tensor(Tensor::<Autodiff<Cpu>, 1>::ones([1], &Default::default()));
        let mut params = vec![one(), one()];
        let mut group = Optimiser::new(
            "",
            &OptimiserSettings { optimiser, learning_rate: 0.1, weight_decay: 0.5 },
            &Weights::new(),
            &Default::default(),
        );
        for _ in 0..2 {
            let mut gradients = (params[0].val().square() * 3.0 + params[1].val().square() * 4.0).backward();
            let factor = clip_factor(&params, &gradients, limit);
            params = group.step(params, &mut gradients, &factor, 1.0);
        }
        [0, 1].map(|index| to_host(params[index].val())[0])
    }

    /// The expected weights are PyTorch's, after `clip_grad_norm_`.
    #[test]
    fn both_optimisers_agree_with_pytorch() {
        for (optimiser, limit, expected) in [
            (OptimiserKind::Sgd, 100.0, [-0.46250, -0.74250]),
            (OptimiserKind::Sgd, 2.5, [0.42383, 0.29228]),
            (OptimiserKind::Adamw, 9.0, [0.70769, 0.70769]),
        ] {
            let found = fit(optimiser, limit);
            assert!((0..2).all(|index| (found[index] - expected[index]).abs() < 1e-5), "{optimiser:?}: {found:?}");
        }
    }
}
