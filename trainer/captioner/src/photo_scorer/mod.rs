//! The second opinion on a whole photo: that of any matcher, and that of any example photos.

mod example_files;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use mcnoc_compute::OpenDevice;
use mcnoc_compute::cpu::simd;
use mcnoc_model::tuning::COMPARED_REGIONS;
use mcnoc_model::{ModelSpec, Recognised, Scene, SecondOpinion, sentence};
use mcnoc_nets::Picture;
use mcnoc_nets::dinov2::Dinov2;
use mcnoc_runner::remembered_hash;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::table::{ImageFeatures, UserObject};
use mcnoc_schemas::{ClassId, ClassTable, Corners, Error, Result};
use mcnoc_vision::{Identity, Photo};

use crate::added_objects::description;
use crate::examples::{ExamplePhoto, Part, PhotoVectors, recognise};
use crate::extras::Extras;
use crate::matcher::{ClassMatcher, NO_MATCHER, opinion};
use crate::options::LoadOptions;
use crate::ordinary::{Makers, OrdinaryPhotos};
use crate::vector_cache::VectorCache;
pub(crate) use example_files::{examples_of, real};

/// Scores whole photos against a model's classes.
#[derive(Default)]
pub struct PhotoScorer {
    pub(crate) matcher: Option<ClassMatcher>,
    /// With its name. It is loaded only if there are examples.
    pub(crate) encoder: Option<(String, Dinov2)>,
    /// The vectors that DINOv2 has made of example photos and their boxes.
    cache: VectorCache,
    /// In order of class.
    pub(crate) examples: Vec<ExamplePhoto>,
    pub(crate) makers: Makers,
    /// They are read when they are first needed.
    ordinary: OnceLock<OrdinaryPhotos>,
    /// The matcher's vector of each name and statement of the user's triplets that has been weighed.
    statement_vectors: Mutex<HashMap<String, Vec<f32>>>,
    /// Where its encoder is loaded. Without one, that is the CPU.
    device: Option<OpenDevice>,
}

pub(crate) struct PhotoScores<'a> {
    scorer: &'a PhotoScorer,
    matcher: Option<&'a ClassMatcher>,
    vectors: PhotoVectors,
    name_logits: Vec<f32>,
    recognised: Option<Recognised>,
}

impl PhotoScorer {
    /// The matcher of a model that has `spec` and `extras`, for the stored features at `path`, which come from
    /// `extractor`. It fails if the model has a matcher and they lack its vectors.
    pub fn for_features(
        spec: &ModelSpec,
        extras: &Extras,
        (extractor, path): (&str, &Path),
        fetch: &FetchSettings,
        device: &OpenDevice,
    ) -> Result<Self> {
        let Some(name) = &extras.matcher else { return Ok(Self::default()) };
        let refuse = || {
            let remedy = format!(
                "build them from photos with features.matcher={name}, or score it without its matcher by decode.matcher=false"
            );
            Error::input(
                path,
                "the model checks its captions with a matcher, whose vectors these features lack",
                remedy,
            )
        };
        let stored = Identity::parse(extractor).and_then(|identity| identity.matcher).ok_or_else(refuse)?;
        let matcher = ClassMatcher::load(name, spec.classes(), &[], extras.name_vectors.clone(), fetch, device)?;
        if !stored.is_of(&matcher.folder.join("model.safetensors"))? {
            return Err(refuse());
        }
        Ok(Self { matcher: Some(matcher), ..Self::default() })
    }

    /// Hands `images` to `work`, each with the opinion of the matcher if it has that one's vector.
    pub fn with_scenes<T>(&self, images: &[&ImageFeatures], work: impl FnOnce(&[Scene]) -> T) -> T {
        self.with_scenes_of_photos(images, &[], true, work)
    }

