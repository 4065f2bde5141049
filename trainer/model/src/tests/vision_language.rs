//! The SmolVLM generator, on a tiny random model. `tests/fixtures/write_smolvlm.py` made it, and what transformers gives
//! for it.

use std::path::{Path, PathBuf};

use burn::backend::Autodiff;
use mcnoc_compute::Reference as Plain;
use mcnoc_nets::Piece;
use mcnoc_nets::smolvlm::PhotoEncoder;
use mcnoc_schemas::ClassId;
use mcnoc_vision::Photo;

use super::backends::{gap, gradients_of};
use super::language_model::fixture;
use super::*;
use crate::generator::SmolVlm;
use crate::layers::Init;
use crate::nodes::Nodes;
use crate::spec::{FEATURES, GeneratorSpec};
use crate::text::{Caption, PackedCaptions, Prompt};
use crate::{MentionModel, Scene, SecondOpinion, Standing};

fn over_the_model_in(folder: &Path, overrides: &str) -> Setup {
    Setup::new(&format!(
        "generator.model='{}' generator.adapter_rank=16 generator.regions=0 generator.triplets=false \
        features.photo_tokens=true model.copy_share=0.5 {overrides}",
        folder.display()
    ))
}

pub(super) fn with_smolvlm(overrides: &str) -> Setup {
    over_the_model_in(&fixture("tiny-smolvlm"), overrides)
}

pub(super) fn new_smolvlm<B: Backend>(spec: &ModelSpec, init: &mut Init<B>) -> SmolVlm<B> {
    let GeneratorSpec::SmolVlm(smolvlm) = &spec.generator else { panic!("the spec is not SmolVLM's") };
    SmolVlm::new(smolvlm, spec, init)
}

/// Checks the whole way from a picture to the logits of a cued caption, in training's form and in decoding's.
fn assert_agrees_with_transformers(folder: &Path, expected: &Path) {
    #[derive(serde::Deserialize)]
    struct Expected {
        caption: String,
        photo_tokens: Vec<f32>,
        /// The logits of the first pieces of the vocabulary.
        logits: Vec<Vec<f32>>,
    }
    let expected: Expected = mcnoc_schemas::io::json::read(expected, "logits").unwrap();
    let setup = over_the_model_in(folder, "");
    let spec = &setup.spec;
    let Some(pretrained @ Pretrained::SmolVlm(model)) = spec.pretrained() else { panic!("it is no SmolVLM") };
    let encoder = PhotoEncoder::load(model, &OpenDevice::CPU).unwrap();
    let picture = include_bytes!("../../../../pipeline/vision/tests/fixtures/photos/palette.png");
    let photo_tokens = encoder.tokens(&Photo::decode(picture).unwrap());
    let of_tokens = gap(std::slice::from_ref(&photo_tokens), &[expected.photo_tokens]);
    println!("{} values of photo tokens are off by at most {of_tokens:.1e} of the largest", photo_tokens.len());
    assert!(of_tokens < 1e-3);

    let mut image = example(1, &["zebra"], &[]).image;
    let values = photo_tokens.into_iter().map(f16::from_f32).collect();
    image.photo_tokens = FeatureMatrix { width: encoder.width(), values };
    let cue = spec.conventions().cue(spec, &image, &[spec.classes().find("zebra").unwrap()]);
    let tokens = expected.caption.split(' ').flat_map(|word| spec.tokeniser.spell(word).unwrap()).collect();
    let captions = PackedCaptions::new(vec![Caption::new(Prompt { image: 0, cue: Some(cue) }, tokens)]);
    let device = Default::default();
    let generator = setup.untrained().upload::<Cpu, _>(new_smolvlm, MatmulPrecision::F32, &device).template;
    let nodes = Nodes::new(&[&image], spec).upload(&device);
    let frozen = generator.load_frozen(&device);
    let off = &mut Dropout::off();
    let in_training = generator.teacher_force(&frozen, &generator.encode(&nodes, off), &captions, off);
    let in_decoding = generator.into_decoder(frozen).read(&nodes).hidden_states(&captions);
    let outputs = Vec::from_iter((0..64).map(|piece| pretrained.lm_head(Piece(piece)).unwrap()));
    for hidden in [in_training, in_decoding].map(to_host) {
        let logits = hidden.chunks(encoder.width()).flat_map(|state| {
            outputs.iter().map(move |row| row.iter().zip(state).map(|(weight, value)| weight * value).sum::<f32>())
        });
        let logits = Vec::from_iter(logits);
        assert_eq!(logits.len(), expected.logits.concat().len());
        let of_logits = gap(std::slice::from_ref(&logits), &[expected.logits.concat()]);
        println!("{} logits are off by at most {of_logits:.1e} of the largest", logits.len());
        assert!(of_logits < 1e-3);
    }
}

