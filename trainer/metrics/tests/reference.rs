//! Scores of a few captions, against what pycocoevalcap 1.2 gives for them.

use mcnoc_language::WordForms;
use mcnoc_metrics::{CaptionScores, Item, Scores};

fn items() -> Vec<Item> {
    let item = |(prediction, references): (&str, &[&str])| Item {
        prediction: prediction.into(),
        references: references.iter().map(|&text| text.into()).collect(),
    };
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
    let expected = CaptionScores {
        bleu_1: 77.1429,
        bleu_2: 69.8979,
        bleu_3: 58.0314,
        bleu_4: 41.378,
        rouge_l: 71.5719,
        cider: 250.0,
    };
    assert_eq!(Scores::new(&items(), &[]).overall, expected);
}

#[test]
fn held_out_f1_counts_images_and_novel_images_are_scored_apart() {
    let held_out = [("zebra", ["zebra", "zebras"]), ("couch", ["couch", "sofa"]), ("pizza", ["pizza", "pizzas"])];
    let scores = Scores::new(&items(), &held_out.map(|(name, forms)| (name.to_owned(), WordForms::new(forms))));
    let summary = ["zebra", "couch", "pizza"]
        .map(|name| &scores.held_out_f1.objects[name])
        .map(|score| (score.precision, score.recall));
    assert_eq!(summary, [(50.0, 100.0), (100.0, 100.0), (0.0, 0.0)]);
    assert!((scores.held_out_f1.mean - 500.0 / 9.0).abs() < 1e-9);

    let novel = [0, 3, 4].map(|index| items()[index].clone());
    assert_eq!((scores.novel_images, scores.novel), (3, Some(Scores::new(&novel, &[]).overall)));
}

#[test]
fn an_empty_caption_scores_zero() {
    let silent: Vec<Item> = items().into_iter().map(|item| Item { prediction: String::new(), ..item }).collect();
    let scores = Scores::new(&silent, &[]).overall;
    assert_eq!([scores.bleu_1, scores.bleu_4, scores.rouge_l, scores.cider], [0.0; 4]);
}
