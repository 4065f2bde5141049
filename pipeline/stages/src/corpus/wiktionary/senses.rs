//! What a sense's place and labels say of its definition and its examples.

use mcnoc_schemas::table::Sentence;

use super::DEFINITIONS;

/// A sense with one of these labels is not what a photo would show.
const UNUSUAL: [&str; 10] =
    ["archaic", "dated", "dialect", "figurative", "form-of", "heraldry", "historical", "obsolete", "rare", "slang"];
/// A label that has one of these says that the word does not mean what it says.
const NOT_LITERAL: [&str; 5] = ["figurative", "idiom", "slang", "metonym", "euphemis"];

/// One sense of an English entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Sense {
    pub(super) is_noun: bool,
    /// Whether it is the first under its part of speech.
    pub(super) is_first: bool,
    pub(super) labels: String,
    /// It may start with more labels, in brackets.
    pub(super) gloss: String,
    pub(super) examples: Vec<String>,
}

impl Sense {
    /// Its examples, and its definition if it is a usual sense of a common noun.
    pub(super) fn sentences(self, headword: &str) -> Vec<Sentence> {
        let Self { is_noun, is_first, labels, gloss, examples } = self;
        let (own_labels, gloss) = gloss.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("", &gloss));
        let has_any = |wanted: &[&str]| wanted.iter().any(|label| labels.contains(label) || own_labels.contains(label));
        let headword_sense = match has_any(&NOT_LITERAL) {
            true => Some(Sentence::FIGURATIVE.to_owned()),
            false => (!(is_noun && is_first)).then(|| Sentence::OTHER_SENSE.to_owned()),
        };
        let of_headword = Sentence { origin: headword.to_owned(), ..Sentence::default() };
        let example = |text| Sentence { text, headword_sense: headword_sense.clone(), ..of_headword.clone() };
        let mut sentences = Vec::from_iter(examples.into_iter().map(example));
        if is_noun && !has_any(&UNUSUAL) && headword.starts_with(char::is_lowercase) && !gloss.trim().is_empty() {
            sentences.push(Sentence { text: gloss.trim().to_owned(), source: DEFINITIONS.to_owned(), ..of_headword });
        }
        sentences
    }
}
