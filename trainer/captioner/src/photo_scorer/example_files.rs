//! Reads the example photos of the user's objects, and those that a model was stored with, into a scorer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_compute::OpenDevice;
use mcnoc_model::ModelSpec;
use mcnoc_nets::dinov2::Dinov2;
use mcnoc_runner::{progress_bar, remembered_hash};
use mcnoc_schemas::io::{input, photo_files, sha256};
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassId, ClassTable, Corners, Error, Result};
use mcnoc_vision::Photo;

use super::{PhotoScorer, shortfall, with_classes};
use crate::examples::{ExamplePhoto, Part, PhotoVectors};
use crate::extras::Extras;
use crate::matcher::ClassMatcher;
use crate::options::LoadOptions;
use crate::vector_cache::VectorCache;

const EXAMPLE_ENCODER: &str = "facebook/dinov2-small";
const ENCODER_FLAG: &str = "--example-encoder";

impl PhotoScorer {
    /// Loads the DINOv2 that `options` name, or else the `stored` one, or else the usual one.
    pub(crate) fn load_encoder(&mut self, stored: Option<&str>, options: &LoadOptions) -> Result<()> {
        let name = options.example_encoder.as_deref().or(stored).unwrap_or(EXAMPLE_ENCODER);
        let folder = mcnoc_download::model_folder_with(name, &Dinov2::FILES, ENCODER_FLAG, &options.fetch)?;
        let device = &self.device.clone().unwrap_or(OpenDevice::CPU);
        self.encoder = Some((name.to_owned(), Dinov2::load(&folder, device)?));
        self.cache = VectorCache::of_model(Dinov2::FILES.map(|file| folder.join(file)), device)?;
        self.makers.encoder = Some(remembered_hash(&folder.join("model.safetensors"))?);
        Ok(())
    }

    /// Takes the examples of `added` and of `extras`, in place of any that it has.
    pub(crate) fn load_examples(&mut self, spec: &ModelSpec, added: &[UserObject], extras: &Extras) -> Result<()> {
        let mut files = Vec::new();
        for (class, object) in with_classes(spec, added) {
            files.extend(examples_of(object)?.into_iter().map(|example| (class, example)));
        }
        self.examples.clear();
        self.add_stored(extras, |name| spec.class_of_added(&ClassTable::normalise(name)))?;
        let progress = progress_bar(files.len() as u64, "example photos {wide_bar} {pos}/{len}");
        for (class, (file, corners)) in progress.wrap_iter(files.into_iter()) {
            self.add(class, self.vectors_of_file(&file, corners)?);
        }
        progress.finish_and_clear();
        self.examples.sort_by_key(|example| example.class);
        Ok(())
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
        let ordinary_likeness = vectors.parts.first().map_or(0.0, |part| self.ordinary().likeness(part));
        self.examples.push(ExamplePhoto { class, vectors, shortfall, ordinary_likeness });
    }

    /// The box of the example at `path`, whose content has that `hash`.
    fn box_of_file(&self, path: &Path, hash: &str, corners: Corners) -> Result<Part> {
        let mut values = self.cache.of_photo(&format!("{hash} {corners:?}"), || {
            let photo = Photo::open(path)?;
            let (width, height) = photo.size();
            if corners.0[2] > width as f32 + 1.0 || corners.0[3] > height as f32 + 1.0 {
                let problem = format!("its box {:?} leaves the photo, which has {width} by {height} pixels", corners.0);
                return Err(Error::input(
                    path,
                    problem,
                    "give the box's left, top, right and bottom, in the upright photo",
                ));
            }
            Ok(self
                .parts(&photo, &[corners])
                .into_iter()
                .flat_map(|part| [part.vector, vec![part.share]])
                .flatten()
                .collect())
        })?;
        Ok(Part { share: values.pop().unwrap_or_default(), vector: values })
    }

    /// The vectors of the example photo at `path` and of any box in it, from the cache if it has them.
    pub(crate) fn vectors_of_file(&self, path: &Path, corners: Option<Corners>) -> Result<PhotoVectors> {
        let hash = sha256(input::read_photo_file(path).map_err(|cause| Error::reading(path, &cause))?);
        let matched = |matcher: &ClassMatcher| matcher.cache.of_photo(&hash, || Ok(self.matched(&Photo::open(path)?)));
        Ok(PhotoVectors {
            parts: corners.map(|corners| self.box_of_file(path, &hash, corners)).into_iter().collect::<Result<_>>()?,
            appearance: self.cache.of_photo(&hash, || Ok(self.appearance(&Photo::open(path)?)))?,
            matched: self.matcher.as_ref().map(matched).transpose()?.unwrap_or_default(),
        })
    }
}

/// The path without links and dots, if it exists.
pub(crate) fn real(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned())
}

/// The example photos of `object`, each with any box. A photo that has a box need not be listed too.
pub(crate) fn examples_of(object: &UserObject) -> Result<Vec<(PathBuf, Option<Corners>)>> {
    let mut boxes = BTreeMap::from_iter(object.boxes.iter().map(|(photo, &corners)| (real(photo), corners)));
    let mut examples = Vec::from_iter(photo_files(&object.photos)?.into_iter().map(|photo| {
        let corners = boxes.remove(&real(&photo));
        (photo, corners)
    }));
    examples.extend(boxes.into_iter().map(|(photo, corners)| (photo, Some(corners))));
    Ok(examples)
}
