//! What holds for any text.

use mcnoc_properties::*;

use crate::{Annotated, Parser, inflect, tokenise};

const PIECES: [&str; 32] = [
    " ", " ", " ", "a", "Dog", "the ", "cats ", " on ", " is ", " of ", " and ", " not ", "'s", "n't", "'", "’", "\"",
    ".", "...", ",", "-", "(", ")", "1", "/2", "$", "&amp;", "U.S", "\n", "\u{ad}", "é", "<b>",
];

#[test]
fn tokens_are_in_lower_case_and_have_no_space() {
    check(soup(&PIECES), |text| {
        for token in tokenise(&text) {
            assert!(!token.is_empty() && !token.contains([' ', '\n', '\t']), "{token:?}");
            assert!(!token.contains(|c: char| c.is_ascii_uppercase()), "{token:?}");
        }
    });
}

#[test]
fn plain_words_are_their_own_tokens() {
    check(collection::vec("[b-f]{1,8}", 0..12), |words| assert_eq!(tokenise(&words.join("  ").to_uppercase()), words));
}

#[test]
fn a_plural_changes_only_the_last_word_and_an_article_is_a_or_an() {
    check(("[a-z]{3,6}", "[a-zé]{1,8}", soup(&PIECES)), |(first, last, anything)| {
        assert_eq!(inflect::plural(&format!("{first} {last}")), format!("{first} {}", inflect::plural(&last)));
        assert!(["a", "an"].contains(&inflect::article(&inflect::plural(&anything))));
    });
}

#[test]
fn any_text_gives_triplets_with_three_names() {
    let parser = Parser::english();
    check(soup(&PIECES), |text| {
        for triplet in parser.triplets(&text) {
            assert!(triplet.names().iter().all(|name| !name.is_empty()), "{triplet:?}");
        }
    });
}

#[test]
fn damaged_conllu_is_refused_or_gives_a_tree_that_can_be_written_and_read_again() {
    let parser = Parser::english();
    check(damaged(parser.trees("the old dog and a cat sleep on top of a bed")[0].to_conllu().into()), |bytes| {
        let read = |text: &str| Annotated::parse(&Vec::from_iter(text.lines()));
        if let Ok(sentence) = read(&String::from_utf8_lossy(&bytes)) {
            let tree = parser.complete(sentence);
            parser.read(&tree);
            read(&tree.to_conllu()).unwrap();
        }
    });
}
