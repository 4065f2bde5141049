//! Fits the modules, together (Eq. 12 and 13) or one after another, a batch at a time.

use std::ops::Range;
use std::sync::Arc;

use burn::module::AutodiffModule;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings};
use mcnoc_schemas::table::Example;
use mcnoc_vision::host::to_host;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::captions::Packed;
use crate::dropout::Dropout;
use crate::layers::Kernels;
use crate::optimiser::{Group, clipping};
use crate::reasoner::Labels;
use crate::{Batch, Knowledge, McNoc, Weights, critic};

/// What a stretch of training fits.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// All three modules, as in the paper.
    Joint,
    /// The template generator, to people's captions.
    Template,
    /// The template generator, to CIDEr-D.
    Critic,
    /// The CRF and the position attention, over a template generator that stays as it is.
    Reasoning,
}

impl Phase {
    /// Whether the manual has a part in it.
    pub fn fits_reasoning(self) -> bool {
        matches!(self, Self::Joint | Self::Reasoning)
    }
}

/// The three terms of Eq. 12 on one batch, before their weights. One that was not fitted is left out.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Losses {
    /// L_tg, a caption.
    pub template: Option<f32>,
    /// L_nor, an image.
    pub reasoning: Option<f32>,
    /// L_cr, a caption that names a masked class, if any does.
    pub position: Option<f32>,
    /// In self-critical training, the mean CIDEr-D of the samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f32>,
}

/// A step's losses, still on the device, and its reward.
type Unread<B> = ([Option<Tensor<B, 1>>; 3], Option<f32>);

/// A model in one phase of training.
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
    unread: Vec<Unread<B::InnerBackend>>,
    steps: Range<usize>,
    device: B::Device,
}

const WHOLE: &str = "every update puts the model back";

impl<'a, B: AutodiffBackend> Trainer<'a, B> {
    /// The learning rates fall to 0 over `steps`. The model is fresh, or has the weights of `start` and
    /// the knowledge that they belong to, and with them the optimisers' memory if [`state`](Self::state) made them.
    pub fn new(
        knowledge: &'a Knowledge,
        phase: Phase,
        steps: Range<usize>,
        start: Option<(&Weights, &Knowledge)>,
        device: &B::Device,
    ) -> Self {
        let settings = &knowledge.config.train;
        let kernels = Kernels::of::<B>(settings.precision);
        let critic = OptimiserSettings {
            optimiser: OptimiserKind::Adamw,
            learning_rate: settings.critic_rate,
            weight_decay: 0.0,
        };
        let mut template =
            Group::new("template", if phase == Phase::Critic { &critic } else { &settings.template }, kernels);
        let (mut reasoning, mut model) =
            (Group::new("reasoning", &settings.reasoning, kernels), McNoc::with_kernels(knowledge, kernels, device));
        if let Some((weights, old)) = start {
            model = model.adopt(knowledge, weights, old);
            [&mut template, &mut reasoning].into_iter().for_each(|group| group.recall(weights, device));
        }
        if phase == Phase::Reasoning {
            model.template = model.template.no_grad();
        }
        Self {
            knowledge,
            labels: Labels::for_training(knowledge, device),
            kernels,
            pool: (kernels == Kernels::Tuned).then(|| ThreadPoolBuilder::new().build().ok().map(Arc::new)).flatten(),
            model: Some(model),
            template,
            reasoning,
            unread: Vec::new(),
            steps,
            device: device.clone(),
        }
    }

    /// The update of `step`. Unless it samples captions, it reads nothing back from the device.
    pub fn step(&mut self, step: usize, batch: &Batch<B>) {
        let share = self.steps.end.saturating_sub(step) as f64 / self.steps.len().max(1) as f64;
        match self.pool.clone() {
            Some(pool) => pool.install(|| self.update(batch, share)),
            None => self.update(batch, share),
        }
    }

    fn update(&mut self, batch: &Batch<B>, share: f64) {
        let (settings, mut model) = (&self.knowledge.config.train, self.model.take().expect(WHOLE));
        let (sampled, reward) = (batch.phase == Phase::Critic)
            .then(|| {
                let captioner = model.template.valid();
                let encoded = captioner.encode(&batch.nodes.inner(), &mut { Dropout::OFF });
                let (captions, reward) =
                    critic::explore(&captioner, &encoded, &batch.tasks, self.knowledge, batch.rng.clone());
                (Packed::for_backend::<B>(captions), reward)
            })
            .unzip();
        let mut dropout = match batch.phase {
            Phase::Joint | Phase::Template => {
                Dropout::new(settings.dropout as f32, settings.feature_dropout as f32, batch.rng.clone())
            }
            Phase::Critic | Phase::Reasoning => Dropout::OFF,
        };
        let losses = model.losses(
            batch,
            sampled.as_ref().unwrap_or(&batch.captions),
            self.knowledge,
            &self.labels,
            &mut dropout,
        );
        self.unread.push((losses.clone().map(|loss| loss.map(Tensor::inner)), reward));
        let weights = [settings.template_weight, settings.reasoning_weight, settings.position_weight];
        if let Some(total) =
            losses.into_iter().zip(weights).filter_map(|(loss, weight)| Some(loss? * weight)).reduce(Tensor::add)
        {
            let mut gradients = total.backward();
            drop(total);
            let factor = clipping(&model, &gradients, settings.clip_norm, self.kernels);
            model = McNoc {
                template: self.template.step(model.template, &mut gradients, &factor, share),
                reasoning: self.reasoning.step(model.reasoning, &mut gradients, &factor, share),
            };
        }
        self.model = Some(model);
    }

    /// The losses of each step since the last call. It waits for the device.
    pub fn losses(&mut self) -> Vec<Losses> {
        let tensors = Vec::from_iter(self.unread.iter().flat_map(|(losses, _)| losses).flatten().cloned());
        let mut values = if tensors.is_empty() { Vec::new() } else { to_host(Tensor::cat(tensors, 0)) }.into_iter();
        let read = |(losses, reward): Unread<_>| {
            let [template, reasoning, position] = losses.map(|loss| loss.and_then(|_| values.next()));
            Losses { template, reasoning, position, reward }
        };
        self.unread.drain(..).map(read).collect()
    }

    /// L_tg on other images, summed over their captions. Each must have one.
    pub fn judge(&self, examples: &[Example]) -> f32 {
        let (batch, captioner) = (
            Batch::<B::InnerBackend>::new(examples, self.knowledge, Phase::Template, 0, &self.device),
            self.model().template,
        );
        let outputs = captioner
            .follow(&captioner.encode(&batch.nodes, &mut { Dropout::OFF }), &batch.captions, &mut { Dropout::OFF });
        to_host(captioner.loss(outputs, &batch.captions))[0] * batch.captions.captions.len() as f32
    }

    /// The weights as they stand, for inference or a checkpoint.
    pub fn model(&self) -> McNoc<B::InnerBackend> {
        self.model.as_ref().expect(WHOLE).valid()
    }

    /// The weights and the optimisers' memory, from which training goes on exactly.
    pub fn state(&self) -> Weights {
        self.model().weights().into_iter().chain(self.template.memory()).chain(self.reasoning.memory()).collect()
    }
}
