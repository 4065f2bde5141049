//! The whole model on a world of six objects, of which the zebra is held out.

mod backends;
mod variants;

use std::collections::BTreeMap;

use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use half::f16;
use mcnoc_language::tokenise;
use mcnoc_schemas::table::{Annotations, Class, Embedding, Example, FeatureMatrix, ImageFeatures, ManualEntry, Word};
use mcnoc_schemas::{ClassTable, Config, Corners, ImageId};
use mcnoc_vision::host::to_host;

use crate::captions::Caption;
use crate::dropout::Dropout;
use crate::reasoner::Labels;
use crate::*;

const NAMES: [&str; 6] = ["cat", "dog", "horse", "bed", "tree", "zebra"];
const SETTINGS: &str = "dataset.held_out=[zebra] model.embedding=16 model.hidden=24 model.attention=8 model.projection=12 \
    model.class_rank=4 model.geometry=8 model.min_word_count=1 model.masked_classes=0 train.dropout=0 \
    train.feature_dropout=0 model.copy_share=0 model.tags=false train.template.weight_decay=0.01 \
    decode.method=reconstruct decode.samples=0 reason.most_objects=1 train.detector_labels=1 \
    train.template.learning_rate=0.02 train.reasoning.learning_rate=0.02 decode.donors=1 decode.positions=20";

/// Each object has an axis of its own, but the zebra leans towards the horse.
fn vector(name: &str) -> Vec<f32> {
    let along = |axis: &str| match (name, axis) {
        ("zebra", "zebra") => 0.8,
        ("zebra", "horse") => 0.6,
        _ => f32::from(name == axis),
    };
    NAMES.map(along).to_vec()
}

fn example(id: i64, objects: &[&str], captions: &[&str]) -> Example {
    let halves = |values: Vec<f32>| values.into_iter().map(f16::from_f32).collect();
    let whole = (0..NAMES.len()).map(|axis| objects.iter().map(|name| vector(name)[axis] / 3.0).sum()).collect();
    let image = ImageFeatures {
        image_id: ImageId(id),
        width: 100,
        height: 100,
        boxes: (0..objects.len()).map(|n| Corners([0.0, 20.0 * n as f32, 50.0, 20.0 * n as f32 + 30.0])).collect(),
        features: FeatureMatrix {
            width: NAMES.len(),
            values: halves(objects.iter().flat_map(|name| vector(name)).collect()),
        },
        scores: vec![0.9; objects.len()],
        labels: objects.iter().map(|&name| Some(name.into())).collect(),
        logit_shift: vec![-0.5; objects.len()],
        logit_scale: vec![4.0; objects.len()],
        image_feature: Embedding(halves(whole)),
        file_name: None,
    };
    let captions = captions.iter().map(|&text| text.into()).collect();
    Example {
        image,
        annotations: Annotations { captions, label_from_box: vec![true; objects.len()], ..Annotations::default() },
    }
}

fn training() -> Vec<Example> {
    vec![
        example(1, &["cat", "bed"], &["a cat sleeps on a bed"]),
        example(2, &["horse", "tree", "tree"], &["one big horse grazes near two trees"]),
        example(3, &["dog", "cat", "bed", "tree"], &["the dog chases a cat"]),
        example(4, &[], &["nothing here"]),
    ]
}

fn knowledge(overrides: &str) -> Knowledge {
    let class = |name: &str| Class { name: name.into(), spoken: vec![name.into()], boxed: true, ..Class::default() };
    let classes = ClassTable::new(NAMES.map(class).to_vec());
    let (mut surveyor, mut counts) = (Surveyor::new(&classes), BTreeMap::new());
    for example in training() {
        surveyor.add(&example).unwrap();
        tokenise(&example.annotations.captions[0]).into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    }
    let entry = |[subject, relation, object]: [&str; 3]| ManualEntry {
        subject: subject.into(),
        relation: relation.into(),
        object: object.into(),
        ..ManualEntry::default()
    };
    let facts = Facts {
        extractor: "test".into(),
        words: counts.into_iter().map(|(word, count)| Word { word, count }).collect(),
        classes: classes.rows().to_vec(),
        class_vectors: NAMES.map(vector).to_vec(),
        manual: [["cat", "on", "bed"], ["horse", "near", "tree"], ["zebra", "near", "tree"]].map(entry).to_vec(),
        survey: surveyor.finish(),
    };
    let config = Config::overridden(&[SETTINGS.into(), overrides.into()]).unwrap();
    Knowledge::with_masked(config, facts, vec![classes.find("cat").unwrap()]).unwrap()
}

