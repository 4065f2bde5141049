//! A person's caption as a target for the generator.

use std::ops::Range;

use mcnoc_language::inflect;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::spec::ModelSpec;
use crate::text::{Caption, Cue, Prompt, TokenId};

/// A class, and the words that name it.
pub(crate) type Mention = (ClassId, Range<usize>);

/// A training caption, as words.
pub(crate) struct Reference<'a> {
    pub(crate) words: &'a [String],
    pub(crate) spec: &'a ModelSpec,
}

impl Reference<'_> {
    fn truncated(&self) -> &[String] {
        &self.words[..self.words.len().min(self.spec.architecture.longest_caption)]
    }

    pub(crate) fn masked_mentions(&self) -> Vec<Mention> {
        let mut mentions = self.spec.classes().mentions(self.truncated());
        mentions.retain(|(class, _)| self.spec.roles.masked.contains(class));
        mentions
    }

    /// Its mentions of classes that can be cued.
    pub(super) fn spoken_mentions(&self) -> Vec<Mention> {
        let classes = self.spec.classes();
        let mut mentions = classes.mentions(self.truncated());
        mentions.retain(|(class, _)| !classes[*class].spoken.is_empty());
        mentions
    }

    /// Rarer classes are more like novel ones, and so are cued more often.
    pub(super) fn rarity(&self, (class, _): &Mention) -> f64 {
        (1.0 + self.spec.stats.mentions[class.0] as f64).sqrt().recip()
    }

    /// One of the objects that it names, to be copied.
    pub(crate) fn draw_mention(&self, rng: &mut ChaCha8Rng) -> Option<Mention> {
        self.spoken_mentions().choose_weighted(rng, |mention| self.rarity(mention)).ok().cloned()
    }

    /// The tokens of each word. A stand-in takes the place of each of the `masked` mentions, if the model has them.
    fn tokens(&self, masked: &[Mention]) -> Vec<Vec<TokenId>> {
        let words = self.truncated();
        let mut tokens = Vec::from_iter(words.iter().map(|word| self.spec.tokeniser.encode(word)));
        if self.spec.architecture.has_stand_ins {
            for (class, span) in masked.iter().rev() {
                let name = words[span.clone()].join(" ");
                let stand_in = self.spec.nearest_names(*class, inflect::plural(&name) == name, 1).pop();
                tokens.splice(span.clone(), [stand_in.unwrap_or_else(|| vec![TokenId::UNKNOWN])]);
            }
        }
        tokens
    }

    /// As it was written, for the image of that index.
    pub(crate) fn caption(&self, index: usize) -> Caption {
        let masked = self.masked_mentions();
        let masked_word = masked.first().map(|(_, span)| span.start);
        Caption { masked_word, ..Caption::new(Prompt::uncued(index), self.tokens(&masked).concat()) }
    }

    /// With a slot in place of one mention, and that object's cue.
    pub(crate) fn with_slot(&self, index: usize, image: &ImageFeatures, (class, span): Mention) -> Caption {
        let Self { words, spec } = *self;
        let tokens_of = |words| {
            let part = Self { words, spec };
            part.tokens(&part.masked_mentions())
        };
        let is_plural = spec.classes()[class].plurals.contains(&words[span.clone()].join(" "));
        let mut tokens = tokens_of(&words[..span.start]);
        tokens.push(Vec::from_iter(spec.tokeniser.slots().nth(usize::from(is_plural))));
        tokens.extend(tokens_of(&words[span.end..]));
        tokens.truncate(spec.architecture.longest_caption);
        Caption::new(Prompt { image: index, cue: Some(Cue::slot(&spec.classes, image, class)) }, tokens.concat())
    }
}
