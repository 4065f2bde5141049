//! Which images a run has, with their captions and their splits.

mod evaluated;
pub(crate) mod feature_kind;
pub(crate) mod split;
pub(crate) mod word_vectors;

use std::collections::BTreeMap;

use mcnoc_runner::Run;
use mcnoc_schemas::config::{DatasetKind, TrainingImages};
use mcnoc_schemas::table::captions::{self, Described};
use mcnoc_schemas::{Error, ImageId, Layout, Result, Role, Sources, Split};

pub(crate) use evaluated::Evaluated;

/// Of images that nothing divides, one in this many goes to val and one to test.
const ONE_IN: i64 = 10;

/// Images that are numbered together. The ids of two groups may overlap.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Group {
    /// COCO, or the user's own images in its place.
    Coco,
    NocapsVal,
    NocapsTest,
}

/// The split of each image, and what its list says of it.
pub(crate) type Images = BTreeMap<ImageId, (Split, Described)>;

impl Group {
    pub(crate) fn of(run: &Run) -> &'static [Self] {
        let dataset = &run.config.dataset;
        let groups: &[Self] = match (dataset.kind, dataset.test) {
            (DatasetKind::Split, _) => &[Self::Coco],
            (DatasetKind::Nocaps, false) => &[Self::Coco, Self::NocapsVal],
            (DatasetKind::Nocaps, true) => &[Self::Coco, Self::NocapsVal, Self::NocapsTest],
        };
        &groups[usize::from(dataset.train == TrainingImages::None)..]
    }

    /// The roles of its list, its features and its photos.
    pub(crate) fn roles(self) -> [Role; 3] {
        match self {
            Self::Coco => [Role::CocoCaptions, Role::CocoFeatures, Role::CocoPhotos],
            Self::NocapsVal => [Role::NocapsValCaptions, Role::NocapsValFeatures, Role::NocapsValPhotos],
            Self::NocapsTest => [Role::NocapsTestImages, Role::NocapsTestFeatures, Role::NocapsTestPhotos],
        }
    }

    /// Where its features lie under `OUT`.
    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Coco => Layout::FEATURES,
            Self::NocapsVal => "features-nocaps-val",
            Self::NocapsTest => "features-nocaps-test",
        }
    }

    /// Its images that the run uses.
    pub(crate) fn images(self, run: &Run, sources: &Sources) -> Result<Images> {
        let path = sources.require(self.roles()[0])?;
        let described = if self == Self::Coco {
            captions::read_columns(path, &run.caption_columns())
        } else {
            captions::read(path)
        }?;
        if self != Self::NocapsTest && described.values().all(|image| image.captions.is_empty()) {
            return Err(Error::input(path, "there are no captions", "name a file that has some"));
        }
        let all_in = |split: Split, described: BTreeMap<_, _>| {
            described.into_iter().map(|(id, image)| (id, (split, image))).collect()
        };
        match self {
            Self::Coco => divide(run, sources, described),
            Self::NocapsVal => Ok(all_in(Split::Val, described)),
            Self::NocapsTest => Ok(all_in(Split::Test, described)),
        }
    }
}

fn divide(run: &Run, sources: &Sources, mut described: BTreeMap<ImageId, Described>) -> Result<Images> {
    let settings = &run.config.dataset;
    let path = sources.require(Role::CocoCaptions)?;
    let is_nocaps = settings.kind == DatasetKind::Nocaps;
    let mut images = Images::new();
    if let Some(listed) = sources.optional(Role::CocoSplit)?.map(split::read).transpose()? {
        images.extend(listed.into_iter().map(|(id, split)| (id, (split, described.remove(&id).unwrap_or_default()))));
        described.retain(|_, image| settings.train == TrainingImages::Rest && !image.captions.is_empty());
        images.extend(described.into_iter().map(|(id, image)| (id, (Split::Train, image))));
    } else {
        // nocaps allows COCO's training file alone, and not the val file that comes in the same zip.
        let has_training_file = is_nocaps && described.values().any(|image| image.in_training_file);
        described.retain(|_, image| !image.captions.is_empty() && (image.in_training_file || !has_training_file));
        let drawn = |id: ImageId| match ImageId::hashed(&id.to_string()).0 % ONE_IN {
            0 if !is_nocaps => Split::Val,
            1 if !is_nocaps => Split::Test,
            _ => Split::Train,
        };
        images.extend(described.into_iter().map(|(id, image)| (id, (image.split.unwrap_or_else(|| drawn(id)), image))));
    }
    images.retain(|_, (split, _)| !is_nocaps || *split == Split::Train);
    let needed = if is_nocaps { &Split::ALL[..1] } else { &Split::ALL };
    match needed.iter().find(|&needed| images.values().all(|(split, _)| split != needed)) {
        Some(empty) => Err(Error::input(
            path,
            format!("no image falls in the {empty} split"),
            "bring more images, or give each a `split`",
        )),
        None => Ok(images),
    }
}
