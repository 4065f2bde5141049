//! A trained model outside its run: where it is, its threshold, and another manual for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_compute::OpenDevice;
use mcnoc_model::{Array, Checkpoint, Model, ModelSpec, Pretrained, Storage, WeightsError};
use mcnoc_runner::RunArgs;
use mcnoc_schemas::{ClassTable, Config, Error, Layout, Result};
use mcnoc_schemas::config::{Threshold, lies_in};
use mcnoc_schemas::fault::require_no_fault;
use mcnoc_schemas::io::{Reads, sha256};
use mcnoc_schemas::table::{ManualEntry, UserObject, manual_sheet};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::{info, warn};

use crate::calibration::{Calibration, StoredThreshold};
use crate::captioner::{CAPTION_SETTINGS, LoadOptions};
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
pub enum ModelSource {
    /// The `general` model, inside this library.
    BuiltIn,
    /// An output folder, its run folder, a checkpoint, or the name of a built-in model: `general` or `mini`.
    Path(PathBuf),
}

pub(crate) struct Trained {
    /// Names it in messages.
    pub(crate) path: PathBuf,
    /// A built-in model's name, or the checkpoint's path.
    pub(crate) name: String,
    pub(crate) sha256: String,
    pub(crate) model: Model,
    pub(crate) extras: Extras,
    /// The calibration beside the checkpoint, if that was chosen for another model.
    stale_calibration: Option<PathBuf>,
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
    fn of(Checkpoint { model, notes, training_tensors, .. }: &Checkpoint) -> serde_json::Result<Self> {
        let ExportNotes { threshold, overrides, matcher, objects, example_encoder, examples } =
            Option::deserialize(notes)?.unwrap_or_default();
        let rows = |name: &str| training_tensors.get(name).into_iter().flat_map(Array::rows).map(<[f32]>::to_vec);
        let vectors = rows(EXAMPLE_APPEARANCES).zip(rows(EXAMPLE_MATCHES).chain(std::iter::repeat(Vec::new())));
        let named = |(name, mut object): (String, UserObject)| {
            object.name = name;
            object
        };
        Ok(Self {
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
        })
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
        require_no_fault()?;
        checkpoint.write(path, Storage::Float16)
    }
}

impl Trained {
    /// The model of `source`, whose own settings are followed by the overrides of `options`.
    pub(crate) fn open_with(source: &ModelSource, options: &LoadOptions) -> Result<Self> {
        let mut trained = Self::open(source, |name| {
            open_language_model(options.language_model.as_deref().unwrap_or(name), &options.fetch)
        })?;
        if options.language_model.is_some() && trained.model.spec().architecture().language_model().is_none() {
            let problem = format!("it has no effect, since `{}` has no language model", trained.name);
            return Err(Error::setting("generator.model", problem, "leave it out"));
        }
        trained.add_overrides(&options.overrides).map(|()| trained)
    }

    /// Fails if the model is then left with a threshold that was chosen for another.
    fn add_overrides(&mut self, overrides: &[String]) -> Result<()> {
        Config::require_within(overrides, CAPTION_SETTINGS, "LoadOptions::overrides")?;
        self.extras.overrides.extend_from_slice(overrides);
        match (&self.stale_calibration, Config::overridden(&self.extras.overrides)?.decode.threshold) {
            (Some(path), Threshold::Chosen(_)) => Err(Error::input(
                path,
                "its threshold was chosen for another model than the checkpoint beside it",
                "run `make evaluate`, which chooses one for this model, or set decode.threshold",
            )),
            _ => Ok(()),
        }
    }

