//! A second opinion, from a model that says how well a text fits a whole photo.
//!
//! The detector finds everything, and often misnames it. A matcher names a photo's subject far better, but finds
//! nothing else, and always has a best name. So each is a check on the other.

use mcnoc_compute::cpu::simd;
use mcnoc_schemas::{ClassId, ClassTable};

use super::mbr::{self, Candidate};
use super::names::sentence;
use crate::mentions::{Evidence, MentionModel};
use crate::text::agreement;

/// In the choice of a photo's subject, the weight of a class's log chance by the regions, beside its logit.
const REGION_WEIGHT: f32 = 0.4;
/// A class with less probability of being the subject gains nothing.
const LEAST_SUBJECT: f32 = 0.4;
/// The chance that a caption calls a sure subject by its class's name.
const SUBJECT_CHANCE: f32 = 0.5;
/// A class's logit may lie this far below the best one at no cost.
const FREE_SHORTFALL: f32 = 3.0;
/// For each further logit, its log chance falls by this much.
const DOUBT_SLOPE: f32 = 0.5;
/// The captions that the matcher reads. Each costs a third as much as the photo.
const SHORTLIST: usize = 3;
/// The weight of a caption's logit, beside the log of its expected utility.
const LOGIT_WEIGHT: f64 = 0.12;

/// A matcher's view of one photo. Its logits may all be off by one constant.
pub trait PhotoMatch: Sync {
    /// For each class, the logit that the photo is of one. Nothing, where there are only examples to go by.
    fn name_logits(&self) -> &[f32];

    /// For each caption, the logit that it is the photo's.
    fn caption_logits(&self, captions: &[String]) -> Vec<f32>;

    /// The added object that its example photos show the photo to be of, if any, and its score.
    fn recognised(&self) -> Option<(ClassId, f32)> {
        None
    }
}

/// The chance that a caption names each class, by the regions and the matcher together. Nothing, if `view` is of other
/// classes.
pub(super) fn matched_chances(
    classes: &ClassTable,
    mentions: &MentionModel,
    evidence: &Evidence,
    view: &dyn PhotoMatch,
) -> Option<Vec<f32>> {
    let chances = Vec::from_iter(classes.ids().map(|class| mentions.chance(evidence, class)));
    (view.name_logits().len() == chances.len()).then(|| revised_chances(classes, &chances, view.name_logits()))
}

/// Raises the photo's subject, and lowers whatever the matcher doubts.
fn revised_chances(classes: &ClassTable, chances: &[f32], logits: &[f32]) -> Vec<f32> {
    let spoken_logit = |class: ClassId| if classes[class].spoken.is_empty() { -1e4 } else { logits[class.0] };
    let logits = Vec::from_iter(classes.ids().map(spoken_logit));
    let best = logits.iter().copied().fold(f32::MIN, f32::max);
    let with_regions = |(logit, chance): (&f32, &f32)| logit + REGION_WEIGHT * chance.max(f32::MIN_POSITIVE).ln();
    let mut subject = Vec::from_iter(logits.iter().zip(chances).map(with_regions));
    simd::softmax(&mut subject, 1.0, 1.0);
    let revised = |ClassId(class): ClassId| {
        let trust = (DOUBT_SLOPE * (logits[class] - best + FREE_SHORTFALL)).min(0.0).exp();
        let as_subject = if subject[class] >= LEAST_SUBJECT { SUBJECT_CHANCE * subject[class] } else { 0.0 };
        as_subject.max(trust * chances[class])
    };
    classes.ids().map(revised).collect()
}

/// The first few different `candidates` by their `utilities`, each as its index and any logit of its fit to the photo.
/// The best by both is first.
pub(super) fn shortlist(
    candidates: &[Candidate],
    utilities: &[f64],
    view: Option<&dyn PhotoMatch>,
) -> Vec<(usize, Option<f32>)> {
    let mut shortlist = Vec::<usize>::new();
    for index in mbr::ranking(utilities) {
        let is_new = shortlist.iter().all(|&other| candidates[other].words != candidates[index].words);
        if is_new && shortlist.len() < SHORTLIST {
            shortlist.push(index);
        }
    }
    let captions = shortlist.iter().map(|&index| sentence(candidates[index].words));
    let logits = view.map(|view| view.caption_logits(&Vec::from_iter(captions))).unwrap_or_default();
    let mut matched =
        Vec::from_iter(shortlist.iter().enumerate().map(|(rank, &index)| (index, logits.get(rank).copied())));
    let score = |&(index, logit): &(usize, Option<f32>)| {
        utilities[index].max(1e-6).ln() + LOGIT_WEIGHT * f64::from(logit.unwrap_or(0.0))
    };
    matched.sort_by(|a, b| score(b).total_cmp(&score(a)));
    matched
}

