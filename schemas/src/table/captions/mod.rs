//! Lists of images and their captions, in the layouts that this field has. A file is told by its content.

mod cell;
mod json_layouts;
mod predictions;
mod record;
mod text_layouts;

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

pub use predictions::Predictions;
pub(crate) use record::ImageKey;
use record::Record;

use super::{Example, Reader};
use crate::io::input;
use crate::{Error, ImageId, Result, Split};

/// For the remedy of a file that is none of them.
const LAYOUTS: &str = "one of these: COCO's, nocaps', VizWiz's, Karpathy's or TextCaps' JSON; a JSON array or JSON Lines of \
    {\"image\": …, \"caption\": …}; a JSON object of images and their captions; CSV or TSV with the columns `image` and \
    `caption`; a Flickr token file; Oscar's TSV; or mcnoc's shards";
/// A layout is told from this much of a file.
const START_BYTES: u64 = 1 << 16;

/// What a list says of one image.
#[derive(Clone, Debug, Default)]
pub struct Described {
    /// Its photo.
    pub file_name: Option<String>,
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
        self.file_name
            .clone()
            .filter(|name| ImageId::hashed(ImageId::stem(name)) == id)
            .unwrap_or_else(|| id.to_string())
    }
}

/// Every image of a list.
pub type List = BTreeMap<ImageId, Described>;

/// A list, and the further ids that it knows its images by.
#[derive(Debug, Default)]
pub struct References {
    /// The images.
    pub list: List,
    /// Each further id, such as Karpathy's `imgid`, with the image's own.
    other_ids: Vec<(ImageId, ImageId)>,
}

/// In a folder or a zip archive, every `captions*` file is read.
pub fn read(path: &Path) -> Result<List> {
    References::read(path).map(|references| references.list)
}

impl References {
    /// As [`read`] does.
    pub fn read(path: &Path) -> Result<Self> {
        let mut all = Self::default();
        for file in files(path)? {
            let mut own = Self::default();
            read_records(&file, &mut |record| own.add(record))?;
            let in_training_file = file.file_name().is_some_and(|name| name.to_string_lossy().contains("train"));
            for (id, image) in own.list {
                let name = |image: &Described| image.file_name.as_deref().map(ImageId::of_name);
                if all.list.get(&id).and_then(name).zip(name(&image)).is_some_and(|(earlier, now)| earlier != now) {
                    let problem = format!("the image {id} is another photo here than in a file before it");
                    return Err(Error::input(&file, problem, "name one of the files, or number their images apart"));
                }
                all.list.insert(id, Described { in_training_file, ..image });
            }
            all.other_ids.extend(own.other_ids);
        }
        if all.list.is_empty() {
            return Err(Error::input(path, "it lists no image", "name a file that has some"));
        }
        Ok(all)
    }

    fn add(&mut self, record: Record) -> Result<(), String> {
        let id = record.id().ok_or("it names no image")?;
        let Record { key, other_key, image, has_all_captions } = record;
        let known = self.list.entry(id).or_default();
        let is_numbered = key.is_some();
        match known.file_name.as_ref().zip(image.file_name.as_ref()).filter(|(earlier, now)| earlier != now) {
            Some((earlier, now)) if is_numbered => return Err(format!("`{now}` and `{earlier}` have one id")),
            Some((earlier, now)) => {
                return Err(format!(
                    "`{now}` and `{earlier}` differ only in their folders or endings, so they would be one image"
                ));
            }
            None => {}
        }
        if let Some((earlier, now)) = known.split.zip(image.split).filter(|(earlier, now)| earlier != now) {
            return Err(format!(
                "`{}` is in {now} here, and in {earlier} above",
                image.file_name.unwrap_or(id.to_string())
            ));
        }
        if has_all_captions {
            known.captions.clear();
        }
        known.captions.extend(image.captions);
        known.file_name = known.file_name.take().or(image.file_name);
        known.url = known.url.take().or(image.url);
        known.domain = known.domain.take().or(image.domain);
        known.size = known.size.or(image.size);
        known.split = known.split.or(image.split);
        self.other_ids.extend(other_key.map(|other| (other.id(), id)));
        Ok(())
    }
}

/// Its `captions*` files, or if it has none, its shards.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    input::members(path, "captions").or_else(|error| {
        let is_shard = |file: &PathBuf| input::kind(file) == "parquet";
        let shards = input::files(path).ok().filter(|files| path.is_dir() && files.iter().all(is_shard));
        shards.filter(|files| !files.is_empty()).ok_or(error)
    })
}

/// Takes a record, or says what is wrong with it.
type Accept<'a> = &'a mut dyn FnMut(Record) -> Result<(), String>;

/// It opens `path` once, so that a pipe serves too.
fn read_records(path: &Path, accept: Accept) -> Result<()> {
    if is_parquet(path) {
        let record = |(id, super::Annotations { captions, domain, .. }): (ImageId, _)| Record {
            key: Some(ImageKey::Number(id)),
            image: Described { captions, domain, ..Described::default() },
            ..Record::default()
        };
        let mut records = Reader::<Example>::open(path)?.annotations()?.into_iter().map(record);
        return records.try_for_each(accept).map_err(|problem| Error::input(path, problem, "run `make shards`"));
    }
    let mut stream = input::open(path)?;
    let mut start = Vec::new();
    stream.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(|cause| Error::reading(path, &cause))?;
    let text = String::from_utf8_lossy(&start).trim_start().to_owned();
    let stream = Box::new(Cursor::new(start).chain(stream));
    // A sheet's title may start with a bracket too.
    let is_array = text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', '[', ']', '"']));
    let first_line = text.lines().next().unwrap_or_default();
    if text.starts_with('{') || is_array || (text.starts_with('[') && input::kind(path) == "json") {
        json_layouts::read(path, first_line, stream, accept)
    } else {
        text_layouts::read(path, first_line, stream, accept)
    }
}

fn is_parquet(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"PAR1"
}

fn unknown_layout(path: &Path, detail: &str) -> Error {
    Error::input(path, format!("its layout is unknown: {detail}"), format!("give {LAYOUTS}"))
}

#[cfg(test)]
mod tests;
