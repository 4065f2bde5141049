//! Fits the three modules jointly (Eq. 12 and 13), a batch at a time.

use std::sync::Arc;

use burn::module::AutodiffModule;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_vision::host::to_host;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::layers::Kernels;
use crate::optimiser::{Group, clipping};
use crate::reasoner::Labels;
use crate::{Batch, Knowledge, McNoc};

/// The three terms of Eq. 12 on one batch, before their weights. One whose weight is 0 is left out.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Losses {
    /// L_tg, a caption.
    pub template: Option<f32>,
    /// L_nor, an image.
    pub reasoning: Option<f32>,
    /// L_cr, a caption that names a masked class, if any does.
    pub position: Option<f32>,
}

/// A model in training.
pub struct Trainer<'a, B: AutodiffBackend> {
    knowledge: &'a Knowledge,
    labels: Labels<B>,
    kernels: Kernels,
    /// Tuned kernels share many small tasks, which is quickest from inside a pool. It is this trainer's own: a
    /// thread that took up another trainer's step while it held burn's lock on a graph would wait for itself.
    pool: Option<Arc<ThreadPool>>,
    /// Taken during an update, so that its tensors have one owner and can change in place.
    model: Option<McNoc<B>>,
    template: Group<B>,
    reasoning: Group<B>,
    unread: Vec<[Option<Tensor<B::InnerBackend, 1>>; 3]>,
    steps_done: usize,
    steps: usize,
}

const WHOLE: &str = "every update puts the model back";

impl<'a, B: AutodiffBackend> Trainer<'a, B> {
    /// A fresh model, whose learning rates reach 0 after `steps`.
    pub fn new(knowledge: &'a Knowledge, steps: usize, device: &B::Device) -> Self {
        let settings = &knowledge.config.train;
        let kernels = Kernels::of::<B>(settings.precision);
        Self {
            knowledge,
            labels: Labels::for_training(knowledge, device),
            kernels,
            pool: (kernels == Kernels::Tuned).then(|| ThreadPoolBuilder::new().build().ok().map(Arc::new)).flatten(),
            model: Some(McNoc::with_kernels(knowledge, kernels, device)),
            template: Group::new(&settings.template, kernels),
            reasoning: Group::new(&settings.reasoning, kernels),
            unread: Vec::new(),
            steps_done: 0,
            steps,
        }
    }

    /// One update. It reads nothing back from the device.
    pub fn step(&mut self, batch: &Batch<B>) {
        match self.pool.clone() {
            Some(pool) => pool.install(|| self.update(batch)),
            None => self.update(batch),
        }
        self.steps_done += 1;
    }

    fn update(&mut self, batch: &Batch<B>) {
        let (settings, mut model) = (&self.knowledge.config.train, self.model.take().expect(WHOLE));
        let losses = model.losses(batch, self.knowledge, &self.labels);
        self.unread.push(losses.clone().map(|loss| loss.map(Tensor::inner)));
        let weights = [settings.template_weight, settings.reasoning_weight, settings.position_weight];
        if let Some(total) =
            losses.into_iter().zip(weights).filter_map(|(loss, weight)| Some(loss? * weight)).reduce(Tensor::add)
        {
            let mut gradients = total.backward();
            drop(total);
            let factor = clipping(&model, &gradients, settings.clip_norm, self.kernels);
            let share = (1.0 - self.steps_done as f64 / self.steps as f64).max(0.0);
            model = McNoc {
                template: self.template.step(model.template, &mut gradients, &factor, share),
                reasoning: self.reasoning.step(model.reasoning, &mut gradients, &factor, share),
            };
        }
        self.model = Some(model);
    }

    /// The losses of each step since the last call. It waits for the device.
    pub fn losses(&mut self) -> Vec<Losses> {
        let tensors = Vec::from_iter(self.unread.iter().flatten().flatten().cloned());
        let mut values = if tensors.is_empty() { Vec::new() } else { to_host(Tensor::cat(tensors, 0)) }.into_iter();
        let read = |step: [Option<_>; 3]| {
            let [template, reasoning, position] = step.map(|loss| loss.and_then(|_| values.next()));
            Losses { template, reasoning, position }
        };
        self.unread.drain(..).map(read).collect()
    }

    /// The weights as they stand, for inference or a checkpoint.
    pub fn model(&self) -> McNoc<B::InnerBackend> {
        self.model.as_ref().expect(WHOLE).valid()
    }
}
