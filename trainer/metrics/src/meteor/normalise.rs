//! METEOR's `-norm`, which splits coco-caption's tokens a second time.

use regex::Regex;

/// METEOR counts only Latin and Cyrillic letters as such.
const LETTERS: &str = "A-Za-zÀ-ÖØ-öø-žЀ-ԧ";

pub(super) struct Normaliser<'a> {
    rewrites: Vec<(Regex, &'static str)>,
    /// Each abbreviation, and whether it is one only before a number.
    prefixes: Vec<(&'a str, bool)>,
}

impl<'a> Normaliser<'a> {
    pub(super) fn new(prefixes: &'a str) -> Self {
        let rewrites = [
            (format!("([^0-9{LETTERS} .'`,‘’-])"), " $1 "),
            (r"(\.{2,})".to_owned(), " $1 "),
            ("([^0-9]),([^0-9])".to_owned(), "$1 , $2"),
            ("([0-9]),([^0-9])".to_owned(), "$1 , $2"),
            ("([^0-9]),([0-9])".to_owned(), "$1 , $2"),
            ("[`‘’]".to_owned(), "'"),
            ("--".to_owned(), "-"),
            (format!("([0-9{LETTERS}.])-([0-9{LETTERS}])"), "$1 $2"),
            (format!("([^{LETTERS}])'([^{LETTERS}])"), "$1 ' $2"),
            (format!("([^0-9{LETTERS}])'([{LETTERS}])"), "$1 ' $2"),
            (format!("([{LETTERS}])'([^{LETTERS}])"), "$1 ' $2"),
            (format!("([{LETTERS}])'([{LETTERS}])"), "$1 '$2"),
            ("([0-9])'(s)".to_owned(), "$1 '$2"),
        ];
        let compile = |(pattern, with): (String, _)| (Regex::new(&pattern).expect("the patterns are constant"), with);
        let prefix = |line: &'a str| Some((line.split_whitespace().next()?, line.contains("#NUMERIC_ONLY#")));
        let prefixes = prefixes.lines().filter(|line| !line.starts_with('#')).filter_map(prefix).collect();
        Self { rewrites: rewrites.into_iter().map(compile).collect(), prefixes }
    }

    pub(super) fn words(&self, tokens: &[String]) -> Vec<String> {
        if tokens.iter().flat_map(|token| token.bytes()).all(|byte| byte.is_ascii_alphanumeric()) {
            return tokens.to_vec();
        }
        let rewrite = |text: String, (pattern, with): &(Regex, &str)| pattern.replace_all(&text, *with).into_owned();
        let text = self.rewrites.iter().fold(format!(" {} ", tokens.join(" ")), rewrite);
        let mut pieces = text.split_whitespace();
        let mut words = Vec::new();
        while let Some(piece) = pieces.next() {
            let next_is = |kind: fn(char) -> bool| pieces.clone().next().is_some_and(|next| next.starts_with(kind));
            let keeps_stop = |stem: &str| {
                let listed = self.prefixes.iter().find(|(prefix, _)| *prefix == stem);
                listed.is_some_and(|(_, numeric)| !numeric || next_is(|c| c.is_ascii_digit()))
                    || next_is(|c| c.is_ascii_lowercase())
            };
            match piece.strip_suffix('.').filter(|stem| !stem.is_empty() && !stem.ends_with('.')) {
                Some(stem) if stem.contains('.') && stem.contains(char::is_alphabetic) => {
                    words.push(stem.replace('.', ""));
                }
                Some(stem) if !keeps_stop(stem) => words.extend([stem.to_owned(), ".".to_owned()]),
                _ => words.push(piece.to_owned()),
            }
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_split_as_meteor_splits_them() {
        let tokens =
            Vec::from_iter("a dog 's t-shirt is n't u.s. st. or v. 1,000 x-y-z b/c 9.".split(' ').map(Into::into));
        let words = Normaliser::new("# a comment\nv\n").words(&tokens).join(" ");
        assert_eq!(words, "a dog ' s t shirt is n 't us st. or v. 1,000 x y-z b / c 9 .");
    }
}
