//! Prose that is wrapped at a fixed width, whose sentences run over their lines.

/// No text is wrapped more narrowly or more widely.
const WIDTHS: std::ops::RangeInclusive<usize> = 20..=160;
/// Some programs even out their lines, and so break one that had room for another word. This is the share of the width
/// that they may leave.
const SLACK: f64 = 0.1;

/// The width that a text is wrapped at.
#[derive(Clone, Copy)]
pub struct Wrapping {
    width: usize,
}

fn ends_a_sentence(line: &str) -> bool {
    line.trim_end().trim_end_matches(['"', '\'', ')', '”', '’']).ends_with(['.', '!', '?', ':'])
}

fn starts_an_item(line: &str) -> bool {
    let marker = line.split_whitespace().next().unwrap_or_default();
    ["-", "*", "•"].contains(&marker)
        || marker.starts_with('#')
        || marker.trim_end_matches(['.', ')']).parse::<u16>().is_ok() && marker.ends_with(['.', ')'])
}

fn starts_in_lower_case(line: &str) -> bool {
    line.trim_start().starts_with(char::is_lowercase)
}

/// Whether `line` stops in the middle of a sentence that `next` could go on with.
fn is_open(line: &str, next: &str) -> bool {
    !line.trim().is_empty() && !next.trim().is_empty() && !ends_a_sentence(line) && !starts_an_item(next)
}

fn length(line: &str) -> usize {
    line.trim_end().chars().count()
}

impl Wrapping {
    /// The wrapping of the text that starts with `lines`, if it has any. Most of its lines that stop inside a sentence
    /// must be too full for the next word. A list of phrases, one a line, has no such pattern, or no full stop at all.
    pub fn of(lines: &[&str]) -> Option<Self> {
        let open = Vec::from_iter(lines.windows(2).filter(|pair| is_open(pair[0], pair[1])));
        let mut lengths = Vec::from_iter(open.iter().map(|pair| length(pair[0])));
        lengths.sort_unstable();
        // A few lines, such as those with an address, cannot be broken.
        let wrapping = Self { width: *lengths.get(lengths.len() * 19 / 20)? };
        let full = Vec::from_iter(open.iter().filter(|pair| wrapping.is_full(pair[0], pair[1])));
        let is_prose =
            lines.iter().any(|line| ends_a_sentence(line)) && full.iter().any(|pair| starts_in_lower_case(pair[1]));
        (is_prose && WIDTHS.contains(&wrapping.width) && 3 * full.len() >= 2 * open.len()).then_some(wrapping)
    }

    fn is_full(self, line: &str, next: &str) -> bool {
        let next_word = next.split_whitespace().next().unwrap_or_default();
        (length(line) + 1 + length(next_word)) as f64 > self.width as f64 * (1.0 - SLACK)
    }

    /// Whether `next` goes on with the sentence of `line`.
    pub fn continues(self, line: &str, next: &str) -> bool {
        is_open(line, next) && (self.is_full(line, next) || starts_in_lower_case(next))
    }

    /// Adds `next` to the end of `text`.
    pub fn join(text: &mut String, next: &str) {
        text.truncate(text.trim_end().len());
        let is_in_a_word = text.strip_suffix('-').is_some_and(|start| start.ends_with(char::is_alphabetic));
        *text += if is_in_a_word { "" } else { " " };
        *text += next.trim();
    }
}

/// The lines of `text`, with those joined that only its wrapping has parted.
pub fn unwrapped(text: &str) -> Vec<String> {
    let lines = Vec::from_iter(text.lines());
    let wrapping = Wrapping::of(&lines);
    let mut joined = Vec::<String>::new();
    for (index, line) in lines.iter().enumerate() {
        match joined.last_mut().filter(|_| wrapping.is_some_and(|wrapping| wrapping.continues(lines[index - 1], line)))
        {
            Some(text) => Wrapping::join(text, line),
            None => joined.push(line.trim().to_owned()),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_sentences_are_joined_and_headings_and_lists_of_phrases_are_not() {
        let prose = "Yard rules\nThe forklift stands beside the\nRTG crane, and a half-\nempty pallet lies on the big\nramp.\n\n- a cone\n- a cart\n";
        let sentence = "The forklift stands beside the RTG crane, and a half-empty pallet lies on the big ramp.";
        assert_eq!(unwrapped(prose), ["Yard rules", sentence, "", "- a cone", "- a cart"]);
        for phrases in [
            "a cat sits on the old mat\na dog runs in the park\na bird\n",
            "A cat sits on the old mat\nA dog runs in the park.\n",
            "a cat on a mat\na very long train that crosses a bridge\na bird\na cup of tea\nA man rides.\n",
        ] {
            assert_eq!(unwrapped(phrases), Vec::from_iter(phrases.lines()));
        }
    }
}
