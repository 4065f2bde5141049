//! Gives each photo of one command an id that no other has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_schemas::ImageId;
use mcnoc_schemas::io::{common_folder, name_within};
use mcnoc_schemas::table::photo_names::ids_of_photos;

#[derive(Default)]
pub(super) struct PhotoIds {
    by_path: HashMap<PathBuf, ImageId>,
    taken: HashSet<ImageId>,
}

impl PhotoIds {
    /// Numbers `photos` as a list of their paths within their common folder would.
    pub(super) fn number_together(&mut self, photos: &[PathBuf]) {
        let photos = Vec::from_iter(BTreeSet::from_iter(photos));
        let folder = common_folder(&photos);
        let names = Vec::from_iter(photos.iter().map(|photo| name_within(photo, &folder)));
        let ids = ids_of_photos(&Vec::from_iter(names.iter().map(String::as_str)), []);
        self.by_path.extend(photos.into_iter().cloned().zip(ids));
    }

    /// A photo that comes by itself has the id of its name, unless one before it has taken that.
    pub(super) fn of(&mut self, photo: &Path) -> ImageId {
        *self.by_path.entry(photo.to_owned()).or_insert_with(|| {
            let path = photo.to_string_lossy();
            Some(ImageId::of_name(&path)).filter(|&id| self.taken.insert(id)).unwrap_or_else(|| ImageId::hashed(&path))
        })
    }
}
