//! A second opinion, from a model that says how well a text fits a whole photo.
//!
//! The detector finds everything, and often misnames it. A matcher names a photo's subject far better, but finds
//! nothing else, and always has a best name. So each is a check on the other.

use mcnoc_compute::cpu::simd;
use mcnoc_model::tuning::{DOUBT_SLOPE, FREE_SHORTFALL, LEAST_SUBJECT, LOGIT_WEIGHT, REGION_WEIGHT, SUBJECT_CHANCE};
use mcnoc_model::{sentence, starts_adjunct};
use mcnoc_schemas::{ClassId, ClassTable};

/// The logit of a class without a spoken name.
pub(super) const UNSPOKEN_LOGIT: f32 = -1e4;

/// `logits`, with [`UNSPOKEN_LOGIT`] for each class without a spoken name.
fn spoken_logits(classes: &ClassTable, logits: &[f32]) -> Vec<f32> {
    classes.ids().map(|class| if classes[class].spoken.is_empty() { UNSPOKEN_LOGIT } else { logits[class.0] }).collect()
}

/// Each class's probability of being the photo's subject, by its `chances` from the regions and the matcher's `logits`.
fn subject_probabilities(chances: &[f32], logits: &[f32]) -> Vec<f32> {
    let with_regions = |(logit, chance): (&f32, &f32)| logit + REGION_WEIGHT * chance.max(f32::MIN_POSITIVE).ln();
    let mut subject = Vec::from_iter(logits.iter().zip(chances).map(with_regions));
    simd::softmax(&mut subject, 1.0, 1.0);
    subject
}

/// The classes that the photo may well be of. There are none if no name reaches `objectless_logit`.
pub(crate) fn subjects(classes: &ClassTable, chances: &[f32], logits: &[f32], objectless_logit: f32) -> Vec<ClassId> {
    let logits = spoken_logits(classes, logits);
    if logits.iter().all(|&logit| logit < objectless_logit) {
        return Vec::new();
    }
    let subject = subject_probabilities(chances, &logits);
    classes.ids().filter(|class| subject[class.0] >= LEAST_SUBJECT).collect()
}

/// Raises the photo's subject, and lowers whatever the matcher doubts.
pub(crate) fn revised_chances(classes: &ClassTable, chances: &[f32], logits: &[f32]) -> Vec<f32> {
    let logits = spoken_logits(classes, logits);
    let best = logits.iter().copied().fold(f32::MIN, f32::max);
    let subject = subject_probabilities(chances, &logits);
    let revised = |ClassId(class): ClassId| {
        let trust = (DOUBT_SLOPE * (logits[class] - best + FREE_SHORTFALL)).min(0.0).exp();
        let as_subject = if subject[class] >= LEAST_SUBJECT { SUBJECT_CHANCE * subject[class] } else { 0.0 };
        as_subject.max(trust * chances[class])
    };
    classes.ids().map(revised).collect()
}

/// Ranks captions by their expected utility and their logit together, as each one's index and logit.
pub(crate) fn rank(finalists: &[(&[String], f64)], logits: Vec<f32>) -> Vec<(usize, f32)> {
    let score = |&(index, logit): &(usize, f32)| finalists[index].1.max(1e-6).ln() + LOGIT_WEIGHT * f64::from(logit);
    let mut ranking = Vec::from_iter(logits.into_iter().enumerate());
    ranking.sort_by(|a, b| score(b).total_cmp(&score(a)));
    ranking
}

/// `words` without the phrases after their last `novel` object, if they have any and the rest `fits_better`.
pub(crate) fn trimmed<'a>(
    words: &'a [String],
    novel: &[ClassId],
    classes: &ClassTable,
    fits_better: impl Fn(String) -> bool,
) -> &'a [String] {
    let last = classes.mentions(words).into_iter().rfind(|(class, _)| novel.contains(class));
    let end = last.map(|(_, span)| span.end).filter(|&end| words.get(end).is_some_and(|word| starts_adjunct(word)));
    end.map(|end| &words[..end]).filter(|head| fits_better(sentence(head))).unwrap_or(words)
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;
    use mcnoc_schemas::table::Class;

    use super::*;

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
        let beside = |objectless| subjects(&classes, &[0.02, 0.4, 0.3, 0.5], &[10.0, 1.0, 7.0, 20.0], objectless);
        assert_eq!([beside(9.0), beside(11.0)], [vec![ClassId(0)], vec![]]);
    }

    #[test]
    fn a_matcher_that_has_no_favourite_changes_nothing() {
        let revised = revised_chances(&classes(&["otter", "seal", "rock"]), &[0.02; 3], &[5.0; 3]);
        assert_eq!(revised, [0.02; 3]);
    }

    #[test]
    fn the_photo_decides_among_good_captions_and_cannot_raise_a_poor_one() {
        let texts = ["an otter on a bed", "an otter on a rock", "otter a"].map(tokenise);
        let finalists = [(&texts[0][..], 1.0), (&texts[1][..], 0.9), (&texts[2][..], 0.1)];
        assert_eq!(rank(&finalists, vec![0.0; 3])[0], (0, 0.0));
        assert_eq!(rank(&finalists, vec![-4.0, -2.0, 0.0])[0], (1, -2.0));
    }

    #[test]
    fn only_a_whole_phrase_after_a_novel_object_is_trimmed_and_only_if_the_photo_denies_it() {
        let classes = classes(&["otter", "man"]);
        let denied = |caption: &str| caption.split(' ').filter(|word| ["bed", "pup", "stone"].contains(word)).count();
        for (caption, kept) in [
            ("a wet otter sitting on a bed", "a wet otter"),
            ("a wet otter sitting on a rock", "a wet otter sitting on a rock"),
            ("a man on a bed with an otter", "a man on a bed with an otter"),
            ("an otter pup", "an otter pup"),
            ("an otter of stone", "an otter of stone"),
            ("a man on a bed", "a man on a bed"),
        ] {
            let fits_better = |head: String| denied(&head) < denied(caption);
            assert_eq!(trimmed(&tokenise(caption), &[ClassId(0)], &classes, fits_better).join(" "), kept);
        }
    }
}
