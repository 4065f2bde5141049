//! Region accuracy: top-1 over the classes that have boxes, on the regions that match one.

use mcnoc_model::{Knowledge, Reasoned};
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

/// Each matched region: whether its class is held out, and whether it was right before and after.
#[derive(Default)]
pub(crate) struct RegionOutcomes(Vec<[bool; 3]>);

impl RegionOutcomes {
    pub(crate) fn add(&mut self, knowledge: &Knowledge, example: &Example, reasoned: &Reasoned) {
        let classes = &knowledge.classes;
        let likeliest = |beliefs: &[f32]| {
            classes.ids().filter(|&class| classes[class].boxed).max_by(|a, b| beliefs[a.0].total_cmp(&beliefs[b.0]))
        };
        for (region, (label, &from_box)) in
            example.image.labels.iter().zip(&example.annotations.label_from_box).enumerate()
        {
            if let Some(class) = label.as_deref().filter(|_| from_box).and_then(|name| classes.find(name)) {
                let [before, after] =
                    [&reasoned.before, &reasoned.after].map(|beliefs| likeliest(&beliefs[region]) == Some(class));
                self.0.push([knowledge.held_out.hides(class), before, after]);
            }
        }
    }

    pub(crate) fn accuracy(&self) -> RegionAccuracy {
        let among = |regions: Vec<&[bool; 3]>| {
            let share = |index: usize| {
                100.0 * regions.iter().filter(|outcome| outcome[index]).count() as f64 / regions.len().max(1) as f64
            };
            Accuracy { regions: regions.len(), before_reasoning: share(1), after_reasoning: share(2) }
        };
        RegionAccuracy {
            all: among(self.0.iter().collect()),
            held_out: among(self.0.iter().filter(|outcome| outcome[0]).collect()),
        }
    }
}
