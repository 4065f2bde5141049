//! Teaches objects by example photos: it finds each in its photos, asks what the generator calls it, calibrates its
//! threshold, and adds all that to an objects file.

mod file;
mod locate;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_language::Parser;
use mcnoc_model::Scene;
use mcnoc_model::tuning::{HEADROOM, HIGHEST_THRESHOLD, MOST_DESCRIBED, MOST_LOOKALIKES, ORDINARY_SHARE};
use mcnoc_runner::progress_bar;
use mcnoc_schemas::config::{DecodeSettings, Method};
use mcnoc_schemas::io::photo_files;
use mcnoc_schemas::table::{ImageFeatures, UserObject};
use mcnoc_schemas::{ClassId, ClassTable, Corners, Error, ImageId};
use mcnoc_vision::Photo;

use crate::captioner::{CaptionError, Captioner};
use crate::examples::PhotoVectors;
use crate::options::LoadOptions;
use crate::photo_scorer::{examples_of, real};
use crate::trained::{ModelSource, Trained};

/// The settings that teaching reads.
pub const TEACHING_SETTINGS: &[&str] = &["reason", "decode.threshold", "decode.precision"];

/// What [`teach`] is given. Start from the default.
#[derive(Clone, Debug, Default)]
pub struct Lesson {
    /// Each object's name, with photos of it or folders of them.
    pub objects: Vec<(String, Vec<PathBuf>)>,
    /// Where the first object is in some of its photos. In the others it is looked for.
    pub boxes: Vec<(PathBuf, Corners)>,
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
    /// Where it is in those examples in which it was given or found.
    pub boxes: BTreeMap<PathBuf, Corners>,
    /// What the generator calls it.
    pub mistaken_for: Vec<String>,
    /// Its score in each photo that lacks it, the highest first.
    pub lacking: Vec<(PathBuf, f32)>,
    /// Its score in each of the built-in ordinary photos, the highest first. None, if other networks have read those.
    pub ordinary: Vec<f32>,
}

/// Adds the photos of `lesson` to the objects file at `path`, which need not exist, and keeps all else that it has.
/// Each threshold is set above the object's scores in ordinary photos and in those that lack it, unless the user has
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
    for ((index, _), (photo, corners)) in new_photos.first().into_iter().cycle().zip(&lesson.boxes) {
        let object = &mut options.added_objects[*index];
        object.boxes.retain(|other, _| real(other) != real(photo));
        object.boxes.insert(photo.clone(), *corners);
        object.check().map_err(|(problem, remedy)| Error::setting("--box", problem, remedy))?;
    }
    let trained = Trained::open_with(source, &options)?;
    let (mut captioner, model) = Captioner::load_with_model(&trained, &options, &options.device.open()?)?;

    let mut seen = Seen::default();
    let parser = Parser::english();
    let progress = progress_bar(new_photos.len() as u64, "finding {wide_bar} {pos}/{len}");
    for (index, _) in progress.wrap_iter(new_photos.iter()) {
        let object = &mut options.added_objects[*index];
        locate::add_boxes(object, &captioner, &mut seen)?;
        if object.mistaken_for.is_empty() {
            object.mistaken_for = generators_words(object, &captioner, &parser)?;
        }
    }
    progress.finish_and_clear();
    let is_replaced = |stored: &&UserObject| {
        options.added_objects.iter().any(|own| ClassTable::normalise(&own.name) == ClassTable::normalise(&stored.name))
    };
    let stored = captioner.added_objects.iter().filter(|stored| !is_replaced(stored));
    let objects = Vec::from_iter(stored.chain(&options.added_objects).cloned());
    captioner.scorer.load_examples(model.spec(), &objects, &trained.extras)?;

    let mut judge = Judge::new(&captioner, seen)?;
    let mut examples = Vec::new();
    for (index, object) in options.added_objects.iter().enumerate() {
        for (file, _) in examples_of(object)? {
            examples.push((index, captioner.scorer.vectors_of_file(&file, None)?, file));
        }
    }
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
    file::write(path, taught.iter_mut().zip(new_photos.iter().map(|(_, photos)| &photos[..])))?;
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

/// What a generator that sees takes the boxes of `object` for, other than by its name.
fn generators_words(object: &UserObject, captioner: &Captioner, parser: &Parser) -> Result<Vec<String>, CaptionError> {
    let options = captioner.options();
    let plain = DecodeSettings { method: Method::Plain, samples: 0, ..options.decode };
    let name = ClassTable::normalise(&object.name);
    let mut words = Vec::new();
    for (path, &corners) in object.boxes.iter().take(MOST_DESCRIBED).filter(|_| captioner.decoder.spec().sees_photos())
    {
        let image = captioner.regions(ImageId(0), &Photo::open(path)?.cropped(corners));
        let decoded = captioner.decoder.caption(&[&image], &options.reason, &plain, f32::INFINITY);
        let template = decoded.map_err(CaptionError::Image)?.remove(0).captioned.template;
        let subject = parser.subject(&template).filter(|word| !captioner.decoder.spec().is_said_often(word));
        words.extend(subject.filter(|word| !template.contains(&name) && !words.contains(word)));
    }
    Ok(words)
}

