//! A caption with a cue for the language model: some of the objects that it names, at times under other names.
//!
//! Rare names are mostly false in a scene, so a model would learn to ignore them there. In a cue every name is true,
//! and swapping known names for others of their kind teaches it to copy any.

use mcnoc_language::{inflect, tokenise};
use mcnoc_nets::Pieces;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::{Class, ImageFeatures};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::CuedObject;
use super::references::{Mention, Reference};
use crate::text::agreement::has_no_singular;
use crate::text::{Caption, Cue, Prompt};
use crate::tuning::{MOST_CUED, MOST_SWAPPED_SHARE, SWAP_NEIGHBOURS};

impl Reference<'_> {
    /// With a cue of up to [`MOST_CUED`] of its objects. Nothing, if it names none.
    pub(crate) fn with_named_cue(
        &self,
        index: usize,
        image: &ImageFeatures,
        tokeniser: &Pieces,
        rng: &mut ChaCha8Rng,
    ) -> Option<Caption> {
        let spec = self.spec;
        let mut mentions = self.spoken_mentions();
        let mut classes = Vec::new();
        mentions.retain(|(class, _)| {
            !classes.contains(class) && {
                classes.push(*class);
                true
            }
        });
        let count = rng.random_range(1..=MOST_CUED).min(mentions.len());
        let drawn = mentions.sample_weighted(rng, count, |mention| self.rarity(mention)).ok()?;
        let mut drawn: Vec<&Mention> = drawn.collect();
        // From the last to the first, so that a swap moves no mention that is still to come.
        drawn.sort_by_key(|(_, span)| std::cmp::Reverse(span.start));

        let mut words = self.words.to_vec();
        let mut objects = Vec::new();
        for (seen_as, span) in drawn {
            let (name, is_plural) = singular(&spec.classes()[*seen_as], &words[span.clone()].join(" "));
            let mut object = CuedObject { class: *seen_as, name, seen_as: *seen_as };
            if let Some(class) = self.draw_swap(*seen_as, is_plural, rng).filter(|class| !classes.contains(class)) {
                let name = &spec.classes()[class].spoken[0];
                words.splice(span.clone(), tokenise(&if is_plural { inflect::plural(name) } else { name.clone() }));
                if let Some(article) = words[..span.start].last_mut().filter(|word| matches!(word.as_str(), "a" | "an"))
                {
                    *article = inflect::article(name).to_owned();
                }
                classes.push(class);
                object = CuedObject { class, name, ..object };
            }
            objects.push(object);
        }
        let cue = (!objects.is_empty()).then(|| Cue::names(spec, tokeniser, image, objects))?;
        let tokens = Reference { words: &words, spec }.caption(index).tokens;
        Some(Caption::new(Prompt { image: index, cue: Some(cue) }, tokens))
    }

    fn draw_swap(&self, class: ClassId, is_plural: bool, rng: &mut ChaCha8Rng) -> Option<ClassId> {
        let spec = self.spec;
        let probability = spec.architecture.language_model.as_ref()?.swap_probability;
        let is_common = |class: ClassId| spec.stats.mention_share(class) > MOST_SWAPPED_SHARE;
        if is_common(class) || !rng.random_bool(probability) {
            return None;
        }
        let may_stand = |&other: &ClassId| {
            other != class
                && spec.classes()[other].spoken.first().is_some_and(|name| is_plural || !has_no_singular(name))
                && !spec.held_out().hides(other)
                && !is_common(other)
        };
        let mut others = Vec::from_iter(
            spec.classes().ids().filter(may_stand).map(|other| (spec.classes.kinship(class, other), other)),
        );
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        others[..others.len().min(SWAP_NEIGHBOURS)].choose(rng).map(|&(_, other)| other)
    }
}

/// The singular of the form that a caption has for `class`, and whether that form is its plural.
fn singular<'a>(class: &'a Class, form: &str) -> (&'a str, bool) {
    let names = || [&class.name].into_iter().chain(&class.spoken).chain(&class.synonyms);
    match names().find(|&name| name == form) {
        Some(name) => (name, has_no_singular(name)),
        None => (names().find(|name| inflect::plural(name) == form).unwrap_or(&class.spoken[0]), true),
    }
}
