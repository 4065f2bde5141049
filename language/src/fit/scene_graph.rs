//! A phrase with the graph that people drew for it, and what that teaches each model.

use std::collections::{BTreeMap, BTreeSet};

use super::stem::stem;
use crate::inflect::plural;
use crate::parser::forms;
use crate::syntax::tagger::{TagSet, Tagged, Tagger, tag_set};
use crate::syntax::tags::Tag;
use crate::syntax::tree::Tree;
use crate::syntax::word::Word;
use crate::triplets::links;
use crate::triplets::names::CompoundNames;
use crate::triplets::pairs::{Description, Pair};
use crate::triplets::relation::split_relation;
use crate::triplets::scorer::{Lesson, Recipe};

/// A phrase and its facts, in FACTUAL's notation.
#[derive(Clone, Debug)]
pub struct SceneGraph {
    pub(super) text: String,
    pub(super) forms: Vec<String>,
    /// Subject, relation and object. An attribute has the relation "is".
    pub(super) facts: Vec<[String; 3]>,
}

fn last_word(name: &str) -> &str {
    name.rsplit(' ').next().unwrap_or(name)
}

impl SceneGraph {
    /// `graph` is written as `( cat , sit on , floor ) , ( cat , is , white )`.
    pub fn new(text: &str, graph: &str) -> Self {
        let fact = |text: &str| {
            let parts: Vec<String> =
                text.split_once(')')?.0.split(',').map(|part| part.trim().to_lowercase()).collect();
            parts.try_into().ok()
        };
        Self { text: text.to_owned(), forms: forms(text), facts: graph.split('(').skip(1).filter_map(fact).collect() }
    }

    fn relations(&self) -> impl Iterator<Item = &[String; 3]> {
        self.facts.iter().filter(|[_, relation, _]| relation != "is")
    }

    fn things(&self) -> impl Iterator<Item = &String> {
        self.facts.iter().map(|[subject, ..]| subject).chain(self.relations().map(|[.., object]| object))
    }

    /// Whether the graph has a thing called `name`.
    pub(super) fn has_thing(&self, name: &str) -> bool {
        self.things().any(|thing| thing == name)
    }

    /// The relation's verb that `form` is a form of.
    fn verb_of(&self, form: &str) -> Option<&str> {
        self.relations().map(|[_, relation, _]| split_relation(relation).0).find(|verb| stem(verb) == stem(form))
    }

    /// The tags that the graph leaves open for `form`.
    fn allowed(&self, form: &String) -> TagSet {
        let is_thing = self.things().any(|thing| last_word(thing) == form);
        let is_modifier = self
            .facts
            .iter()
            .flat_map(|[subject, _, object]| [subject, object])
            .any(|name| name.split(' ').any(|word| word == form));
        let is_once = self.forms.iter().filter(|other| *other == form).count() == 1;
        let is_verb = self.verb_of(form).is_some() && !self.things().any(|thing| stem(last_word(thing)) == stem(form));
        tag_set(|tag| match tag {
            Tag::Name | Tag::Names => false,
            _ if is_thing && (is_once || self.verb_of(form).is_none()) => tag.is_noun(),
            // "The car parked on the street" is no past tense in a description.
            Tag::Past => form == "was" || form == "were" || form == "had",
            _ if is_verb && is_once && !is_modifier => tag.is_verb(),
            Tag::Verb | Tag::Present | Tag::ThirdPerson => {
                !is_modifier || !is_once || self.facts.iter().any(|[_, r, o]| r == "is" && o == form)
            }
            _ => true,
        })
    }

    /// The phrase with the likeliest tags that agree with its graph.
    pub(super) fn tagged(&self, tagger: &Tagger) -> Tagged {
        let words = Word::all(&self.forms);
        let tags = tagger.tag(&words, &Vec::from_iter(self.forms.iter().map(|form| self.allowed(form))));
        (words, tags)
    }

    /// "man holding bat" as "The man holds bat .", or in the past tense if `past` has the verb.
    /// Phrases alone would teach that a word in -s is a plural, and one in -ed a participle.
    pub(super) fn as_sentence(&self, tags: &[Tag], past: &BTreeMap<&str, &str>) -> Option<Tagged> {
        let verb = tags.iter().position(|tag| tag.is_verb()).filter(|&verb| verb > 0 && tags[verb] == Tag::Gerund)?;
        let lemma = self.verb_of(&self.forms[verb]).filter(|&lemma| tags[verb - 1] == Tag::Noun && lemma != "have")?;
        let mut words: Vec<(String, Tag)> = self.forms.iter().cloned().zip(tags.iter().copied()).collect();
        words[verb] =
            past.get(lemma).map_or((plural(lemma), Tag::ThirdPerson), |form| (form.to_lowercase(), Tag::Past));
        if tags[0] != Tag::Determiner {
            words.insert(0, ("the".to_owned(), Tag::Determiner));
        }
        words[0].0.get_mut(..1)?.make_ascii_uppercase();
        words.extend((tags.last() != Some(&Tag::Stop)).then(|| (".".to_owned(), Tag::Stop)));
        Some(words.into_iter().map(|(form, tag)| (Word::new(&form), tag)).unzip())
    }

