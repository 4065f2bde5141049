//! How a photo's caption came about, as text and as JSON.

use std::fmt;
use std::path::Path;

use mcnoc_captioner::{Belief, ModelIdentity, PhotoCaption, Region};
use mcnoc_model::{Captioned, Finalist, Grounds, Standing, Trace, Wording, WordingEvidence, WordingOutcome};
use mcnoc_schemas::Corners;
use serde::Serialize;

/// The regions shown: the surest few, and none that the detector doubts more than this.
const MOST_REGIONS: usize = 8;
const LEAST_SCORE: f32 = 0.1;
/// A known object with less chance is in next to none of the cues.
const LEAST_CHANCE: f32 = 0.05;

#[derive(Serialize)]
pub(super) struct Explanation {
    pub(super) file: String,
    #[serde(flatten)]
    pub(super) captioned: Captioned,
    #[serde(flatten)]
    written_by: ModelIdentity,
    threshold: f32,
    pub(super) regions: Vec<Region>,
    trace: Trace,
}

/// A class and its probability.
pub(super) fn label(belief: &Belief) -> String {
    format!("{} {:.2}", belief.name, belief.probability)
}

impl Explanation {
    pub(super) fn new(path: &Path, caption: PhotoCaption) -> Self {
        let PhotoCaption { captioned, written_by, threshold, regions, trace, .. } = caption;
        let regions = regions.into_iter().filter(|region| region.score >= LEAST_SCORE).take(MOST_REGIONS).collect();
        Self { file: path.display().to_string(), captioned, written_by, threshold, regions, trace }
    }

    pub(super) fn to_json(&self, with_regions: bool) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Brief<'a> {
            file: &'a str,
            #[serde(flatten)]
            captioned: &'a Captioned,
            #[serde(flatten)]
            written_by: &'a ModelIdentity,
        }
        if with_regions {
            serde_json::to_string(self)
        } else {
            serde_json::to_string(&Brief { file: &self.file, captioned: &self.captioned, written_by: &self.written_by })
        }
    }

    /// What led to the caption, in order, each under a heading.
    pub(super) fn steps(&self) -> Vec<(&'static str, String)> {
        let Captioned { caption, confidence, template, position, objects, turned_down, .. } = &self.captioned;
        let Trace { grounds, known, cued_triplet, candidates, finalists, kept_template, wordings } = &self.trace;
        let mut steps = vec![("template", format!("{template} (what it writes when told of no object)"))];
        // Where no object is named, the best one shows why.
        let reported = if objects.is_empty() { &turned_down[..turned_down.len().min(1)] } else { objects };
        for object in reported {
            steps.extend(grounds.iter().filter(|ground| ground.name == object.name).flat_map(verdict));
            let kinds = grounds.iter().filter(|ground| ground.name == object.name && !ground.kinds.is_empty());
            steps.extend(
                kinds.map(|ground| ("kind", format!("its name takes the place of: {}", ground.kinds.join(", ")))),
            );
            steps.extend(object.triplets.iter().map(|support| {
                ("triplet", format!("⟨{}⟩ adds {:.2} to its logit", support.triplet.join(", "), support.weight))
            }));
        }
        let is_reported = |name: &String| reported.iter().any(|object| object.name == *name);
        let passed_over = grounds.iter().filter(|ground| !is_reported(&ground.name) && ground.score >= LEAST_CHANCE);
        steps.extend(passed_over.map(|ground| {
            let Grounds { name, score, threshold, .. } = ground;
            ("not put in", format!("{name}: score {score:.2}, threshold {threshold:.2}{}", standing(ground)))
        }));
        let known = known.iter().filter(|object| object.chance >= LEAST_CHANCE);
        let known = Vec::from_iter(known.map(|object| format!("{} {:.2}", object.name, object.chance)));
        if !known.is_empty() {
            steps.push(("known", format!("{} (each with its chance of a mention)", known.join(", "))));
        }
        steps.extend(
            cued_triplet.iter().map(|triplet| ("cue", format!("the generator was told ⟨{}⟩", triplet.join(", ")))),
        );
        if finalists.first().is_some_and(|best| best.agreement > 0.0) {
            steps.push((
                "choice",
                format!("the best of {candidates} captions, by agreement with the model's samples (CIDEr-D) and any fit to the photo"),
            ));
            steps.extend(finalists.iter().map(|finalist| ("candidate", described(finalist))));
        }
        if *kept_template {
            steps.push(("kept", "the template, since it fits the photo better".to_owned()));
        }
        steps.extend(wordings.iter().map(|wording| ("wording", proposed(wording))));
        let unworded =
            finalists.first().filter(|_| wordings.iter().all(|wording| wording.outcome != WordingOutcome::Said));
        if let Some(rest) = unworded.and_then(|best| best.caption.strip_prefix(&format!("{caption} "))) {
            steps.push(("trimmed", format!("“{rest}”, since the photo fits better without it")));
        }
        steps
            .extend(position.map(|position| ("position", format!("the name is word {} of the caption", position + 1))));
        steps.extend(confidence.map(|share| {
            ("confidence", format!("{share:.2}, the expected share of its content words that people would use too"))
        }));
        steps
    }
}

