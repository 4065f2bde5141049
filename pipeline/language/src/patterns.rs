//! Reads triplets off the pattern "noun phrase, verb or preposition, noun phrase".

use crate::tokens::split;

const DETERMINERS: &str = "a an the this that these those some any each every his her its their my your our another \
    one two three four five six several many few";
const AUXILIARIES: &str = "is are was were be been being 's who which";
const PREPOSITIONS: &str = "about above across against along alongside around at atop behind below beneath beside \
    between by down for from in inside into near of off on onto out outside over past through to toward towards \
    under underneath up upon with within next";
/// Nouns that belong to a preposition, as in "on top of".
const PLACES: &str = "top front side back middle edge end bottom left right";
const BREAKS: &str = ". , ; : ! ? ( ) \" and or but while when as if i you he she it we they me him them us there";
const NEGATIONS: &str = "not n't no never without";
/// Each verb's base form, and any forms that are not regular.
const VERBS: &str = "have:has:had hold:held wear:wore:worn sit:sat:sitting stand:stood ride:rode:ridden eat:ate:eaten \
    carry:carries:carried lie:lying lay:laid hang:hung fly:flies:flew swing:swung hit:hitting cut:cutting run:ran:running \
    drive:drove:driven throw:threw catch:catches:caught swim:swimming stop:stopped:stopping walk play pull push:pushes \
    look watch:watches cover park use graze grow lean rest attach mount contain fill serve read drink cook face wait \
    jump talk touch:touches top:topped feed:fed place follow pass:passes";
/// Verbs whose bare form is more often a noun.
const ALSO_NOUNS: &str = "stand park watch cover face drink top place swing rest drive fly";

/// Extracts ⟨subject, relation, object⟩ triplets from English text.
#[derive(Debug, Default)]
pub struct Parser {}

#[derive(PartialEq)]
enum Piece<'a> {
    Noun,
    Link(&'a str),
    Filler,
    Break,
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn verb(word: &str) -> Option<&'static str> {
    VERBS.split_whitespace().find_map(|entry| {
        let base = entry.split(':').next()?;
        let regular = |ending: &str| word.strip_suffix(ending).is_some_and(|stem| stem == base.trim_end_matches('e'));
        let bare = word.strip_suffix('s').unwrap_or(word) == base && !listed(ALSO_NOUNS, word);
        (bare || regular("ing") || regular("ed") || entry.split(':').skip(1).any(|form| form == word)).then_some(base)
    })
}

fn classify<'a>(words: &'a [String], index: usize, in_link: bool, after_noun: bool) -> Piece<'a> {
    let word = words[index].as_str();
    let before_of = words.get(index + 1).is_some_and(|next| next == "of");
    if listed(BREAKS, word) {
        Piece::Break
    } else if word == "'s" && after_noun && words.get(index + 1).is_some_and(|next| verb(next).is_none()) {
        Piece::Link("have")
    } else if listed(DETERMINERS, word) || listed(AUXILIARIES, word) {
        Piece::Filler
    } else if listed(PREPOSITIONS, word) || (in_link && before_of && listed(PLACES, word)) {
        Piece::Link(word)
    } else {
        verb(word).filter(|_| after_noun && !in_link).map_or(Piece::Noun, Piece::Link)
    }
}

impl Parser {
    /// Changes whenever the same text would give other triplets.
    pub fn identity(&self) -> &str {
        "patterns-1"
    }

    /// The triplets of `text`, in lower case. A negated sentence gives none.
    pub fn triplets(&self, text: &str) -> Vec<[String; 3]> {
        let words = split(&text.to_lowercase());
        let mut triplets = Vec::new();
        if words.iter().any(|word| listed(NEGATIONS, word)) {
            return triplets;
        }
        let (mut subject, mut link, mut noun) = (String::new(), Vec::new(), Vec::new());
        for index in 0..=words.len() {
            let in_link = noun.is_empty() && !link.is_empty();
            let after_noun = !noun.is_empty() || !subject.is_empty();
            let piece = if index < words.len() { classify(&words, index, in_link, after_noun) } else { Piece::Break };
            if piece != Piece::Noun && !noun.is_empty() {
                let object = std::mem::take(&mut noun).join(" ");
                if !subject.is_empty() && !link.is_empty() {
                    triplets.push([subject, link.join(" "), object.clone()]);
                }
                (subject, link) = (object, Vec::new());
            }
            match piece {
                Piece::Noun => noun.push(words[index].as_str()),
                Piece::Link(word) => link.push(word),
                Piece::Filler => {}
                Piece::Break => (subject, link) = (String::new(), Vec::new()),
            }
        }
        triplets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verbs_prepositions_and_possession_give_triplets() {
        let parse = |text| Parser::default().triplets(text);
        assert_eq!(parse("A girl is holding a tennis racket."), [["girl", "hold", "tennis racket"]]);
        assert_eq!(parse("cat sitting on top of a car"), [["cat", "sit on top of", "car"]]);
        assert_eq!(parse("the horse's saddle"), [["horse", "have", "saddle"]]);
        assert!(parse("the cat is not on the bed").is_empty());
    }
}
