//! The whole model on a world of six objects, of which the zebra is held out.

mod backends;
mod checkpoints;
mod gpu;
mod language_model;
mod mechanisms;
mod pytorch;
mod subwords;
mod variants;
mod vision_language;

use std::collections::BTreeMap;
use std::sync::Arc;

use burn::prelude::*;
use half::f16;
use mcnoc_compute::host::to_host;
use mcnoc_compute::{Cpu, Kernels, MatmulPrecision, OpenDevice};
use mcnoc_language::tokenise;
use mcnoc_nets::Pretrained;
use mcnoc_schemas::table::{Annotations, Class, Embedding, Example, FeatureMatrix, ImageFeatures, ManualEntry, Word};
use mcnoc_schemas::{ClassTable, Config, Corners, ImageId};

use crate::cue::references::Reference;
use crate::dropout::Dropout;
use crate::generator::{TemplateGenerator, UpDown};
use crate::mcnoc::{LossTerms, McNoc, RegionTargets, Supervision, Terms};
use crate::reasoner::labels::Labels;
use crate::{
    Architecture, Captioned, Decoded, Decoder, Losses, Model, ModelSpec, Phase, PhaseTrainer, Reasoned, StatsCollector,
    Tables, TrainingBatch, Weights,
};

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
        // As many as the tiny SmolVLM reads, and different for each image.
        photo_tokens: FeatureMatrix {
            width: 32,
            values: halves((0..4 * 32).map(|n| ((id * (n + 1)) as f32).sin()).collect()),
        },
        image_feature: Embedding(halves(whole)),
        ..ImageFeatures::default()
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

fn entry([subject, relation, object]: [&str; 3]) -> ManualEntry {
    ManualEntry {
        subject: subject.into(),
        relation: relation.into(),
        object: object.into(),
        count: 5,
        ..ManualEntry::default()
    }
}

fn tables() -> Tables {
    let class = |name: &str| Class { name: name.into(), spoken: vec![name.into()], boxed: true, ..Class::default() };
    let classes = ClassTable::new(NAMES.map(class).to_vec());
    let mut collector = StatsCollector::new(&classes);
    let mut counts = BTreeMap::new();
    for example in training() {
        collector.add(&example).unwrap();
        tokenise(&example.annotations.captions[0]).into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    }
    Tables {
        extractor: "test".into(),
        words: counts.into_iter().map(|(word, count)| Word { word, count }).collect(),
        classes: classes.rows().to_vec(),
        class_vectors: NAMES.map(vector).to_vec(),
        manual: [["cat", "on", "bed"], ["horse", "near", "tree"], ["zebra", "near", "tree"]].map(entry).to_vec(),
        stats: collector.finish(),
        pretrained: None,
        mentions: None,
    }
}

/// Settings, and the spec that they give with the cat masked.
struct Setup {
    config: Config,
    spec: ModelSpec,
}

impl Setup {
    fn new(overrides: &str) -> Self {
        let config = Config::overridden(&[SETTINGS.into(), overrides.into()]).unwrap();
        let mut architecture = Architecture::from(&config.model);
        let pretrained = config.generator.language_model().map(|folder| Pretrained::open(folder.as_ref()).unwrap());
        if let Some(pretrained) = &pretrained {
            architecture = architecture.with_language_model(&config.generator, pretrained);
        }
        architecture.weighs_by_count = config.objects.weigh_by_count;
        let mut spec =
            ModelSpec::new(architecture, (&config.dataset).into(), Tables { pretrained, ..tables() }).unwrap();
        spec.roles.masked = vec![spec.classes().find("cat").unwrap()];
        Self { config, spec }
    }

    fn untrained(&self) -> Model {
        Model::untrained(self.spec.clone(), self.config.train.seed)
    }

    fn batch(&self, examples: &[Example], phase: Phase, step: usize) -> TrainingBatch {
        TrainingBatch::new(examples, &[], &self.spec, &self.config.train, phase, step).unwrap()
    }