#[test]
fn photo_tokens_and_logits_are_those_of_transformers() {
    assert_agrees_with_transformers(&fixture("tiny-smolvlm"), &fixture("expected-smolvlm.json"));
}

#[test]
#[ignore = "needs a real model and transformers: run `make check-language-model`"]
fn a_real_smolvlm_has_the_logits_of_transformers() {
    let [folder, expected] = ["MCNOC_MODEL", "MCNOC_LOGITS"].map(|name| PathBuf::from(std::env::var(name).unwrap()));
    assert_agrees_with_transformers(&folder, &expected);
}

#[test]
fn the_tuned_kernels_give_the_plain_gradients() {
    let setup = with_smolvlm("");
    let device = Default::default();
    let tuned = gradients_of::<Autodiff<Cpu>, _>(&setup, new_smolvlm, MatmulPrecision::F32, false, &device);
    let plain = gradients_of::<Plain, _>(&setup, new_smolvlm, MatmulPrecision::F32, false, &device);
    assert!(gap(&tuned, &plain) < 1e-3, "off by {}", gap(&tuned, &plain));
}

#[test]
fn the_photo_decides_the_sentence_and_every_method_names_the_novel_object() {
    let (model, _) = with_smolvlm("train.template.learning_rate=0.01").fit(400);
    let mut under_other_regions = training().remove(0);
    under_other_regions.image.photo_tokens = training().remove(2).image.photo_tokens;
    let caption = with_smolvlm("decode.method=plain").caption(&model, &[under_other_regions], 1.0).remove(0).0.caption;
    assert_eq!(caption, "the dog chases a cat");

    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    for method in ["plain", "constrained", "copy", "replace", "reconstruct"] {
        let setup = with_smolvlm(&format!("decode.method={method} decode.samples=16"));
        assert_eq!(setup.caption(&model, &training()[..1], 1.0)[0].0.caption, "a cat sleeps on a bed");
        let Captioned { caption, objects, turned_down, .. } = setup.caption(&model, &unseen, 0.01).remove(0).0;
        let lists = |listed: &[crate::NovelObject]| listed.iter().any(|object| object.name == "zebra");
        let is_named = method != "plain";
        assert_eq!(
            [caption.contains("zebra"), lists(&objects), !lists(&turned_down)],
            [is_named; 3],
            "{method}: {caption}"
        );
    }
}

#[test]
fn an_image_without_photo_tokens_is_refused() {
    let setup = with_smolvlm("");
    let image = ImageFeatures { photo_tokens: FeatureMatrix::default(), ..training().remove(0).image };
    let decoder = Decoder::new(&setup.untrained(), &OpenDevice::CPU);
    let error = decoder.caption(&[&image], &setup.config.reason, &setup.config.decode, 0.5).unwrap_err().to_string();
    assert!(error.starts_with("image 1: ") && error.contains("photo tokens"), "{error}");
}

/// A matcher that takes `subject` for the photo's subject, and gives any caption with a zebra `zebra_logit`.
struct Opinion {
    subject: ClassId,
    zebra_logit: f32,
}

impl SecondOpinion for Opinion {
    fn revised_chances(&self, classes: &ClassTable, _: &[f32]) -> Option<Vec<f32>> {
        Some(classes.rows().iter().map(|class| if class.name == "zebra" { 0.5 } else { 0.0 }).collect())
    }

    fn subjects(&self, _: &ClassTable, _: &[f32]) -> Option<Vec<ClassId>> {
        Some(vec![self.subject])
    }

    fn shortfall(&self, _: ClassId) -> Option<f32> {
        None
    }

    fn recognised(&self) -> Option<crate::Recognised> {
        None
    }

    fn presence(&self, thing: &str) -> Option<f32> {
        Some(if thing.contains("tree") { 200.0 } else { -200.0 })
    }

    fn gain(&self, _: &str, _: &str) -> Option<f32> {
        None
    }

    fn rank(&self, finalists: &[(&[String], f64)]) -> Option<Vec<(usize, f32)>> {
        let logit = |words: &[String]| if words.join(" ").contains("zebra") { self.zebra_logit } else { 0.0 };
        Some(finalists.iter().map(|(words, _)| logit(words)).enumerate().collect())
    }

    fn trimmed<'a>(&self, _: &'a [String], _: f32, _: &[ClassId], _: &ClassTable) -> &'a [String] {
        panic!("a generator that sees is never trimmed")
    }
}

/// A trained model, to which the zebra has been added as the user's own object.
fn with_own_zebra() -> (Setup, crate::Model) {
    let setup = with_mention_model();
    let zebra = [mcnoc_schemas::table::UserObject::named("zebra")];
    let model = setup.fit(100).0.adapted(setup.spec.with_added_objects(&zebra, |_| unreachable!()).unwrap()).unwrap();
    (setup, model)
}

