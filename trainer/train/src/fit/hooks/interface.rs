//! What a hook sees, and what it may change.

use mcnoc_model::{Model, PhaseTrainer, Weights};
use mcnoc_schemas::Result;

use crate::fit::plan::ScheduledPhase;
use crate::fit::state::{LoggedStep, TrainingState};

/// Something that acts after some steps. The loop waits for the device only when one is due.
pub(in crate::fit) trait Hook {
    fn is_due(&self, step: StepEnd) -> bool;

    /// Whether it also acts whenever another hook is due.
    fn joins_every_pause(&self) -> bool {
        false
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()>;

    /// The loop is about to run `steps` of a phase.
    fn start(&mut self, _steps: usize) {}
}

/// A step that has just been taken.
#[derive(Clone, Copy)]
pub(in crate::fit) struct StepEnd<'a> {
    pub(in crate::fit) scheduled: &'a ScheduledPhase,
    pub(in crate::fit) step: usize,
}

impl StepEnd<'_> {
    pub(super) fn is_last(self) -> bool {
        self.step + 1 == self.scheduled.steps.end
    }

    /// Whether its phase has now taken a multiple of `steps`.
    pub(super) fn is_every(self, steps: usize) -> bool {
        (self.step + 1 - self.scheduled.steps.start).is_multiple_of(steps)
    }
}

/// Training, between two steps. Each step so far is in the history's log.
pub(in crate::fit) struct Pause<'a> {
    pub(in crate::fit) scheduled: &'a ScheduledPhase,
    pub(in crate::fit) trainer: &'a PhaseTrainer,
    /// Its model and optimisers lag behind the trainer's until [`catch_up`](Self::catch_up).
    pub(in crate::fit) state: &'a mut TrainingState,
    new_steps: usize,
    is_current: bool,
    /// Whether a hook has put another model into the state, which then needs a trainer of its own.
    has_new_model: bool,
}

impl<'a> Pause<'a> {
    pub(in crate::fit) fn new(
        scheduled: &'a ScheduledPhase,
        trainer: &'a PhaseTrainer,
        state: &'a mut TrainingState,
        new_steps: usize,
    ) -> Self {
        Self { scheduled, trainer, state, new_steps, is_current: false, has_new_model: false }
    }

    /// The steps logged since the last pause.
    pub(super) fn new_steps(&self) -> &[LoggedStep] {
        let log = &self.state.history.log;
        &log[log.len() - self.new_steps..]
    }

    pub(super) fn has_phase_ended(&self) -> bool {
        self.state.history.next_step >= self.scheduled.steps.end
    }

    pub(super) fn end_phase(&mut self) {
        self.state.history.next_step = self.scheduled.steps.end;
    }

    pub(super) fn replace_model(&mut self, model: Model) {
        self.state.model = model;
        self.has_new_model = true;
    }

    /// Whether the trainer has more steps to take.
    pub(in crate::fit) fn goes_on(&self) -> bool {
        !self.has_phase_ended() && !self.has_new_model
    }

    /// Copies the model from the device into the state. A phase that has ended leaves its best model, if it kept one.
    pub(in crate::fit) fn catch_up(&mut self) {
        if std::mem::replace(&mut self.is_current, true) {
            return;
        }
        if self.has_phase_ended() {
            self.state.model = self.state.best.take().unwrap_or_else(|| self.trainer.model());
            self.state.optimiser_state = Weights::new();
        } else {
            self.state.model = self.trainer.model();
            self.state.optimiser_state = self.trainer.optimiser_state();
        }
    }
}
