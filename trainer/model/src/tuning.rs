//! Every tuned constant and special rule between a photo and its caption, each with its reason.
//!
//! None of these is learned, and none follows from the paper. Each was chosen on validation images or to mend a fault
//! that was seen in captions, so each should be taken out in turn whenever the generator changes. `docs/results.md` has
//! what they are worth to SmolVLM. Stored models over the other generators need the rest to caption as they did.

/// The special rules that one generator decodes under. Each generator states its own.
#[derive(Clone, Copy)]
pub(crate) struct DecodingPolicy {
    /// Whether a cue spells out a set of objects. Otherwise it describes one object, whose name fills a slot.
    pub(crate) cues_sets: bool,
    /// A second or a third object needs this multiple of the threshold. Such objects are mostly false, and each one
    /// that is forced into a sentence strains it.
    pub(crate) further_object_factor: f32,
    /// Whether an object that the template names already is still a constraint. A generator that can write any name
    /// might otherwise drop it when the caption is written anew.
    pub(crate) keeps_named_objects: bool,
    /// Whether a caption with a novel object avoids colours. Region features say little of colour, so the generator
    /// takes it from what is usual for the object, and of a novel one it knows nothing.
    pub(crate) avoids_colours: bool,
    /// The weight of a candidate's fluency in MBR. CIDEr-D rewards likely phrases in any order, so alone it would
    /// choose "two men in a trombone" as readily as a sound sentence.
    pub(crate) fluency_weight: f64,
    /// Whether a name bars the words that its region was mistaken for, which prevents "a car in a bus".
    pub(crate) bars_misnames: bool,
    /// Whether a name's number and article are mended, since a forced name does not follow the words before it.
    pub(crate) mends_agreement: bool,
    /// Whether a caption that names an object twice loses to any that names it once.
    pub(crate) names_objects_once: bool,
    /// Whether a compound yields to the object that its first word names. The generator would take the one for the
    /// other, and have a man ride a bicycle helmet.
    pub(crate) drops_overshadowed_compounds: bool,
    /// Whether, in the open world, the only class forced into a caption is the one that a matcher takes for the photo's
    /// subject. A generator that sees finds the lesser objects itself, and the detector often misnames them.
    pub(crate) forces_only_the_subject: bool,
    pub(crate) caption_check: CaptionCheck,
    /// Whether a matcher may add a known object to the cue. It removes none, since it overlooks all but the subject.
    pub(crate) matcher_adds_known_objects: bool,
}

/// What a matcher does with the captions that MBR puts first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CaptionCheck {
    /// It ranks the first [`SHORTLIST`], and may cut the phrases after the last novel object. A generator that does not
    /// see the photo guesses where that object is and what it does.
    RankAndTrim,
    /// It compares the first with the template, which wins by [`TEMPLATE_MARGIN`]. A generator that sees may know better
    /// than the name that it was given.
    AgainstTemplate,
}

// Choosing the objects.

/// Two boxes that overlap by more than this hold one object, which gets one name.
pub(crate) const SAME_OBJECT_IOU: f32 = 0.5;
/// A name whose logit at a region is this near another's might as well be the name of that region.
pub(crate) const RIVAL_LOGIT_GAP: f32 = 0.5;
/// Another region is another instance, which allows a plural, if it has this share of the best region's score.
pub(crate) const INSTANCE_SHARE: f32 = 0.5;
/// Of two regions with one logit, people name the larger. This is the weight of the log of a region's area.
pub(crate) const SIZE_WEIGHT: f32 = 0.15;
/// A compound is overshadowed if the object that its first word names has this share of its chance.
pub(crate) const MODIFIER_SHARE: f32 = 0.5;
/// A name that the detector scores lower than this at every region says nothing of where its object is.
pub const LEAST_DETECTED: f32 = 0.05;
/// In a mean that is weighed by scores, the whole image counts as a fairly sure region.
pub(crate) const WHOLE_IMAGE_SCORE: f32 = 0.3;

// Learning what deserves a mention.

/// A class whose logit lies further than this below an image's best name is as good as never named.
pub(crate) const MOST_SHORTFALL: f32 = 4.0;
/// A class with more mentions counts less each time, by the square root, so that "man" does not decide the weights.
pub(crate) const FULL_WEIGHT_MENTIONS: f32 = 50.0;
/// A class's prior starts from this many mentions that went as expected, so that a rare class is not judged by chance.
pub(crate) const PRIOR_MENTIONS: f32 = 6.0;
/// An added object's bias starts from this many images in which it had none, since users give few photos.
pub(crate) const PRIOR_IMAGES: f32 = 2.0;

// Cues.

/// The most objects in a cue. Few captions name more, so the generator could not learn to.
pub(crate) const MOST_CUED: usize = 3;
/// The known objects that the samples of MBR are cued with. More would leave each too few samples.
pub(crate) const MOST_KNOWN: usize = 3;
/// The score at which a known object joins the search's cue, since most captions would then name it.
pub(crate) const MIN_CUE_SCORE: f32 = 0.4;
/// Samples without a cue compete with the known objects at this score, so that doubtful objects get few samples.
pub(crate) const UNCUED_SCORE: f32 = 0.03;
/// In training, a class that more of the captions name keeps its name, since "man" is no stand-in for a novel object.
pub(crate) const MOST_SWAPPED_SHARE: f64 = 0.04;
/// In training, a name is swapped for that of one of this many nearest classes, so that the sentence still makes sense.
pub(crate) const SWAP_NEIGHBOURS: usize = 12;

// Barring the words that a novel object was mistaken for.