fn with_mention_model() -> Setup {
    let mut setup = with_smolvlm("reason.objects=unseen decode.method=copy");
    setup.spec.mentions = Some(MentionModel {
        weights: [0.0; FEATURES],
        name_biases: vec![0.0; setup.spec.classes.len()],
        log_priors: vec![0.0; setup.spec.classes.len()],
    });
    setup
}

#[test]
fn a_triplet_is_said_in_its_own_words_only_where_the_photo_bears_it_out() {
    use crate::WordingOutcome::{NotBorneOut, Said, Unspellable};
    let (setup, model) = with_own_zebra();
    let image = &example(9, &["zebra", "tree"], &[]).image;
    let outcome = |triplets: &[[&str; 3]]| {
        let triplets = Vec::from_iter(triplets.iter().map(|triplet| triplet.map(String::from)));
        let proposals =
            crate::Proposals::new(&triplets, setup.spec.classes(), training()[0].image.photo_tokens.clone());
        let decoder = Decoder::new(&model, &OpenDevice::CPU).with_proposals(proposals);
        let opinion = Opinion { subject: setup.spec.classes().find("zebra").unwrap(), zebra_logit: 0.0 };
        let scene = Scene { image, opinion: Some(&opinion) };
        let decoded = decoder.caption(&[scene], &setup.config.reason, &setup.config.decode, 0.1).unwrap().remove(0);
        (decoded.captioned.caption, Vec::from_iter(decoded.trace.wordings.iter().map(|wording| wording.outcome)))
    };
    let (plain, _) = outcome(&[]);
    assert_eq!(outcome(&[["zebra", "on", "bed"], ["bus", "on", "tree"]]), (plain, vec![NotBorneOut]));
    let (caption, outcomes) = outcome(&[["zebra", "on", "bed"], ["zebra", "on", "a tree"], ["zebra", "on", "été"]]);
    assert!(caption.ends_with(" on a tree") && outcomes == [Said, NotBorneOut, Unspellable], "{caption}: {outcomes:?}");
    assert!(outcome(&[["a tree", "on", "zebra"]]).0.starts_with("a tree on "));
}

#[test]
fn the_name_of_an_added_object_takes_the_place_of_its_kind() {
    let (setup, model) = with_own_zebra();
    let image = &example(9, &["zebra", "tree"], &[]).image;
    let zebra = setup.spec.classes().find("zebra").unwrap();
    let decoded = |kinds: &[&str]| {
        let spec = ModelSpec::clone(model.spec()).with_kinds(kinds.iter().map(|&kind| (zebra, kind.to_owned())));
        let decoder = Decoder::new(&model.adapted(spec).unwrap(), &OpenDevice::CPU);
        let scene = Scene { image, opinion: Some(&Opinion { subject: zebra, zebra_logit: 0.0 }) };
        decoder.caption(&[scene], &setup.config.reason, &setup.config.decode, 0.1).unwrap().remove(0)
    };
    let other = "chases";
    let plain = decoded(&[]).captioned.caption;
    assert!(plain.contains(other), "{plain}");
    let with_kind = decoded(&[other]);
    let words = Vec::from_iter(with_kind.captioned.caption.split(' '));
    assert!(
        with_kind.captioned.caption.contains("zebra") && !words.contains(&other),
        "{plain}, and without `{other}`: {words:?}"
    );
    assert_eq!(with_kind.trace.grounds[0].kinds, [other]);
}

#[test]
fn only_the_subject_is_forced_and_a_template_that_fits_the_photo_far_better_is_kept() {
    let setup = with_mention_model();
    let decoder = Decoder::new(&setup.fit(100).0, &OpenDevice::CPU);
    let image = &example(9, &["zebra", "tree"], &[]).image;
    let outcome = |subject: &str, zebra_logit: f32| {
        let opinion = Opinion { subject: setup.spec.classes().find(subject).unwrap(), zebra_logit };
        let scene = Scene { image, opinion: Some(&opinion) };
        let decoded = decoder.caption(&[scene], &setup.config.reason, &setup.config.decode, 0.1).unwrap().remove(0);
        let Captioned { caption, turned_down, .. } = decoded.captioned;
        assert_eq!(caption.contains("zebra"), turned_down.is_empty(), "{caption}");
        (caption.contains("zebra"), decoded.reasoned.objects[0].standing)
    };
    assert_eq!(outcome("zebra", -1.0), (true, Standing::Subject));
    assert_eq!(outcome("zebra", -3.0), (false, Standing::Subject));
    assert_eq!(outcome("cat", 5.0), (false, Standing::Optional));
}
