//! From photos to captions.

use std::collections::HashMap;
use std::path::Path;

use mcnoc_compute::{DeviceError, OpenDevice};
use mcnoc_model::tuning::DEFAULT_THRESHOLD;
use mcnoc_model::{Decoder, ImageError, Model, ModelSpec, Scene};
use mcnoc_nets::Pretrained;
use mcnoc_nets::owlvit::OwlVitFiles;
use mcnoc_nets::smolvlm::PhotoEncoder;
use mcnoc_schemas::config::{FeatureSettings, Threshold};
use mcnoc_schemas::fault::require_no_fault;
use mcnoc_schemas::table::{ImageFeatures, UserObject};
use mcnoc_schemas::{ClassTable, Config, Error, ImageId};
use mcnoc_vision::{Extractor, Identity, Photo, RegionExtractor};

use crate::added_objects::Teacher;
use crate::caption::{ModelIdentity, PhotoCaption};
use crate::checkpoints::{misfit, require_photo_tokens};
use crate::examples::PhotoVectors;
use crate::extras::Extras;
use crate::options::{CAPTION_SETTINGS, CaptionOptions, LoadOptions};
use crate::own_triplets;
use crate::photo_scorer::PhotoScorer;
use crate::spelling::Spellings;
use crate::trained::{ModelSource, Trained};

/// Why a [`Captioner`] could not be loaded, or could not caption.
#[derive(Debug, thiserror::Error)]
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
    pub(crate) extractor: Extractor,
    pub(crate) decoder: Decoder,
    pub(crate) scorer: PhotoScorer,
    /// The objects of the model and of the options.
    pub(crate) added_objects: Vec<UserObject>,
    spellings: Spellings,
    identity: ModelIdentity,
    /// The only objects that it looks for, and the user's triplets that it may say.
    requests: (Vec<String>, Vec<[String; 3]>),
    /// The one that was chosen on val, if any was.
    threshold: Option<f64>,
    /// The settings that suit the model, as text and as values.
    overrides: Vec<String>,
    defaults: CaptionOptions,
}

impl Captioner {
    /// Loads the model and the extractor that it was trained with. That, any language model, any matcher and for
    /// example photos DINOv2 are downloaded if the hub's cache lacks them.
    pub fn load(source: &ModelSource, options: &LoadOptions) -> Result<Self, CaptionError> {
        let device = options.device.open()?;
        Ok(Self::load_with_model(&Trained::open_with(source, options)?, options, &device)?.0)
    }

    /// A captioner of `trained`, and its model with the user's objects and triplets.
    pub fn load_with_model(
        trained: &Trained,
        options: &LoadOptions,
        device: &OpenDevice,
    ) -> Result<(Self, Model), Error> {
        let Trained { path, model, extras, .. } = trained;
        let smolvlm = match model.spec().pretrained() {
            Some(Pretrained::SmolVlm(smolvlm)) => Some(smolvlm),
            Some(Pretrained::Gpt2(_)) | None => None,
        };
        require_photo_tokens(model.spec(), model.spec().extractor(), path)?;
        let overrides = trained.overrides();
        let defaults = CaptionOptions::of(Config::overridden(&overrides)?);
        let device = &device.with_precision("decode.precision", defaults.decode.precision)?;
        let added_objects = merged(&extras.objects, &options.added_objects)?;

        let (files, settings) = extractor_of(model.spec(), path, options)?;
        let teacher = Teacher::new(model.spec(), &files, device)?;
        let (spec, statements) = teacher.taught(model.spec(), &added_objects, options)?;
        let names = teacher.names(&spec, model.spec());
        drop(teacher);

        let model = model.adapted(spec).map_err(|problems| misfit(path, &problems))?;
        let asked = Vec::from_iter(options.objects.iter().map(|name| UserObject::named(name)));
        let scorer = PhotoScorer::load(model.spec(), &added_objects, extras, options, device)?;
        let mut decoder = Decoder::new(&model, device);
        let photo_encoder = smolvlm.map(|smolvlm| PhotoEncoder::load(smolvlm, device)).transpose()?;
        if let Some(sight) = smolvlm.zip(photo_encoder.as_ref()).filter(|_| !statements.is_empty()) {
            decoder = decoder.with_proposals(own_triplets::proposals(&statements, model.spec(), sight, device)?);
        }
        let captioner = Self {
            decoder,
            identity: ModelIdentity {
                model: trained.name.clone(),
                model_sha256: trained.sha256.clone(),
                matcher: scorer.matcher.as_ref().map(|matcher| matcher.name.clone()),
            },
            extractor: Extractor {
                detector: RegionExtractor::load(&files, &settings, names, device)?,
                photo_encoder,
                matcher: scorer.matcher.as_ref().map(|matcher| matcher.siglip.clone()),
            },
            scorer,
            requests: (options.objects.clone(), statements),
            spellings: Spellings::of(added_objects.iter().chain(&asked)),
            added_objects,
            threshold: extras.threshold,
            overrides,
            defaults,
        };
        Ok((captioner, model))
    }

