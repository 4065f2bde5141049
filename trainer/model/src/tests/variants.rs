//! The decoding methods, the phases of training, and the literal W.

use super::*;

type Trained = Autodiff<Cpu>;

#[test]
fn every_method_but_plain_names_the_novel_object() {
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    for (copy_share, methods) in [(0.0, &["plain", "constrained", "replace"][..]), (0.5, &["copy", "reconstruct"])] {
        let (model, _) = fit(&knowledge(&format!("model.copy_share={copy_share}")), 400);
        for (method, samples) in methods.iter().flat_map(|method| [(method, 0), (method, 16)]) {
            let settings =
                knowledge(&format!("model.copy_share={copy_share} decode.method={method} decode.samples={samples}"));
            let Captioned { caption, template, position, .. } = caption(&settings, &model, &unseen, 0.01).remove(0).0;
            let words = Vec::from_iter(caption.split(' '));
            assert_eq!(position, words.iter().position(|&word| word == "zebra"), "{method}: {caption}");
            match *method {
                "plain" => assert_eq!(caption, template),
                "replace" => assert_eq!(words.iter().zip(template.split(' ')).filter(|(a, b)| **a != *b).count(), 1),
                _ => assert_eq!(caption, "one big zebra grazes near two trees", "{method}"),
            }
        }
    }
}

#[test]
fn two_novel_objects_are_both_named_and_one_has_two_words() {
    let (trained, seal) =
        (knowledge("decode.method=constrained reason.most_objects=2"), vec![0.0, 0.6, 0.0, 0.0, 0.0, -0.8]);
    let (model, _) = fit(&trained, 200);
    let mut seen = example(9, &["dog", "bed", "zebra"], &[]);
    seen.image.features.values.splice(..NAMES.len(), seal.iter().copied().map(f16::from_f32));
    let taught = trained.with_object("sea lion", || seal).unwrap().with_object("zebra", Vec::new).unwrap();
    let captioned = caption(&taught, &model, &[seen], 0.3).remove(0).0;
    assert!(captioned.caption.contains("sea lion") && captioned.caption.contains("zebra"), "{captioned:?}");
    assert_eq!(captioned.others.len(), 1);
}

#[test]
fn self_critical_training_raises_the_reward() {
    let (knowledge, device) = (knowledge("train.critic_rate=0.01 train.critic_samples=8"), Default::default());
    let start = fit(&knowledge, 30).0.weights();
    let losses = trained::<Trained>(&knowledge, Phase::Critic, 150, Some(&start), &device).losses();
    let [first, last] =
        [&losses[..10], &losses[140..]].map(|own| own.iter().map(|loss| loss.reward.unwrap()).sum::<f32>());
    assert!(last > 1.2 * first, "from {first} to {last}");
}

#[test]
fn each_phase_leaves_the_other_modules_as_they_are() {
    let (knowledge, device) = (knowledge(""), Default::default());
    let start = fit(&knowledge, 3).0.weights();
    for (phase, own) in [(Phase::Template, "template."), (Phase::Reasoning, "reasoning.")] {
        for (name, array) in trained::<Trained>(&knowledge, phase, 3, Some(&start), &device).model().weights() {
            assert_eq!(array != start[&name], name.starts_with(own), "{phase:?}: {name}");
        }
    }
}

#[test]
fn the_literal_w_learns_seen_classes_and_cannot_tell_a_held_out_one() {
    let beliefs = |weights| {
        let knowledge = knowledge(&format!("model.class_weights={weights}"));
        let image = [example(9, &["cat", "zebra"], &[])];
        let before = caption(&knowledge, &fit(&knowledge, 200).0, &image, 1.0).remove(0).1.before;
        [before[0][0], before[1][5]]
    };
    let ([cat, zebra], [_, by_name]) = (beliefs("literal"), beliefs("names"));
    assert!(cat > 0.8 && zebra < by_name, "{cat} {zebra} {by_name}");
}

#[test]
fn a_regions_tag_is_the_name_that_the_detector_gives_it() {
    let (knowledge, image) = (knowledge("model.tags=true"), example(9, &["bed", "dog"], &[]).image);
    let tags = to_host(crate::nodes::Nodes::<Cpu>::new(&[&image], &knowledge, &Default::default()).tags.unwrap());
    let nearest = |tag: &[f32]| NAMES[(0..NAMES.len()).max_by(|&a, &b| tag[a].total_cmp(&tag[b])).unwrap()];
    assert_eq!(Vec::from_iter(tags.chunks(NAMES.len()).skip(1).map(nearest)), ["bed", "dog"]);
}

#[test]
fn a_class_that_people_saw_and_did_not_name_is_worth_less() {
    let knowledge = knowledge("");
    let worth = |name| knowledge.facts.survey.worth(knowledge.classes.find(name).unwrap(), 0.25);
    // Two images show a bed, and one caption names it. None shows a zebra.
    assert_eq!(["cat", "bed", "zebra"].map(worth), [1.0, 2.0 / 3.0, 1.0]);
}
