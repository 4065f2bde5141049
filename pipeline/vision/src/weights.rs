//! Reads single tensors from a safetensors file, so that one tower loads without the other.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::Path;

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig};
use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, stored_floats};
use mcnoc_compute::kernels::linear::{FrozenLinear, WeightLayout};
use mcnoc_schemas::{Error, Result};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{SafeTensorError, SafeTensors};

/// A linear layer of either tower.
pub(crate) type Linear<B> = Box<dyn FrozenLinear<B>>;

/// The bytes before the header, which give its length.
const PREFIX: usize = size_of::<u64>();

/// The kinds of model that this crate runs.
#[derive(Clone, Copy)]
pub(crate) enum Family {
    OwlVit,
    Siglip,
    Dinov2,
}

impl Family {
    /// The epsilon of its layer norms.
    pub(crate) fn epsilon(self) -> f64 {
        match self {
            Self::OwlVit => 1e-5,
            Self::Siglip | Self::Dinov2 => 1e-6,
        }
    }

    /// Its activation, as `config.json` names it.
    pub(crate) fn activation_name(self) -> &'static str {
        match self {
            Self::OwlVit => "quick_gelu",
            Self::Siglip => "gelu_pytorch_tanh",
            Self::Dinov2 => "gelu",
        }
    }
}

pub(crate) struct Weights<'a, B: Backend> {
    pub(crate) family: Family,
    path: &'a Path,
    file: File,
    /// Where the tensors' bytes start.
    start: usize,
    header: Metadata,
    device: &'a B::Device,
}

/// Each tensor is read from a map of its own, so that the file's pages never stay in memory beside the weights.
#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read, and models are replaced by renaming and never changed where they lie.
    unsafe { Mmap::map(file) }
}

impl<'a, B: Kernels> Weights<'a, B> {
    pub(crate) fn open(path: &'a Path, family: Family, device: &'a B::Device) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::reading(path, &cause))?;
        let bytes = map(&file).map_err(|cause| Error::reading(path, &cause))?;
        let (length, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| match cause {
            SafeTensorError::MetadataIncompleteBuffer => damaged(path, family, "it is cut short"),
            other => damaged(path, family, other),
        })?;
        Ok(Self { family, path, file, start: PREFIX + length, header, device })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    pub(crate) fn refuse(&self, problem: impl Display) -> Error {
        damaged(self.path, self.family, problem)
    }

    /// A tensor on the host, whose shape must be `expected` wherever that is not 0.
    pub(crate) fn read<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<(Vec<f32>, [usize; D])> {
        let info = self.header.info(name).ok_or_else(|| self.refuse(format!("it has no tensor `{name}`")))?;
        let fits = |shape: &[usize; D]| {
            shape.iter().zip(expected).all(|(&size, wanted)| size > 0 && [0, size].contains(&wanted))
        };
        let shape = <[usize; D]>::try_from(&info.shape[..]).ok().filter(fits);
        let shape = shape.ok_or_else(|| self.refuse(format!("`{name}` has the shape {:?}", info.shape)))?;
        let bytes = map(&self.file).map_err(|cause| Error::reading(self.path, &cause))?;
        let (first, end) = info.data_offsets;
        let bytes = bytes.get(self.start + first..self.start + end).ok_or_else(|| self.refuse("it is cut short"))?;
        let values = stored_floats(info.dtype, bytes);
        Ok((values.ok_or_else(|| self.refuse(format!("`{name}` is {}, and not F32, F16 or BF16", info.dtype)))?, shape))
    }

    pub(crate) fn tensor<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<Tensor<B, D>> {
        self.read(name, expected).map(|(values, shape)| floats(values, shape, self.device))
    }

    /// A layer from `inputs` to `outputs`, which may be 0 for any number.
    pub(crate) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let weight = self.tensor(&format!("{name}.weight"), [outputs, inputs])?;
        let bias = format!("{name}.bias");
        let bias = self.has(&bias).then(|| self.tensor(&bias, [weight.dims()[0]])).transpose()?;
        Ok(B::freeze(weight, WeightLayout::OutputMajor, bias.map(Tensor::unsqueeze)))
    }

    /// The same with a bias, and with each output multiplied by its value in the tensor `gain`.
    pub(crate) fn scaled_linear(&self, name: &str, gain: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let gain = self.tensor(gain, [outputs])?;
        let weight = self.tensor(&format!("{name}.weight"), [outputs, inputs])? * gain.clone().unsqueeze_dim(1);
        let bias = self.tensor(&format!("{name}.bias"), [outputs])? * gain;
        Ok(B::freeze(weight, WeightLayout::OutputMajor, Some(bias.unsqueeze())))
    }

    pub(crate) fn norm(&self, name: &str, width: usize) -> Result<LayerNorm<B>> {
        let mut norm = LayerNormConfig::new(width).with_epsilon(self.family.epsilon()).init(self.device);
        norm.gamma = Param::from_tensor(self.tensor(&format!("{name}.weight"), [width])?);
        norm.beta = Some(Param::from_tensor(self.tensor(&format!("{name}.bias"), [width])?));
        Ok(norm)
    }
}

fn damaged(path: &Path, family: Family, cause: impl Display) -> Error {
    let model = match family {
        Family::OwlVit => "OWL-ViT detector",
        Family::Siglip => "SigLIP model",
        Family::Dinov2 => "DINOv2 model",
    };
    Error::input(path, format!("not the weights of a whole {model} ({cause})"), "delete it, and get a fresh copy")
}