fn verdict(grounds: &Grounds) -> [(&'static str, String); 2] {
    let Grounds { name, score, threshold, detector, by_regions, matcher_shortfall, by_examples, .. } = grounds;
    let of_matcher = |shortfall: f32| match shortfall {
        ..=0.0 => "the best name for the whole photo".to_owned(),
        _ => format!("{shortfall:.1} logits below the best name for the whole photo"),
    };
    let evidence = [
        detector.map(|score| format!("the detector's score of the name {score:.2}")),
        by_regions.map(|chance| format!("chance of a mention by its region {chance:.2}")),
        matcher_shortfall.map(of_matcher),
        by_examples.map(|score| format!("score by your example photos {score:.2}")),
    ];
    let outcome = if score >= threshold { "passes" } else { "is below" };
    [
        (
            "object",
            format!("{name}, whose score {score:.2} {outcome} the threshold {threshold:.2}{}", standing(grounds)),
        ),
        ("evidence", Vec::from_iter(evidence.into_iter().flatten()).join("; ")),
    ]
}

/// Why a score that passes may not put the name in.
fn standing(grounds: &Grounds) -> &'static str {
    match grounds.standing {
        Standing::Optional if grounds.score >= grounds.threshold => {
            " (it is not the photo's subject, so the generator was not told of it)"
        }
        Standing::Required | Standing::Subject | Standing::Optional => "",
    }
}

fn proposed(Wording { triplet, statement, evidence, outcome }: &Wording) -> String {
    let outcome = match outcome {
        WordingOutcome::Said => "is said",
        WordingOutcome::NotBorneOut => "is not borne out by the photo",
        WordingOutcome::NoRoom => "is borne out, but better ones fill the caption",
        WordingOutcome::NotTried => "was not tried, since the object has many likelier triplets",
        WordingOutcome::Unspellable => "has a word that the generator cannot write",
    };
    let weighed = statement.as_ref().zip(*evidence).map(|(statement, WordingEvidence { total, threshold, .. })| {
        format!(": “{statement}” has evidence {total:.1}, and needs {threshold:.1}")
    });
    format!("⟨{}⟩ {outcome}{}", triplet.join(", "), weighed.unwrap_or_default())
}

fn described(Finalist { caption, agreement, photo_fit, .. }: &Finalist) -> String {
    let fit = photo_fit.map(|fit| format!(", fit to the photo {fit:+.1} logits"));
    format!("{caption} (agreement {agreement:.2}{})", fit.unwrap_or_default())
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.captioned.caption)?;
        self.steps().iter().try_for_each(|(heading, text)| write!(f, "\n  {heading:<11} {text}"))?;
        if !self.regions.is_empty() {
            write!(f, "\n  regions     each as its likeliest class and that probability, before → after the manual")?;
        }
        for Region { corners: Corners([x1, y1, x2, y2]), score, before, after, .. } in &self.regions {
            let [before, after] = [before, after].map(label);
            let place = format!("pixels ({x1:.0}, {y1:.0}) to ({x2:.0}, {y2:.0})");
            write!(f, "\n  region      {before} → {after}, detector's score {score:.2}, {place}")?;
        }
        Ok(())
    }
}
