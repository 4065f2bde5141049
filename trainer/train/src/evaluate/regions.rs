//! Region accuracy: top-1 over the classes that have boxes, on the regions that match one.

use mcnoc_metrics::Table;
use mcnoc_model::{ModelSpec, Reasoned};
use mcnoc_schemas::ImageId;
use mcnoc_schemas::table::Example;
use serde::{Deserialize, Serialize};

/// How often a region's class is right, before and after reasoning with the manual.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Accuracy {
    pub(crate) regions: usize,
    pub(crate) before_reasoning: f64,
    pub(crate) after_reasoning: f64,
}

/// Of all regions that match a box, and of those of held-out classes.
#[derive(Debug, Deserialize, Serialize)]
pub struct RegionAccuracy {
    pub(crate) all: Accuracy,
    pub(crate) held_out: Accuracy,
}

/// Regions that match a box, and those that were right. It is stored as a list of the three.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub(super) struct Tally {
    pub(super) regions: u32,
    pub(super) right_before: u32,
    pub(super) right_after: u32,
}

impl From<[u32; 3]> for Tally {
    fn from([regions, right_before, right_after]: [u32; 3]) -> Self {
        Self { regions, right_before, right_after }
    }
}

impl From<Tally> for [u32; 3] {
    fn from(tally: Tally) -> Self {
        [tally.regions, tally.right_before, tally.right_after]
    }
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            regions: self.regions + other.regions,
            right_before: self.right_before + other.right_before,
            right_after: self.right_after + other.right_after,
        }
    }

    fn accuracy(self) -> Accuracy {
        let percent = |right: u32| 100.0 * f64::from(right) / f64::from(self.regions.max(1));
        Accuracy {
            regions: self.regions as usize,
            before_reasoning: percent(self.right_before),
            after_reasoning: percent(self.right_after),
        }
    }
}

/// A line of `run/regions-SPLIT.jsonl`.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct RegionCounts {
    pub(super) image_id: ImageId,
    pub(super) all: Tally,
    pub(super) held_out: Tally,
}

impl RegionCounts {
    pub(super) fn new(spec: &ModelSpec, Example { image, annotations }: &Example, reasoned: &Reasoned) -> Self {
        let classes = spec.classes();
        let mut counts = Self { image_id: image.image_id, all: Tally::default(), held_out: Tally::default() };
        let likeliest = |beliefs: &[f32]| {
            classes.ids().filter(|&class| classes[class].boxed).max_by(|a, b| beliefs[a.0].total_cmp(&beliefs[b.0]))
        };
        for (region, (label, &from_box)) in image.labels.iter().zip(&annotations.label_from_box).enumerate() {
            if let Some(class) = label.as_deref().filter(|_| from_box).and_then(|name| classes.find(name)) {
                let is_right = |beliefs: &[Vec<f32>]| u32::from(likeliest(&beliefs[region]) == Some(class));
                let tally = Tally {
                    regions: 1,
                    right_before: is_right(&reasoned.before),
                    right_after: is_right(&reasoned.after),
                };
                counts.all = counts.all.plus(tally);
                if spec.held_out().hides(class) {
                    counts.held_out = counts.held_out.plus(tally);
                }
            }
        }
        counts
    }
}

impl RegionAccuracy {
    pub(super) fn new(images: &[RegionCounts]) -> Self {
        let among =
            |group: fn(&RegionCounts) -> Tally| images.iter().map(group).fold(Tally::default(), Tally::plus).accuracy();
        Self { all: among(|image| image.all), held_out: among(|image| image.held_out) }
    }

    /// Nothing, where the images have no boxes.
    pub fn table(&self) -> Option<Table> {
        let row = |label: &str, Accuracy { regions, before_reasoning, after_reasoning }: &Accuracy| {
            vec![label.into(), regions.to_string(), format!("{before_reasoning:.1}"), format!("{after_reasoning:.1}")]
        };
        let header = ["region accuracy", "regions", "before reasoning", "after"].map(Into::into).to_vec();
        let rows = vec![header, row("all classes", &self.all), row("held out", &self.held_out)];
        (self.all.regions > 0).then_some(Table { rows })
    }
}
