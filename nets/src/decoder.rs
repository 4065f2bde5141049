//! The blocks of a pretrained transformer decoder. Each token lists those that it sees, so that many captions can
//! share one prefix.
//!
//! A [`Decoder`] is frozen, and is trained through its [`Adapters`]. A [`MergedDecoder`] has those added in, and decodes.

use burn::prelude::*;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_compute::kernels::rotary::Rotation;
use mcnoc_compute::kernels::sparse_attention::{KeysAndValues, SparseAttention};
use mcnoc_compute::{FrozenPrecision, Kernels, MatmulPrecision};

use crate::lora::{Adapters, DOWN_PROJ, Lora, O_PROJ, Projection, QKV_PROJ, UP_PROJ};
use crate::weights::Linear;

/// The sizes of a decoder.
#[derive(Clone, Copy, Debug)]
pub struct DecoderShape {
    /// The width of its hidden states.
    pub hidden_size: usize,
    /// The number of its blocks.
    pub layers: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) heads: usize,
    /// Several query heads may share each of these.
    pub(crate) key_value_heads: usize,
    /// Whether the feed-forward layer has SwiGLU in place of GELU.
    pub(crate) is_gated: bool,
    /// The base of its rotary positions. Without one, the inputs have their positions added already.
    pub(crate) rope_theta: Option<f32>,
}

impl DecoderShape {
    pub(crate) fn key_width(self) -> usize {
        self.hidden_size / self.heads * self.key_value_heads
    }

    /// The angles of tokens that see `visible`, whose number gives each one's position.
    fn rotation<B: Backend>(self, visible: &[Vec<usize>], device: &B::Device) -> Option<Rotation<B>> {
        let half = self.hidden_size / self.heads / 2;
        let theta = self.rope_theta?;
        let frequencies = Vec::from_iter((0..half).map(|pair| theta.powf(pair as f32 / half as f32).recip()));
        let angles =
            visible.iter().flat_map(|seen| frequencies.iter().map(|frequency| (seen.len() - 1) as f32 * frequency));
        let (sin, cos) = angles.map(f32::sin_cos).unzip();
        let [cos, sin] = [cos, sin].map(|values| floats(values, [visible.len(), half], device));
        Some(Rotation { cos, sin })
    }

    /// The inputs and outputs of a block's projections: to queries, keys and values, from the attention, and into and
    /// out of the feed-forward layer.
    pub fn projections(self) -> [[usize; 2]; 4] {
        let Self { hidden_size, intermediate_size, .. } = self;
        [
            [hidden_size, hidden_size + 2 * self.key_width()],
            [hidden_size, hidden_size],
            [hidden_size, if self.is_gated { 2 * intermediate_size } else { intermediate_size }],
            [intermediate_size, hidden_size],
        ]
    }
}

/// What every norm of a decoder adds to the variance.
pub(crate) const EPSILON: f32 = 1e-5;

/// The pretrained weights on a device. None of them is a parameter.
#[derive(Debug, Module)]
pub struct Decoder<B: Backend> {
    pub(crate) layers: Vec<Block<B>>,
    pub(crate) norm: FrozenNorm<B>,
    #[module(skip)]
    pub(crate) shape: DecoderShape,
}

#[derive(Debug, Module)]
pub(crate) struct Block<B: Backend> {
    pub(crate) norms: BlockNorms<B>,
    pub(crate) projections: [Projection<B>; 4],
}

#[derive(Debug, Module)]
pub(crate) struct BlockNorms<B: Backend> {
    pub(crate) input_layernorm: FrozenNorm<B>,
    pub(crate) post_attention_layernorm: FrozenNorm<B>,
}

/// A decoder with its adapters added in, and its weights prepared for inference.
pub struct MergedDecoder<B: Backend> {
    layers: Vec<(BlockNorms<B>, [Linear<B>; 4])>,
    norm: FrozenNorm<B>,
    shape: DecoderShape,
}

/// For each block, the keys and values of each earlier call. A clone shares them.
#[derive(Clone)]
pub struct KeyValueCache<B: Backend>(Vec<Vec<KeysAndValues<B>>>);

