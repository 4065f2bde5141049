//! The built-in parser, on one sentence for each construction.

use std::sync::LazyLock;

use mcnoc_language::{Annotated, LoadError, Parser, Triplet};

static PARSER: LazyLock<Parser> = LazyLock::new(Parser::english);

fn listed(triplets: Vec<Triplet>) -> String {
    let mut names = Vec::from_iter(triplets.iter().map(|triplet| triplet.names().join(", ")));
    names.sort();
    names.join("; ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let parsed = cases.iter().map(|(text, expected)| (text, listed(PARSER.triplets(text)), expected));
    let wrong: Vec<_> = parsed.filter(|(_, found, expected)| found != *expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn verbs_take_their_particles_and_prepositions() {
    check(&[
        ("Zebras eat grass.", "zebra, eat, grass"),
        ("The man turned off the lamp.", "man, turn off, lamp"),
        ("A man was sleeping under a tree.", "man, sleep under, tree"),
        ("the chair is in front of the desk", "chair, in front of, desk"),
        ("There was a microwave on top of the refrigerator.", "microwave, on top of, refrigerator"),
        ("The chair was next to the window.", "chair, next to, window"),
    ]);
}

#[test]
fn passives_participles_and_relative_clauses_find_their_subjects() {
    check(&[
        ("The pizza was eaten by the children.", "child, eat, pizza"),
        ("I saw a dog sitting on the couch.", "dog, sit on, couch"),
        ("A man who was wearing a hat picked up the suitcase.", "man, pick up, suitcase; man, wear, hat"),
        ("The chair the cat slept on was next to the window.", "cat, sleep on, chair; chair, next to, window"),
    ]);
}

#[test]
fn noun_phrases_are_joined_owned_counted_and_compounded() {
    check(&[
        ("A man and a woman were sitting on a bench.", "man, sit on, bench; woman, sit on, bench"),
        ("The boy was holding a tennis racket and a ball.", "boy, hold, ball; boy, hold, tennis racket"),
        ("the horse's saddle", "horse, have, saddle"),
        ("the leg of a chair", "chair, have, leg"),
        ("A herd of zebras was grazing on the grass.", "zebra, graze on, grass"),
        ("The knives were in the drawer.", "knife, in, drawer"),
    ]);
}

#[test]
fn prose_implies_an_owner_by_a_pronoun_that_agrees_with_the_subject() {
    check(&[
        ("The cat licked its paws.", "cat, have, paw; cat, lick, paw"),
        ("The cat licked their hands.", "cat, lick, hand"),
        ("The cat licked her hand.", "cat, lick, hand"),
        ("She has painted the wings of birds.", "bird, have, wing"),
    ]);
}

#[test]
fn fragments_need_no_verb_article_or_letter_case() {
    check(&[
        ("white cup on wooden shelf", "cup, on, shelf"),
        ("girl eating a hot dog", "girl, eat, hot dog"),
        ("A BOY RIDING A CAMEL", "boy, ride, camel"),
        ("a cat on a bed. A dog under a table.", "cat, on, bed; dog, under, table"),
    ]);
}

#[test]
fn a_negated_clause_gives_nothing_and_spares_its_neighbours() {
    check(&[
        ("the cat is not on the bed", ""),
        ("There is no cat on the table.", ""),
        ("The bird never landed on the roof.", ""),
        ("Neither the cat nor the dog is in the house.", ""),
        ("The dog doesn't sleep on the sofa, but the cat sleeps in the basket.", "cat, sleep in, basket"),
    ]);
}

#[test]
fn next_to_stays_whole_and_clothes_do_nothing() {
    check(&[
        ("a trailer is parked next to a barn", "trailer, park next to, barn"),
        ("a boy with no helmet riding a bike", "boy, ride, bike"),
        ("a woman without gloves holding a shovel", "woman, hold, shovel"),
        ("a tree with no leaves growing on the branches", ""),
    ]);
    let tree = "Man/NN/0/root in/IN/3/case shorts/NNS/1/nmod VERB/VBG/3/acl legs/NNS/4/obj and/CC/7/cc I/PRP/5/conj";
    assert!(of_tree(&tree.replace("VERB", "washing")).contains("man, wash, leg"));
    assert!(!of_tree(&tree.replace("VERB", "covering")).contains("man, cover"));
}

#[test]
fn a_word_that_a_treebank_parts_at_its_hyphen_is_one_name() {
    let lines = "# text = People wore T-shirts\n1 People people _ NNS _ 2 nsubj\n2 wore wear _ VBD _ 0 root\n\
        3 T t _ NN _ 5 compound\n4 - - _ HYPH _ 3 punct\n5 shirts shirt _ NNS _ 2 obj";
    let lines = lines.lines().map(|line| if line.starts_with('#') { line.to_owned() } else { line.replace(' ', "\t") });
    let tree = PARSER.complete(Annotated::parse(&Vec::from_iter(lines)).unwrap());
    assert_eq!(tree.text(), "People wore T-shirts");
    assert_eq!(PARSER.read(&tree)[0].subject.name, "person");
    assert_eq!(PARSER.read(&tree)[0].object.phrase, "T-shirts");
}

#[test]
fn corenlps_seven_columns_are_read() {
    let lines = ["1\tOwls\towl\tNNS\tO\t2\tnsubj", "2\thunt\thunt\tVBP\tO\t0\tROOT", "3\tmice\tmouse\tNNS\tO\t2\tobj"];
    assert_eq!(listed(PARSER.read(&PARSER.complete(Annotated::parse(&lines).unwrap()))), "owl, hunt, mouse");
}

/// Each word is `form/tag/head/relation`.
fn of_tree(words: &str) -> String {
    let line = |(id, word): (usize, &str)| {
        let [form, tag, head, relation] = word.split('/').collect::<Vec<_>>()[..] else { panic!("{word}") };
        format!("{id}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_")
    };
    listed(
        PARSER
            .read(&PARSER.complete(Annotated::parse(&Vec::from_iter((1..).zip(words.split(' ')).map(line))).unwrap())),
    )
}

#[test]
fn a_purpose_a_figure_of_speech_and_a_denied_conjunct_give_nothing_and_a_name_stays_whole() {
    let said = "I/PRP/2/nsubj saw/VBD/0/root ";
    for (tree, expected) in [
        ("time/NN/2/obj to/TO/5/mark feed/VB/3/acl cats/NNS/5/obj", ""),
        ("men/NNS/2/obj here/RB/5/advmod feeding/VBG/3/acl cats/NNS/5/obj", "man, feed, cat"),
        ("a/DT/4/det lemon/NN/2/obj of/IN/7/case a/DT/7/det car/NN/4/nmod", ""),
        ("the/DT/4/det door/NN/2/obj of/IN/7/case a/DT/7/det car/NN/4/nmod", "car, have, door"),
        ("cream/NN/2/obj not/RB/5/advmod milk/NN/3/conj on/IN/7/case cakes/NNS/3/nmod", "cream, on, cake"),
        ("trams/NNS/2/obj in/IN/5/case San/NNP/3/nmod Remo/NNP/5/flat", "tram, in, san remo"),
        ("pets/NNS/2/obj excluding/VBG/5/case cats/NNS/3/nmod", ""),
    ] {
        assert_eq!(of_tree(&format!("{said}{tree}")), expected, "{tree}");
    }
}

#[test]
fn universal_and_stanford_trees_give_the_same_triplets() {
    let universal = "Cakes/NOUN/3/nsubj:pass were/AUX/3/aux:pass eaten/VERB/0/root by/ADP/5/case men/NOUN/3/obl \
        in/ADP/7/case front/NOUN/5/nmod of/ADP/9/case buses/NOUN/7/nmod";
    let stanford = "Cakes/NNS/3/nsubjpass were/VBD/3/auxpass eaten/VBN/0/root by/IN/3/prep men/NNS/4/pobj \
        in/IN/5/prep front/NN/6/pobj of/IN/7/prep buses/NNS/8/pobj";
    assert_eq!([universal, stanford].map(of_tree), ["man, eat, cake; man, in front of, bus"; 2]);
}

#[test]
fn no_text_and_no_tree_makes_it_panic() {
    let words =
        ["the", "cat", "'s", "of", "on", "top", "and", "not", "which", "sat", "herd", "İ", "é", ".", "No", "by"];
    let relations =
        ["nsubj", "obj", "conj", "nmod", "case", "acl:relcl", "prep", "pobj", "obl", "advmod", "compound", "attr"];
    let mut state = 1u64;
    let mut draw = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    let mut found = 0;
    for length in (0..3000).map(|round| if round == 0 { 900 } else { round % 12 }) {
        let forms = Vec::from_iter((0..length).map(|_| words[draw(words.len())]));
        found += PARSER.triplets(&forms.join(" ")).len();
        let line = |(id, form)| {
            format!("{id}\t{form}\t_\t_\t_\t_\t{}\t{}", draw(length + 1), relations[draw(relations.len())])
        };
        if let Ok(sentence) = Annotated::parse(&Vec::from_iter((1..).zip(&forms).map(line))) {
            found += PARSER.read(&PARSER.complete(sentence)).len();
        }
    }
    assert!(found > 0);
}

#[test]
fn the_weights_are_small_and_a_damaged_or_newer_file_is_refused() {
    assert!(Parser::ENGLISH.len() <= 10_000_000);
    assert!(matches!(Parser::from_bytes(&Parser::ENGLISH[..Parser::ENGLISH.len() - 2]), Err(LoadError::Damaged(_))));
    let newer = zstd::encode_all(&b"mcnoc-parser 99\n"[..], 1).unwrap();
    assert!(matches!(Parser::from_bytes(&newer), Err(LoadError::Newer(99))));
}
