//! Teaches objects by example photos: it adds them to an objects file, and calibrates their thresholds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{input, output, photo_files};
use mcnoc_schemas::runner::progress_bar;
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassId, ClassTable, Error, ImageId};
use mcnoc_vision::Photo;
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use crate::captioner::{CaptionError, Captioner, LoadOptions};
use crate::trained::ModelSource;

/// Of the other objects' examples, this many of the most alike count as photos that lack an object.
const MOST_LOOKALIKES: usize = 5;
/// A threshold lies this many times as high as the best score of a photo that lacks the object.
const HEADROOM: f64 = 1.1;
const HIGHEST_THRESHOLD: f64 = 0.95;

/// What [`teach`] is given. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Lesson {
    /// Each object's name, with photos of it or folders of them.
    pub objects: Vec<(String, Vec<PathBuf>)>,
    /// Photos that show none of them, or folders of those.
    pub without: Vec<PathBuf>,
}

/// How well one object is told apart.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Taught {
    /// As the file has it.
    pub name: String,
    /// The score that it needs.
    pub threshold: f64,
    /// Its score in each of its examples, as if that were a new photo.
    pub examples: Vec<(PathBuf, f32)>,
    /// Its score in each photo that lacks it, the highest first.
    pub lacking: Vec<(PathBuf, f32)>,
}

/// Adds the photos of `lesson` to the objects file at `path`, which need not exist, and keeps all else that it has.
/// Each threshold is set above the object's scores in the photos that lack it, if there are any.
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
            examples.push((index, captioner.viewer.vectors_of_file(&file)?, file));
        }
    }
    let mut judge = Judge { captioner: &captioner, scores: BTreeMap::new() };
    let mut taught = Vec::new();
    let progress = progress_bar(new_photos.len() as u64, "calibrating {wide_bar} {pos}/{len}");
    for (index, _) in progress.wrap_iter(new_photos.iter()) {
        let (own, others): (Vec<_>, Vec<_>) = examples.iter().partition(|(owner, ..)| owner == index);
        let likeness =
            |(_, vectors, _): &&_| own.iter().map(|example| example.1.weight(vectors)).fold(f32::MIN, f32::max);
        // A photo that is an example of both has both.
        let mut others =
            Vec::from_iter(others.into_iter().filter(|other| own.iter().all(|example| example.2 != other.2)));
        others.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        let lacking = without.iter().chain(others.iter().take(MOST_LOOKALIKES).map(|other| &other.2));
        taught.push(judge.calibrate(&options.added_objects[*index], own.iter().map(|example| &example.2), lacking)?);
    }
    progress.finish_and_clear();
    write(path, taught.iter().zip(new_photos.iter().map(|(_, photos)| &photos[..])))?;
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
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    if let Some(both) = photos.iter().find(|photo| without.iter().any(|other| real(other) == real(photo))) {
        return Err(Error::input(
            both,
            format!("it is a photo of `{name}`, and one of --without"),
            "take it out of one",
        ));
    }
    let mut known = Vec::from_iter(photo_files(&object.photos)?.iter().map(real));
    photos.retain(|photo| {
        known.push(real(photo));
        !known[..known.len() - 1].contains(&real(photo))
    });
    object.photos.extend_from_slice(&photos);
    Ok((index, photos))
}

/// Scores each photo once, for all objects.
struct Judge<'a> {
    captioner: &'a Captioner,
    scores: BTreeMap<PathBuf, Vec<(ClassId, f32)>>,
}

impl Judge<'_> {
    fn score(&mut self, path: &Path, class: Option<ClassId>) -> Result<(PathBuf, f32), CaptionError> {
        if !self.scores.contains_key(path) {
            let Captioner { viewer, decoder, .. } = self.captioner;
            let image = self.captioner.regions(ImageId(0), &Photo::open(path)?);
            let view = viewer.view_of(viewer.vectors_of_file(path)?, true);
            let reasoned = decoder.reason_matched(&[&image], &[&view], &self.captioner.options().reason);
            let objects = reasoned.map_err(CaptionError::Image)?.into_iter().flat_map(|reasoned| reasoned.objects);
            self.scores.insert(path.to_owned(), objects.map(|object| (object.class, object.score)).collect());
        }
        let own = self.scores[path].iter().find(|(other, _)| Some(*other) == class);
        Ok((path.to_owned(), own.map_or(0.0, |&(_, score)| score)))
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
        Ok(Taught { name: object.name.clone(), threshold, examples, lacking })
    }
}

/// The file is read again here, since another lesson may have ended meanwhile.
fn write<'a>(path: &Path, lessons: impl Iterator<Item = (&'a Taught, &'a [PathBuf])>) -> Result<(), Error> {
    let _lock = output::lock_for_change(path)?;
    let text = if path.exists() { input::read_text(path)? } else { String::new() };
    let damaged = |problem: &dyn std::fmt::Display| Error::input(path, problem, "mend the TOML, and teach again");
    let mut file: DocumentMut = text.parse().map_err(|cause| damaged(&cause))?;
    let folder = output::create_parent(path)?.canonicalize().map_err(|cause| Error::writing(path, cause))?;
    for (taught, photos) in lessons {
        let object = file.entry(&taught.name).or_insert(Item::Table(Table::new())).as_table_like_mut();
        let object = object.ok_or_else(|| damaged(&format!("`{}` is no table", taught.name)))?;
        let listed = object.entry("photos").or_insert(Item::Value(Array::new().into())).as_array_mut();
        let listed = listed.ok_or_else(|| damaged(&format!("the photos of `{}` are no list", taught.name)))?;
        for photo in photos {
            let photo = std::path::absolute(photo).map_err(|cause| Error::reading(photo, &cause))?;
            let text = photo.strip_prefix(&folder).unwrap_or(&photo).to_str();
            listed.push(text.ok_or_else(|| Error::input(&photo, "its name is not UTF-8", "rename it"))?);
        }
        if !taught.lacking.is_empty() {
            object.insert("threshold", Item::Value(Value::from(taught.threshold)));
        }
    }
    output::write(path, file.to_string())
}
