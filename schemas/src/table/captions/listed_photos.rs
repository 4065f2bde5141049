//! Finds the photo of each image of a list.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Described, List};
use crate::io::{common_folder, located, name_within, photo_files};
use crate::table::photo_names::{Ambiguity, PhotoName, join_names};
use crate::{Error, ImageId, first_few};

/// For each image of `list` in order, its place among `photos`, which are each a file and its name within its folder.
/// A name that leads from the list's own folder to one of them means that one.
pub fn find_listed_photos(list: &List, photos: &[(&Path, &str)]) -> Result<Vec<Option<usize>>, Ambiguity> {
    let name_of = |(id, image): (&ImageId, &Described)| {
        PhotoName::parse(&image.file_name.clone().unwrap_or_else(|| id.to_string()))
    };
    let mut names = Vec::from_iter(list.iter().map(name_of));
    let offered = Vec::from_iter(photos.iter().map(|(_, name)| PhotoName::parse(name)));
    let beside = Vec::from_iter(list.values().map(Described::photo_beside_list));
    let mut by_file = HashMap::<PathBuf, usize>::new();
    if beside.iter().any(Option::is_some) {
        by_file.extend(photos.iter().enumerate().filter_map(|(index, (file, _))| Some((located(file)?, index))));
    }
    for (name, file) in names.iter_mut().zip(&beside) {
        if let Some(&index) = file.as_deref().and_then(located).and_then(|file| by_file.get(&file)) {
            name.clone_from(&offered[index]);
        }
    }
    let mut found = join_names(&names, &offered, |_, _, _| None)?;
    for ((found, name), file) in found.iter_mut().zip(&names).zip(&beside) {
        // A longer name has led to a photo that is there, and is not this one.
        found.take_if(|&mut index| {
            name.depth() > offered[index].depth()
                && file.as_deref().is_some_and(|file| are_other_files(file, photos[index].0))
        });
    }
    Ok(found)
}

/// The file in `folder` of each image of `list`, in order. It fails if one has none. `source` is the list's own file.
pub fn photos_in(folder: &Path, list: &List, source: &Path) -> crate::Result<Vec<PathBuf>> {
    let files = photo_files(&[folder])?;
    let root = common_folder(&[folder]);
    let names = Vec::from_iter(files.iter().map(|file| name_within(file, &root)));
    let offered = Vec::from_iter(files.iter().zip(&names).map(|(file, name)| (&**file, &**name)));
    let found = find_listed_photos(list, &offered).map_err(|ambiguity| ambiguity.error(source))?;
    let missing = list.iter().zip(&found).filter(|(_, place)| place.is_none());
    let missing = Vec::from_iter(missing.map(|((id, image), _)| image.file_name.clone().unwrap_or(id.to_string())));
    if !missing.is_empty() {
        let problem = format!("{} has no photo of the images {}", folder.display(), first_few(&missing));
        return Err(Error::input(source, problem, "name the folder that holds them, under those names"));
    }
    Ok(found.into_iter().flatten().map(|place| files[place].clone()).collect())
}

/// Whether both files are there, and neither is the other or a copy of it.
pub(crate) fn are_other_files(a: &Path, b: &Path) -> bool {
    let read = |file| crate::io::input::read_photo_file(file).ok();
    located(a) != located(b) && read(a).zip(read(b)).is_some_and(|(a, b)| a != b)
}
