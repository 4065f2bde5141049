//! Captions as word ids, packed so that no step computes on padding.

use std::ops::Range;

use burn::prelude::Backend;
use mcnoc_language::inflect;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::MaskedWords;
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_vision::tuned::is_cpu;

use crate::Knowledge;
use crate::captioner::Start;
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
    /// What the captioner is told of the object whose name is a slot.
    pub(crate) cue: Option<Vec<f32>>,
    /// In the loss.
    pub(crate) weight: f32,
    /// Whether the loss counts its end. A sample that was cut short did not choose one.
    pub(crate) has_end: bool,
}

impl Caption {
    pub(crate) fn new(image: usize, words: Vec<WordId>) -> Self {
        Self { image, words, masked: None, cue: None, weight: 1.0, has_end: true }
    }

    /// With a slot in place of one mention of a class.
    pub(crate) fn with_slot(
        index: usize,
        image: &ImageFeatures,
        tokens: &[String],
        (class, span): (ClassId, Range<usize>),
        knowledge: &Knowledge,
    ) -> Self {
        let is_plural = knowledge.classes[class].plurals.contains(&tokens[span.clone()].join(" "));
        let [before, after] =
            [&tokens[..span.start], &tokens[span.end..]].map(|part| Self::encode(index, part, knowledge).words);
        let words = before.into_iter().chain(knowledge.vocabulary.slots().nth(usize::from(is_plural))).chain(after);
        Self {
            cue: Some(knowledge.cue(image, class)),
            ..Self::new(index, words.take(knowledge.config.model.max_words).collect())
        }
    }

    pub(crate) fn encode(image: usize, tokens: &[String], knowledge: &Knowledge) -> Self {
        let settings = &knowledge.config.model;
        let tokens = &tokens[..tokens.len().min(settings.max_words)];
        let mut words: Vec<WordId> = tokens.iter().map(|token| knowledge.vocabulary.id(token)).collect();
        let mut mentions = knowledge.classes.mentions(tokens);
        mentions.retain(|(class, _)| knowledge.masked.contains(class));
        if settings.masked_words == MaskedWords::StandIn {
            for (class, span) in mentions.iter().rev() {
                let name = tokens[span.clone()].join(" ");
                let stand_in = knowledge.nearest_words(*class, inflect::plural(&name) == name, 1);
                words.splice(span.clone(), [stand_in.first().copied().unwrap_or(WordId::UNKNOWN)]);
            }
        }
        Self { masked: mentions.first().map(|(class, span)| (*class, span.start)), ..Self::new(image, words) }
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

    pub(crate) fn for_backend<B: Backend>(captions: Vec<Caption>) -> Self {
        if is_cpu::<B>() { Self::new(captions) } else { Self::new(captions).padded() }
    }

    /// With finished and empty captions running on at no weight, since a GPU tunes its kernels for each shape.
    pub(crate) fn padded(mut self) -> Self {
        self.running.resize(self.running.len().next_multiple_of(PADDED_STEPS), 1);
        self.running.iter_mut().for_each(|rows| *rows = rows.next_multiple_of(PADDED_ROWS));
        self
    }

    /// The image and cue of each row of the first step.
    pub(crate) fn starts(&self) -> Vec<Start> {
        let start = |caption: &Caption| Start { image: caption.image, cue: caption.cue.clone() };
        (0..self.running[0]).map(|row| self.captions.get(row).map(start).unwrap_or_default()).collect()
    }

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
        let target = |(step, caption): (usize, Option<&Caption>)| match caption
            .filter(|caption| step < caption.words.len() + usize::from(caption.has_end))
        {
            Some(caption) => {
                (caption.words.get(step).unwrap_or(&WordId::BOUNDARY).0, caption.weight / self.captions.len() as f32)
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
