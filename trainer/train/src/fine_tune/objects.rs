//! The objects that a fine-tuned model is to name, and the photos that are their examples.

use mcnoc_captioner::{LoadOptions, Trained, are_visible};
use mcnoc_compute::OpenDevice;
use mcnoc_language::{Parser, tokenise};
use mcnoc_model::ModelSpec;
use mcnoc_schemas::table::unknown::UnknownObjects;
use mcnoc_schemas::table::{UserObject, join};
use mcnoc_schemas::{ClassTable, Result};
use tracing::info;

use super::photos::CaptionedPhoto;

/// An object that the user did not list needs this many photos.
const LEAST_PHOTOS: usize = 2;
/// More add little, and each is compared with every photo.
const MOST_EXAMPLES: usize = 20;

/// `objects`, and then the model's own classes, with which "hot dog" is still no dog.
pub(super) fn table(spec: &ModelSpec, objects: &[UserObject]) -> ClassTable {
    ClassTable::new(objects.iter().map(join::new_class).chain(spec.classes().rows().iter().cloned()).collect())
}

/// The things that can be seen, that the captions keep naming, and that the model cannot name.
pub(super) fn discovered(
    trained: &Trained,
    photos: &[CaptionedPhoto],
    options: &LoadOptions,
    device: &OpenDevice,
) -> Result<Vec<UserObject>> {
    let spec = trained.model.spec();
    let mut candidates = candidates(spec, photos);
    add_examples(spec, photos, &mut candidates);
    let names = Vec::from_iter(
        candidates.into_iter().filter(|object| object.photos.len() >= LEAST_PHOTOS).map(|object| object.name),
    );
    let judged = names.iter().zip(are_visible(&names, trained, options, device)?);
    let (visible, others): (Vec<_>, Vec<_>) =
        judged.partition(|&(name, is_visible)| is_visible || spec.classes().find(name).is_some());
    if !others.is_empty() {
        let others = Vec::from_iter(others.iter().map(|(name, _)| name.as_str())).join(", ");
        info!(
            "these do not seem to be things that can be seen, so it learns them only as words: {others}. --objects can list any that is"
        );
    }
    Ok(visible.iter().map(|(name, _)| UserObject::named(name)).collect())
}

/// Gives each of `objects` as examples the photos of whose captions more than half name it.
pub(super) fn add_examples(spec: &ModelSpec, photos: &[CaptionedPhoto], objects: &mut [UserObject]) {
    let classes = table(spec, objects);
    for photo in photos {
        for class in photo.objects(&classes) {
            let object = objects.get_mut(class.0).filter(|object| object.photos.len() < MOST_EXAMPLES);
            if let Some(object) = object.filter(|object| !object.photos.contains(&photo.path)) {
                object.photos.push(photo.path.clone());
            }
        }
    }
}

pub(super) fn tell_of(objects: &[UserObject]) {
    let told = Vec::from_iter(objects.iter().map(|object| format!("{} ({})", object.name, object.photos.len())));
    match &told[..] {
        [] => info!("the captions keep naming no new object, so it learns only their wording. --objects can list some"),
        told => info!("its new objects, with their example photos: {}", told.join(", ")),
    }
}

fn candidates(spec: &ModelSpec, photos: &[CaptionedPhoto]) -> Vec<UserObject> {
    let places = join::places(spec.classes()).unwrap_or_default();
    let classes = ClassTable::new([spec.classes().rows(), &places].concat());
    let parser = Parser::english();
    let mut unknown = UnknownObjects::new(&classes);
    let mut names = Vec::new();
    for caption in photos.iter().flat_map(|photo| &photo.captions) {
        unknown
            .add(caption, parser.triplets(caption).into_iter().flat_map(|triplet| [triplet.subject, triplet.object]));
        let novel = spec.classes().mentions(&tokenise(caption)).into_iter().filter(|&(class, _)| !spec.is_known(class));
        names.extend(novel.filter_map(|(class, _)| spec.classes()[class].spoken.first().cloned()));
    }
    // A word that its own captions had is no new object, though it is no class.
    names.extend(unknown.finish().into_iter().map(|object| object.name).filter(|name| !spec.has_word(name)));
    names.sort();
    names.dedup();
    names.iter().map(|name| UserObject::named(name)).collect()
}
