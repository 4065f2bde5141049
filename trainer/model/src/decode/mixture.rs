//! The mixture that MBR draws its samples from: some are conditioned on the novel object, some on a likely known
//! one, and the rest on none.
//!
//! The generator errs differently under each cue, so together they judge a caption better than any
//! one does. Samples without the novel object also keep a caption near the truth if that object is not there.

use std::collections::BTreeMap;

use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::DecodeSettings;
use mcnoc_schemas::table::ImageFeatures;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::objects::{NovelObject, Reasoned};
use super::second_opinion::{SecondOpinion, matched_chances};
use crate::nodes::confidence;
use crate::spec::ModelSpec;
use crate::tuning::{MIN_CUE_SCORE, MOST_CUED, MOST_KNOWN, UNCUED_SCORE};

/// What a sample is conditioned on.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Component {
    /// Without a cue, its name takes the place of a donor in each sample.
    Novel,
    Known(ClassId),
    /// Any number of objects.
    Set(Vec<ClassId>),
    Uncued,
}

/// The known classes that a caption is likeliest to name beside `novel`, with their scores. None, if the model takes
/// no cues.
pub(super) fn known_objects(
    spec: &ModelSpec,
    image: &ImageFeatures,
    reasoned: &Reasoned,
    novel: &[&NovelObject],
    opinion: Option<&dyn SecondOpinion>,
) -> Vec<(ClassId, f32)> {
    let can_be_cued =
        |&class: &ClassId| spec.takes_cues() && spec.is_known(class) && !spec.classes()[class].spoken.is_empty();
    // Calibration leaves unseen classes a share of each belief, which a generator cannot be cued with.
    let seen_belief = |beliefs: &Vec<f32>| {
        let seen = spec.classes().ids().filter(|&class| spec.roles.is_seen(class)).map(|class| beliefs[class.0]);
        if spec.architecture.is_calibrated { seen.sum::<f32>().max(f32::MIN_POSITIVE) } else { 1.0 }
    };
    let totals = Vec::from_iter(reasoned.after.iter().map(seen_belief));
    let scored = |class: ClassId| {
        let believed =
            |(region, beliefs): (usize, &Vec<f32>)| beliefs[class.0] / totals[region] * confidence(image, 1 + region);
        let best = reasoned.after.iter().enumerate().map(believed).fold(0.0, f32::max);
        (class, best * spec.stats.naming_rate(class))
    };
    // The objects of a set are each drawn by their chance. Objects that are cued alone compete for their samples.
    let policy = spec.conventions().policy();
    let learned = policy.cues_sets.then(|| spec.mention_evidence(image, &reasoned.before, &reasoned.after)).flatten();
    let opinion = opinion.filter(|_| policy.matcher_adds_known_objects);
    let matched =
        learned.as_ref().and_then(|(mentions, evidence)| matched_chances(spec.classes(), mentions, evidence, opinion?));
    let as_matched = |class: ClassId| matched.as_ref().map_or(0.0, |chances| chances[class.0]);
    let chance = |class: ClassId| match &learned {
        Some((mentions, evidence)) => (class, mentions.chance(evidence, class).max(as_matched(class))),
        None => scored(class),
    };
    let mut ranked = Vec::from_iter(spec.classes().ids().filter(can_be_cued).map(chance));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut known = Vec::<(ClassId, f32)>::new();
    for (class, score) in ranked {
        let mut chosen = novel.iter().map(|object| object.class).chain(known.iter().map(|&(other, _)| other));
        if known.len() < MOST_KNOWN
            && !learned.as_ref().is_some_and(|(_, evidence)| chosen.any(|other| evidence.is_rival(class, other)))
        {
            known.push((class, score));
        }
    }
    known
}

