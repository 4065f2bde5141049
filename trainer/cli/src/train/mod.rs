//! The `template` and `train` stages: from shards and a manual to a checkpoint.
//!
//! The template generator takes nearly all the time and needs no manual, so it is a stage of its
//! own, which runs with different manuals share. With `train.joint` there is one stage, as in the paper.

mod fit;
mod gather;
mod interrupt;
mod loader;

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_model::checkpoint::Stored;
use mcnoc_model::{Device, Phase};
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Config, Layout, Outcome, Run, Split, Stage};

pub(crate) use fit::Logged;

use crate::shards::Shards;
use fit::Fit;

/// One of the two stages.
struct Plan<'a> {
    run: &'a Run,
    name: &'static str,
    /// Only those that it reads differ from the defaults, so that equal training gives equal bytes.
    settings: TrainSettings,
    phases: &'static [Phase],
    /// The checkpoint that it starts from, and the losses that led to that.
    start: Option<PathBuf>,
    earlier_losses: Option<PathBuf>,
    manual: Option<PathBuf>,
    /// The checkpoint and the losses.
    outputs: [&'static str; 2],
}

/// Writes `run/checkpoint.safetensors` and `run/losses.jsonl`, by way of `run/template.safetensors`.
pub fn run(run: &Run, device: Device) -> Result<()> {
    let out = &run.out;
    let checkpoint_steps = Config::defaults()?.train.checkpoint_steps;
    Shards::folder(out, Split::Train)?;
    let whole = Plan {
        run,
        name: "train",
        settings: TrainSettings { checkpoint_steps, ..run.config.train.clone() },
        phases: &[Phase::Joint, Phase::Critic],
        start: initial_checkpoint(run),
        earlier_losses: None,
        manual: Some(out.existing(Layout::MANUAL, "manual")?),
        outputs: [Layout::CHECKPOINT, Layout::LOSSES],
    };
    if whole.settings.joint {
        return whole.run(device);
    }
    template(run, device)?;
    let [start, earlier_losses] = [Layout::TEMPLATE, Layout::TEMPLATE_LOSSES].map(|name| Some(out.path(name)));
    Plan { phases: &[Phase::Reasoning], start, earlier_losses, ..whole }.run(device)
}

pub(crate) fn template(run: &Run, device: Device) -> Result<()> {
    let plan = Plan {
        run,
        name: "template",
        settings: template_settings(&run.config.train)?,
        phases: &[Phase::Template, Phase::Critic],
        start: initial_checkpoint(run),
        earlier_losses: None,
        manual: None,
        outputs: [Layout::TEMPLATE, Layout::TEMPLATE_LOSSES],
    };
    plan.run(device)
}

/// `settings`, with those that the template does not depend on at their defaults.
pub(crate) fn template_settings(settings: &TrainSettings) -> mcnoc_schemas::Result<TrainSettings> {
    let defaults = Config::defaults()?.train;
    Ok(TrainSettings {
        checkpoint_steps: defaults.checkpoint_steps,
        reasoning: defaults.reasoning,
        reasoning_weight: defaults.reasoning_weight,
        position_weight: defaults.position_weight,
        reasoning_epochs: defaults.reasoning_epochs,
        detector_labels: defaults.detector_labels,
        follow_manual: defaults.follow_manual,
        ..settings.clone()
    })
}

fn initial_checkpoint(run: &Run) -> Option<PathBuf> {
    Some(&run.config.train.init_from).filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl Plan<'_> {
    fn run(&self, device: Device) -> Result<()> {
        let out = &self.run.out;
        let config = &self.run.config;
        let mut stage = Stage::new(out.root(), self.name, 3)
            .input("shards", &Shards::folder(out, Split::Train)?)
            .input("vocabulary", &out.existing(Layout::VOCABULARY, "shards")?)
            .input("classes", &out.existing(Layout::CLASSES, "classes")?)
            .input("class_vectors", &out.existing(Layout::CLASS_VECTORS, "features")?)
            .setting("dataset", &config.dataset)
            .setting("model", &config.model)
            .setting("train", &self.settings);
        let val = (self.settings.patience > 0).then(|| Shards::folder(out, Split::Val)).transpose()?;
        for (role, path) in [("start", &self.start), ("earlier_losses", &self.earlier_losses), ("val", &val)] {
            stage = path.iter().fold(stage, |stage, path| stage.input(role, path));
        }
        // A run that follows the manual goes on from its saved state whatever the manual has become.
        let before_manual = stage.state_file()?;
        stage = self.manual.iter().fold(stage, |stage, path| stage.input("manual", path));
        let state = &if self.settings.follow_manual { before_manual } else { stage.state_file()? };
        stage = self.outputs.iter().fold(stage, |stage, name| stage.output(name));

        let outcome = stage.run(|staging, counts| device.run(Fit { plan: self, state, staging, counts })?)?;
        _ = std::fs::remove_file(state);
        if outcome == Outcome::Built
            && self.settings.follow_manual
            && self.manual()? == Stored::read(&out.path(self.outputs[0]))?.knowledge.facts.manual
        {
            stage.accept_inputs()?;
        }
        Ok(())
    }

    fn manual(&self) -> mcnoc_schemas::Result<Vec<ManualEntry>> {
        self.manual.as_deref().map_or(Ok(Vec::new()), |path: &Path| table::read(path))
    }
}
