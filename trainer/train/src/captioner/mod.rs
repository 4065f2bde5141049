//! From photos to captions.

mod caption;
pub(crate) mod matching;
mod options;

use std::path::Path;

use mcnoc_compute::{DeviceError, OpenDevice};
use mcnoc_model::{Decoder, ImageError, ModelSpec, PhotoMatch};
use mcnoc_schemas::config::{FeatureSettings, Threshold};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassTable, Config, Error, ImageId};
use mcnoc_vision::{Identity, ModelFiles, NameEncoder, Names, Photo, RegionExtractor};
use tracing::warn;

pub use caption::{Belief, PhotoCaption, Region};
use matching::{ClassMatcher, NO_MATCHER, StoredVectors};
pub use options::{CaptionOptions, LoadOptions};

use crate::checkpoints::open_language_model;
use crate::trained::{self, ModelSource, Trained};

/// For a checkpoint that has no calibration.
const DEFAULT_THRESHOLD: f64 = 0.2;
/// Two vectors of one name from one text tower have at least this cosine.
const SAME_VECTOR: f32 = 0.99;

/// Why a [`Captioner`] could not be loaded, or could not caption.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CaptionError {
    /// A file or a setting.
    #[error(transparent)]
    Input(#[from] Error),
    /// The GPU that was asked for.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// An image's features.
    #[error("{0}\n  remedy: use the extractor that the model was trained with")]
    Image(ImageError),
}

/// A model, its region extractor and any matcher, on a device. One captioner serves many threads.
pub struct Captioner {
    extractor: RegionExtractor,
    decoder: Decoder,
    matcher: Option<ClassMatcher>,
    /// The one that was chosen on val, if any was.
    threshold: Option<f64>,
    /// The settings that suit the model, as text and as values.
    overrides: Vec<String>,
    defaults: CaptionOptions,
}

impl Captioner {
    /// Loads the model and the extractor that it was trained with. That, any language model and any matcher are
    /// downloaded if the hub's cache lacks them.
    pub fn load(source: &ModelSource, options: &LoadOptions) -> Result<Self, CaptionError> {
        let device = options.device.open()?;
        let open = |name: &str| open_language_model(options.language_model.as_deref().unwrap_or(name), &options.fetch);
        let Trained { path, model, threshold, overrides, matcher, name_vectors } = Trained::open(source, open)?;
        let suited = if model.spec().architecture().language_model().is_some() { "preset=language-model" } else { "" };
        let method = serde_json::json!(model.spec().usual_method());
        let overrides = [vec![format!("reason.objects=unseen {suited} decode.method={method}")], overrides].concat();
        let defaults = CaptionOptions::of(Config::overridden(&overrides)?);
        let (files, settings) = extractor_of(model.spec(), &path, options)?;
        let encoder = NameEncoder::load(&files, &device)?;
        let has_own_vectors = has_vectors_of(model.spec(), &encoder);

        let mut spec = ModelSpec::clone(model.spec());
        for name in &options.objects {
            spec = with_object(&spec, &ClassTable::normalise(name), &encoder, has_own_vectors)?;
        }
        if let Some(manual) = &options.manual {
            spec = trained::with_manual(&spec, manual, !options.only_manual)?;
        }
        let names = Vec::from_iter(spec.classes().rows().iter().map(|class| class.name.clone()));
        let vectors = if has_own_vectors { spec.class_vectors().to_vec() } else { encoder.vectors(&names) };
        drop(encoder);

        let model = model.transferred(spec, 0).map_err(|problems| trained::misfit(&path, &problems))?;
        let decoder = Decoder::new(&model, &device);
        drop(model);
        let matcher = matcher_of(decoder.spec(), matcher, name_vectors, options, &device)?;
        Ok(Self {
            extractor: RegionExtractor::load(&files, &settings, Names { names, vectors }, &device)?,
            decoder,
            matcher,
            threshold,
            overrides,
            defaults,
        })
    }

    /// The options that suit its model. Any class that the template cannot name may be put in.
    pub fn options(&self) -> CaptionOptions {
        self.defaults.clone()
    }

    /// Those, with `overrides` such as `"decode.threshold=0.3"`.
    pub fn options_with(&self, overrides: &[String]) -> Result<CaptionOptions, CaptionError> {
        Ok(CaptionOptions::of(Config::overridden(&[&self.overrides[..], overrides].concat())?))
    }

    /// A caption for each photo, whose `image_id` is its index. No caption depends on the other photos.
    pub fn caption(&self, photos: &[Photo], options: &CaptionOptions) -> Result<Vec<PhotoCaption>, CaptionError> {
        options.validate()?;
        let images = Vec::from_iter((0..).zip(photos).map(|(index, photo)| self.regions(ImageId(index), photo)));
        let views =
            Vec::from_iter(self.matcher.iter().flat_map(|matcher| photos.iter().map(|photo| matcher.view(photo))));
        self.decode(&images, &Vec::from_iter(views.iter().map(|view| view as &dyn PhotoMatch)), options)
    }

