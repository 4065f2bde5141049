//! The `template` and `train` stages: from shards and a manual to a checkpoint.
//!
//! The template generator takes nearly all the time and seldom needs the manual, so it is a stage of its
//! own, which runs with different manuals share. With `train.joint` there is one stage, as in the paper.

mod hooks;
mod initial_model;
mod loader;
mod mentions;
mod plan;
mod saver;
mod state;
mod tensorboard;
mod training_loop;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcnoc_captioner::read_checkpoint;
use mcnoc_compute::{Device, OpenDevice};
use mcnoc_model::{Checkpoint, Phase, Storage};
use mcnoc_runner::{Counts, Outcome, Run, Stage, StageSpec};
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::{Layout, Split};
use serde_json::json;
use tracing::{info, warn};

use crate::shards::Shards;
use hooks::{EarlyStopping, FollowManual, LiveLog, Logging, Monitor, Saving, Signals};
use initial_model::initial_model;
use plan::TrainingPlan;
use saver::Saver;
use state::{History, TrainingState};

pub use state::{LoggedStep, Validation};

/// Writes `run/checkpoint.safetensors` and `run/losses.jsonl`, by way of `run/template.safetensors`.
///
/// While it trains, Ctrl-C and SIGTERM save the state and then give `Error::Interrupted`.
pub fn train(run: &Run, device: Device) -> Result<()> {
    let out = &run.out;
    Shards::folder(out, Split::Train)?;
    let joint = TrainingPlan {
        run,
        name: "train",
        settings: settings_of("train", run)?,
        phases: &[Phase::Joint, Phase::Critic],
        start: initial_checkpoint(run),
        earlier_losses: None,
        manual: Some(out.existing(Layout::MANUAL, "manual")?),
        checkpoint_output: Layout::CHECKPOINT,
        losses_output: Layout::LOSSES,
    };
    if joint.settings.joint {
        return run_stage(&joint, device);
    }
    train_template(run, device)?;
    let reasoning = TrainingPlan {
        phases: &[Phase::Reasoning],
        start: Some(out.path(Layout::TEMPLATE)),
        earlier_losses: Some(out.path(Layout::TEMPLATE_LOSSES)),
        ..joint
    };
    run_stage(&reasoning, device)
}

/// The first part of [`train`]. It needs the manual only for the triplets in a language model's prompt.
pub fn train_template(run: &Run, device: Device) -> Result<()> {
    let plan = TrainingPlan {
        run,
        name: "template",
        settings: settings_of("template", run)?,
        phases: &[Phase::Template, Phase::Critic],
        start: initial_checkpoint(run),
        earlier_losses: None,
        manual: run.config.generator.needs_manual().then(|| run.out.existing(Layout::MANUAL, "manual")).transpose()?,
        checkpoint_output: Layout::TEMPLATE,
        losses_output: Layout::TEMPLATE_LOSSES,
    };
    run_stage(&plan, device)
}

fn settings_of(stage: &str, run: &Run) -> Result<TrainSettings> {
    Ok(StageSpec::named(stage).context("no such stage")?.settings_of(&run.config)?.train)
}

