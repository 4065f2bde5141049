//! The tuned kernels, and any GPU, against burn's plain operations on the CPU.

use burn::backend::Autodiff;
use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::tensor::backend::AutodiffBackend;
use mcnoc_compute::host::floats;
use mcnoc_compute::{Device, Reference as Plain, Task, Trainable};

use super::language_model::with_gpt2;
use super::*;
use crate::generator::Gpt2;
use crate::mcnoc::NewGenerator;

type Tuned = Autodiff<Cpu>;

/// Wide enough for whole vectors and a remainder.
const SIZES: &str =
    "model.hidden=37 model.attention=19 model.projection=21 train.dropout=0.2 model.copy_share=0.4 model.tags=true";

/// Moves every weight, so that no gradient is 0 only because a layer starts silent.
pub(super) struct Shake;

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

fn gradients<B: Trainable>(
    overrides: &str,
    precision: MatmulPrecision,
    is_padded: bool,
    device: &B::Device,
) -> Vec<Vec<f32>> {
    gradients_of::<B, _>(&Setup::new(&format!("{SIZES} {overrides}")), UpDown::new, precision, is_padded, device)
}

/// The three losses, and then the gradient of each weight.
pub(super) fn gradients_of<B: Trainable, G: TemplateGenerator<B>>(
    setup: &Setup,
    generator: NewGenerator<B, G>,
    precision: MatmulPrecision,
    is_padded: bool,
    device: &B::Device,
) -> Vec<Vec<f32>>
where
    McNoc<B, G>: Module<B>,
{
    let mut examples = training();
    examples[1].annotations.captions.extend(["a horse".into(), "the dog sleeps near a big cat".into()]);
    let network = setup.untrained().upload(generator, precision, device).map(&mut Shake);
    let mut batch = setup.batch(&examples, Phase::Joint, 0);
    if is_padded {
        batch.captions = batch.captions.padded();
    }
    let losses = setup.losses(&network, batch, device);
    let total = losses.clone().total(Terms { template: 0.7, reasoning: 0.4, position: 1.0 }).unwrap();
    let mut collect = Collect::<B>(total.backward(), losses.into_array().map(|loss| to_host(loss.unwrap())).to_vec());
    network.visit(&mut collect);
    collect.1
}

/// The largest difference in any tensor, as a share of that tensor's largest value.
pub(super) fn gap(ours: &[Vec<f32>], plain: &[Vec<f32>]) -> f32 {
    assert!(ours.len() == plain.len() && ours.iter().flatten().all(|value| value.is_finite()));
    let of_tensor = |(ours, plain): (&Vec<f32>, &Vec<f32>)| {
        let largest = plain.iter().fold(1e-3, |largest, value| value.abs().max(largest));
        ours.iter().zip(plain).map(|(a, b)| (a - b).abs() / largest).fold(0.0, f32::max)
    };
    ours.iter().zip(plain).map(of_tensor).fold(0.0, f32::max)
}

/// Padded, as the plain kernels have their captions, so that both draw the same dropout.
fn tuned(precision: MatmulPrecision) -> Vec<Vec<f32>> {
    gradients::<Tuned>("", precision, true, &Default::default())
}

fn captions(decoder: &Decoder) -> Vec<String> {
    let examples = [training(), vec![example(9, &["zebra", "tree", "tree"], &[])]].concat();
    Setup::new("").caption_with(decoder, &examples, 0.01).into_iter().map(|(captioned, _)| captioned.caption).collect()
}

#[test]
fn the_tuned_kernels_give_the_plain_losses_and_gradients() {
    let gap =
        gap(&tuned(MatmulPrecision::F32), &gradients::<Plain>("", MatmulPrecision::F32, false, &Default::default()));
    assert!(gap < 1e-3, "off by {gap}");
}

#[test]
fn the_tuned_kernels_give_the_plain_gradients_without_padding_too() {
    let device = Default::default();
    let no_dropout = "train.dropout=0 objects.weigh_by_count=true";
    let ours = gradients::<Tuned>(no_dropout, MatmulPrecision::F32, false, &device);
    let gap = gap(&ours, &gradients::<Plain>(no_dropout, MatmulPrecision::F32, false, &device));
    assert!(gap < 1e-3, "off by {gap}");
}

#[test]
fn the_tuned_kernels_give_the_plain_captions() {
    let (model, _) = Setup::new("").fit(100);
    let device = Default::default();
    assert_eq!(captions(&Decoder::on::<Cpu>(&model, &device)), captions(&Decoder::on::<Plain>(&model, &device)));
}

#[test]
fn padded_captions_have_the_same_losses() {
    let setup = Setup::new("");
    let (model, _) = setup.fit(10);
    let losses = |batch: TrainingBatch| setup.losses_on_the_cpu(&model, batch).map(|loss| vec![loss.unwrap()]);
    let batch = setup.batch(&training(), Phase::Joint, 0);
    let padded = TrainingBatch { captions: batch.captions.clone().padded(), ..batch.clone() };
    assert!(gap(&losses(padded), &losses(batch)) < 1e-5);
}

#[test]
fn bfloat16_changes_the_losses_a_little() {
    let [rounded, exact] = [MatmulPrecision::Bf16, MatmulPrecision::F32]
        .map(|precision| gradients::<Tuned>("", precision, false, &Default::default()));
    let losses = gap(&rounded[..3], &exact[..3]);
    assert!((1e-6..0.03).contains(&losses), "off by {losses}");
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_gives_the_losses_gradients_and_captions_of_the_cpu() {
    struct Gradients;
    impl Task for Gradients {
        type Output = Vec<Vec<f32>>;

        fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
            gradients::<B>("", MatmulPrecision::F32, false, device)
        }
    }
    struct Gpt2Gradients;
    impl Task for Gpt2Gradients {
        type Output = Vec<Vec<f32>>;

        fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
            gradients_of::<B, _>(&with_gpt2(""), Gpt2::new, MatmulPrecision::F32, false, device)
        }
    }
    let device: Device = std::env::var("MCNOC_DEVICE").as_deref().unwrap_or("cuda:0").parse().unwrap();
    let gpu = device.open().unwrap_or_else(|error| panic!("{error}"));
    assert_ne!(gpu.to_string(), "cpu", "MCNOC_DEVICE names no GPU");
    // Tensor cores may round products to 10 bits.
    let gradients = gap(&gpu.dispatch(Gradients), &tuned(MatmulPrecision::F32));
    assert!(gradients < 1e-2, "losses or gradients are off by {gradients}");

    let of_gpt2 = gap(&gpu.dispatch(Gpt2Gradients), &OpenDevice::CPU.dispatch(Gpt2Gradients));
    assert!(of_gpt2 < 1e-2, "GPT-2's losses or gradients are off by {of_gpt2}");

    let setup = Setup::new("");
    let last = |device: &OpenDevice| {
        let Losses { template, reasoning, .. } = setup.train(&setup.untrained(), Phase::Joint, 5, device).1[4];
        [vec![template.unwrap(), reasoning.unwrap()]]
    };
    let updates = gap(&last(&gpu), &last(&OpenDevice::CPU));
    assert!(updates < 1e-2, "the losses after four updates are off by {updates}");

    let (model, _) = setup.fit(100);
    assert_eq!(captions(&Decoder::new(&model, &gpu)), captions(&Decoder::new(&model, &OpenDevice::CPU)));
    println!("{gpu}: gradients within {gradients:.1e}, losses after updates within {updates:.1e}");
}
