//! Captions as word ids, packed so that no step computes on padding.

use std::ops::Range;

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::MaskedWords;

use crate::Knowledge;
use crate::vocabulary::WordId;

/// Padded captions run in groups of this many, for a multiple of this many steps.
const PADDED_ROWS: usize = 64;
const PADDED_STEPS: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Caption {
    /// The image's index in its batch.
    pub(crate) image: usize,
    pub(crate) words: Vec<WordId>,
    /// The first masked class that it names, and the position where the name starts.
    pub(crate) masked: Option<(ClassId, usize)>,
}

impl Caption {
    pub(crate) fn encode(image: usize, text: &str, knowledge: &Knowledge) -> Self {
        let settings = &knowledge.config.model;
        let mut tokens = tokenise(text);
        tokens.truncate(settings.max_words);
        let mut words: Vec<WordId> = tokens.iter().map(|token| knowledge.vocabulary.id(token)).collect();
        let mut mentions = knowledge.classes.mentions(&tokens);
        mentions.retain(|(class, _)| knowledge.masked.contains(class));
        if settings.masked_words == MaskedWords::StandIn {
            for (class, span) in mentions.iter().rev() {
                let name = tokens[span.clone()].join(" ");
                let stand_in = knowledge.nearest_words(*class, inflect::plural(&name) == name, 1);
                words.splice(span.clone(), [stand_in.first().copied().unwrap_or(WordId::UNKNOWN)]);
            }
        }
        Self { image, words, masked: mentions.first().map(|(class, span)| (*class, span.start)) }
    }
}

/// Captions from longest to shortest, so that those still running at a step are the first rows.
/// A packed tensor lists step 0 of every caption, then step 1 of those that have one, and so on.
pub(crate) struct Packed {
    pub(crate) captions: Vec<Caption>,
    /// The number of captions still running at each step. A caption's last step predicts its end.
    pub(crate) running: Vec<usize>,
}

impl Packed {
    pub(crate) fn new(mut captions: Vec<Caption>) -> Self {
        captions.sort_by_key(|caption| std::cmp::Reverse(caption.words.len()));
        let steps = captions.first().map_or(0, |longest| longest.words.len() + 1);
        let running = (0..steps).map(|step| captions.partition_point(|caption| caption.words.len() >= step)).collect();
        Self { captions, running }
    }

    /// With finished and empty captions running on at no weight, since a GPU tunes its kernels for each shape.
    pub(crate) fn padded(mut self) -> Self {
        self.running.resize(self.running.len().next_multiple_of(PADDED_STEPS), 1);
        self.running.iter_mut().for_each(|rows| *rows = rows.next_multiple_of(PADDED_ROWS));
        self
    }

    /// The image of each row of the first step.
    pub(crate) fn images(&self) -> impl Iterator<Item = usize> {
        (0..self.running[0]).map(|row| self.captions.get(row).map_or(0, |caption| caption.image))
    }

    /// The rows of each step in a packed tensor.
    pub(crate) fn steps(&self) -> Vec<Range<usize>> {
        self.running.iter().scan(0, |end, &rows| Some(std::mem::replace(end, *end + rows)..*end)).collect()
    }

    /// Where step `step` of caption `row` lies in a packed tensor.
    pub(crate) fn index(&self, row: usize, step: usize) -> usize {
        self.running[..step].iter().sum::<usize>() + row
    }

    /// The word that each packed step reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = usize> {
        let word = |(step, caption): (usize, Option<&Caption>)| caption?.words.get(step.checked_sub(1)?).copied();
        self.cells().map(move |cell| word(cell).unwrap_or(WordId::BOUNDARY).0)
    }

    /// The word that each packed step should predict, and its weight in the mean over captions.
    pub(crate) fn targets(&self) -> (Vec<usize>, Vec<f32>) {
        let target =
            |(step, caption): (usize, Option<&Caption>)| match caption.filter(|caption| step <= caption.words.len()) {
                Some(caption) => {
                    (caption.words.get(step).unwrap_or(&WordId::BOUNDARY).0, (self.captions.len() as f32).recip())
                }
                None => (0, 0.0),
            };
        self.cells().map(target).unzip()
    }

    fn cells(&self) -> impl Iterator<Item = (usize, Option<&Caption>)> {
        let steps = self.running.iter().enumerate();
        steps.flat_map(move |(step, &rows)| (0..rows).map(move |row| (step, self.captions.get(row))))
    }
}