    /// Its model, on its device.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// All that it knows beside its weights, laid over what its model was `stored` with.
    pub fn extras(&self, stored: Extras) -> Extras {
        let classes = self.decoder.spec().classes();
        let bare = |object: &UserObject| {
            let mut object = object.clone();
            object.photos.clear();
            object.boxes.clear();
            object
        };
        let examples = self.scorer.examples.iter();
        Extras {
            objects: self.added_objects.iter().map(bare).collect(),
            example_encoder: self.scorer.encoder.as_ref().map(|(name, _)| name.clone()),
            examples: examples.map(|example| (classes[example.class].name.clone(), example.vectors.clone())).collect(),
            ..stored.with_matcher(self.scorer.matcher.as_ref(), classes)
        }
    }

    /// The name of a built-in model, or the path of a checkpoint.
    pub(crate) fn model_name(&self) -> &str {
        &self.identity.model
    }

    /// As text, all that decides its captions under `options`, but for the device.
    pub(crate) fn setup(&self, CaptionOptions { reason, decode }: &CaptionOptions) -> String {
        let Extras { objects, examples, matcher, .. } = self.extras(Extras::default());
        let objects = Vec::from_iter(objects.iter().map(|object| (&object.name, object)));
        let examples = Vec::from_iter(examples.iter().map(|(name, _)| name));
        let model = (&self.identity.model_sha256, matcher, self.manual(), self.threshold);
        serde_json::json!([model, objects, examples, self.requests, reason, decode]).to_string()
    }

    /// Its model's triplets, with the user's.
    pub fn manual(&self) -> &[mcnoc_schemas::table::ManualEntry] {
        self.decoder.spec().manual()
    }

    /// The options that suit its model. Any class that the template cannot name may be put in.
    pub fn options(&self) -> CaptionOptions {
        self.defaults.clone()
    }

    /// Its [`options`](Self::options), with `overrides` of `decode` and `reason`, such as `"decode.threshold=0.3"`.
    pub fn options_with(&self, overrides: &[String]) -> Result<CaptionOptions, CaptionError> {
        Config::require_within(overrides, CAPTION_SETTINGS, "caption")?;
        Ok(CaptionOptions::of(Config::overridden(&[&self.overrides[..], overrides].concat())?))
    }

    /// A caption for each photo, whose `image_id` is its index. No caption depends on the other photos.
    pub fn caption(&self, photos: &[Photo], options: &CaptionOptions) -> Result<Vec<PhotoCaption>, CaptionError> {
        options.validate()?;
        let images = Vec::from_iter((0..).zip(photos).map(|(index, photo)| self.regions(ImageId(index), photo)));
        let images = Vec::from_iter(&images);
        self.scorer
            .with_scenes_of_photos(&images, photos, options.decode.matcher, |scenes| self.decode(scenes, options))
    }

