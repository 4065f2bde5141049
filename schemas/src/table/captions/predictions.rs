//! A system's captions, and which image of the references each is of.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::columns::{ColumnChoice, Purpose};
use super::listed_photos::{are_other_files, photos_in};
use super::reading::Reading;
use super::record::ImageKey;
use super::{Described, List, References};
use crate::table::photo_names::{PhotoName, join_names};
use crate::{Error, ImageId, Result, first_few};

/// One caption for each of some images, in any layout that references may have.
#[derive(Debug)]
pub struct Predictions {
    path: PathBuf,
    /// There is at least one.
    predicted: Vec<Predicted>,
    /// The names of the columns that its files have.
    pub columns: BTreeSet<String>,
    /// The column that the user says names the images, in these or in the references.
    image_column: Option<String>,
}

#[derive(Debug)]
struct Predicted {
    /// Its file's name if it has one, and else its id.
    key: ImageKey,
    /// An id beside that.
    other_key: Option<ImageKey>,
    /// The file that its name leads to, if there is one.
    photo: Option<PathBuf>,
    caption: String,
}

/// The image of the references that each prediction is of, if any.
type Joined = Vec<Option<ImageId>>;

/// One way to know the references' images by a number. What two of them share stands for neither.
struct Numbering {
    /// The key of COCO's or Karpathy's JSON that has these numbers.
    keys: &'static [&'static str],
    images: HashMap<ImageId, Option<ImageId>>,
}

impl Numbering {
    fn new(keys: &'static [&'static str], pairs: impl Iterator<Item = (ImageId, ImageId)>) -> Self {
        let mut images = HashMap::<ImageId, Option<ImageId>>::new();
        for (number, id) in pairs {
            images
                .entry(number)
                .and_modify(|earlier| *earlier = earlier.filter(|&known| known == id))
                .or_insert(Some(id));
        }
        Self { keys, images }
    }
}

impl Predictions {
    /// Reads a file or a folder. A column of `choice` is used where a file has it.
    pub fn read(path: &Path, choice: &ColumnChoice) -> Result<Self> {
        let mut predicted = Vec::new();
        let columns = Reading::all(path, Purpose::Predictions, choice, &mut |_, record| {
            // COCO's list of images has ids, and no captions.
            if record.key.is_none() && record.image.captions.is_empty() {
                return Err("it has no caption".to_owned());
            }
            let key = record.key_or_name().ok_or("it names no image")?;
            // `mcnoc caption` prints paths from the working folder.
            let from_here = || Some(PathBuf::from(record.image.file_name.as_ref()?)).filter(|file| file.is_file());
            let photo = record.image.photo_beside_list().or_else(from_here);
            let other_key = record.other_keys.first();
            let of_caption =
                |caption| Predicted { key: key.clone(), other_key: other_key.cloned(), photo: photo.clone(), caption };
            predicted.extend(record.image.captions.iter().cloned().map(of_caption));
            Ok(())
        })?;
        if predicted.is_empty() {
            return Err(Error::input(path, "there are no captions", "name a file that has some"));
        }
        let predictions = Self { path: path.to_owned(), predicted, columns, image_column: choice.image.clone() };
        predictions.by_image(predictions.predicted.iter().map(|predicted| predicted.key.to_string()))?;
        Ok(predictions)
    }

    /// Each caption under the one of `images` that has its place. It fails if two have the same.
    fn by_image<K: Ord>(&self, images: impl Iterator<Item = K>) -> Result<BTreeMap<K, String>> {
        let mut captions = BTreeMap::new();
        let mut repeated = Vec::new();
        for (image, Predicted { key, caption, .. }) in images.zip(&self.predicted) {
            repeated.extend(captions.insert(image, caption.clone()).map(|_| key));
        }
        if !repeated.is_empty() {
            let problem = format!("more than one caption for the images {}", first_few(&repeated));
            return Err(Error::input(&self.path, problem, "keep one caption an image"));
        }
        Ok(captions)
    }

    /// The captions under the ids of `references`, the file `source`. All of them find their images in one way.
    pub fn joined(&self, references: &References, source: &Path) -> Result<BTreeMap<ImageId, String>> {
        let are_names = self.predicted.iter().any(|predicted| matches!(predicted.key, ImageKey::Word(_)));
        let joined = if are_names {
            self.by_name(references, source)?
        } else {
            self.by_number(references, source, |predicted| Some(predicted.key.id()))?
        };
        let lacks_captions = |id: &Option<ImageId>| id.is_none_or(|id| references.list[&id].captions.is_empty());
        let unknown = joined.iter().zip(&self.predicted).filter(|(id, _)| lacks_captions(id));
        let unknown = Vec::from_iter(unknown.map(|(_, predicted)| &predicted.key));
        if let Some(first) = unknown.first() {
            let mut problem = format!("{} has no caption for the images {}", source.display(), first_few(&unknown));
            let name = PhotoName::parse(&first.to_string());
            let is_a_namesake = |other: &&String| PhotoName::parse(other).loose_stem() == name.loose_stem();
            let namesakes = references.list.values().filter(|image| !image.captions.is_empty());
            let namesakes = Vec::from_iter(namesakes.flat_map(|image| &image.file_name).filter(is_a_namesake));
            if !namesakes.is_empty() {
                problem += &format!(". It has {}, which `{first}` is not known to be", first_few(&namesakes));
            }
            let remedy =
                "score against the references of the same data set and split, and give a photo the same path in both";
            return Err(Error::input(&self.path, problem, remedy));
        }
        self.by_image(joined.into_iter().flatten())
    }

