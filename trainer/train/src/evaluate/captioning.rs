//! Captions every image of a split.

use std::path::Path;

use mcnoc_captioner::PhotoScorer;
use mcnoc_model::{Captioned, Decoded, Decoder, ImageError};
use mcnoc_runner::Progress;
use mcnoc_schemas::table::{Annotations, Example};
use mcnoc_schemas::{Config, Result, Split};
use tracing::info;

use super::journal::Journal;
use super::regions::RegionCounts;
use super::threshold::Thresholds;
use crate::shards::Shards;

/// What the model made of one image.
pub(super) type Outcome = (Captioned, RegionCounts);

/// A model, and how it captions.
pub(super) struct Captioning<'a> {
    pub(super) decoder: &'a Decoder,
    pub(super) photo_scorer: &'a PhotoScorer,
    pub(super) thresholds: &'a Thresholds,
    pub(super) config: &'a Config,
}

impl Captioning<'_> {
    /// Each image's outcome and annotations, in order of id. What the file `journal` has is not done again.
    pub(super) fn of_split(
        &self,
        shards: &Shards,
        split: Split,
        journal: &Path,
    ) -> Result<Vec<(Outcome, Annotations)>> {
        let (mut journal, saved) = Journal::open::<Vec<Outcome>>(journal)?;
        let done: usize = saved.iter().map(Vec::len).sum();
        if done > 0 {
            info!("evaluate-{split}: goes on after {done} of {} images", shards.images());
        }
        let progress = Progress::new("evaluate", shards.images().saturating_sub(done));
        let mut saved = saved.into_iter();
        let mut images = Vec::new();
        // One call has one threshold, so as many images are read as fill a batch of each.
        let at_once = self.config.decode.batch_images * self.thresholds.by_fold.len().max(1);
        shards.for_each_batch(self.decoder.spec(), at_once, |examples| {
            let mut examples = Vec::from_iter(examples);
            examples.sort_by(|a, b| self.threshold(a).total_cmp(&self.threshold(b)));
            let outcomes = match saved.next() {
                Some(outcomes) => outcomes,
                None => {
                    let outcomes = self.of_examples(&examples).map_err(|error| shards.refuse(&error))?;
                    journal.add(&outcomes)?;
                    progress.advance(outcomes.len(), format!("{split} images"));
                    outcomes
                }
            };
            images.extend(outcomes.into_iter().zip(examples.iter().map(|example| example.annotations.clone())));
            Ok(())
        })?;
        images.sort_by_key(|((captioned, _), _)| captioned.image_id);
        Ok(images)
    }

    /// `examples` are in order of threshold.
    fn of_examples(&self, examples: &[&Example]) -> Result<Vec<Outcome>, ImageError> {
        let Config { reason, decode, .. } = self.config;
        let mut outcomes = Vec::new();
        let alike = examples.chunk_by(|a, b| self.threshold(a) == self.threshold(b));
        for batch in alike.flat_map(|alike| alike.chunks(decode.batch_images)) {
            let images = Vec::from_iter(batch.iter().map(|example| &example.image));
            let threshold = self.threshold(batch[0]);
            let decoded = self
                .photo_scorer
                .with_scenes(&images, |scenes| self.decoder.caption(scenes, reason, decode, threshold))?;
            for (example, Decoded { captioned, reasoned, .. }) in batch.iter().zip(decoded) {
                outcomes.push((captioned, RegionCounts::new(self.decoder.spec(), example, &reasoned)));
            }
        }
        Ok(outcomes)
    }

    fn threshold(&self, example: &Example) -> f32 {
        self.thresholds.of_image(example.image.image_id)
    }
}
