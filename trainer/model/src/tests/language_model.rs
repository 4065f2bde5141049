//! The GPT-2 generator, on a tiny random model. `tests/fixtures/write.py` made it, and what transformers gives for it.

use std::path::{Path, PathBuf};

use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use mcnoc_compute::Reference as Plain;
use mcnoc_compute::host::floats;
use mcnoc_nets::Piece;
use mcnoc_schemas::table::PhotolessText;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::backends::{Shake, gap, gradients_of};
use super::*;
use crate::generator::{Gpt2, Row};
use crate::layers::Init;
use crate::nodes::Nodes;
use crate::text::{Caption, Cue, PackedCaptions, Prompt, TokenId};
use crate::{Checkpoint, Storage};

pub(super) fn fixture(name: &str) -> PathBuf {
    // From the working folder, which cargo sets, so that this binary runs on another machine too.
    Path::new("tests/fixtures").join(name)
}

pub(super) fn with_gpt2(overrides: &str) -> Setup {
    let folder = fixture("tiny-gpt2");
    Setup::new(&format!(
        "generator.model='{}' generator.adapter_rank=16 model.tags=true model.copy_share=0.5 {overrides}",
        folder.display()
    ))
}

pub(super) fn new_gpt2<B: Backend>(spec: &ModelSpec, init: &mut Init<B>) -> Gpt2<B> {
    let crate::spec::GeneratorSpec::Gpt2(gpt2) = &spec.generator else { panic!("the spec is not GPT-2's") };
    Gpt2::new(gpt2, spec, init)
}

fn assert_logits_agree(folder: &Path, expected: &Path, tolerance: f32) {
    #[derive(serde::Deserialize)]
    struct Expected {
        text: String,
        pieces: Vec<u32>,
        /// The logits of the first pieces of the vocabulary.
        logits: Vec<Vec<f32>>,
    }
    let expected: Expected = mcnoc_schemas::io::json::read(expected, "logits").unwrap();
    let pretrained = Pretrained::open(folder).unwrap();
    let pieces = pretrained.pieces().encode(&expected.text);
    assert_eq!(Vec::from_iter(pieces.iter().map(|piece| piece.0)), expected.pieces);

    let device = Default::default();
    let tensor = |rows: Vec<Vec<f32>>| floats::<Cpu, 2>(rows.concat(), [rows.len(), rows[0].len()], &device);
    let inputs = tensor(pieces.iter().map(|&piece| pretrained.embedding(piece)).collect())
        + tensor((0..pieces.len()).map(|position| pretrained.position_embedding(position).unwrap()).collect());
    let visible = Vec::from_iter((0..pieces.len()).map(|last| Vec::from_iter(0..=last)));
    let adapters = Init::new(0, MatmulPrecision::F32, &device).adapters(pretrained.shape(), 2);
    let hidden = pretrained.decoder(&device).forward(inputs, &visible, &adapters, MatmulPrecision::F32);
    let outputs =
        tensor((0..expected.logits[0].len() as u32).map(|piece| pretrained.embedding(Piece(piece))).collect());
    let logits = to_host(hidden.matmul(outputs.transpose()));
    let worst =
        logits.iter().zip(expected.logits.concat()).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f32::max);
    println!("{} logits are within {worst:.1e} of transformers'", logits.len());
    assert!(worst < tolerance, "off by {worst}");
}

#[test]
fn pieces_and_logits_are_those_of_transformers() {
    assert_logits_agree(&fixture("tiny-gpt2"), &fixture("expected.json"), 2e-4);
}

#[test]
#[ignore = "needs a real model and transformers: run `make check-language-model`"]
fn a_real_gpt2_has_the_logits_of_transformers() {
    let [folder, expected] = ["MCNOC_MODEL", "MCNOC_LOGITS"].map(|name| PathBuf::from(std::env::var(name).unwrap()));
    assert_logits_agree(&folder, &expected, 2e-3);
}

#[test]
fn the_tuned_kernels_give_the_plain_gradients_and_only_the_adapters_are_weights() {
    let setup = with_gpt2("");
    let device = Default::default();
    let tuned = gradients_of::<Autodiff<Cpu>, _>(&setup, new_gpt2, MatmulPrecision::F32, false, &device);
    let plain = gradients_of::<Plain, _>(&setup, new_gpt2, MatmulPrecision::F32, false, &device);
    assert!(gap(&tuned, &plain) < 1e-3, "off by {}", gap(&tuned, &plain));

    let weights = setup.untrained().weights;
    let of_blocks = Vec::from_iter(weights.keys().filter(|name| name.starts_with("template.transformer.")));
    assert!(
        of_blocks.len() == 2 * 4 * 2 && of_blocks.iter().all(|name| name.ends_with(".down") || name.ends_with(".up")),
        "{of_blocks:?}"
    );
}