    /// The captions under the files of their photos, which lie in `folder`.
    pub fn of_photos(&self, folder: &Path) -> Result<BTreeMap<PathBuf, String>> {
        let described = |Predicted { key, .. }: &Predicted| Described {
            file_name: Some(key.to_string()),
            list_folder: self.path.parent().map(Into::into),
            ..Described::default()
        };
        let list = List::from_iter((0..).map(ImageId).zip(self.predicted.iter().map(described)));
        self.by_image(photos_in(folder, &list, &self.path)?.into_iter())
    }

    fn by_name(&self, references: &References, source: &Path) -> Result<Joined> {
        let name_of = |(id, image): (&ImageId, &Described)| {
            PhotoName::parse(&image.file_name.clone().unwrap_or_else(|| id.to_string()))
        };
        let theirs = Vec::from_iter(references.list.iter().map(name_of));
        let images = Vec::from_iter(&references.list);
        let ours = Vec::from_iter(self.predicted.iter().map(|predicted| PhotoName::parse(&predicted.key.to_string())));
        let found = join_names(&ours, &theirs, |_, _, _| None).map_err(|ambiguity| ambiguity.error(&self.path))?;
        let id = |((found, predicted), name): ((Option<usize>, &Predicted), &PhotoName)| {
            let (&id, image) = images[found?];
            // Two names that only may be one are not, if each leads to a photo of its own.
            let files =
                predicted.photo.as_ref().filter(|_| *name != theirs[found.unwrap_or(0)]).zip(image.photo_beside_list());
            files.is_none_or(|(ours, theirs)| !are_other_files(ours, &theirs)).then_some(id)
        };
        let joined = Joined::from_iter(found.into_iter().zip(&self.predicted).zip(&ours).map(id));
        // An id counts only where no name of the references contradicts it.
        let stems =
            HashSet::<&str>::from_iter(theirs.iter().filter(|name| name.is_a_path()).map(PhotoName::loose_stem));
        if joined.iter().all(Option::is_some) || ours.iter().any(|name| stems.contains(name.loose_stem())) {
            return Ok(joined);
        }
        let by_own_id = self.by_number(references, source, |predicted| Some(predicted.key.id()))?;
        let by_other_id = self.by_number(references, source, |predicted| Some(predicted.other_key.as_ref()?.id()))?;
        let is_of_a_numbered_list = |joined: &Joined| {
            joined
                .iter()
                .all(|id| id.is_some_and(|id| references.numbered.contains(&id) || !references.other_ids.is_empty()))
        };
        Ok([by_other_id, by_own_id].into_iter().find(is_of_a_numbered_list).unwrap_or(joined))
    }

    /// Numbers may be the references' ids, their further ids, or the numbers in their file names.
    fn by_number(
        &self,
        references: &References,
        source: &Path,
        number: fn(&Predicted) -> Option<ImageId>,
    ) -> Result<Joined> {
        let list = &references.list;
        let in_names = list.iter().filter_map(|(&id, image)| Some((ImageId::of_name(image.file_name.as_ref()?), id)));
        let mut numberings = vec![
            Numbering::new(&["id", "cocoid"], list.keys().map(|&id| (id, id))),
            Numbering::new(&["imgid", "image_id", "img_id"], references.other_ids.iter().copied()),
            Numbering::new(&["file_name", "filename", "image"], in_names),
        ];
        // Ids that were made from the names are no numbering of their own.
        if references.numbered.is_empty() && !references.other_ids.is_empty() {
            numberings.remove(0);
        }
        let look_up = |numbering: &Numbering| {
            let id = |predicted| numbering.images.get(&number(predicted)?).copied().flatten();
            Joined::from_iter(self.predicted.iter().map(id))
        };
        let mut readings = Vec::from_iter(numberings.iter().map(|numbering| (numbering.keys, look_up(numbering))));
        let is_chosen = |keys: &[&str]| self.image_column.as_deref().is_some_and(|chosen| keys.contains(&chosen));
        let is_whole = |joined: &Joined| joined.iter().all(Option::is_some);
        if readings.iter().any(|(keys, joined)| is_chosen(keys) && is_whole(joined)) {
            readings.retain(|(keys, _)| is_chosen(keys));
        }
        let whole = Vec::from_iter(readings.iter().filter(|(_, joined)| is_whole(joined)));
        if let Some((other_keys, _)) = whole.iter().find(|(_, joined)| *joined != whole[0].1) {
            let [first, second] = [whole[0].0[0], other_keys[0]];
            let problem = format!("its numbers fit {} in two ways: by `{first}`, and by `{second}`", source.display());
            let remedy =
                format!("say which with --image-column {first} or --image-column {second}, or give file names");
            return Err(Error::input(&self.path, problem, remedy));
        }
        let best = readings.into_iter().rev().max_by_key(|(_, joined)| joined.iter().flatten().count());
        Ok(best.map(|(_, joined)| joined).unwrap_or_default())
    }
}
