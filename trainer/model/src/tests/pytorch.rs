//! UpDown's loss and gradients against PyTorch's, which `tests/fixtures/write_updown.py` stored.

use burn::backend::Autodiff;
use burn::module::{ModuleMapper, Param};
use burn::tensor::backend::AutodiffBackend;
use mcnoc_compute::host::floats;
use mcnoc_compute::{Reference as Plain, Trainable};
use serde::Deserialize;

use super::backends::gap;
use super::*;
use crate::nodes::NodeTensors;
use crate::text::{Caption, Cue, PackedCaptions, Prompt, TokenId};

const SIZES: &str =
    "model.projection=7 model.embedding=4 model.hidden=5 model.attention=3 model.copy_share=0.5 model.tags=true";

#[derive(Deserialize)]
struct Fixture {
    inputs: Vec<f32>,
    real: Vec<f32>,
    shares: Vec<f32>,
    tags: Vec<f32>,
    captions: Vec<StoredCaption>,
    weights: BTreeMap<String, Vec<f32>>,
    gradients: BTreeMap<String, Vec<f32>>,
    loss: f32,
}

#[derive(Deserialize)]
struct StoredCaption {
    tokens: Vec<usize>,
    image: usize,
    weight: f32,
    cue: Option<Vec<f32>>,
}

/// Puts each weight's gradient in its place.
struct ToGradients<B: AutodiffBackend>(B::Gradients);

impl<B: AutodiffBackend> ModuleMapper<B> for ToGradients<B> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        Param::from_tensor(Tensor::from_inner(param.grad(&self.0).unwrap()))
    }
}

fn assert_agrees<B: Trainable>(fixture: &Fixture) {
    let device = &Default::default();
    let mut model = Setup::new(SIZES).untrained();
    for (name, values) in &fixture.weights {
        let array = model.weights.get_mut(&format!("template.{name}")).unwrap();
        assert_eq!(array.values.len(), values.len(), "{name}");
        array.values.clone_from(values);
    }
    let template = model.upload::<B, _>(UpDown::new, MatmulPrecision::F32, device).template;
    let nodes = NodeTensors {
        detected: Tensor::zeros([2, 4, 7], device),
        inputs: floats(fixture.inputs.clone(), [2, 4, 12], device),
        real: floats(fixture.real.clone(), [2, 4], device),
        tags: Some(floats(fixture.tags.clone(), [2, 4, 6], device)),
        shares: floats(fixture.shares.clone(), [2, 4], device),
        shown: Vec::new(),
        photo_tokens: None,
    };
    let caption = |stored: &StoredCaption| {
        let prompt = Prompt { image: stored.image, cue: stored.cue.clone().map(Cue::Slot) };
        Caption { weight: stored.weight, ..Caption::new(prompt, stored.tokens.iter().copied().map(TokenId).collect()) }
    };
    let captions = PackedCaptions::new(fixture.captions.iter().map(caption).collect());
    let dropout = &mut Dropout::off();
    let hidden =
        template.teacher_force(&template.load_frozen(device), &template.encode(&nodes, dropout), &captions, dropout);
    let loss = template.cross_entropy(&template.load_frozen(device), hidden, &captions, dropout);
    assert!((to_host(loss.clone())[0] / fixture.loss - 1.0).abs() < 1e-5, "{loss} against {}", fixture.loss);

    let gradients = mcnoc_compute::training::weights::read(&template.map(&mut ToGradients::<B>(loss.backward())));
    assert!(gradients.keys().eq(fixture.gradients.keys()));
    for (name, ours) in gradients {
        let gap = gap(&[ours.values], std::slice::from_ref(&fixture.gradients[&name]));
        assert!(gap < 1e-4, "{name} is off by {gap}");
    }
}

#[test]
fn the_tuned_and_the_plain_step_give_pytorchs_loss_and_gradients() {
    let fixture = serde_json::from_str(include_str!("../../tests/fixtures/updown.json")).unwrap();
    assert_agrees::<Autodiff<Cpu>>(&fixture);
    assert_agrees::<Plain>(&fixture);
}
