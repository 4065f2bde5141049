//! Writes what has been taught into the objects file, and keeps all else that the user has written there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{ClassTable, Error};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::Taught;
use crate::photo_scorer::real;

/// The file is read again here, since another lesson may have ended meanwhile.
pub(super) fn write<'a>(
    path: &Path,
    lessons: impl Iterator<Item = (&'a mut Taught, &'a [PathBuf])>,
) -> Result<(), Error> {
    let _lock = output::lock_for_change(path)?;
    let text = if path.exists() { input::read_text(path)? } else { String::new() };
    let damaged = |problem: &dyn std::fmt::Display| Error::input(path, problem, "mend the TOML, and teach again");
    let mut file: DocumentMut = text.parse().map_err(|cause| damaged(&cause))?;
    let folder = output::create_parent(path)?.canonicalize().map_err(|cause| Error::writing(path, cause))?;
    let keys = file.iter().map(|(key, _)| (ClassTable::normalise(key), key.to_owned()));
    let keys = HashMap::<String, String>::from_iter(keys);
    for (taught, photos) in lessons {
        if let Some(key) = keys.get(&ClassTable::normalise(&taught.name)) {
            taught.name.clone_from(key);
        }
        let object = file.entry(&taught.name).or_insert(Item::Table(Table::new()));
        // A table on one line has no room for the threshold's comment.
        if let Some(inline) = object.as_inline_table() {
            let comment = inline.decor().suffix().cloned().unwrap_or_default();
            let mut table = inline.clone().into_table();
            table.decor_mut().set_suffix(comment);
            *object = Item::Table(table);
            let above = file.key(&taught.name).and_then(|key| key.leaf_decor().prefix().cloned()).unwrap_or_default();
            file.key_mut(&taught.name).into_iter().for_each(|mut key| key.leaf_decor_mut().clear());
            file[&taught.name].as_table_mut().into_iter().for_each(|table| table.decor_mut().set_prefix(above.clone()));
        }
        let object = file[&taught.name].as_table_like_mut();
        let object = object.ok_or_else(|| damaged(&format!("`{}` is no table", taught.name)))?;
        let listed = object.entry("photos").or_insert(Item::Value(Array::new().into()));
        if let Some(only) = listed.as_value().filter(|value| value.is_str()).cloned() {
            let mut list = Value::from(Array::from_iter([only.as_str().unwrap_or_default()]));
            list.decor_mut().clone_from(only.decor());
            *listed = Item::Value(list);
        }
        let listed = listed.as_array_mut();
        let listed = listed.ok_or_else(|| damaged(&format!("the photos of `{}` are no list", taught.name)))?;
        let known =
            HashSet::<PathBuf>::from_iter(listed.iter().filter_map(|photo| Some(real(folder.join(photo.as_str()?)))));
        for photo in photos.iter().filter(|photo| !known.contains(&real(photo))) {
            listed.push(as_listed(photo, &folder)?);
        }
        if !taught.mistaken_for.is_empty() {
            object.entry("mistaken_for").or_insert(Item::Value(Array::from_iter(&taught.mistaken_for).into()));
        }
        if !taught.boxes.is_empty() {
            let boxes = object.entry("boxes").or_insert(Item::Table(Table::new())).as_table_like_mut();
            set_boxes(
                boxes.ok_or_else(|| damaged(&format!("the boxes of `{}` are no table", taught.name)))?,
                taught,
                &folder,
            )?;
        }
        if !(taught.lacking.is_empty() && taught.ordinary.is_empty()) {
            set_threshold(object, taught);
        }
    }
    output::write(path, file.to_string())
}

/// The path of `photo` as a file in `folder` writes it.
fn as_listed(photo: &Path, folder: &Path) -> Result<String, Error> {
    let photo = std::path::absolute(photo).map_err(|cause| Error::reading(photo, &cause))?;
    let text = photo.strip_prefix(folder).unwrap_or(&photo).to_str();
    text.map(str::to_owned).ok_or_else(|| Error::input(&photo, "its name is not UTF-8", "rename it"))
}

/// Writes each box of `taught` that `boxes` do not have as it is.
fn set_boxes(boxes: &mut dyn TableLike, taught: &Taught, folder: &Path) -> Result<(), Error> {
    let keys =
        HashMap::<PathBuf, String>::from_iter(boxes.iter().map(|(key, _)| (real(folder.join(key)), key.to_owned())));
    let number = |side: &Value| side.as_float().or(side.as_integer().map(|whole| whole as f64)).map(|side| side as f32);
    for (photo, corners) in &taught.boxes {
        let key = keys.get(&real(photo)).cloned().map_or_else(|| as_listed(photo, folder), Ok)?;
        let item = boxes.entry(&key).or_insert(Item::None);
        if !item.as_array().is_some_and(|sides| sides.iter().map(number).eq(corners.0.map(Some))) {
            *item = Item::Value(Array::from_iter(corners.0.map(|side| side.round() as i64)).into());
        }
    }
    Ok(())
}

/// The comment by which a threshold is known to be calibrated. It repeats the value, so that an edit shows.
fn calibration_comment(threshold: f64) -> String {
    format!(" # `mcnoc teach` chose {threshold}, and keeps any other value")
}

/// Writes the threshold of `taught` into its table, unless that has one which was set by hand.
fn set_threshold(object: &mut dyn TableLike, taught: &mut Taught) {
    let stored = object.get("threshold").and_then(Item::as_value);
    if let Some(stored) = stored
        && let Some(number) = stored.as_float().or(stored.as_integer().map(|whole| whole as f64))
        && stored.decor().suffix().and_then(|comment| comment.as_str()) != Some(&calibration_comment(number))
    {
        taught.unused_threshold = Some(std::mem::replace(&mut taught.threshold, number));
        return;
    }
    // The key stays in its place, with any comment above it.
    let item = object.entry("threshold").or_insert(Item::None);
    *item = Item::Value(Value::from(taught.threshold).decorated(" ", calibration_comment(taught.threshold)));
}
