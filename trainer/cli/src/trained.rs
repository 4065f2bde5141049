//! A checkpoint, with the manual that it is to reason by.

use std::path::{Path, PathBuf};

use burn::prelude::Backend;
use mcnoc_model::checkpoint::Stored;
use mcnoc_model::{Knowledge, McNoc};
use mcnoc_schemas::{Error, Layout, Result, Stage, manual_sheet, say};

use crate::calibrate;

/// The `mini` model. Its card lies beside it.
const SHIPPED: &[u8] = include_bytes!("../model/mini.safetensors");

/// A model for use outside its run.
pub(crate) struct Ready {
    /// Names it in messages.
    pub(crate) path: PathBuf,
    pub(crate) stored: Stored,
    /// The one that was chosen on val, if any was.
    pub(crate) threshold: Option<f64>,
}

impl Ready {
    pub(crate) fn shipped() -> Result<Self> {
        let path = PathBuf::from("the built-in model");
        let stored = Stored::from_bytes(&path, SHIPPED)?;
        Ok(Self { threshold: stored.training["threshold"].as_f64(), path, stored })
    }

    /// `run` is an output folder, its run folder, or a checkpoint.
    pub(crate) fn find(run: &Path) -> Result<Self> {
        let in_out = run.join(Layout::CHECKPOINT);
        let places = [run.to_owned(), run.join(in_out.file_name().unwrap_or_default()), in_out];
        let missing = || Error::input(run, "there is no checkpoint here", "train one with `make`, or name another");
        let path = places.into_iter().find(|path| path.is_file()).ok_or_else(missing)?;
        let stored = Stored::read(&path)?;
        let threshold = stored.training["threshold"].as_f64().or(calibrate::stored_beside(&path)?);
        Ok(Self { path, stored, threshold })
    }
}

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
        say!("warning: triplets with `{relation}` have no effect, since the model was not trained on that relation");
    }
    Ok(changed)
}
