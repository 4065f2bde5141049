//! How a photo's caption came about, as text and as JSON.

use std::fmt;
use std::path::Path;

use mcnoc_model::Captioned;
use mcnoc_schemas::Corners;
use mcnoc_train::{Belief, PhotoCaption, Region};
use serde::Serialize;

/// The regions shown: the surest few, and none that the detector doubts more than this.
const MOST_REGIONS: usize = 8;
const LEAST_SCORE: f32 = 0.1;

#[derive(Serialize)]
pub(super) struct Explanation {
    file: String,
    #[serde(flatten)]
    pub(super) captioned: Captioned,
    threshold: f32,
    pub(super) regions: Vec<Region>,
}

/// A class and its probability.
pub(super) fn label(belief: &Belief) -> String {
    format!("{} {:.2}", belief.name, belief.probability)
}

impl Explanation {
    pub(super) fn new(path: &Path, PhotoCaption { captioned, threshold, regions, .. }: PhotoCaption) -> Self {
        let regions = regions.into_iter().filter(|region| region.score >= LEAST_SCORE).take(MOST_REGIONS).collect();
        Self { file: path.display().to_string(), captioned, threshold, regions }
    }

    pub(super) fn to_json(&self, with_regions: bool) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Brief<'a> {
            file: &'a str,
            #[serde(flatten)]
            captioned: &'a Captioned,
        }
        if with_regions {
            serde_json::to_string(self)
        } else {
            serde_json::to_string(&Brief { file: &self.file, captioned: &self.captioned })
        }
    }

    /// The template, the novel object, its triplets and its position, each under a heading.
    pub(super) fn steps(&self) -> Vec<(&'static str, String)> {
        let Captioned { template, object, position, others, .. } = &self.captioned;
        let mut steps = vec![("template", template.clone())];
        for object in object.iter().chain(others) {
            let verdict = if object.score >= self.threshold { "passes" } else { "is below" };
            steps.push((
                "object",
                format!("{}, whose score {:.2} {verdict} the threshold {}", object.name, object.score, self.threshold),
            ));
            steps.extend(
                object
                    .triplets
                    .iter()
                    .map(|support| ("triplet", format!("⟨{}⟩ {:+.2}", support.triplet.join(", "), support.weight))),
            );
        }
        if let Some(position) = position {
            steps.push(("position", format!("word {} of the caption", position + 1)));
        }
        steps
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.captioned.caption)?;
        self.steps().iter().try_for_each(|(heading, text)| write!(f, "\n  {heading:<11} {text}"))?;
        for Region { corners: Corners([x1, y1, x2, y2]), score, before, after, .. } in &self.regions {
            let [before, after] = [before, after].map(label);
            write!(
                f,
                "\n  region      {before} → {after}, score {score:.2}, from ({x1:.0}, {y1:.0}) to ({x2:.0}, {y2:.0})"
            )?;
        }
        Ok(())
    }
}
