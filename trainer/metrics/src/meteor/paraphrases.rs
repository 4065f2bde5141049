//! The paraphrase table, cut down to the words of the captions as it is read.

use std::io::BufRead;
use std::path::Path;

use foldhash::HashMap;
use mcnoc_schemas::io::input;
use mcnoc_schemas::{Error, Result};

use super::MeteorData;
use crate::corpus::Lexicon;

type Phrase = Box<[u32]>;

#[derive(Default)]
pub(super) struct Paraphrases {
    by_phrase: HashMap<Phrase, Vec<Phrase>>,
    most_words: usize,
}

impl Paraphrases {
    /// An entry is three lines: a probability, which no score uses, a phrase, and its paraphrase.
    pub(super) fn read(path: &Path, lexicon: &Lexicon) -> Result<Self> {
        let mut stream = input::open(path)?;
        let mut table = Self::default();
        let known =
            |line: &str| line.split_ascii_whitespace().map(|word| lexicon.find(word)).collect::<Option<Phrase>>();
        let mut lines: [String; 3] = Default::default();
        // The file is sorted, so a phrase is looked up once for all its entries.
        let mut last_line = String::new();
        let mut phrase = None;
        for number in (1_usize..).step_by(3) {
            for line in &mut lines {
                line.clear();
                stream.read_line(line).map_err(|cause| Error::reading(path, &cause))?;
            }
            if lines[0].is_empty() {
                break;
            }
            if !lines[0].starts_with(|c: char| c.is_ascii_digit())
                || lines[1..].iter().any(|line| line.trim().is_empty())
            {
                let problem = "expected a probability, a phrase and its paraphrase, on a line each";
                return Err(Error::input(path, problem, MeteorData::REMEDY).at(format!("line {number}")));
            }
            if lines[1] != last_line {
                phrase = known(&lines[1]);
                last_line.clone_from(&lines[1]);
            }
            if let Some(phrase) = &phrase
                && let Some(other) = known(&lines[2])
            {
                table.most_words = table.most_words.max(phrase.len());
                table.by_phrase.entry(phrase.clone()).or_default().push(other);
            }
        }
        Ok(table)
    }

    /// Each phrase of `words` that has paraphrases, as its start and length, with one of them.
    pub(super) fn of(&self, words: &[u32]) -> Vec<([usize; 2], &[u32])> {
        let mut found = Vec::new();
        for start in 0..words.len() {
            for length in 1..=self.most_words.min(words.len() - start) {
                let others = self.by_phrase.get(&words[start..start + length]).into_iter().flatten();
                found.extend(others.map(|other| ([start, length], &other[..])));
            }
        }
        found
    }
}
