//! Shows the progress and the mean losses.

use mcnoc_model::Losses;
use mcnoc_schemas::Result;

use super::interface::{Hook, Pause, StepEnd};
use mcnoc_runner::Progress;

const STEPS_SHOWN: usize = 50;

pub(in crate::fit) struct Logging {
    stage: &'static str,
    progress: Option<Progress>,
}

impl Logging {
    pub(in crate::fit) fn new(stage: &'static str) -> Self {
        Self { stage, progress: None }
    }
}

impl Hook for Logging {
    fn is_due(&self, step: StepEnd) -> bool {
        step.is_every(STEPS_SHOWN) || step.is_last()
    }

    fn joins_every_pause(&self) -> bool {
        true
    }

    fn start(&mut self, steps: usize) {
        self.progress = Some(Progress::new(self.stage, steps));
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        let recent = pause.new_steps();
        let mean = |name: &str, pick: fn(&Losses) -> Option<f32>| {
            let values = Vec::from_iter(recent.iter().filter_map(|line| pick(&line.losses)));
            (!values.is_empty()).then(|| format!("{name} {:.2}", values.iter().sum::<f32>() / values.len() as f32))
        };
        let means = [
            mean("template", |losses| losses.template),
            mean("reasoning", |losses| losses.reasoning),
            mean("position", |losses| losses.position),
            mean("reward", |losses| losses.reward),
        ];
        if let Some(progress) = &self.progress {
            progress.advance(recent.len(), Vec::from_iter(means.into_iter().flatten()).join(", "));
        }
        Ok(())
    }
}
