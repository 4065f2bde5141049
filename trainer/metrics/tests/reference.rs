//! Scores of a few captions, against what pycocoevalcap 1.2 gives for them.

use mcnoc_language::WordForms;
use mcnoc_metrics::{Item, Metric, Objects, Row, Scorer, Scores, mention_counts};
use mcnoc_schemas::ClassTable;

fn score(scorer: &Scorer, items: &[Item]) -> Scores {
    scorer.measure(items).unwrap().scores()
}

fn overall(items: &[Item]) -> Row {
    score(&Scorer::default(), items).overall
}

fn items() -> Vec<Item> {
    let item = |(prediction, references): (&str, &[&str])| Item::new(prediction, references.iter().copied());
    [
        (
            "a zebra stands in a green field",
            &[
                "A zebra standing in a field of green grass.",
                "One zebra stands in the sun.",
                "a striped animal in a green field",
            ][..],
        ),
        ("a red bus on on the street", &["A red bus drives down the street.", "Two buses on a city street!"][..]),
        ("the man's dog", &["A man and his dog walk along the beach.", "The man's dog runs.", "a dog on the sand"][..]),
        (
            "a zebra sits on a sofa in a living room with a lamp",
            &["A cat sits on a couch.", "A grey cat in a living room"][..],
        ),
        ("a plate of food", &["A pizza, with cheese, on a plate.", "a plate of pizza"][..]),
    ]
    .map(item)
    .to_vec()
}

#[test]
fn caption_metrics_equal_the_reference() {
    assert_eq!(Vec::from_iter(overall(&items()).into_values()), [77.1429, 69.8979, 58.0314, 41.378, 71.5719, 250.0]);
}

#[test]
fn awkward_captions_score_as_in_the_reference() {
    let items = [
        Item::new("", ["A cat on a mat.", "a grey cat"]),
        Item::new("a dog\r\nruns ||| fast", ["A dog runs\nfast.", "the dog ||| runs"]),
        Item::new("a man’s “big” café", ["A man's \"big\" café.", "a big cafe"]),
        Item::new("2 1/2 pies on a plate", ["2 1/2 pies on a tray", "pies"]),
    ];
    assert_eq!(Vec::from_iter(overall(&items).into_values()), [84.5126, 77.7818, 71.1984, 61.5521, 66.7988, 323.6123]);
    assert!(Scorer::default().measure(&items).unwrap().by_image()[0].values().all(|&score| score == 0.0));
}

#[test]
fn an_outside_corpus_gives_one_image_the_score_that_it_has_among_the_others() {
    let all = items();
    let corpus = items().into_iter().map(|item| item.references).collect();
    let among = Scorer::default().measure(&all).unwrap().by_image()[0][&Metric::Cider];
    let alone = score(&Scorer { cider_corpus: Some(corpus), ..Scorer::default() }, &all[..1]).overall[&Metric::Cider];
    assert!(among > 100.0 && alone == among, "{alone} and {among}");
    assert_eq!(overall(&all[..1])[&Metric::Cider], 0.0);
}

#[test]
fn held_out_f1_counts_images_and_each_protocol_scores_its_own_groups() {
    let held_out = [("zebra", ["zebra", "zebras"]), ("couch", ["couch", "sofa"]), ("pizza", ["pizza", "pizzas"])];
    let held_out = held_out.map(|(name, forms)| (name.to_owned(), WordForms::new(forms))).to_vec();
    let scores = score(&Scorer { held_out, ..Scorer::default() }, &items());
    let summary = ["zebra", "couch", "pizza"].map(|name| &scores.held_out_f1.as_ref().unwrap().objects[name]);
    assert_eq!(summary.map(|score| (score.precision, score.recall)), [(50.0, 100.0), (100.0, 100.0), (0.0, 0.0)]);
    assert_eq!(scores.held_out_f1.as_ref().unwrap().mean, 55.5556);

    let novel = [0, 3, 4].map(|index| items()[index].clone());
    assert_eq!((scores.novel_images, scores.novel), (3, Some(overall(&novel))));
    let apart: f64 = novel.chunks(1).map(|one| overall(one)[&Metric::Bleu2]).sum();
    assert!((scores.novel_by_object.unwrap()[&Metric::Bleu2] - apart / 3.0).abs() < 1e-3);
}

#[test]
fn each_domain_is_scored_by_itself() {
    let mut items = items();
    for (index, item) in items.iter_mut().enumerate() {
        item.domain = Some(if index < 3 { "in-domain" } else { "out-domain" }.to_owned());
    }
    let scores = score(&Scorer { by_domain: true, ..Scorer::default() }, &items);
    let expected = [Some(overall(&items[..3])), None, Some(overall(&items[3..]))];
    assert_eq!([scores.in_domain, scores.near_domain, scores.out_domain], expected);
}

#[test]
fn objects_hallucinations_and_faults_are_counted() {
    let classes = ClassTable::coco().unwrap();
    let training_mentions = Some(mention_counts(&classes, &["A man and two dogs.".into(), "a cat in a chair".into()]));
    let items = [
        Item::new("a zebra and a dog and a dog", ["Two zebras.", "a zebra near a bus"]),
        Item { objects: vec!["chair".into()], ..Item::new("a person in a chair on a", ["A man on a sofa."]) },
        Item::new("a cat and another cat", ["two kittens"]),
        Item::new("a man with his hat on", ["a man"]),
    ];
    let scores = score(&Scorer { objects: Some(Objects { classes, training_mentions }), ..Scorer::default() }, &items);
    let objects = scores.objects.unwrap();
    // Named: zebra, dog, person, chair, cat, man. True: zebra, bus, man, couch, cat, man.
    assert_eq!((objects.overall.precision, objects.overall.recall), (50.0, 50.0));
    // No training caption has zebra, bus, couch or "person".
    assert_eq!(objects.out_domain.map(|score| (score.precision, score.recall)), Some((50.0, 33.3333)));
    // Of eight mentions, the two dogs are not there. The chair has a box, and a man is a person.
    assert_eq!(Vec::from_iter(scores.faults.into_values()), [25.0; 4]);
}
