//! A model in one safetensors file: its weights and class vectors as tensors, and the rest of
//! its [`Knowledge`] as JSON under the metadata key `mcnoc`.
//!
//! The layout is our own, not burn's, so that a checkpoint outlives a change of burn's version.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use burn::prelude::*;
use half::f16;
use mcnoc_schemas::{ClassTable, Config, Error, Result, output};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::weights::Array;
use crate::{Cpu, Facts, Knowledge, McNoc, Weights};

const FORMAT_VERSION: u32 = 2;
const METADATA_KEY: &str = "mcnoc";
const CLASS_VECTORS: &str = "class_vectors";

#[derive(Deserialize, Serialize)]
struct Header {
    format_version: u32,
    /// As TOML.
    settings: String,
    masked_classes: Vec<String>,
    facts: Facts,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    training: Value,
}

/// A checkpoint, on the host.
pub struct Stored {
    /// What the model knows.
    pub knowledge: Knowledge,
    /// Its weights, and in the middle of training the optimisers' tensors too.
    pub weights: Weights,
    /// What the trainer noted: how far it got, and when the manual changed.
    pub training: Value,
}

/// The numbers that tensors are stored as.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Storage {
    /// Exactly.
    Float32,
    /// In half the space, to about three digits.
    Float16,
}

/// Writes `weights` and all that they need to `path`.
pub fn save(path: &Path, knowledge: &Knowledge, weights: &Weights, training: Value, storage: Storage) -> Result<()> {
    let rows = &knowledge.facts.class_vectors;
    let vectors = Array { shape: vec![rows.len(), rows[0].len()], values: rows.concat() };
    let arrays = weights.iter().map(|(name, array)| (name.as_str(), array)).chain([(CLASS_VECTORS, &vectors)]);
    let dtype = if storage == Storage::Float32 { Dtype::F32 } else { Dtype::F16 };
    let bytes = |values: &[f32]| match storage {
        Storage::Float32 => Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())),
        Storage::Float16 => Vec::from_iter(values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes())),
    };
    let tensors = Vec::from_iter(arrays.map(|(name, array)| (name, &array.shape, bytes(&array.values))));
    let header = Header {
        format_version: FORMAT_VERSION,
        settings: knowledge.config.to_toml(),
        masked_classes: knowledge.masked.iter().map(|&class| knowledge.classes[class].name.clone()).collect(),
        facts: knowledge.facts.clone(),
        training,
    };
    let header = serde_json::to_string(&header).map_err(|cause| Error::writing(path, cause))?;
    let views = tensors.iter().map(|(name, shape, bytes)| Ok((name, TensorView::new(dtype, shape.to_vec(), bytes)?)));
    let metadata = HashMap::from([(METADATA_KEY.to_owned(), header)]);
    let bytes = views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, Some(metadata)));
    output::write(path, bytes.map_err(|cause| Error::writing(path, cause))?)
}

/// Reads a checkpoint onto `device`.
pub fn load<B: Backend>(path: &Path, device: &B::Device) -> Result<(Knowledge, McNoc<B>)> {
    let stored = Stored::read(path)?;
    let model = stored.model(&stored.knowledge, device);
    Ok((stored.knowledge, model))
}

impl Stored {
    /// Reads a checkpoint, and refuses one from a newer release.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_bytes(path, &std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?)
    }

    /// `path` names the bytes in errors.
    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| damaged(path, cause))?;
        let Header { format_version, settings, masked_classes, mut facts, training } = read_header(path, bytes)?;
        let array = |(name, view): (String, TensorView)| {
            let values = match view.dtype() {
                Dtype::F32 => view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
                Dtype::F16 => {
                    view.data().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect()
                }
                other => return Err(damaged(path, format!("`{name}` is of the type {other}"))),
            };
            Ok((name, Array { shape: view.shape().to_vec(), values }))
        };
        let mut weights: Weights = tensors.tensors().into_iter().map(array).collect::<Result<_>>()?;
        if let Some((name, _)) = weights.iter().find(|(_, array)| array.values.iter().any(|value| !value.is_finite())) {
            return Err(damaged(path, format!("`{name}` holds a value that is not a number")));
        }

        let (classes, survey) = (facts.classes.len(), &facts.survey);
        let sizes_agree = survey.mentions.len() == classes && survey.feature_mean.len() == survey.feature_spread.len();
        match weights.remove(CLASS_VECTORS).as_ref().map(|array| (&array.shape[..], &array.values)) {
            Some((&[rows, width], values)) if rows * width > 0 && rows == classes && sizes_agree => {
                facts.class_vectors = values.chunks(width).map(<[f32]>::to_vec).collect();
            }
            _ => return Err(damaged(path, "its tables disagree in size")),
        }
        let table = ClassTable::new(facts.classes.clone());
        let masked = masked_classes.iter().map(|name| table.find(name)).collect::<Option<_>>();
        let masked = masked.ok_or_else(|| damaged(path, "a masked class is not in its class table"))?;
        let mut config = Config::from_stored(path, &settings)?;
        if format_version == 1 {
            (config.model.copy_share, config.model.tags) = (0.0, false);
        }
        let knowledge = Knowledge::with_masked(config, facts, masked)?;
        for (name, expected) in McNoc::<Cpu>::new(&knowledge, &Default::default()).weights() {
            if weights.get(&name).is_none_or(|array| array.shape != expected.shape) {
                return Err(damaged(path, format!("it has no tensor `{name}` of the shape {:?}", expected.shape)));
            }
        }
        Ok(Self { knowledge, weights, training })
    }

    /// Its model, for its own knowledge or for that with another manual.
    pub fn model<B: Backend>(&self, knowledge: &Knowledge, device: &B::Device) -> McNoc<B> {
        McNoc::new(knowledge, device).adopt(knowledge, &self.weights, &self.knowledge)
    }
}

fn read_header(path: &Path, bytes: &[u8]) -> Result<Header> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|cause| damaged(path, cause))?;
    let json = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
    let json = json.ok_or_else(|| damaged(path, format!("it has no `{METADATA_KEY}` metadata")))?;
    let Versioned { format_version } = serde_json::from_str(json).map_err(|cause| damaged(path, cause))?;
    if format_version > FORMAT_VERSION {
        let problem =
            format!("checkpoint version {format_version} is newer than this release, which reads {FORMAT_VERSION}");
        return Err(Error::input(path, problem, "upgrade mcnoc"));
    }
    serde_json::from_str(json).map_err(|cause| damaged(path, cause))
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(path, format!("not a whole mcnoc checkpoint ({cause})"), "copy it again, or run `make train`")
}
