//! Captions as word ids, packed so that no step computes on padding.

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::MaskedWords;

use crate::Knowledge;
use crate::vocabulary::WordId;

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

    /// Where step `step` of caption `row` lies in a packed tensor.
    pub(crate) fn index(&self, row: usize, step: usize) -> usize {
        self.running[..step].iter().sum::<usize>() + row
    }

    /// The word that each packed step reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = usize> {
        self.words_at(|step| step.checked_sub(1))
    }

    /// The word that each packed step should predict.
    pub(crate) fn targets(&self) -> impl Iterator<Item = usize> {
        self.words_at(Some)
    }

    fn words_at(&self, position: fn(usize) -> Option<usize>) -> impl Iterator<Item = usize> {
        self.running.iter().enumerate().flat_map(move |(step, &rows)| {
            let word = move |caption: &Caption| position(step).and_then(|at| caption.words.get(at).copied());
            self.captions[..rows].iter().map(move |caption| word(caption).unwrap_or(WordId::BOUNDARY).0)
        })
    }
}
