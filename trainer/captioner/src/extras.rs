//! What an exported checkpoint carries for a captioner, beside its model.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_model::{Array, Checkpoint, Model, Storage};
use mcnoc_schemas::fault::require_no_fault;
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassTable, Error, Result};
use mcnoc_vision::Identity;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::examples::{Part, PhotoVectors};
use crate::matcher::{ClassMatcher, StoredVectors, prompt};

/// The tensor of an exported checkpoint that has its matcher's vector of each class.
const NAME_VECTORS: &str = "matcher.name_vectors";
/// The tensors that have a row for each example photo, from DINOv2 and from the matcher.
const EXAMPLE_APPEARANCES: &str = "examples.appearances";
const EXAMPLE_MATCHES: &str = "examples.matcher_vectors";
/// The tensor that has each example's box: its share of the photo, which is 0 if it has none, and then DINOv2's vector.
const EXAMPLE_BOXES: &str = "examples.boxes";

/// What an exported checkpoint has beside its model.
#[derive(Clone, Default)]
pub struct Extras {
    /// The one that was chosen on val, if any was.
    pub(crate) threshold: Option<f64>,
    /// The settings that it was exported with, as overrides.
    pub(crate) overrides: Vec<String>,
    /// The matcher that it was exported with, and what that made of its classes.
    pub(crate) matcher: Option<String>,
    pub(crate) name_vectors: StoredVectors,
    /// The objects that it was fine-tuned for, without their photos.
    pub(crate) objects: Vec<UserObject>,
    pub(crate) example_encoder: Option<String>,
    /// Each with its object's name.
    pub(crate) examples: Vec<(String, PhotoVectors)>,
}

/// The parts of [`Extras`] that are no tensors.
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
    /// What `checkpoint`, which is from `path`, carries. A run's own has the matcher of its features.
    pub fn of(Checkpoint { model, notes, training_tensors }: &Checkpoint, path: &Path) -> Result<Self> {
        let damaged = |cause| {
            Error::input(path, format!("its threshold and settings cannot be read ({cause})"), "export it again")
        };
        let ExportNotes { threshold, overrides, mut matcher, objects, example_encoder, examples } =
            Option::deserialize(notes).map_err(damaged)?.unwrap_or_default();
        // Every export writes this key.
        if notes.get("threshold").is_none() {
            matcher = Identity::parse(model.spec().extractor()).and_then(|identity| Some(identity.matcher?.model));
        }
        let rows = |name: &str| training_tensors.get(name).into_iter().flat_map(Array::rows).map(<[f32]>::to_vec);
        let or_nothing = |name| rows(name).chain(std::iter::repeat(Vec::new()));
        let vectors = rows(EXAMPLE_APPEARANCES).zip(or_nothing(EXAMPLE_MATCHES)).zip(or_nothing(EXAMPLE_BOXES));
        let vectors = vectors.map(|((appearance, matched), part)| {
            let part = part.split_first().filter(|(share, _)| **share > 0.0);
            let parts = Vec::from_iter(part.map(|(&share, vector)| Part { vector: vector.to_vec(), share }));
            PhotoVectors { appearance, matched, parts }
        });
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
            examples: examples.into_iter().zip(vectors).collect(),
        })
    }

    /// With `matcher`, which has a vector of each of `classes`, in place of its own.
    pub(crate) fn with_matcher(self, matcher: Option<&ClassMatcher>, classes: &ClassTable) -> Self {
        let vectors = matcher.into_iter().flat_map(|matcher| matcher.name_vectors.iter().cloned());
        let name_vectors = classes.rows().iter().map(prompt).zip(vectors).collect();
        Self { matcher: matcher.map(|matcher| matcher.name.clone()), name_vectors, ..self }
    }

    /// Writes them with `model`, in half precision.
    pub fn write(self, model: Model, path: &Path) -> Result<()> {
        let Self { threshold, overrides, matcher, name_vectors, objects, example_encoder, examples } = self;
        let mut checkpoint = Checkpoint::from(model);
        let names = checkpoint.model.spec().classes().rows().iter().map(prompt);
        let (examples, vectors): (Vec<String>, Vec<PhotoVectors>) = examples.into_iter().unzip();
        let box_row = |photo: &PhotoVectors| match photo.parts.first() {
            Some(Part { vector, share }) => [&[*share], &vector[..]].concat(),
            None => vec![0.0; 1 + photo.appearance.len()],
        };
        for (name, rows) in [
            (EXAMPLE_BOXES, vectors.iter().map(box_row).collect()),
            (NAME_VECTORS, Vec::from_iter(names.map(|prompt| name_vectors.get(&prompt).cloned().unwrap_or_default()))),
            (EXAMPLE_APPEARANCES, vectors.iter().map(|photo| photo.appearance.clone()).collect()),
            (EXAMPLE_MATCHES, vectors.iter().map(|photo| photo.matched.clone()).collect()),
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
