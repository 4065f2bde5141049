//! A model in one safetensors file. `docs/tables.md` gives the layout.
//!
//! That layout is our own, not burn's, so that a checkpoint outlives a change of burn's version.

mod version_2;
mod version_3;

use std::path::Path;
use std::sync::Arc;

use mcnoc_nets::Pretrained;
use mcnoc_schemas::{Config, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Model;
use crate::spec::{Architecture, ModelSpec, Protocol, Tables};
use mcnoc_compute::training::tensor_file::{FileKind, Storage, TensorFile};
use mcnoc_compute::training::weights::Weights;

const KIND: FileKind = FileKind { name: "checkpoint", made_by: "make train" };

/// What every version holds besides the weights.
struct Contents {
    architecture: Architecture,
    protocol: Protocol,
    tables: Tables,
    masked_classes: Vec<String>,
    notes: Value,
}

/// A model, and whatever its trainer stored with it.
pub struct Checkpoint {
    /// The model.
    pub model: Model,
    /// In the middle of training: the optimisers' moments, and any other tensors of the trainer's.
    pub training_tensors: Weights,
    /// What the trainer noted: how far it got, when the manual changed, or the threshold.
    pub notes: Value,
}

impl From<Model> for Checkpoint {
    fn from(model: Model) -> Self {
        Self { model, training_tensors: Weights::new(), notes: Value::Null }
    }
}

impl Checkpoint {
    /// Reads a checkpoint of this release or any earlier one. If it adapts a language model, that must be a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?;
        Self::from_bytes(path, &bytes, |name| Pretrained::open(name.as_ref()))
    }

    /// `path` names the bytes in errors. If they adapt a language model, `open` is given its name.
    pub fn from_bytes(path: &Path, bytes: &[u8], open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let mut file = TensorFile::parse(path, bytes, KIND)?;
        let Contents { architecture, protocol, mut tables, masked_classes, notes } =
            match file.header::<Versioned>()?.format_version {
                version @ ..=2 => version_2::read(&mut file, version)?,
                version_3::VERSION => version_3::read(&mut file)?,
                version => {
                    let problem = format!(
                        "checkpoint version {version} is newer than this release, which reads {}",
                        version_3::VERSION
                    );
                    return Err(Error::input(path, problem, "upgrade mcnoc"));
                }
            };
        let mut sizes = Config { model: architecture.settings(0), ..Config::defaults()? };
        if let Some(adapted) = &architecture.language_model {
            let pretrained = open(&adapted.name)?;
            if pretrained.fingerprint() != adapted.fingerprint {
                let problem = format!("it was trained over other weights than those found for {}", adapted.name);
                return Err(Error::input(path, problem, "use the language model that it was trained with"));
            }
            tables.pretrained = Some(pretrained);
            sizes.generator.adapter_rank = adapted.adapter_rank;
            sizes.generator.swap_share = adapted.swap_probability;
        }
        let spec = sizes.validate().and_then(|()| ModelSpec::new(architecture, protocol, tables));
        let mut spec = spec.map_err(|cause| file.damaged(cause.to_string().lines().next().unwrap_or_default()))?;
        let masked = masked_classes.iter().map(|name| spec.classes().find(name)).collect::<Option<_>>();
        spec.roles.masked = masked.ok_or_else(|| file.damaged("a masked class is not in its class table"))?;
        let mut tensors = file.remaining_floats()?;
        let model = Model::from_weights(Arc::new(spec), &mut tensors).map_err(|cause| file.damaged(cause))?;
        Ok(Self { model, training_tensors: tensors, notes })
    }

    /// Writes it in the current version, whole or not at all.
    pub fn write(&self, path: &Path, storage: Storage) -> Result<()> {
        let Self { model, training_tensors, notes } = self;
        version_3::write(path, &model.spec, &[&model.weights, training_tensors], notes.clone(), storage)
    }
}
