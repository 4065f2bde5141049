//! What an added object is a kind of, or is mistaken for. The template has such a word where the name belongs.

use mcnoc_language::{inflect, tokenise};

use super::beam::Search;
use super::methods::{Plan, Template};
use super::objects::NovelObject;
use crate::spec::ModelSpec;
use crate::text::TokenId;

/// The tokens of each of the kinds of `object`, in both numbers.
fn forms(spec: &ModelSpec, object: &NovelObject) -> Vec<Vec<TokenId>> {
    let kinds = spec.roles.kinds.get(&object.class).into_iter().flatten();
    let spelled = |form: String| {
        let words: Option<Vec<_>> = tokenise(&form).iter().map(|word| spec.tokeniser.spell(word)).collect();
        words.map(|words| words.concat()).filter(|tokens| !tokens.is_empty())
    };
    kinds.flat_map(|kind| [kind.clone(), inflect::plural(kind)]).filter_map(spelled).collect()
}

impl Plan {
    /// Adds searches that keep the template up to the first kind of the first object, and put its name there.
    pub(super) fn replace_kind(&mut self, spec: &ModelSpec, objects: &[&NovelObject], template: &Template) {
        let Some((object, names)) = objects.first().zip(self.forms.by_object.first()) else { return };
        let kinds = forms(spec, object);
        let is_boundary = |at: usize| at == template.tokens.len() || template.word_starts.contains(&at);
        let starts_kind = |&&at: &&usize| {
            kinds.iter().any(|kind| template.tokens[at..].starts_with(kind) && is_boundary(at + kind.len()))
        };
        let Some(&at) = template.word_starts.iter().find(starts_kind) else { return };
        // A template that has the whole name already needs no help.
        if self.forms.places(0, template.tokens, &*spec.tokeniser).is_empty() {
            let search = |name: &Vec<TokenId>| Search {
                prefix: [&template.tokens[..at], name].concat(),
                constraints: self.forms.by_object[1..].to_vec(),
                ..Search::default()
            };
            let searches = Vec::from_iter(names.iter().map(|name| (search(name), 0.0)));
            self.searches.extend(searches);
        }
    }
}