fn fit(knowledge: &Knowledge, steps: usize) -> (McNoc<Cpu>, Vec<Losses>) {
    let mut trainer = trained::<Autodiff<Cpu>>(knowledge, Phase::Joint, steps, None, &Default::default());
    (trainer.model(), trainer.losses())
}

fn trained<'a, B: AutodiffBackend>(
    knowledge: &'a Knowledge,
    phase: Phase,
    steps: usize,
    start: Option<&Weights>,
    device: &B::Device,
) -> Trainer<'a, B> {
    let mut trainer = Trainer::new(knowledge, phase, 0..steps, start.map(|weights| (weights, knowledge)), device);
    (0..steps).for_each(|step| trainer.step(step, &Batch::new(&training(), knowledge, phase, step, device)));
    trainer
}

fn losses_of<B: Backend>(
    model: &McNoc<B>,
    batch: &Batch<B>,
    knowledge: &Knowledge,
    device: &B::Device,
) -> [Option<Tensor<B, 1>>; 3] {
    let (settings, labels) = (&knowledge.config.train, Labels::for_training(knowledge, device));
    let mut dropout = Dropout::new(settings.dropout as f32, settings.feature_dropout as f32, batch.rng.clone());
    model.losses(batch, &batch.captions, knowledge, &labels, &mut dropout)
}

fn save(path: &std::path::Path, knowledge: &Knowledge, model: &McNoc<Cpu>) {
    checkpoint::save(path, knowledge, &model.weights(), Default::default(), checkpoint::Storage::Float32).unwrap();
}

fn caption(
    knowledge: &Knowledge,
    model: &McNoc<Cpu>,
    examples: &[Example],
    threshold: f32,
) -> Vec<(Captioned, Reasoned)> {
    let captioning =
        Captioning::new(knowledge, model, &knowledge.config.reason, &knowledge.config.decode, &Default::default());
    captioning.caption(&Vec::from_iter(examples.iter().map(|example| &example.image)), threshold)
}

#[test]
fn each_module_overfits_one_batch_by_itself() {
    let weights = ["train.template_weight", "train.reasoning_weight", "train.position_weight"];
    for module in 0..3 {
        let others = (0..3).filter(|&other| other != module).map(|other| format!("{}=0 ", weights[other]));
        let (_, losses) = fit(&knowledge(&String::from_iter(others)), 400);
        let [first, last] =
            [losses[0], losses[399]].map(|loss| [loss.template, loss.reasoning, loss.position][module].unwrap());
        assert!(first > 0.5 && last < 0.05, "{}: from {first} to {last}", weights[module]);
    }
}

#[test]
fn sgd_lowers_the_loss_too() {
    let (_, losses) = fit(&knowledge("train.template.optimiser=sgd train.template.learning_rate=0.05"), 200);
    assert!(losses[199].template.unwrap() < losses[0].template.unwrap() / 2.0, "{losses:?}");
}

#[test]
fn a_fitted_model_repeats_its_captions_and_names_an_object_that_none_had() {
    let knowledge = knowledge("");
    let (model, _) = fit(&knowledge, 300);
    for (example, (captioned, _)) in training().iter().zip(caption(&knowledge, &model, &training(), 0.3)) {
        assert_eq!(captioned.caption, example.annotations.captions[0]);
    }
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    let (named, _) = caption(&knowledge, &model, &unseen, 0.01).remove(0);
    assert_eq!((named.caption.as_str(), named.position), ("one big zebra grazes near two trees", Some(2)));
    assert_eq!(named.object.unwrap().corners, unseen[0].image.boxes[0]);
    let (silent, _) = caption(&knowledge, &model, &unseen, 1.0).remove(0);
    assert_eq!((silent.caption.as_str(), silent.position), ("one big horse grazes near two trees", None));
}

#[test]
fn losses_do_not_change_with_padding_or_batch_size() {
    let (knowledge, device) = (knowledge(""), Default::default());
    let (model, _) = fit(&knowledge, 10);
    let losses = |examples: &[Example]| {
        let batch = Batch::new(examples, &knowledge, Phase::Joint, 0, &device);
        losses_of(&model, &batch, &knowledge, &device).map(|loss| loss.map(|loss| to_host(loss)[0]))
    };
    let alone: Vec<_> = training().chunks(1).map(losses).collect();
    for (module, together) in losses(&training()).into_iter().enumerate() {
        let parts: Vec<f32> = alone.iter().filter_map(|losses| losses[module]).collect();
        let mean = parts.iter().sum::<f32>() / parts.len() as f32;
        assert!(
            parts.len() > 1 && (together.unwrap() - mean).abs() < 1e-4,
            "module {module}: {together:?} against {mean}"
        );
    }
}

