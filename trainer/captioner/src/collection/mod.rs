//! Captions whole folders into a table, or into a text file beside each photo. It saves as it goes, and skips what is done.

mod table;
mod text_files;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use mcnoc_runner::Progress;
use mcnoc_schemas::io::{FoundPhotos, input, located, name_within, output, sha256};
use mcnoc_schemas::table::CaptionRow;
use mcnoc_schemas::{Error, Result, Share};
use mcnoc_vision::Photo;
use tracing::warn;

use crate::batches::in_batches;
use crate::caption::PhotoCaption;
use crate::captioner::{CaptionError, Captioner};
use crate::options::CaptionOptions;
use table::{CaptionTable, Rows};
use text_files::text_file;

/// The table is saved once the work since the last save has taken this many times as long as that save did. So saving
/// takes a fixed share of the time, however long the table grows.
const WORK_BETWEEN_SAVES: u32 = 30;
const HASH_DIGITS: usize = 16;

/// Where the captions of a collection go.
#[derive(Clone, Debug)]
pub struct Destination {
    /// A table with a row for each photo. Its ending says its format: `.csv`, `.tsv`, `.jsonl` or `.parquet`.
    pub output: Option<PathBuf>,
    /// Whether each caption goes into a `.txt` file beside its photo.
    pub beside: bool,
    /// Whether to replace the text files that are there, and a table that another captioner or program wrote.
    pub overwrite: bool,
    /// This worker's share of the photos. Workers may have one table.
    pub shard: Share,
}

/// What became of a collection's photos.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Tally {
    /// The photos that have been captioned now.
    pub captioned: usize,
    /// The photos that were done already.
    pub skipped: usize,
    /// The photos that could not be read.
    pub failed: usize,
}

/// The photos to be captioned, and where their captions go.
pub struct Collection {
    photos: Vec<PathBuf>,
    table: Option<CaptionTable>,
    /// The absolute folder that the table names photos from.
    folder: PathBuf,
    destination: Destination,
}

/// It starts with a letter that no number has, so that a spreadsheet leaves it as it is.
fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    format!("h{:.HASH_DIGITS$}", sha256(bytes))
}

fn hash_of(photo: &Path) -> String {
    input::read_photo_file(photo).map(short_hash).unwrap_or_default()
}

impl Collection {
    /// Lists the photos of `paths`, which are files and folders, and checks the `destination`. It needs no model.
    pub fn find(paths: &[PathBuf], destination: Destination) -> Result<Self> {
        if destination.output.is_none() && !destination.beside {
            return Err(Error::setting(
                "--output",
                "the captions would go nowhere",
                "name a file, or ask for --beside",
            ));
        }
        let table =
            destination.output.as_deref().map(|path| CaptionTable::open(path, destination.overwrite)).transpose()?;
        let FoundPhotos { files, unreadable } = FoundPhotos::new(paths)?;
        let photos = BTreeSet::from_iter(files.iter().chain(&unreadable).map(|photo| place_of(photo)));
        let photos = photos.into_iter().enumerate().filter(|&(index, _)| destination.shard.holds(index));
        let folder = table.as_ref().map(|table| output::create_parent(&table.path).map(|_| place_of(&table.path)));
        let folder = folder.transpose()?.and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_default();
        Ok(Self { photos: photos.map(|(_, photo)| photo).collect(), table, folder, destination })
    }

    fn name(&self, photo: &Path) -> String {
        if photo.starts_with(&self.folder) { name_within(photo, &self.folder) } else { photo.display().to_string() }
    }

    fn wants_text_file(&self, photo: &Path) -> bool {
        self.destination.beside && (self.destination.overwrite || text_file(photo).symlink_metadata().is_err())
    }

    fn write_text_file(&self, photo: &Path, caption: &str) -> Result<()> {
        if self.wants_text_file(photo) { output::write(&text_file(photo), format!("{caption}\n")) } else { Ok(()) }
    }

