//! The model that is evaluated.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use mcnoc_captioner::{Extras, PhotoScorer, misfit, read_checkpoint, with_manual};
use mcnoc_compute::Device;
use mcnoc_model::{Decoder, ModelSpec, Protocol};
use mcnoc_runner::{Run, Stage, is_planning};
use mcnoc_schemas::Layout;
use mcnoc_schemas::config::{FetchSettings, NetworkPrecision};
use mcnoc_schemas::io::sha256;

use super::Evaluation;
use crate::shards::Shards;

pub(super) struct Subject {
    checkpoint: PathBuf,
    /// The checkpoint's SHA-256.
    pub(super) hash: String,
    /// In place of the checkpoint's own.
    pub(super) manual: Option<PathBuf>,
    /// The run's held-out objects, for a checkpoint from elsewhere. A run without any leaves it its own.
    protocol: Option<Protocol>,
    /// Whether it is anything but the run's own model.
    pub(super) is_a_substitute: bool,
    uses_matcher: bool,
    device: Device,
    precision: NetworkPrecision,
    fetch: FetchSettings,
}

impl Subject {
    /// Fails if it is the run's own model, and that was trained on other shards or another manual than the run now has.
    pub(super) fn new(run: &Run, evaluation: &Evaluation) -> Result<Self> {
        let Evaluation { device, checkpoint, manual, .. } = evaluation.clone();
        let is_foreign = checkpoint.is_some();
        let checkpoint = checkpoint.map_or_else(|| run.out.existing(Layout::CHECKPOINT, "train"), Ok)?;
        if !is_foreign {
            require_current_model(run, manual.is_none())?;
        }
        let dataset = &run.config.dataset;
        Ok(Self {
            hash: run.hash(&checkpoint)?,
            checkpoint,
            is_a_substitute: is_foreign || manual.is_some(),
            manual,
            protocol: (is_foreign && !dataset.held_out.is_empty()).then(|| dataset.into()),
            uses_matcher: run.config.decode.matcher,
            device,
            precision: run.config.decode.precision,
            fetch: run.config.fetch.clone(),
        })
    }

    /// The folder that its results go into. A substitute has one of its own, named by its file and by all that it is.
    pub(super) fn results_folder(&self, run: &Run) -> Result<PathBuf> {
        if !self.is_a_substitute {
            return Ok(run.out.root().to_owned());
        }
        let manual = self.manual.as_deref().map(|path| run.hash(path)).transpose()?;
        let identity = sha256(serde_json::json!([self.hash, manual, self.protocol]).to_string());
        let file = self.manual.as_ref().unwrap_or(&self.checkpoint).file_stem().unwrap_or_default().to_string_lossy();
        let name = file.replace(|character: char| !character.is_alphanumeric(), "-");
        Ok(run.out.path(Layout::SUBSTITUTES).join(format!("{name:.60}-{identity:.8}")))
    }

    /// Declares all that it is as inputs and settings.
    pub(super) fn read_by(&self, stage: Stage) -> Stage {
        let stage = stage.input("checkpoint", &self.checkpoint).optional_input("manual", self.manual.as_deref());
        stage
            .setting("decode.precision", &self.precision)
            .setting("protocol", &self.protocol)
            .setting("uses_matcher", &self.uses_matcher)
    }

    /// The spec of its checkpoint, as it is stored.
    pub(super) fn stored_spec(&self) -> Result<Arc<ModelSpec>> {
        // This is read outside any stage, and a plan downloads nothing.
        let fetch = FetchSettings { offline: self.fetch.offline || is_planning(), ..self.fetch.clone() };
        Ok(read_checkpoint(&self.checkpoint, &fetch)?.model.spec().clone())
    }

    /// Its decoder and its matcher, as a captioner has them, for the features of `shards`.
    pub(super) fn load(&self, shards: &Shards) -> Result<(Decoder, PhotoScorer)> {
        let device = self.device.open()?.with_precision("decode.precision", self.precision)?;
        let checkpoint = read_checkpoint(&self.checkpoint, &self.fetch)?;
        let scorer = if self.uses_matcher {
            let extras = Extras::of(&checkpoint, &self.checkpoint)?;
            PhotoScorer::for_features(
                checkpoint.model.spec(),
                &extras,
                (shards.extractor(), &shards.folder),
                &self.fetch,
                &device,
            )?
        } else {
            PhotoScorer::default()
        };
        let mut model = checkpoint.model;
        let mut spec = ModelSpec::clone(model.spec());
        if let Some(protocol) = &self.protocol {
            spec = spec.with_protocol(protocol.clone())?;
        }
        if let Some(manual) = &self.manual {
            spec = with_manual(&spec, manual)?;
        }
        if self.is_a_substitute || !spec.stand_in_relations(spec.manual()).is_empty() {
            model = model.adapted(spec).map_err(|problems| misfit(&self.checkpoint, &problems))?;
        }
        Ok((Decoder::new(&model, &device), scorer))
    }
}

/// Fails unless the run's checkpoint was trained on its shards and, if it `reads_manual`, on its manual.
pub(super) fn require_current_model(run: &Run, reads_manual: bool) -> mcnoc_schemas::Result<()> {
    let shards = Layout::shards(mcnoc_schemas::Split::Train);
    let data = [("shards", &*shards), ("class_vectors", Layout::CLASS_VECTORS)];
    let inputs = Vec::from_iter(data.into_iter().chain(reads_manual.then_some(("manual", Layout::MANUAL))));
    run.require_current("train", "make train", &inputs)
}
