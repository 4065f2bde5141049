//! Scores the model on some of val, every `monitor.every` steps and at the end of a phase.
//!
//! It decodes in one way whatever `decode.*` and `reason.*` say, since those must not change what training writes.

use mcnoc_compute::OpenDevice;
use mcnoc_metrics::Metric;
use mcnoc_model::{Decoder, ImageError, ModelSpec, PhaseTrainer};
use mcnoc_schemas::config::{DecodeSettings, NovelObjects, ReasonSettings};
use mcnoc_schemas::table::Example;
use mcnoc_schemas::{Config, Result, Split};
use tracing::{info, warn};

use super::interface::{Hook, Pause, StepEnd};
use crate::calibration::Trials;
use crate::evaluate::{item, scorer};
use crate::fit::plan::TrainingPlan;
use crate::fit::state::Validation;
use crate::shards::Shards;

pub(in crate::fit) struct Monitor<'a> {
    plan: &'a TrainingPlan<'a>,
    device: &'a OpenDevice,
    /// Nothing, if it is turned off.
    val: Option<(Shards, Vec<Example>)>,
}

impl<'a> Monitor<'a> {
    /// Training needs no val, so it goes on unwatched if that cannot be used.
    pub(in crate::fit) fn new(plan: &'a TrainingPlan<'a>, spec: &ModelSpec, device: &'a OpenDevice) -> Self {
        let settings = &plan.run.config.monitor;
        let read = || {
            let shards = Shards::open(&plan.run.out, Split::Val)?;
            shards.first(settings.images, spec).map(|examples| (shards, examples))
        };
        let val = (settings.every > 0).then(read).transpose();
        let val = val.inspect_err(|error| warn!("{}: there will be no scores on val. {error}", plan.name));
        Self { plan, device, val: val.ok().flatten() }
    }

    fn score(&self, trainer: &PhaseTrainer, shards: &Shards, examples: &[Example]) -> Result<Validation> {
        let refuse = |error: ImageError| shards.refuse(&error);
        let decoder = Decoder::new(&trainer.model(), self.device);
        let spec = decoder.spec();
        let is_open = spec.held_out().objects().is_empty();
        let Config { reason, decode, .. } = Config::defaults()?;
        let reason =
            ReasonSettings { objects: if is_open { NovelObjects::Unseen } else { NovelObjects::HeldOut }, ..reason };
        let decode = DecodeSettings { method: spec.usual_method(), samples: 0, ..decode };
        let batches = || examples.chunks(self.plan.settings.batch_images);

        let mut trials = Trials::default();
        batches().try_for_each(|batch| trials.add(&decoder, &Default::default(), batch, &reason)).map_err(refuse)?;
        let threshold = trials.choose().ok().map(|chosen| chosen.threshold as f32);
        let mut loss = 0.0;
        let mut items = Vec::new();
        for batch in batches() {
            loss += trainer.validation_loss(batch).map_err(refuse)?;
            let images = Vec::from_iter(batch.iter().map(|example| &example.image));
            let decoded = decoder.caption(&images, &reason, &decode, threshold.unwrap_or(f32::INFINITY));
            for (decoded, example) in decoded.map_err(refuse)?.iter().zip(batch) {
                items.push(item(&decoded.captioned.caption, example.annotations.clone()));
            }
        }
        let scores = scorer(spec, None).measure(&items)?.scores();
        let out_domain = scores.objects.and_then(|objects| objects.out_domain).map(|score| score.f1);
        let f1 = if is_open { out_domain } else { scores.held_out_f1.map(|held_out| held_out.mean) };
        Ok(Validation {
            loss: loss / items.iter().map(|item| item.references.len()).sum::<usize>() as f32,
            cider: scores.overall[&Metric::Cider] as f32,
            f1: threshold.and(f1).map(|f1| f1 as f32),
        })
    }
}

impl Hook for Monitor<'_> {
    fn is_due(&self, step: StepEnd) -> bool {
        self.val.is_some() && (step.is_every(self.plan.run.config.monitor.every) || step.is_last())
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        let Some((shards, examples)) = &self.val else { return Ok(()) };
        let scores @ Validation { loss, cider, f1 } = self.score(pause.trainer, shards, examples)?;
        let history = &mut pause.state.history;
        let f1 = f1.map(|f1| format!(", F1 {f1:.1}")).unwrap_or_default();
        info!("{}: on val after step {}: loss {loss:.2}, CIDEr-D {cider:.1}{f1}", self.plan.name, history.next_step);
        // JSON has no number for a model that has diverged, and its next step is an error anyway.
        if let Some(line) = history.log.last_mut().filter(|_| loss.is_finite()) {
            line.validation = Some(scores);
        }
        Ok(())
    }
}
