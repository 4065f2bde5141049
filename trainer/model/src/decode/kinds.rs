//! What an added object is a kind of, or is mistaken for. The template has such a word where the name belongs.

use mcnoc_language::{inflect, tokenise};

use super::beam::Search;
use super::methods::{Plan, Template};
use super::objects::NovelObject;
use crate::spec::ModelSpec;
use crate::text::TokenId;
use crate::tuning::MOST_BARRED_SHARE;

impl ModelSpec {
    /// Whether `name` is of a class that so many captions have, such as "man", that it is likely to be there too.
    pub fn is_said_often(&self, name: &str) -> bool {
        self.classes().find(name).is_some_and(|class| self.stats.mention_share(class) > MOST_BARRED_SHARE)
    }
}

/// Each kind of `object`, in both numbers, and under the other names of any class that it is.
fn kind_names(spec: &ModelSpec, object: &NovelObject) -> Vec<String> {
    let classes = spec.classes();
    let kinds = spec.roles.kinds.get(&object.class).into_iter().flatten();
    let of_class = |kind: &String| {
        classes
            .find(kind)
            .into_iter()
            .flat_map(|class| [&classes[class].name].into_iter().chain(&classes[class].spoken))
    };
    let names = kinds.flat_map(|kind| [kind].into_iter().chain(of_class(kind)));
    names.flat_map(|name| [name.clone(), inflect::plural(name)]).collect()
}

/// The kinds that may not be said beside `objects`. Those in their own names may.
pub(super) fn barred_kinds(spec: &ModelSpec, objects: &[&NovelObject]) -> Vec<String> {
    let own_names = objects.iter().flat_map(|object| &spec.classes()[object.class].spoken);
    let own_words = Vec::from_iter(own_names.flat_map(|name| tokenise(name)).map(|word| inflect::plural(&word)));
    let mut kinds = Vec::from_iter(objects.iter().flat_map(|object| kind_names(spec, object)));
    kinds.retain(|kind| !spec.is_said_often(kind) && !own_words.contains(&inflect::plural(kind)));
    kinds
}

fn forms(spec: &ModelSpec, object: &NovelObject) -> Vec<Vec<TokenId>> {
    let spelled = |name: String| spec.tokeniser.spell_all(&tokenise(&name)).filter(|tokens| !tokens.is_empty());
    kind_names(spec, object).into_iter().filter_map(spelled).collect()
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
