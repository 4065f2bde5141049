//! One image's candidate captions, and the choice among them.

use mcnoc_schemas::ImageId;
use mcnoc_schemas::table::ImageFeatures;
use serde::{Deserialize, Serialize};

use super::beam::Found;
use super::mbr;
use super::methods::{DecodingMethod, Plan};
use super::names::{Names, sentence};
use super::objects::{NovelObject, Reasoned};
use super::sampling::Sample;
use crate::spec::ModelSpec;
use crate::text::{Prompt, TokenId};

/// A caption, and how it came about.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Captioned {
    /// The image.
    pub image_id: ImageId,
    /// The final caption.
    pub caption: String,
    /// The likeliest caption from known words alone.
    pub template: String,
    /// The likeliest novel object, named or not.
    pub object: Option<NovelObject>,
    /// The caption's word at which a novel name went in, counted from 0, if one did.
    pub position: Option<usize>,
    /// Any further novel objects that the caption names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<NovelObject>,
}

pub(super) struct Draft<'a> {
    pub(super) image: &'a ImageFeatures,
    pub(super) reasoned: &'a Reasoned,
    pub(super) prompt: Prompt,
    /// Those that it is to name.
    pub(super) objects: Vec<&'a NovelObject>,
    pub(super) plan: Plan,
    /// The captions from known words. The best is first.
    pub(super) templates: Vec<Found>,
    /// Those that name the objects. The best is first.
    pub(super) named: Vec<Found>,
    pub(super) samples: Vec<Sample>,
}

impl Draft<'_> {
    pub(super) fn finish(&self, names: &Names, spec: &ModelSpec, method: &dyn DecodingMethod) -> Captioned {
        let forms = &self.plan.forms;
        // A sample may be the caption too, if the method could have written it and it was not cut short.
        let is_candidate = |tokens: &&[TokenId]| {
            (0..self.objects.len()).all(|rank| forms.find(rank, tokens).is_some())
                && (self.objects.is_empty() || method.accepts_samples())
                && !spec.tokeniser.is_cut_short(tokens, spec.architecture.longest_caption)
        };
        let searched = if self.named.is_empty() { &self.templates } else { &self.named };
        let searched = searched.iter().map(|found| &found.tokens[..]);
        let sampled = self.samples.iter().map(|sample| &sample.tokens[..]).filter(is_candidate);
        let mut candidates = Vec::from_iter(searched.chain(sampled).map(|tokens| (tokens, names.spell(tokens))));
        if candidates.iter().any(|(_, spelled)| spelled.number_agrees) {
            candidates.retain(|(_, spelled)| spelled.number_agrees);
        }

        let samples =
            Vec::from_iter(self.samples.iter().map(|sample| (names.spell(&sample.tokens).words, sample.times)));
        let texts = Vec::from_iter(candidates.iter().map(|(_, spelled)| &spelled.words[..]));
        let chosen = mbr::choose(&texts, &samples, &spec.stats.ngrams);
        let tokens = chosen.map_or(&[][..], |index| candidates[index].0);
        let others = self.objects.iter().enumerate().skip(1).filter(|&(rank, _)| forms.find(rank, tokens).is_some());
        Captioned {
            image_id: self.image.image_id,
            caption: chosen.map_or_else(String::new, |index| sentence(texts[index])),
            template: self
                .templates
                .first()
                .map_or_else(String::new, |found| sentence(&names.spell(&found.tokens).words)),
            object: self.objects.first().copied().or(self.reasoned.objects.first()).cloned(),
            position: forms.find(0, tokens).map(|at| spec.tokeniser.count_words(&tokens[..at])),
            others: others.map(|(_, &object)| object.clone()).collect(),
        }
    }
}
