//! The tuned kernels, and any GPU, against burn's plain operations on the CPU.

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use mcnoc_vision::host::floats;

use super::*;
use crate::layers::Kernels;

/// Wide enough for whole vectors and a remainder.
const SIZES: &str =
    "model.hidden=37 model.attention=19 model.projection=21 train.dropout=0.2 model.copy_share=0.4 model.tags=true";

/// Moves every weight, so that no gradient is 0 only because a layer starts silent.
struct Shake;

impl<B: Backend> ModuleMapper<B> for Shake {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        let shaken =
            to_host(param.val()).into_iter().enumerate().map(|(n, value)| value + 0.3 * (1.0 + 1.7 * n as f32).sin());
        Param::from_tensor(floats(shaken.collect(), param.dims(), &param.device()))
    }
}

struct Collect<B: AutodiffBackend>(B::Gradients, Vec<Vec<f32>>);

impl<B: AutodiffBackend> ModuleVisitor<B> for Collect<B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.1.push(to_host(param.grad(&self.0).expect("every weight has a gradient")));
    }
}

/// The three losses, and then the gradient of each weight.
fn gradients<B: AutodiffBackend>(kernels: Kernels, is_padded: bool, device: &B::Device) -> Vec<Vec<f32>> {
    let (knowledge, mut examples) = (knowledge(SIZES), training());
    examples[1].annotations.captions.extend(["a horse".into(), "the dog sleeps near a big cat".into()]);
    let model = McNoc::<B>::with_kernels(&knowledge, kernels, device).map(&mut Shake);
    let mut batch = Batch::new(&examples, &knowledge, Phase::Joint, 0, device);
    if is_padded {
        batch.captions = batch.captions.padded();
    }
    let losses = losses_of(&model, &batch, &knowledge, device).map(Option::unwrap);
    let total = losses[0].clone() * 0.7 + losses[1].clone() * 0.4 + losses[2].clone();
    let mut collect = Collect::<B>(total.backward(), losses.map(to_host).to_vec());
    model.visit(&mut collect);
    collect.1
}

/// The largest difference in any tensor, as a share of that tensor's largest value.
fn gap(ours: &[Vec<f32>], plain: &[Vec<f32>]) -> f32 {
    assert!(ours.len() == plain.len() && ours.iter().flatten().all(|value| value.is_finite()));
    let of_tensor = |(ours, plain): (&Vec<f32>, &Vec<f32>)| {
        let largest = plain.iter().fold(1e-3, |largest, value| value.abs().max(largest));
        ours.iter().zip(plain).map(|(a, b)| (a - b).abs() / largest).fold(0.0, f32::max)
    };
    ours.iter().zip(plain).map(of_tensor).fold(0.0, f32::max)
}

fn on_the_cpu(kernels: Kernels, is_padded: bool) -> Vec<Vec<f32>> {
    gradients::<Autodiff<Cpu>>(kernels, is_padded, &Default::default())
}

fn captions<B: Backend>(path: &std::path::Path, kernels: Kernels, device: &B::Device) -> Vec<String> {
    let (knowledge, stored) = checkpoint::load::<B>(path, device).unwrap();
    let model = McNoc::with_kernels(&knowledge, kernels, device).load_record(stored.into_record());
    let examples = [training(), vec![example(9, &["zebra", "tree", "tree"], &[])]].concat();
    let captioning = Captioning::new(&knowledge, &model, &knowledge.config.reason, &knowledge.config.decode, device);
    let captioned = captioning.caption(&Vec::from_iter(examples.iter().map(|example| &example.image)), 0.01);
    captioned.into_iter().map(|(captioned, _)| captioned.caption).collect()
}

fn fitted() -> tempfile::TempPath {
    let (knowledge, path) = (knowledge(""), tempfile::NamedTempFile::new().unwrap().into_temp_path());
    save(&path, &knowledge, &fit(&knowledge, 100).0);
    path
}

#[test]
fn the_tuned_kernels_give_the_plain_losses_and_gradients() {
    for is_padded in [false, true] {
        let gap = gap(&on_the_cpu(Kernels::Tuned, is_padded), &on_the_cpu(Kernels::Plain, is_padded));
        assert!(gap < 1e-3, "off by {gap}");
    }
}

#[test]
fn the_tuned_kernels_give_the_plain_captions() {
    let (path, device) = (fitted(), Default::default());
    assert_eq!(captions::<Cpu>(&path, Kernels::Tuned, &device), captions::<Cpu>(&path, Kernels::Plain, &device));
}

#[test]
fn padded_captions_have_the_same_losses() {
    let (knowledge, device) = (knowledge(""), Default::default());
    let model = fit(&knowledge, 10).0;
    let losses = |batch: &Batch<Cpu>| losses_of(&model, batch, &knowledge, &device).map(|loss| to_host(loss.unwrap()));
    let mut batch = Batch::new(&training(), &knowledge, Phase::Joint, 0, &device);
    let exact = losses(&batch);
    batch.captions = batch.captions.padded();
    assert!(gap(&losses(&batch), &exact) < 1e-5);
}

#[test]
fn bfloat16_changes_the_losses_a_little() {
    let gap = gap(&on_the_cpu(Kernels::Bf16, false)[..3], &on_the_cpu(Kernels::Plain, false)[..3]);
    assert!((1e-6..0.03).contains(&gap), "off by {gap}");
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_the_losses_gradients_and_captions_of_the_cpu() {
    struct Compare;
    impl Job for Compare {
        type Output = ();

        fn run<B: AutodiffBackend>(self, device: &B::Device) {
            assert!(!mcnoc_vision::tuned::is_cpu::<B>(), "MCNOC_DEVICE names no GPU");
            // Tensor cores may round products to 10 bits.
            let gradients = gap(&gradients::<B>(Kernels::Plain, false, device), &on_the_cpu(Kernels::Tuned, true));
            assert!(gradients < 1e-2, "losses or gradients are off by {gradients}");

            let knowledge = knowledge("");
            let mut trainer = trained::<B>(&knowledge, Phase::Joint, 5, None, device);
            let last = |losses: Vec<Losses>| [[losses[4].template, losses[4].reasoning].map(Option::unwrap).to_vec()];
            let updates = gap(&last(trainer.losses()), &last(fit(&knowledge, 5).1));
            assert!(updates < 1e-2, "the losses after four updates are off by {updates}");

            let path = fitted();
            let expected = captions::<Cpu>(&path, Kernels::Tuned, &Default::default());
            assert_eq!(captions::<B::InnerBackend>(&path, Kernels::Plain, device), expected);
            println!("{device:?}: gradients within {gradients:.1e}, losses after updates within {updates:.1e}");
        }
    }
    let device: crate::Device = std::env::var("MCNOC_DEVICE").as_deref().unwrap_or("cuda:0").parse().unwrap();
    device.run(Compare).unwrap_or_else(|error| panic!("{error}"));
}
