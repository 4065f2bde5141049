//! Runs a stage's phases, saves their state as they go, and goes on from a saved one.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_model::checkpoint::{self, Storage, Stored};
use mcnoc_model::{Batch, Job, Knowledge, Losses, McNoc, Phase, Trainer, Weights};
use mcnoc_schemas::table::Example;
use mcnoc_schemas::{Counts, Error, Split, json, output, say};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::interrupt::Deferred;
use super::{Plan, gather, loader};
use crate::progress::Progress;
use crate::shards::Shards;

/// Losses are read from the device, and their means shown, after this many steps.
const STEPS_SHOWN: usize = 50;
/// In a saved state, the weights of the best epoch have this before their names.
const BEST: &str = "best.";

pub(super) struct Fit<'a> {
    pub(super) plan: &'a Plan<'a>,
    /// Where the state is saved.
    pub(super) state: &'a Path,
    pub(super) staging: &'a Path,
    pub(super) counts: &'a mut Counts,
}

/// A line of `losses.jsonl`.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Logged {
    pub(crate) step: usize,
    /// Counted within the phase.
    epoch: usize,
    pub(crate) phase: Option<Phase>,
    #[serde(flatten)]
    pub(crate) losses: Losses,
    /// L_tg on val, at the end of an epoch if training may stop early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) val: Option<f32>,
}

/// How far a stage has got.
#[derive(Default, Deserialize, Serialize)]
struct Record {
    /// The next step. Each phase has its own range of them, and one that stops early skips the rest.
    next: usize,
    log: Vec<Logged>,
    /// The lowest loss on val, and the epochs since.
    best: Option<(f32, usize)>,
    /// The steps at which another manual was taken up.
    manual_changes: Vec<usize>,
}

/// A stage between two stretches of steps.
struct State {
    record: Record,
    weights: Weights,
    best: Weights,
}

impl Job for Fit<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let plan = self.plan;
        let shards = &Shards::open(&self.plan.run.out, Split::Train)?;
        let (mut knowledge, mut state) = self.resume().map_or_else(|| self.start::<B>(shards, device), Ok)?;
        let masked = Vec::from_iter(knowledge.masked.iter().map(|&class| &*knowledge.classes[class].name));
        say!("{}: on {device:?}, with the masked classes {}", plan.name, masked.join(", "));

        let settings = &plan.settings;
        let signals = Deferred::new();
        let mut end = 0;
        let steps_an_epoch = shards.images().div_ceil(settings.batch_images);
        for &phase in plan.phases {
            let most = if settings.steps > 0 { settings.steps } else { usize::MAX };
            let length = match phase {
                Phase::Joint | Phase::Template if settings.steps > 0 => settings.steps,
                Phase::Joint | Phase::Template => settings.epochs * steps_an_epoch,
                Phase::Critic => most.min(settings.critic_epochs * steps_an_epoch),
                Phase::Reasoning => most.min(settings.reasoning_epochs * steps_an_epoch),
            };
            let stretch =
                Stretch { fit: &self, shards, phase, steps: end..end + length, steps_an_epoch, signals: &signals };
            end += length;
            while state.record.next < end {
                if let Some(changed) = stretch.run::<B>(&knowledge, &mut state, device)? {
                    let model =
                        McNoc::<B::InnerBackend>::new(&changed, device).adopt(&changed, &state.weights, &knowledge);
                    state.weights.extend(model.weights());
                    state.record.manual_changes.push(state.record.next);
                    say!(
                        "{}: took up a manual of {} triplets at step {}",
                        plan.name,
                        changed.facts.manual.len(),
                        state.record.next
                    );
                    knowledge = changed;
                    self.save(&knowledge, &state)?;
                }
            }
        }

        let Record { log, manual_changes, .. } = state.record;
        self.counts.keep("images", shards.images());
        self.counts.keep("steps", log.len());
        let mut training = serde_json::Value::Null;
        if !manual_changes.is_empty() {
            self.counts.keep("changes of manual", manual_changes.len());
            training = json!({ "manual_changes": manual_changes });
        }
        checkpoint::save(&self.staging.join(plan.outputs[0]), &knowledge, &state.weights, training, Storage::Float32)?;
        let earlier: Vec<Logged> = plan
            .earlier_losses
            .as_deref()
            .map(|path| json::read_lines(path, "a loss"))
            .transpose()?
            .unwrap_or_default();
        let lines = earlier.into_iter().chain(log).enumerate().map(|(step, line)| Logged { step, ..line });
        Ok(output::write_json_lines(&self.staging.join(plan.outputs[1]), lines)?)
    }
}

