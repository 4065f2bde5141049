//! The text tower: a vector for each name, in the space of the regions' features.

use std::collections::BTreeMap;

use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::Result;

use super::FAMILY;
use super::files::OwlVitFiles;
use super::tokeniser::ClipTokeniser;
use crate::text_transformer::TextTransformer;
use crate::weights::Loader;

const DEFAULT_HEADS: usize = 8;
/// Names encoded at once.
const BATCH: usize = 128;

/// Whether two vectors of one name, each at unit length, are from one text tower.
pub fn is_same_vector(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && mcnoc_compute::cpu::simd::dot(a, b) > 0.99
}

type EncodeNames = dyn Fn(&[String]) -> Vec<Vec<f32>> + Send + Sync;

/// Makes vectors of names.
pub struct NameEncoder(Box<EncodeNames>);

impl NameEncoder {
    /// Reads the text tower's weights.
    pub fn load(files: &OwlVitFiles, device: &OpenDevice) -> Result<Self> {
        device.dispatch(Load(files, device.frozen_precision()))
    }

    /// The vector of "a photo of a NAME" for each of `names`, at unit length.
    pub fn vectors(&self, names: &[String]) -> Vec<Vec<f32>> {
        self.0(names)
    }
}

struct Load<'a>(&'a OwlVitFiles, FrozenPrecision);

impl Task for Load<'_> {
    type Output = Result<NameEncoder>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        let loader = Loader::<B::InnerBackend>::open(&self.0.weights, &FAMILY, self.1, device)?;
        let heads = self.0.config.text_config.num_attention_heads.unwrap_or(DEFAULT_HEADS);
        let tower = TextTransformer::load(&loader, "owlvit.text_model", "owlvit.text_projection", heads, true)?;
        let tokeniser = ClipTokeniser::load(self.0, tower.vocabulary_size())?;
        Ok(NameEncoder(Box::new(move |names| name_vectors(&tower, &tokeniser, names))))
    }
}

fn name_vectors<B: Kernels>(tower: &TextTransformer<B>, tokeniser: &ClipTokeniser, names: &[String]) -> Vec<Vec<f32>> {
    let prompt =
        |name: &String| tokeniser.encode(&format!("a photo of a {}", name.replace('_', " ")), tower.max_length());
    let prompts = Vec::from_iter(names.iter().map(prompt));
    // Texts of one length go together, so that none needs padding.
    let mut by_length = BTreeMap::<usize, Vec<usize>>::new();
    prompts.iter().enumerate().for_each(|(index, ids)| by_length.entry(ids.len()).or_default().push(index));
    let mut vectors = vec![Vec::new(); names.len()];
    for batch in by_length.values().flat_map(|indices| indices.chunks(BATCH)) {
        let encoded = tower.vectors(&Vec::from_iter(batch.iter().map(|&index| prompts[index].clone())));
        batch.iter().zip(encoded).for_each(|(&index, vector)| vectors[index] = vector);
    }
    vectors
}
