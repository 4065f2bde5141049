//! The vision transformer of Dosovitskiy et al., "An Image is Worth 16x16 Words", which every image tower here is.

mod positions;

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::frozen_linear::WeightLayout;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_schemas::Result;

use crate::encoder::{Encoder, LayerFormat};
use crate::weights::{Linear, Loader};

/// What a model subtracts from each colour, and then divides it by.
#[derive(Clone, Copy)]
pub struct Normalisation {
    /// The means of red, green and blue, each from 0 to 1.
    pub mean: [f32; 3],
    /// Their standard deviations.
    pub std: [f32; 3],
}

/// How a vision transformer wants a picture: stretched to a square, normalised, and cut into patches.
#[derive(Clone, Copy)]
pub struct PatchLayout {
    /// The patches along one side.
    pub grid: usize,
    /// The pixels along one side of a patch.
    pub patch_size: usize,
    /// How the colours are scaled.
    pub normalisation: Normalisation,
    /// How it is stretched.
    pub filter: Filter,
}

/// The resampling filter that a model was trained with, as Pillow has it.
#[derive(Clone, Copy)]
pub enum Filter {
    /// Catmull-Rom.
    Bicubic,
    /// Lanczos, with three lobes.
    Lanczos,
}

/// Anything that an image tower can look at.
pub trait Picture: Sync {
    /// Its pixels, as `[grid × grid, 3, patch size, patch size]`.
    fn patches(&self, layout: PatchLayout) -> Vec<f32>;
}

/// The names of a vision transformer's weights, and what they do not say.
pub(crate) struct VitFormat<B: Backend> {
    pub(crate) patch_embedding: String,
    pub(crate) position_embedding: String,
    pub(crate) class_embedding: Option<String>,
    pub(crate) pre_layernorm: Option<String>,
    pub(crate) layers: LayerFormat<B>,
    pub(crate) post_layernorm: String,
    pub(crate) heads: usize,
    pub(crate) normalisation: Normalisation,
}

impl<B: Kernels> VitFormat<B> {
    /// CLIP's names within `tower`, without a class token or a first norm.
    pub(crate) fn clip(tower: &str, heads: usize, normalisation: Normalisation) -> Self {
        Self {
            patch_embedding: format!("{tower}.embeddings.patch_embedding"),
            position_embedding: format!("{tower}.embeddings.position_embedding.weight"),
            class_embedding: None,
            pre_layernorm: None,
            layers: LayerFormat::clip(tower),
            post_layernorm: format!("{tower}.post_layernorm"),
            heads,
            normalisation,
        }
    }
}

pub(crate) struct Vit<B: Backend> {
    pub(crate) layout: PatchLayout,
    patch_embedding: Linear<B>,
    /// `[1, width]`, with its position added.
    class_embedding: Option<Tensor<B, 2>>,
    /// `[patches, width]`.
    position_embedding: Tensor<B, 2>,
    pre_layernorm: Option<FrozenNorm<B>>,
    encoder: Encoder<B>,
    post_layernorm: FrozenNorm<B>,
}

impl<B: Kernels> Vit<B> {
    /// `choose_grid` is given the patch size and the grid that the model was trained on.
    pub(crate) fn load(
        loader: &Loader<B>,
        format: &VitFormat<B>,
        choose_grid: impl FnOnce(usize, usize) -> Result<usize>,
    ) -> Result<Self> {
        let kernel = loader.tensor(&format!("{}.weight", format.patch_embedding), [0, 3, 0, 0])?;
        let [width, _, patch_size, columns] = kernel.dims();
        let trained = loader.file.find(&format.position_embedding, [0, width])?.values();
        let (of_class, of_patches) = trained.split_at(if format.class_embedding.is_some() { width } else { 0 });
        let trained_grid = (of_patches.len() / width).isqrt();
        if columns != patch_size || trained_grid == 0 || trained_grid * trained_grid * width != of_patches.len() {
            return Err(loader.file.refuse("its patches or their grid are not square"));
        }
        let grid = choose_grid(patch_size, trained_grid)?;
        let positions = positions::interpolate(of_patches, trained_grid, grid, width);
        let class_embedding =
            format.class_embedding.as_ref().map(|name| loader.tensor(name, [1, width])).transpose()?;
        let bias = loader.bias(&format.patch_embedding, width)?;
        Ok(Self {
            layout: PatchLayout { grid, patch_size, normalisation: format.normalisation, filter: Filter::Bicubic },
            patch_embedding: B::freeze(kernel.flatten(1, 3), WeightLayout::OutputMajor, bias),
            class_embedding: class_embedding.map(|token| token + floats(of_class.to_vec(), [1, width], loader.device)),
            position_embedding: floats(positions, [grid * grid, width], loader.device),
            pre_layernorm: format.pre_layernorm.as_ref().map(|name| loader.norm(name, width)).transpose()?,
            encoder: Encoder::load(loader, &format.layers, width, format.heads, false)?,
            post_layernorm: loader.norm(&format.post_layernorm, width)?,
        })
    }

    pub(crate) fn width(&self) -> usize {
        self.patch_embedding.outputs()
    }

    /// From the patches of one picture after another to `[pictures, tokens, width]`. Any class token is first.
    pub(crate) fn forward(&self, pixels: Vec<f32>) -> Tensor<B, 3> {
        let [patches, width] = self.position_embedding.dims();
        let values = 3 * self.layout.patch_size.pow(2);
        let pictures = pixels.len() / (patches * values);
        let pixels = floats(pixels, [pictures * patches, values], &self.position_embedding.device());
        let embedded = self.patch_embedding.forward(pixels).reshape([pictures, patches, width]);
        let mut tokens = embedded + self.position_embedding.clone().unsqueeze();
        if let Some(class_embedding) = &self.class_embedding {
            tokens = Tensor::cat(vec![class_embedding.clone().unsqueeze().repeat_dim(0, pictures), tokens], 1);
        }
        let shape = tokens.dims();
        let mut rows = tokens.flatten(0, 1);
        if let Some(norm) = &self.pre_layernorm {
            rows = B::frozen_norm(rows, norm);
        }
        B::frozen_norm(self.encoder.forward(rows, shape[1]), &self.post_layernorm).reshape(shape)
    }
}
