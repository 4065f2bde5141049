//! The ways to say a triplet's relation and its names in a caption, and what a caption is of.
//!
//! A manual has "hang from" and "pylon", and a caption needs "hanging from a pylon". Which form is right depends on
//! the words and on the photo, so these give every form, and a language model chooses.

use crate::inflect::is_vowel;
use crate::syntax::tags::Tag;
use crate::syntax::tree::Token;
use crate::{Parser, inflect};

/// A relation that starts with one of these has no verb.
const NO_VERBS: &str = "about above across after against along alongside among around at atop before behind below \
    beneath beside between beyond by close down for from full in inside into like near next of off on onto opposite out \
    outside over part past through to toward towards under underneath up upon with within without";
const IRREGULAR_PARTICIPLES: [(&str, &str); 14] = [
    ("bind", "bound"),
    ("build", "built"),
    ("cut", "cut"),
    ("draw", "drawn"),
    ("drive", "driven"),
    ("feed", "fed"),
    ("find", "found"),
    ("grow", "grown"),
    ("hide", "hidden"),
    ("hold", "held"),
    ("keep", "kept"),
    ("make", "made"),
    ("stick", "stuck"),
    ("wear", "worn"),
];

/// `verb` before an ending that starts with a vowel, as "sitt" and "mak" are.
fn stem(verb: &str) -> String {
    let letters = Vec::from_iter(verb.chars());
    match letters[..] {
        [.., before, 'e'] if !"eoy".contains(before) => verb[..verb.len() - 1].to_owned(),
        [ref onset @ .., vowel, last]
            if is_vowel(vowel)
                && !"aeiouwxy".contains(last)
                && !onset.is_empty()
                && !onset.iter().any(|&letter| is_vowel(letter)) =>
        {
            format!("{verb}{last}")
        }
        _ => verb.to_owned(),
    }
}

fn present_participle(verb: &str) -> String {
    verb.strip_suffix("ie").map_or_else(|| stem(verb) + "ing", |start| format!("{start}ying"))
}

fn past_participle(verb: &str) -> String {
    let irregular = IRREGULAR_PARTICIPLES.iter().find(|(base, _)| *base == verb);
    match (irregular, verb.strip_suffix('y').filter(|start| !start.ends_with(is_vowel))) {
        (Some((_, participle)), _) => (*participle).to_owned(),
        (None, Some(start)) => format!("{start}ied"),
        (None, None) if verb.ends_with('e') => format!("{verb}d"),
        (None, None) => stem(verb) + "ed",
    }
}

/// Whether `word` has an ending already. "Swing" and "feed" only seem to.
fn is_inflected(word: &str) -> bool {
    let has_ending =
        |ending: &str| word.strip_suffix(ending).is_some_and(|start| start.contains(|c| is_vowel(c) || c == 'y'));
    has_ending("ing")
        || (has_ending("ed") && !word.ends_with("eed"))
        || (word.ends_with('s') && !word.ends_with("ss"))
        || IRREGULAR_PARTICIPLES.iter().any(|(base, participle)| *participle == word && base != participle)
}

/// The ways to say `relation` after its subject. A parser gives "park by" for both "parking by" and "parked by".
pub fn relation_forms(relation: &str) -> Vec<String> {
    let relation = ["be ", "is ", "are "].iter().find_map(|copula| relation.strip_prefix(copula)).unwrap_or(relation);
    let (verb, rest) = relation.split_at(relation.find(' ').unwrap_or(relation.len()));
    if matches!(relation, "have" | "has") {
        vec!["with".to_owned()]
    } else if is_inflected(verb) || NO_VERBS.split_whitespace().any(|word| word == verb) {
        vec![relation.to_owned()]
    } else if rest.is_empty() {
        vec![present_participle(verb)]
    } else {
        vec![present_participle(verb) + rest, past_participle(verb) + rest]
    }
}

/// The ways to say `name` as a noun phrase. One that the user gave an article keeps it.
pub fn noun_phrases(name: &str) -> Vec<String> {
    if inflect::without_article(name) != name {
        return vec![name.to_owned()];
    }
    let plural = inflect::plural(name);
    let is_plural = plural == name && name.ends_with('s');
    let with_article = (!is_plural).then(|| format!("{} {name}", inflect::article(name)));
    let mut phrases = Vec::from_iter(with_article.into_iter().chain([format!("the {name}"), name.to_owned(), plural]));
    phrases.dedup();
    phrases
}

impl Parser {
    /// The noun that `caption` is of, in the singular. In "a close up of a plate of donuts", that is "donut".
    pub fn subject(&self, caption: &str) -> Option<String> {
        let tree = self.trees(caption).into_iter().next()?;
        let starts_another_phrase = |word: &Token| {
            matches!(word.tag, Tag::Preposition | Tag::To | Tag::Which | Tag::ThirdPerson | Tag::Present | Tag::Gerund)
                && !word.is(&["of", "up"])
        };
        let first_noun = tree.tokens.iter().position(|word| word.tag.is_noun())?;
        let phrase = tree.tokens[first_noun..].split(starts_another_phrase).next()?;
        Some(phrase.iter().rfind(|word| word.tag.is_noun())?.lemma.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_form_takes_its_participles_and_any_other_relation_stays_as_it_was_written() {
        for (relation, forms) in [
            ("tow", "towing"),
            ("lie on", "lying on/lied on"),
            ("dip into", "dipping into/dipped into"),
            ("make of", "making of/made of"),
            ("swing from", "swinging from/swinged from"),
            ("cover with", "covering with/covered with"),
            ("feed on", "feeding on/fed on"),
            ("has", "with"),
            ("is mounted on", "mounted on"),
            ("hangs from", "hangs from"),
            ("made of", "made of"),
            ("next to", "next to"),
        ] {
            assert_eq!(relation_forms(relation).join("/"), forms);
        }
    }

    #[test]
    fn a_plural_takes_no_indefinite_article() {
        assert_eq!(noun_phrases("oar"), ["an oar", "the oar", "oar", "oars"]);
        assert_eq!(noun_phrases("rails"), ["the rails", "rails"]);
        assert_eq!(noun_phrases("the sky"), ["the sky"]);
    }

    #[test]
    fn the_subject_is_the_last_noun_of_the_first_phrase() {
        let parser = Parser::english();
        let captions = ["a close up of a plate of bagels on a table", "two glass jars sitting on a shelf", "in"];
        assert_eq!(captions.map(|caption| parser.subject(caption)), [Some("bagel".into()), Some("jar".into()), None]);
    }
}
