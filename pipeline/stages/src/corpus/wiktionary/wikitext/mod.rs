//! Finds the examples, quotations and definitions in the English section of a Wiktionary entry.

mod markup;
mod template;

use std::sync::LazyLock;

use regex::Regex;

use super::senses::Sense;
use markup::plain;
use template::Template;

/// Comments and footnotes, which may span lines.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<!--.*?-->|<ref\b[^>]*/>|<ref\b[^>]*>.*?</ref>").expect("the pattern is constant")
});
/// A template that is still open after this many lines never closes.
const MOST_LINES: usize = 60;

/// Each sense of the English section, as plain text.
pub(super) fn senses(page: &str) -> Vec<Sense> {
    let page = HIDDEN.replace_all(page, "");
    let mut senses = Vec::<Sense>::new();
    let mut is_english = false;
    let mut is_noun = false;
    // The senses before the last heading.
    let mut earlier = 0;
    // Only the first line under a citation or an example is English itself. Those deeper in translate it.
    let mut above: Option<&str> = None;
    for line in logical_lines(&page) {
        is_english = language(line).map_or(is_english, |language| language == "English");
        if line.starts_with("==") {
            is_noun = line.trim_matches(['=', ' ']) == "Noun";
            earlier = senses.len();
        }
        let content = line.trim_start_matches(['#', ':', '*']);
        let marks = &line[..line.len() - content.len()];
        let is_translation = above.is_some_and(|above| marks.len() > above.len() && marks.starts_with(above));
        if !is_english || !marks.starts_with('#') || is_translation {
            continue;
        }
        let is_first = senses.len() == earlier;
        if !marks.contains([':', '*']) {
            let labels = content.trim_start().strip_prefix("{{").and_then(|rest| rest.split("}}").next());
            let labels = labels.unwrap_or_default().to_owned();
            senses.push(Sense { is_noun, is_first, labels, gloss: plain(content), examples: Vec::new() });
        } else if is_first {
            senses.push(Sense { is_noun, is_first, ..Sense::default() });
        }
        let text = match marks.chars().last() {
            Some(':') => Some(plain(content)),
            Some('*') => Template::all(content).find_map(|template| template.passage()).map(plain),
            _ => None,
        };
        let text = text.filter(|text| text.contains(' ') && !is_note(text));
        above = text.is_some().then_some(marks);
        senses.last_mut().into_iter().zip(text).for_each(|(sense, text)| sense.examples.push(text));
    }
    senses
}

#[cfg(test)]
fn examples(page: &str) -> Vec<String> {
    senses(page).into_iter().flat_map(|sense| sense.examples).collect()
}

/// The language that `line` is the heading of.
fn language(line: &str) -> Option<&str> {
    Some(line.strip_prefix("==").filter(|rest| !rest.starts_with('='))?.trim_matches(['=', ' ', '[', ']']))
}

fn is_note(text: &str) -> bool {
    ["Synonym", "Antonym", "See also", "Usage note", "Note:"].iter().any(|start| text.starts_with(start))
}

/// The lines of `page`, where a template keeps its line breaks to itself.
fn logical_lines(mut page: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut ends = page.split_inclusive('\n').take(MOST_LINES).scan((0, 0), |(end, open), line| {
            *end += line.len();
            *open += line.matches("{{").count() as isize - line.matches("}}").count() as isize;
            Some((*end, *open))
        });
        let first = ends.next()?;
        let (end, _) = std::iter::once(first).chain(ends).find(|&(_, open)| open <= 0).unwrap_or(first);
        let line;
        (line, page) = page.split_at(end);
        Some(line.trim_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn examples_and_passages_are_found_and_all_else_is_left() {
        let page = "{{also|Goat}}
==English==
===Noun===
# A horned [[animal]].
#: {{syn|en|nanny goat|billy goat}}
#: {{ux|en|The '''goat''' ate a [[straw hat|hat]].|t=never shown}}
##: ''Two [[goat]]s stood on a&nbsp;{{w|Stone wall|wall}}.''<ref>A footnote
of two lines.</ref>
#* '''1901''', A. Writer, ''Only a Citation''
#*: A goat {{...}} slept<br>in the {{l|en|barn}}. <!-- a remark -->
#*:: A translation of that.
#* {{quote-book|en|year=1950|title=Goats
|passage=Her {{smallcaps|goat}} wore a bell, 1+1=2.}}
#* {{RQ:Someone Tales|page=3}}
#: {{uxi|en|a goat {{q|male}} with horns}} {{never closed
# Another sense.
#: {{usex|lang=en|Goats climb trees.}}
==Frisian==
#: Net yn it Ingelsk.";
        let expected = [
            "The goat ate a hat.",
            "Two goats stood on a wall.",
            "A goat […] slept in the barn.",
            "Her goat wore a bell, 1+1=2.",
            "a goat with horns",
            "Goats climb trees.",
        ];
        assert_eq!(examples(page), expected);
        let senses = senses(&page.replace("# Another", "# {{lb|en|slang}} Another"));
        let found = senses
            .iter()
            .map(|sense| (sense.is_noun, sense.is_first, &*sense.labels, &*sense.gloss, sense.examples.len()));
        let expected = [(true, true, "", "A horned animal.", 5), (true, false, "lb|en|slang", "Another sense.", 1)];
        assert_eq!(Vec::from_iter(found), expected);
    }

    #[test]
    fn deep_nesting_is_cut_off() {
        let page = format!("==English==\n#: a goat {}x{}", "{{nowrap|".repeat(100_000), "}}".repeat(100_000));
        assert_eq!(examples(&page), ["a goat"]);
    }
}

#[cfg(test)]
mod properties {
    use mcnoc_properties::*;

    #[test]
    fn any_markup_gives_examples_of_one_line_each() {
        let pieces = &[
            "{{",
            "}}",
            "[[",
            "]]",
            "|",
            "=",
            "ux|en|",
            "quote-book|",
            "passage=",
            "w|",
            "\n#: ",
            "\n#* ",
            "\n",
            "'''",
            "<ref>",
            "</ref>",
            "<!--",
            "-->",
            "&amp;",
            "&#",
            ";",
            "File:",
            "[http://a ",
            " ",
            "a goat ",
        ];
        check(soup(pieces), |text| {
            for example in super::examples(&format!("==English==\n#: {text}")) {
                assert!(example == example.trim() && !example.contains('\n') && !example.contains("  "), "{example:?}");
            }
        });
    }
}
