//! A trained model outside its run: where it is, its threshold, and another manual for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_compute::OpenDevice;
use mcnoc_model::{Array, Checkpoint, Model, ModelSpec, Pretrained, Storage, WeightsError};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{ManualEntry, UserObject, manual_sheet};
use mcnoc_schemas::{ClassTable, Config, Error, Layout, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::{info, warn};

use crate::calibration::Calibration;
use crate::captioner::LoadOptions;
use crate::captioner::examples::PhotoVectors;
use crate::captioner::matching::{ClassMatcher, NO_MATCHER, StoredVectors, prompt};
use crate::checkpoints::{open_language_model, read_bytes};

/// The models inside this library, the default first. Their card lies beside them.
const BUILT_IN: [(&str, &[u8]); 2] = [
    ("general", include_bytes!("../model/general.safetensors")),
    ("mini", include_bytes!("../model/mini.safetensors")),
];

/// The tensor of an exported checkpoint that has its matcher's vector of each class.
const NAME_VECTORS: &str = "matcher.name_vectors";
/// Those that have a row for each example photo, from DINOv2 and from the matcher.
const EXAMPLE_APPEARANCES: &str = "examples.appearances";
const EXAMPLE_MATCHES: &str = "examples.matcher_vectors";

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
    pub(crate) extras: Extras,
}

/// What an exported checkpoint has beside its model.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    /// The one that was chosen on val, if any was.
    pub(crate) threshold: Option<f64>,
    /// The settings that it was exported with, as overrides.
    pub(crate) overrides: Vec<String>,
    /// The matcher that it was exported with, and what that made of its classes.
    pub(crate) matcher: Option<String>,
    pub(crate) name_vectors: StoredVectors,
    /// Those that it was fine-tuned for, without their photos and triplets.
    pub(crate) objects: Vec<UserObject>,
    pub(crate) example_encoder: Option<String>,
    /// Each with its object's name.
    pub(crate) examples: Vec<(String, PhotoVectors)>,
}

/// Those of [`Extras`] that are no tensors.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct ExportNotes {
    threshold: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matcher: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    objects: BTreeMap<String, UserObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    example_encoder: Option<String>,
    /// The object of each example photo.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<String>,
}

impl Extras {
    fn of(Checkpoint { model, notes, training_tensors, .. }: &Checkpoint) -> Self {
        let ExportNotes { threshold, overrides, matcher, objects, example_encoder, examples } =
            ExportNotes::deserialize(notes).unwrap_or_default();
        let rows = |name: &str| training_tensors.get(name).into_iter().flat_map(Array::rows).map(<[f32]>::to_vec);
        let vectors = rows(EXAMPLE_APPEARANCES).zip(rows(EXAMPLE_MATCHES).chain(std::iter::repeat(Vec::new())));
        let named = |(name, mut object): (String, UserObject)| {
            object.name = name;
            object
        };
        Self {
            threshold,
            overrides,
            matcher,
            name_vectors: model.spec().classes().rows().iter().map(prompt).zip(rows(NAME_VECTORS)).collect(),
            objects: objects.into_iter().map(named).collect(),
            example_encoder,
            examples: examples
                .into_iter()
                .zip(vectors.map(|(appearance, matched)| PhotoVectors { appearance, matched }))
                .collect(),
        }
    }

    /// With `matcher`, which has a vector of each of `classes`, in place of its own.
    pub(crate) fn with_matcher(self, matcher: Option<&ClassMatcher>, classes: &ClassTable) -> Self {
        let vectors = matcher.into_iter().flat_map(|matcher| matcher.name_vectors.iter().cloned());
        let name_vectors = classes.rows().iter().map(prompt).zip(vectors).collect();
        Self { matcher: matcher.map(|matcher| matcher.name.clone()), name_vectors, ..self }
    }

