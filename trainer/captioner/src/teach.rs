//! Teaches objects by example photos: it adds them to an objects file, and calibrates their thresholds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_model::Scene;
use mcnoc_model::tuning::{HEADROOM, HIGHEST_THRESHOLD, MOST_LOOKALIKES};
use mcnoc_runner::progress_bar;
use mcnoc_schemas::io::{input, output, photo_files};
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassId, ClassTable, Error, ImageId};
use mcnoc_vision::Photo;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use crate::captioner::{CaptionError, Captioner};
use crate::options::LoadOptions;
use crate::trained::ModelSource;

/// The settings that teaching reads.
pub const TEACHING_SETTINGS: &[&str] = &["reason", "decode.threshold"];

/// What [`teach`] is given. Start from the default.
#[derive(Clone, Debug, Default)]
pub struct Lesson {
    /// Each object's name, with photos of it or folders of them.
    pub objects: Vec<(String, Vec<PathBuf>)>,
    /// Photos that show none of them, or folders of those.
    pub without: Vec<PathBuf>,
}

/// How well one object is told apart.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Taught {
    /// As the file has it.
    pub name: String,
    /// The score that it needs.
    pub threshold: f64,
    /// The threshold that its photos gave, if the file has one that was set by hand, which stays.
    pub unused_threshold: Option<f64>,
    /// Its score in each of its examples, as if that were a new photo.
    pub examples: Vec<(PathBuf, f32)>,
    /// Its score in each photo that lacks it, the highest first.
    pub lacking: Vec<(PathBuf, f32)>,
}

/// Adds the photos of `lesson` to the objects file at `path`, which need not exist, and keeps all else that it has.
/// Each threshold is set above the object's scores in the photos that lack it, if there are any, unless the user has
/// set it by hand.
pub fn teach(
    source: &ModelSource,
    options: &LoadOptions,
    lesson: &Lesson,
    path: &Path,
) -> Result<Vec<Taught>, CaptionError> {
    let mut options = options.clone();
    options.added_objects = if path.exists() { UserObject::read_file(path)? } else { Vec::new() };
    let without = photo_files(&lesson.without)?;
    let mut new_photos = Vec::new();
    for (name, photos) in &lesson.objects {
        new_photos.push(add_photos(&mut options.added_objects, name, photo_files(photos)?, &without)?);
    }
    let captioner = Captioner::load(source, &options)?;

    let mut examples = Vec::new();
    for (index, object) in options.added_objects.iter().enumerate() {
        for file in photo_files(&object.photos)? {
            examples.push((index, captioner.scorer.vectors_of_file(&file)?, file));
        }
    }
    let mut judge = Judge { captioner: &captioner, scores: BTreeMap::new() };
    let mut taught = Vec::new();
    let progress = progress_bar(new_photos.len() as u64, "calibrating {wide_bar} {pos}/{len}");
    for (index, _) in progress.wrap_iter(new_photos.iter()) {
        let (its_examples, others): (Vec<_>, Vec<_>) = examples.iter().partition(|(owner, ..)| owner == index);
        let likeness = |(_, vectors, _): &&_| {
            its_examples.iter().map(|example| example.1.weight(vectors)).fold(f32::MIN, f32::max)
        };
        // A photo that is an example of both has both.
        let mut others =
            Vec::from_iter(others.into_iter().filter(|other| its_examples.iter().all(|example| example.2 != other.2)));
        others.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        let lacking = without.iter().chain(others.iter().take(MOST_LOOKALIKES).map(|other| &other.2));
        taught.push(judge.calibrate(
            &options.added_objects[*index],
            its_examples.iter().map(|example| &example.2),
            lacking,
        )?);
    }
    progress.finish_and_clear();
    write(path, taught.iter_mut().zip(new_photos.iter().map(|(_, photos)| &photos[..])))?;
    Ok(taught)
}

