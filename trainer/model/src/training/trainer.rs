//! One optimiser step after another, on any device.

use std::ops::Range;
use std::sync::Arc;

use burn::module::AutodiffModule;
use burn::prelude::*;
use mcnoc_compute::host::to_host;
use mcnoc_compute::kernels::crf::Crf;
use mcnoc_compute::{MatmulPrecision, OpenDevice, Task, Trainable};
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings, Precision, TrainSettings};
use mcnoc_schemas::table::Example;
use rayon::ThreadPool;

use super::batch::TrainingBatch;
use super::phase::{Losses, Phase};
use super::self_critical::SelfCritical;
use crate::dropout::Dropout;
use crate::generator::{TemplateGenerator, with_generator};
use crate::mcnoc::{LossTerms, McNoc, NewGenerator, RegionTargets, Supervision, Terms};
use crate::model::Model;
use crate::reasoner::labels::Labels;
use crate::spec::{ImageError, ModelSpec};
use mcnoc_compute::training::optimiser::{Optimiser, accumulate, clip_factor};
use mcnoc_compute::training::weights::{self, Weights};

/// A model in one phase of training.
pub struct PhaseTrainer {
    spec: Arc<ModelSpec>,
    settings: TrainSettings,
    steps: Range<usize>,
    pool: Option<Arc<ThreadPool>>,
    learner: Box<dyn Learn>,
}

impl PhaseTrainer {
    /// The learning rates fall to 0 over `steps` (Eq. 13). `optimiser_state` is empty at the start of a phase.
    pub fn new(
        model: &Model,
        optimiser_state: &Weights,
        settings: &TrainSettings,
        phase: Phase,
        steps: Range<usize>,
        device: &OpenDevice,
    ) -> Self {
        device.dispatch(Start { model, optimiser_state, settings, phase, steps })
    }

    /// The update of `step`, from the gradients of all its `parts`, with the memory that one of them needs. Unless it
    /// samples captions, it reads nothing back from the device.
    pub fn step(&mut self, step: usize, parts: Vec<TrainingBatch>) {
        let schedule = self.steps.end.saturating_sub(step) as f64 / self.steps.len().max(1) as f64;
        let update = || self.learner.update(parts, &self.spec, &self.settings, schedule);
        match &self.pool {
            Some(pool) => pool.install(update),
            None => update(),
        }
    }

    /// The losses of each step since the last call. It waits for the device.
    pub fn take_losses(&mut self) -> Vec<Losses> {
        self.learner.take_losses()
    }

    /// L_tg on other images, summed over their captions.
    pub fn validation_loss(&self, examples: &[Example]) -> Result<f32, ImageError> {
        let batch = TrainingBatch::new(examples, &[], &self.spec, &self.settings, Phase::Template, 0)?;
        let captions = batch.captions.captions.len();
        Ok(if captions == 0 { 0.0 } else { self.learner.template_loss(batch, &self.spec) * captions as f32 })
    }

    /// The model as it stands.
    pub fn model(&self) -> Model {
        Model { spec: self.spec.clone(), weights: self.learner.weights() }
    }

    /// The optimisers' moments. From them and the model, training goes on exactly.
    pub fn optimiser_state(&self) -> Weights {
        self.learner.optimiser_state()
    }
}

struct Start<'a> {
    model: &'a Model,
    optimiser_state: &'a Weights,
    settings: &'a TrainSettings,
    phase: Phase,
    steps: Range<usize>,
}

impl Task for Start<'_> {
    type Output = PhaseTrainer;

    fn run<B: Trainable>(self, device: &B::Device) -> PhaseTrainer {
        let learner: Box<dyn Learn> =
            with_generator!(self.model.spec, new => Box::new(self.learner::<B, _>(new, device)));
        let Self { model, settings, steps, .. } = self;
        PhaseTrainer { spec: model.spec.clone(), settings: settings.clone(), steps, pool: B::training_pool(), learner }
    }
}

