//! A trained model outside its run: where it is, its threshold, and another manual for it.

use std::path::{Path, PathBuf};

use mcnoc_compute::OpenDevice;
use mcnoc_model::{Array, Checkpoint, Model, ModelSpec, Pretrained, Storage, WeightsError};
use mcnoc_schemas::table::manual_sheet;
use mcnoc_schemas::{Config, Error, Layout, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use crate::calibration::Calibration;
use crate::captioner::matching::{ClassMatcher, NO_MATCHER, StoredVectors, prompt};
use crate::checkpoints::{open_language_model, read_bytes};

/// The models inside this library, the default first. Their card lies beside them.
const BUILT_IN: [(&str, &[u8]); 2] = [
    ("general", include_bytes!("../model/general.safetensors")),
    ("mini", include_bytes!("../model/mini.safetensors")),
];

/// The tensor of an exported checkpoint that has its matcher's vector of each class.
const NAME_VECTORS: &str = "matcher.name_vectors";

/// Where a trained model is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ModelSource {
    /// The `general` model, inside this library.
    BuiltIn,
    /// An output folder, its run folder, or a checkpoint. If nothing is there, `general` and `mini` are built in.
    Path(PathBuf),
}

pub(crate) struct Trained {
    /// Names it in messages.
    pub(crate) path: PathBuf,
    pub(crate) model: Model,
    /// The one that was chosen on val, if any was.
    pub(crate) threshold: Option<f64>,
    /// The settings that it was exported with, as overrides.
    pub(crate) overrides: Vec<String>,
    /// The matcher that it was exported with, and what that made of its classes.
    pub(crate) matcher: Option<String>,
    pub(crate) name_vectors: StoredVectors,
}

/// The notes of an exported checkpoint.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct ExportNotes {
    threshold: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matcher: Option<String>,
}

impl Trained {
    /// `open` is given the name of the language model that it adapts, if any.
    pub(crate) fn open(source: &ModelSource, open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let run = match source {
            ModelSource::BuiltIn => return Self::built_in(BUILT_IN[0], open),
            ModelSource::Path(run) => run,
        };
        let in_out = run.join(Layout::CHECKPOINT);
        let places = [run.clone(), run.join(in_out.file_name().unwrap_or_default()), in_out];
        let Some(path) = places.into_iter().find(|path| path.is_file()) else {
            let remedy = "train one with `make`, or name another, or a built-in one: `general` or `mini`";
            let named = BUILT_IN.into_iter().find(|(name, _)| run.as_os_str() == *name);
            return Self::built_in(
                named.ok_or_else(|| Error::input(run, "there is no checkpoint here", remedy))?,
                open,
            );
        };
        let trained = Self::from_bytes(path.clone(), &read_bytes(&path)?, open)?;
        let threshold = match trained.threshold {
            Some(own) => Some(own),
            None => Calibration::threshold_beside(&path)?,
        };
        Ok(Self { threshold, ..trained })
    }

    fn built_in((name, bytes): (&str, &[u8]), open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        Self::from_bytes(format!("the built-in model `{name}`").into(), bytes, open)
    }

    fn from_bytes(path: PathBuf, bytes: &[u8], open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let Checkpoint { model, notes, training_tensors, .. } = Checkpoint::from_bytes(&path, bytes, open)?;
        let ExportNotes { threshold, overrides, matcher } = serde_json::from_value(notes).unwrap_or_default();
        let vectors = training_tensors.get(NAME_VECTORS).into_iter().flat_map(Array::rows).map(<[f32]>::to_vec);
        let name_vectors = model.spec().classes().rows().iter().map(prompt).zip(vectors).collect();
        Ok(Self { path, model, threshold, overrides, matcher, name_vectors })
    }
}

/// What an exported model carries for a captioner, beside what its source has. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Of `decode.*` and `reason.*`, such as `"decode.samples=64"`.
    pub overrides: Vec<String>,
    /// A SigLIP model, as a folder or a name on the hub, or `"none"`.
    pub matcher: Option<String>,
}