    /// As [`with_scenes`](Self::with_scenes), but any `photos` of those images are compared with the example photos too.
    pub(crate) fn with_scenes_of_photos<T>(
        &self,
        images: &[&ImageFeatures],
        photos: &[Photo],
        uses_matcher: bool,
        work: impl FnOnce(&[Scene]) -> T,
    ) -> T {
        let width = self.matcher.as_ref().filter(|_| uses_matcher).map(|matcher| matcher.name_vectors[0].len());
        let scores = Vec::from_iter(images.iter().enumerate().map(|(index, image)| {
            let matched =
                if width == Some(image.matcher_vector.len()) { image.matcher_vector.clone() } else { Vec::new() };
            let appearance = photos.get(index).map(|photo| self.appearance(photo)).unwrap_or_default();
            let has_boxes = self.examples.iter().any(|example| !example.vectors.parts.is_empty());
            let photo = photos.get(index).filter(|_| has_boxes);
            let parts = photo.map(|photo| self.regions_as_parts(photo, image)).unwrap_or_default();
            (!matched.is_empty() || !appearance.is_empty())
                .then(|| self.scores_of(PhotoVectors { appearance, matched, parts }, false))
        }));
        let scenes = images
            .iter()
            .zip(&scores)
            .map(|(image, scores)| Scene { image, opinion: scores.as_ref().map(|scores| scores as _) });
        work(&Vec::from_iter(scenes))
    }

    /// `spec` must have each of `added`. `extras` are what the model was stored with.
    pub(crate) fn load(
        spec: &ModelSpec,
        added: &[UserObject],
        extras: &Extras,
        options: &LoadOptions,
        device: &OpenDevice,
    ) -> Result<Self> {
        let other_names = |(class, object): (ClassId, &UserObject)| {
            let names = object.synonyms.iter().map(|name| ClassTable::normalise(name));
            Vec::from_iter(names.chain(description(object)).map(|name| (class, name)))
        };
        let other_names = Vec::from_iter(with_classes(spec, added).flat_map(other_names));
        let matcher = matcher_of(spec, &other_names, extras, options, device)?;
        let weights =
            matcher.as_ref().map(|matcher| remembered_hash(&matcher.folder.join("model.safetensors"))).transpose()?;
        let makers = Makers { extractor: spec.extractor().to_owned(), matcher: weights, encoder: None };
        let mut scorer = Self { matcher, makers, device: Some(device.clone()), ..Self::default() };
        if !extras.examples.is_empty()
            || added.iter().any(|object| !(object.photos.is_empty() && object.boxes.is_empty()))
        {
            scorer.load_encoder(extras.example_encoder.as_deref(), options)?;
            scorer.load_examples(spec, added, extras)?;
        }
        Ok(scorer)
    }

    pub(crate) fn ordinary(&self) -> &OrdinaryPhotos {
        self.ordinary.get_or_init(|| OrdinaryPhotos::built_in(&self.makers))
    }

    fn name_logits(&self, vectors: &PhotoVectors) -> Vec<f32> {
        let matcher = self.matcher.as_ref().filter(|_| !vectors.matched.is_empty());
        matcher.map(|matcher| matcher.name_logits(&vectors.matched)).unwrap_or_default()
    }

    fn appearance(&self, photo: &Photo) -> Vec<f32> {
        self.encoder.as_ref().map(|(_, encoder)| encoder.vector(photo)).unwrap_or_default()
    }

    fn matched(&self, photo: &Photo) -> Vec<f32> {
        self.matcher.as_ref().map(|matcher| matcher.siglip.photo_vector(photo)).unwrap_or_default()
    }

    /// The first regions of `image`, which is of `photo`.
    pub(crate) fn regions_as_parts(&self, photo: &Photo, image: &ImageFeatures) -> Vec<Part> {
        self.parts(photo, &image.boxes[..image.boxes.len().min(COMPARED_REGIONS)])
    }

    fn parts(&self, photo: &Photo, boxes: &[Corners]) -> Vec<Part> {
        let Some((_, encoder)) = &self.encoder else { return Vec::new() };
        let crops = Vec::from_iter(boxes.iter().map(|&corners| photo.cropped(corners)));
        let vectors = encoder.part_vectors(&Vec::from_iter(crops.iter().map(|crop| crop as &dyn Picture)));
        let area = |photo: &Photo| photo.size().0 as f32 * photo.size().1 as f32;
        vectors.into_iter().zip(&crops).map(|(vector, crop)| Part { vector, share: area(crop) / area(photo) }).collect()
    }

    /// With `leaves_itself_out`, an example photo is judged as a new one would be.
    pub(crate) fn scores_of(&self, vectors: PhotoVectors, leaves_itself_out: bool) -> PhotoScores<'_> {
        let mut name_logits = self.name_logits(&vectors);
        let examples = if vectors.appearance.is_empty() { &[] } else { &self.examples[..] };
        let recognised = recognise(examples, &vectors, &mut name_logits, leaves_itself_out);
        PhotoScores {
            scorer: self,
            matcher: self.matcher.as_ref().filter(|_| !vectors.matched.is_empty()),
            vectors,
            name_logits,
            recognised,
        }
    }
}