/// Gives the index of the object, and those of `photos` that it did not have.
fn add_photos(
    objects: &mut Vec<UserObject>,
    name: &str,
    mut photos: Vec<PathBuf>,
    without: &[PathBuf],
) -> Result<(usize, Vec<PathBuf>), Error> {
    let is_it = |object: &UserObject| ClassTable::normalise(&object.name) == ClassTable::normalise(name);
    let index = objects.iter().position(is_it).unwrap_or_else(|| {
        objects.push(UserObject::named(name.trim()));
        objects.len() - 1
    });
    let object = &mut objects[index];
    object.check().map_err(|(problem, _)| Error::setting("NAME", problem, "give a noun, such as \"robot vacuum\""))?;
    if object.is_place() || object.spoken.as_ref().is_some_and(Vec::is_empty) {
        let problem = format!("the file says that no caption is to name `{name}`");
        return Err(Error::setting("NAME", problem, "remove its `parent = \"place\"` or its `spoken = []`"));
    }
    if let Some(both) = photos.iter().find(|photo| without.iter().any(|other| real(other) == real(photo))) {
        return Err(Error::input(
            both,
            format!("it is a photo of `{name}`, and one of --without"),
            "take it out of one",
        ));
    }
    let mut known = HashSet::<PathBuf>::from_iter(photo_files(&object.photos)?.iter().map(real));
    photos.retain(|photo| known.insert(real(photo)));
    object.photos.extend_from_slice(&photos);
    Ok((index, photos))
}

fn real(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned())
}

/// Scores each photo once, for all objects.
struct Judge<'a> {
    captioner: &'a Captioner,
    scores: BTreeMap<PathBuf, Vec<(ClassId, f32)>>,
}

impl Judge<'_> {
    fn score(&mut self, path: &Path, class: Option<ClassId>) -> Result<(PathBuf, f32), CaptionError> {
        if !self.scores.contains_key(path) {
            let Captioner { scorer, decoder, .. } = self.captioner;
            let image = self.captioner.extractor.detector.regions(ImageId(0), &Photo::open(path)?);
            let scores = scorer.scores_of(scorer.vectors_of_file(path)?, true);
            let reasoned =
                decoder.reason(&[Scene { image: &image, opinion: Some(&scores) }], &self.captioner.options().reason);
            let objects = reasoned.map_err(CaptionError::Image)?.into_iter().flat_map(|reasoned| reasoned.objects);
            self.scores.insert(path.to_owned(), objects.map(|object| (object.class, object.score)).collect());
        }
        let found = self.scores[path].iter().find(|(other, _)| Some(*other) == class);
        Ok((path.to_owned(), found.map_or(0.0, |&(_, score)| score)))
    }

    fn calibrate<'a>(
        &mut self,
        object: &UserObject,
        examples: impl Iterator<Item = &'a PathBuf>,
        lacking: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Taught, CaptionError> {
        let class = self.captioner.decoder.spec().class_of_added(&ClassTable::normalise(&object.name));
        let examples = examples.map(|path| self.score(path, class)).collect::<Result<_, _>>()?;
        let mut lacking = lacking.map(|path| self.score(path, class)).collect::<Result<Vec<_>, _>>()?;
        lacking.sort_by(|a, b| b.1.total_cmp(&a.1));
        let usual = self.captioner.threshold(&self.captioner.options());
        let threshold = match lacking.first() {
            Some(&(_, highest)) => {
                ((100.0 * HEADROOM * f64::from(highest)).ceil() / 100.0).min(HIGHEST_THRESHOLD).max(usual)
            }
            None => object.threshold.unwrap_or(usual),
        };
        Ok(Taught { name: object.name.clone(), threshold, unused_threshold: None, examples, lacking })
    }
}

/// The file is read again here, since another lesson may have ended meanwhile.
fn write<'a>(path: &Path, lessons: impl Iterator<Item = (&'a mut Taught, &'a [PathBuf])>) -> Result<(), Error> {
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
            let photo = std::path::absolute(photo).map_err(|cause| Error::reading(photo, &cause))?;
            let text = photo.strip_prefix(&folder).unwrap_or(&photo).to_str();
            listed.push(text.ok_or_else(|| Error::input(&photo, "its name is not UTF-8", "rename it"))?);
        }
        if !taught.lacking.is_empty() {
            set_threshold(object, taught);
        }
    }
    output::write(path, file.to_string())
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