#[test]
fn cached_steps_give_the_loss_of_teacher_forcing() {
    let setup = with_gpt2("");
    let spec = &setup.spec;
    let device = Default::default();
    let generator = setup
        .untrained()
        .upload::<Autodiff<Cpu>, _>(new_gpt2, MatmulPrecision::F32, &device)
        .template
        .map(&mut Shake)
        .valid();
    let examples = training();
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    let nodes = Nodes::new(&images, spec).upload(&device);
    let encoded = generator.encode(&nodes, &mut Dropout::off());
    let frozen = generator.load_frozen(&device);
    let cue = spec.conventions().cue(spec, images[2], &["bed", "cat"].map(|name| spec.classes().find(name).unwrap()));
    let prompts = [Prompt { image: 2, cue: Some(cue) }, Prompt::uncued(3)];
    let tokens = ["zebra", "sleeps"].map(|word| spec.tokeniser.spell(word).unwrap()).concat();

    let captions =
        PackedCaptions::new(prompts.iter().map(|prompt| Caption::new(prompt.clone(), tokens.clone())).collect());
    let hidden = generator.teacher_force(&frozen, &encoded, &captions, &mut Dropout::off());
    let forced = to_host(generator.cross_entropy(&frozen, hidden.clone(), &captions, &mut Dropout::off()))[0];

    let reader = generator.into_decoder(frozen);
    let prefix = reader.read(&nodes);
    assert!(gap(&[to_host(prefix.hidden_states(&captions))], &[to_host(hidden)]) < 1e-4);
    let mut model = prefix.language_model(&prompts, &[]);
    let mut stepped = 0.0;
    let whole = [&[TokenId::BOUNDARY], &tokens[..], &[TokenId::BOUNDARY]].concat();
    for (step, pair) in whole.windows(2).enumerate() {
        // The two rows change places at each step, as a beam's do.
        let rows = [0, 1].map(|row| Row { prompt: (row + step) % 2, parent: 1 - row, token: pair[0] });
        stepped -=
            model.step(&rows).read().chunks(spec.tokeniser.len()).map(|scores| scores[pair[1].0] / 2.0).sum::<f32>();
    }
    assert!((stepped / forced - 1.0).abs() < 1e-4, "{stepped} against {forced}");
}

#[test]
fn a_cue_leads_with_the_manuals_triplet() {
    let text = |overrides: &str| {
        let spec = with_gpt2(overrides).spec;
        let classes = ["tree", "dog", "zebra"].map(|name| spec.classes().find(name).unwrap());
        let Cue::Names(tokens) = spec.conventions().cue(&spec, &training()[0].image, &classes) else { unreachable!() };
        let pieces = spec.generator.pretrained().unwrap().pieces();
        let decoded = tokens.iter().map(|token| pieces.decode(token.piece));
        String::from_iter(decoded.map(|(text, starts_word)| if starts_word { format!(" {text}") } else { text }))
    };
    assert_eq!(text(""), " zebra near tree dog");
    assert_eq!(text("generator.triplets=false"), " dog tree zebra");
}

#[test]
fn a_swapped_name_is_in_both_the_cue_and_the_caption_and_is_never_held_out() {
    let mut spec = with_gpt2("generator.swap_share=1").spec;
    spec.stats.captions = 1000;
    let pretrained = spec.generator.pretrained().unwrap();
    let reference = Reference { words: &tokenise("a cat sleeps"), spec: &spec };
    let mut said = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let caption = reference
            .with_named_cue(0, &training()[0].image, pretrained.pieces(), &mut ChaCha8Rng::seed_from_u64(seed))
            .unwrap();
        let mut words = Vec::new();
        caption.tokens.iter().for_each(|&token| spec.tokeniser.append(&mut words, token));
        let Some(Cue::Names(cue)) = caption.prompt.cue else { unreachable!() };
        assert_eq!(Vec::from_iter(cue.iter().map(|token| token.piece)), pretrained.pieces().encode(&words[1]));
        said.insert(words.remove(1));
    }
    assert_eq!(Vec::from_iter(said), ["bed", "dog", "horse", "tree"]);
}

