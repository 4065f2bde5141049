//! Joins a list of captions to the photos in a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mcnoc_language::tokenise;
use mcnoc_schemas::io::{common_folder, name_within, photo_files};
use mcnoc_schemas::table::captions::{self, ColumnChoice, find_listed_photos};
use mcnoc_schemas::{ClassId, ClassTable, Error, ImageId, Result, Split, first_few};
use tracing::info;

/// Training and decoding cost more than in proportion to a caption's length.
const MOST_WORDS: usize = 200;

pub(super) struct CaptionedPhoto {
    pub(super) id: ImageId,
    pub(super) path: PathBuf,
    /// There is at least one, and each has a word.
    pub(super) captions: Vec<String>,
}

impl CaptionedPhoto {
    /// The `classes` that more than half of its captions name, in order.
    pub(super) fn objects(&self, classes: &ClassTable) -> Vec<ClassId> {
        let named = |caption: &String| {
            BTreeSet::from_iter(classes.mentions(&tokenise(caption)).into_iter().map(|(class, _)| class))
        };
        let mut named = Vec::from_iter(self.captions.iter().flat_map(named));
        named.sort();
        named.chunk_by(PartialEq::eq).filter(|same| 2 * same.len() > self.captions.len()).map(|same| same[0]).collect()
    }
}

/// The photos of `list`, without those of its val and test splits.
pub(super) fn read(list: &Path, columns: &ColumnChoice, folder: &Path) -> Result<Vec<CaptionedPhoto>> {
    let mut images = captions::read_columns(list, columns)?;
    let files = photo_files(&[folder])?;
    let base = common_folder(&[folder]);
    let names = Vec::from_iter(files.iter().map(|file| name_within(file, &base)));
    let offered = Vec::from_iter(files.iter().zip(&names).map(|(file, name)| (file.as_path(), name.as_str())));
    let found = find_listed_photos(&images, &offered).map_err(|ambiguity| ambiguity.error(list))?;
    let found = std::collections::HashMap::<ImageId, Option<usize>>::from_iter(images.keys().copied().zip(found));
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
        if let Some(words) =
            image.captions.iter().map(|caption| tokenise(caption).len()).find(|&words| words > MOST_WORDS)
        {
            let problem = format!("a caption has {words} words, and may have {MOST_WORDS}");
            let place = format!("image {}", image.file_name.unwrap_or_else(|| id.to_string()));
            return Err(Error::input(list, problem, "shorten it, or divide it into several captions").at(place));
        }
        match found[&id] {
            Some(index) => photos.push(CaptionedPhoto { id, path: files[index].clone(), captions: image.captions }),
            None => missing.push(image.file_name.unwrap_or_else(|| id.to_string())),
        }
    }
    if !missing.is_empty() {
        let problem = format!("{} has no photo of the images {}", folder.display(), first_few(&missing));
        return Err(Error::input(list, problem, "name their folder with --photos, or delete their captions"));
    }
    Ok(photos)
}
