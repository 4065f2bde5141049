//! An image is known by its path. These are the ways in which lists, systems and labelling tools spell one, and the
//! joins that follow from them: a match is unique, or it is an error that names the candidates.

mod index;
mod joins;

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

pub use index::NameIndex;
pub(crate) use joins::join_names;
pub use joins::{Ambiguity, ImageLabel, ids_of_photos, join_images};

use crate::ImageId;

/// Label Studio puts this many hexadecimal digits and a hyphen before the name of an upload.
const UPLOAD_PREFIX_DIGITS: usize = 8;

/// The name of a photo, taken apart.
#[derive(Clone, Debug, PartialEq)]
pub struct PhotoName {
    /// The whole path, with forward slashes and composed accents. Two names with one spelling are one name.
    spelling: String,
    /// The folders that tell it from its namesakes, in lower case, the outermost first.
    folders: Vec<String>,
    stem: String,
    /// In lower case, and empty if it has no photo's ending.
    ending: String,
    /// The stem in lower case and without what a tool has added, or the number that it stands for.
    loose_stem: String,
    /// The hash by which Label Studio or Roboflow has made the name unique.
    tool_hash: Option<String>,
}

impl PhotoName {
    /// The number of folders in the name.
    pub(crate) fn depth(&self) -> usize {
        self.folders.len()
    }

    /// Takes apart a path of any system, or an address.
    pub fn parse(text: &str) -> Self {
        let path: String = path_in(text.trim()).replace('\\', "/").nfc().collect();
        let mut parts = Vec::new();
        for part in path.split('/').filter(|&part| !part.is_empty() && part != ".") {
            if part == ".." && parts.last().is_some_and(|&last| last != "..") {
                _ = parts.pop()
            } else {
                parts.push(part)
            }
        }
        let spelling = if path.starts_with('/') { format!("/{}", parts.join("/")) } else { parts.join("/") };
        let file = parts.pop().unwrap_or_default();
        let stem = ImageId::stem(file);
        let is_an_upload = matches!(parts[..], [.., "upload", project] if project.parse::<u32>().is_ok());
        let (original, tool_hash) = without_tool_hash(stem, is_an_upload);
        // Such names are unique in whichever folder they are kept.
        if tool_hash.is_some() || is_an_upload || stem.starts_with("COCO_") {
            parts.clear();
        }
        let loose = |part: &str| percent_decode_str(part).decode_utf8_lossy().nfc().collect::<String>().to_lowercase();
        Self {
            folders: parts.into_iter().filter(|&part| part != "..").map(loose).collect(),
            stem: stem.to_owned(),
            ending: file[stem.len()..].trim_start_matches('.').to_lowercase().replace("jpeg", "jpg"),
            loose_stem: ImageId::number_in(original).map_or_else(|| loose(original), |id| id.to_string()),
            tool_hash: tool_hash.map(str::to_lowercase),
            spelling,
        }
    }

    /// The whole path, with forward slashes and composed accents.
    pub fn spelling(&self) -> &str {
        &self.spelling
    }

    /// Whether it has a photo's ending, as a bare id has not.
    pub fn has_ending(&self) -> bool {
        !self.ending.is_empty()
    }

    /// Whether it has an ending or a folder. A bare number or word is an id.
    pub fn is_a_path(&self) -> bool {
        self.has_ending() || self.spelling.contains('/')
    }

    /// Whether the two may be one photo, were there no other.
    pub fn agrees_with(&self, other: &Self) -> bool {
        !NameIndex::new(std::slice::from_ref(other)).candidates(self).is_empty()
    }

    /// The name without its folders and its ending, as loosely as it is matched.
    pub(crate) fn loose_stem(&self) -> &str {
        &self.loose_stem
    }
}

/// The path of an address, or that which Label Studio serves from local storage.
fn path_in(text: &str) -> std::borrow::Cow<'_, str> {
    let of_address = || text.split_once("://").map(|(_, rest)| &rest[rest.find('/').unwrap_or(0)..]);
    match text.split_once("local-files/?d=").map(|(_, path)| path).or_else(of_address) {
        Some(path) => percent_decode_str(path.split(['?', '#']).next().unwrap_or(path)).decode_utf8_lossy(),
        None => text.into(),
    }
}

/// Roboflow exports `cat.jpg` as `cat_jpg.rf.HASH.jpg`, and Label Studio as `HASH-cat.jpg`.
fn without_tool_hash(stem: &str, is_an_upload: bool) -> (&str, Option<&str>) {
    if let Some((renamed, hash)) = stem.rsplit_once(".rf.") {
        return (renamed.rsplit_once('_').map_or(renamed, |(original, _)| original), Some(hash));
    }
    // Elsewhere, eight digits are more likely a date.
    let is_a_hash = |prefix: &str| {
        prefix.len() == UPLOAD_PREFIX_DIGITS
            && prefix.bytes().all(|byte| byte.is_ascii_hexdigit())
            && (is_an_upload || prefix.parse::<u64>().is_err())
    };
    stem.split_once('-').filter(|(prefix, _)| is_a_hash(prefix)).map_or((stem, None), |(hash, rest)| (rest, Some(hash)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(a: &str, b: &str) -> bool {
        PhotoName::parse(a).agrees_with(&PhotoName::parse(b))
    }

    #[test]
    fn the_spellings_of_one_name_agree() {
        for spelling in [
            "toys\\Red ball é.JPG",
            "C:\\Users\\me\\toys\\red ball é.jpeg",
            "./pets/../toys//red ball e\u{301}.png",
            "https://example.org/toys/red%20ball%20%C3%A9.jpg?size=2",
            "/data/local-files/?d=toys/red%20ball%20%C3%A9.jpg",
            "/data/upload/7/12345678-red_ball_é.jpg",
            "train/red-ball-é_jpg.rf.0f3a.jpg",
            "red ball é",
        ] {
            assert!(agree(spelling, "toys/red ball é.jpg") && agree("toys/red ball é.jpg", spelling), "{spelling}");
        }
        assert!(agree("val2014/COCO_val2014_000042.jpg", "images/42.webp"));
    }

    #[test]
    fn other_folders_dates_and_hashes_are_other_photos() {
        for (a, b) in [
            ("dogs/1.jpg", "cats/1.jpg"),
            ("train/dogs/1.jpg", "val/dogs/1.jpg"),
            ("hotdogs/1.jpg", "dogs/1.jpg"),
            ("20240101-a.jpg", "a.jpg"),
            ("0a0a0a0a-a.jpg", "0b0b0b0b-a.jpg"),
            ("a_jpg.rf.01.jpg", "a_jpg.rf.02.jpg"),
            ("a-b.jpg", "a_b.jpg"),
        ] {
            assert!(!agree(a, b) && !agree(b, a), "{a} {b}");
        }
    }
}
