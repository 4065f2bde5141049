//! The threshold that each image of a split is captioned at.

use std::path::Path;

use anyhow::Result;
use mcnoc_captioner::Calibration;
use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::config::Threshold;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{ImageId, Layout, Split};

use super::subject::Subject;
use crate::calibration::{Trials, fold_of};
use crate::shards::Shards;

pub(super) struct Thresholds {
    /// The user's, or that of the whole of val.
    pub(super) whole: f64,
    /// If val itself is scored, that of each of its folds.
    pub(super) by_fold: Vec<f64>,
}

impl Thresholds {
    /// `decode.threshold`, or else those of the subject's calibration, which this brings up to date in `folder`.
    pub(super) fn of(run: &Run, subject: &Subject, split: Split, folder: &Path) -> Result<Self> {
        if let Threshold::Fixed(whole) = run.config.decode.threshold {
            return Ok(Self { whole, by_fold: Vec::new() });
        }
        let file = Layout::CALIBRATION;
        let stage = subject
            .read_by(Stage::new(folder, "calibrate", 3))
            .input("shards", &Shards::folder(&run.out, Split::Val)?)
            .setting("reason", &run.config.reason);
        stage.output(file).run(|staging, counts| -> Result<()> {
            let shards = Shards::open(&run.out, Split::Val)?;
            let (decoder, scorer) = subject.load(&shards)?;
            let mut trials = Trials::default();
            shards.for_each_batch(decoder.spec(), run.config.decode.batch_images, |examples| {
                trials.add(&decoder, &scorer, examples, &run.config.reason).map_err(|error| shards.refuse(&error))
            })?;
            counts.keep("val images", shards.images());
            let mut calibration = trials.choose()?;
            calibration.checkpoint = Some(subject.hash.clone());
            Ok(output::write_json(&staging.join(file), &calibration)?)
        })?;
        let Calibration { threshold, fold_thresholds, .. } = Calibration::read(&folder.join(file))?;
        Ok(Self { whole: threshold, by_fold: if split == Split::Val { fold_thresholds } else { Vec::new() } })
    }

    pub(super) fn of_image(&self, image: ImageId) -> f32 {
        self.by_fold.get(fold_of(image)).copied().unwrap_or(self.whole) as f32
    }
}
