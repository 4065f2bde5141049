//! The training loop.

use std::thread;
use std::time::Instant;

use mcnoc_compute::OpenDevice;
use mcnoc_model::{Losses, Phase, PhaseTrainer, TrainingBatch};
use mcnoc_schemas::table::{Example, PhotolessText, Reader};
use mcnoc_schemas::{Error, Layout, Result};
use tracing::info;

use super::hooks::{Hook, Pause, StepEnd};
use super::loader::{Loader, TextStream, usual_workers};
use super::plan::{ScheduledPhase, TrainingPlan};
use super::state::{History, LoggedStep, TrainingState};
use crate::shards::Shards;

/// Takes `state` to the end of the plan's last phase. Hooks act in their order.
pub(super) fn fit(
    plan: &TrainingPlan,
    shards: &Shards,
    state: &mut TrainingState,
    hooks: &mut [&mut dyn Hook],
    device: &OpenDevice,
) -> Result<()> {
    let settings = &plan.settings;
    let text_tables = plan.text()?.map(|folder| Layout::tables(&folder)).transpose()?.unwrap_or_default();
    let text_tables = text_tables.iter().map(|path| Reader::open(path)).collect::<Result<Vec<_>>>()?;
    for scheduled in &plan.schedule(shards.images()) {
        // This runs once, and again after each hook that puts in another model.
        while state.history.next_step < scheduled.steps.end {
            let phase = scheduled.phase;
            let steps = state.history.next_step..scheduled.steps.end;
            let optimiser_state = std::mem::take(&mut state.optimiser_state);
            let mut trainer =
                PhaseTrainer::new(&state.model, &optimiser_state, settings, phase, scheduled.steps.clone(), device);
            drop(optimiser_state);
            let spec = state.model.spec().clone();
            let make_batch = |examples: &[Example], texts: &[PhotolessText], step| {
                let parts = plan.run.config.accumulation.parts;
                TrainingBatch::in_parts(examples, texts, &spec, settings, phase, step, parts)
                    .map_err(|error| shards.refuse(&error))
            };
            hooks.iter_mut().for_each(|hook| hook.start(steps.len()));

            thread::scope(|scope| {
                let started = Instant::now();
                let texts = TextStream::new(&text_tables, plan.run.config.text.batch, settings);
                let mut loader =
                    Loader::spawn(scope, &shards.readers, texts, steps.clone(), usual_workers(), &make_batch);
                let mut taken = 0;
                for (step, batch) in steps.zip(&mut loader) {
                    trainer.step(step, batch?);
                    taken += 1;

                    let due = Vec::from_iter(hooks.iter().map(|hook| hook.is_due(StepEnd { scheduled, step })));
                    if !due.contains(&true) && step + 1 < scheduled.steps.end {
                        continue;
                    }
                    let new_steps = record(trainer.take_losses(), scheduled, &mut state.history)?;
                    let mut pause = Pause::new(scheduled, &trainer, state, new_steps);
                    for (hook, is_due) in hooks.iter_mut().zip(due) {
                        if is_due || hook.joins_every_pause() {
                            hook.act(&mut pause)?;
                        }
                    }
                    if !pause.goes_on() {
                        pause.catch_up();
                        break;
                    }
                }
                let seconds = started.elapsed().as_secs_f64();
                let waiting = 100.0 * loader.waited.as_secs_f64() / seconds;
                info!(
                    "{}: {:.3} s a step, {waiting:.1}% of it waiting for data",
                    plan.name,
                    seconds / f64::from(taken)
                );
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Adds the latest steps to the log, and returns how many they are.
fn record(latest: Vec<Losses>, scheduled: &ScheduledPhase, history: &mut History) -> Result<usize> {
    for &losses in &latest {
        let step = history.next_step;
        if let Some((key, remedy)) = diverged(&losses, scheduled.phase) {
            return Err(Error::setting(key, format!("the loss was not a number at step {step}"), remedy));
        }
        let epoch = (step - scheduled.steps.start) / scheduled.steps_an_epoch;
        history.log.push(LoggedStep { step, epoch, phase: Some(scheduled.phase), losses, val: None, validation: None });
        history.next_step += 1;
    }
    Ok(latest.len())
}

/// If a loss is not a number, the learning rate to blame, and the remedy.
fn diverged(losses: &Losses, phase: Phase) -> Option<(&'static str, &'static str)> {
    let is_lost = |terms: &[Option<f32>]| terms.iter().flatten().any(|loss| !loss.is_finite());
    // The position's loss reads the generator too, and the CRF's does not.
    match (is_lost(&[losses.template, losses.reward]), is_lost(&[losses.reasoning]), is_lost(&[losses.position])) {
        (false, false, false) => None,
        (true, ..) if phase == Phase::Critic => Some(("train.critic_rate", "lower it")),
        (true, true, _) => Some(("train.template.learning_rate", "lower it, and train.reasoning.learning_rate")),
        (true, ..) => Some(("train.template.learning_rate", "lower it")),
        _ => Some(("train.reasoning.learning_rate", "lower it")),
    }
}
