//! With `train.follow_manual`, takes up a changed manual whenever the state is saved.

use mcnoc_model::Model;
use mcnoc_schemas::{Error, Result};
use tracing::info;

use super::interface::{Hook, Pause, StepEnd};
use super::saving::Saving;
use crate::fit::plan::TrainingPlan;

pub(in crate::fit) struct FollowManual<'a> {
    pub(in crate::fit) plan: &'a TrainingPlan<'a>,
    pub(in crate::fit) saving: Saving<'a>,
}

impl Hook for FollowManual<'_> {
    fn is_due(&self, step: StepEnd) -> bool {
        self.plan.settings.follow_manual && step.scheduled.phase.fits_reasoning() && self.saving.is_due(step)
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        let manual = self.plan.read_manual()?;
        if pause.has_phase_ended() || manual == pause.state.model.spec().manual() {
            return Ok(());
        }
        pause.catch_up();
        let spec = pause.state.model.spec().with_manual(manual)?;
        let changed = |model: &Model| {
            let transferred = model.transferred(spec.clone(), self.plan.settings.seed);
            transferred.map_err(|problems| Error::setting("train.follow_manual", problems, "turn it off"))
        };
        pause.state.best = pause.state.best.as_ref().map(changed).transpose()?;
        pause.replace_model(changed(&pause.state.model)?);
        let history = &mut pause.state.history;
        history.manual_changes.push(history.next_step);
        info!("{}: took up a manual of {} triplets at step {}", self.plan.name, spec.manual().len(), history.next_step);
        self.saving.act(pause)
    }
}
