//! How large a run is, which `mcnoc-fetch` can tell before its sources are there.

use serde::{Deserialize, Serialize};

/// The bytes of a checkpoint, a manual, the corpus and its triplets together, at most.
const OTHER_BYTES: u64 = 1_500_000_000;

/// The size of a run's data.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Scale {
    /// The images of train, val and test.
    pub images: [usize; 3],
    /// The images whose features are to be extracted from photos.
    pub photos: usize,
    /// The regions of an image.
    pub regions: usize,
    /// The width of a feature.
    pub width: usize,
    /// About how many sentences the neural parser is to read.
    pub prose_sentences: usize,
    /// Still to come into the cache.
    pub download_bytes: u64,
}

impl Scale {
    /// The bytes of one image's features, uncompressed.
    pub fn image_bytes(&self) -> u64 {
        (2 * (self.regions + 1) * self.width) as u64
    }

    /// The bytes of the feature tables and the shards, which each hold every image, at most.
    pub fn table_bytes(&self) -> u64 {
        2 * self.images.iter().sum::<usize>() as u64 * self.image_bytes()
    }

    /// The bytes of the output folder, at most, with a manual from the whole of its sources.
    pub fn output_bytes(&self) -> u64 {
        self.table_bytes() + OTHER_BYTES
    }
}