/// `words`, whose logit is `logit`, without the phrases after their last `novel` object if the photo fits better
/// so. The generator has never seen that object, so it guesses where it is and what it does.
pub(super) fn trimmed<'a>(
    words: &'a [String],
    logit: f32,
    novel: &[ClassId],
    classes: &ClassTable,
    view: &dyn PhotoMatch,
) -> &'a [String] {
    let last = classes.mentions(words).into_iter().rfind(|(class, _)| novel.contains(class));
    let end = last.map(|(_, span)| span.end);
    let head =
        end.filter(|&end| words.get(end).is_some_and(|word| agreement::starts_adjunct(word))).map(|end| &words[..end]);
    let fits_better = |head: &&[String]| view.caption_logits(&[sentence(head)]).first().is_some_and(|&own| own > logit);
    head.filter(fits_better).unwrap_or(words)
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;
    use mcnoc_schemas::table::Class;

    use super::*;

    /// A caption loses 2 for each of these words.
    struct Denies(&'static [&'static str]);

    impl PhotoMatch for Denies {
        fn name_logits(&self) -> &[f32] {
            &[]
        }

        fn caption_logits(&self, captions: &[String]) -> Vec<f32> {
            let denied = |caption: &String| caption.split(' ').filter(|word| self.0.contains(word)).count();
            captions.iter().map(|caption| -2.0 * denied(caption) as f32).collect()
        }
    }

    fn classes(names: &[&str]) -> ClassTable {
        let spoken = |name: &str| if name.starts_with('_') { Vec::new() } else { vec![name.to_owned()] };
        let class = |&name: &&str| Class { name: name.into(), spoken: spoken(name), ..Class::default() };
        ClassTable::new(names.iter().map(class).collect())
    }

    #[test]
    fn the_subject_gains_what_is_doubted_loses_and_a_class_without_a_name_takes_no_part() {
        let classes = classes(&["otter", "seal", "rock", "_mammal"]);
        let revised = revised_chances(&classes, &[0.02, 0.4, 0.3, 0.5], &[10.0, 1.0, 7.0, 20.0]);
        assert!((0.4..0.5).contains(&revised[0]) && revised[1] < 0.03, "{revised:?}");
        assert_eq!(revised[2..], [0.3, 0.0]);
    }

    #[test]
    fn a_matcher_that_has_no_favourite_changes_nothing() {
        let revised = revised_chances(&classes(&["otter", "seal", "rock"]), &[0.02; 3], &[5.0; 3]);
        assert_eq!(revised, [0.02; 3]);
    }

    #[test]
    fn the_photo_decides_among_good_captions_and_cannot_raise_a_poor_one() {
        let texts = ["an otter on a bed", "an otter on a bed", "an otter on a rock", "otter a"].map(tokenise);
        let candidates = texts.each_ref().map(|words| Candidate { words, fluency: 0.0 });
        let utilities = [1.0, 1.0, 0.9, 0.1];
        let best = |view: &Denies| shortlist(&candidates, &utilities, Some(view))[0];
        assert_eq!([best(&Denies(&[])), best(&Denies(&["bed", "on"]))], [(0, Some(0.0)), (2, Some(-2.0))]);
        assert_eq!(shortlist(&candidates, &utilities, None), [(0, None), (2, None), (3, None)]);
        assert_eq!(shortlist(&[], &[], Some(&Denies(&[]))), []);
    }

    #[test]
    fn only_a_whole_phrase_after_a_novel_object_is_trimmed_and_only_if_the_photo_denies_it() {
        let classes = classes(&["otter", "man"]);
        let view = Denies(&["bed", "pup", "stone"]);
        for (caption, kept) in [
            ("a wet otter sitting on a bed", "a wet otter"),
            ("a wet otter sitting on a rock", "a wet otter sitting on a rock"),
            ("a man on a bed with an otter", "a man on a bed with an otter"),
            ("an otter pup", "an otter pup"),
            ("an otter of stone", "an otter of stone"),
            ("a man on a bed", "a man on a bed"),
        ] {
            let logit = view.caption_logits(&[caption.to_owned()])[0];
            assert_eq!(trimmed(&tokenise(caption), logit, &[ClassId(0)], &classes, &view).join(" "), kept);
        }
    }
}