    fn fit(&self, steps: usize) -> (Model, Vec<Losses>) {
        self.train(&self.untrained(), Phase::Joint, steps, &OpenDevice::CPU)
    }

    fn train(&self, start: &Model, phase: Phase, steps: usize, device: &OpenDevice) -> (Model, Vec<Losses>) {
        let mut trainer = PhaseTrainer::new(start, &Weights::new(), &self.config.train, phase, 0..steps, device);
        (0..steps).for_each(|step| trainer.step(step, vec![self.batch(&training(), phase, step)]));
        (trainer.model(), trainer.take_losses())
    }

    fn losses<B: Kernels, G: TemplateGenerator<B>>(
        &self,
        network: &McNoc<B, G>,
        batch: TrainingBatch,
        device: &B::Device,
    ) -> LossTerms<B> {
        let TrainingBatch { nodes, captions, pairs, observed, rng, .. } = batch;
        let crf = &*B::crf(self.spec.manual.links.clone(), device);
        let regions = pairs.map(|pairs| RegionTargets { crf, pairs: pairs.upload(device), observed: &observed });
        let weights = Terms { template: 1.0, reasoning: 1.0, position: 1.0 };
        let supervision = Supervision::new(nodes.upload(device), captions, regions, weights, &*self.spec.tokeniser);
        let labels = Labels::for_training(&self.spec, device);
        let settings = &self.config.train;
        let mut dropout = Dropout::new(settings.dropout as f32, settings.feature_dropout as f32, rng);
        network.losses(&network.template.load_frozen(device), &supervision, &labels, &mut dropout)
    }

    fn losses_on_the_cpu(&self, model: &Model, batch: TrainingBatch) -> [Option<f32>; 3] {
        let device = Default::default();
        let losses = self.losses(&model.upload::<Cpu, _>(UpDown::new, MatmulPrecision::F32, &device), batch, &device);
        losses.into_array().map(|loss| loss.map(|loss| to_host(loss)[0]))
    }

    fn caption(&self, model: &Model, examples: &[Example], threshold: f32) -> Vec<(Captioned, Reasoned)> {
        self.caption_with(&Decoder::new(model, &OpenDevice::CPU), examples, threshold)
    }

    fn caption_with(&self, decoder: &Decoder, examples: &[Example], threshold: f32) -> Vec<(Captioned, Reasoned)> {
        let images = Vec::from_iter(examples.iter().map(|example| &example.image));
        let decoded = decoder.caption(&images, &self.config.reason, &self.config.decode, threshold).unwrap();
        decoded.into_iter().map(|Decoded { captioned, reasoned, .. }| (captioned, reasoned)).collect()
    }
}

#[test]
fn each_module_overfits_one_batch_by_itself() {
    let weights = ["train.template_weight", "train.reasoning_weight", "train.position_weight"];
    for module in 0..3 {
        let others = (0..3).filter(|&other| other != module).map(|other| format!("{}=0 ", weights[other]));
        let (_, losses) = Setup::new(&String::from_iter(others)).fit(400);
        let [first, last] =
            [losses[0], losses[399]].map(|loss| [loss.template, loss.reasoning, loss.position][module].unwrap());
        assert!(first > 0.5 && last < 0.05, "{}: from {first} to {last}", weights[module]);
    }
}

#[test]
fn sgd_lowers_the_loss_too() {
    let (_, losses) = Setup::new("train.template.optimiser=sgd train.template.learning_rate=0.05").fit(200);
    assert!(losses[199].template.unwrap() < losses[0].template.unwrap() / 2.0, "{losses:?}");
}

