//! The shards of one split, opened for reading.

use std::path::PathBuf;

use mcnoc_captioner::require_photo_tokens;
use mcnoc_model::{ImageError, ModelSpec};
use mcnoc_schemas::table::{EXTRACTOR_KEY, Example, Reader, has_same_regions, is_same_extractor};
use mcnoc_schemas::{Error, Layout, Result, Split};

const REMEDY: &str = "run `make` again, with the settings and sources that the shards are for";

/// The shards of one split of a run.
pub struct Shards {
    pub(crate) folder: PathBuf,
    pub(crate) readers: Vec<Reader<Example>>,
}

impl Shards {
    pub(crate) fn folder(out: &Layout, split: Split) -> Result<PathBuf> {
        out.existing(&Layout::shards(split), "shards")
    }

    /// Fails if there are none, or if they come from different extractors.
    pub fn open(out: &Layout, split: Split) -> Result<Self> {
        let folder = Self::folder(out, split)?;
        let readers = Layout::tables(&folder)?.iter().map(|path| Reader::open(path)).collect::<Result<_>>()?;
        let shards = Self { folder, readers };
        if shards.images() == 0 {
            return Err(Error::input(&shards.folder, "the shards hold no image", "run `make shards`"));
        }
        shards.require_extractor(shards.extractor(), "the first shard", is_same_extractor)?;
        Ok(shards)
    }

    pub(crate) fn images(&self) -> usize {
        self.readers.iter().map(Reader::row_count).sum()
    }

    pub(crate) fn extractor(&self) -> &str {
        self.readers[0].metadata(EXTRACTOR_KEY).unwrap_or_default()
    }

    /// Fails unless their features have all that the model of `spec` takes from a photo, from the same networks.
    fn require_features_of(&self, spec: &ModelSpec) -> Result<()> {
        self.require_extractor(spec.extractor(), "the checkpoint", has_same_regions)?;
        require_photo_tokens(spec, self.extractor(), &self.folder)
    }

    fn require_extractor(&self, expected: &str, owner: &str, agree: fn(&str, &str) -> bool) -> Result<()> {
        for reader in &self.readers {
            let found = reader.metadata(EXTRACTOR_KEY).unwrap_or_default();
            if !agree(found, expected) {
                let problem =
                    format!("its features come from the extractor {found}, but those of {owner} from {expected}");
                return Err(Error::input(reader.path(), problem, "use one extractor for training and evaluation"));
            }
        }
        Ok(())
    }

    /// Calls `visit` on every image in order. It may refuse one by saying what is wrong.
    pub fn for_each(&self, mut visit: impl FnMut(Example) -> Result<(), String>) -> Result<()> {
        for reader in &self.readers {
            for example in reader.rows() {
                let example = example?;
                let place = format!("image {}", example.image.image_id);
                visit(example).map_err(|problem| Error::input(reader.path(), problem, REMEDY).at(place))?;
            }
        }
        Ok(())
    }

    /// The first `count` images, which the model must be fit to be judged on.
    pub(crate) fn first(&self, count: usize, spec: &ModelSpec) -> Result<Vec<Example>> {
        self.require_features_of(spec)?;
        self.readers.iter().flat_map(Reader::rows).take(count).map(|example| self.unseen(spec, example?)).collect()
    }

    /// Calls `visit` on batches of `size`, and refuses images that the model may not be judged on.
    pub(crate) fn for_each_batch(
        &self,
        spec: &ModelSpec,
        size: usize,
        mut visit: impl FnMut(&[Example]) -> Result<()>,
    ) -> Result<()> {
        self.require_features_of(spec)?;
        let mut batch = Vec::new();
        for example in self.readers.iter().flat_map(Reader::rows) {
            batch.push(self.unseen(spec, example?)?);
            if batch.len() == size {
                visit(&std::mem::take(&mut batch))?;
            }
        }
        if batch.is_empty() { Ok(()) } else { visit(&batch) }
    }

    /// Fails unless the model of `spec` may be judged on `example`.
    fn unseen(&self, spec: &ModelSpec, example: Example) -> Result<Example> {
        match check_unseen(spec, &example) {
            Ok(()) => Ok(example),
            Err(problem) => Err(self.refuse(&ImageError { image_id: example.image.image_id, problem })),
        }
    }

    /// The error for one of its images.
    pub(crate) fn refuse(&self, error: &ImageError) -> Error {
        Error::input(&self.folder, &error.problem, REMEDY).at(format!("image {}", error.image_id))
    }
}

fn check_unseen(spec: &ModelSpec, Example { image, annotations }: &Example) -> Result<(), String> {
    if annotations.dataset.is_none() && spec.stats().images.contains(&image.image_id) {
        return Err("the checkpoint was trained on this image".to_owned());
    }
    if annotations.dataset.is_none() && spec.stats().described_images.contains(&image.image_id) {
        return Err("the checkpoint was trained on text about this image".to_owned());
    }
    spec.stats().check(image)
}