#[test]
fn captions_and_beliefs_do_not_change_with_padding_or_batch_size() {
    let knowledge = knowledge("decode.positions=2");
    let (model, _) = fit(&knowledge, 25);
    let mut examples = training();
    examples.extend([example(8, &["zebra"], &[]), example(9, &["zebra", "zebra", "tree", "dog", "bed"], &[])]);
    for (example, (together, beliefs)) in examples.chunks(1).zip(caption(&knowledge, &model, &examples, 0.0)) {
        let (alone, own_beliefs) = caption(&knowledge, &model, example, 0.0).remove(0);
        assert!(alone.position.is_some());
        assert_eq!(
            (alone.caption, alone.template, alone.position),
            (together.caption, together.template, together.position)
        );
        assert!(own_beliefs.after.concat().iter().zip(beliefs.after.concat()).all(|(a, b)| (a - b).abs() < 1e-5));
    }
}

#[test]
fn a_stand_in_replaces_a_masked_name_and_keeps_its_position() {
    let words = |overrides| {
        let knowledge = knowledge(overrides);
        let caption = Caption::encode(0, &tokenise("The cat sleeps."), &knowledge);
        assert_eq!(caption.masked, Some((knowledge.masked[0], 1)));
        caption.words.iter().map(|&word| knowledge.vocabulary.word(word)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(words("model.masked_words=seen"), "the cat sleeps");
    assert_eq!(words("model.masked_words=stand-in"), "the dog sleeps");
}

#[test]
fn a_checkpoint_holds_the_whole_model_and_damage_is_refused() {
    let knowledge = knowledge("train.dropout=0.2");
    let (model, _) = fit(&knowledge, 20);
    let dir = tempfile::tempdir().unwrap();
    let (path, again) = (dir.path().join("model"), dir.path().join("again"));
    save(&path, &knowledge, &model);
    let load = || checkpoint::load::<Cpu>(&path, &Default::default());

    let (stored, restored) = load().unwrap();
    assert_eq!(
        (&stored.config, &stored.facts, &stored.masked),
        (&knowledge.config, &knowledge.facts, &knowledge.masked)
    );
    let beliefs = |knowledge, model| caption(knowledge, model, &training(), 0.0).remove(2).1.after;
    assert_eq!(beliefs(&stored, &restored), beliefs(&knowledge, &model));
    save(&again, &stored, &restored);
    let mut bytes = std::fs::read(&path).unwrap();
    assert!(bytes == std::fs::read(&again).unwrap());

    let refusal = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        load().err().unwrap().to_string()
    };
    assert!(refusal(&bytes[..bytes.len() - 4]).contains("not a whole mcnoc checkpoint"));
    let version = br#"format_version\":2"#;
    let at = bytes.windows(version.len()).position(|window| window == version).unwrap();
    bytes[at + version.len() - 1] = b'9';
    assert!(refusal(&bytes).contains("checkpoint version 9 is newer"));
}

#[test]
fn a_trained_model_names_an_object_that_it_is_taught_afterwards() {
    let (trained, okapi) = (knowledge(""), vec![0.0, 0.0, 0.6, 0.0, 0.0, -0.8]);
    let (model, _) = fit(&trained, 300);
    let mut seen = example(9, &["horse", "tree", "tree"], &[]);
    seen.image.features.values.splice(..NAMES.len(), okapi.iter().copied().map(f16::from_f32));
    assert!(!caption(&trained, &model, std::slice::from_ref(&seen), 0.3)[0].0.caption.contains("okapi"));

    let entry = |relation: &str| ManualEntry {
        subject: "okapi".into(),
        relation: relation.into(),
        object: "tree".into(),
        ..ManualEntry::default()
    };
    let old = knowledge("");
    let (taught, left_out) =
        trained.with_object("okapi", || okapi).unwrap().with_manual(vec![entry("near"), entry("eat")], true).unwrap();
    assert_eq!(Vec::from_iter(left_out), ["eat"]);
    let model = McNoc::new(&taught, &Default::default()).adopt(&taught, &model.weights(), &old);
    assert_eq!(caption(&taught, &model, &[seen], 0.3)[0].0.caption, "one big okapi grazes near two trees");
}