    /// Whether the rules read off `tree` just the pairs that the graph relates.
    pub(super) fn confirms(&self, tree: &Tree) -> bool {
        let pair = |a: &str, b: &str| BTreeSet::from([a, b].map(|name| stem(last_word(name))));
        let read: BTreeSet<_> =
            links::read(tree).iter().map(|link| pair(&tree[link.subject].form, &tree[link.object].form)).collect();
        !read.is_empty() && read == self.relations().map(|[subject, _, object]| pair(subject, object)).collect()
    }

    /// The noun of `tree` that the graph calls by a name which the phrase lacks, and that name.
    pub(super) fn renamed(&self, tree: &Tree) -> Option<(usize, &str)> {
        let stems: Vec<String> = self.forms.iter().map(|form| stem(form)).collect();
        let absent: BTreeSet<&str> =
            self.things().map(String::as_str).filter(|name| !stems.contains(&stem(last_word(name)))).collect();
        let is_last = |index: usize| tree.tokens.get(index + 1).is_none_or(|next| !next.tag.is_noun());
        let is_used = |index: usize| {
            self.facts.iter().flatten().flat_map(|part| part.split(' ')).any(|word| stem(word) == stems[index])
        };
        let unused: Vec<usize> =
            tree.indices().filter(|&index| tree[index].tag.is_noun() && is_last(index) && !is_used(index)).collect();
        (absent.len() == 1 && unused.len() == 1).then(|| absent.first().map(|&word| (unused[0], word)))?
    }

    /// The recipe that makes a fact of each pair. Of several pairs with the same words, the first has it.
    pub(super) fn lesson<'a>(&self, tree: &Tree, description: Description<'a>, names: &CompoundNames) -> Lesson<'a> {
        let renamed = self.renamed(tree);
        let mut facts: Vec<&[String; 3]> = self.relations().collect();
        let is = |index: usize, name: &str| {
            let words =
                [&*tree[index].form, &tree[index].lemma, names.respelled(tree, index).map_or("", |(_, word)| word)];
            renamed == Some((index, name)) || words.iter().any(|word| stem(last_word(word)) == stem(last_word(name)))
        };
        let label = |pair: Pair| {
            let matches = |fact: &[String; 3], reversed: bool| {
                let (subject, object) =
                    if reversed { (pair.object, pair.subject) } else { (pair.subject, pair.object) };
                is(subject, &fact[0]) && is(object, &fact[2])
            };
            let found = [false, true]
                .into_iter()
                .find_map(|reversed| Some((facts.iter().position(|fact| matches(fact, reversed))?, reversed)));
            let recipe = found.map(|(index, reversed)| {
                let (verb, preposition) = split_relation(&facts.remove(index)[1]);
                let changed = |right: &str, offered: &str| {
                    (right.is_empty() || stem(right) != stem(offered)).then(|| right.replace(" the ", " "))
                };
                Recipe {
                    reversed,
                    verb: changed(verb, &pair.verb),
                    preposition: changed(preposition, &pair.preposition),
                }
            });
            (pair, recipe)
        };
        let pairs = description.pairs().into_iter().map(label).collect();
        (description, pairs)
    }
}

/// Forms with their tags and lemmas: verbs as their relations name them, and plurals whose singular occurs.
pub(super) fn lemmas<'a>(
    phrases: impl Iterator<Item = (&'a SceneGraph, &'a [Tag])> + Clone,
) -> Vec<(&'a str, Tag, String)> {
    let words = phrases
        .flat_map(|(graph, tags)| graph.forms.iter().zip(tags).map(move |(form, &tag)| (graph, form.as_str(), tag)));
    let mut singulars: BTreeMap<String, BTreeMap<&str, usize>> = BTreeMap::new();
    for (_, form, _) in words.clone().filter(|&(_, form, tag)| tag == Tag::Noun && plural(form) != form) {
        *singulars.entry(plural(form)).or_default().entry(form).or_default() += 1;
    }
    let lemma = |(graph, form, tag): (&'a SceneGraph, &'a str, Tag)| {
        let lemma = match tag {
            Tag::Nouns => *singulars.get(form)?.iter().max_by_key(|(_, count)| **count)?.0,
            Tag::Gerund | Tag::Participle | Tag::ThirdPerson => graph.verb_of(form).filter(|&verb| verb != form)?,
            _ => return None,
        };
        Some((form, tag, lemma.to_owned()))
    };
    let lemmas: Vec<_> = words.filter_map(lemma).collect();
    // A slip of one annotator is no lemma.
    let mut seen = BTreeSet::new();
    lemmas.into_iter().filter(|entry| !seen.insert(entry.clone())).collect()
}
