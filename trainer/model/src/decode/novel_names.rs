//! The tokens that stand for novel names while a batch is decoded, and how captions are spelled out.

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassId;

use super::objects::NovelObject;
use crate::generator::NovelToken;
use crate::spec::ModelSpec;
use crate::text::{TokenId, Tokeniser};

/// One way to say a name.
pub(super) type Form = Vec<TokenId>;

/// The ways to say each of an image's objects.
#[derive(Default)]
pub(super) struct Forms {
    pub(super) by_object: Vec<Vec<Form>>,
    /// Whether the generator is cued. UpDown's first object then has the two slots as its forms.
    pub(super) is_cued: bool,
}

impl Forms {
    /// Each token at which `tokens` start to name the object of this rank, in whole words.
    pub(super) fn places(&self, rank: usize, tokens: &[TokenId], tokeniser: &dyn Tokeniser) -> Vec<usize> {
        let forms = self.by_object.get(rank).map_or(&[][..], Vec::as_slice);
        let is_said = |form: &Form, at: usize| {
            tokens[at..]
                .strip_prefix(&form[..])
                .is_some_and(|rest| rest.first().is_none_or(|&next| !tokeniser.continues_word(next)))
        };
        (0..tokens.len()).filter(|&at| forms.iter().any(|form| is_said(form, at))).collect()
    }
}

/// What a novel token is written as.
struct Spelling {
    words: Vec<String>,
    /// Whether it starts a name in the plural.
    is_plural: bool,
}

pub(super) struct Spelled {
    pub(super) words: Vec<String>,
    /// False for "a zebras".
    pub(super) number_agrees: bool,
}

pub(super) struct NovelNames<'a> {
    spec: &'a ModelSpec,
    /// The known names that a borrowed one is read as.
    donors: usize,
    /// Their ids follow the tokeniser's.
    pub(super) tokens: Vec<NovelToken>,
    spellings: Vec<Spelling>,
}

impl<'a> NovelNames<'a> {
    pub(super) fn new(spec: &'a ModelSpec, donors: usize) -> Self {
        Self { spec, donors, tokens: Vec::new(), spellings: Vec::new() }
    }

    pub(super) fn borrow_all(&mut self, objects: &[&NovelObject]) -> Forms {
        Forms { by_object: objects.iter().map(|object| self.borrowed(object)).collect(), is_cued: false }
    }

    /// A language model is cued with them all. UpDown copies the first, and borrows the others. A model that was
    /// trained without cues borrows them all.
    pub(super) fn cue(&mut self, objects: &[&NovelObject]) -> Forms {
        match objects {
            _ if self.spec.conventions().policy().cues_sets && self.spec.takes_cues() => {
                let usual = |object: &&NovelObject| {
                    self.forms(object.class, &self.spec.classes()[object.class].spoken[..1], true)
                };
                Forms { by_object: objects.iter().map(usual).collect(), is_cued: true }
            }
            [first, others @ ..] if self.spec.tokeniser.has_slots() => {
                let mut by_object = vec![self.copied(first.class)];
                by_object.extend(self.borrow_all(others).by_object);
                Forms { by_object, is_cued: true }
            }
            _ => self.borrow_all(objects),
        }
    }

    fn add(&mut self, donors: Vec<TokenId>, words: Vec<String>, is_plural: bool) -> TokenId {
        self.tokens.push(NovelToken { donors: if donors.is_empty() { vec![TokenId::UNKNOWN] } else { donors } });
        self.spellings.push(Spelling { words, is_plural });
        TokenId(self.spec.tokeniser.len() + self.tokens.len() - 1)
    }

    /// The usual name of `class` in each of the two slots, as one token however many words it has.
    pub(super) fn copied(&mut self, class: ClassId) -> Vec<Form> {
        let name = &self.spec.classes()[class].spoken[0];
        let slots = self.spec.tokeniser.slots().zip([(name.clone(), false), (inflect::plural(name), true)]);
        slots.map(|(slot, (form, is_plural))| vec![self.add(vec![slot], tokenise(&form), is_plural)]).collect()
    }

