//! The objects that a fine-tuned model is to name, and the photos that are their examples.

use mcnoc_captioner::{LoadOptions, Trained, are_visible};
use mcnoc_compute::OpenDevice;
use mcnoc_language::{Parser, tokenise};
use mcnoc_model::ModelSpec;
use mcnoc_schemas::table::unknown::UnknownObjects;
use mcnoc_schemas::table::{UserObject, join};
use mcnoc_schemas::{ClassTable, Result, first_few};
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
    let names = candidates(spec, photos);
    let judged = names.iter().zip(are_visible(&names, trained, options, device)?);
    let (visible, others): (Vec<_>, Vec<_>) =
        judged.partition(|&(name, is_visible)| is_visible || spec.classes().find(name).is_some());
    if !others.is_empty() {
        let others = first_few(&Vec::from_iter(others.iter().map(|&(name, _)| name.clone())));
        info!(
            "these do not seem to be things that can be seen, so it learns them only as words: {others}. --objects can list any that is"
        );
    }
    let mut objects = Vec::from_iter(visible.iter().map(|(name, _)| UserObject::named(name)));
    add_examples(spec, photos, &mut objects);
    objects.retain(|object| object.photos.len() >= LEAST_PHOTOS);
    Ok(objects.iter().map(|object| UserObject::named(&object.name)).collect())
}

/// Makes each photo an example of the first of `objects` that more than half its captions name. If it served all that
/// they name, a photo of an antelope with horns would teach that an antelope is a horn.
pub(super) fn add_examples(spec: &ModelSpec, photos: &[CaptionedPhoto], objects: &mut [UserObject]) {
    let classes = table(spec, objects);
    for photo in photos {
        let named = photo.objects(&classes);
        let mentions = photo.captions.iter().flat_map(|caption| classes.mentions(&tokenise(caption)));
        let first = mentions
            .filter(|(class, _)| class.0 < objects.len() && named.contains(class))
            .min_by_key(|(_, span)| span.start);
        let object = first.map(|(class, _)| &mut objects[class.0]);
        if let Some(object) =
            object.filter(|object| object.photos.len() < MOST_EXAMPLES && !object.photos.contains(&photo.path))
        {
            object.photos.push(photo.path.clone());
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

fn candidates(spec: &ModelSpec, photos: &[CaptionedPhoto]) -> Vec<String> {
    let places = join::places(spec.classes()).unwrap_or_default();
    let classes = ClassTable::new([spec.classes().rows(), &places].concat());
    let parser = Parser::english();
    let mut unknown = UnknownObjects::new(&classes);
    let mut names = Vec::new();
    for caption in photos.iter().flat_map(|photo| &photo.captions) {
        unknown
            .add(caption, parser.triplets(caption).into_iter().flat_map(|triplet| [triplet.subject, triplet.object]));
        // A generator that sees can name any class already.
        let is_novel = |class| !spec.is_known(class) && !spec.sees_photos();
        let novel = spec.classes().mentions(&tokenise(caption)).into_iter().filter(|&(class, _)| is_novel(class));
        names.extend(novel.filter_map(|(class, _)| spec.classes()[class].spoken.first().cloned()));
    }
    // A word that its own captions had is no new object, though it is no class.
    names.extend(unknown.finish().into_iter().map(|object| object.name).filter(|name| !spec.has_word(name)));
    names.sort();
    names.dedup();
    names
}