/// A region may be mistaken for this many of its likeliest known classes.
pub(crate) const MOST_MISNAMES: usize = 3;
/// A class is there in its own right if it is the likeliest of another region, with this share of the object's score.
pub(crate) const ELSEWHERE_SCORE_SHARE: f32 = 0.5;
/// A class that more of the captions name is never barred, since a region of a dress is mostly of a woman too.
pub(crate) const MOST_BARRED_SHARE: f64 = 0.05;

// The matcher.

/// In the choice of a photo's subject, the weight of a class's log chance by the regions. The matcher always has a
/// best name, and this checks it.
pub const REGION_WEIGHT: f32 = 0.4;
/// A class with less probability of being the subject gains nothing, since the matcher is then guessing.
pub const LEAST_SUBJECT: f32 = 0.4;
/// A picture that one of these fits better than any name has no subject. The matcher would otherwise always have a best
/// name, and take a page for an envelope.
pub const OBJECTLESS: [&str; 4] = ["a blank image", "random noise", "a chart", "a page of text"];
/// The chance that a caption calls a sure subject by its class's name, and not by another word.
pub const SUBJECT_CHANCE: f32 = 0.5;
/// A class's logit may lie this far below the best one at no cost, since a photo has more than its subject.
pub const FREE_SHORTFALL: f32 = 3.0;
/// For each logit beyond the free shortfall, a class's log chance falls by this much.
pub const DOUBT_SLOPE: f32 = 0.5;
/// The number of captions that the matcher reads. Each costs a third as much as the photo.
pub const SHORTLIST: usize = 3;
/// The weight of a caption's logit beside the log of its expected utility. It lets the photo decide among good
/// captions, and cannot raise a poor one.
pub const LOGIT_WEIGHT: f64 = 0.12;
/// The template becomes the caption if its logit is this much higher. With less, a vaguer word often beats a right name.
pub(crate) const TEMPLATE_MARGIN: f32 = 2.0;

// Example photos.

/// The likeness, as the mean of DINOv2's cosine and the matcher's, over which a photo goes from unlike an example to alike.
pub const LIKENESS: std::ops::Range<f32> = 0.3..0.6;
/// The range of likeness by DINOv2 alone. It is higher, since no name checks it.
pub const LONE_LIKENESS: std::ops::Range<f32> = 0.4..0.8;
/// A near copy of an example counts up to this many times as much as a photo that is alike.
pub const MOST_EXAMPLE_WEIGHT: f32 = 1.5;
/// What a photo that is like an example adds to the logit of a name that needs no help, so that it beats its synonyms.
pub const EXAMPLE_MARGIN: f32 = 2.0;
/// An object is recognised only if it has this probability, among all names, of being the photo's subject.
pub const LEAST_RECOGNISED: f32 = 0.5;

/// The regions that are compared with examples, the detector's surest first. With 8, small objects are missed.
pub const COMPARED_REGIONS: usize = 12;
/// An object that takes less of its photo is small, and the photo as a whole is then mostly like its background.
pub const SMALL_SHARE: f32 = 0.25;
/// The distinctness over which a small region goes from a score of 0 to 1. Below it, regions of other photos appear.
pub const DISTINCTNESS: std::ops::Range<f32> = 0.3..0.6;
/// The highest cosine that an example's box usually has with a region of an ordinary photo. It serves for a DINOv2 that
/// has not read those.
pub const USUAL_ORDINARY_LIKENESS: f32 = 0.4;
/// In finding an object in its example, the weights of the detector's logits beside a region's distinctness: of its
/// best name, and of the object's. Without them a blurred patch of background may win.
pub const LOCATING_WEIGHTS: [f32; 2] = [0.1, 0.025];

// The wording of the user's triplets.

/// The weights of a statement's likelihood, contrast, fit and presence. They are a logistic regression on
/// model-labelled statements about example photos, and no one of them does as well alone.
pub(crate) const EVIDENCE_WEIGHTS: [f32; 4] = [0.18, 0.29, 0.30, 0.22];
/// The intercept of the logistic regression that gives a statement's evidence.
pub(crate) const EVIDENCE_BIAS: f32 = 0.67;
/// The evidence that a statement needs. One in sixteen false ones about example photos reaches it, and a
/// higher figure costs many true ones before it stops another.
pub(crate) const LEAST_EVIDENCE: f32 = 0.9;
/// The triplets of one object that the generator weighs, each at the cost of a few words.
pub(crate) const MOST_PROPOSED: usize = 12;
/// The triplets that one caption says. More would make it a list.
pub(crate) const MOST_SAID: usize = 3;

// Fine-tuning.

/// A name is of nothing that can be seen if its vector is this much nearer to the mean of abstract nouns than to that of
/// the classes. "Crack" is a little nearer, and "viewer" more.
pub const MOST_ABSTRACTNESS: f32 = 0.08;

// Thresholds.

/// The threshold of a checkpoint that has never been calibrated.
pub const DEFAULT_THRESHOLD: f64 = 0.2;
/// In teaching, this many of the other objects' examples count as photos that lack an object. Only the most alike
/// could be mistaken for it.
pub const MOST_LOOKALIKES: usize = 5;
/// A taught threshold lies this many times as high as the best score of a photo that lacks the object, since new
/// photos may score a little more.
pub const HEADROOM: f64 = 1.1;
/// Ordinary photos raise a threshold to at most this share of the examples' median score, since some may show the object.
pub const ORDINARY_SHARE: f64 = 0.5;
/// The generator is asked what it calls this many of an object's examples.
pub const MOST_DESCRIBED: usize = 5;
/// A taught threshold is never higher than this, so that the object can still be named.
pub const HIGHEST_THRESHOLD: f64 = 0.95;