impl Start<'_> {
    fn learner<B: Trainable, G: TemplateGenerator<B>>(
        &self,
        generator: impl NewGenerator<B, G>,
        device: &B::Device,
    ) -> Learner<B, G>
    where
        McNoc<B, G>: Module<B>,
    {
        let Self { model, optimiser_state, settings, phase, .. } = *self;
        let precision = match settings.precision {
            Precision::F32 => MatmulPrecision::F32,
            Precision::Bf16 => MatmulPrecision::Bf16,
        };
        let mut network = model.upload(generator, precision, device);
        if phase == Phase::Reasoning {
            network.template = network.template.no_grad();
        }
        let self_critical = OptimiserSettings {
            optimiser: OptimiserKind::Adamw,
            learning_rate: settings.critic_rate,
            weight_decay: 0.0,
        };
        let template_settings = if phase == Phase::Critic { &self_critical } else { &settings.template };
        Learner {
            frozen: network.template.load_frozen(device),
            network: Some(network),
            labels: Labels::for_training(&model.spec, device),
            crf: B::crf(model.spec.manual.links.clone(), device),
            template_optimiser: Optimiser::new("template", template_settings, optimiser_state, device),
            reasoning_optimiser: Optimiser::new("reasoning", &settings.reasoning, optimiser_state, device),
            unread: Vec::new(),
            device: device.clone(),
        }
    }
}

/// A [`Learner`] of any backend and generator.
trait Learn: Send + Sync {
    fn update(&mut self, parts: Vec<TrainingBatch>, spec: &ModelSpec, settings: &TrainSettings, schedule: f64);
    fn take_losses(&mut self) -> Vec<Losses>;
    fn template_loss(&self, batch: TrainingBatch, spec: &ModelSpec) -> f32;
    fn weights(&self) -> Weights;
    fn optimiser_state(&self) -> Weights;
}

struct Learner<B: Trainable, G: TemplateGenerator<B>> {
    frozen: G::Frozen,
    /// Taken during an update, so that its tensors have one owner and can change in place.
    network: Option<McNoc<B, G>>,
    labels: Labels<B>,
    crf: Box<dyn Crf<B>>,
    template_optimiser: Optimiser<B>,
    reasoning_optimiser: Optimiser<B>,
    unread: Vec<UnreadStep<B::InnerBackend>>,
    device: B::Device,
}

/// A step's losses, still on the device.
struct UnreadStep<B: Backend> {
    losses: LossTerms<B>,
    reward: Option<f32>,
}

const IS_WHOLE: &str = "every update puts the network back";

impl<B: Trainable, G> Learner<B, G>
where
    G: TemplateGenerator<B> + AutodiffModule<B, InnerModule: TemplateGenerator<B::InnerBackend>>,
    G::Frozen: AutodiffModule<B, InnerModule = <G::InnerModule as TemplateGenerator<B::InnerBackend>>::Frozen>,
{
    /// The losses of `batch`, and in self-critical training its mean reward.
    fn forward(&self, batch: TrainingBatch, spec: &ModelSpec, settings: &TrainSettings) -> (LossTerms<B>, Option<f32>) {
        let TrainingBatch { phase, nodes, mut captions, pairs, observed, rewards, rng } = batch;
        let network = self.network.as_ref().expect(IS_WHOLE);
        let nodes = nodes.upload::<B>(&self.device);
        let mut dropout = Dropout::off();
        let mut reward = None;
        match phase {
            Phase::Joint | Phase::Template => {
                dropout = Dropout::new(settings.dropout as f32, settings.feature_dropout as f32, rng)
            }
            Phase::Critic => {
                let generator = &*network.template.valid().into_decoder(self.frozen.valid());
                let samples =
                    SelfCritical::sample(generator, &nodes.inner(), &rewards, settings.critic_samples, spec, rng);
                captions = samples.captions;
                reward = Some(samples.mean_reward);
            }
            Phase::Reasoning => {}
        }
        let regions = pairs.map(|pairs| RegionTargets {
            crf: &*self.crf,
            pairs: pairs.upload(&self.device),
            observed: &observed,
        });
        let supervision = Supervision::new(nodes, captions, regions, phase.loss_weights(settings), &*spec.tokeniser);
        (network.losses(&self.frozen, &supervision, &self.labels, &mut dropout), reward)
    }
}