    /// Plurals are offered too where the image holds several.
    fn borrowed(&mut self, object: &NovelObject) -> Vec<Form> {
        self.forms(object.class, &self.spec.classes()[object.class].spoken, object.instances > 1)
    }

    /// Each of `names` in a language model's own tokens, or else as a novel token for each word. The last of those is
    /// read as the nearest known classes, and a word of several tokens lends its first.
    fn forms(&mut self, class: ClassId, names: &[String], has_plurals: bool) -> Vec<Form> {
        let spec = self.spec;
        let mut forms = Vec::new();
        for is_plural in [false, true].into_iter().filter(|&is_plural| !is_plural || has_plurals) {
            let donors = Vec::from_iter(spec.nearest_names(class, is_plural, self.donors).iter().map(|name| name[0]));
            for spoken in names {
                let name = tokenise(&if is_plural { inflect::plural(spoken) } else { spoken.clone() });
                let spell = |word: &String| spec.tokeniser.spell(word).filter(|_| spec.tokeniser.knows_unseen_words());
                let spelled: Option<Vec<_>> = name.iter().map(spell).collect();
                if let Some(form) = spelled.map(|words| words.concat()).filter(|form| !form.is_empty()) {
                    // "sheep" is its own plural.
                    if !forms.contains(&form) {
                        forms.push(form);
                    }
                    continue;
                }
                let mut form = Form::new();
                for (index, word) in name.iter().enumerate() {
                    let read_as =
                        if index + 1 == name.len() { donors.clone() } else { vec![spec.tokeniser.encode(word)[0]] };
                    form.push(self.add(read_as, vec![word.clone()], is_plural && index == 0));
                }
                if !form.is_empty() {
                    forms.push(form);
                }
            }
        }
        forms
    }

    /// Puts one of `forms` in place of the first word of `tokens` that it is read as, if there is one.
    pub(super) fn substitute(&self, forms: &[Form], tokens: &mut Vec<TokenId>) {
        let tokeniser = &self.spec.tokeniser;
        let donors =
            |token: &TokenId| token.0.checked_sub(tokeniser.len()).map_or(&[][..], |novel| &self.tokens[novel].donors);
        let read_as =
            |token: &TokenId| forms.iter().find(|form| form.last().is_some_and(|last| donors(last).contains(token)));
        if let Some((at, form)) = tokens.iter().enumerate().find_map(|(at, token)| Some((at, read_as(token)?))) {
            let rest_of_word = tokens[at + 1..].iter().take_while(|&&token| tokeniser.continues_word(token)).count();
            tokens.splice(at..=at + rest_of_word, form.iter().copied());
        }
    }

    pub(super) fn spell(&self, tokens: &[TokenId]) -> Spelled {
        let mut words = Vec::new();
        let mut number_agrees = true;
        for &token in tokens {
            match token.0.checked_sub(self.spec.tokeniser.len()).map(|novel| &self.spellings[novel]) {
                Some(name) => number_agrees &= join(&mut words, &name.words, name.is_plural),
                None => self.spec.tokeniser.append(&mut words, token),
            }
        }
        Spelled { words, number_agrees }
    }
}

/// Adds `name` to `before`, mends "a" and "an", and says whether the number agrees.
fn join(before: &mut Vec<String>, name: &[String], is_plural: bool) -> bool {
    before.pop_if(|last| name.first() == Some(last));
    let article = before.last_mut().filter(|last| matches!(last.as_str(), "a" | "an"));
    let agrees = article.is_none() || !is_plural;
    if let (Some(article), Some(first)) = (article, name.first()) {
        *article = inflect::article(first).to_owned();
    }
    before.extend_from_slice(name);
    agrees
}

/// Words as text, with endings such as "'s" joined to their word.
pub fn sentence(words: &[String]) -> String {
    words.iter().fold(String::new(), |text, word| {
        let attached = text.is_empty() || word.starts_with('\'') || word == "n't";
        text + if attached { "" } else { " " } + word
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
