//! The words that stand for novel names while a batch is decoded, and how captions are spelled out.

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::DecodeSettings;

use super::NovelObject;
use crate::Knowledge;
use crate::vocabulary::WordId;

/// A word outside the vocabulary. Its id follows the vocabulary's.
pub(super) struct NovelWord {
    /// The known words that it is read as, and fits in the place of.
    pub(super) donors: Vec<WordId>,
    tokens: Vec<String>,
    /// Whether it is a name in the plural.
    is_plural: bool,
}

pub(super) struct Names<'a> {
    knowledge: &'a Knowledge,
    settings: &'a DecodeSettings,
    pub(super) words: Vec<NovelWord>,
}

impl<'a> Names<'a> {
    pub(super) fn new(knowledge: &'a Knowledge, settings: &'a DecodeSettings) -> Self {
        Self { knowledge, settings, words: Vec::new() }
    }

    fn add(&mut self, donors: Vec<WordId>, tokens: Vec<String>, is_plural: bool) -> WordId {
        self.words.push(NovelWord {
            donors: if donors.is_empty() { vec![WordId::UNKNOWN] } else { donors },
            tokens,
            is_plural,
        });
        WordId(self.knowledge.vocabulary.len() + self.words.len() - 1)
    }

    /// The usual name of `class` in each of the two slots, as one word however many it has.
    pub(super) fn copied(&mut self, class: ClassId) -> Vec<Vec<WordId>> {
        let name = &self.knowledge.classes[class].spoken[0];
        let slots = self.knowledge.vocabulary.slots().zip([(name.clone(), false), (inflect::plural(name), true)]);
        slots.map(|(slot, (form, is_plural))| vec![self.add(vec![slot], tokenise(&form), is_plural)]).collect()
    }

    /// Each spoken form of `object`, with its last word borrowed from the nearest known classes.
    /// Plurals are offered too where the image holds several.
    pub(super) fn borrowed(&mut self, object: &NovelObject) -> Vec<Vec<WordId>> {
        let (knowledge, mut forms) = (self.knowledge, Vec::new());
        for plural in [false, true].into_iter().filter(|&plural| !plural || object.instances > 1) {
            let donors = knowledge.nearest_words(object.class, plural, self.settings.donors);
            for form in &knowledge.classes[object.class].spoken {
                let name = tokenise(&if plural { inflect::plural(form) } else { form.clone() });
                let word = |(index, token): (usize, &String)| {
                    let read_as =
                        if index + 1 == name.len() { donors.clone() } else { vec![knowledge.vocabulary.id(token)] };
                    self.add(read_as, vec![token.clone()], plural && index == 0)
                };
                forms.extend(Some(Vec::from_iter(name.iter().enumerate().map(word))).filter(|words| !words.is_empty()));
            }
        }
        forms
    }

    /// Puts one of `forms` in place of the first of `words` that it is read as, if there is one.
    pub(super) fn put_in(&self, forms: &[Vec<WordId>], words: &mut Vec<WordId>) {
        let donors = |word: &WordId| &self.words[word.0 - self.knowledge.vocabulary.len()].donors;
        let read_as =
            |word: &WordId| forms.iter().find(|form| form.last().is_some_and(|last| donors(last).contains(word)));
        if let Some((at, form)) = words.iter().enumerate().find_map(|(at, word)| Some((at, read_as(word)?))) {
            words.splice(at..=at, form.iter().copied());
        }
    }

    /// The tokens of `words`, and whether they can be English.
    pub(super) fn spell(&self, words: &[WordId]) -> (Vec<String>, bool) {
        let (vocabulary, mut tokens, mut is_sound) = (&self.knowledge.vocabulary, Vec::new(), true);
        for &word in words {
            match word.0.checked_sub(vocabulary.len()) {
                Some(novel) => is_sound &= join(&mut tokens, &self.words[novel].tokens, self.words[novel].is_plural),
                None => tokens.push(vocabulary.word(word).to_owned()),
            }
        }
        (tokens, is_sound)
    }
}

/// Adds `name` to `before`, mends "a" and "an", and says whether the number agrees.
fn join(before: &mut Vec<String>, name: &[String], is_plural: bool) -> bool {
    before.pop_if(|last| name.first() == Some(last));
    let article = before.last_mut().filter(|last| matches!(last.as_str(), "a" | "an"));
    let agrees = article.is_none() || !is_plural;
    article.zip(name.first()).into_iter().for_each(|(article, first)| *article = inflect::article(first).to_owned());
    before.extend_from_slice(name);
    agrees
}

/// Tokens as text, with endings such as "'s" joined to their word.
pub(super) fn sentence(tokens: &[String]) -> String {
    tokens.iter().fold(String::new(), |text, token| {
        let attached = text.is_empty() || token.starts_with('\'') || token == "n't";
        text + if attached { "" } else { " " } + token
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn articles_follow_the_name_and_no_word_is_doubled() {
        let joined = |before, name, plural| {
            let mut tokens = tokenise(before);
            join(&mut tokens, &tokenise(name), plural).then(|| sentence(&tokens))
        };
        assert_eq!(joined("a man's dog and a", "orca", false).as_deref(), Some("a man's dog and an orca"));
        assert_eq!(joined("an", "sea lion", false).as_deref(), Some("a sea lion"));
        assert_eq!(joined("two", "orcas", true).as_deref(), Some("two orcas"));
        assert_eq!(joined("a", "orcas", true), None);
        assert_eq!(joined("a sea", "sea lion", false).as_deref(), Some("a sea lion"));
    }
}
