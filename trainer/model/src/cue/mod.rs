//! The copy mechanism: the generator is conditioned on objects that its caption is to name.
//!
//! In training those are classes which the caption does name, so that it learns to trust them. A cue holds no weight
//! of a class's own, so it serves for a class that no caption names too.

pub(crate) mod references;
mod swapped_names;

use mcnoc_nets::Pieces;
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, RelationId};

use crate::spec::{ClassSpace, ModelSpec};
use crate::text::{Cue, CueToken, DESCRIPTORS, NAME_DESCRIPTORS};
use crate::tuning::INSTANCE_SHARE;

/// An object of a language model's cue.
pub(crate) struct CuedObject<'a> {
    pub(crate) class: ClassId,
    /// In the singular.
    pub(crate) name: &'a str,
    /// The class whose regions are its own. It differs where training has swapped the name.
    pub(crate) seen_as: ClassId,
}

impl<'a> CuedObject<'a> {
    /// `class` under its usual name.
    pub(crate) fn new(spec: &'a ModelSpec, class: ClassId) -> Self {
        Self { class, name: &spec.classes()[class].spoken[0], seen_as: class }
    }
}

impl Cue {
    pub(crate) fn slot(classes: &ClassSpace, image: &ImageFeatures, class: ClassId) -> Self {
        Self::Slot([&classes.normalised(class)[..], &descriptors(classes, image, class)].concat())
    }

    /// The manual's commonest triplet among `objects` comes first, and the others follow in the class table's order.
    pub(crate) fn names(
        spec: &ModelSpec,
        tokeniser: &Pieces,
        image: &ImageFeatures,
        mut objects: Vec<CuedObject>,
    ) -> Self {
        objects.sort_by_key(|object| object.class);
        let classes = Vec::from_iter(objects.iter().map(|object| object.class));
        let triplet = cued_triplet(spec, &classes);
        if let Some((subject, _, object)) = triplet {
            objects.sort_by_key(|cued| (cued.class != subject, cued.class != object));
        }
        let mut tokens = Vec::new();
        for (index, object) in objects.iter().enumerate() {
            if let (1, Some((_, relation, _))) = (index, triplet) {
                let pieces = tokeniser.encode(spec.manual.relation(relation));
                tokens.extend(pieces.into_iter().map(|piece| CueToken { piece, descriptors: [0.0; NAME_DESCRIPTORS] }));
            }
            let of_object = descriptors(&spec.classes, image, object.seen_as);
            let pieces = tokeniser.encode(object.name);
            for (at, &piece) in pieces.iter().enumerate() {
                let mut descriptors = [f32::from(at + 1 == pieces.len()); NAME_DESCRIPTORS];
                descriptors[..DESCRIPTORS].copy_from_slice(&of_object);
                tokens.push(CueToken { piece, descriptors });
            }
        }
        Self::Names(tokens)
    }
}

/// The triplet that leads a language model's cue of `classes`.
pub(crate) fn cued_triplet(spec: &ModelSpec, classes: &[ClassId]) -> Option<(ClassId, RelationId, ClassId)> {
    let has_triplets = spec.architecture.language_model.as_ref().is_some_and(|model| model.has_triplets);
    spec.manual.commonest_among(classes).filter(|_| has_triplets)
}

fn descriptors(classes: &ClassSpace, image: &ImageFeatures, class: ClassId) -> [f32; DESCRIPTORS] {
    let scores = Vec::from_iter(
        classes.detector_logits(image, class).unwrap_or_default().into_iter().map(|logit| 1.0 / (1.0 + (-logit).exp())),
    );
    let Some((corners, &best)) = image.boxes.iter().zip(&scores).max_by(|a, b| a.1.total_cmp(b.1)) else {
        return [1.0, 0.0, 0.0, 0.0, 0.0, 0.0];
    };
    let [x, y] = corners.centre();
    let [width, height] = [image.width, image.height].map(|side| side as f32);
    let instances = scores.iter().filter(|&&score| score >= INSTANCE_SHARE * best).count().max(1) as f32;
    let size = (corners.area().max(0.0) / (width * height)).sqrt();
    [1.0, 2.0 * best, 2.0 * size, (2.0 * x / width - 1.0).abs(), 2.0 * y / height - 1.0, instances.ln()]
}

/// The width of a [`Cue::Slot`].
pub(crate) fn slot_width(classes: &ClassSpace) -> usize {
    classes.width() + DESCRIPTORS
}
