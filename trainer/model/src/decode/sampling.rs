//! Draws captions from the model. Samples that start alike share their rows.

use std::collections::BTreeMap;

use burn::prelude::Backend;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::Knowledge;
use crate::captioner::{Row, Start, Stepper};
use crate::vocabulary::WordId;

pub(crate) struct Sampler<'a> {
    /// Samples of each start.
    pub(crate) counts: Vec<usize>,
    /// A word less likely than this is never drawn, unless it is the likeliest. Without it, any word may
    /// be drawn anywhere, as a policy gradient needs: it would move all probability to words that are ruled out.
    pub(crate) floor: Option<f32>,
    pub(crate) knowledge: &'a Knowledge,
}

/// A caption, and how often it was drawn.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(crate) words: Vec<WordId>,
    pub(crate) times: usize,
}

impl Sampler<'_> {
    /// The distinct samples of each start, from its own generator. With a floor, none is empty or has
    /// an unknown word, and one has a slot only once and after a cue.
    pub(crate) fn draw<B: Backend>(
        &self,
        stepper: &mut Stepper<B>,
        starts: &[Start],
        mut rngs: Vec<ChaCha8Rng>,
    ) -> Vec<Vec<Sample>> {
        let (vocabulary, mut finished) = (&self.knowledge.vocabulary, vec![Vec::new(); starts.len()]);
        let first = |search: usize| {
            (
                Row { search, parent: 0, word: WordId::BOUNDARY },
                Sample { words: Vec::new(), times: self.counts[search] },
            )
        };
        let (mut rows, mut running): (Vec<Row>, Vec<Sample>) = (0..starts.len()).map(first).unzip();
        while !rows.is_empty() {
            let (scores, mut next) = (stepper.step(&rows), Vec::new());
            for (parent, ((&Row { search, .. }, sample), scores)) in
                rows.iter().zip(running).zip(scores.chunks(vocabulary.len())).enumerate()
            {
                let may_copy = self.floor.is_none()
                    || (starts[search].cue.is_some() && sample.words.iter().all(|word| word.0 < vocabulary.ordinary()));
                let allowed = &scores[..if may_copy { vocabulary.len() } else { vocabulary.ordinary() }];
                for (word, times) in self.next_words(allowed, &sample, &mut rngs[search]) {
                    let mut longer = Sample { words: sample.words.clone(), times };
                    longer.words.extend(Some(word).filter(|&word| word != WordId::BOUNDARY));
                    if word == WordId::BOUNDARY || longer.words.len() >= self.knowledge.config.model.max_words {
                        finished[search].push(longer);
                    } else {
                        next.push((Row { search, parent, word }, longer));
                    }
                }
            }
            (rows, running) = next.into_iter().unzip();
        }
        finished
    }

    fn next_words(&self, scores: &[f32], sample: &Sample, rng: &mut ChaCha8Rng) -> BTreeMap<WordId, usize> {
        let may_follow = |&(word, _): &(usize, &f32)| {
            self.floor.is_none() || word > WordId::UNKNOWN.0 || (word == 0 && !sample.words.is_empty())
        };
        let words = || scores.iter().enumerate().filter(may_follow);
        let highest = words().fold(f32::MIN, |highest, (_, &score)| highest.max(score));
        let (least, mut total) = (self.floor.unwrap_or(0.0).ln().min(highest), 0.0);
        let cumulative = Vec::from_iter(words().filter(|&(_, &score)| score >= least).map(|(word, score)| {
            total += (score - highest).exp();
            (WordId(word), total)
        }));
        let mut drawn = BTreeMap::new();
        for point in (0..sample.times).map(|_| rng.random::<f32>() * total) {
            let found = cumulative.get(cumulative.partition_point(|entry| entry.1 < point));
            *drawn.entry(found.map_or(WordId::BOUNDARY, |entry| entry.0)).or_default() += 1;
        }
        drawn
    }
}
