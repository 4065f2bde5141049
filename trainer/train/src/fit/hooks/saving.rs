//! Saves the state every `train.checkpoint_steps`.

use mcnoc_schemas::Result;

use super::interface::{Hook, Pause, StepEnd};
use crate::fit::saver::Saver;

#[derive(Clone, Copy)]
pub(in crate::fit) struct Saving<'a> {
    pub(in crate::fit) saver: &'a Saver,
    pub(in crate::fit) every: usize,
}

impl Hook for Saving<'_> {
    fn is_due(&self, step: StepEnd) -> bool {
        step.is_every(self.every) && !step.is_last()
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        pause.catch_up();
        self.saver.start(pause.state.snapshot())
    }
}
