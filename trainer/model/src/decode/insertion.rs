//! The ways to force a novel object's name into a template, and how each is spelled out.

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::config::DecodeSettings;

use super::NovelObject;
use crate::Knowledge;
use crate::vocabulary::WordId;

/// The start of a template, up to a position, and then a name.
pub(super) struct Insertion {
    pub(super) image: usize,
    pub(super) position: usize,
    /// s_p of that position.
    pub(super) probability: f32,
    /// What the model reads.
    pub(super) prefix: Vec<WordId>,
    /// The same as text, with "a" or "an" mended.
    spelled: Vec<String>,
}

/// The insertions for a batch of images, and the novel words that they use.
pub(super) struct Insertions<'a> {
    knowledge: &'a Knowledge,
    settings: &'a DecodeSettings,
    pub(super) all: Vec<Insertion>,
    /// The known words that each novel word stands for.
    pub(super) donors: Vec<Vec<WordId>>,
}

impl<'a> Insertions<'a> {
    pub(super) fn new(knowledge: &'a Knowledge, settings: &'a DecodeSettings) -> Self {
        Self { knowledge, settings, all: Vec::new(), donors: Vec::new() }
    }

    /// Adds each spoken form of `object` at the likeliest `positions` of `template`. Plurals are
    /// tried too where the image holds several.
    pub(super) fn add(&mut self, image: usize, template: &[WordId], object: &NovelObject, positions: &[f32]) {
        let vocabulary = &self.knowledge.vocabulary;
        let mut likeliest: Vec<usize> = (0..template.len()).collect();
        likeliest.sort_by(|&a, &b| positions[b].total_cmp(&positions[a]));
        for plural in [false, true].into_iter().filter(|&plural| !plural || object.instances > 1) {
            let novel = self.novel_word(object, plural);
            for form in &self.knowledge.classes[object.class].spoken {
                let name = tokenise(&if plural { inflect::plural(form) } else { form.clone() });
                let Some((_, modifiers)) = name.split_last() else { continue };
                let read: Vec<WordId> = modifiers.iter().map(|word| vocabulary.id(word)).chain([novel]).collect();
                let fits = |position: &&usize| **position + name.len() <= self.knowledge.config.model.max_words;
                for &position in likeliest.iter().filter(fits).take(self.settings.positions) {
                    let before = template[..position].iter().map(|&word| vocabulary.word(word).to_owned()).collect();
                    if let Some(spelled) = join(before, &name, plural) {
                        let prefix = [&template[..position], &read].concat();
                        self.all.push(Insertion { image, position, probability: positions[position], prefix, spelled });
                    }
                }
            }
        }
    }

    fn novel_word(&mut self, object: &NovelObject, plural: bool) -> WordId {
        let donors = self.knowledge.nearest_words(object.class, plural, self.settings.donors);
        if donors.is_empty() {
            return WordId::UNKNOWN;
        }
        self.donors.push(donors);
        WordId(self.knowledge.vocabulary.len() + self.donors.len() - 1)
    }

    /// The text of `words`, which start with the prefix of `insertion`.
    pub(super) fn spell(&self, insertion: &Insertion, words: &[WordId]) -> String {
        let rest = words[insertion.prefix.len()..].iter().map(|&word| self.knowledge.vocabulary.word(word));
        sentence(insertion.spelled.iter().map(String::as_str).chain(rest))
    }
}

/// `before` and then `name`, or nothing where that cannot be English.
fn join(mut before: Vec<String>, name: &[String], plural: bool) -> Option<Vec<String>> {
    match before.last_mut() {
        Some(last) if *last == name[0] => return None,
        Some(last) if matches!(last.as_str(), "a" | "an") && plural => return None,
        Some(last) if matches!(last.as_str(), "a" | "an") => *last = inflect::article(&name[0]).to_owned(),
        _ => {}
    }
    before.extend_from_slice(name);
    Some(before)
}

/// Tokens as text, with endings such as "'s" joined to their word.
pub(super) fn sentence<'a>(tokens: impl Iterator<Item = &'a str>) -> String {
    tokens.fold(String::new(), |text, token| {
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
            join(tokenise(before), &tokenise(name), plural).map(|words| sentence(words.iter().map(String::as_str)))
        };
        assert_eq!(joined("a man's dog and a", "orca", false).as_deref(), Some("a man's dog and an orca"));
        assert_eq!(joined("an", "sea lion", false).as_deref(), Some("a sea lion"));
        assert_eq!(joined("two", "orcas", true).as_deref(), Some("two orcas"));
        assert_eq!(joined("a", "orcas", true), None);
        assert_eq!(joined("a sea", "sea lion", false), None);
    }
}