/// One block. `project` applies the projection at a place. It returns the new tokens' keys and values too.
fn block<B: Kernels>(
    hidden: Tensor<B, 2>,
    shape: DecoderShape,
    norms: &BlockNorms<B>,
    project: impl Fn(usize, Tensor<B, 2>) -> Tensor<B, 2>,
    cache: &[KeysAndValues<B>],
    visible: &[Vec<usize>],
    rotation: Option<&Rotation<B>>,
) -> (Tensor<B, 2>, KeysAndValues<B>) {
    let projected = project(QKV_PROJ, B::frozen_norm(hidden.clone(), &norms.input_layernorm));
    let first_key = shape.hidden_size;
    let first_value = first_key + shape.key_width();
    let [queries, keys, values] = [0..first_key, first_key..first_value, first_value..first_value + shape.key_width()]
        .map(|columns| B::columns(projected.clone(), columns));
    let [queries, keys] = match rotation {
        Some(rotation) => [queries, keys].map(|rows| B::rotary(rows, rotation.clone())),
        None => [queries, keys],
    };
    let new = KeysAndValues { keys, values };
    let attended =
        B::sparse_attention(SparseAttention { queries, new: new.clone(), cache, visible, heads: shape.heads });
    let hidden = project(O_PROJ, attended) + hidden;
    let expanded = project(UP_PROJ, B::frozen_norm(hidden.clone(), &norms.post_attention_layernorm));
    let activated = if shape.is_gated { B::swiglu(expanded) } else { B::tanh_gelu(expanded) };
    (project(DOWN_PROJ, activated) + hidden, new)
}

impl<B: Kernels> Decoder<B> {
    /// The last hidden state of each of `inputs`, which are embeddings. `visible` has the tokens that each sees.
    pub fn forward(
        &self,
        inputs: Tensor<B, 2>,
        visible: &[Vec<usize>],
        adapters: &Adapters<B>,
        precision: MatmulPrecision,
    ) -> Tensor<B, 2> {
        let rotation = self.shape.rotation(visible, &inputs.device());
        let mut hidden = inputs;
        for (layer, adapters) in self.layers.iter().zip(&adapters.blocks) {
            let project =
                |place: usize, input| layer.projections[place].forward(input, adapters.each()[place], precision);
            hidden = block(hidden, self.shape, &layer.norms, project, &[], visible, rotation.as_ref()).0;
        }
        B::frozen_norm(hidden, &self.norm)
    }

    /// Adds `adapters` in.
    pub fn merged(self, adapters: &Adapters<B>) -> MergedDecoder<B> {
        MergedDecoder::new(self.layers.into_iter(), self.norm, self.shape, adapters, FrozenPrecision::F32)
    }
}

impl<B: Kernels> MergedDecoder<B> {
    /// It lets go of each of `blocks` before it takes the next.
    pub(crate) fn new(
        blocks: impl Iterator<Item = Block<B>>,
        norm: FrozenNorm<B>,
        shape: DecoderShape,
        adapters: &Adapters<B>,
        precision: FrozenPrecision,
    ) -> Self {
        let merge = |(Block { norms, projections }, adapters): (Block<B>, [&Lora<B>; 4])| {
            (norms, std::array::from_fn(|place| projections[place].merged(adapters[place], precision)))
        };
        Self { layers: blocks.zip(adapters.blocks.iter().map(|block| block.each())).map(merge).collect(), norm, shape }
    }

    /// A cache of no tokens.
    pub fn empty_cache(&self) -> KeyValueCache<B> {
        KeyValueCache(vec![Vec::new(); self.layers.len()])
    }

    /// The last hidden state of each of `inputs`, which it adds to `cache`. They are numbered on from the cached tokens.
    pub fn forward(&self, inputs: Tensor<B, 2>, visible: &[Vec<usize>], cache: &mut KeyValueCache<B>) -> Tensor<B, 2> {
        let rotation = self.shape.rotation(visible, &inputs.device());
        let mut hidden = inputs;
        for ((norms, projections), cache) in self.layers.iter().zip(&mut cache.0) {
            let project = |place: usize, input| projections[place].forward(input);
            let (output, new) = block(hidden, self.shape, norms, project, cache, visible, rotation.as_ref());
            cache.push(new);
            hidden = output;
        }
        B::frozen_norm(hidden, &self.norm)
    }
}
