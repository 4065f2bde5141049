//! Every pair of nouns in a short description, with what the text offers as their relation.

use super::links::{Link, Reading};
use super::negation::is_negation;
use super::relation::{is_preposition, join};
use crate::linear::{Feature, features, hash, mix};
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::{Token, Tree};
use crate::syntax::word::near;

/// The scorer learned from phrases no longer than this.
const MOST_WORDS: usize = 18;
/// Words of stories and arguments, which descriptions of a picture do not use.
const NARRATIVE: &[&str] = &[
    "i", "you", "we", "he", "she", "they", "me", "us", "my", "your", "our", "was", "were", "had", "did", "if",
    "because", "when", "than", "like", "so", "but", "?", "!", ";",
];

/// Whether a sentence of these words is short, has no relative clause, and does not start as a written one does.
pub(crate) fn may_be_a_fragment(forms: &[String]) -> bool {
    forms.len() <= MOST_WORDS
        && !forms.iter().any(|form| ["who", "whom", "whose", "which"].contains(&form.as_str()))
        && !forms.first().is_some_and(|first| first.starts_with(char::is_uppercase))
}

/// Whether `tree` is like the phrases that the scorer learned from.
pub(crate) fn is_description(tree: &Tree) -> bool {
    let is_narrative = |index: usize| {
        let token = &tree[index];
        let is_modal = token.tag == Tag::Modal && !token.is(&["can"]);
        is_negation(token) || is_modal || NARRATIVE.iter().any(|word| word.eq_ignore_ascii_case(&token.form))
    };
    // In lower case, "car parked on street" is more often a description that was tagged wrongly.
    let is_written = tree.tokens.first().is_some_and(|first| first.form.starts_with(char::is_uppercase));
    let tells =
        |token: &Token| token.tag == Tag::Past || (token.tag.coarse() == Tag::Verb && !token.is(&["be", "have"]));
    let clauses = tree.tokens.iter().filter(|token| matches!(token.label, Label::Nsubj | Label::NsubjPass)).count();
    let is_a_sentence = is_written && (tree.tokens.iter().any(tells) || clauses > 1);
    let is_an_infinitive = tree.tokens.first().is_some_and(|first| first.lemma == "to");
    tree.tokens.len() <= MOST_WORDS && !is_a_sentence && !is_an_infinitive && !tree.indices().any(is_narrative)
}

/// Two nouns. The subject and the words are a rule's if one links them, and else the nearest guess.
pub(crate) struct Pair {
    pub(crate) subject: usize,
    pub(crate) object: usize,
    pub(crate) verb: String,
    pub(crate) preposition: String,
    /// The [`Reading`] counted from 1, or 0 without a rule.
    reading: u8,
}

/// What the features use of a word. The default is no word.
#[derive(Clone, Copy, Default)]
struct Cue {
    form: Feature,
    lemma: Feature,
    /// The word itself for a function word, the part of speech for others, and 0 for a modifier.
    outline: Feature,
    tag: u8,
    label: u8,
    is_head_noun: bool,
}

pub(crate) struct Description<'a> {
    tree: &'a Tree,
    links: &'a [Link],
    cues: Vec<Cue>,
}

impl Pair {
    /// Whether its preposition is the particle of a verb such as "pick up".
    pub(crate) fn has_particle(&self) -> bool {
        self.reading == Reading::Object as u8 + 1 && !self.preposition.is_empty()
    }
}

impl<'a> Description<'a> {
    pub(crate) fn new(tree: &'a Tree, links: &'a [Link]) -> Self {
        let cue = |index: usize| {
            let token = &tree[index];
            let next_is_noun = tree.tokens.get(index + 1).is_some_and(|next| next.tag.is_noun());
            let lemma = hash(&token.lemma);
            let is_head_noun = token.tag.is_noun() && !next_is_noun;
            let outline = match token.tag {
                _ if token.is(&["be", "have", "next"]) => lemma,
                tag if is_head_noun || tag.is_verb() => tag.coarse() as u64 + 1,
                Tag::Determiner | Tag::Number | Tag::Stop => 0,
                tag if tag.is_noun() || tag.is_adjective() => 0,
                _ => lemma,
            };
            let form = hash(&token.form.to_lowercase());
            Cue { form, lemma, outline, tag: token.tag as u8 + 1, label: token.label as u8, is_head_noun }
        };
        Self { tree, links, cues: tree.indices().map(cue).collect() }
    }

    /// In order of the later noun, and for each from the nearest earlier noun back.
    pub(crate) fn pairs(&self) -> Vec<Pair> {
        let nouns: Vec<usize> = self.tree.indices().filter(|&index| self.tree[index].tag.is_noun()).collect();
        let earlier = |(n, &second): (usize, &usize)| nouns[..n].iter().rev().map(move |&first| (first, second));
        nouns.iter().enumerate().flat_map(earlier).map(|(first, second)| self.pair(first, second)).collect()
    }