/// Writes the model of `source` to `path`, in half precision and with its threshold inside.
pub fn export(source: &ModelSource, path: &Path, options: &ExportOptions) -> Result<()> {
    let overrides = &options.overrides[..];
    let config = Config::overridden(overrides)?;
    if config != (Config { reason: config.reason.clone(), decode: config.decode.clone(), ..Config::defaults()? }) {
        return Err(Error::setting(
            "--set",
            "a model carries only `decode.*` and `reason.*`",
            "leave the other settings out",
        ));
    }
    let trained = Trained::open(source, |name| open_language_model(name, &config.fetch))?;
    let matcher = options.matcher.clone().or(trained.matcher).filter(|model| model != NO_MATCHER);
    let mut checkpoint = Checkpoint::from(trained.model);
    if let Some(model) = &matcher {
        let classes = checkpoint.model.spec().classes();
        let loaded = ClassMatcher::load(model, classes, trained.name_vectors, &config.fetch, &OpenDevice::CPU)?;
        checkpoint.training_tensors.insert(NAME_VECTORS.to_owned(), Array::from_rows(&loaded.name_vectors));
    }
    let overrides = [&trained.overrides, overrides].concat();
    checkpoint.notes = json!(ExportNotes { threshold: trained.threshold, overrides, matcher });
    checkpoint.write(path, Storage::Float16)
}

/// `spec` with the triplets of `path` added to its manual, or in its place.
pub(crate) fn with_manual(spec: &ModelSpec, path: &Path, keeps_its_own: bool) -> Result<ModelSpec> {
    let entries = manual_sheet::read_any(path, Some(spec.classes()))?;
    for relation in spec.unknown_relations(&entries) {
        warn!("triplets with `{relation}` have no effect, since the model was not trained on that relation");
    }
    spec.with_manual(if keeps_its_own { [spec.manual(), &entries].concat() } else { entries })
}

/// The weights of the checkpoint at `path` cannot move into the model that is wanted.
pub(crate) fn misfit(path: &Path, problems: &WeightsError) -> Error {
    Error::input(
        path,
        format!("its weights do not fit this model: {problems}"),
        "use a checkpoint that was trained on the same kind of features",
    )
}

#[cfg(test)]
mod tests {
    use half::f16;
    use mcnoc_compute::OpenDevice;
    use mcnoc_model::Decoder;
    use mcnoc_schemas::Corners;
    use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures};
    use mcnoc_vision::Identity;

    use super::*;

    #[test]
    fn the_built_in_general_model_asks_for_its_language_model() {
        let refuse = |name: &str| Err(Error::setting("generator.model", format!("no {name}"), "none"));
        let error = Trained::open(&ModelSource::BuiltIn, refuse).err().unwrap();
        assert!(error.to_string().contains("no distilbert/distilgpt2"), "{error}");
    }

    #[test]
    fn the_built_in_mini_model_names_an_object_that_its_vocabulary_lacks() {
        let Trained { model, threshold, .. } =
            Trained::open(&ModelSource::Path("mini".into()), |_| unreachable!()).unwrap();
        let spec = model.spec();
        assert!(BUILT_IN.iter().all(|(_, bytes)| bytes.len() <= 25_000_000));
        assert!(Identity::parse(spec.extractor()).is_some());
        assert!(spec.tables().words.iter().all(|word| word.word != "zebra" || word.count == 0));

        let zebra = &spec.class_vectors()[spec.classes().find("zebra").unwrap().0];
        let values = Vec::from_iter(zebra.iter().copied().map(f16::from_f32));
        let image = ImageFeatures {
            width: 100,
            height: 100,
            boxes: vec![Corners([10.0, 10.0, 90.0, 90.0])],
            features: FeatureMatrix { width: values.len(), values: values.clone() },
            scores: vec![0.9],
            labels: vec![Some("zebra".into())],
            logit_shift: vec![-0.8],
            logit_scale: vec![100.0],
            image_feature: Embedding(values),
            ..ImageFeatures::default()
        };
        let config = Config::defaults().unwrap();
        let captions = Decoder::new(&model, &OpenDevice::CPU).caption(
            &[&image],
            &config.reason,
            &config.decode,
            threshold.unwrap() as f32,
        );
        let caption = captions.unwrap().remove(0).0.caption;
        assert!(caption.contains("zebra"), "{caption}");
    }
}
