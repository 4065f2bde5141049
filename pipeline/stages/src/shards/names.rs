//! Joins features to a list by their photos' names, where both have them. The two may have been numbered apart.

use std::collections::HashMap;

use mcnoc_schemas::ImageId;
use mcnoc_schemas::table::ImageFeatures;

use crate::dataset::Images;

/// Names are compared as the ids that they would have alone, without their folders and endings.
pub(super) struct ListedNames {
    names: HashMap<ImageId, ImageId>,
    ids: HashMap<ImageId, ImageId>,
}

impl ListedNames {
    pub(super) fn new(images: &Images) -> Self {
        // A bare number or word is an id, and no name.
        let named = images.iter().filter_map(|(&id, (_, image))| Some((id, image.file_name.as_deref()?)));
        let named =
            named.filter(|&(_, name)| ImageId::stem(name) != name).map(|(id, name)| (id, ImageId::of_name(name)));
        Self { names: named.clone().collect(), ids: named.map(|(id, name)| (name, id)).collect() }
    }

    /// The id of `image` in the list. Nothing, if the list has its id for another photo, and lacks its own.
    pub(super) fn id_of(&self, image: &ImageFeatures) -> Option<ImageId> {
        let Some(name) = image.file_name.as_deref().map(ImageId::of_name) else { return Some(image.image_id) };
        match self.names.get(&image.image_id) {
            Some(&listed) if listed == name => Some(image.image_id),
            // Of two photos with one name, extraction gives the second a hashed id.
            None if name != image.image_id
                && self.ids.get(&name) == Some(&name)
                && image.image_id.0 > i64::from(u32::MAX) =>
            {
                None
            }
            listed => self.ids.get(&name).copied().or(listed.is_none().then_some(image.image_id)),
        }
    }
}
