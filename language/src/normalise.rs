//! Puts a triplet that a person wrote into the words that parsing gives.

use crate::syntax::tags::Tag;
use crate::triplets::negation::NEGATIONS;
use crate::triplets::relation::{FILLERS, split_relation};
use crate::{Mention, Parser, Triplet};

impl Parser {
    /// A triplet that a person wrote, such as ⟨Hats, are WORN BY, men⟩, in the words that parsing
    /// gives: ⟨man, wear, hat⟩. Nothing if it is negated, or a part of it is empty.
    pub fn normalise(&self, parts: [&str; 3]) -> Option<Triplet> {
        let words = |text: &str| {
            let words = text.split_whitespace().map(str::to_lowercase).filter(|word| !FILLERS.contains(&&**word));
            Some(words.collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty())
        };
        let subject = words(parts[0])?;
        let predicate = words(parts[1])?;
        let object = words(parts[2])?;
        if predicate.split(' ').any(|word| NEGATIONS.contains(&word) || word.ends_with("n't")) {
            return None;
        }
        let lemmatiser = &self.syntax.lemmatiser;
        let (verb, preposition) = split_relation(&predicate);
        let tag = match verb {
            _ if verb.ends_with("ing") => Tag::Gerund,
            _ if verb.ends_with('s') => Tag::ThirdPerson,
            _ => Tag::Participle,
        };
        let lemma = lemmatiser.lemma(verb, tag);
        let (relation, is_reversed) = match preposition {
            "of" if verb.is_empty() => ("have".to_owned(), true),
            "by" if tag == Tag::Participle && lemma != verb => (lemma, true),
            _ => (self.wording.relation(&lemma, preposition), false),
        };
        let mention = |phrase: String| {
            let mut trees = self.trees(&format!("the {phrase}"));
            let last = trees.pop().and_then(|mut tree| tree.tokens.pop()).filter(|last| last.tag.is_noun());
            let singular = last.and_then(|last| Some(phrase.strip_suffix(&last.form)?.to_owned() + &last.lemma));
            Mention { name: singular.unwrap_or_else(|| phrase.clone()), phrase }
        };
        let (subject, object) = if is_reversed { (object, subject) } else { (subject, object) };
        Some(Triplet { subject: mention(subject), relation, object: mention(object) })
    }
}