/// The photos that have been looked at, each once for all objects.
#[derive(Default)]
struct Seen(BTreeMap<PathBuf, (ImageFeatures, PhotoVectors)>);

impl Seen {
    fn photo(&mut self, path: &Path, captioner: &Captioner) -> Result<&(ImageFeatures, PhotoVectors), Error> {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), captioner.look_at(path)?);
        }
        Ok(&self.0[path])
    }
}

/// The objects that are put forward in one photo, with their scores.
struct Scores(Vec<(ClassId, f32)>);

impl Scores {
    fn new((image, vectors): &(ImageFeatures, PhotoVectors), captioner: &Captioner) -> Result<Self, CaptionError> {
        let opinion = captioner.scorer.scores_of(vectors.clone(), true);
        let reasoned =
            captioner.decoder.reason(&[Scene { image, opinion: Some(&opinion) }], &captioner.options().reason);
        let objects = reasoned.map_err(CaptionError::Image)?.into_iter().flat_map(|reasoned| reasoned.objects);
        Ok(Self(objects.map(|object| (object.class, object.score)).collect()))
    }

    fn of(&self, class: Option<ClassId>) -> f32 {
        self.0.iter().find(|(other, _)| Some(*other) == class).map_or(0.0, |&(_, score)| score)
    }
}

/// Scores each photo once, for all objects.
struct Judge<'a> {
    captioner: &'a Captioner,
    seen: Seen,
    scores: BTreeMap<PathBuf, Scores>,
    ordinary: Vec<Scores>,
}

impl<'a> Judge<'a> {
    fn new(captioner: &'a Captioner, seen: Seen) -> Result<Self, CaptionError> {
        let ordinary = captioner.scorer.ordinary();
        let photos = ordinary.photos.iter().filter(|_| ordinary.is_complete);
        let ordinary = photos.map(|photo| Scores::new(photo, captioner)).collect::<Result<_, _>>()?;
        Ok(Self { captioner, seen, scores: BTreeMap::new(), ordinary })
    }

    fn score(&mut self, path: &Path, class: Option<ClassId>) -> Result<(PathBuf, f32), CaptionError> {
        if !self.scores.contains_key(path) {
            self.scores.insert(path.to_owned(), Scores::new(self.seen.photo(path, self.captioner)?, self.captioner)?);
        }
        Ok((path.to_owned(), self.scores[path].of(class)))
    }

    fn calibrate<'b>(
        &mut self,
        object: &UserObject,
        examples: impl Iterator<Item = &'b PathBuf>,
        lacking: impl Iterator<Item = &'b PathBuf>,
    ) -> Result<Taught, CaptionError> {
        let class = self.captioner.decoder.spec().class_of_added(&ClassTable::normalise(&object.name));
        let examples = examples.map(|path| self.score(path, class)).collect::<Result<Vec<_>, _>>()?;
        let mut lacking = lacking.map(|path| self.score(path, class)).collect::<Result<Vec<_>, _>>()?;
        lacking.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut ordinary = Vec::from_iter(self.ordinary.iter().map(|scores| scores.of(class)));
        ordinary.sort_by(|a, b| b.total_cmp(a));
        let usual = self.captioner.threshold(&self.captioner.options());
        let own = Vec::from_iter(examples.iter().map(|&(_, score)| score));
        let calibrated = threshold(own, ordinary.first().copied(), lacking.first().map(|&(_, score)| score));
        Ok(Taught {
            name: object.name.clone(),
            threshold: calibrated.map_or(object.threshold.unwrap_or(usual), |threshold| threshold.max(usual)),
            unused_threshold: None,
            examples,
            boxes: object.boxes.clone(),
            mistaken_for: object.mistaken_for.clone(),
            lacking,
            ordinary,
        })
    }
}

/// From an object's scores in its `examples`, and its highest in `ordinary` photos and in those that are known to lack it.
fn threshold(mut examples: Vec<f32>, ordinary: Option<f32>, lacking: Option<f32>) -> Option<f64> {
    examples.sort_by(f32::total_cmp);
    // A lone example is judged without itself, so its score says nothing of new photos.
    let median = examples.get(examples.len() / 2).filter(|_| examples.len() > 1).map_or(1.0, |&score| f64::from(score));
    let above = |score: f32| HEADROOM * f64::from(score);
    let needed = [ordinary.map(|score| above(score).min(ORDINARY_SHARE * median)), lacking.map(above)];
    needed.into_iter().flatten().reduce(f64::max).map(|needed| ((100.0 * needed).ceil() / 100.0).min(HIGHEST_THRESHOLD))
}

#[cfg(test)]
mod tests {
    use super::threshold;

    #[test]
    fn ordinary_photos_raise_a_threshold_less_far_than_photos_that_are_known_to_lack_the_object() {
        let of = |ordinary, lacking| threshold(vec![0.875, 0.25, 0.75], ordinary, lacking);
        assert_eq!([of(None, None), of(Some(0.25), None)], [None, Some(0.28)]);
        assert_eq!([of(Some(0.625), None), of(Some(0.25), Some(0.625))], [Some(0.38), Some(0.69)]);
    }
}