/// The cue of a search: the novel objects, and any known ones that most captions would name.
pub(super) fn searched_with(novel: &[&NovelObject], known: &[(ClassId, f32)]) -> Vec<ClassId> {
    let sure = known.iter().filter(|(_, score)| *score >= MIN_CUE_SCORE).map(|&(class, _)| class);
    novel.iter().map(|object| object.class).chain(sure.take(MOST_CUED.saturating_sub(novel.len()))).collect()
}

/// For a language model, whose cue may have several objects. Each sample has the `novel` ones at `decode.novel_share`,
/// and each known one at the chance that a caption names it, times `decode.known_share`. It gives each set with
/// the seeds of its samples. A sample has its own seed, so a slight change of a score, as by int8 or by a user's object
/// that the photo lacks, changes few samples and seldom the caption.
pub(super) fn draw_sets(
    novel: &[ClassId],
    known: &[(ClassId, f32)],
    settings: &DecodeSettings,
) -> Vec<(Component, Vec<u64>)> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut seeds = BTreeMap::<_, Vec<u64>>::new();
    for sample in 0..settings.samples {
        let has_novel = (sample as f64) < settings.samples as f64 * settings.novel_share;
        let mut set = if has_novel { novel.to_vec() } else { Vec::new() };
        for &(class, chance) in known {
            if rng.random::<f64>() < f64::from(chance) * settings.known_share && set.len() < MOST_CUED {
                set.push(class);
            }
        }
        seeds.entry(set).or_default().push(1 + sample as u64);
    }
    seeds.into_iter().map(|(set, seeds)| (Component::Set(set), seeds)).collect()
}

/// Each component that has any samples, and how many. They add up to `settings.samples`.
pub(super) fn divide(has_novel: bool, known: &[(ClassId, f32)], settings: &DecodeSettings) -> Vec<(Component, usize)> {
    let novel = if has_novel { (settings.samples as f64 * settings.novel_share) as usize } else { 0 };
    let for_known = (settings.samples - novel) as f32 * settings.known_share as f32;
    let total = UNCUED_SCORE + known.iter().map(|(_, score)| score).sum::<f32>();
    let mut components = vec![(Component::Novel, novel)];
    components
        .extend(known.iter().map(|&(class, score)| (Component::Known(class), (for_known * score / total) as usize)));
    components.push((Component::Uncued, settings.samples - components.iter().map(|(_, count)| count).sum::<usize>()));
    components.retain(|&(_, count)| count > 0);
    components
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::Config;

    use super::Component::*;
    use super::*;

    #[test]
    fn a_slightly_higher_chance_leaves_the_other_samples_their_cues_and_seeds() {
        let settings = Config::overridden(&["decode.samples=200".to_owned()]).unwrap().decode;
        let samples = |chance: f32| {
            let sets = draw_sets(&[], &[(ClassId(3), chance), (ClassId(7), 0.3)], &settings);
            Vec::from_iter(
                sets.into_iter().flat_map(|(set, seeds)| seeds.into_iter().map(move |seed| (set.clone(), seed))),
            )
        };
        let before = samples(0.5);
        let changed = samples(0.53).iter().filter(|sample| !before.contains(sample)).count();
        assert!((1..=12).contains(&changed), "{changed}");
    }

    #[test]
    fn samples_go_to_the_novel_object_then_to_known_ones_by_score_and_the_rest_have_no_cue() {
        let shares = "decode.samples=100 decode.novel_share=0.5 decode.known_share=0.9".to_owned();
        let settings = Config::overridden(&[shares]).unwrap().decode;
        let [cat, bed] = [3, 7].map(ClassId);
        let known = [(cat, 0.7), (bed, 0.27)];
        assert_eq!(divide(true, &known, &settings), [(Novel, 50), (Known(cat), 31), (Known(bed), 12), (Uncued, 7)]);
        assert_eq!(divide(false, &[(cat, 1e-6)], &settings), [(Uncued, 100)]);
        assert_eq!(divide(true, &[], &settings), [(Novel, 50), (Uncued, 50)]);
    }
}
