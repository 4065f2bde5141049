//! SmolVLM's image tower and its connector: from a whole photo, in one tile, to the decoder's inputs.

use burn::prelude::*;
use mcnoc_compute::host::to_host;
use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::Result;

use super::{FAMILY, SmolVlm};
use crate::siglip::NORMALISATION;
use crate::vit::{Filter, PatchLayout, Picture, Vit, VitFormat};
use crate::weights::Loader;

pub(super) const TOWER: &str = "model.vision_model";
pub(super) const DEFAULT_HEADS: usize = 16;

type EncodePatches = dyn Fn(Vec<f32>) -> Vec<f32> + Send + Sync;

/// Turns photos into SmolVLM's photo tokens.
pub struct PhotoEncoder {
    layout: PatchLayout,
    width: usize,
    encode: Box<EncodePatches>,
}

impl PhotoEncoder {
    /// Reads the image tower of `model`.
    pub fn load(model: &SmolVlm, device: &OpenDevice) -> Result<Self> {
        device.dispatch(Load(model, device.frozen_precision()))
    }

    /// How it wants a photo.
    pub fn layout(&self) -> PatchLayout {
        self.layout
    }

    /// The values of one token.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The tokens of `picture`, one after another.
    pub fn tokens(&self, picture: &dyn Picture) -> Vec<f32> {
        (self.encode)(picture.patches(self.layout))
    }
}

struct Load<'a>(&'a SmolVlm, FrozenPrecision);

impl Task for Load<'_> {
    type Output = Result<PhotoEncoder>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        let files = &*self.0.0;
        let loader = Loader::<B::InnerBackend>::open(&files.weights, &FAMILY, self.1, device)?;
        let vit = Vit::load(&loader, &VitFormat::clip(TOWER, files.vision_heads, NORMALISATION), |_, grid| Ok(grid))?;
        let factor = files.scale_factor;
        let width = files.shape.hidden_size;
        let modality_projection =
            loader.linear("model.connector.modality_projection.proj", vit.width() * factor * factor, width)?;
        let layout = PatchLayout { filter: Filter::Lanczos, ..vit.layout };
        let encode = move |pixels| {
            B::InnerBackend::scoped(|| {
                to_host(modality_projection.forward(pixel_shuffle(vit.forward(pixels), layout.grid, factor)))
            })
        };
        Ok(PhotoEncoder { layout, width, encode: Box::new(encode) })
    }
}

/// Joins each square of `factor` by `factor` patches into one row. `patches` is `[1, grid × grid, width]`.
fn pixel_shuffle<B: Backend>(patches: Tensor<B, 3>, grid: usize, factor: usize) -> Tensor<B, 2> {
    let side = grid / factor;
    let strip = factor * patches.dims()[2];
    patches.reshape([side, factor, side, strip]).swap_dims(1, 2).reshape([side * side, factor * strip])
}
