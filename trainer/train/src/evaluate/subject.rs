//! The model that is evaluated.

use std::path::PathBuf;

use anyhow::Result;
use mcnoc_compute::Device;
use mcnoc_model::Decoder;
use mcnoc_schemas::Stage;
use mcnoc_schemas::config::FetchSettings;

use crate::checkpoints::read_checkpoint;
use crate::trained::{misfit, with_manual};

pub(super) struct Subject {
    pub(super) checkpoint: PathBuf,
    /// In place of the checkpoint's own.
    pub(super) manual: Option<PathBuf>,
    pub(super) device: Device,
    pub(super) fetch: FetchSettings,
}

impl Subject {
    /// Declares its files as inputs.
    pub(super) fn read_by(&self, stage: Stage) -> Stage {
        stage.input("checkpoint", &self.checkpoint).optional_input("manual", self.manual.as_deref())
    }

    pub(super) fn load(&self) -> Result<Decoder> {
        let device = self.device.open()?;
        let mut model = read_checkpoint(&self.checkpoint, &self.fetch)?.model;
        if let Some(manual) = &self.manual {
            model = model
                .transferred(with_manual(model.spec(), manual, false)?, 0)
                .map_err(|problems| misfit(&self.checkpoint, &problems))?;
        }
        Ok(Decoder::new(&model, &device))
    }
}
