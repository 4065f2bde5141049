//! Whether a caption names an object, by the rule of the held-out COCO benchmark.

/// The words that name one object.
#[derive(Clone, Debug)]
pub struct WordForms {
    /// Each with a space at both ends, so that only whole words match.
    padded: Vec<String>,
}

impl WordForms {
    /// A form may have several words.
    pub fn new<S: AsRef<str>>(forms: impl IntoIterator<Item = S>) -> Self {
        Self { padded: forms.into_iter().map(|form| pad(form.as_ref(), None)).collect() }
    }

    /// The benchmark's rule: delete all but letters, digits and spaces, and match whole words.
    pub fn named_in(&self, caption: &str) -> bool {
        self.found_in(&pad(caption, None))
    }

    /// For each of `objects`, whether one of `captions` names it.
    pub fn named_by<'a>(objects: impl Iterator<Item = &'a Self>, captions: &[String]) -> Vec<bool> {
        let padded = String::from_iter(captions.iter().map(|caption| pad(caption, None)));
        objects.map(|forms| forms.found_in(&padded)).collect()
    }

    /// A wider rule, which also finds a form joined to another word, as in "zebra-striped".
    pub fn occur_in(&self, caption: &str) -> bool {
        self.named_in(caption) || self.found_in(&pad(caption, Some(' ')))
    }

    fn found_in(&self, padded: &str) -> bool {
        self.padded.iter().any(|form| padded.contains(form))
    }
}

fn pad(text: &str, for_punctuation: Option<char>) -> String {
    let plain = |c: char| if c.is_alphanumeric() || c.is_whitespace() { Some(c) } else { for_punctuation };
    let text: String = text.to_lowercase().chars().filter_map(plain).collect();
    format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_match() {
        let forms = WordForms::new(["bus", "teddy bears"]);
        assert!(forms.named_in("A red BUS.") && forms.named_in("the teddy\nbear's ear"));
        assert!(!forms.occur_in("a busy bush") && !forms.occur_in("bears"));
        assert!(!forms.named_in("a mini-bus") && forms.occur_in("a mini-bus"));
    }
}
