//! What is known of a photo: its regions, and perhaps the opinion of a model that looks at all of it.

use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, ClassTable};

use crate::mentions::Evidence;
use crate::spec::MentionModel;

/// One image to reason about or to caption.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// Its region features.
    pub image: &'a ImageFeatures,
    /// A check on the detector's names and on the captions, if there is one.
    pub opinion: Option<&'a dyn SecondOpinion>,
}

impl<'a> From<&'a ImageFeatures> for Scene<'a> {
    fn from(image: &'a ImageFeatures) -> Self {
        Self { image, opinion: None }
    }
}

/// An added object that its example photos have recognised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recognised {
    /// Its class.
    pub class: ClassId,
    /// From 0 to 1.
    pub score: f32,
    /// The region that is like the object in those photos, if any is.
    pub region: Option<usize>,
}

/// What a model other than the detector makes of one whole photo.
pub trait SecondOpinion: Sync {
    /// The chance that a caption names each class, given its `chances` by the regions. Nothing, if it knows no names.
    fn revised_chances(&self, classes: &ClassTable, chances: &[f32]) -> Option<Vec<f32>>;

    /// The classes that the photo may well be of, given their `chances` by the regions. Nothing, if it knows no names.
    fn subjects(&self, classes: &ClassTable, chances: &[f32]) -> Option<Vec<ClassId>>;

    /// How far the logit of `class` lies below that of the best name. Nothing, if it knows no names.
    fn shortfall(&self, class: ClassId) -> Option<f32>;

    /// The added object that its example photos find in the photo, if any.
    fn recognised(&self) -> Option<Recognised>;

    /// How far the logit of `thing` for this photo lies above its mean for ordinary ones. Nothing, if that is not known.
    fn presence(&self, thing: &str) -> Option<f32>;

    /// How far the logit of `statement` lies above that of `name` alone. Nothing, if it cannot read captions.
    fn gain(&self, statement: &str, name: &str) -> Option<f32>;

    /// Ranks `finalists`, which are captions with their expected utilities, as each one's index and its logit of
    /// fitting the photo. Nothing, if it cannot read captions.
    fn rank(&self, finalists: &[(&[String], f64)]) -> Option<Vec<(usize, f32)>>;

    /// `words`, whose logit is `logit`, without any phrases after their last `novel` object that the photo denies.
    fn trimmed<'a>(&self, words: &'a [String], logit: f32, novel: &[ClassId], classes: &ClassTable) -> &'a [String];
}

/// The chance that a caption names each class, by the regions and `opinion` together.
pub(super) fn matched_chances(
    classes: &ClassTable,
    mentions: &MentionModel,
    evidence: &Evidence,
    opinion: &dyn SecondOpinion,
) -> Option<Vec<f32>> {
    opinion.revised_chances(classes, &chances_by_regions(classes, mentions, evidence))
}

/// The chance that a caption names each class, by the regions alone.
pub(super) fn chances_by_regions(classes: &ClassTable, mentions: &MentionModel, evidence: &Evidence) -> Vec<f32> {
    classes.ids().map(|class| mentions.chance(evidence, class)).collect()
}
