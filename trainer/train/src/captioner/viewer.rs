//! The second opinion on a whole photo: that of any matcher, and that of any example photos.

use std::path::Path;

use mcnoc_compute::OpenDevice;
use mcnoc_compute::cpu::simd;
use mcnoc_model::{ModelSpec, PhotoMatch};
use mcnoc_runner::progress_bar;
use mcnoc_schemas::{ClassId, ClassTable, Error, Result};
use mcnoc_schemas::io::{input, photo_files, sha256};
use mcnoc_schemas::table::UserObject;
use mcnoc_vision::{ExampleEncoder, Photo};

use crate::trained::Extras;
use super::examples::{ExamplePhoto, PhotoVectors, recognise};
use super::matching::{ClassMatcher, NO_MATCHER, cache_of};
use super::options::LoadOptions;
use super::teaching::description;
use super::vector_cache::VectorCache;

const EXAMPLE_ENCODER: &str = "facebook/dinov2-small";
const ENCODER_FLAG: &str = "--example-encoder";

pub(crate) struct Viewer {
    pub(crate) matcher: Option<ClassMatcher>,
    /// With its name. It is loaded only if there are examples.
    pub(crate) encoder: Option<(String, ExampleEncoder)>,
    /// Those of DINOv2 and of the matcher.
    caches: [VectorCache; 2],
    /// In order of class.
    pub(crate) examples: Vec<ExamplePhoto>,
}

pub(crate) struct View<'a> {
    matcher: Option<&'a ClassMatcher>,
    vectors: PhotoVectors,
    name_logits: Vec<f32>,
    recognised: Option<(ClassId, f32)>,
}

impl Viewer {
    /// `spec` must have each of `added`. `extras` are what the model was stored with.
    pub(super) fn load(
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
        let mut viewer = Self { matcher, encoder: None, caches: Default::default(), examples: Vec::new() };

        let mut files = Vec::new();
        for (class, object) in added {
            files.extend(photo_files(&object.photos)?.into_iter().map(|file| (class, file)));
        }
        if files.is_empty() && extras.examples.is_empty() {
            return Ok(viewer);
        }
        let name = options.example_encoder.as_deref().or(extras.example_encoder.as_deref()).unwrap_or(EXAMPLE_ENCODER);
        let folder = mcnoc_download::model_folder_with(name, &ExampleEncoder::FILES, ENCODER_FLAG, &options.fetch)?;
        viewer.encoder = Some((name.to_owned(), ExampleEncoder::load(&folder, device)?));
        if !files.is_empty() {
            let of_matcher = viewer.matcher.as_ref().map(|matcher| cache_of(&matcher.folder)).transpose()?;
            viewer.caches = [
                VectorCache::of_model(ExampleEncoder::FILES.map(|file| folder.join(file)))?,
                of_matcher.unwrap_or_default(),
            ];
        }
        viewer.add_stored(extras, class_of)?;
        let progress = progress_bar(files.len() as u64, "example photos {wide_bar} {pos}/{len}");
        for (class, file) in progress.wrap_iter(files.into_iter()) {
            viewer.add(class, viewer.vectors_of_file(&file)?);
        }
        progress.finish_and_clear();
        viewer.examples.sort_by_key(|example| example.class);
        Ok(viewer)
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
        let logits = self.name_logits(&vectors);
        let shortfall = logits.get(class.0).map_or(0.0, |own| logits.iter().copied().fold(*own, f32::max) - own);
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
        self.matcher.as_ref().map(|matcher| matcher.matcher.photo_vector(photo)).unwrap_or_default()
    }

    /// From the cache, if it has them.
    pub(crate) fn vectors_of_file(&self, path: &Path) -> Result<PhotoVectors> {
        let hash = sha256(input::read_photo_file(path).map_err(|cause| Error::reading(path, &cause))?);
        let [of_encoder, of_matcher] = &self.caches;
        let matched = || of_matcher.of_photo(&hash, || Ok(self.matched(&Photo::open(path)?)));
        Ok(PhotoVectors {
            appearance: of_encoder.of_photo(&hash, || Ok(self.appearance(&Photo::open(path)?)))?,
            matched: self.matcher.as_ref().map(|_| matched()).transpose()?.unwrap_or_default(),
        })
    }

    /// Nothing, if it has neither a matcher nor examples.
    pub(super) fn view(&self, photo: &Photo) -> Option<View<'_>> {
        let vectors = || PhotoVectors { appearance: self.appearance(photo), matched: self.matched(photo) };
        (self.matcher.is_some() || self.encoder.is_some()).then(|| self.view_of(vectors(), false))
    }

    /// With `leaves_itself_out`, an example photo is judged as a new one would be.
    pub(crate) fn view_of(&self, vectors: PhotoVectors, leaves_itself_out: bool) -> View<'_> {
        let mut name_logits = self.name_logits(&vectors);
        let recognised = recognise(&self.examples, &vectors, &mut name_logits, leaves_itself_out);
        View { matcher: self.matcher.as_ref(), vectors, name_logits, recognised }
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

impl PhotoMatch for View<'_> {
    fn name_logits(&self) -> &[f32] {
        &self.name_logits
    }

    fn caption_logits(&self, captions: &[String]) -> Vec<f32> {
        let vectors = self.matcher.map(|matcher| matcher.matcher.text_vectors(captions)).unwrap_or_default();
        vectors.iter().map(|caption| simd::dot(caption, &self.vectors.matched)).collect()
    }

    fn recognised(&self) -> Option<(ClassId, f32)> {
        self.recognised
    }
}
