//! AdamW and SGD with PyTorch's constants, which published settings assume, and clipping by the
//! norm of all gradients together.

use std::collections::BTreeMap;

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings};
use mcnoc_vision::host::floats;
use mcnoc_vision::tuned::{Matrix, in_place, lanes};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

use crate::layers::Kernels;
use crate::{Array, Weights};

/// What a step keeps of the mean gradient, and of its mean square.
const KEPT: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
/// A mean below this becomes 0, since subnormal numbers are slow.
const NEGLIGIBLE: f32 = 1e-30;
/// The values that one thread takes at a time.
const CHUNK: usize = 1 << 15;

/// One group of weights, and what the optimiser remembers of each.
pub(crate) struct Group<B: AutodiffBackend> {
    name: &'static str,
    settings: OptimiserSettings,
    kernels: Kernels,
    /// By the weight's place in its module.
    moments: BTreeMap<usize, Moments<B::InnerBackend>>,
}

struct Moments<B: Backend> {
    updates: i32,
    /// The running mean of the gradient, and for AdamW that of its square.
    means: Vec<Tensor<B, 1>>,
}

/// One update of one tensor.
#[derive(Clone, Copy)]
struct Rule {
    rate: f32,
    decay: f32,
    /// AdamW's, for means that started at 0.
    corrections: [f32; 2],
}

impl<B: AutodiffBackend> Group<B> {
    pub(crate) fn new(name: &'static str, settings: &OptimiserSettings, kernels: Kernels) -> Self {
        Self { name, settings: settings.clone(), kernels, moments: BTreeMap::new() }
    }

    /// What it remembers, as tensors named `optimiser.GROUP.PLACE.UPDATES.MEAN`.
    pub(crate) fn memory(&self) -> impl Iterator<Item = (String, Array)> {
        self.moments.iter().flat_map(move |(place, Moments { updates, means })| {
            let name = move |index: usize| format!("optimiser.{}.{place}.{updates}.{index}", self.name);
            means.iter().enumerate().map(move |(index, mean)| (name(index), Array::of(mean.clone())))
        })
    }

    /// Takes up what [`memory`](Self::memory) put among `weights`.
    pub(crate) fn recall(&mut self, weights: &Weights, device: &B::Device) {
        for (name, Array { values, .. }) in weights {
            if let ["optimiser", group, place, updates, _] = Vec::from_iter(name.split('.'))[..]
                && let (true, Ok(place), Ok(updates)) = (group == self.name, place.parse(), updates.parse())
            {
                let moments = self.moments.entry(place).or_insert(Moments { updates, means: Vec::new() });
                moments.means.push(floats(values.clone(), [values.len()], device));
            }
        }
    }

    /// Updates `module` at `share` of the full learning rate, by its gradients times `factor`.
    pub(crate) fn step<M: Module<B>>(
        &mut self,
        module: M,
        gradients: &mut B::Gradients,
        factor: &Tensor<B::InnerBackend, 1>,
        share: f64,
    ) -> M {
        module.map(&mut Update { group: self, gradients, factor, share, place: 0 })
    }
}

struct Update<'a, B: AutodiffBackend> {
    group: &'a mut Group<B>,
    gradients: &'a mut B::Gradients,
    factor: &'a Tensor<B::InnerBackend, 1>,
    share: f64,
    place: usize,
}

impl<B: AutodiffBackend> ModuleMapper<B> for Update<'_, B> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        self.place += 1;
        let Some(gradient) = param.grad_remove(self.gradients) else { return param };
        let (Group { settings, kernels, moments, .. }, shape) = (&mut *self.group, param.dims());
        let gradient: Tensor<_, 1> = gradient.reshape([-1]);
        let count = if settings.optimiser == OptimiserKind::Adamw { 2 } else { 1 };
        let fresh = || Moments { updates: 0, means: (0..count).map(|_| gradient.zeros_like()).collect() };
        // A weight for each relation changes its size with the manual.
        moments.retain(|&place, old| place != self.place || old.means[0].dims() == gradient.dims());
        let Moments { updates, means } = moments.entry(self.place).or_insert_with(fresh);
        *updates += 1;
        let rule = Rule {
            rate: (settings.learning_rate * self.share) as f32,
            decay: settings.weight_decay as f32,
            corrections: KEPT.map(|kept| (1.0 - kept.powi(*updates)).recip()),
        };
        let update = if *kernels == Kernels::Tuned { Rule::tuned } else { Rule::plain };
        let (id, weight, mapper) = param.consume();
        let weight = update(rule, weight.inner().reshape([-1]), gradient, self.factor.clone(), means);
        Param::from_mapped_value(id, Tensor::from_inner(weight.reshape(shape)).require_grad(), mapper)
    }
}

impl Rule {
    fn plain<B: Backend>(
        self,
        weight: Tensor<B, 1>,
        gradient: Tensor<B, 1>,
        factor: Tensor<B, 1>,
        means: &mut Vec<Tensor<B, 1>>,
    ) -> Tensor<B, 1> {
        let (gradient, mean) = (gradient * factor, means.remove(0) * KEPT[0]);
        let Some(square) = means.pop() else {
            means.push(mean + gradient + weight.clone() * self.decay);
            return weight - means[0].clone() * self.rate;
        };
        means.extend([
            mean + gradient.clone() * (1.0 - KEPT[0]),
            square * KEPT[1] + gradient.square() * (1.0 - KEPT[1]),
        ]);
        let spread = (means[1].clone() * self.corrections[1]).sqrt() + EPSILON;
        weight * (1.0 - self.rate * self.decay) - means[0].clone() * (self.rate * self.corrections[0]) / spread
    }