#[test]
fn a_fitted_model_repeats_its_captions_and_names_an_object_that_none_had() {
    let setup = Setup::new("");
    let (model, _) = setup.fit(300);
    for (example, (captioned, _)) in training().iter().zip(setup.caption(&model, &training(), 0.3)) {
        assert_eq!(captioned.caption, example.annotations.captions[0]);
    }
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    let (named, _) = setup.caption(&model, &unseen, 0.01).remove(0);
    assert_eq!((named.caption.as_str(), named.position), ("one big zebra grazes near two trees", Some(2)));
    assert_eq!(named.object.unwrap().corners, unseen[0].image.boxes[0]);
    let (silent, _) = setup.caption(&model, &unseen, 1.0).remove(0);
    assert_eq!((silent.caption.as_str(), silent.position), ("one big horse grazes near two trees", None));
}

#[test]
fn losses_do_not_change_with_padding_or_batch_size() {
    let setup = Setup::new("");
    let (model, _) = setup.fit(10);
    let losses = |examples: &[Example]| setup.losses_on_the_cpu(&model, setup.batch(examples, Phase::Joint, 0));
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
    let setup = Setup::new("decode.positions=2");
    let (model, _) = setup.fit(25);
    let mut examples = training();
    examples.extend([example(8, &["zebra"], &[]), example(9, &["zebra", "zebra", "tree", "dog", "bed"], &[])]);
    for (example, (together, beliefs)) in examples.chunks(1).zip(setup.caption(&model, &examples, 0.0)) {
        let (alone, own_beliefs) = setup.caption(&model, example, 0.0).remove(0);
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
        let spec = &Setup::new(overrides).spec;
        let caption = Reference { words: &tokenise("The cat sleeps."), spec }.caption(0);
        assert_eq!(caption.masked_word, Some(1));
        caption.tokens.iter().map(|&token| spec.tokeniser.text(token)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(words("model.masked_words=seen"), "the cat sleeps");
    assert_eq!(words("model.masked_words=stand-in"), "the dog sleeps");
}

#[test]
fn a_trained_model_names_an_object_that_it_is_taught_afterwards() {
    let setup = Setup::new("");
    let okapi = vec![0.0, 0.0, 0.6, 0.0, 0.0, -0.8];
    let (model, _) = setup.fit(300);
    let mut seen = example(9, &["horse", "tree", "tree"], &[]);
    seen.image.features.values.splice(..NAMES.len(), okapi.iter().copied().map(f16::from_f32));
    assert!(!setup.caption(&model, std::slice::from_ref(&seen), 0.3)[0].0.caption.contains("okapi"));

    let added = [["okapi", "near", "tree"], ["okapi", "eat", "tree"]].map(entry);
    let taught = setup.spec.with_object("okapi", || okapi).unwrap();
    let taught = taught.with_manual([setup.spec.manual(), &added].concat()).unwrap();
    let model = model.transferred(taught, 0).unwrap();
    assert_eq!(setup.caption(&model, &[seen], 0.3)[0].0.caption, "one big okapi grazes near two trees");
}

#[test]
fn input_that_a_model_cannot_take_is_an_error() {
    let Setup { config, spec } = Setup::new("");
    let refusal = |example: Example| {
        TrainingBatch::new(&[example], &[], &spec, &config.train, Phase::Joint, 0).err().unwrap().to_string()
    };
    assert_eq!(refusal(example(7, &["cat"], &[])), "image 7: it has no caption");

    let mut narrow = example(8, &[], &["a cat"]);
    narrow.image.image_feature.0.pop();
    let decoder = Decoder::new(&Model::untrained(spec.clone(), 0), &OpenDevice::CPU);
    let problem = "image 8: its features are 5 wide, and the model's are 6";
    assert_eq!(
        decoder.caption(&[&narrow.image], &config.reason, &config.decode, 0.5).unwrap_err().to_string(),
        problem
    );
    assert_eq!(refusal(narrow), problem);

    let no_vectors = Tables { class_vectors: Vec::new(), ..tables() };
    let error = ModelSpec::new(spec.architecture, spec.protocol, no_vectors).err().unwrap();
    assert!(error.to_string().contains("each of the 6 classes needs a vector"), "{error}");
}
