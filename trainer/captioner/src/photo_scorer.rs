//! The second opinion on a whole photo: that of any matcher, and that of any example photos.

use std::path::Path;

use mcnoc_compute::OpenDevice;
use mcnoc_compute::cpu::simd;
use mcnoc_model::{ModelSpec, Scene, SecondOpinion, sentence};
use mcnoc_nets::dinov2::Dinov2;
use mcnoc_runner::progress_bar;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::{input, photo_files, sha256};
use mcnoc_schemas::table::{ImageFeatures, UserObject};
use mcnoc_schemas::{ClassId, ClassTable, Error, Result};
use mcnoc_vision::{Identity, Photo};

use crate::added_objects::description;
use crate::examples::{ExamplePhoto, PhotoVectors, recognise};
use crate::extras::Extras;
use crate::matcher::{ClassMatcher, NO_MATCHER, opinion};
use crate::options::LoadOptions;
use crate::vector_cache::VectorCache;

const EXAMPLE_ENCODER: &str = "facebook/dinov2-small";
const ENCODER_FLAG: &str = "--example-encoder";

/// Scores whole photos against a model's classes.
#[derive(Default)]
pub struct PhotoScorer {
    pub(crate) matcher: Option<ClassMatcher>,
    /// With its name. It is loaded only if there are examples.
    pub(crate) encoder: Option<(String, Dinov2)>,
    /// That encoder's.
    cache: VectorCache,
    /// In order of class.
    pub(crate) examples: Vec<ExamplePhoto>,
}

pub(crate) struct PhotoScores<'a> {
    matcher: Option<&'a ClassMatcher>,
    vectors: PhotoVectors,
    name_logits: Vec<f32>,
    recognised: Option<(ClassId, f32)>,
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
            (!matched.is_empty() || !appearance.is_empty())
                .then(|| self.scores_of(PhotoVectors { appearance, matched }, false))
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
        let class_of = |name: &str| spec.class_of_added(&ClassTable::normalise(name));
        let added = Vec::from_iter(added.iter().filter_map(|object| Some((class_of(&object.name)?, object))));
        let other_names = |&(class, object): &(ClassId, &UserObject)| {
            let names = object.synonyms.iter().map(|name| ClassTable::normalise(name));
            Vec::from_iter(names.chain(description(object)).map(|name| (class, name)))
        };
        let matcher = matcher_of(spec, &Vec::from_iter(added.iter().flat_map(other_names)), extras, options, device)?;
        let mut scorer = Self { matcher, encoder: None, cache: VectorCache::default(), examples: Vec::new() };

        let mut files = Vec::new();
        for (class, object) in added {
            files.extend(photo_files(&object.photos)?.into_iter().map(|file| (class, file)));
        }
        if files.is_empty() && extras.examples.is_empty() {
            return Ok(scorer);
        }
        let name = options.example_encoder.as_deref().or(extras.example_encoder.as_deref()).unwrap_or(EXAMPLE_ENCODER);
        let folder = mcnoc_download::model_folder_with(name, &Dinov2::FILES, ENCODER_FLAG, &options.fetch)?;
        scorer.encoder = Some((name.to_owned(), Dinov2::load(&folder, device)?));
        scorer.cache = VectorCache::of_model(Dinov2::FILES.map(|file| folder.join(file)), device)?;
        scorer.add_stored(extras, class_of)?;
        let progress = progress_bar(files.len() as u64, "example photos {wide_bar} {pos}/{len}");
        for (class, file) in progress.wrap_iter(files.into_iter()) {
            scorer.add(class, scorer.vectors_of_file(&file)?);
        }
        progress.finish_and_clear();
        scorer.examples.sort_by_key(|example| example.class);
        Ok(scorer)
    }

    fn add_stored(&mut self, extras: &Extras, class_of: impl Fn(&str) -> Option<ClassId>) -> Result<()> {
        let Some((_, first)) = extras.examples.first() else { return Ok(()) };
        if self
            .encoder
            .as_ref()
            .is_some_and(|(_, encoder)| encoder.vector(&Photo::blank()).len() != first.appearance.len())
        {
            let problem = "the model's example photos were read by another DINOv2";
            return Err(Error::setting(ENCODER_FLAG, problem, "name a copy of the one that it was fine-tuned with"));
        }
        let width = self
            .matcher
            .as_ref()
            .filter(|matcher| matcher.is_the_models_own)
            .map(|matcher| matcher.name_vectors[0].len());
        for (name, vectors) in &extras.examples {
            let matched = if width == Some(vectors.matched.len()) { vectors.matched.clone() } else { Vec::new() };
            if let Some(class) = class_of(name) {
                self.add(class, PhotoVectors { matched, ..vectors.clone() });
            }
        }
        Ok(())
    }

    fn add(&mut self, class: ClassId, vectors: PhotoVectors) {
        let shortfall = shortfall(&self.name_logits(&vectors), class).unwrap_or(0.0);
        self.examples.push(ExamplePhoto { class, vectors, shortfall });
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

    /// From the cache, if it has them.
    pub(crate) fn vectors_of_file(&self, path: &Path) -> Result<PhotoVectors> {
        let hash = sha256(input::read_photo_file(path).map_err(|cause| Error::reading(path, &cause))?);
        let matched = |matcher: &ClassMatcher| matcher.cache.of_photo(&hash, || Ok(self.matched(&Photo::open(path)?)));
        Ok(PhotoVectors {
            appearance: self.cache.of_photo(&hash, || Ok(self.appearance(&Photo::open(path)?)))?,
            matched: self.matcher.as_ref().map(matched).transpose()?.unwrap_or_default(),
        })
    }

    /// With `leaves_itself_out`, an example photo is judged as a new one would be.
    pub(crate) fn scores_of(&self, vectors: PhotoVectors, leaves_itself_out: bool) -> PhotoScores<'_> {
        let mut name_logits = self.name_logits(&vectors);
        let examples = if vectors.appearance.is_empty() { &[] } else { &self.examples[..] };
        let recognised = recognise(examples, &vectors, &mut name_logits, leaves_itself_out);
        PhotoScores {
            matcher: self.matcher.as_ref().filter(|_| !vectors.matched.is_empty()),
            vectors,
            name_logits,
            recognised,
        }
    }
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

    fn recognised(&self) -> Option<(ClassId, f32)> {
        self.recognised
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