    /// A photo's region features, which can be kept and captioned in several ways.
    pub fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.extractor.regions(image_id, photo)
    }

    /// Captions those, or a feature table's rows. A matcher needs the photos, so it takes no part.
    pub fn caption_regions(
        &self,
        images: &[ImageFeatures],
        options: &CaptionOptions,
    ) -> Result<Vec<PhotoCaption>, CaptionError> {
        options.validate()?;
        self.decode(images, &[], options)
    }

    fn decode(
        &self,
        images: &[ImageFeatures],
        matches: &[&dyn PhotoMatch],
        CaptionOptions { reason, decode }: &CaptionOptions,
    ) -> Result<Vec<PhotoCaption>, CaptionError> {
        self.decoder.spec().check_method(decode.method)?;
        let threshold = match decode.threshold {
            Threshold::Fixed(threshold) => threshold,
            Threshold::Chosen(_) => self.threshold.unwrap_or(DEFAULT_THRESHOLD),
        } as f32;
        let mut match_batches = matches.chunks(decode.batch_images);
        let mut captions = Vec::new();
        for batch in images.chunks(decode.batch_images) {
            let matches = match_batches.next().unwrap_or_default();
            let decoded = self.decoder.caption_matched(&Vec::from_iter(batch), matches, reason, decode, threshold);
            for (image, (captioned, reasoned)) in batch.iter().zip(decoded.map_err(CaptionError::Image)?) {
                captions.push(PhotoCaption::new(captioned, &reasoned, image, self.decoder.spec().classes(), threshold));
            }
        }
        Ok(captions)
    }
}

/// The matcher that `options` name, or else the model's `own`. Captions are worse without that one, but still captions.
fn matcher_of(
    spec: &ModelSpec,
    own: Option<String>,
    stored: StoredVectors,
    options: &LoadOptions,
    device: &OpenDevice,
) -> Result<Option<ClassMatcher>, Error> {
    let Some(model) = options.matcher.clone().or(own).filter(|model| model != NO_MATCHER) else { return Ok(None) };
    match ClassMatcher::load(&model, spec.classes(), stored, &options.fetch, device) {
        Err(Error::Setting { problem, remedy, .. }) if options.matcher.is_none() => {
            warn!("{problem}, so objects will be misnamed more often\n  remedy: {remedy}, or give `--matcher none`");
            Ok(None)
        }
        loaded => loaded.map(Some),
    }
}

/// The files and the settings that give features like those that `spec` was trained on.
fn extractor_of(
    spec: &ModelSpec,
    checkpoint: &Path,
    options: &LoadOptions,
) -> Result<(ModelFiles, FeatureSettings), Error> {
    let identity = Identity::parse(spec.extractor()).ok_or_else(|| {
        let problem = format!("it was trained on features from {}, which mcnoc cannot extract", spec.extractor());
        Error::input(checkpoint, problem, "use a model that was trained on OWL-ViT features, as `mini` is")
    })?;
    let settings = identity.settings(&Config::defaults()?.features);
    let model = options.extractor.as_ref().unwrap_or(&settings.model);
    let files = ModelFiles::in_folder(&mcnoc_download::model_folder(model, "features.model", &options.fetch)?, model)?;
    if !identity.is_of(&files)? {
        let problem = format!("the checkpoint was trained on features from {identity}");
        return Err(Error::setting("features.model", problem, "name a copy of that model"));
    }
    Ok((files, settings))
}

/// Whether the model's class vectors came from `encoder`, and not from another source such as GloVe.
fn has_vectors_of(spec: &ModelSpec, encoder: &NameEncoder) -> bool {
    let probe = encoder.vectors(&[spec.classes().rows()[0].name.clone()]).remove(0);
    let stored = &spec.class_vectors()[0];
    stored.len() == probe.len() && stored.iter().zip(&probe).map(|(a, b)| a * b).sum::<f32>() > SAME_VECTOR
}

fn with_object(spec: &ModelSpec, name: &str, encoder: &NameEncoder, has_own_vectors: bool) -> Result<ModelSpec, Error> {
    if !name.contains(char::is_alphanumeric) {
        return Err(Error::setting("--object", "the name is empty", "give a noun, such as \"robot vacuum\""));
    }
    if !has_own_vectors && spec.classes().find(name).is_none() {
        let problem = format!("`{name}` is new, and the model's class vectors are not the text tower's");
        return Err(Error::setting("--object", problem, "train without the source `word_vectors`"));
    }
    spec.with_object(name, || encoder.vectors(&[name.to_owned()]).remove(0))
}
