//! What one of the two training stages does.

use std::ops::Range;
use std::path::PathBuf;

use mcnoc_model::Phase;
use mcnoc_runner::Run;
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Result};

pub(super) struct TrainingPlan<'a> {
    pub(super) run: &'a Run,
    /// The stage's.
    pub(super) name: &'static str,
    /// Only those that it reads differ from the defaults, so that equal training gives equal bytes.
    pub(super) settings: TrainSettings,
    pub(super) phases: &'static [Phase],
    /// The checkpoint that it starts from.
    pub(super) start: Option<PathBuf>,
    /// The log of the training that led to that.
    pub(super) earlier_losses: Option<PathBuf>,
    pub(super) manual: Option<PathBuf>,
    pub(super) checkpoint_output: &'static str,
    pub(super) losses_output: &'static str,
}

/// A phase, and its steps among those of the stage.
pub(super) struct ScheduledPhase {
    pub(super) phase: Phase,
    pub(super) steps: Range<usize>,
    pub(super) steps_an_epoch: usize,
}

impl TrainingPlan<'_> {
    pub(super) fn read_manual(&self) -> Result<Vec<ManualEntry>> {
        self.manual.as_deref().map_or(Ok(Vec::new()), table::read)
    }

    pub(super) fn fits_reasoning(&self) -> bool {
        self.phases.iter().any(|phase| phase.fits_reasoning())
    }

    /// The shards' count of each class, which stored shards may lack.
    pub(super) fn sightings(&self) -> Option<PathBuf> {
        Some(self.run.out.path(Layout::SIGHTINGS)).filter(|path| path.exists())
    }

    /// The folder of the text without photos, if it learns from any.
    pub(super) fn text(&self) -> Result<Option<PathBuf>> {
        let has_text =
            !self.run.config.text.sources.is_empty() && self.phases.iter().any(|phase| phase.learns_from_text());
        has_text.then(|| self.run.out.existing(Layout::TEXT, "shards")).transpose()
    }

    pub(super) fn schedule(&self, images: usize) -> Vec<ScheduledPhase> {
        let settings = &self.settings;
        let steps_an_epoch = images.div_ceil(settings.batch_images);
        let mut schedule = Vec::new();
        let mut start = 0;
        for &phase in self.phases {
            let length = phase.steps(settings, steps_an_epoch);
            schedule.push(ScheduledPhase { phase, steps: start..start + length, steps_an_epoch });
            start += length;
        }
        schedule
    }
}
