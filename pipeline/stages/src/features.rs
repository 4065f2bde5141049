//! Checks precomputed region features, and stores them as the tables of `features/`.

use std::path::{Path, PathBuf};

use half::f16;
use mcnoc_schemas::table::{EXTRACTOR_KEY, ImageFeatures, Reader, Writer};
use mcnoc_schemas::{Error, Layout, Result, Role, Run, Share, Stage};

use crate::vectors;

/// What all of a run's features must have in common.
#[derive(Debug, PartialEq)]
pub(crate) struct FeatureKind {
    pub(crate) extractor: String,
    width: usize,
    has_logits: bool,
}

/// Writes `class-vectors.parquet`, and `share` of the tables of `features/`.
pub fn run(run: &Run, share: Share) -> Result<()> {
    vectors::run(run)?;
    let parts = source_tables(run)?;
    let kind = FeatureKind::of_all(&parts)?;
    for (index, part) in parts.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let output = Layout::part_file(Layout::FEATURES, index);
        let stage = Stage::new(run.out.root(), &Layout::part(Layout::FEATURES, index), 1);
        stage.input(Role::CocoFeatures, part).output(&output).run(|staging, counts| {
            let mut writer = Writer::new(&staging.join(&output), Some(&kind.extractor));
            for (row, image) in Reader::<ImageFeatures>::open(part)?.rows().enumerate() {
                let image = kind.admit(part, row, image?)?;
                counts.keep("images", 1);
                counts.keep("regions", image.boxes.len());
                writer.push(image)?;
            }
            writer.finish()
        })?;
    }
    Stage::retire_parts(run.out.root(), Layout::FEATURES, parts.len())
}

pub(crate) fn source_tables(run: &Run) -> Result<Vec<PathBuf>> {
    Layout::tables(run.sources()?.require(Role::CocoFeatures)?)
}

/// The checked table of every source table. Fails if a worker has not finished.
pub(crate) fn tables(run: &Run) -> Result<Vec<PathBuf>> {
    let part = |index| run.out.existing(&Layout::part_file(Layout::FEATURES, index), "features");
    (0..source_tables(run)?.len()).map(part).collect()
}

impl FeatureKind {
    /// Reads the start of each table, and fails unless they agree.
    pub(crate) fn of_all(parts: &[PathBuf]) -> Result<Self> {
        let kind = Self::of(&parts[0])?;
        for part in &parts[1..] {
            let other = Self::of(part)?;
            if other != kind {
                let problem = format!("its features are {other}, but those of {} are {kind}", parts[0].display());
                return Err(Error::input(part, problem, "use one extractor for every image"));
            }
        }
        Ok(kind)
    }

    fn of(path: &Path) -> Result<Self> {
        let reader = Reader::<ImageFeatures>::open(path)?;
        let Some(extractor) = reader.metadata(EXTRACTOR_KEY) else {
            let remedy = "write the extractor's name and settings under that key, so that features are never mixed";
            return Err(Error::input(path, format!("the Parquet metadata has no key `{EXTRACTOR_KEY}`"), remedy));
        };
        let first = reader.rows().find(|image| !image.as_ref().is_ok_and(|image| image.boxes.is_empty()));
        let first = first.ok_or_else(|| Error::input(path, "it holds no region", "remove it, or extract again"))??;
        Ok(Self {
            extractor: extractor.to_owned(),
            width: first.features.width,
            has_logits: !first.logit_scale.is_empty(),
        })
    }

    /// Checks `image`, and fills in its whole-image feature if the extractor gave none.
    fn admit(&self, path: &Path, row: usize, mut image: ImageFeatures) -> Result<ImageFeatures> {
        let width = if image.boxes.is_empty() { image.image_feature.0.len() } else { image.features.width };
        let checked = image.check().and_then(|()| {
            if width != self.width && width > 0 {
                Err(format!("its features are {width} wide, and the others' {}", self.width))
            } else if !image.boxes.is_empty() && image.logit_scale.is_empty() == self.has_logits {
                Err("only some images have `logit_scale`".to_owned())
            } else {
                Ok(())
            }
        });
        if let Err(problem) = checked {
            let place = format!("row {row}, image {}", image.image_id);
            return Err(Error::input(path, problem, "extract this image's features again").at(place));
        }
        image.features.width = self.width;
        if image.image_feature.0.is_empty() {
            let regions = image.boxes.len().max(1) as f32;
            let mean = |index: usize| image.features.rows().map(|row| row[index].to_f32()).sum::<f32>() / regions;
            image.image_feature.0 = (0..self.width).map(mean).map(f16::from_f32).collect();
        }
        Ok(image)
    }
}

impl std::fmt::Display for FeatureKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let logits = if self.has_logits { "with" } else { "without" };
        write!(f, "{} wide, {logits} logits, from {}", self.width, self.extractor)
    }
}
