//! Finds the longest token at each place.

use super::rules::{self, Kind, RULES};

/// Written as one word and counted as two, the second starting here.
const FUSED: [(&str, usize); 6] = [("cannot", 3), ("gonna", 3), ("wanna", 3), ("gotta", 3), ("lemme", 3), ("gimme", 3)];

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    pub(super) kind: Kind,
}

pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut offsets: Vec<usize> = text.char_indices().map(|(offset, _)| offset).collect();
    offsets.push(text.len());
    let mut shapes: Vec<u8> = text.chars().map(rules::shape).collect();
    let length = shapes.len();
    // coco-caption joins the captions into one text, so whether "the letter S." ends in an initial
    // depends on how the next one starts. Here the next starts as this one does.
    shapes.extend(if text.trim_start().starts_with(char::is_uppercase) { b" A " } else { b" a " });

    let mut tokens = Vec::new();
    let mut at = 0;
    while at < length {
        if matches!(shapes[at], b' ' | rules::UNKNOWN) {
            at += 1;
            continue;
        }
        let (width, kind) = longest(&shapes[at..]);
        let end = length.min(at + width);
        let text = &text[offsets[at]..offsets[end]];
        match FUSED.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
            Some(&(_, cut)) => tokens.extend([&text[..cut], &text[cut..]].map(|text| Token { text, kind })),
            None => tokens.push(Token { text, kind }),
        }
        at = end;
    }
    tokens
}

/// The width and kind of the token that `shapes` start with. What a rule looks ahead at counts
/// towards its length, and the first rule wins a tie.
fn longest(shapes: &[u8]) -> (usize, Kind) {
    let letters = shapes.iter().take_while(|shape| shape.is_ascii_alphabetic()).count();
    // Nearly every token is a plain word or one mark, which few rules or none could make longer.
    let (rules, plain) = match shapes[letters..] {
        [b' ', ..] | [b',', b' ', ..] => return (letters.max(1), Kind::Word),
        [b'.', b' ', ..] => (&RULES[..if letters > 0 { rules::FULL_STOPS } else { 0 }], letters.max(1)),
        _ => (&RULES[..], 1),
    };
    let shapes = &shapes[..shapes.len().min(rules::LONGEST_TOKEN)];
    let mut reach = 0;
    let mut best = (plain, Kind::Word);
    for (pattern, kind) in rules {
        if let Some(whole) = pattern.find(shapes).filter(|whole| whole.end() > reach) {
            let token = (pattern.captures_len() > 1).then(|| pattern.captures(shapes)?.get(1)).flatten();
            (reach, best) = (whole.end(), (token.unwrap_or(whole).end(), *kind));
        }
    }
    best
}
