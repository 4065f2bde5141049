//! Gathers the records of one or more lists into images, each with an id of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::columns::{ColumnChoice, Purpose};
use super::reading::Reading;
use super::record::{ImageKey, Record};
use super::{Described, List};
use crate::table::photo_names::{PhotoName, ids_of_photos};
use crate::{Error, ImageId, Result};

/// A list, and the further ids that it knows its images by.
#[derive(Debug, Default)]
pub struct References {
    /// The images.
    pub list: List,
    /// The names of the columns that its files have.
    pub columns: BTreeSet<String>,
    /// Each further id, such as Karpathy's `imgid`, with the image's own.
    pub(super) other_ids: Vec<(ImageId, ImageId)>,
    /// The images whose ids the list itself gives.
    pub(super) numbered: HashSet<ImageId>,
}

/// What tells an image from the others of its list.
#[derive(Clone, Eq, Hash, PartialEq)]
enum Identity {
    Number(ImageId),
    Spelling(String),
}

struct Gathered {
    /// As it was first written.
    key: ImageKey,
    image: Described,
    other_keys: BTreeSet<ImageId>,
    /// The last file that had it, and how many captions the files before that gave.
    last_file: usize,
    earlier_captions: usize,
}

#[derive(Default)]
struct Gathering {
    images: Vec<Gathered>,
    places: HashMap<Identity, usize>,
}

impl References {
    /// Reads a list, or all those of a folder or a zip archive, whose captions add up. A column of `choice` is used
    /// where a file has it.
    pub fn read(path: &Path, choice: &ColumnChoice) -> Result<Self> {
        let mut gathering = Gathering::default();
        let columns = Reading::all(path, Purpose::References, choice, &mut |file, record| gathering.add(file, record))?;
        if gathering.images.is_empty() {
            return Err(Error::input(path, "it lists no image", "name a file that has some"));
        }
        let references =
            gathering.numbered().map_err(|problem| Error::input(path, problem, "name each image in one way"))?;
        Ok(Self { columns, ..references })
    }
}

impl Gathering {
    fn add(&mut self, file: usize, record: Record) -> Result<(), String> {
        let key = record.key_or_name().ok_or("it names no image")?;
        let Record { other_keys, image, has_all_captions, .. } = record;
        let spelled = |name: &str| Identity::Spelling(PhotoName::parse(name).spelling().to_owned());
        let identity = match &key {
            ImageKey::Number(id) => Identity::Number(*id),
            ImageKey::Word(word) => spelled(word),
        };
        let place = *self.places.entry(identity).or_insert(self.images.len());
        if place == self.images.len() {
            let image = Described::default();
            self.images.push(Gathered {
                key: key.clone(),
                image,
                other_keys: BTreeSet::new(),
                last_file: file,
                earlier_captions: 0,
            });
        }
        let Gathered { image: known, other_keys: known_keys, last_file, earlier_captions, .. } =
            &mut self.images[place];
        if let Some((earlier, now)) = known.file_name.as_ref().zip(image.file_name.as_ref())
            && earlier != now
            && !PhotoName::parse(earlier).agrees_with(&PhotoName::parse(now))
        {
            return Err(format!("`{now}` and `{earlier}` have one id, {key}"));
        }
        if let Some((earlier, now)) = known.split.zip(image.split).filter(|(earlier, now)| earlier != now) {
            return Err(format!(
                "`{}` is in {now} here, and in {earlier} above",
                image.file_name.unwrap_or(key.to_string())
            ));
        }
        // Another file may know a numbered image by its name alone.
        if let Some(name) = image.file_name.as_ref().filter(|_| known.file_name.is_none()) {
            self.places.entry(spelled(name)).or_insert(place);
        }
        if std::mem::replace(last_file, file) != file {
            *earlier_captions = known.captions.len();
        }
        if has_all_captions {
            known.captions.truncate(*earlier_captions);
        }
        for caption in image.captions {
            // Two releases of a data set may lie side by side.
            if !known.captions[..*earlier_captions].contains(&caption) {
                known.captions.push(caption);
            }
        }
        known.file_name = known.file_name.take().or(image.file_name);
        known.list_folder = known.list_folder.take().or(image.list_folder);
        known.url = known.url.take().or(image.url);
        known.domain = known.domain.take().or(image.domain);
        known.size = known.size.or(image.size);
        known.split = known.split.or(image.split);
        known.in_training_file |= image.in_training_file;
        known_keys.extend(other_keys.iter().map(ImageKey::id));
        Ok(())
    }

    fn numbered(self) -> Result<References, String> {
        let mut references = References::default();
        let mut words = Vec::new();
        for gathered in &self.images {
            match &gathered.key {
                ImageKey::Number(id) => _ = references.numbered.insert(*id),
                ImageKey::Word(word) => words.push(word.as_str()),
            }
        }
        self.require_no_bare_namesake()?;
        let mut ids = ids_of_photos(&words, references.numbered.iter().copied()).into_iter();
        for Gathered { key, mut image, other_keys, .. } in self.images {
            let id = match key {
                ImageKey::Number(id) => id,
                ImageKey::Word(word) => {
                    // The word is the only name that an image without a file has.
                    image.file_name.get_or_insert(word);
                    ids.next().unwrap_or_default()
                }
            };
            references.other_ids.extend(other_keys.into_iter().map(|other| (other, id)));
            references.list.insert(id, image);
        }
        Ok(references)
    }

    /// Two paths may be two photos. `elk` beside `elk.jpg` is more likely one, whose captions would be parted.
    fn require_no_bare_namesake(&self) -> Result<(), String> {
        let is_bare = |gathered: &Gathered| {
            let name = gathered.image.file_name.clone().unwrap_or_else(|| gathered.key.to_string());
            !PhotoName::parse(&name).is_a_path()
        };
        let mut by_id = HashMap::<ImageId, &Gathered>::new();
        for gathered in &self.images {
            if let Some(other) =
                by_id.insert(gathered.key.id(), gathered).filter(|other| is_bare(other) || is_bare(gathered))
            {
                return Err(format!("`{}` and `{}` may be one image or two", other.key, gathered.key));
            }
        }
        Ok(())
    }
}
