//! What a dictionary's definition says of its headword, which it never names.
//!
//! A definition is one long noun phrase, on which a parser of sentences attaches much wrongly. So this reads its tags
//! alone, and takes only the phrases that follow its first noun or a comma, since those are about the headword.

use crate::Parser;
use crate::syntax::tags::Tag;
use crate::syntax::tree::Token;
use crate::triplets::relation::join;

/// In "a kind of hat" and "a pair of legs", the noun that counts is the next.
const EMPTY_NOUNS: &str =
    "article breed form group item kind member number one pair part piece set sort species type variety";
/// "Of the family Felidae" does not change the subject.
const TAXA: &[&str] = &["class", "clade", "family", "genus", "order", "species", "subfamily", "suborder"];
/// These compare or classify, and relate nothing in a scene.
const NOT_RELATIONS: &[&str] =
    &["be", "belong", "call", "distinguish", "include", "know", "name", "relate", "represent", "resemble", "shape"];
const HAVING: &[&str] = &["with", "have", "consist of", "characterize by", "characterise by", "equip with", "fit with"];
const PREPOSITIONS: &[&str] = &["around", "at", "by", "from", "in", "inside", "of", "on", "over", "under", "with"];
/// What follows one of these has another subject, or is denied.
const ENDINGS: &[&str] = &[
    "although", "because", "but", "if", "no", "not", "so", "than", "unlike", "when", "where", "while", "without",
    "whose",
];

/// A definition, as parsed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    /// What the headword is a kind of, with its modifiers: "large marine mammals".
    pub genus: Option<String>,
    /// What else is said of it.
    pub facts: Vec<Fact>,
}

/// A relation of the headword to something else.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// A verb's base form, a preposition, or both.
    pub relation: String,
    /// The other thing, with its modifiers.
    pub phrase: String,
    /// Whether that is the subject, as in "pulled by a horse".
    pub is_reversed: bool,
}

impl Parser {
    /// Reads the first sentence of `gloss`, without what it has in brackets.
    pub fn definition(&self, gloss: &str) -> Definition {
        let outside_brackets = String::from_iter(gloss.split(['(', ')']).step_by(2));
        let clause = outside_brackets.split([';', ':']).next().unwrap_or_default().trim();
        let (first, rest) = clause.split_once(' ').unwrap_or((clause, ""));
        let tree = self.trees(&format!("It is {} {rest}", first.to_lowercase())).into_iter().next().unwrap_or_default();
        let words = tree.tokens.get(2..).unwrap_or_default();
        let words = words.split(|word| word.is(ENDINGS)).next().unwrap_or_default();
        let Some((genus, mut at)) = noun_phrase(words, 0) else { return Definition::default() };

        let mut facts = Vec::new();
        let mut is_about_headword = true;
        while let Some(word) = words.get(at) {
            if let Some(next) = is_about_headword.then(|| read_facts(words, at, &mut facts)).flatten() {
                (at, is_about_headword) = (next, false);
                continue;
            }
            let keeps_subject = matches!(word.tag, Tag::Adverb | Tag::Which | Tag::Conjunction | Tag::Modal)
                || word.is(&["that", "be", "use", "design", "intend"]);
            let ends_taxon = word.is(TAXA) || word.form.starts_with(char::is_uppercase);
            is_about_headword = word.tag == Tag::Comma || ends_taxon || (is_about_headword && keeps_subject);
            at += 1;
        }
        Definition { genus: Some(genus), facts }
    }
}

/// The phrase that starts at `start`, up to its last noun, and the index after that.
fn noun_phrase(words: &[Token], start: usize) -> Option<(String, usize)> {
    let may_lead = |at: usize| {
        let is_vague_of = words[at].lemma == "of" && at > start && !words[at - 1].tag.is_verb();
        let tag = words[at].tag;
        is_vague_of
            || tag.is_adjective()
            || tag.is_participle()
            || matches!(tag, Tag::Determiner | Tag::Number | Tag::Adverb | Tag::Possessive | Tag::Hyphen)
            || (at > start && matches!(tag, Tag::Comma | Tag::Conjunction))
    };
    let first = (start..words.len()).find(|&at| !may_lead(at)).filter(|&at| words[at].tag.is_noun())?;
    let end = (first..words.len()).find(|&at| !words[at].tag.is_noun()).unwrap_or(words.len());
    let next = words.get(end);
    let is_empty = EMPTY_NOUNS.split(' ').any(|noun| noun == words[end - 1].lemma);
    if (is_empty && next.is_some_and(|next| next.lemma == "of"))
        || next.is_some_and(|next| matches!(next.tag, Tag::Genitive | Tag::Hyphen))
    {
        return noun_phrase(words, end + 1);
    }
    // "Rodent species" are rodents.
    let last = if is_empty && end > first + 1 { end - 1 } else { end };
    let phrase = words[first.saturating_sub(1).max(start)..last].iter().map(|word| word.form.to_lowercase());
    Some((Vec::from_iter(phrase).join(" "), end))
}

