//! METEOR 1.5 for English (Denkowski and Lavie, "Meteor Universal"), as coco-caption runs it.

mod align;
mod data;
mod normalise;
mod paraphrases;

use mcnoc_schemas::Result;
use rayon::prelude::*;
use rust_stemmers::{Algorithm, Stemmer};

pub use data::MeteorData;
pub(crate) use data::WordLists;

use crate::corpus::{Captions, Lexicon, Tokenised};
use crate::statistic::share;
use crate::wordnet::{Senses, WordNet};
use align::{Match, Stage};
use normalise::Normaliser;
use paraphrases::Paraphrases;

// The paper's parameters for English.
const ALPHA: f64 = 0.85;
const BETA: f64 = 0.2;
const GAMMA: f64 = 0.6;
const DELTA: f64 = 0.75;
const STAGE_WEIGHTS: [f64; 4] = [1.0, 0.6, 0.8, 0.6];

/// The weight of the matched words and of all words, in the prediction and then in the reference.
/// Then the chunks, and the mean of the two numbers of matched words.
pub(crate) type Counts = [f64; 6];

pub(crate) fn meteor(counts: &[f64]) -> f64 {
    let precision = share(counts[0], counts[1]);
    let recall = share(counts[2], counts[3]);
    let mean = share(precision * recall, ALPHA * precision + (1.0 - ALPHA) * recall);
    mean * (1.0 - GAMMA * share(counts[4], counts[5]).powf(BETA))
}

struct Word {
    stem: u32,
    senses: Senses,
    weight: f64,
}

struct Matcher {
    words: Vec<Word>,
    paraphrases: Paraphrases,
}

/// Each image's counts, against the reference that scores it best.
pub(crate) fn count(
    images: &[Tokenised],
    data: &MeteorData,
    lists: &WordLists,
    wordnet: &WordNet,
) -> Result<Vec<Counts>> {
    let normaliser = Normaliser::new(&lists.prefixes);
    let mut lexicon = Lexicon::default();
    let mut numbers = |tokens: &Vec<String>| normaliser.words(tokens).iter().map(|word| lexicon.number(word)).collect();
    let images: Vec<Captions<Vec<u32>>> = images.iter().map(|image| image.map(&mut numbers)).collect();

    let stemmer = Stemmer::create(Algorithm::English);
    let mut stems = Lexicon::default();
    let function_words: Vec<&str> = lists.function_words.lines().collect();
    let word = |word: &String| Word {
        stem: stems.number(&stemmer.stem(word)),
        senses: wordnet.senses(word),
        weight: if function_words.contains(&word.as_str()) { 1.0 - DELTA } else { DELTA },
    };
    let words = lexicon.words.iter().map(word).collect();
    let matcher = Matcher { words, paraphrases: Paraphrases::read(&data.paraphrases, &lexicon)? };
    let best = |Captions { prediction, references }: &Captions<Vec<u32>>| {
        let all = references.iter().map(|reference| matcher.count(prediction, reference));
        all.reduce(|best, next| if meteor(&next) > meteor(&best) { next } else { best }).unwrap_or_default()
    };
    Ok(images.par_iter().map(best).collect())
}

impl Matcher {
    fn count(&self, ours: &[u32], theirs: &[u32]) -> Counts {
        let weight = |words: &[u32]| words.iter().map(|&word| self.words[word as usize].weight).sum::<f64>();
        if ours == theirs {
            return [weight(ours), weight(ours), weight(ours), weight(ours), 0.0, ours.len() as f64];
        }
        let matches = self.matches(ours, theirs);
        let (chosen, chunks) = align::align(&matches, [ours.len(), theirs.len()]);
        let mut our_weight = 0.0;
        let mut their_weight = 0.0;
        let mut matched = 0;
        for found in chosen {
            our_weight += STAGE_WEIGHTS[found.stage as usize] * weight(&ours[found.ours.clone()]);
            their_weight += STAGE_WEIGHTS[found.stage as usize] * weight(&theirs[found.theirs.clone()]);
            matched += found.ours.len() + found.theirs.len();
        }
        let is_whole = chunks == 1 && matched == ours.len() + theirs.len();
        let chunks = if is_whole { 0.0 } else { chunks as f64 };
        [our_weight, weight(ours), their_weight, weight(theirs), chunks, matched as f64 / 2.0]
    }

    /// Every possible match, stage by stage. The order breaks ties in the search.
    fn matches(&self, ours: &[u32], theirs: &[u32]) -> Vec<Match> {
        let mut matches = Vec::new();
        for stage in [Stage::Exact, Stage::Stem, Stage::Synonym] {
            let is_match = |a: u32, b: u32| match (stage, &self.words[a as usize], &self.words[b as usize]) {
                (Stage::Stem, ours, theirs) => a != b && ours.stem == theirs.stem,
                (Stage::Synonym, ours, theirs) => a != b && ours.senses.overlap(&theirs.senses),
                _ => a == b,
            };
            for (j, &b) in theirs.iter().enumerate() {
                let places = (0..ours.len()).filter(|&i| is_match(ours[i], b));
                matches.extend(places.map(|i| Match { ours: i..i + 1, theirs: j..j + 1, stage }));
            }
        }
        for (from, to, is_reference) in [(theirs, ours, true), (ours, theirs, false)] {
            for ([start, length], other) in self.paraphrases.of(from) {
                for at in (0..to.len()).filter(|&at| to[at] == other[0] && to[at..].starts_with(other)) {
                    let phrase = start..start + length;
                    let paraphrase = at..at + other.len();
                    let (ours, theirs) = if is_reference { (paraphrase, phrase) } else { (phrase, paraphrase) };
                    matches.push(Match { ours, theirs, stage: Stage::Paraphrase });
                }
            }
        }
        matches
    }
}