    /// Writes them with `model`, in half precision.
    pub(crate) fn write(self, model: Model, path: &Path) -> Result<()> {
        let Self { threshold, overrides, matcher, name_vectors, objects, example_encoder, examples } = self;
        let mut checkpoint = Checkpoint::from(model);
        let names = checkpoint.model.spec().classes().rows().iter().map(prompt);
        let (examples, vectors): (Vec<String>, Vec<PhotoVectors>) = examples.into_iter().unzip();
        for (name, rows) in [
            (NAME_VECTORS, Vec::from_iter(names.map(|prompt| name_vectors.get(&prompt).cloned().unwrap_or_default()))),
            (EXAMPLE_APPEARANCES, vectors.iter().map(|own| own.appearance.clone()).collect()),
            (EXAMPLE_MATCHES, vectors.iter().map(|own| own.matched.clone()).collect()),
        ] {
            if !rows.is_empty() && rows.iter().all(|row| !row.is_empty()) {
                checkpoint.training_tensors.insert(name.to_owned(), Array::from_rows(&rows));
            }
        }
        let objects = objects.into_iter().map(|object| (object.name.clone(), object)).collect();
        checkpoint.notes = json!(ExportNotes { threshold, overrides, matcher, objects, example_encoder, examples });
        checkpoint.write(path, Storage::Float16)
    }
}

impl Trained {
    pub(crate) fn open_with(source: &ModelSource, options: &LoadOptions) -> Result<Self> {
        Self::open(source, |name| {
            open_language_model(options.language_model.as_deref().unwrap_or(name), &options.fetch)
        })
    }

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
        let mut trained = Self::from_bytes(path.clone(), &read_bytes(&path)?, open)?;
        if trained.extras.threshold.is_none() {
            trained.extras.threshold = Calibration::threshold_beside(&path)?;
        }
        Ok(trained)
    }

    fn built_in((name, bytes): (&str, &[u8]), open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        Self::from_bytes(format!("the built-in model `{name}`").into(), bytes, open)
    }

    fn from_bytes(path: PathBuf, bytes: &[u8], open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let checkpoint = Checkpoint::from_bytes(&path, bytes, open)?;
        Ok(Self { path, extras: Extras::of(&checkpoint), model: checkpoint.model })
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
    let Trained { model, mut extras, path: checkpoint } =
        Trained::open(source, |name| open_language_model(name, &config.fetch))?;
    output::refuse_to_replace(path, [checkpoint])?;
    let classes = model.spec().classes();
    let load = |name: &String| {
        ClassMatcher::load(name, classes, &[], extras.name_vectors.clone(), &config.fetch, &OpenDevice::CPU)
    };
    let matcher = options
        .matcher
        .as_ref()
        .or(extras.matcher.as_ref())
        .filter(|&name| name != NO_MATCHER)
        .map(load)
        .transpose()?;
    if matcher.as_ref().is_none_or(|matcher| !matcher.is_the_models_own) {
        extras.examples.iter_mut().for_each(|(_, vectors)| vectors.matched.clear());
    }
    extras.overrides.extend_from_slice(overrides);
    extras.with_matcher(matcher.as_ref(), classes).write(model, path)
}

/// `spec` with the triplets of `path` in place of its manual.
pub(crate) fn with_manual(spec: &ModelSpec, path: &Path) -> Result<ModelSpec> {
    let entries = manual_sheet::read_any(path, Some(spec.classes()))?;
    tell_of_stand_ins(spec, &entries);
    spec.with_manual(entries)
}

/// Says what becomes of the relations among `entries` that `spec` was not trained on.
pub(crate) fn tell_of_stand_ins(spec: &ModelSpec, entries: &[ManualEntry]) {
    let mut acting = Vec::new();
    for (relation, stand_in) in spec.stand_in_relations(entries) {
        match stand_in {
            Some(stand_in) => acting.push(format!("`{relation}` as `{stand_in}`")),
            None => {
                warn!("triplets with `{relation}` have no effect, since the model was trained on no relation like it")
            }
        }
    }
    if !acting.is_empty() {
        info!("a relation that the model was not trained on acts as its nearest: {}", acting.join(", "));
    }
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
        let Trained { model, extras: Extras { threshold, .. }, .. } =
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
