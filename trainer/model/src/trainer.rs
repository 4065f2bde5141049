//! Fits the three modules jointly (Eq. 12 and 13), a batch at a time.

use burn::module::AutodiffModule;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_schemas::table::Example;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::captioner::Captioner;
use crate::dropout::Dropout;
use crate::layers::to_host;
use crate::model::{Batch, Reasoning};
use crate::optimiser::{Group, clip_global_norm};
use crate::reasoner::Labels;
use crate::{Knowledge, McNoc};

/// The three terms of Eq. 12 on one batch, before their weights.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Losses {
    /// L_tg, a caption.
    pub template: f32,
    /// L_nor, an image.
    pub reasoning: f32,
    /// L_cr, a caption that names a masked class, if any does.
    pub position: Option<f32>,
}

/// A model in training.
pub struct Trainer<'a, B: AutodiffBackend> {
    knowledge: &'a Knowledge,
    device: B::Device,
    labels: Labels<B>,
    model: McNoc<B>,
    template: Group<B, Captioner<B>>,
    reasoning: Group<B, Reasoning<B>>,
    steps_done: usize,
    steps: usize,
}

impl<'a, B: AutodiffBackend> Trainer<'a, B> {
    /// A fresh model, whose learning rates reach 0 after `steps`.
    pub fn new(knowledge: &'a Knowledge, steps: usize, device: &B::Device) -> Self {
        Self {
            knowledge,
            device: device.clone(),
            labels: Labels::for_training(knowledge, device),
            model: McNoc::new(knowledge, device),
            template: Group::new(&knowledge.config.train.template),
            reasoning: Group::new(&knowledge.config.train.reasoning),
            steps_done: 0,
            steps,
        }
    }

    /// One update from `examples`: at least one, each of which a [`Surveyor`](crate::Surveyor) took.
    pub fn step(&mut self, examples: &[Example]) -> Losses {
        let settings = &self.knowledge.config.train;
        // Stream 0 drew the weights. Each step has its own, so no step depends on another's draws.
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        rng.set_stream(1 + self.steps_done as u64);
        let batch = Batch::new(examples, self.knowledge, |count| rng.random_range(0..count), &self.device);
        let dropout = &mut Dropout::new(settings.dropout as f32, rng);

        let (template, reasoning, position) = self.model.losses(&batch, self.knowledge, &self.labels, dropout);
        let mut total = template.clone() * settings.template_weight + reasoning.clone() * settings.reasoning_weight;
        if let Some(position) = &position {
            total = total + position.clone() * settings.position_weight;
        }
        let mut gradients = total.backward();
        clip_global_norm(&self.model, &mut gradients, settings.clip_norm);

        let share = (1.0 - self.steps_done as f64 / self.steps as f64).max(0.0);
        self.model = McNoc {
            template: self.template.step(self.model.template.clone(), &mut gradients, share),
            reasoning: self.reasoning.step(self.model.reasoning.clone(), &mut gradients, share),
        };
        self.steps_done += 1;
        let value = |loss: Tensor<B, 1>| to_host(loss)[0];
        Losses { template: value(template), reasoning: value(reasoning), position: position.map(value) }
    }

    /// The weights as they stand, for inference or a checkpoint.
    pub fn model(&self) -> McNoc<B::InnerBackend> {
        self.model.valid()
    }
}
