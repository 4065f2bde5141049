//! A checkpoint, with the manual that it is to reason by.

use std::path::{Path, PathBuf};

use burn::prelude::Backend;
use mcnoc_model::checkpoint::Stored;
use mcnoc_model::{Knowledge, McNoc};
use mcnoc_schemas::{Result, Stage, manual_sheet};

/// The files of a model to evaluate.
#[derive(Clone, Debug)]
pub(crate) struct Trained {
    pub(crate) checkpoint: PathBuf,
    /// In place of the checkpoint's own.
    pub(crate) manual: Option<PathBuf>,
}

impl Trained {
    /// Declares them as inputs.
    pub(crate) fn read_by(&self, stage: Stage) -> Stage {
        self.manual.iter().fold(stage.input("checkpoint", &self.checkpoint), |stage, path| stage.input("manual", path))
    }

    pub(crate) fn load<B: Backend>(&self, device: &B::Device) -> Result<(Knowledge, McNoc<B>)> {
        let stored = Stored::read(&self.checkpoint)?;
        let changed = self.manual.as_deref().map(|path| with_manual(&stored.knowledge, path, false)).transpose()?;
        let model = stored.model(changed.as_ref().unwrap_or(&stored.knowledge), device);
        Ok((changed.unwrap_or(stored.knowledge), model))
    }
}

/// `knowledge` with the triplets of `path` added to its manual, or in its place.
pub(crate) fn with_manual(knowledge: &Knowledge, path: &Path, keeps_its_own: bool) -> Result<Knowledge> {
    let (changed, unknown) =
        knowledge.with_manual(manual_sheet::read_any(path, Some(&knowledge.classes))?, keeps_its_own)?;
    for relation in unknown {
        eprintln!(
            "warning: triplets with `{relation}` have no effect, since the model was not trained on that relation"
        );
    }
    Ok(changed)
}
