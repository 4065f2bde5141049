//! How far a caption can be trusted: the expected share of its content words that people would use too.
//!
//! The model's samples stand in for people's captions. If a share p of them has a word, then at least one of five people
//! uses it with a chance of 1 − (1 − p)⁵. Nothing is fitted.

use mcnoc_language::{inflect, tokenise};

/// COCO has five captions of an image.
const PEOPLE: i32 = 5;
/// These claim nothing about a photo by themselves.
const FUNCTION_WORDS: [&str; 30] = [
    "'s", "a", "an", "and", "are", "as", "at", "by", "for", "from", "has", "have", "her", "his", "in", "into", "is",
    "it", "its", "of", "on", "some", "that", "the", "their", "there", "to", "up", "while", "with",
];

/// Whether `words` have `word`, in either number.
fn has(words: &[String], word: &str) -> bool {
    let plural = inflect::plural(word);
    words
        .iter()
        .any(|other| other == word || *other == plural || (word.ends_with('s') && inflect::plural(other) == word))
}

/// The mean of `value` over the content words among `words`, if there are any.
fn mean_over_content(words: &[String], value: impl Fn(&str) -> f32) -> Option<f32> {
    let values =
        Vec::from_iter(words.iter().filter(|word| !FUNCTION_WORDS.contains(&word.as_str())).map(|word| value(word)));
    (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
}

/// `samples` are captions and how often each was drawn. They were told of the `forced` names, and so say nothing of
/// those: each comes with its own chance of a mention. Nothing, if there are no samples.
pub(super) fn confidence(
    words: &[String],
    samples: &[(Vec<String>, usize)],
    forced: &[(Vec<String>, f32)],
) -> Option<f32> {
    let draws = Some(samples.iter().map(|(_, times)| times).sum::<usize>()).filter(|&draws| draws > 0)?;
    mean_over_content(words, |word| {
        let sampled = || samples.iter().filter(|(sample, _)| has(sample, word)).map(|(_, times)| times).sum::<usize>();
        let name = forced.iter().find(|(name, _)| has(name, word));
        let share = name.map_or_else(|| sampled() as f32 / draws as f32, |&(_, chance)| chance.min(1.0));
        1.0 - (1.0 - share).powi(PEOPLE)
    })
}

/// The share of the content words of `caption` that one of its first five `references` has. This is what a caption's
/// confidence predicts. Nothing, if it has no content word or no reference.
pub fn borne_out(caption: &str, references: &[String]) -> Option<f32> {
    references.first()?;
    let said = Vec::from_iter(references.iter().take(PEOPLE as usize).flat_map(|reference| tokenise(reference)));
    mean_over_content(&tokenise(caption), |word| f32::from(has(&said, word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_counts_by_the_samples_that_have_it_and_a_forced_name_by_its_own_chance() {
        let samples = [(tokenise("two otters on a rock"), 1), (tokenise("an otter in a pool"), 1)];
        let of = |caption, forced: &[_]| confidence(&tokenise(caption), &samples, forced);
        assert_eq!(
            [of("an otter", &[]), of("a rock", &[]), of("an otter on a bed", &[])],
            [1.0, 31.0 / 32.0, 0.5].map(Some)
        );
        assert_eq!(of("an otter", &[(tokenise("otter"), 0.0)]), Some(0.0));
        assert_eq!([of("on the", &[]), confidence(&tokenise("an otter"), &[], &[])], [None; 2]);
    }

    #[test]
    fn a_caption_is_borne_out_by_the_words_of_any_reference() {
        let references = ["An otter swims.", "Rocks by a pool."].map(String::from);
        assert_eq!(borne_out("two otters on a rock by a bed", &references), Some(0.5));
    }
}
