//! A trained model outside its run: where it is, and the threshold and settings that go with it.

use std::path::{Path, PathBuf};

use mcnoc_model::{Checkpoint, Model};
use mcnoc_nets::Pretrained;
use mcnoc_runner::RunArgs;
use mcnoc_schemas::config::{Threshold, lies_in};
use mcnoc_schemas::io::sha256;
use mcnoc_schemas::{Config, Error, Layout, Result};

use crate::calibration::{Calibration, StoredThreshold};
use crate::checkpoints::{open_language_model, read_bytes};
use crate::extras::Extras;
use crate::options::{CAPTION_SETTINGS, CaptionOptions, LoadOptions};

/// The models inside this library, the default first. Their card lies beside them.
const BUILT_IN: [(&str, &[u8]); 2] = [
    ("general", include_bytes!("../model/general.safetensors")),
    ("mini", include_bytes!("../model/mini.safetensors")),
];

/// The checkpoint of the built-in model that is called `name`, if one is. It fails if a file has that name too.
pub fn built_in_checkpoint(name: &Path) -> Result<Option<&'static [u8]>> {
    match built_in_named(name) {
        Some((built_in, _)) if name.is_file() => Err(ambiguous(built_in, name)),
        found => Ok(found.map(|(_, bytes)| bytes)),
    }
}

fn built_in_named(name: &Path) -> Option<(&'static str, &'static [u8])> {
    BUILT_IN.into_iter().find(|(built_in, _)| name.as_os_str() == *built_in)
}

fn ambiguous(name: &str, file: &Path) -> Error {
    let problem = format!("it may mean the built-in model or {}", file.display());
    Error::input(Path::new(name), problem, format!("write ./{name} for yours, or rename yours"))
}

/// Where a trained model is.
#[derive(Clone, Debug)]
pub enum ModelSource {
    /// The `general` model, inside this library.
    BuiltIn,
    /// An output folder, its run folder, a checkpoint, or the name of a built-in model: `general` or `mini`.
    Path(PathBuf),
}

/// A model as its file has it, before any of the user's objects.
pub struct Trained {
    /// Names it in messages.
    pub path: PathBuf,
    /// A built-in model's name, or the checkpoint's path.
    pub(crate) name: String,
    pub(crate) sha256: String,
    /// The model.
    pub model: Model,
    /// What it was exported with.
    pub extras: Extras,
    /// The calibration beside the checkpoint, if that was chosen for another model.
    stale_calibration: Option<PathBuf>,
}

impl Trained {
    /// The model of `source`, whose own settings are followed by the overrides of `options`.
    pub fn open_with(source: &ModelSource, options: &LoadOptions) -> Result<Self> {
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
    pub(crate) fn add_overrides(&mut self, overrides: &[String]) -> Result<()> {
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
        let path = match (places.into_iter().find(|path| path.is_file()), built_in_named(run)) {
            (Some(path), None) => path,
            (None, Some(built_in)) => return Self::built_in(built_in, open),
            (None, None) => {
                let remedy = "train one with `make`, or name another, or a built-in one: `general` or `mini`";
                return Err(Error::input(run, "there is no checkpoint here", remedy));
            }
            (Some(path), Some((name, _))) => return Err(ambiguous(name, &path)),
        };
        let mut trained = Self::from_bytes(path.clone(), &read_bytes(&path)?, open)?;
        if trained.extras.threshold.is_none() {
            match Calibration::beside(&path)? {
                StoredThreshold::Absent => {}
                StoredThreshold::Current(threshold) => trained.extras.threshold = Some(threshold),
                StoredThreshold::Stale(calibration) => trained.stale_calibration = Some(calibration),
            }
        }
        trained.extras.overrides.extend(settings_of_its_run(&path, trained.suited_preset())?);
        Ok(trained)
    }

    /// The settings that it captions with, as overrides of the defaults.
    pub(crate) fn overrides(&self) -> Vec<String> {
        let method = serde_json::json!(self.model.spec().usual_method());
        let suited = format!("reason.objects=unseen {} decode.method={method}", self.suited_preset());
        [&[suited], &self.extras.overrides[..]].concat()
    }

    /// The settings that it captions with, and among them any threshold that was chosen for it.
    pub fn options(&self) -> Result<CaptionOptions> {
        let mut options = CaptionOptions::of(Config::overridden(&self.overrides())?);
        if let (Threshold::Chosen(_), Some(chosen)) = (options.decode.threshold, self.extras.threshold) {
            options.decode.threshold = Threshold::Fixed(chosen);
        }
        Ok(options)
    }

    /// The override whose ways of decoding suit its generator.
    pub(crate) fn suited_preset(&self) -> &'static str {
        match self.model.spec().pretrained() {
            None => "",
            Some(Pretrained::Gpt2(_)) => "preset=language-model",
            Some(Pretrained::SmolVlm(_)) => "preset=vision-language",
        }
    }

    fn built_in((name, bytes): (&str, &[u8]), open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let trained = Self::from_bytes(format!("the built-in model `{name}`").into(), bytes, open)?;
        Ok(Self { name: name.to_owned(), ..trained })
    }

    fn from_bytes(path: PathBuf, bytes: &[u8], open: impl FnOnce(&str) -> Result<Pretrained>) -> Result<Self> {
        let checkpoint = Checkpoint::from_bytes(&path, bytes, open)?;
        let extras = Extras::of(&checkpoint, &path)?;
        let name = path.display().to_string();
        Ok(Self { path, name, sha256: sha256(bytes), extras, model: checkpoint.model, stale_calibration: None })
    }
}

/// If `checkpoint` is a run's own, the ways in which that run decodes otherwise than by default or by `suited_preset`, as
/// overrides. A captioner looks for every unseen class, so the run's `reason.objects` is left out.
fn settings_of_its_run(checkpoint: &Path, suited_preset: &str) -> Result<Vec<String>> {
    let absolute = std::path::absolute(checkpoint).unwrap_or_default();
    let out = absolute.ancestors().nth(2).filter(|_| absolute.ends_with(Layout::CHECKPOINT));
    let Some(out) =
        out.filter(|out| out.join(Layout::RECORDED_SETTINGS).exists() || out.join(Layout::MANIFESTS).exists())
    else {
        return Ok(Vec::new());
    };
    let settings = RunArgs { out: Some(out.to_owned()), ..RunArgs::default() }.resolve()?.config.values();
    let defaults = Config::defaults()?.values();
    let suited = Config::overridden(&[suited_preset.to_owned()])?.values();
    let changed = settings.into_iter().filter(|setting| !defaults.contains(setting) || !suited.contains(setting));
    let carried = changed.filter(|(key, _)| lies_in(key, CAPTION_SETTINGS) && key != "reason.objects");
    Ok(carried.map(|(key, value)| format!("{key}={value}")).collect())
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
        assert!(error.to_string().contains("no HuggingFaceTB/SmolVLM-256M-Instruct"), "{error}");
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
        let caption = captions.unwrap().remove(0).captioned.caption;
        assert!(caption.contains("zebra"), "{caption}");
    }
}
