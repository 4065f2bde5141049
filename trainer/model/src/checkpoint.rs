//! A model in one safetensors file: its weights and class vectors as tensors, and the rest of
//! its [`Knowledge`] as JSON under the metadata key `mcnoc`.
//!
//! The layout is our own, not burn's, so that a checkpoint outlives a change of burn's version.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use mcnoc_schemas::{ClassTable, Config, Error, Result, output};
use mcnoc_vision::host::{floats, to_host};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::{Facts, Knowledge, McNoc};

const FORMAT_VERSION: u32 = 1;
const METADATA_KEY: &str = "mcnoc";
const CLASS_VECTORS: &str = "class_vectors";

#[derive(Deserialize, Serialize)]
struct Header {
    format_version: u32,
    /// As TOML.
    settings: String,
    masked_classes: Vec<String>,
    facts: Facts,
}

/// Writes `model` and all that it needs to `path`.
pub fn save<B: Backend>(path: &Path, knowledge: &Knowledge, model: &McNoc<B>) -> Result<()> {
    let vectors = &knowledge.facts.class_vectors;
    let mut collect = Collect::default();
    collect.insert(CLASS_VECTORS.to_owned(), vec![vectors.len(), vectors[0].len()], &vectors.concat());
    model.visit(&mut collect);

    let header = Header {
        format_version: FORMAT_VERSION,
        settings: knowledge.config.to_toml(),
        masked_classes: knowledge.masked.iter().map(|&class| knowledge.classes[class].name.clone()).collect(),
        facts: knowledge.facts.clone(),
    };
    let header = serde_json::to_string(&header).map_err(|cause| Error::writing(path, cause))?;
    let view = |(name, (shape, bytes))| Ok((name, TensorView::new(Dtype::F32, Vec::clone(shape), bytes)?));
    let views = collect.tensors.iter().map(|(name, (shape, bytes))| (name, (shape, bytes.as_slice()))).map(view);
    let metadata = HashMap::from([(METADATA_KEY.to_owned(), header)]);
    let bytes = views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, Some(metadata)));
    output::write(path, bytes.map_err(|cause| Error::writing(path, cause))?)
}

/// Reads a checkpoint, and refuses one from a newer release.
pub fn load<B: Backend>(path: &Path, device: &B::Device) -> Result<(Knowledge, McNoc<B>)> {
    let bytes = std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?;
    let tensors = SafeTensors::deserialize(&bytes).map_err(|cause| damaged(path, cause))?;
    let Header { settings, masked_classes, mut facts, .. } = read_header(path, &bytes)?;

    let (shape, vectors) = read_tensor(&tensors, CLASS_VECTORS).map_err(|problem| damaged(path, problem))?;
    let (classes, survey) = (facts.classes.len(), &facts.survey);
    let sizes_agree = survey.mentions.len() == classes && survey.feature_mean.len() == survey.feature_spread.len();
    match shape[..] {
        [rows, width] if rows * width > 0 && rows == classes && sizes_agree => {
            facts.class_vectors = vectors.chunks(width).map(<[f32]>::to_vec).collect();
        }
        _ => return Err(damaged(path, "its tables disagree in size")),
    }
    let table = ClassTable::new(facts.classes.clone());
    let masked = masked_classes.iter().map(|name| table.find(name)).collect::<Option<_>>();
    let masked = masked.ok_or_else(|| damaged(path, "a masked class is not in its class table"))?;
    let knowledge = Knowledge::with_masked(Config::from_stored(path, &settings)?, facts, masked)?;

    let mut restore = Restore { tensors, path: Vec::new(), problem: None };
    let model = McNoc::new(&knowledge, device).map(&mut restore);
    restore.problem.map_or(Ok((knowledge, model)), |problem| Err(damaged(path, problem)))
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

fn read_tensor(tensors: &SafeTensors, name: &str) -> Result<(Vec<usize>, Vec<f32>), String> {
    let view = tensors.tensor(name).ok().filter(|view| view.dtype() == Dtype::F32);
    let view = view.ok_or_else(|| format!("it has no float32 tensor `{name}`"))?;
    Ok((view.shape().to_vec(), view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(path, format!("not a whole mcnoc checkpoint ({cause})"), "copy it again, or run `make train`")
}

#[derive(Default)]
struct Collect {
    path: Vec<String>,
    tensors: BTreeMap<String, (Vec<usize>, Vec<u8>)>,
}

impl Collect {
    fn insert(&mut self, name: String, shape: Vec<usize>, values: &[f32]) {
        self.tensors.insert(name, (shape, values.iter().flat_map(|value| value.to_le_bytes()).collect()));
    }
}

impl<B: Backend> ModuleVisitor<B> for Collect {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.insert(self.path.join("."), param.dims().to_vec(), &to_host(param.val()));
    }
}

struct Restore<'a> {
    tensors: SafeTensors<'a>,
    path: Vec<String>,
    problem: Option<String>,
}

impl<B: Backend> ModuleMapper<B> for Restore<'_> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        let (name, expected) = (self.path.join("."), param.dims());
        match read_tensor(&self.tensors, &name) {
            Ok((shape, values)) if shape == expected => {
                return Param::from_tensor(floats(values, expected, &param.device()));
            }
            Ok((shape, _)) => self.problem = Some(format!("`{name}` has the shape {shape:?}, not {expected:?}")),
            Err(problem) => self.problem = Some(problem),
        }
        param
    }
}