#[test]
fn every_method_names_the_novel_object_and_a_checkpoint_needs_its_own_language_model() {
    let (model, _) = with_gpt2("train.template.learning_rate=0.01").fit(400);
    let unseen = [example(9, &["zebra", "tree", "tree"], &[])];
    for (method, samples) in ["plain", "constrained", "copy", "replace", "reconstruct"]
        .into_iter()
        .flat_map(|method| [(method, 0), (method, 16)])
    {
        let setup = with_gpt2(&format!("decode.method={method} decode.samples={samples}"));
        assert_eq!(setup.caption(&model, &training()[..1], 1.0)[0].0.caption, "a cat sleeps on a bed");
        let Captioned { caption, position, .. } = setup.caption(&model, &unseen, 0.01).remove(0).0;
        assert_eq!(position, caption.split(' ').position(|word| word.starts_with("zebra")), "{method}: {caption}");
        assert_eq!(position.is_some(), method != "plain", "{method}: {caption}");
    }

    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("model");
    Checkpoint::from(model.clone()).write(&path, Storage::Float32).unwrap();
    assert!(Checkpoint::read(&path).unwrap().model.weights == model.weights);
    for name in ["config.json", "vocab.json", "merges.txt"] {
        std::fs::copy(fixture("tiny-gpt2").join(name), scratch.path().join(name)).unwrap();
    }
    let mut bytes = std::fs::read(fixture("tiny-gpt2/model.safetensors")).unwrap();
    let (length, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    bytes[8 + length + header.info("transformer.ln_f.weight").unwrap().data_offsets.0 + 1] ^= 1;
    let refusal = |weights: &[u8]| {
        std::fs::write(scratch.path().join("model.safetensors"), weights).unwrap();
        Checkpoint::from_bytes(&path, &std::fs::read(&path).unwrap(), |_| Pretrained::open(scratch.path()))
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(&bytes).contains("trained over other weights"));
    assert!(refusal(&bytes[..5000]).contains("not the weights of a whole GPT-2"));
}

#[test]
fn random_weights_replace_every_pretrained_one_and_come_back_with_the_checkpoint() {
    let weights = |spec: &crate::ModelSpec| {
        let model = spec.generator.pretrained().unwrap();
        let device = Default::default();
        let adapters = Init::<Cpu>::new(0, MatmulPrecision::F32, &device).adapters(model.shape(), 2);
        let input = Tensor::<Cpu, 1, Int>::arange(0..model.shape().hidden_size as i64, &device).float().unsqueeze();
        let hidden = model.decoder(&device).forward(input, &[vec![0]], &adapters, MatmulPrecision::F32);
        [model.embedding(Piece(1)), model.embedding(Piece(2)), model.position_embedding(1).unwrap(), to_host(hidden)]
    };
    let model = with_gpt2("generator.random_weights=true").untrained();
    let random = weights(&model.spec);
    for (random, pretrained) in random.iter().zip(weights(&with_gpt2("").spec)) {
        assert!(random.len() == pretrained.len() && *random != pretrained);
    }
    let [piece, other_piece, position, _] = &random;
    assert!(piece != other_piece && piece != position);
    // Stored checkpoints depend on these values, which are from ChaCha8's definition.
    assert!((piece[0] + 0.002_714_4).abs() < 1e-7 && (piece[1] + 0.011_392_4).abs() < 1e-7, "{piece:?}");

    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("model");
    Checkpoint::from(model).write(&path, Storage::Float32).unwrap();
    assert_eq!(weights(&Checkpoint::read(&path).unwrap().model.spec), random);
}

#[test]
fn a_second_object_needs_twice_the_threshold() {
    let setup = with_gpt2("dataset.held_out=[zebra,dog] reason.most_objects=2 decode.method=constrained");
    let model = setup.untrained();
    let both = [example(9, &["zebra", "tree", "dog"], &[])];
    let second_score = setup.caption(&model, &both, 0.0)[0].1.objects[1].score;
    let named = |share: f32| setup.caption(&model, &both, share * second_score)[0].0.objects.len();
    assert_eq!([named(0.45), named(0.55)], [2, 1]);
}

#[test]
fn either_generator_learns_a_sentence_from_text_alone() {
    let text = PhotolessText {
        captions: vec!["one big dog sleeps".into()],
        objects: vec!["dog".into()],
        boxes: vec![Corners([0.0, 0.0, 1.0, 1.0])],
        image_id: None,
    };
    let mut dog = example(9, &["dog"], &[]);
    for setup in [Setup::new("decode.method=plain"), with_gpt2("decode.method=plain train.template.learning_rate=0.01")]
    {
        dog.image.image_feature.0 = setup.spec.stats.feature_mean.iter().copied().map(f16::from_f32).collect();
        let caption = |texts: &[PhotolessText]| {
            let settings = &setup.config.train;
            let mut trainer = PhaseTrainer::new(
                &setup.untrained(),
                &Weights::new(),
                settings,
                Phase::Joint,
                0..300,
                &OpenDevice::CPU,
            );
            for step in 0..300 {
                trainer.step(
                    step,
                    vec![TrainingBatch::new(&training(), texts, &setup.spec, settings, Phase::Joint, step).unwrap()],
                );
            }
            setup.caption(&trainer.model(), std::slice::from_ref(&dog), 1.0).remove(0).0.caption
        };
        assert_eq!(caption(std::slice::from_ref(&text)), text.captions[0]);
        assert_ne!(caption(&[]), text.captions[0]);
    }
}
