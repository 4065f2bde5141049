//! Each expected line is what coco-caption gives for the sentence.

use super::*;

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(tokenise(text).join(" "), *expected);
    }
}

#[test]
fn clitics_and_fused_words_are_split() {
    check(&[
        ("The dog ISN'T a man’s best friend!", "the dog is n't a man 's best friend"),
        ("he cannot see, and they're gonna leave", "he can not see and they 're gon na leave"),
        ("it shouldn't've fallen on the dogs' bowls", "it should n't 've fallen on the dogs bowls"),
        ("a t-shirt's sleeve from the 1950's", "a t-shirt 's sleeve from the 1950 's"),
    ]);
}

#[test]
fn some_apostrophes_stay_in_their_words() {
    check(&[
        ("hors d'oeuvres at six o'clock, ma'am", "hors d'oeuvres at six o'clock ma'am"),
        ("a '57 car plays rock'n'roll of the '80s", "a '57 car plays rock 'n' roll of the '80s"),
        ("two kite'flyers shout 'hello' at y'all", "two kite flyers shout hello at y' all"),
    ]);
}

#[test]
fn full_stops_stay_only_in_abbreviations() {
    check(&[
        ("a \"U.S.\" flag on Elm St. near Mt. Hood, etc.", "a u.s. flag on elm st. near mt. hood etc."),
        ("They wash. A van from Wash. waits.", "they wash a van from wash. waits"),
        ("tram no. 7 has no. driver", "tram no. 7 has no driver"),
        ("John F. Smith paints a B. The sign.is wet", "john f. smith paints a b the sign.is wet"),
        ("A kite shaped like a V.", "a kite shaped like a v"),
        ("a kite above a.", "a kite above a."),
        ("a goat., a hen", "a goat. a hen"),
    ]);
}

#[test]
fn numbers_keep_their_marks() {
    check(&[
        ("1,000 hens at 10:30pm cost $5.50 or £4", "1,000 hens at 10:30 pm cost $ 5.50 or # 4"),
        ("2 1/2 pies and ½ a tart for 9¢", "2\u{a0}1/2 pies and 1/2 a tart for 9 cents"),
        ("a 1\n1/2 inch nail", "a 1\u{a0}1/2 inch nail"),
        ("hens,3 ducks at -5 degrees", "hens ,3 ducks at -5 degrees"),
    ]);
}

#[test]
fn joined_words_are_one_token() {
    check(&[
        ("a black-and-white cat and/or dog w/ a bell", "a black-and-white cat and/or dog w / a bell"),
        ("a red,two-door car -- an A&W van, a b&w cab", "a red,two-door car an a&w van a b & w cab"),
        ("see www.goats.org or write to me@goats.org #goats", "see www.goats.org or write to me@goats.org #goats"),
    ]);
}

#[test]
fn brackets_are_named_and_other_marks_dropped_or_kept() {
    check(&[
        ("Two cafés (open)\r\n[late] {now}...", "two cafés -lrb- open -rrb- -lsb- late -rsb- -lcb- now -rcb-"),
        ("a “big” ‘red’ hen — wow!! ||| 50% &amp; more", "a big red hen wow !! | | | 50 % & more"),
        ("a happy 😀 hen :) at 30°", "a happy hen :-rrb- at 30 °"),
        ("a sign says बिल्ली", "a sign says बिल्ली"),
        (" . ", ""),
    ]);
}

#[test]
fn the_parser_gets_every_mark_as_written() {
    assert_eq!(split("“Ann’s (old) hen.”"), ["\"", "Ann", "'s", "(", "old", ")", "hen", ".", "\""]);
}

#[test]
fn an_accent_may_be_stored_apart_from_its_letter() {
    assert_eq!(super::tokenise("A cafe\u{301}."), ["a", "café"]);
}
