//! Parts of speech, chosen from left to right in a beam.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tags::Tag;
use super::word::{Word, near};
use crate::linear::beam::{Beam, System};
use crate::linear::{Feature, Learner, Weights, features};

const BEAM: Beam = Beam { width: 4, reach: 50 };
const MARGIN: i32 = 20;
const TAGS: usize = Tag::ALL.len();
/// A rarer word counts as unknown, so that the tagger learns what to do with unknown words.
const LEAST_WORD_COUNT: u32 = 3;

/// A word seen this often takes no tag that it had less than once in as many times.
const FAMILIAR_COUNT: u32 = 300;

/// Some tags, as one bit each.
pub(crate) type TagSet = u64;

pub(crate) fn tag_set(holds: impl Fn(Tag) -> bool) -> TagSet {
    Tag::ALL.into_iter().filter(|&tag| holds(tag)).map(|tag| 1 << tag as usize).sum()
}

/// A sentence with its right tags.
pub(crate) type Tagged = (Vec<Word>, Vec<Tag>);

pub(crate) struct Tagger {
    pub(crate) weights: Weights,
    pub(crate) lexicon: Lexicon,
}

/// A word's usual tag, counted from 1, its common tags, and its possible ones. The first two stand
/// in for the tags of words still to come.
type Known = (u8, TagSet, TagSet);

/// What is known of each frequent word.
#[derive(Clone, Deserialize, Serialize)]
#[serde(from = "BTreeMap<Feature, Known>", into = "BTreeMap<Feature, Known>")]
pub(crate) struct Lexicon(foldhash::HashMap<Feature, Known>);

impl From<BTreeMap<Feature, Known>> for Lexicon {
    fn from(sorted: BTreeMap<Feature, Known>) -> Self {
        Self(sorted.into_iter().collect())
    }
}

impl From<Lexicon> for BTreeMap<Feature, Known> {
    fn from(lexicon: Lexicon) -> Self {
        lexicon.0.into_iter().collect()
    }
}

impl Lexicon {
    fn new(sentences: &[&Tagged]) -> Self {
        let mut counts: BTreeMap<Feature, [u32; TAGS]> = BTreeMap::new();
        for (word, &tag) in sentences.iter().flat_map(|(words, tags)| words.iter().zip(tags)) {
            counts.entry(word.id).or_insert([0; TAGS])[tag as usize] += 1;
        }
        let entry = |(word, counts): (Feature, [u32; TAGS])| {
            let total: u32 = counts.iter().sum();
            let usual = (0..TAGS).max_by_key(|&tag| counts[tag])? as u8;
            let at_least = |one_in: u32| tag_set(|tag| counts[tag as usize] * one_in >= total);
            // A word that may be a noun may turn up as a verb, however often it did not.
            let is_closed = total >= FAMILIAR_COUNT && !Tag::ALL[usize::from(usual)].is_noun();
            let possible = if is_closed { at_least(FAMILIAR_COUNT) } else { tag_set(|_| true) };
            (total >= LEAST_WORD_COUNT).then(|| (word, (usual + 1, at_least(8), possible)))
        };
        Self(counts.into_iter().filter_map(entry).collect())
    }
}

impl Tagger {
    pub(crate) fn fit(sentences: &[&Tagged], effort: (usize, usize)) -> Self {
        let lexicon = Lexicon::new(sentences);
        let weights = Learner::fit(sentences, 21, effort, |learner, (words, tags)| {
            let right: Vec<usize> = tags.iter().map(|&tag| tag as usize).collect();
            BEAM.learn(&mut Tagging::new(words, &lexicon, &vec![TagSet::MAX; words.len()]), learner, &right, MARGIN);
        });
        Self { weights, lexicon }
    }

    /// The tags of `words`. Those that have an entry in `allowed` take one of its tags.
    pub(crate) fn tag(&self, words: &[Word], allowed: &[TagSet]) -> Vec<Tag> {
        let path = BEAM.search(&mut Tagging::new(words, &self.lexicon, allowed), &self.weights);
        path.into_iter().map(|(_, action)| Tag::ALL[action]).collect()
    }
}

struct Tagging<'a> {
    words: &'a [Word],
    known: Vec<Known>,
    allowed: &'a [TagSet],
    /// Whether no word, some words or most words have a capital.
    style: u8,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    next: usize,
    /// The last two tags, counted from 1.
    tags: [u8; 2],
    /// The tag of the last verb or modal, counted from 1.
    verb: u8,
}

impl<'a> Tagging<'a> {
    fn new(words: &'a [Word], lexicon: &Lexicon, allowed: &'a [TagSet]) -> Self {
        let known =
            words.iter().map(|word| lexicon.0.get(&word.id).copied().unwrap_or((u8::MAX, TagSet::MAX, TagSet::MAX)));
        let capitals = words.iter().filter(|word| word.shape == Word::CAPITALISED).count();
        let style = u8::from(capitals > 0) + u8::from(2 * capitals > words.len());
        Self { words, known: known.collect(), allowed, style }
    }
}

impl System<TAGS> for Tagging<'_> {
    type State = Progress;

    fn steps(&self) -> usize {
        self.words.len()
    }

    fn features(&self, &Progress { next, tags: [last, second], verb }: &Progress, out: &mut Vec<Feature>) {
        let Word { id, shape, endings, beginnings } = self.words[next];
        let [far_before, before, after, far_after] = [-2, -1, 1, 2].map(|offset| near(self.words, next, offset));
        let [(usual, tags, _), (usual_after, tags_after, _), (usual_far, ..)] =
            [0, 1, 2].map(|n| near(&self.known, next, n));
        let is_first = next == 0;
        features!(out, 0 =>
            [] [id] [tags] [usual] [shape, is_first, self.style] [shape, tags, is_first] [id, shape, is_first]
            [endings[0]] [endings[1]] [endings[2]] [endings[3]] [endings[4]] [endings[1], shape]
            [beginnings[0]] [beginnings[1]] [beginnings[2]] [beginnings[3]]
            [far_before.id] [before.id] [after.id] [far_after.id] [before.id, id] [id, after.id]
            [before.endings[2]] [after.endings[2]] [before.shape, shape, after.shape]
            [tags_after] [usual_after, usual_far] [id, usual_after] [tags, usual_after, usual_far]
            [last] [last, second] [last, id] [last, tags] [last, usual_after] [last, endings[1]]
            [last, tags, usual_after] [verb, tags] [verb, last, endings[1]]
        );
    }

    fn actions(&self, state: &Progress) -> impl Iterator<Item = usize> {
        let allowed = self.allowed.get(state.next).copied().unwrap_or(self.known[state.next].2);
        (0..TAGS).filter(move |tag| allowed >> tag & 1 == 1)
    }

    fn slots(action: usize) -> impl Iterator<Item = usize> {
        std::iter::once(action)
    }

    fn apply(&mut self, state: &Progress, action: usize) -> Progress {
        let tag = Tag::ALL[action];
        let counted = action as u8 + 1;
        let verb = if tag.is_verb() || tag == Tag::Modal { counted } else { state.verb };
        Progress { next: state.next + 1, tags: [counted, state.tags[0]], verb }
    }
}
