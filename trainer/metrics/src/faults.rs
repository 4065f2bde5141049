//! Faults that can be seen in a caption without its references.

use std::ops::Range;

use mcnoc_schemas::ClassId;

/// No caption can end in these. Others, such as "on" in "a man with a hat on", may be its last word.
const UNFINISHED: [&str; 20] = [
    "a", "an", "the", "and", "or", "but", "of", "with", "to", "at", "for", "from", "into", "onto", "its", "their",
    "is", "are", "while", "that",
];

/// Whether the caption stops in mid-phrase, as "a cat on a" does.
pub(crate) fn dangles(tokens: &[String]) -> bool {
    tokens.last().is_some_and(|last| UNFINISHED.contains(&last.as_str()))
}

/// Whether the caption names one class twice in the same words, and does not say that it is another.
pub(crate) fn repeats(tokens: &[String], mentions: &[(ClassId, Range<usize>)]) -> bool {
    let is_repeated = |(index, (_, later)): (usize, &(ClassId, Range<usize>))| {
        mentions[..index].iter().any(|(_, earlier)| {
            tokens[earlier.clone()] == tokens[later.clone()]
                && !tokens[earlier.end..later.start].iter().any(|word| word == "another" || word == "other")
        })
    };
    mentions.iter().enumerate().any(is_repeated)
}
