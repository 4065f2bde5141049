//! What all of a run's features must have in common.

use std::fmt;
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;
use mcnoc_schemas::table::{EXTRACTOR_KEY, ImageFeatures, Reader, is_same_extractor};
use mcnoc_schemas::{Error, ImageId, Result};

#[derive(Debug, PartialEq)]
pub(crate) struct FeatureKind {
    pub(crate) extractor: String,
    pub(crate) width: usize,
    has_logits: bool,
}

impl FeatureKind {
    pub(crate) fn new(extractor: &str, image: &ImageFeatures) -> Self {
        Self { extractor: extractor.to_owned(), width: image.features.width, has_logits: !image.logit_scale.is_empty() }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        is_same_extractor(&self.extractor, &other.extractor)
            && (self.width, self.has_logits) == (other.width, other.has_logits)
    }

    /// Reads the start of each table, and fails unless they agree.
    pub(crate) fn of_all(parts: &[PathBuf]) -> Result<Self> {
        let mut first: Option<(Self, &PathBuf)> = None;
        for part in parts {
            match (Self::of(part)?, &first) {
                (Some((kind, _)), None) => first = Some((kind, part)),
                (Some((other, id)), Some((kind, path))) if !other.agrees_with(kind) => {
                    let problem = format!("its features are {other}, but those of {} are {kind}", path.display());
                    return Err(
                        Error::input(part, problem, "use one extractor for every image").at(format!("image {id}"))
                    );
                }
                // The later tables are held to one that has the hash of the weights.
                (Some((other, _)), Some((kind, _))) if other.extractor.len() > kind.extractor.len() => {
                    first = Some((other, part));
                }
                _ => {}
            }
        }
        let empty = || {
            Error::input(
                parts.first().map_or(Path::new("features"), PathBuf::as_path),
                "there is no region",
                "extract the features again",
            )
        };
        first.map(|(kind, _)| kind).ok_or_else(empty)
    }

    /// The kind of the first image that has a region, and its id.
    fn of(path: &Path) -> Result<Option<(Self, ImageId)>> {
        let reader = Reader::<ImageFeatures>::open(path)?;
        let Some(extractor) = reader.metadata(EXTRACTOR_KEY) else {
            let remedy = "write the extractor's name and settings under that key, so that features are never mixed";
            return Err(Error::input(path, format!("the Parquet metadata has no key `{EXTRACTOR_KEY}`"), remedy));
        };
        let first = reader.first_with_regions()?;
        Ok(first.map(|image| (Self::new(extractor, &image), image.image_id)))
    }

    /// Checks `image`, and fills in its whole-image feature if the extractor gave none.
    pub(crate) fn admit(&self, mut image: ImageFeatures) -> Result<ImageFeatures, String> {
        image.check()?;
        let width = if image.boxes.is_empty() { image.image_feature.0.len() } else { image.features.width };
        if width != self.width && width > 0 {
            return Err(format!("its features are {width} wide, and the others' {}", self.width));
        } else if !image.boxes.is_empty() && image.logit_scale.is_empty() == self.has_logits {
            return Err("only some images have `logit_scale`".to_owned());
        }
        image.features.width = self.width;
        if image.image_feature.0.is_empty() {
            let mut sums = vec![0.0; self.width];
            let mut values = sums.clone();
            let regions = image.boxes.len().max(1) as f32;
            for row in image.features.rows() {
                row.convert_to_f32_slice(&mut values);
                sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += value);
            }
            image.image_feature.0 = sums.into_iter().map(|sum| f16::from_f32(sum / regions)).collect();
        }
        Ok(image)
    }
}

impl fmt::Display for FeatureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let logits = if self.has_logits { "with" } else { "without" };
        write!(f, "{} wide, {logits} logits, from {}", self.width, self.extractor)
    }
}
