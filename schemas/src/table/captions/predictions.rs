//! A system's captions, and which image of the references each is of.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use tracing::warn;

use super::record::{ImageKey, Record};
use super::{References, read_records};
use crate::{Error, ImageId, Result};

/// One caption for each of some images, in any layout that references may have.
#[derive(Debug)]
pub struct Predictions {
    path: PathBuf,
    /// There is at least one.
    predicted: Vec<Predicted>,
}

#[derive(Debug)]
struct Predicted {
    /// Its file's name if it has one, and else its id.
    key: ImageKey,
    /// An id beside that.
    other_key: Option<ImageKey>,
    caption: String,
}

/// One way to know the references' images. What two of them share stands for neither.
type Index = HashMap<ImageId, Option<ImageId>>;

fn index(pairs: impl Iterator<Item = (ImageId, ImageId)>) -> Index {
    let mut index = Index::new();
    for (known_by, id) in pairs {
        index.entry(known_by).and_modify(|earlier| *earlier = earlier.filter(|&own| own == id)).or_insert(Some(id));
    }
    index
}

impl Predictions {
    /// Fails if an image has more than one caption.
    pub fn read(path: &Path) -> Result<Self> {
        let mut predicted = Vec::new();
        read_records(path, &mut |Record { key, other_key, image, .. }| {
            // COCO's list of images has ids, and no captions.
            if key.is_none() && image.captions.is_empty() {
                return Err("it has no caption".to_owned());
            }
            let key = key.or(image.file_name.as_deref().map(ImageKey::of_text)).ok_or("it names no image")?;
            let own = |caption| Predicted { key: key.clone(), other_key: other_key.clone(), caption };
            predicted.extend(image.captions.into_iter().map(own));
            Ok(())
        })?;
        if predicted.is_empty() {
            return Err(Error::input(path, "there are no captions", "name a file that has some"));
        }
        let predictions = Self { path: path.to_owned(), predicted };
        predictions.by_id()?;
        Ok(predictions)
    }

    /// Under the ids that they have by themselves.
    pub fn by_id(&self) -> Result<BTreeMap<ImageId, String>> {
        self.under(self.predicted.iter().map(|own| own.key.id()))
    }

    fn under(&self, ids: impl Iterator<Item = ImageId>) -> Result<BTreeMap<ImageId, String>> {
        let mut captions = BTreeMap::new();
        let is_repeated = |(id, own): &(ImageId, &Predicted)| captions.insert(*id, own.caption.clone()).is_some();
        let repeated = Vec::from_iter(ids.zip(&self.predicted).filter(is_repeated).map(|(_, own)| &own.key));
        if !repeated.is_empty() {
            let problem = format!("more than one caption for the images {}", ImageId::list(&repeated));
            return Err(Error::input(&self.path, problem, "keep one caption an image"));
        }
        Ok(captions)
    }

    /// Under the ids of `references`, the file `source`. All go by one kind of key: names by the references' file names
    /// before their ids, and numbers by their ids, or else by their further ids, or else by their file names.
    pub fn joined(&self, references: &References, source: &Path) -> Result<BTreeMap<ImageId, String>> {
        let list = &references.list;
        let ids = index(list.keys().map(|&id| (id, id)));
        let other_ids = index(references.other_ids.iter().copied());
        let names =
            index(list.iter().filter_map(|(&id, image)| Some((ImageId::of_name(image.file_name.as_ref()?), id))));
        let are_names = self.predicted.iter().any(|own| matches!(own.key, ImageKey::Word(_)));
        let indices = if are_names { [&names, &ids, &other_ids] } else { [&ids, &other_ids, &names] };
        let look_up = |index: &Index, key: fn(&Predicted) -> Option<&ImageKey>| {
            Vec::from_iter(self.predicted.iter().map(|own| index.get(&key(own)?.id()).copied().flatten()))
        };
        let mut readings = Vec::from_iter(indices.map(|index| look_up(index, |own| Some(&own.key))));
        // An id counts only where no file name could contradict it.
        if readings[0].iter().all(Option::is_none) {
            readings.extend([&ids, &other_ids].map(|index| look_up(index, |own| own.other_key.as_ref())));
        }
        // A name that the references' names lack is not taken for the number in it.
        let is_usable = |rank: usize| !(are_names && (1..3).contains(&rank) && readings[0].iter().any(Option::is_some));
        let usable =
            Vec::from_iter(readings.iter().enumerate().filter(|&(rank, _)| is_usable(rank)).map(|(_, ids)| ids));
        let best = usable.iter().rev().max_by_key(|ids| ids.iter().flatten().count()).map_or(&[][..], |ids| ids);
        let lacks_captions = |id: &Option<ImageId>| id.is_none_or(|id| list[&id].captions.is_empty());
        let unknown = Vec::from_iter(
            best.iter().zip(&self.predicted).filter(|(id, _)| lacks_captions(id)).map(|(_, own)| &own.key),
        );
        if !unknown.is_empty() {
            let problem = format!("{} has no caption for the images {}", source.display(), ImageId::list(&unknown));
            return Err(Error::input(
                &self.path,
                problem,
                "score against the references of the same data set and split",
            ));
        }
        if HashSet::<&Vec<_>>::from_iter(usable.iter().copied().filter(|ids| ids.iter().all(Option::is_some))).len() > 1
        {
            warn!(
                "the numbers in {} fit {} in two ways, and are taken as its ids\n  remedy: give file names in their place",
                self.path.display(),
                source.display()
            );
        }
        self.under(best.iter().flatten().copied())
    }
}
