//! Makes a name agree with the words before it, in number and in its article.

use mcnoc_language::{inflect, tokenise};

const ONE: [&str; 4] = ["a", "an", "one", "another"];
const SEVERAL: [&str; 10] = ["two", "three", "four", "five", "six", "several", "many", "few", "multiple", "various"];
/// With "of", these call for a plural.
const COLLECTIVES: [&str; 6] = ["bunch", "couple", "flock", "group", "herd", "pair"];
/// A noun phrase ends before one of these, or before a word in "-ing".
const BREAKS: [&str; 24] = [
    "and", "are", "around", "at", "behind", "beside", "by", "for", "from", "has", "in", "inside", "is", "near", "next",
    "of", "on", "over", "some", "that", "the", "to", "under", "with",
];
/// The adjectives that may stand between a determiner and its noun.
const MOST_ADJECTIVES: usize = 2;

fn is_break(word: &str) -> bool {
    BREAKS.contains(&word) || word.ends_with("ing") || word.starts_with('\'')
}

/// Whether `word`, after a noun, starts a phrase that a caption can do without.
pub fn starts_adjunct(word: &str) -> bool {
    is_break(word) && word != "of" && !word.starts_with('\'')
}

/// Whether `name` is said only in the plural, as "goggles" is.
pub(crate) fn has_no_singular(name: &str) -> bool {
    name.ends_with('s') && inflect::plural(name) == name
}

/// Mends each place where `words` say `name`, which is in the singular if it has one. The number of words stays, so
/// "a goggles" cannot be mended. Nor is "a bunch of pear", since a mass noun has no plural. It returns whether all agree.
pub(crate) fn mend(words: &mut [String], name: &str) -> bool {
    let singular = tokenise(name);
    let plural = tokenise(&inflect::plural(name));
    let length = singular.len();
    if length == 0 || plural.len() != length {
        return true;
    }
    let mut agrees = true;
    for start in 1..(words.len() + 1).saturating_sub(length) {
        let (before, rest) = words.split_at_mut(start);
        let (said, after) = rest.split_at_mut(length);
        if *said != singular && *said != plural {
            continue;
        }
        let phrase = before.iter().rev().take(MOST_ADJECTIVES + 1).take_while(|word| !is_break(word));
        let determiner = phrase.map(String::as_str).find(|word| ONE.contains(word) || SEVERAL.contains(word));
        // In "two otter pups", "a dozen otters" and "a man feeds otters", the determiner is not the name's own.
        let is_head = after.first().is_none_or(|word| is_break(word));
        let is_counted =
            before.last().is_some_and(|word| ["couple", "dozen"].contains(&&**word) || word.ends_with('s'));
        match determiner {
            Some(word) if ONE.contains(&word) && !is_counted => {
                said.clone_from_slice(&singular);
                agrees &= !(is_head && has_no_singular(name));
            }
            Some(word) if SEVERAL.contains(&word) && is_head => said.clone_from_slice(&plural),
            _ => {}
        }
        let is_collective = matches!(&*before, [.., noun, of] if of == "of" && COLLECTIVES.contains(&noun.as_str()));
        agrees &= !(is_collective && is_head && *said != plural);
        if let Some(article) = before.last_mut().filter(|word| matches!(word.as_str(), "a" | "an")) {
            *article = inflect::article(&said[0]).to_owned();
        }
    }
    agrees
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_follows_its_determiner_and_leaves_other_phrases_alone() {
        for (name, written, mended) in [
            ("ibex", "a ibexes on a rock", "an ibex on a rock"),
            ("sea lion", "a small wet sea lions", "a small wet sea lion"),
            ("ibex", "two brown ibex standing on a rock", "two brown ibexes standing on a rock"),
            ("ibex", "a few ibex", "a few ibexes"),
            ("ibex", "two ibex horns", "two ibex horns"),
            ("ibex", "a herd of ibexes", "a herd of ibexes"),
            ("ibex", "a dozen ibexes", "a dozen ibexes"),
            ("ibex", "a man feeding ibexes", "a man feeding ibexes"),
            ("ibex", "a man feeds ibexes", "a man feeds ibexes"),
            ("ibex", "ibexes", "ibexes"),
        ] {
            let mut words = tokenise(written);
            assert!(mend(&mut words, name));
            assert_eq!(words.join(" "), mended);
        }
    }

    #[test]
    fn a_collective_calls_for_a_plural() {
        let agrees = |written| mend(&mut tokenise(written), "quince");
        assert!(!agrees("a bunch of quince on a table"));
        assert!(["a bunch of quinces", "a group of quince trees", "a slice of quince"].into_iter().all(agrees));
    }

    #[test]
    fn a_name_without_a_singular_cannot_follow_an_article() {
        let agrees = |written| mend(&mut tokenise(written), "tongs");
        assert!(!agrees("a steel tongs on a table"));
        assert!(["a pair of tongs", "a cook holding tongs", "a tongs rack"].into_iter().all(agrees));
    }
}
