//! Finds the photos that a user names.

use std::path::{Path, PathBuf};

use tracing::info;

use super::input;
use crate::{Error, ImageId, Result};

/// Each of `paths` that is a file, and the photos in each that is a folder. It says which other files those have.
pub fn photo_files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    let mut photos = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let is_photo = |file: &PathBuf| file == path || input::ALL_PHOTO_ENDINGS.contains(&&*input::kind(file));
        let (found, others): (Vec<_>, Vec<_>) = input::files(path)?.into_iter().partition(is_photo);
        if found.is_empty() {
            return Err(Error::input(path, "it holds no photo", "name photos, or a folder of them"));
        }
        if !others.is_empty() {
            let names = Vec::from_iter(others.iter().map(|file| file.strip_prefix(path).unwrap_or(file).display()));
            info!("{}: passed over what has no photo's ending: {}", path.display(), ImageId::list(&names));
        }
        found.iter().for_each(|photo| super::note_read(photo));
        photos.extend(found);
    }
    Ok(photos)
}
