//! The decoding methods, the phases of training, and the literal W.

use super::*;

#[test]
fn every_method_but_plain_names_the_novel_object() {
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    for (copy_share, methods) in [(0.0, &["plain", "constrained", "replace"][..]), (0.5, &["copy", "reconstruct"])] {
        let (model, _) = Setup::new(&format!("model.copy_share={copy_share}")).fit(400);
        for (method, samples) in methods.iter().flat_map(|method| [(method, 0), (method, 16)]) {
            let settings =
                Setup::new(&format!("model.copy_share={copy_share} decode.method={method} decode.samples={samples}"));
            let Captioned { caption, template, position, .. } = settings.caption(&model, &unseen, 0.01).remove(0).0;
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
    let trained = Setup::new("decode.method=constrained reason.most_objects=2");
    let seal = vec![0.0, 0.6, 0.0, 0.0, 0.0, -0.8];
    let (model, _) = trained.fit(200);
    let mut seen = example(9, &["dog", "bed", "zebra"], &[]);
    seen.image.features.values.splice(..NAMES.len(), seal.iter().copied().map(f16::from_f32));
    let taught = trained.spec.with_object("sea lion", || seal).unwrap().with_object("zebra", Vec::new).unwrap();
    let captioned = trained.caption(&model.transferred(taught, 0).unwrap(), &[seen], 0.3).remove(0).0;
    assert!(captioned.caption.contains("sea lion") && captioned.caption.contains("zebra"), "{captioned:?}");
    assert_eq!(captioned.objects.len(), 2);
}

#[test]
fn self_critical_training_raises_the_reward() {
    let setup = Setup::new("train.critic_rate=0.01 train.critic_samples=8");
    let (start, _) = setup.fit(30);
    let (_, losses) = setup.train(&start, Phase::Critic, 150, &OpenDevice::CPU);
    let [first, last] =
        [&losses[..10], &losses[140..]].map(|stretch| stretch.iter().map(|loss| loss.reward.unwrap()).sum::<f32>());
    assert!(last > 1.2 * first, "from {first} to {last}");
}

#[test]
fn each_phase_leaves_the_other_modules_as_they_are() {
    let setup = Setup::new("");
    let (start, _) = setup.fit(3);
    for (phase, prefix) in [(Phase::Template, "template."), (Phase::Reasoning, "reasoning.")] {
        for (name, array) in setup.train(&start, phase, 3, &OpenDevice::CPU).0.weights {
            assert_eq!(array != start.weights[&name], name.starts_with(prefix), "{phase:?}: {name}");
        }
    }
}

#[test]
fn the_literal_w_learns_seen_classes_and_cannot_tell_a_held_out_one() {
    let beliefs = |weights| {
        let setup = Setup::new(&format!("model.class_weights={weights}"));
        let image = [example(9, &["cat", "zebra"], &[])];
        let before = setup.caption(&setup.fit(200).0, &image, 1.0).remove(0).1.before;
        [before[0][0], before[1][5]]
    };
    let [cat, zebra] = beliefs("literal");
    let [_, by_name] = beliefs("names");
    assert!(cat > 0.8 && zebra < by_name, "{cat} {zebra} {by_name}");
}

#[test]
fn a_regions_tag_is_the_name_that_the_detector_gives_it() {
    let setup = Setup::new("model.tags=true");
    let image = example(9, &["bed", "dog"], &[]).image;
    let tags =
        to_host(crate::nodes::Nodes::new(&[&image], &setup.spec).upload::<Cpu>(&Default::default()).tags.unwrap());
    let nearest = |tag: &[f32]| NAMES[(0..NAMES.len()).max_by(|&a, &b| tag[a].total_cmp(&tag[b])).unwrap()];
    assert_eq!(Vec::from_iter(tags.chunks(NAMES.len()).skip(1).map(nearest)), ["bed", "dog"]);
}

#[test]
fn a_class_that_people_saw_and_did_not_name_is_worth_less() {
    let setup = Setup::new("");
    let prior = |name| setup.spec.stats.mention_prior(setup.spec.classes().find(name).unwrap(), 0.25);
    // Two images show a bed, and one caption names it. None shows a zebra.
    assert_eq!(["cat", "bed", "zebra"].map(prior), [1.0, 2.0 / 3.0, 1.0]);
}

#[test]
fn calibration_gives_an_unseen_class_the_lead_that_the_detector_gives_it() {
    let mut setup = Setup::new("");
    let (model, _) = setup.fit(300);
    let image = [example(9, &["zebra"], &[])];
    let [horse, zebra] = ["horse", "zebra"].map(|name| setup.spec.classes().find(name).unwrap().0);
    let odds = |setup: &Setup, model: &Model| {
        let before = setup.caption(model, &image, 1.0).remove(0).1.before.remove(0);
        (before[zebra] / before[horse]).ln()
    };
    assert!((odds(&setup, &model) - 1.6).abs() > 0.05);
    setup.spec.architecture.is_calibrated = true;
    // The detector's logits are 4 × (1 − 0.5) and 4 × (0.6 − 0.5).
    assert!((odds(&setup, &model.transferred(setup.spec.clone(), 0).unwrap()) - 1.6).abs() < 0.01);
}

#[test]
fn a_name_bars_the_word_that_its_region_was_taken_for_unless_that_is_there_too() {
    let mut setup = Setup::new("decode.method=constrained");
    setup.spec.stats.captions = 1000;
    let (model, _) = setup.fit(300);
    let barred = |objects: &[&str]| {
        let image = [example(9, objects, &[])];
        let (_, reasoned) = setup.caption(&model, &image, 1.0).remove(0);
        let zebra = crate::NovelObject { corners: image[0].image.boxes[0], ..reasoned.objects[0].clone() };
        let tokens = crate::decode::barred_tokens(&setup.spec, &image[0].image, &reasoned, &[&zebra]);
        tokens.contains(&setup.spec.tokeniser.spell("horse").unwrap()[0])
    };
    assert!(barred(&["zebra", "tree"]) && !barred(&["zebra", "horse"]));
}

#[test]
fn learned_mentions_favour_what_captions_name_and_carry_over_to_an_unseen_class() {
    let setup = Setup::new("reason.objects=unseen");
    let model = setup.untrained();
    // Only the first region is ever named, and no bed is. It is larger, and nearer the centre.
    let scene = |objects: [&str; 2]| {
        let mut scene = example(1, &objects, &[&format!("a {}", objects[0].replace("bed", "room"))]);
        scene.image.boxes = vec![Corners([10.0, 10.0, 90.0, 90.0]), Corners([0.0, 0.0, 10.0, 10.0])];
        scene
    };
    let known = ["cat", "dog", "bed", "tree"];
    let pairs = known.into_iter().flat_map(|a| known.into_iter().filter(move |&b| b != a).map(move |b| [a, b]));
    let examples = Vec::from_iter(pairs.map(scene).cycle().take(600));
    let mut biases = crate::NameBiases::new(model.spec.clone());
    examples.iter().for_each(|example| biases.add(&example.image));
    let mut fit = biases.finish().unwrap();
    let decoder = Decoder::new(&model, &OpenDevice::CPU);
    for example in &examples {
        let reasoned = decoder.reason(&[&example.image], &setup.config.reason).unwrap().remove(0);
        fit.add(example, &reasoned.before, &reasoned.after);
    }
    let model = model.with_mentions(fit.finish());
    let score = |objects| setup.caption(&model, &[scene(objects)], 1.0).remove(0).1.objects[0].score;
    let [large, small] = [["zebra", "cat"], ["cat", "zebra"]].map(score);
    assert!(large > 0.3 && small < large / 3.0, "{large} and {small}");

    // The detector cannot tell a lynx from a cat, which counts against it only where no caption has one.
    let cat = model.spec.classes().find("cat").unwrap();
    let lynx = [mcnoc_schemas::table::UserObject::named("lynx")];
    let taught = model.spec.with_added_objects(&lynx, |_| Ok(model.spec.class_vectors()[cat.0].clone())).unwrap();
    let bias = |caption: &str| {
        let measured = taught.clone().with_biases_from(&vec![example(1, &["cat"], &[caption]); 8]);
        measured.mentions.unwrap().name_biases.pop().unwrap()
    };
    assert!(bias("a cat") > 1.0 && bias("a lynx") == 0.0, "{}", bias("a cat"));
}
