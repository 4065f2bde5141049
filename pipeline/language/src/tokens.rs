//! Splits text as the Penn Treebank does, which is how captions are trained on and scored.

use std::sync::LazyLock;

use regex::Regex;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi)
          (?:\p{L}\.){2,}                                  # u.s.
        | \b(?:mr|mrs|ms|dr|st|jr|mt|etc|vs|inc|ave)\.
        | \d+(?:[.,:]\d+)+(?:-[\p{L}\p{M}\d]+)*            # 1,000 and 10:30
        | [\p{L}\p{M}\d]+(?:[-/_'][\p{L}\p{M}\d]+|\.\p{L}+)*
        | 's\b | \.{2,} | -{2,} | [?!]{2,} | \S";
    Regex::new(pattern).expect("the pattern is constant")
});

const CLITICS: [&str; 7] = ["n't", "'s", "'re", "'ve", "'ll", "'d", "'m"];
const DROPPED: [&str; 13] = ["'", "\"", "`", ".", "?", "!", ",", ":", "-", ";", "–", "—", "…"];

/// Words and punctuation marks, in their own letter case.
pub(crate) fn split(text: &str) -> Vec<String> {
    let text = text.replace(['’', '‘'], "'").replace(['“', '”'], "\"");
    let mut tokens = Vec::new();
    for token in TOKEN.find_iter(&text).map(|found| found.as_str()) {
        let ends_with = |ending: &&str| {
            let start = token.len().checked_sub(ending.len()).filter(|&start| start > 0)?;
            token.get(start..)?.eq_ignore_ascii_case(ending).then_some(start)
        };
        let cut = if token.eq_ignore_ascii_case("cannot") { Some(3) } else { CLITICS.iter().find_map(ends_with) };
        match cut {
            Some(cut) => tokens.extend([token[..cut].to_owned(), token[cut..].to_owned()]),
            None => tokens.push(token.to_owned()),
        }
    }
    tokens
}

/// A caption's tokens: in lower case, and without the punctuation that scorers ignore.
pub fn tokenise(text: &str) -> Vec<String> {
    let kept =
        |token: &String| !DROPPED.contains(&token.as_str()) && !token.starts_with("..") && !token.starts_with("--");
    let spelled = |token: String| match token.as_str() {
        "(" => "-lrb-".to_owned(),
        ")" => "-rrb-".to_owned(),
        "[" => "-lsb-".to_owned(),
        "]" => "-rsb-".to_owned(),
        _ => token.to_lowercase(),
    };
    split(text).into_iter().filter(kept).map(spelled).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_follow_the_treebank() {
        for (text, expected) in [
            ("The dog ISN'T a man’s best friend!", "the dog is n't a man 's best friend"),
            ("a black-and-white \"U.S.\" sign -- at 10:30...", "a black-and-white u.s. sign at 10:30"),
            ("Two cafés (open)\nand/or the dogs' bowls", "two cafés -lrb- open -rrb- and/or the dogs bowls"),
            ("he cannot see St. Mary", "he can not see st. mary"),
            (" . ", ""),
        ] {
            assert_eq!(tokenise(text).join(" "), expected);
        }
    }
}
