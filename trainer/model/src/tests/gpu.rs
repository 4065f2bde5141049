//! The GPU that `MCNOC_DEVICE` names, against the CPU.

use mcnoc_compute::{Device, Task, Trainable};
use mcnoc_schemas::config::DecodeSettings;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::backends::{gap, gradients, gradients_of};
use super::language_model::{new_gpt2, with_gpt2};
use super::vision_language::{new_smolvlm, with_smolvlm};
use super::*;

/// Tensor cores may round products to 10 bits.
const TOLERANCE: f32 = 1e-2;

fn gpu() -> OpenDevice {
    let device: Device = std::env::var("MCNOC_DEVICE").as_deref().unwrap_or("cuda:0").parse().unwrap();
    let gpu = device.open().unwrap_or_else(|error| panic!("{error}"));
    assert_ne!(gpu.to_string(), "cpu", "MCNOC_DEVICE names no GPU");
    gpu
}

#[track_caller]
fn assert_agree(values: impl Fn(&OpenDevice) -> Vec<Vec<f32>>) {
    let gap = gap(&values(&gpu()), &values(&OpenDevice::CPU));
    print!("within {gap:.0e}, ");
    assert!(gap < TOLERANCE, "off by {gap}");
}

fn losses_of_updates(setup: &Setup, device: &OpenDevice) -> Vec<Vec<f32>> {
    let (_, losses) = setup.train(&setup.untrained(), Phase::Joint, 5, device);
    losses.iter().flat_map(|step| [step.template, step.reasoning].map(|loss| vec![loss.unwrap()])).collect()
}

/// With many rows, with samples, and with one row, whose products take a kernel of their own.
fn assert_captions_agree(setup: &Setup) {
    let (model, _) = setup.fit(100);
    let examples = [training(), vec![example(9, &["zebra", "tree", "tree"], &[])]].concat();
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    let decoders = [gpu(), OpenDevice::CPU].map(|device| Decoder::new(&model, &device));
    for (images, beam, samples) in
        [(&images[..], 5, 0), (&images[..], 2, 16), (&images[..1], 1, 0), (&images[4..], 1, 0)]
    {
        let settings = DecodeSettings { beam, samples, ..setup.config.decode.clone() };
        let [found, expected] = decoders.each_ref().map(|decoder| {
            let decoded = decoder.caption(images, &setup.config.reason, &settings, 0.01).unwrap();
            Vec::from_iter(decoded.into_iter().map(|decoded| decoded.captioned.caption))
        });
        assert_eq!(found, expected, "a beam of {beam}, and {samples} samples");
    }
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_updowns_gradients_and_updates() {
    struct Gradients;
    impl Task for Gradients {
        type Output = Vec<Vec<f32>>;

        fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
            gradients::<B>("", MatmulPrecision::F32, true, device)
        }
    }
    assert_agree(|device| device.dispatch(Gradients));
    assert_agree(|device| losses_of_updates(&Setup::new(""), device));
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_the_language_models_gradients() {
    struct Gradients;
    impl Task for Gradients {
        type Output = Vec<Vec<f32>>;

        fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
            let of_gpt2 = gradients_of::<B, _>(&with_gpt2(""), new_gpt2, MatmulPrecision::F32, false, device);
            let of_smolvlm = gradients_of::<B, _>(&with_smolvlm(""), new_smolvlm, MatmulPrecision::F32, false, device);
            [of_gpt2, of_smolvlm].concat()
        }
    }
    assert_agree(|device| device.dispatch(Gradients));
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_updowns_captions() {
    assert_captions_agree(&Setup::new("decode.positions=2"));
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_the_language_models_captions() {
    assert_captions_agree(&with_gpt2("decode.method=copy model.max_words=8"));
    assert_captions_agree(&with_smolvlm("decode.method=copy model.max_words=8"));
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_the_losses_and_beliefs_of_a_manual_of_200_000_triplets() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let mut tables = tables();
    for number in tables.classes.len()..600 {
        let name = format!("thing{number}");
        tables.classes.push(Class { spoken: vec![name.clone()], name, boxed: true, ..Class::default() });
        tables.class_vectors.push(NAMES.map(|_| rng.random_range(-0.5..0.5)).to_vec());
    }
    let classes = ClassTable::new(tables.classes.clone());
    let mut collector = StatsCollector::new(&classes);
    training().iter().for_each(|example| collector.add(example).unwrap());
    tables.stats = collector.finish();
    let triplet = |number: usize| {
        let [subject, object] = [(); 2].map(|()| &*classes.rows()[rng.random_range(0..600)].name);
        entry([subject, &format!("relation{}", number % 70), object])
    };
    tables.manual = (0..200_000).map(triplet).collect();
    let mut setup = Setup::new("");
    setup.spec = ModelSpec::new(setup.spec.architecture, setup.spec.protocol, tables).unwrap();
    assert_agree(|device| losses_of_updates(&setup, device));

    let (model, _) = setup.fit(20);
    let examples = training();
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    assert_agree(|device| {
        let beliefs = Decoder::new(&model, device).reason(&images, &setup.config.reason).unwrap();
        beliefs.into_iter().map(|of_image| of_image.after.concat()).collect()
    });
}
