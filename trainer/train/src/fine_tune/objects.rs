//! The objects that a fine-tuned model is to name, and the photos that are their examples.

use mcnoc_language::{Parser, tokenise};
use mcnoc_model::ModelSpec;
use mcnoc_schemas::ClassTable;
use mcnoc_schemas::table::unknown::UnknownObjects;
use mcnoc_schemas::table::{UserObject, join};
use tracing::info;

use super::photos::CaptionedPhoto;

/// An object that the user did not list needs this many photos.
const LEAST_PHOTOS: usize = 2;
/// More add little, and each is compared with every photo.
const MOST_EXAMPLES: usize = 20;

/// `listed`, or if that is empty the objects that the captions name and `spec` cannot. Each gets as examples the photos
/// of whose captions more than half name it.
pub(super) fn with_examples(spec: &ModelSpec, photos: &[CaptionedPhoto], listed: Vec<UserObject>) -> Vec<UserObject> {
    let is_listed = !listed.is_empty();
    let mut objects = if is_listed { listed } else { candidates(spec, photos) };
    // With the model's own classes after them, "hot dog" is still no dog.
    let classes =
        ClassTable::new(objects.iter().map(join::new_class).chain(spec.classes().rows().iter().cloned()).collect());
    for photo in photos {
        let named = Vec::from_iter(photo.captions.iter().map(|caption| classes.mentions(&tokenise(caption))));
        for (class, object) in classes.ids().zip(&mut objects) {
            let naming = named.iter().filter(|mentions| mentions.iter().any(|(other, _)| *other == class)).count();
            if 2 * naming > named.len() && object.photos.len() < MOST_EXAMPLES && !object.photos.contains(&photo.path) {
                object.photos.push(photo.path.clone());
            }
        }
    }
    objects.retain(|object| is_listed || object.photos.len() >= LEAST_PHOTOS);
    let told = Vec::from_iter(objects.iter().map(|object| format!("{} ({})", object.name, object.photos.len())));
    match &told[..] {
        [] => info!("the captions keep naming no new object, so it learns only their wording. --objects can list some"),
        told => info!("its new objects, with their example photos: {}", told.join(", ")),
    }
    objects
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
