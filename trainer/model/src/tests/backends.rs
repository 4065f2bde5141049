//! The tuned kernels against burn's plain operations on the CPU.

use burn::backend::Autodiff;
use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::tensor::backend::AutodiffBackend;
use mcnoc_compute::host::floats;
use mcnoc_compute::{Reference as Plain, Trainable};

use super::*;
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

pub(super) fn gradients<B: Trainable>(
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
    generator: impl NewGenerator<B, G>,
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
    assert_eq!(
        captions(&Decoder::on::<Cpu>(&model, mcnoc_compute::FrozenPrecision::F32, &device)),
        captions(&Decoder::on::<Plain>(&model, mcnoc_compute::FrozenPrecision::F32, &device))
    );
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
fn accumulated_gradients_give_the_updates_of_the_whole_batch() {
    let setup = Setup::new("train.template.optimiser=sgd train.reasoning.optimiser=sgd");
    let [whole, in_parts] = [1, 3].map(|parts| {
        let settings = &setup.config.train;
        let mut trainer =
            PhaseTrainer::new(&setup.untrained(), &Weights::new(), settings, Phase::Joint, 0..3, &OpenDevice::CPU);
        for step in 0..3 {
            let batch = TrainingBatch::in_parts(&training(), &[], &setup.spec, settings, Phase::Joint, step, parts);
            trainer.step(step, batch.unwrap());
        }
        let of_step = |step: Losses| [step.template, step.reasoning, step.position].map(Option::unwrap).to_vec();
        Vec::from_iter(trainer.take_losses().into_iter().map(of_step))
    });
    assert!(whole[2][0] < whole[0][0] && gap(&in_parts, &whole) < 1e-4, "{in_parts:?} against {whole:?}");
}

#[test]
fn bfloat16_changes_the_losses_a_little() {
    let [rounded, exact] = [MatmulPrecision::Bf16, MatmulPrecision::F32]
        .map(|precision| gradients::<Tuned>("", precision, false, &Default::default()));
    let losses = gap(&rounded[..3], &exact[..3]);
    assert!((1e-6..0.03).contains(&losses), "off by {losses}");
}
