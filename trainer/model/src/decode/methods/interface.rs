//! What a decoding method is given, and what it answers.

use std::ops::Range;

use mcnoc_schemas::config::DecodeSettings;

use crate::decode::beam::Search;
use crate::decode::novel_names::{Forms, NovelNames};
use crate::decode::objects::NovelObject;
use crate::text::TokenId;

pub(in crate::decode) trait DecodingMethod: Sync {
    /// The novel objects that one caption can name.
    fn most_objects(&self) -> usize {
        usize::MAX
    }

    /// Whether it reads the position attention.
    fn needs_positions(&self) -> bool {
        false
    }

    /// Whether the generator is told of objects, in its searches and in the samples of MBR.
    fn needs_cues(&self) -> bool {
        false
    }

    /// Whether a sample that names the objects may be the caption, and not only judge it.
    fn accepts_samples(&self) -> bool {
        false
    }

    /// How to name `objects`, of which there is at least one.
    fn plan(
        &self,
        objects: &[&NovelObject],
        template: &Template,
        names: &mut NovelNames,
        settings: &DecodeSettings,
    ) -> Plan;
}

/// An image's best caption from known words.
pub(in crate::decode) struct Template<'a> {
    pub(in crate::decode) tokens: &'a [TokenId],
    pub(in crate::decode) word_starts: Vec<usize>,
    /// s_p of each word.
    pub(in crate::decode) positions: &'a [f32],
}

impl Template<'_> {
    /// The tokens of each word, and its s_p, from the highest down.
    fn likeliest_words(&self) -> Vec<(Range<usize>, f32)> {
        let ends = self.word_starts.iter().skip(1).copied().chain([self.tokens.len()]);
        let spans = self.word_starts.iter().zip(ends).map(|(&start, end)| start..end);
        let mut words = Vec::from_iter(spans.zip(self.positions.iter().copied()));
        words.sort_by(|a, b| b.1.total_cmp(&a.1));
        words
    }
}

/// How one image's objects are to be named.
#[derive(Default)]
pub(in crate::decode) struct Plan {
    pub(in crate::decode) forms: Forms,
    /// Each with what is added to its captions' scores.
    pub(in crate::decode) searches: Vec<(Search, f32)>,
}

impl Plan {
    /// A search for each form of the first object at each of the template's `decode.positions` likeliest words.
    /// `search` is given the template's tokens up to that word followed by the name, and those after the word.
    pub(super) fn at_positions(
        forms: Forms,
        template: &Template,
        settings: &DecodeSettings,
        search: impl Fn(&Forms, Vec<TokenId>, &[TokenId]) -> Search,
    ) -> Self {
        let mut searches = Vec::new();
        for (word, s_p) in template.likeliest_words().into_iter().take(settings.positions) {
            let bonus = settings.position_weight as f32 * s_p.max(f32::MIN_POSITIVE).ln();
            for name in &forms.by_object[0] {
                let prefix = [&template.tokens[..word.start], name].concat();
                searches.push((search(&forms, prefix, &template.tokens[word.end..]), bonus));
            }
        }
        Self { forms, searches }
    }

    /// One search, in which each object is a constraint.
    pub(super) fn constrained(forms: Forms) -> Self {
        let search = Search { constraints: forms.by_object.clone(), ..Search::default() };
        Self { forms, searches: vec![(search, 0.0)] }
    }
}
