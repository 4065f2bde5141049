//! Region accuracy: top-1 over the classes that have boxes, on the regions that match one.

use mcnoc_metrics::{Statistic, Table};
use mcnoc_model::{ModelSpec, Reasoned};
use mcnoc_schemas::ImageId;
use mcnoc_schemas::table::Example;
use serde::{Deserialize, Serialize};

/// How often a region's class is right, before and after reasoning with the manual.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Accuracy {
    pub(crate) regions: usize,
    /// By the detector's own logits, if the features have any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) detector: Option<f64>,
    pub(crate) before_reasoning: f64,
    pub(crate) after_reasoning: f64,
}

/// The accuracy of all regions that match a box, and of those of held-out classes.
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

    fn accuracy(self, right_by_detector: Option<u32>) -> Accuracy {
        let percent = |right: u32| 100.0 * f64::from(right) / f64::from(self.regions.max(1));
        Accuracy {
            regions: self.regions as usize,
            detector: right_by_detector.map(percent),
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
    /// How many of each the bare detector names rightly, if the features have its logits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detector: Option<DetectorTally>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
struct DetectorTally {
    all: u32,
    held_out: u32,
}

/// One group of an image's regions, and how many of them the bare detector names rightly.
type Group = fn(&RegionCounts) -> (Tally, Option<u32>);

const ALL: Group = |image| (image.all, image.detector.map(|right| right.all));
const HELD_OUT: Group = |image| (image.held_out, image.detector.map(|right| right.held_out));

/// Each figure by name.
pub(super) fn statistics(images: &[RegionCounts]) -> Vec<(String, Statistic)> {
    let everyone = Vec::from_iter(0..images.len());
    let mut statistics = Vec::new();
    for (name, group) in [("all", ALL), ("held_out", HELD_OUT)] {
        let tallies = Vec::from_iter(images.iter().map(group));
        if tallies.iter().all(|(tally, _)| tally.regions == 0) {
            continue;
        }
        let mut add = |stage: &str, right: fn((Tally, Option<u32>)) -> u32| {
            let counts = |image: usize| [right(tallies[image]), tallies[image].0.regions].map(f64::from);
            statistics.push((format!("regions.{name}.{stage}"), Statistic::ratio(&everyone, counts)));
        };
        add("before_reasoning", |(tally, _)| tally.right_before);
        add("after_reasoning", |(tally, _)| tally.right_after);
        if tallies.iter().any(|(_, detector)| detector.is_some()) {
            add("detector", |(_, detector)| detector.unwrap_or(0));
        }
    }
    statistics
}

impl RegionCounts {
    pub(super) fn new(spec: &ModelSpec, Example { image, annotations }: &Example, reasoned: &Reasoned) -> Self {
        let classes = spec.classes();
        let logits = spec.detector_logits(image);
        let detector = logits.as_ref().map(|_| DetectorTally::default());
        let mut counts = Self { image_id: image.image_id, all: Tally::default(), held_out: Tally::default(), detector };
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
                if let Some((logits, right)) = logits.as_ref().zip(counts.detector.as_mut()) {
                    right.all += is_right(logits);
                    right.held_out += is_right(logits) * u32::from(spec.held_out().hides(class));
                }
            }
        }
        counts
    }
}

impl RegionAccuracy {
    pub(super) fn new(images: &[RegionCounts]) -> Self {
        let among = |group: Group| {
            let tally = images.iter().map(|image| group(image).0).fold(Tally::default(), Tally::plus);
            tally.accuracy(images.iter().filter_map(|image| group(image).1).reduce(|a, b| a + b))
        };
        Self { all: among(ALL), held_out: among(HELD_OUT) }
    }

    /// Nothing, where the images have no boxes.
    pub fn table(&self) -> Option<Table> {
        let row = |label: &str, accuracy: &Accuracy| {
            let figures = [Some(accuracy.before_reasoning), Some(accuracy.after_reasoning), accuracy.detector];
            let figures = figures.into_iter().flatten().map(|figure| format!("{figure:.1}"));
            [label.into(), accuracy.regions.to_string()].into_iter().chain(figures).collect()
        };
        let header = ["region accuracy", "regions", "before reasoning", "after"].into_iter();
        let header = header.chain(self.all.detector.map(|_| "bare detector")).map(Into::into).collect();
        let rows = vec![header, row("all classes", &self.all), row("held out", &self.held_out)];
        (self.all.regions > 0).then_some(Table::new(rows))
    }
}
