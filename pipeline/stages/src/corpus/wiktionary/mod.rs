//! Wiktionary's examples, quotations and definitions, from either of its formats.

mod mediawiki;
mod senses;
mod wikitext;
mod wiktextract;

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::LazyLock;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::Sentence;
use quick_xml::escape::unescape;
use regex::Regex;

use super::records::{Accept, Flow, Record, each};

/// The source of a definition, which is kept apart from the sentences.
pub(crate) const DEFINITIONS: &str = "definitions";
/// A date such as `1851,` or `c. 1600–1602 (first performance),` or `2012 May 5,`.
static CITATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\W*(?:(?:ca?|a|p|circa|ante)\.? ?)?(?:1\d|20)\d\d(?:\W|s\b)").expect("the pattern is constant")
});
/// What only a citation has, and no passage.
static IMPRINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:(?:pages?|pp?\.|vol(?:ume|\.)|chapter|issue|number|line|act|scene) ?[0-9IVX]+\b|ISBN|OCLC|ISSN|Press\b|Publish(?:ing|ers)\b)")
        .expect("the pattern is constant")
});
/// Such as "For quotations using this term, see Citations:heron."
static POINTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\W*(?:For (?:\w+ )?(?:quotations|examples)\b.*\bsee\b|See (?:also )?(?:quotations|citations)\b)|\bCitations:")
        .expect("the pattern is constant")
});
static OMISSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[ ?(?:…|\.\.\.|\. \. \.) ?\]").expect("the pattern is constant"));

/// Reads one file, or a folder of a dump's shards. A sentence that several entries quote counts once.
pub(super) fn read(path: &Path, accept: Accept) -> Flow {
    let mut seen = HashSet::new();
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let mut accept_new = |mut record: Record| {
        if let Ok(sentences) = &mut record {
            *sentences = Vec::from_iter(std::mem::take(sentences).into_iter().flat_map(parted));
            sentences.retain(|sentence| sentence.source == DEFINITIONS || seen.insert(hasher.hash_one(&sentence.text)));
        }
        accept(record)
    };
    let mut files = input::files(path)?;
    files.retain(|file| !file.ends_with("SHA256SUMS") && !file.ends_with("_SUCCESS"));
    each(files, |file| match input::first_byte(&file)? {
        b'<' => mediawiki::read(&file, &mut accept_new),
        _ => wiktextract::read(&file, &mut accept_new),
    })
}

/// One for each example in `sentence`. Several may stand in one, with an em space between each two.
fn parted(sentence: Sentence) -> Vec<Sentence> {
    if sentence.source == DEFINITIONS {
        return vec![sentence];
    }
    let text = without_citation(&sentence.text).replace("&emsp;", "\u{2003}").replace(":\u{2003}", ": ");
    let examples = text.split('\u{2003}').map(passage).filter(|text| !text.is_empty());
    examples.map(|text| Sentence { text, ..sentence.clone() }).collect()
}

/// The passage after a citation that has leaked into `text`, if it has one. A pointer to other quotations has none.
pub(super) fn without_citation(text: &str) -> &str {
    if !CITATION.is_match(text) {
        return if POINTER.is_match(text) { "" } else { text };
    }
    let after_colon =
        || text.rsplit_once(": ").filter(|(before, after)| !before.ends_with(" in") && !IMPRINT.is_match(after));
    text.split_once('\n').or_else(after_colon).map_or("", |(_, passage)| passage)
}

/// `text` without editors' marks.
fn passage(text: &str) -> String {
    let text = unescape(text).unwrap_or(text.into());
    // What stands on the two sides of an omission is not one clause.
    let text = OMISSION.replace_all(&text, " ; ").replace('ſ', "s").replace(['[', ']'], "").replace(" / ", " ");
    text.split_whitespace().collect::<Vec<_>>().join(" ").trim_matches([' ', ';']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn citations_and_marks_are_taken_out() {
        for (text, expected) in [
            ("1902, A. Writer, Some Book, page 4:\nThe goat ate the hat.", "The goat ate the hat."),
            ("c. 1700, Some Play: A horſe […] in [the] barn", "A horse ; in the barn"),
            ("1999, A. Writer, Some Book, page 4", ""),
            ("[…] 3000 sheep:&emsp;a flock", "3000 sheep: a flock"),
            ("1950, A. Writer, A Tale, in: The Goat on the Roof", ""),
            ("1950, A. Writer, Goats: Their Care, Hill Press, page 9", ""),
            ("* For further quotations, see nanny.", ""),
            ("a goat in a barn;&emsp; a kid on a wall&emsp;&emsp;a ram", "a goat in a barn|a kid on a wall|a ram"),
        ] {
            let examples = parted(Sentence { text: text.into(), ..Sentence::default() });
            assert_eq!(Vec::from_iter(examples.into_iter().map(|example| example.text)).join("|"), expected);
        }
    }
}