/// Reads a phrase such as "with legs and a tail", "worn on the ear" or "for cutting grass", if one starts at `at`, and
/// returns the index after it.
fn read_facts(words: &[Token], mut at: usize, facts: &mut Vec<Fact>) -> Option<usize> {
    let is_purpose = words[at].is(&["for", "to"]);
    at += usize::from(is_purpose);
    let verb = words.get(at).filter(|word| word.tag.is_verb() || (is_purpose && word.form.ends_with("ing")));
    at += usize::from(verb.is_some());
    let preposition = words.get(at).filter(|word| word.is(PREPOSITIONS)).map_or("", |word| &word.lemma);
    at += usize::from(!preposition.is_empty());
    let is_passive = verb.is_some_and(|verb| matches!(verb.tag, Tag::Participle | Tag::Past));
    let relation = join(verb.map_or("", |verb| &verb.lemma), preposition);
    let (relation, is_reversed) = match verb {
        _ if HAVING.contains(&&*relation) => ("have".to_owned(), false),
        Some(verb) if verb.is(NOT_RELATIONS) || (is_passive && preposition.is_empty()) => return None,
        Some(verb) if is_passive && preposition == "by" => (verb.lemma.clone(), true),
        // "Found in forests" says where it is, and "worn on the ear" does not say that it wears anything.
        Some(verb) if is_passive && !verb.is(&["make", "fill", "cover", "top"]) && preposition != "with" => {
            (preposition.to_owned(), false)
        }
        Some(_) => (relation, false),
        None => return None,
    };
    let mut end = None;
    while let Some((phrase, after)) = noun_phrase(words, at) {
        end = Some(after);
        // "The head of a screw" is no head.
        if words.get(after).is_none_or(|next| next.lemma != "of") {
            facts.push(Fact { relation: relation.clone(), phrase, is_reversed });
        }
        at = after + words[after..].iter().take_while(|word| matches!(word.tag, Tag::Comma | Tag::Conjunction)).count();
        if at == after || words.get(at).is_some_and(|next| next.tag.is_verb() || next.tag == Tag::Adverb) {
            break;
        }
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(gloss: &str) -> String {
        let Definition { genus, facts } = Parser::english().definition(gloss);
        let head = |phrase: &str| phrase.rsplit(' ').next().unwrap().to_owned();
        let fact = |fact: &Fact| match fact.is_reversed {
            true => format!("{} {} it", head(&fact.phrase), fact.relation),
            false => format!("{} {}", fact.relation, head(&fact.phrase)),
        };
        Vec::from_iter(genus.as_deref().map(head).into_iter().chain(facts.iter().map(fact))).join("; ")
    }

    #[test]
    fn a_gloss_gives_its_genus_and_what_is_said_of_the_headword() {
        assert_eq!(read("A kind of hat with a wide brim and a feather."), "hat; have brim; have feather");
        assert_eq!(read("Any of various small birds (family Alaudidae) that live in fields."), "birds; live in fields");
        assert_eq!(read("A light vehicle, pulled by a horse; a trap."), "vehicle; horse pull it");
        assert_eq!(read("A machine for cutting grass."), "machine; cut grass");
    }

    #[test]
    fn what_is_denied_compared_or_said_of_something_else_is_left() {
        assert_eq!(read("A seat without arms or legs."), "seat");
        assert_eq!(read("An animal that resembles a small bear."), "animal");
        assert_eq!(read("A tool with a handle connected to a wheel."), "tool; have handle");
        assert_eq!(read(""), "");
    }
}
