//! Lists of images and their captions, in the layouts that this field has. A file is told by its content.

mod cell;
mod columns;
mod folders;
mod json_layouts;
mod layouts;
mod listed_photos;
mod predictions;
mod reading;
mod record;
mod references;
mod text_layouts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use columns::ColumnChoice;
pub use listed_photos::{find_listed_photos, photos_in};
pub use predictions::Predictions;
pub(crate) use record::{ImageKey, is_true};
pub use references::References;

use super::photo_names::{ImageLabel, PhotoName};
use crate::{Error, ImageId, Result, Split};

/// For the remedy of a file that is none of them.
const LAYOUTS: &str = "one of these: COCO's, nocaps', VizWiz's, Karpathy's, TextCaps', LLaVA's, kohya's or Label Studio's \
    JSON; a JSON array or JSON Lines of {\"image\": …, \"caption\": …}; a JSON object of images and their captions; CSV, \
    TSV or Parquet with the columns `image` and `caption`; a folder with a .txt file beside each photo; a Flickr token \
    file; Oscar's TSV; or mcnoc's shards";

/// What a list says of one image.
#[derive(Clone, Debug, Default)]
pub struct Described {
    /// Its photo.
    pub file_name: Option<String>,
    /// The folder of the list, from which that name may lead to the photo.
    pub list_folder: Option<Arc<Path>>,
    /// Where the photo can be downloaded.
    pub url: Option<String>,
    /// Its width and height in pixels.
    pub size: Option<(i32, i32)>,
    /// The split that the list puts it in.
    pub split: Option<Split>,
    /// In nocaps: `in-domain`, `near-domain` or `out-domain`.
    pub domain: Option<String>,
    /// As written, in the list's order.
    pub captions: Vec<String>,
    /// Whether the list's own name says "train".
    pub in_training_file: bool,
}

impl Described {
    /// What a person knows the image by. A hashed id would tell them nothing.
    pub fn label(&self, id: ImageId) -> String {
        let is_hashed = |name: &String| {
            [ImageId::stem(name), PhotoName::parse(name).spelling()].into_iter().any(|text| ImageId::hashed(text) == id)
        };
        self.file_name.clone().filter(is_hashed).unwrap_or_else(|| id.to_string())
    }

    /// What other files may know the image by.
    pub fn image_label(&self, id: ImageId) -> ImageLabel<'_> {
        ImageLabel { id, name: self.file_name.as_deref() }
    }

    /// The file that its name leads to from the folder of its list, if there is one.
    pub(crate) fn photo_beside_list(&self) -> Option<PathBuf> {
        let name = self.file_name.as_ref()?.replace('\\', "/");
        Some(self.list_folder.as_ref()?.join(name)).filter(|file| file.is_file())
    }
}

/// Every image of a list.
pub type List = BTreeMap<ImageId, Described>;

/// Reads a list, or a folder or a zip archive of them, whose columns go by their usual names.
pub fn read(path: &Path) -> Result<List> {
    read_columns(path, &ColumnChoice::default())
}

/// Reads a list by the columns of `choice`, each of which it must have.
pub fn read_columns(path: &Path, choice: &ColumnChoice) -> Result<List> {
    let references = References::read(path, choice)?;
    choice.require_found(path, &references.columns)?;
    Ok(references.list)
}

fn unknown_layout(path: &Path, detail: &str) -> Error {
    Error::input(path, format!("its layout is unknown: {detail}"), format!("give {LAYOUTS}"))
}

#[cfg(test)]
mod tests;