    /// `open` is given the name of the language model that it adapts, if any.
    pub(crate) fn open(source: &ModelSource, open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let run = match source {
            ModelSource::BuiltIn => {
                return Self::built_in(BUILT_IN[0], open).map_err(|mut error| {
                    if let Error::Setting { remedy, .. } = &mut error {
                        *remedy += ", or choose the weaker model that needs no language model, with `--run mini`";
                    }
                    error
                });
            }
            ModelSource::Path(run) => run,
        };
        let in_out = run.join(Layout::CHECKPOINT);
        let places = [run.clone(), run.join(in_out.file_name().unwrap_or_default()), in_out];
        let built_in = BUILT_IN.into_iter().find(|(name, _)| run.as_os_str() == *name);
        let path = match (places.into_iter().find(|path| path.is_file()), built_in) {
            (Some(path), None) => path,
            (None, Some(built_in)) => return Self::built_in(built_in, open),
            (None, None) => {
                let remedy = "train one with `make`, or name another, or a built-in one: `general` or `mini`";
                return Err(Error::input(run, "there is no checkpoint here", remedy));
            }
            (Some(path), Some((name, _))) => {
                let problem = format!("it may mean the built-in model or {}", path.display());
                return Err(Error::input(run, problem, format!("write ./{name} for yours, or rename yours")));
            }
        };
        let mut trained = Self::from_bytes(path.clone(), &read_bytes(&path)?, open)?;
        if trained.extras.threshold.is_none() {
            match Calibration::beside(&path)? {
                StoredThreshold::Absent => {}
                StoredThreshold::Current(threshold) => trained.extras.threshold = Some(threshold),
                StoredThreshold::Stale(calibration) => trained.stale_calibration = Some(calibration),
            }
        }
        trained.extras.overrides.extend(settings_of_its_run(&path)?);
        Ok(trained)
    }

    fn built_in((name, bytes): (&str, &[u8]), open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let trained = Self::from_bytes(format!("the built-in model `{name}`").into(), bytes, open)?;
        Ok(Self { name: name.to_owned(), ..trained })
    }

    fn from_bytes(path: PathBuf, bytes: &[u8], open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let checkpoint = Checkpoint::from_bytes(&path, bytes, open)?;
        let extras = Extras::of(&checkpoint).map_err(|cause| {
            Error::input(&path, format!("its threshold and settings cannot be read ({cause})"), "export it again")
        })?;
        let name = path.display().to_string();
        Ok(Self { path, name, sha256: sha256(bytes), extras, model: checkpoint.model, stale_calibration: None })
    }
}

/// If `checkpoint` is a run's own, the ways in which that run decodes otherwise than by default, as overrides. A
/// captioner looks for every unseen class, so the run's `reason.objects` is left out.
fn settings_of_its_run(checkpoint: &Path) -> Result<Vec<String>> {
    let absolute = std::path::absolute(checkpoint).unwrap_or_default();
    let out = absolute.ancestors().nth(2).filter(|_| absolute.ends_with(Layout::CHECKPOINT));
    let Some(out) =
        out.filter(|out| out.join(Layout::RECORDED_SETTINGS).exists() || out.join(Layout::MANIFESTS).exists())
    else {
        return Ok(Vec::new());
    };
    let settings = RunArgs { out: Some(out.to_owned()), ..RunArgs::default() }.resolve()?.config.values();
    let defaults = Config::defaults()?.values();
    let changed = settings.into_iter().filter(|setting| !defaults.contains(setting));
    let carried = changed.filter(|(key, _)| lies_in(key, CAPTION_SETTINGS) && key != "reason.objects");
    Ok(carried.map(|(key, value)| format!("{key}={value}")).collect())
}

/// What an exported model carries for a captioner, beside what its source has. Start from the default.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// Of `decode.*` and `reason.*`, such as `"decode.samples=64"`.
    pub overrides: Vec<String>,
    /// A SigLIP model, as a folder or a name on the hub, or `"none"`.
    pub matcher: Option<String>,
}

/// Writes the model of `source` to `path`, in half precision and with its threshold inside.
pub fn export(source: &ModelSource, path: &Path, options: &ExportOptions) -> Result<()> {
    Config::require_within(&options.overrides, CAPTION_SETTINGS, "export")?;
    let config = Config::overridden(&options.overrides)?;
    let reads = Reads::watch();
    let mut trained = Trained::open(source, |name| open_language_model(name, &config.fetch))?;
    trained.add_overrides(&options.overrides)?;
    let Trained { model, mut extras, .. } = trained;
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
    reads.refuse_to_replace(path)?;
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
