//! Joins a list of captions to the photos in a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_language::tokenise;
use mcnoc_schemas::io::photo_files;
use mcnoc_schemas::table::captions;
use mcnoc_schemas::{Error, ImageId, Result, Split};
use tracing::info;

pub(super) struct CaptionedPhoto {
    pub(super) id: ImageId,
    pub(super) path: PathBuf,
    /// There is at least one, and each has a word.
    pub(super) captions: Vec<String>,
}

/// Those of the list's val and test splits are left out.
pub(super) fn read(list: &Path, folder: &Path) -> Result<Vec<CaptionedPhoto>> {
    let mut files = BTreeMap::<ImageId, Vec<PathBuf>>::new();
    for file in photo_files(&[folder])? {
        files.entry(ImageId::of_name(&file.file_name().unwrap_or_default().to_string_lossy())).or_default().push(file);
    }
    let mut images = captions::read(list)?;
    let all = images.len();
    images.values_mut().for_each(|image| image.captions.retain(|caption| !tokenise(caption).is_empty()));
    images.retain(|_, image| image.split.is_none_or(|split| split == Split::Train) && !image.captions.is_empty());
    if images.is_empty() {
        return Err(Error::input(list, "no training image has a caption", "give each photo a caption or more"));
    }
    if images.len() < all {
        info!(
            "{}: {} images are left out, which are in val or test or have no caption",
            list.display(),
            all - images.len()
        );
    }
    let mut photos = Vec::new();
    let mut missing = Vec::new();
    for (id, image) in images {
        let name = image.file_name.as_deref();
        let mut found = files.get(&name.map_or(id, ImageId::of_name)).cloned().unwrap_or_default();
        if found.len() > 1 && name.is_some_and(|name| found.iter().any(|file| file.ends_with(name))) {
            found.retain(|file| name.is_some_and(|name| file.ends_with(name)));
        }
        match &found[..] {
            [] => missing.push(name.map_or_else(|| id.to_string(), str::to_owned)),
            [path] => photos.push(CaptionedPhoto { id, path: path.clone(), captions: image.captions }),
            [first, second, ..] => {
                let problem = format!("`{}` may be {} or {}", image.label(id), first.display(), second.display());
                return Err(Error::input(list, problem, "rename one of the two"));
            }
        }
    }
    if !missing.is_empty() {
        let problem = format!("{} has no photo of the images {}", folder.display(), ImageId::list(&missing));
        return Err(Error::input(list, problem, "name their folder with --photos, or delete their captions"));
    }
    Ok(photos)
}
