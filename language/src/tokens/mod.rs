//! Splits text as the Penn Treebank does, which is how captions are trained on and scored.
//!
//! The target is the output of coco-caption, which runs Stanford's tokeniser 3.4.1.

mod lexer;
mod rules;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use lexer::Token;
use rules::Kind;

/// What coco-caption leaves out. It means to leave out brackets too, but looks for their names in capitals.
const DROPPED: [&str; 7] = [".", "?", "!", ",", ":", "-", ";"];

/// Words and punctuation marks, in their own letter case and with straight quotes.
pub(crate) fn split(text: &str) -> Vec<String> {
    let straight = |token: Token| {
        if token.text.is_ascii() {
            return token.text.to_owned();
        }
        token.text.replace(['’', '‘'], "'").replace(['“', '”'], "\"").replace('\u{ad}', "")
    };
    lexer::tokens(&normalised(text)).into_iter().map(straight).filter(|word| !word.is_empty()).collect()
}

/// A caption's tokens: in lower case, and without the punctuation that scorers ignore.
/// The space inside a token such as "1 1/2" is a no-break space.
pub fn tokenise(text: &str) -> Vec<String> {
    let kept = |token: &Token| token.kind != Kind::Ignored && !DROPPED.contains(&token.text);
    lexer::tokens(&normalised(text)).into_iter().filter(kept).map(spell).filter(|word| !word.is_empty()).collect()
}

/// With plain spaces for line breaks and the like, which may lie inside "1 1/2", and with each accent joined to its
/// letter, which some systems store apart.
fn normalised(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    text.nfc().map(|c| if rules::shape(c) == b' ' { ' ' } else { c }).collect()
}

fn spell(Token { text, kind }: Token) -> String {
    let lower = text.to_lowercase();
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return lower;
    }
    let spelled = match &*lower {
        "[" => "-lsb-",
        "]" => "-rsb-",
        "{" => "-lcb-",
        "}" => "-rcb-",
        "&lt;" => "<",
        "&gt;" => ">",
        "£" => "#",
        "€" | "¤" => "$",
        "¢" => "cents",
        "¼" => "1/4",
        "½" => "1/2",
        "¾" => "3/4",
        "⅓" => "1/3",
        "⅔" => "2/3",
        other => other,
    };
    let spelled = spelled.replace('(', "-lrb-").replace(')', "-rrb-").replace("&amp;", "&");
    let spelled = spelled.replace(' ', "\u{a0}").replace('\u{ad}', "");
    if kind == Kind::Clitic { spelled.replace('’', "'").replace('‘', "`") } else { spelled }
}

#[cfg(test)]
mod tests;