    fn pair(&self, first: usize, second: usize) -> Pair {
        let tree = self.tree;
        let is_main_verb = |&index: &usize| {
            tree[index].tag.is_verb()
                && !tree[index].is(&["be", "'s"])
                && (tree[index].label != Label::Amod || index == first + 1)
        };
        let after =
            || (second + 1..tree.tokens.len()).take_while(|&index| !tree[index].tag.is_noun()).find(is_main_verb);
        let verb = (first + 1..second).rev().find(is_main_verb).or_else(after).map_or("", |verb| &tree[verb].lemma);
        let joins = |link: &&Link| (link.subject.min(link.object), link.subject.max(link.object)) == (first, second);
        match self.links.iter().find(joins) {
            Some(link) => Pair {
                subject: link.subject,
                object: link.object,
                verb: if link.verb.is_empty() { verb } else { &link.verb }.to_owned(),
                preposition: link.preposition.clone(),
                reading: link.reading as u8 + 1,
            },
            None => {
                let ruled = self.links.iter().find(|link| link.object == second && link.subject < second);
                let preposition =
                    ruled.map_or_else(|| self.preposition_before(first, second), |link| link.preposition.clone());
                Pair { subject: first, object: second, verb: verb.to_owned(), preposition, reading: 0 }
            }
        }
    }

    /// The last run of prepositions between two nouns, unless a verb comes after it.
    fn preposition_before(&self, first: usize, second: usize) -> String {
        let tree = self.tree;
        let is_part = |index: usize| {
            matches!(tree[index].tag, Tag::Preposition | Tag::To | Tag::Particle) || is_preposition(&tree[index].lemma)
        };
        let is_verb = |index: usize| tree[index].tag.is_verb() && tree[index].label != Label::Amod;
        let back = (first + 1..second).rev().skip_while(|&index| !is_part(index) && !is_verb(index));
        back.take_while(|&index| is_part(index)).fold(String::new(), |words, index| join(&tree[index].lemma, &words))
    }

    fn outline(&self, words: std::ops::Range<usize>) -> Feature {
        self.cues[words].iter().filter(|cue| cue.outline != 0).fold(1, |outline, cue| mix(outline, cue.outline))
    }

    /// The labels on the way up from `first` and down to `second`.
    fn path(&self, first: usize, second: usize) -> Feature {
        let climb = |from: usize, other: usize, start: Feature| {
            let climb =
                self.tree.ancestry(from).take_while(|&word| self.tree.ancestry(other).all(|above| above != word));
            climb.fold(start, |path, word| mix(path, self.cues[word].label.into()))
        };
        climb(second, first, mix(climb(first, second, 1), u64::MAX))
    }

    /// `joined` has a bit for each word that an earlier pair made a subject, and one for each object.
    pub(crate) fn describe(&self, pair: &Pair, joined: [u32; 2], out: &mut Vec<Feature>) {
        let first = pair.subject.min(pair.object);
        let second = pair.subject.max(pair.object);
        let a = self.cues[first];
        let b = self.cues[second];
        let [before_a, after_a] = [-1, 1].map(|offset| near(&self.cues, first, offset));
        let [before_b, after_b] = [-1, 1].map(|offset| near(&self.cues, second, offset));
        let verb = hash(&pair.verb);
        let words = hash(&pair.preposition);
        // Every feature holds the direction, since a recipe may turn it round.
        let way = u8::from(pair.subject == first);
        let rule = 2 * pair.reading + way;
        let [opening, between, closing] =
            [0..first, first + 1..second, second + 1..self.cues.len()].map(|part| self.outline(part));
        let spoken = self.cues[first + 1..second].iter().filter(|cue| cue.outline != 0 && !cue.is_head_noun);
        let spoken = spoken.fold(1, |words, cue| mix(words, cue.form));
        let middle: Vec<&Cue> = self.cues[first + 1..second].iter().filter(|cue| cue.is_head_noun).collect();
        let skipped = middle.len();
        let neighbour = middle.last().map_or(0, |cue| cue.lemma);
        let heads = u8::from(a.is_head_noun) + 2 * u8::from(b.is_head_noun);
        let [a_joined, b_joined] = [first, second].map(|noun| (joined[0] >> noun & 1) + 2 * (joined[1] >> noun & 1));
        let path = self.path(first, second);
        let has_verb = !pair.verb.is_empty();
        out.clear();
        features!(out, 0 =>
            [rule] [rule, heads, skipped] [rule, words] [rule, verb] [rule, verb, words] [rule, has_verb, skipped, words]
            [way, path] [rule, path, words] [way, path, verb] [way, between, heads] [rule, between]
            [way, opening, between, heads] [way, between, closing, heads] [way, opening, between, closing, heads]
            [way, spoken, skipped] [way, spoken, closing] [way, verb, between]
            [way, a.lemma] [way, b.lemma] [way, a.lemma, b.lemma] [way, a.lemma, b.lemma, words] [rule, a.lemma] [rule, b.lemma]
            [way, a.lemma, words] [way, b.lemma, words] [way, a.lemma, verb] [way, b.lemma, verb]
            [way, a.lemma, between, heads] [way, b.lemma, between, heads] [way, a.form, a.is_head_noun] [way, b.form, b.is_head_noun]
            [way, a.lemma, after_a.form] [way, b.lemma, after_b.form] [way, before_a.form, a.lemma] [way, before_b.form, b.lemma]
            [way, after_a.form, skipped] [way, after_b.form, heads] [way, before_a.tag, a.tag, after_a.tag, skipped]
            [way, before_b.tag, b.tag, after_b.tag, skipped] [way, a.label, b.label, skipped]
            [way, neighbour, words] [way, neighbour, b.lemma] [way, neighbour, between]
            [rule, a_joined, b_joined, skipped] [way, a_joined, b_joined, between] [way, a_joined, b_joined, words, heads]
        );
        for cue in self.cues[first + 1..second].iter().filter(|cue| cue.outline != 0) {
            features!(out, 1 => [way, cue.form, skipped]);
        }
    }
}