    /// The same in one pass, with every tensor changed where it lies.
    fn tuned<B: Backend>(
        self,
        weight: Tensor<B, 1>,
        gradient: Tensor<B, 1>,
        factor: Tensor<B, 1>,
        means: &mut Vec<Tensor<B, 1>>,
    ) -> Tensor<B, 1> {
        let (gradient, factor, mean) = (Matrix::of(gradient), Matrix::of(factor)[0], means.remove(0));
        in_place(weight, |weight| {
            let mean = in_place(mean, |mean| {
                let chunks = (weight.par_chunks_mut(CHUNK), gradient.par_chunks(CHUNK), mean.par_chunks_mut(CHUNK))
                    .into_par_iter();
                match means.pop() {
                    None => chunks.for_each(|chunk| self.sgd(chunk, factor)),
                    Some(square) => means.push(in_place(square, |square| {
                        chunks
                            .zip(square.par_chunks_mut(CHUNK))
                            .for_each(|(chunk, square)| self.adamw(chunk, square, factor));
                    })),
                }
            });
            means.insert(0, mean);
        })
    }

    fn sgd(self, (weights, gradients, means): (&mut [f32], &[f32], &mut [f32]), factor: f32) {
        vectorised! {
            for ((weight, gradient), mean) in weights.iter_mut().zip(gradients).zip(means) {
                *mean = flushed(*mean * KEPT[0] + gradient * factor + *weight * self.decay);
                *weight -= *mean * self.rate;
            }
        }
    }

    fn adamw(self, (weights, gradients, means): (&mut [f32], &[f32], &mut [f32]), squares: &mut [f32], factor: f32) {
        vectorised! {
            let Self { rate, decay, corrections } = self;
            for (((weight, gradient), mean), square) in weights.iter_mut().zip(gradients).zip(means).zip(squares) {
                let gradient = gradient * factor;
                *mean = flushed(*mean * KEPT[0] + gradient * (1.0 - KEPT[0]));
                *square = flushed(*square * KEPT[1] + gradient * gradient * (1.0 - KEPT[1]));
                let spread = (*square * corrections[1]).sqrt() + EPSILON;
                *weight = *weight * (1.0 - rate * decay) - *mean * (rate * corrections[0]) / spread;
            }
        }
    }
}

#[inline(always)]
fn flushed(mean: f32) -> f32 {
    if mean.abs() < NEGLIGIBLE { 0.0 } else { mean }
}

/// The factor that brings the joint norm of the gradients of `module` down to `limit`. It stays on the device.
pub(crate) fn clipping<B: AutodiffBackend>(
    module: &impl Module<B>,
    gradients: &B::Gradients,
    limit: f64,
    kernels: Kernels,
) -> Tensor<B::InnerBackend, 1> {
    let mut measure = Measure::<B> { gradients, kernels, squares: Vec::new() };
    module.visit(&mut measure);
    (Tensor::cat(measure.squares, 0).sum().sqrt().clamp_min(limit) / limit).recip()
}

struct Measure<'a, B: AutodiffBackend> {
    gradients: &'a B::Gradients,
    kernels: Kernels,
    squares: Vec<Tensor<B::InnerBackend, 1>>,
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Measure<'_, B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        let Some(gradient) = param.grad(self.gradients) else { return };
        self.squares.push(if self.kernels == Kernels::Tuned {
            let sums: Vec<f32> =
                Matrix::of(gradient).par_chunks(CHUNK).map(|chunk| vectorised!(lanes::dot(chunk, chunk))).collect();
            Tensor::from_floats([sums.iter().sum::<f32>()], &param.device())
        } else {
            gradient.square().sum()
        });
    }
}

#[cfg(test)]
mod tests {
    use burn::backend::Autodiff;
    use mcnoc_vision::host::to_host;

    use super::*;
    use crate::Cpu;
    use crate::layers::Init;

    /// Two weights after two steps on 3a² + 4b², from a = b = 1.
    fn fit(optimiser: OptimiserKind, limit: f64, kernels: Kernels) -> [f32; 2] {
        let init = Init::<Autodiff<Cpu>>::new(0, kernels, &Default::default());
        let mut params = vec![init.constant([1], 1.0), init.constant([1], 1.0)];
        let mut group =
            Group::new("", &OptimiserSettings { optimiser, learning_rate: 0.1, weight_decay: 0.5 }, kernels);
        for _ in 0..2 {
            let mut gradients = (params[0].val().square() * 3.0 + params[1].val().square() * 4.0).backward();
            let factor = clipping(&params, &gradients, limit, kernels);
            params = group.step(params, &mut gradients, &factor, 1.0);
        }
        [0, 1].map(|index| to_host(params[index].val())[0])
    }

    /// The expected weights are PyTorch's, after `clip_grad_norm_`.
    #[test]
    fn both_rules_and_both_kernels_agree_with_pytorch() {
        for (optimiser, limit, expected) in [
            (OptimiserKind::Sgd, 100.0, [-0.46250, -0.74250]),
            (OptimiserKind::Sgd, 2.5, [0.42383, 0.29228]),
            (OptimiserKind::Adamw, 9.0, [0.70769, 0.70769]),
        ] {
            for found in [Kernels::Plain, Kernels::Tuned].map(|kernels| fit(optimiser, limit, kernels)) {
                assert!((0..2).all(|index| (found[index] - expected[index]).abs() < 1e-5), "{optimiser:?}: {found:?}");
            }
        }
    }
}