fn initial_checkpoint(run: &Run) -> Option<PathBuf> {
    Some(&run.config.train.init_from).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn run_stage(plan: &TrainingPlan, device: Device) -> Result<()> {
    let Run { out, config, .. } = plan.run;
    let val = (plan.settings.patience > 0).then(|| Shards::folder(out, Split::Val)).transpose()?;
    // Revision 4 counts the IDF and the sightings otherwise, which a template generator reads only as its own critic.
    let revision = if plan.fits_reasoning() || plan.settings.critic_epochs > 0 { 4 } else { 3 };
    // Revision 5 keeps what the model of `train.init_from` had learned of mentions.
    let revision = if config.train.init_from.is_empty() { revision } else { 5 };
    let mut stage = Stage::new(out.root(), plan.name, revision)
        .input("shards", &Shards::folder(out, Split::Train)?)
        .input("vocabulary", &out.existing(Layout::VOCABULARY, "shards")?)
        .input("classes", &out.existing(Layout::CLASSES, "classes")?)
        .input("class_vectors", &out.existing(Layout::CLASS_VECTORS, "features")?)
        .optional_input("start", plan.start.as_deref())
        .optional_input("earlier_losses", plan.earlier_losses.as_deref())
        .optional_input("val", val.as_deref())
        .setting("dataset", &config.dataset)
        .setting("model", &config.model)
        .setting("train", &plan.settings);
    if config.generator.language_model().is_some() {
        stage = stage.setting("generator", &config.generator);
    }
    if config.accumulation.parts > 1 {
        stage = stage.setting("accumulation", &config.accumulation);
    }
    if let Some(text) = plan.text()? {
        stage = stage.input("text", &text).setting("text", &config.text);
    }
    if plan.fits_reasoning() {
        stage = stage.setting("objects", &config.objects).setting("generator.model", &config.generator.model);
        stage = stage.optional_input("sightings", plan.sightings().as_deref());
    }
    if !config.train.init_from.is_empty() && !plan.phases.contains(&Phase::Reasoning) {
        stage.refuse_inputs_in(Layout::CHECKPOINT)?;
    }
    // A run that follows the manual goes on from its saved state whatever the manual has become.
    let before_manual = stage.state_file()?;
    let stage = stage.optional_input("manual", plan.manual.as_deref());
    let saver = Saver::new(&if plan.settings.follow_manual { before_manual } else { stage.state_file()? });
    let stage = stage.output(plan.checkpoint_output).output(plan.losses_output);

    let outcome = stage.run(|staging, counts| -> Result<()> {
        let state = fit(plan, &saver, &device.open()?, counts)?;
        Ok(write_outputs(plan, state, staging, counts)?)
    })?;
    saver.discard();
    if outcome == Outcome::Built
        && plan.settings.follow_manual
        && plan.read_manual()?
            == read_checkpoint(&out.path(plan.checkpoint_output), &config.fetch)?.model.spec().manual()
    {
        stage.accept_inputs()?;
    }
    Ok(())
}

fn fit(
    plan: &TrainingPlan,
    saver: &Saver,
    device: &OpenDevice,
    counts: &mut Counts,
) -> mcnoc_schemas::Result<TrainingState> {
    let shards = Shards::open(&plan.run.out, Split::Train)?;
    counts.keep("images", shards.images());
    let mut state = match resume(plan, saver) {
        Some(state) => state,
        None => TrainingState::new(initial_model(plan, &shards)?),
    };
    let spec = state.model.spec();
    let masked = Vec::from_iter(spec.masked().iter().map(|&class| &*spec.classes()[class].name));
    info!("{}: on {device}, with the masked classes {}", plan.name, masked.join(", "));

    let saving = Saving { saver, every: plan.run.config.train.checkpoint_steps };
    let mut monitor = Monitor::new(plan, state.model.spec(), device);
    let mut live_log = LiveLog::open(&plan.run.out, plan.name, &state.history.log)?;
    training_loop::fit(
        plan,
        &shards,
        &mut state,
        &mut [
            &mut Logging::new(plan.name),
            &mut monitor,
            &mut EarlyStopping(plan),
            &mut live_log,
            &mut Signals::defer(saving),
            &mut { saving },
            &mut FollowManual { plan, saving },
        ],
        device,
    )?;
    saver.wait()?;
    let learns_mentions =
        plan.fits_reasoning() && plan.run.config.objects.learn_mentions && !state.model.spec().has_mention_model();
    if learns_mentions && state.model.spec().architecture().may_use_detector_logits() {
        state.model = mentions::with_mentions(state.model, &shards, device)?;
    }
    Ok(state)
}

/// A damaged state costs only time, since training from an earlier one or from the start gives the same.
fn resume(plan: &TrainingPlan, saver: &Saver) -> Option<TrainingState> {
    let stage = plan.name;
    saver.files().iter().filter(|file| file.exists()).find_map(|file| {
        let state = TrainingState::read(file, &plan.run.config.fetch);
        match &state {
            Some(state) => info!("{stage}: going on from step {}", state.history.next_step),
            None => {
                warn!("{stage}: a saved state is damaged, so it starts again from before that");
                // Or else the next save would keep it in place of a sound one.
                _ = std::fs::remove_file(file);
            }
        }
        state
    })
}

fn write_outputs(
    plan: &TrainingPlan,
    state: TrainingState,
    staging: &Path,
    counts: &mut Counts,
) -> mcnoc_schemas::Result<()> {
    let History { log, manual_changes, .. } = state.history;
    let mut checkpoint = Checkpoint::from(state.model);
    counts.keep("steps", log.len());
    if !manual_changes.is_empty() {
        counts.keep("changes of manual", manual_changes.len());
        checkpoint.notes = json!({ "manual_changes": manual_changes });
    }
    checkpoint.write(&staging.join(plan.checkpoint_output), Storage::Float32)?;
    let earlier: Vec<LoggedStep> = match &plan.earlier_losses {
        Some(path) => json::read_lines(path, "a loss")?,
        None => Vec::new(),
    };
    let lines = earlier.into_iter().chain(log).enumerate().map(|(step, line)| LoggedStep { step, ..line });
    output::write_json_lines(&staging.join(plan.losses_output), lines)
}