impl<B: Trainable, G> Learn for Learner<B, G>
where
    G: TemplateGenerator<B> + AutodiffModule<B, InnerModule: TemplateGenerator<B::InnerBackend>>,
    G::Frozen: AutodiffModule<B, InnerModule = <G::InnerModule as TemplateGenerator<B::InnerBackend>>::Frozen>,
    McNoc<B, G>: Module<B>,
{
    fn update(&mut self, parts: Vec<TrainingBatch>, spec: &ModelSpec, settings: &TrainSettings, schedule: f64) {
        let none = Terms { template: 0, reasoning: 0, position: 0 };
        let whole = parts.iter().fold(none, |sizes, part| sizes.zip(part.sizes()).map(|(sum, of_part)| sum + of_part));
        let mut step = UnreadStep { losses: none.map(|_| None), reward: None };
        let mut summed = None;
        for part in parts.into_iter().filter(|part| part.sizes().into_array() != [0; 3]) {
            let weights = part.phase.loss_weights(settings);
            let shares = part.sizes().zip(whole).map(|(of_part, whole)| of_part as f32 / whole as f32);
            let (losses, reward) = self.forward(part, spec, settings);
            let losses = losses.zip(shares).map(|(loss, share)| loss.map(|loss| loss * share));
            let both = step.losses.zip(losses.clone());
            step.losses =
                both.map(|(sum, of_part)| sum.into_iter().chain(of_part.map(Tensor::inner)).reduce(Tensor::add));
            step.reward = reward.map(|reward| step.reward.unwrap_or(0.0) + reward * shares.template);
            if let Some(mut gradients) = losses.total(weights).map(|total| total.backward()) {
                if let Some(earlier) = summed {
                    accumulate(self.network.as_ref().expect(IS_WHOLE), earlier, &mut gradients);
                }
                summed = Some(gradients);
            }
        }
        self.unread.push(step);

        let Some(mut gradients) = summed else { return };
        let network = self.network.take().expect(IS_WHOLE);
        let clip_factor = clip_factor(&network, &gradients, settings.clip_norm);
        self.network = Some(McNoc {
            template: self.template_optimiser.step(network.template, &mut gradients, &clip_factor, schedule),
            reasoning: self.reasoning_optimiser.step(network.reasoning, &mut gradients, &clip_factor, schedule),
        });
    }

    fn take_losses(&mut self) -> Vec<Losses> {
        // One transfer for them all.
        let tensors = Vec::from_iter(self.unread.iter().flat_map(|step| step.losses.clone().into_array()).flatten());
        let mut values = if tensors.is_empty() { Vec::new() } else { to_host(Tensor::cat(tensors, 0)) }.into_iter();
        let read = |UnreadStep { losses, reward }| {
            let Terms { template, reasoning, position } = losses.map(|loss| loss.and_then(|_| values.next()));
            Losses { template, reasoning, position, reward }
        };
        self.unread.drain(..).map(read).collect()
    }

    fn template_loss(&self, batch: TrainingBatch, spec: &ModelSpec) -> f32 {
        let template = self.network.as_ref().expect(IS_WHOLE).template.valid();
        let weights = Terms { template: 1.0, reasoning: 0.0, position: 0.0 };
        let Supervision { nodes, captions, .. } = Supervision::<B::InnerBackend>::new(
            batch.nodes.upload(&self.device),
            batch.captions,
            None,
            weights,
            &*spec.tokeniser,
        );
        let frozen = &self.frozen.valid();
        let dropout = &mut Dropout::off();
        let hidden = template.teacher_force(frozen, &template.encode(&nodes, dropout), &captions, dropout);
        to_host(template.cross_entropy(frozen, hidden, &captions, dropout))[0]
    }

    fn weights(&self) -> Weights {
        weights::read(self.network.as_ref().expect(IS_WHOLE))
    }

    fn optimiser_state(&self) -> Weights {
        self.template_optimiser.state().chain(self.reasoning_optimiser.state()).collect()
    }
}