fn with_classes<'a>(spec: &ModelSpec, objects: &'a [UserObject]) -> impl Iterator<Item = (ClassId, &'a UserObject)> {
    objects.iter().filter_map(|object| Some((spec.class_of_added(&ClassTable::normalise(&object.name))?, object)))
}

/// The matcher that `options` name, or else the model's own.
fn matcher_of(
    spec: &ModelSpec,
    other_names: &[(ClassId, String)],
    extras: &Extras,
    options: &LoadOptions,
    device: &OpenDevice,
) -> Result<Option<ClassMatcher>> {
    let Some(model) = options.matcher.as_ref().or(extras.matcher.as_ref()).filter(|&model| model != NO_MATCHER) else {
        return Ok(None);
    };
    match ClassMatcher::load(model, spec.classes(), other_names, extras.name_vectors.clone(), &options.fetch, device) {
        Err(Error::Setting { key, problem, remedy }) if options.matcher.is_none() => {
            let remedy = format!("{remedy}, or give `--matcher none`, with which objects are misnamed more often");
            Err(Error::setting(&key, format!("the model needs its matcher, but {problem}"), remedy))
        }
        loaded => loaded.map(Some),
    }
}

impl PhotoScores<'_> {
    /// The matcher's vector of a name or a statement of the user's triplets, if there is a matcher.
    fn statement_vector(&self, text: &str) -> Option<Vec<f32>> {
        let siglip = &self.matcher?.siglip;
        let known = self.scorer.statement_vectors.lock().ok()?.get(text).cloned();
        let vector = known.unwrap_or_else(|| siglip.text_vectors(&[text.to_owned()]).remove(0));
        self.scorer.statement_vectors.lock().ok()?.insert(text.to_owned(), vector.clone());
        Some(vector)
    }

    /// The matcher's logit that each caption is the photo's, if there is a matcher.
    fn caption_logits(&self, captions: &[String]) -> Option<Vec<f32>> {
        let vectors = self.matcher?.siglip.text_vectors(captions);
        Some(vectors.iter().map(|caption| simd::dot(caption, &self.vectors.matched)).collect())
    }
}

impl SecondOpinion for PhotoScores<'_> {
    fn revised_chances(&self, classes: &ClassTable, chances: &[f32]) -> Option<Vec<f32>> {
        (self.name_logits.len() == chances.len()).then(|| opinion::revised_chances(classes, chances, &self.name_logits))
    }

    fn subjects(&self, classes: &ClassTable, chances: &[f32]) -> Option<Vec<ClassId>> {
        let matcher = self.matcher.filter(|_| self.name_logits.len() == chances.len())?;
        Some(opinion::subjects(classes, chances, &self.name_logits, matcher.objectless_logit(&self.vectors.matched)))
    }

    fn shortfall(&self, class: ClassId) -> Option<f32> {
        shortfall(&self.name_logits, class)
    }

    fn recognised(&self) -> Option<Recognised> {
        self.recognised
    }

    fn presence(&self, thing: &str) -> Option<f32> {
        let ordinary = Some(&self.scorer.ordinary().mean_match).filter(|mean| !mean.is_empty())?;
        let thing = self.statement_vector(thing)?;
        Some(simd::dot(&thing, &self.vectors.matched) - simd::dot(&thing, ordinary))
    }

    fn gain(&self, statement: &str, name: &str) -> Option<f32> {
        let logit = |text| Some(simd::dot(&self.statement_vector(text)?, &self.vectors.matched));
        Some(logit(statement)? - logit(name)?)
    }

    fn rank(&self, finalists: &[(&[String], f64)]) -> Option<Vec<(usize, f32)>> {
        let captions = Vec::from_iter(finalists.iter().map(|(words, _)| sentence(words)));
        Some(opinion::rank(finalists, self.caption_logits(&captions)?))
    }

    fn trimmed<'a>(&self, words: &'a [String], logit: f32, novel: &[ClassId], classes: &ClassTable) -> &'a [String] {
        opinion::trimmed(words, novel, classes, |head| {
            self.caption_logits(&[head]).is_some_and(|logits| logits[0] > logit)
        })
    }
}

/// How far the logit of `class` lies below the best of `logits`.
fn shortfall(logits: &[f32], class: ClassId) -> Option<f32> {
    logits.get(class.0).map(|&logit| logits.iter().copied().fold(logit, f32::max) - logit)
}
