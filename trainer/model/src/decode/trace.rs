//! What led to a caption, beyond its objects.

use mcnoc_schemas::table::ImageFeatures;
use serde::Serialize;

use super::objects::{NovelObject, Reasoned, Standing};
use super::second_opinion::SecondOpinion;
use super::wording::Wording;
use crate::mentions::sigmoid;
use crate::spec::ModelSpec;

/// The evidence, the cue and the choice behind one caption.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Trace {
    /// For each novel object that was put forward, the best first.
    pub grounds: Vec<Grounds>,
    /// The known objects that the generator was told of in some of its samples.
    pub known: Vec<KnownObject>,
    /// The manual's triplet that its search was told of, if any.
    pub cued_triplet: Option<[String; 3]>,
    /// How many captions were compared.
    pub candidates: usize,
    /// The best few of those. The first became the caption, before any rewording.
    pub finalists: Vec<Finalist>,
    /// Whether that is the template, which the matcher preferred to the best caption with a novel object.
    pub kept_template: bool,
    /// The user's triplets about an object of that caption, the best supported first.
    pub wordings: Vec<Wording>,
}

/// Why a novel object has its score.
#[derive(Clone, Debug, Serialize)]
pub struct Grounds {
    /// The class's name.
    pub name: String,
    /// The whole score.
    pub score: f32,
    /// The score that it needed.
    pub threshold: f32,
    /// What becomes of it if it has that score.
    pub standing: Standing,
    /// The detector's own score of that name at its best region.
    pub detector: Option<f32>,
    /// The chance that a caption names it, by the regions and the manual alone.
    pub by_regions: Option<f32>,
    /// How far its logit for the whole photo lies below that of the best name.
    pub matcher_shortfall: Option<f32>,
    /// Its score by its example photos, if they recognise it.
    pub by_examples: Option<f32>,
    /// The words that its name takes the place of.
    pub kinds: Vec<String>,
}

/// An object that the generator can name by itself.
#[derive(Clone, Debug, Serialize)]
pub struct KnownObject {
    /// The class's name.
    pub name: String,
    /// The chance that a caption names it.
    pub chance: f32,
}

/// One of the best candidates.
#[derive(Clone, Debug, Serialize)]
pub struct Finalist {
    /// Before any trimming.
    pub caption: String,
    /// Its mean CIDEr-D against the model's samples, times its fluency for a language model.
    pub agreement: f64,
    /// The matcher's logit of it for the photo, less that of the first finalist.
    pub photo_fit: Option<f32>,
}

/// Each of `objects` comes with its threshold.
pub(super) fn grounds<'a>(
    spec: &ModelSpec,
    image: &ImageFeatures,
    reasoned: &Reasoned,
    objects: impl Iterator<Item = (&'a NovelObject, f32)>,
    opinion: Option<&dyn SecondOpinion>,
) -> Vec<Grounds> {
    let is_open = spec.roles.wanted.is_empty();
    let learned = is_open.then(|| spec.mention_evidence(image, &reasoned.before, &reasoned.after)).flatten();
    let explain = |(object, threshold): (&NovelObject, f32)| Grounds {
        standing: object.standing,
        name: object.name.clone(),
        score: object.score,
        threshold,
        detector: spec.classes.detector_logits(image, object.class).into_iter().flatten().reduce(f32::max).map(sigmoid),
        by_regions: learned.as_ref().map(|(mentions, evidence)| mentions.chance(evidence, object.class)),
        matcher_shortfall: opinion.filter(|_| learned.is_some()).and_then(|opinion| opinion.shortfall(object.class)),
        by_examples: opinion
            .and_then(SecondOpinion::recognised)
            .filter(|found| found.class == object.class)
            .map(|found| found.score),
        kinds: spec.roles.kinds.get(&object.class).cloned().unwrap_or_default(),
    };
    objects.map(explain).collect()
}
