//! Ends a phase when the loss on val has not fallen for `train.patience` epochs, and keeps its best model.

use mcnoc_model::Phase;
use mcnoc_schemas::{Result, Split};

use super::interface::{Hook, Pause, StepEnd};
use crate::fit::plan::TrainingPlan;
use crate::fit::state::BestLoss;
use crate::shards::Shards;

pub(in crate::fit) struct EarlyStopping<'a>(pub(in crate::fit) &'a TrainingPlan<'a>);

impl EarlyStopping<'_> {
    /// L_tg, a caption.
    fn validation_loss(&self, pause: &Pause) -> Result<f32> {
        let mut total = 0.0;
        let mut captions = 0;
        let shards = Shards::open(&self.0.run.out, Split::Val)?;
        shards.for_each_batch(pause.state.model.spec(), self.0.settings.batch_images, |examples| {
            total += pause.trainer.validation_loss(examples).map_err(|error| shards.refuse(&error))?;
            captions += examples.iter().map(|example| example.annotations.captions.len()).sum::<usize>();
            Ok(())
        })?;
        Ok(total / captions as f32)
    }
}

impl Hook for EarlyStopping<'_> {
    fn is_due(&self, step: StepEnd) -> bool {
        self.0.settings.patience > 0
            && matches!(step.scheduled.phase, Phase::Joint | Phase::Template)
            && (step.is_every(step.scheduled.steps_an_epoch) || step.is_last())
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        let loss = self.validation_loss(pause)?;
        let history = &mut pause.state.history;
        if let Some(line) = history.log.last_mut() {
            line.val = Some(loss);
        }
        let best = match history.best {
            Some(best) if best.loss <= loss => BestLoss { epochs_since: best.epochs_since + 1, ..best },
            _ => {
                pause.state.best = Some(pause.trainer.model());
                BestLoss { loss, epochs_since: 0 }
            }
        };
        history.best = Some(best);
        if best.epochs_since >= self.0.settings.patience {
            pause.end_phase();
        }
        Ok(())
    }
}
