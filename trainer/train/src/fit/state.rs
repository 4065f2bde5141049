//! How far training has got: all that it needs to go on after a stop.

use std::path::Path;

use mcnoc_captioner::read_checkpoint;
use mcnoc_model::{Checkpoint, Losses, Model, Phase, Weights};
use mcnoc_schemas::config::FetchSettings;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// In a saved state, the weights of the best epoch have this before their names.
const BEST: &str = "best.";

/// A line of `losses.jsonl`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LoggedStep {
    /// Counted from 0.
    pub step: usize,
    /// Counted within the phase.
    pub epoch: usize,
    /// What it fitted.
    pub phase: Option<Phase>,
    /// On its own batch.
    #[serde(flatten)]
    pub losses: Losses,
    /// L_tg on val, at the end of an epoch if training may stop early.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub val: Option<f32>,
    /// The scores on val after it, every `monitor.every` steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation: Option<Validation>,
}

/// How the model does on the first `monitor.images` of val, by beam search.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Validation {
    /// L_tg, a caption.
    pub loss: f32,
    /// CIDEr-D over all those images.
    pub cider: f32,
    /// The held-out objects' mean F1 or, with none held out, the F1 of out-domain objects. Nothing, if no reference
    /// names one.
    pub f1: Option<f32>,
}

impl LoggedStep {
    /// Each number that it has, under its tag in TensorBoard.
    pub(super) fn scalars(&self) -> impl Iterator<Item = (&'static str, f32)> {
        let all = [
            ("train/template_loss", self.losses.template),
            ("train/reasoning_loss", self.losses.reasoning),
            ("train/position_loss", self.losses.position),
            ("train/reward", self.losses.reward),
            ("val/early_stopping_loss", self.val),
            ("val/loss", self.validation.map(|scores| scores.loss)),
            ("val/CIDEr", self.validation.map(|scores| scores.cider)),
            ("val/f1", self.validation.and_then(|scores| scores.f1)),
        ];
        all.into_iter().filter_map(|(tag, value)| Some((tag, value?)))
    }
}

/// The lowest loss on val.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct BestLoss {
    pub(super) loss: f32,
    pub(super) epochs_since: usize,
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct History {
    /// Each phase has its own range of steps, and one that stops early skips the rest.
    #[serde(rename = "next")]
    pub(super) next_step: usize,
    pub(super) log: Vec<LoggedStep>,
    pub(super) best: Option<BestLoss>,
    /// The steps at which another manual was taken up.
    pub(super) manual_changes: Vec<usize>,
}

pub(super) struct TrainingState {
    pub(super) history: History,
    pub(super) model: Model,
    /// Empty between phases, each of which has optimisers of its own.
    pub(super) optimiser_state: Weights,
    /// The model with the lowest loss on val, while a phase may stop early.
    pub(super) best: Option<Model>,
}

impl TrainingState {
    pub(super) fn new(model: Model) -> Self {
        Self { history: History::default(), model, optimiser_state: Weights::new(), best: None }
    }

    /// Nothing, if the file is damaged.
    pub(super) fn read(path: &Path, fetch: &FetchSettings) -> Option<Self> {
        let Checkpoint { model, mut training_tensors, notes, .. } = read_checkpoint(path, fetch).ok()?;
        let best = training_tensors.extract_if(.., |name, _| name.starts_with(BEST));
        let mut best = Weights::from_iter(best.map(|(name, array)| (name[BEST.len()..].to_owned(), array)));
        let best =
            if best.is_empty() { None } else { Some(Model::from_weights(model.spec().clone(), &mut best).ok()?) };
        Some(Self { history: serde_json::from_value(notes).ok()?, model, optimiser_state: training_tensors, best })
    }

    /// A copy, which [`read`](Self::read) takes back once it is written.
    pub(super) fn snapshot(&self) -> Checkpoint {
        let mut checkpoint = Checkpoint::from(self.model.clone());
        checkpoint.training_tensors.clone_from(&self.optimiser_state);
        if let Some(best) = &self.best {
            checkpoint
                .training_tensors
                .extend(best.weights().iter().map(|(name, array)| (format!("{BEST}{name}"), array.clone())));
        }
        checkpoint.notes = json!(self.history);
        checkpoint
    }
}
