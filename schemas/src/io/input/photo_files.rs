//! Finds the photos that a user names.

use std::path::{Path, PathBuf};

use tracing::{info, warn};

use super::{Walked, kind, walk};
use crate::{Error, Result, first_few};

/// The endings of photos. The last three cannot be decoded, and count so that each such photo is reported.
pub const PHOTO_ENDINGS: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "heic", "heif", "avif"];
/// Galleries keep small copies of their photos in folders of these names.
const THUMBNAIL_FOLDERS: [&str; 4] = ["thumbnails", "thumbs", "_thumbnails", "_thumbs"];

/// The photos of some files and folders.
#[derive(Default)]
pub struct FoundPhotos {
    /// Each file that was named, and the photos in each folder.
    pub files: Vec<PathBuf>,
    /// The entries with a photo's ending that could not be read. Each has been reported.
    pub unreadable: Vec<PathBuf>,
}

impl FoundPhotos {
    /// Looks into each of `paths`. It says which entries of a folder it passes over, and none of those stops it.
    pub fn new(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut photos = Self::default();
        let has_ending = |file: &Path| PHOTO_ENDINGS.contains(&&*kind(file));
        for path in paths.iter().map(AsRef::as_ref) {
            let Walked { files, bad_entries } = usable_files(path)?;
            photos.unreadable.extend(bad_entries.into_iter().map(|(entry, _)| entry).filter(|entry| has_ending(entry)));
            let (found, others): (Vec<_>, Vec<_>) =
                files.into_iter().partition(|file| file == path || has_ending(file));
            if found.is_empty() {
                return Err(Error::input(path, "it holds no photo", "name photos, or a folder of them"));
            }
            if !others.is_empty() {
                let names = Vec::from_iter(others.iter().map(|file| file.strip_prefix(path).unwrap_or(file).display()));
                info!("{}: passed over what has no photo's ending: {}", path.display(), first_few(&names));
            }
            found.iter().for_each(|photo| crate::io::note_read(photo));
            photos.files.extend(found);
        }
        Ok(photos)
    }
}

/// Each of `paths` that is a file, and the photos in each that is a folder.
pub fn photo_files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    FoundPhotos::new(paths).map(|found| found.files)
}

/// Whether a path within a folder of photos leads through a folder of thumbnails.
pub(super) fn is_a_thumbnail(inner: &Path) -> bool {
    let mut folders = inner.parent().into_iter().flatten();
    folders.any(|folder| THUMBNAIL_FOLDERS.iter().any(|name| folder.eq_ignore_ascii_case(name)))
}

/// The walk of a folder of photos, without its thumbnails. It reports each bad entry, among which it counts a file
/// that cannot be opened, and one whose name no list could spell.
pub(super) fn usable_files(root: &Path) -> Result<Walked> {
    let Walked { files, mut bad_entries } = walk(root)?;
    let inner = |file: &Path| file.strip_prefix(root).unwrap_or(file).to_owned();
    let (thumbnails, mut files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_a_thumbnail(&inner(file)));
    if let Some(first) = thumbnails.first() {
        info!("passed over {} thumbnails, such as {}", thumbnails.len(), first.display());
    }
    files.retain(|file| {
        let problem = match inner(file).to_str() {
            _ if file == root => None,
            None => Some("its name is not UTF-8".to_owned()),
            Some(_) => std::fs::File::open(file).err().map(|cause| cause.to_string()),
        };
        problem.map(|problem| bad_entries.push((file.clone(), problem))).is_none()
    });
    bad_entries.iter().for_each(|(entry, problem)| warn!("passed over {}: {problem}", entry.display()));
    Ok(Walked { files, bad_entries })
}

/// The innermost folder that holds all of `paths`, from the root.
pub fn common_folder(paths: &[impl AsRef<Path>]) -> PathBuf {
    let folder_of = |path: &Path| {
        let absolute = std::path::absolute(path).unwrap_or_default();
        if path.is_dir() { absolute } else { absolute.parent().map(Path::to_owned).unwrap_or_default() }
    };
    let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    paths.iter().map(|path| folder_of(path.as_ref())).reduce(shared).unwrap_or_default()
}

/// The path of `file` from `folder`, which is absolute, with forward slashes.
pub fn name_within(file: &Path, folder: &Path) -> String {
    let absolute = std::path::absolute(file).unwrap_or_default();
    Vec::from_iter(absolute.strip_prefix(folder).unwrap_or(file).iter().map(|part| part.to_string_lossy())).join("/")
}

/// The place of a file, whichever way its folder was reached. A link to a photo is a photo of its own.
pub fn located(file: &Path) -> Option<PathBuf> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Some(folder.canonicalize().ok()?.join(file.file_name()?))
}
