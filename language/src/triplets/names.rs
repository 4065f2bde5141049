//! What to call the thing that a noun stands for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::Tree;

/// No class name is longer.
const MOST_WORDS: usize = 4;

/// A thing that a text names.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    /// A noun or a compound, singular and in lower case: "tennis racket".
    pub name: String,
    /// The noun as written, after its modifiers: "old tennis rackets". A proper name keeps its
    /// capitals, so that Turkey is no bird.
    pub phrase: String,
}

/// What scene graphs have taught about names.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct CompoundNames {
    /// The names that start with an adjective and are more than its sum with the noun, such as "hot dog".
    pub(crate) whole: BTreeSet<String>,
    /// The usual word for one or two others, such as "sidewalk" for "side walk".
    pub(crate) usual: BTreeMap<String, String>,
}

/// The word before `noun`, and the noun's lemma.
pub(crate) fn with_word_before(tree: &Tree, noun: usize) -> Option<String> {
    Some(format!("{} {}", tree[noun.checked_sub(1)?].form.to_lowercase(), tree[noun].lemma))
}

impl CompoundNames {
    /// The usual word for `noun`, if that is another, and the index of the first word that it replaces.
    pub(crate) fn respelled(&self, tree: &Tree, noun: usize) -> Option<(usize, &str)> {
        let both = with_word_before(tree, noun).and_then(|words| Some((noun - 1, self.usual.get(&words)?)));
        both.or_else(|| Some((noun, self.usual.get(&tree[noun].lemma)?))).map(|(start, word)| (start, word.as_str()))
    }

    /// The mention at `noun`. A word that `is_a_thing` itself, as "cat" may be in "cat eyes", is no part of it.
    pub(crate) fn mention(
        &self,
        tree: &Tree,
        noun: usize,
        keep_capitals: bool,
        is_a_thing: impl Fn(usize) -> bool,
    ) -> Mention {
        let start = |belongs: &dyn Fn(usize) -> bool| {
            let before = (noun.saturating_sub(MOST_WORDS - 1)..noun).rev();
            before.take_while(|&index| belongs(index) && !is_a_thing(index)).last().unwrap_or(noun)
        };
        let is_inside = |index: usize| tree[index].head.is_some_and(|head| head > index && head <= noun);
        let in_compound = |index: usize| is_inside(index) && tree[index].label == Label::Compound;
        let modifies = |index: usize| in_compound(index) || (is_inside(index) && tree[index].label == Label::Amod);
        let compound = start(&in_compound);
        let phrase = start(&modifies);

        let spell = |start: usize, end: usize, last: &str| {
            tree.tokens[start.min(end)..end].iter().map(|token| token.form.to_lowercase() + " ").collect::<String>()
                + last
        };
        let known = (phrase..compound)
            .map(|start| spell(start, noun, &tree[noun].lemma))
            .find(|name| self.whole.contains(name));
        let (end, last) = self.respelled(tree, noun).unwrap_or((noun, &tree[noun].lemma));
        let is_proper = keep_capitals && (noun > 0 || matches!(tree[noun].tag, Tag::Name | Tag::Names));
        // The first word of "San Francisco" is its head.
        let rest_of_name = tree.labelled(noun, &[Label::Flat]).filter(|&word| keep_capitals && word > noun);
        let rest_of_name = String::from_iter(rest_of_name.map(|word| format!(" {}", tree[word].form)));
        Mention {
            name: known.unwrap_or_else(|| spell(compound, end, last)) + &rest_of_name.to_lowercase(),
            phrase: spell(
                phrase,
                noun,
                &if is_proper { tree[noun].form.clone() } else { tree[noun].form.to_lowercase() },
            ) + &rest_of_name,
        }
    }
}
