//! Captions as token ids, packed so that no step computes on padding.

use mcnoc_compute::kernels::cross_entropy::Targets;

use super::cue::{Cue, CueToken};
use super::tokeniser::{TokenId, Tokeniser};

/// Padded captions lie in buckets of this many, by length, and each bucket runs to the end of its longest. A GPU tunes
/// its matmuls apart for sizes that are not a multiple of 16.
const BUCKET: usize = 16;

/// What a caption is conditioned on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prompt {
    /// The image's index in its batch.
    pub(crate) image: usize,
    /// The objects that it is to name, for the copy mechanism.
    pub(crate) cue: Option<Cue>,
}

impl Prompt {
    pub(crate) fn uncued(image: usize) -> Self {
        Self { image, cue: None }
    }

    /// The tokens of its cue, if that spells out names.
    pub(crate) fn cue_tokens(&self) -> &[CueToken] {
        if let Some(Cue::Names(tokens)) = &self.cue { tokens } else { &[] }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Caption {
    pub(crate) prompt: Prompt,
    pub(crate) tokens: Vec<TokenId>,
    /// The word at which the name of a masked class starts, if it has one: the target of Eq. 10.
    pub(crate) masked_word: Option<usize>,
    /// In the loss.
    pub(crate) weight: f32,
    /// Whether the loss counts its end. A sample that was cut short did not choose one.
    pub(crate) has_end: bool,
}

impl Caption {
    pub(crate) fn new(prompt: Prompt, tokens: Vec<TokenId>) -> Self {
        Self { prompt, tokens, masked_word: None, weight: 1.0, has_end: true }
    }
}

/// Captions from longest to shortest, so that those still running at a step are the first rows.
/// A packed tensor lists step 0 of every caption, then step 1 of those that have one, and so on.
#[derive(Clone)]
pub(crate) struct PackedCaptions {
    pub(crate) captions: Vec<Caption>,
    /// The number of captions still running at each step. A caption's last step predicts its end.
    pub(crate) batch_sizes: Vec<usize>,
}

impl PackedCaptions {
    pub(crate) fn new(mut captions: Vec<Caption>) -> Self {
        captions.sort_by_key(|caption| std::cmp::Reverse(caption.tokens.len()));
        let steps = captions.first().map_or(0, |longest| longest.tokens.len() + 1);
        let batch_sizes =
            (0..steps).map(|step| captions.partition_point(|caption| caption.tokens.len() >= step)).collect();
        Self { captions, batch_sizes }
    }

    /// With finished and empty captions running on at no weight, so that few shapes occur.
    pub(crate) fn padded(mut self) -> Self {
        self.batch_sizes.iter_mut().for_each(|rows| *rows = rows.next_multiple_of(BUCKET));
        self
    }

    /// The prompt of each row of the first step.
    pub(crate) fn prompts(&self) -> Vec<Prompt> {
        let prompt = |row: usize| self.captions.get(row).map(|caption| caption.prompt.clone()).unwrap_or_default();
        (0..self.batch_sizes[0]).map(prompt).collect()
    }

    /// For each word of caption `row`, and then for its end: the packed step that predicts its first token.
    pub(crate) fn word_steps(&self, row: usize, tokeniser: &dyn Tokeniser) -> Vec<usize> {
        let tokens = &self.captions[row].tokens;
        let steps = tokeniser.word_starts(tokens).into_iter().chain([tokens.len()]);
        steps.map(|step| self.batch_sizes[..step].iter().sum::<usize>() + row).collect()
    }

    /// The token that each packed step reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = usize> {
        let token = |(step, caption): (usize, Option<&Caption>)| caption?.tokens.get(step.checked_sub(1)?).copied();
        self.cells().map(move |cell| token(cell).unwrap_or(TokenId::BOUNDARY).0)
    }

    /// The token that each packed step should predict, and its weight in the mean over captions.
    pub(crate) fn targets(&self) -> Targets {
        let target = |(step, caption): (usize, Option<&Caption>)| match caption {
            Some(caption) if step < caption.tokens.len() + usize::from(caption.has_end) => {
                (caption.tokens.get(step).unwrap_or(&TokenId::BOUNDARY).0, caption.weight / self.captions.len() as f32)
            }
            _ => (0, 0.0),
        };
        let (tokens, weights) = self.cells().map(target).unzip();
        Targets { tokens, weights }
    }

    fn cells(&self) -> impl Iterator<Item = (usize, Option<&Caption>)> {
        let steps = self.batch_sizes.iter().enumerate();
        steps.flat_map(move |(step, &rows)| (0..rows).map(move |row| (step, self.captions.get(row))))
    }
}