impl Fit<'_> {
    fn start<B: AutodiffBackend>(&self, shards: &Shards, device: &B::Device) -> Result<(Knowledge, State)> {
        let start = self.plan.start.as_deref().map(Stored::read).transpose()?;
        let knowledge = gather::knowledge(self.plan, shards, start.as_ref())?;
        let model: McNoc<B::InnerBackend> =
            start.map_or_else(|| McNoc::new(&knowledge, device), |old| old.model(&knowledge, device));
        Ok((knowledge, State { record: Record::default(), weights: model.weights(), best: Weights::new() }))
    }

    /// A damaged state costs only time, since training from the start gives the same.
    fn resume(&self) -> Option<(Knowledge, State)> {
        let read = self.state.exists().then(|| Stored::read(self.state))?;
        let Stored { knowledge, mut weights, training } =
            read.inspect_err(|_| say!("{}: the saved state is damaged, so it starts again", self.plan.name)).ok()?;
        let record: Record = serde_json::from_value(training).ok()?;
        let best = weights
            .extract_if(.., |name, _| name.starts_with(BEST))
            .map(|(name, array)| (name[BEST.len()..].to_owned(), array))
            .collect();
        say!("{}: going on from step {}", self.plan.name, record.next);
        Some((knowledge, State { record, weights, best }))
    }

    fn save(&self, knowledge: &Knowledge, state: &State) -> mcnoc_schemas::Result<()> {
        let best = state.best.iter().map(|(name, array)| (format!("{BEST}{name}"), array.clone()));
        checkpoint::save(
            self.state,
            knowledge,
            &state.weights.clone().into_iter().chain(best).collect(),
            json!(state.record),
            Storage::Float32,
        )
    }
}

/// One phase.
struct Stretch<'a> {
    fit: &'a Fit<'a>,
    shards: &'a Shards,
    phase: Phase,
    steps: Range<usize>,
    steps_an_epoch: usize,
    signals: &'a Deferred,
}

