//! The `.txt` file beside each photo.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input::PHOTO_ENDINGS;

/// `elk.txt` for `elk.jpg`, or `elk.jpg.txt` if there is one, or if another photo such as `elk.png` lies beside it.
pub(super) fn text_file(photo: &Path) -> PathBuf {
    let endings = PHOTO_ENDINGS.iter().flat_map(|ending| [ending.to_string(), ending.to_uppercase()]);
    let mut others = endings.filter(|ending| !photo.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)));
    let longer = photo.with_added_extension("txt");
    let shorter = photo.with_extension("txt");
    let is_ambiguous = shorter == photo || others.any(|ending| photo.with_extension(ending).exists());
    if is_ambiguous || longer.exists() { longer } else { shorter }
}
