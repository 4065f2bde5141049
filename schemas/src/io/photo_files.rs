//! Finds the photos that a user names.

use std::path::{Path, PathBuf};

use super::input;
use crate::{Error, Result};

/// Each of `paths` that is a file, and the photos in each that is a folder.
pub fn photo_files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    let mut photos = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let is_photo = |file: &PathBuf| file == path || input::PHOTO_ENDINGS.contains(&&*input::kind(file));
        let found = Vec::from_iter(input::files(path)?.into_iter().filter(is_photo));
        if found.is_empty() {
            return Err(Error::input(path, "it holds no JPEG, PNG or WebP file", "name photos, or a folder of them"));
        }
        photos.extend(found);
    }
    Ok(photos)
}