impl Stretch<'_> {
    /// Trains to the end of the phase, or until the manual changes, and then returns the new knowledge.
    fn run<B: AutodiffBackend>(
        &self,
        knowledge: &Knowledge,
        state: &mut State,
        device: &B::Device,
    ) -> Result<Option<Knowledge>> {
        let Self { fit, phase, steps, .. } = self;
        let plan = self.fit.plan;
        let first = state.record.next;
        let mut trainer = Trainer::<B>::new(
            knowledge,
            *phase,
            steps.clone(),
            Some((&std::mem::take(&mut state.weights), knowledge)),
            device,
        );
        let progress = Progress::new(plan.name, steps.end - first);
        let start = Instant::now();
        let mut changed = None;
        let may_stop = plan.settings.patience > 0 && matches!(phase, Phase::Joint | Phase::Template);
        let make = |examples: &[Example], step| Batch::new(examples, knowledge, *phase, step, device);
        let waited = loader::feed(&self.shards.readers, &plan.settings, first..steps.end, make, |step, batch| {
            trainer.step(step, &batch);
            let done = step + 1 - steps.start;
            let signal = self.signals.signal();
            let is_last = step + 1 == steps.end;
            let is_saved =
                signal.is_some() || (done.is_multiple_of(plan.run.config.train.checkpoint_steps) && !is_last);
            let is_judged = may_stop && (done.is_multiple_of(self.steps_an_epoch) || is_last);
            if is_saved || is_judged || is_last || done.is_multiple_of(STEPS_SHOWN) {
                self.note(trainer.losses(), &mut state.record, &progress)?;
            }
            let has_stalled = is_judged && self.judge(&trainer, knowledge, state)?;
            if is_last || has_stalled {
                // The next phase has optimisers of its own.
                state.weights = if may_stop { std::mem::take(&mut state.best) } else { trainer.model().weights() };
                state.record.next = steps.end;
            } else if is_saved {
                state.weights = trainer.state();
            }
            if is_saved {
                fit.save(knowledge, state)?;
            }
            if let Some(signal) = signal {
                return Err(Error::Interrupted { signal });
            }
            if is_saved && !has_stalled && plan.settings.follow_manual && phase.fits_reasoning() {
                let manual = plan.manual()?;
                changed =
                    (manual != knowledge.facts.manual).then(|| knowledge.with_manual(manual, false)).transpose()?;
            }
            Ok(if has_stalled || changed.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let seconds = start.elapsed().as_secs_f64();
        let taken = progress.done();
        say!(
            "{}: {:.3} s a step, {:.1}% of it waiting for data",
            plan.name,
            seconds / taken as f64,
            100.0 * waited.as_secs_f64() / seconds
        );
        Ok(changed.map(|(knowledge, _)| knowledge))
    }

    fn note(&self, recent: Vec<Losses>, record: &mut Record, progress: &Progress) -> mcnoc_schemas::Result<()> {
        let values = |losses: &Losses| [losses.template, losses.reasoning, losses.position, losses.reward];
        let mean = |(index, name): (usize, &str)| {
            let own = Vec::from_iter(recent.iter().filter_map(|losses| values(losses)[index]));
            (!own.is_empty()).then(|| format!("{name} {:.2}", own.iter().sum::<f32>() / own.len() as f32))
        };
        progress.advance(
            recent.len(),
            Vec::from_iter(["template", "reasoning", "position", "reward"].into_iter().enumerate().filter_map(mean))
                .join(", "),
        );
        for losses in recent {
            if values(&losses).iter().flatten().any(|loss| !loss.is_finite()) {
                let problem = format!("the loss was not a number at step {}", record.next);
                return Err(Error::setting("train.template.learning_rate", problem, "lower both learning rates"));
            }
            let epoch = (record.next - self.steps.start) / self.steps_an_epoch;
            record.log.push(Logged { step: record.next, epoch, phase: Some(self.phase), losses, val: None });
            record.next += 1;
        }
        Ok(())
    }

    /// Scores val, keeps the weights if they are the best, and says whether patience has run out.
    fn judge<B: AutodiffBackend>(
        &self,
        trainer: &Trainer<B>,
        knowledge: &Knowledge,
        state: &mut State,
    ) -> mcnoc_schemas::Result<bool> {
        let settings = &self.fit.plan.settings;
        let mut total = 0.0;
        let mut captions = 0;
        Shards::open(&self.fit.plan.run.out, Split::Val)?.for_each_batch(
            knowledge,
            settings.batch_images,
            |examples| {
                total += trainer.judge(examples);
                captions += examples.iter().map(|example| example.annotations.captions.len()).sum::<usize>();
            },
        )?;
        let loss = total / captions as f32;
        state.record.log.last_mut().into_iter().for_each(|line| line.val = Some(loss));
        let (best, since) =
            state.record.best.filter(|(best, _)| *best <= loss).map_or((loss, 0), |(best, since)| (best, since + 1));
        if since == 0 {
            state.best = trainer.model().weights();
        }
        state.record.best = Some((best, since));
        Ok(since >= settings.patience)
    }
}
