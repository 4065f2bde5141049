//! Region accuracy: top-1 over the classes that have boxes, on the regions that match one.

use mcnoc_metrics::Table;
use mcnoc_model::{Knowledge, Reasoned};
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

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct RegionAccuracy {
    pub(crate) all: Accuracy,
    pub(crate) held_out: Accuracy,
}

/// A line of `run/regions-SPLIT.jsonl`: an image's matched regions, and those that were right before and after reasoning.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct RegionCounts {
    pub(crate) image_id: ImageId,
    pub(crate) all: [u32; 3],
    pub(crate) held_out: [u32; 3],
}

impl RegionCounts {
    pub(crate) fn new(knowledge: &Knowledge, Example { image, annotations }: &Example, reasoned: &Reasoned) -> Self {
        let classes = &knowledge.classes;
        let mut counts = Self { image_id: image.image_id, all: [0; 3], held_out: [0; 3] };
        let likeliest = |beliefs: &[f32]| {
            classes.ids().filter(|&class| classes[class].boxed).max_by(|a, b| beliefs[a.0].total_cmp(&beliefs[b.0]))
        };
        for (region, (label, &from_box)) in image.labels.iter().zip(&annotations.label_from_box).enumerate() {
            if let Some(class) = label.as_deref().filter(|_| from_box).and_then(|name| classes.find(name)) {
                let [before, after] =
                    [&reasoned.before, &reasoned.after].map(|beliefs| likeliest(&beliefs[region]) == Some(class));
                for (index, counts_here) in [true, before, after].into_iter().enumerate() {
                    counts.all[index] += u32::from(counts_here);
                    counts.held_out[index] += u32::from(counts_here && knowledge.held_out.hides(class));
                }
            }
        }
        counts
    }
}

impl RegionAccuracy {
    pub(crate) fn new(images: &[RegionCounts]) -> Self {
        let among = |own: fn(&RegionCounts) -> [u32; 3]| {
            let [regions, before, after] =
                [0, 1, 2].map(|index| images.iter().map(|image| own(image)[index] as usize).sum::<usize>());
            let share = |right: usize| 100.0 * right as f64 / regions.max(1) as f64;
            Accuracy { regions, before_reasoning: share(before), after_reasoning: share(after) }
        };
        Self { all: among(|image| image.all), held_out: among(|image| image.held_out) }
    }

    /// Nothing, where the images have no boxes.
    pub(crate) fn table(&self) -> Option<Table> {
        let row = |label: &str, Accuracy { regions, before_reasoning, after_reasoning }: &Accuracy| {
            vec![label.into(), regions.to_string(), format!("{before_reasoning:.1}"), format!("{after_reasoning:.1}")]
        };
        let header = ["region accuracy", "regions", "before reasoning", "after"].map(Into::into).to_vec();
        let rows = vec![header, row("all classes", &self.all), row("held out", &self.held_out)];
        (self.all.regions > 0).then_some(Table { rows })
    }
}