    /// All that the model takes from a photo, as the `features` stage stores it. It can be kept, and captioned in
    /// several ways.
    pub fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.extractor.features(image_id, photo)
    }

    /// Captions such records, or a feature table's rows. Example photos are compared with the photo itself, so they
    /// take no part, and nor does a matcher whose vector a row lacks.
    pub fn caption_regions(
        &self,
        images: &[ImageFeatures],
        options: &CaptionOptions,
    ) -> Result<Vec<PhotoCaption>, CaptionError> {
        options.validate()?;
        self.scorer.with_scenes_of_photos(&Vec::from_iter(images), &[], options.decode.matcher, |scenes| {
            self.decode(scenes, options)
        })
    }

    /// The regions of the photo at `path`, and all that its examples would be compared with.
    pub(crate) fn look_at(&self, path: &Path) -> Result<(ImageFeatures, PhotoVectors), Error> {
        let photo = Photo::open(path)?;
        let image = self.extractor.detector.regions(ImageId(0), &photo);
        let parts = self.scorer.regions_as_parts(&photo, &image);
        Ok((image, PhotoVectors { parts, ..self.scorer.vectors_of_file(path, None)? }))
    }

    /// The score that a novel object needs, unless it has a threshold of its own.
    pub(crate) fn threshold(&self, options: &CaptionOptions) -> f64 {
        match options.decode.threshold {
            Threshold::Fixed(threshold) => threshold,
            Threshold::Chosen(_) => self.threshold.unwrap_or(DEFAULT_THRESHOLD),
        }
    }

    fn decode(
        &self,
        scenes: &[Scene],
        options @ CaptionOptions { reason, decode }: &CaptionOptions,
    ) -> Result<Vec<PhotoCaption>, CaptionError> {
        self.decoder.spec().check_method(decode.method)?;
        if decode.precision != self.defaults.decode.precision {
            let problem = "the networks have been loaded in another";
            return Err(Error::setting("decode.precision", problem, "set it when the captioner is loaded").into());
        }
        let threshold = self.threshold(options) as f32;
        let mut captions = Vec::new();
        for batch in scenes.chunks(decode.batch_images) {
            let decoded = self.decoder.caption(batch, reason, decode, threshold);
            for (Scene { image, .. }, decoded) in batch.iter().zip(decoded.map_err(CaptionError::Image)?) {
                let matcher =
                    self.identity.matcher.clone().filter(|_| decode.matcher && !image.matcher_vector.is_empty());
                let written_by = ModelIdentity { matcher, ..self.identity.clone() };
                let mut caption =
                    PhotoCaption::new(decoded, image, self.decoder.spec().classes(), threshold, written_by);
                self.spellings.apply(&mut caption.captioned.caption);
                caption.trace.finalists.iter_mut().for_each(|finalist| self.spellings.apply(&mut finalist.caption));
                captions.push(caption);
            }
        }
        require_no_fault()?;
        Ok(captions)
    }
}

/// The user's objects, and those that the model was `stored` with unless the user has one of that name.
fn merged(stored: &[UserObject], users: &[UserObject]) -> Result<Vec<UserObject>, Error> {
    let mut by_name = HashMap::new();
    for object in users {
        let refuse = |(problem, remedy)| Error::setting("--objects", format!("`{}`: {problem}", object.name), remedy);
        object.check().map_err(refuse)?;
        if let Some(earlier) = by_name.insert(ClassTable::normalise(&object.name), object) {
            return Err(refuse((format!("`{}` is the same name", earlier.name), "join the two")));
        }
    }
    let kept = stored.iter().filter(|object| !by_name.contains_key(&ClassTable::normalise(&object.name)));
    Ok(kept.chain(users).cloned().collect())
}

/// The files and the settings that give features like those that `spec` was trained on.
pub(crate) fn extractor_of(
    spec: &ModelSpec,
    checkpoint: &Path,
    options: &LoadOptions,
) -> Result<(OwlVitFiles, FeatureSettings), Error> {
    let identity = Identity::parse(spec.extractor()).ok_or_else(|| {
        let problem = format!("it was trained on features from {}, which mcnoc cannot extract", spec.extractor());
        Error::input(checkpoint, problem, "use a model that was trained on OWL-ViT features, as `mini` is")
    })?;
    let settings = identity.settings(&Config::defaults()?.features);
    let model = options.extractor.as_ref().unwrap_or(&settings.model);
    let files = OwlVitFiles::in_folder(&mcnoc_download::model_folder(model, "features.model", &options.fetch)?, model)?;
    if !identity.is_of(&files)? {
        let problem = format!("the checkpoint was trained on features from {identity}");
        return Err(Error::setting("features.model", problem, "name a copy of that model"));
    }
    Ok((files, settings))
}