    /// The photos that lack a caption, or have changed since. One whose caption is among `rows` gets its text file.
    fn unfinished(&self, rows: &Rows) -> Result<Vec<&PathBuf>> {
        let mut unfinished = Vec::new();
        for photo in &self.photos {
            let row = table::row_of(rows, &self.name(photo)).filter(|row| row.photo_hash == hash_of(photo));
            match row.and_then(|row| row.caption.as_ref()) {
                Some(caption) => self.write_text_file(photo, caption)?,
                None if self.table.is_some() || self.wants_text_file(photo) => unfinished.push(photo),
                None => {}
            }
        }
        Ok(unfinished)
    }

    /// Captions the photos that are not done, until there are none or `should_stop` is set.
    pub fn caption(
        &self,
        captioner: &Captioner,
        options: &CaptionOptions,
        should_stop: &AtomicBool,
    ) -> Result<Tally, CaptionError> {
        let setup_hash = short_hash(captioner.setup(options));
        let stored = self.table.as_ref().map(|table| table.read(&setup_hash)).transpose()?.unwrap_or_default();
        let unfinished = self.unfinished(&stored)?;
        drop(stored);
        let mut tally = Tally { skipped: self.photos.len() - unfinished.len(), ..Tally::default() };
        let progress = Progress::new("caption", unfinished.len());
        let mut unsaved = Vec::new();
        let mut next_save = Instant::now();
        let save = |rows: Vec<CaptionRow>| -> Result<Duration> {
            let start = Instant::now();
            self.table
                .iter()
                .filter(|_| !rows.is_empty())
                .try_for_each(|table| table.add(rows.clone(), &setup_hash))?;
            Ok(start.elapsed())
        };

        let open = |photo: &&PathBuf| (hash_of(photo), Photo::open(photo));
        let finished = in_batches(&unfinished, open, |batch| {
            if should_stop.load(Ordering::Relaxed) {
                return Err(None);
            }
            let count = batch.len();
            let mut photos = Vec::new();
            let mut sound = Vec::new();
            for (path, (photo_hash, opened)) in batch {
                let model = captioner.model_name().to_owned();
                let setup_hash = setup_hash.clone();
                let row = CaptionRow { file: self.name(path), model, setup_hash, photo_hash, ..CaptionRow::default() };
                match opened {
                    Ok(photo) => {
                        photos.push(photo);
                        sound.push((path, row));
                    }
                    Err(error) => {
                        warn!("{error}");
                        unsaved.push(CaptionRow { error: Some(problem(error)), ..row });
                        tally.failed += 1;
                    }
                }
            }
            for ((path, row), caption) in sound.into_iter().zip(captioner.caption(&photos, options)?) {
                self.write_text_file(path, &caption.captioned.caption).map_err(CaptionError::from)?;
                unsaved.push(with_caption(row, caption));
                tally.captioned += 1;
            }
            if Instant::now() >= next_save {
                let took = save(std::mem::take(&mut unsaved)).map_err(CaptionError::from)?;
                next_save = Instant::now() + took * WORK_BETWEEN_SAVES;
            }
            progress.advance(count, "photos".to_owned());
            Ok(())
        });
        save(unsaved)?;
        finished.err().flatten().map_or(Ok(tally), Err)
    }
}

/// The place of `file`, or if its folder cannot be reached, its absolute path.
fn place_of(file: &Path) -> PathBuf {
    located(file).or_else(|| std::path::absolute(file).ok()).unwrap_or_else(|| file.to_owned())
}

/// What is wrong, without the file's path.
fn problem(error: Error) -> String {
    match error {
        Error::Input { problem, .. } => problem,
        other => other.to_string(),
    }
}

fn with_caption(row: CaptionRow, PhotoCaption { captioned, .. }: PhotoCaption) -> CaptionRow {
    CaptionRow {
        caption: Some(captioned.caption),
        confidence: captioned.confidence.map(|share| (f64::from(share) * 1e3).round() / 1e3),
        objects: captioned.objects.into_iter().map(|object| object.name).collect(),
        ..row
    }
}
