//! Reads single tensors from a safetensors file, so that one tower of a model loads without the other.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig};
use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, stored_floats};
use mcnoc_compute::kernels::linear::{FrozenLinear, WeightLayout};
use mcnoc_schemas::{Error, Result};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::config::Family;

pub(crate) type Linear<B> = Box<dyn FrozenLinear<B>>;

/// An open `model.safetensors`.
pub(crate) struct WeightsFile {
    path: PathBuf,
    /// The kind of model, for messages.
    model: &'static str,
    bytes: Arc<Mmap>,
    /// Where the tensors' bytes start.
    start: usize,
    header: Metadata,
}

/// A tensor of floats that still lies in its file. Its type and its shape have been checked.
#[derive(Clone)]
pub(crate) struct Stored<const D: usize> {
    pub(crate) shape: [usize; D],
    bytes: Arc<Mmap>,
    range: Range<usize>,
    dtype: Dtype,
}

fn damaged(path: &Path, model: &str, cause: impl Display) -> Error {
    Error::input(path, format!("not the weights of a whole {model} ({cause})"), "delete it, and get a fresh copy")
}

impl WeightsFile {
    pub(crate) fn open(path: &Path, model: &'static str) -> Result<Self> {
        // SAFETY: the map is only read, and models are replaced by renaming and never changed where they lie.
        #[allow(unsafe_code)]
        let bytes = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        let bytes = bytes.map_err(|cause| Error::reading(path, &cause))?;
        let (length, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| match cause {
            SafeTensorError::MetadataIncompleteBuffer => damaged(path, model, "it is cut short"),
            other => damaged(path, model, other),
        })?;
        Ok(Self { path: path.to_owned(), model, bytes: Arc::new(bytes), start: size_of::<u64>() + length, header })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    pub(crate) fn refuse(&self, problem: impl Display) -> Error {
        damaged(&self.path, self.model, problem)
    }

    /// The tensor `name`, whose shape must be `expected` wherever that is not 0. Leading sizes of 1 do not count.
    pub(crate) fn find<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<Stored<D>> {
        let info = self.header.info(name).ok_or_else(|| self.refuse(format!("it has no tensor `{name}`")))?;
        let padded = [&[1; D], &info.shape[..]].concat();
        let fits = |&(leading, shape): &(&[usize], &[usize; D])| {
            leading.iter().all(|&size| size == 1)
                && shape.iter().zip(expected).all(|(&size, wanted)| size > 0 && [0, size].contains(&wanted))
        };
        let Some((_, &shape)) = padded.split_last_chunk().filter(fits) else {
            return Err(self.refuse(format!("`{name}` has the shape {:?}", info.shape)));
        };
        if stored_floats(info.dtype, &[]).is_none() {
            return Err(self.refuse(format!("`{name}` is {}, and not F32, F16 or BF16", info.dtype)));
        }
        let range = self.start + info.data_offsets.0..self.start + info.data_offsets.1;
        Ok(Stored { shape, bytes: self.bytes.clone(), range, dtype: info.dtype })
    }
}

impl<const D: usize> Stored<D> {
    /// All its values. The file's pages are given back, so that they do not stay in memory beside this copy.
    pub(crate) fn values(&self) -> Vec<f32> {
        let values = stored_floats(self.dtype, &self.bytes[self.range.clone()]).unwrap_or_default();
        // SAFETY: the map is of a file that does not change, so a page that is dropped is read again as it was.
        #[cfg(unix)]
        #[allow(unsafe_code)]
        let _ = unsafe { self.bytes.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        values
    }

    /// One slice along its first axis, such as one token's embedding.
    pub(crate) fn row(&self, row: usize) -> Vec<f32> {
        let length = self.range.len() / self.shape[0];
        stored_floats(self.dtype, &self.bytes[self.range.clone()][row * length..][..length]).unwrap_or_default()
    }
}

/// Makes the layers of a frozen encoder on a device.
pub(crate) struct Loader<'a, B: Backend> {
    pub(crate) file: WeightsFile,
    pub(crate) family: &'static Family,
    pub(crate) device: &'a B::Device,
}

impl<'a, B: Kernels> Loader<'a, B> {
    pub(crate) fn open(path: &Path, family: &'static Family, device: &'a B::Device) -> Result<Self> {
        Ok(Self { file: WeightsFile::open(path, family.name)?, family, device })
    }

    pub(crate) fn tensor<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<Tensor<B, D>> {
        self.file.find(name, expected).map(|stored| floats(stored.values(), stored.shape, self.device))
    }

    /// The bias of the layer `name` as one row, if it has one.
    pub(crate) fn bias(&self, name: &str, outputs: usize) -> Result<Option<Tensor<B, 2>>> {
        let bias = format!("{name}.bias");
        self.file.has(&bias).then(|| self.tensor(&bias, [1, outputs])).transpose()
    }

    /// A layer from `inputs` to `outputs`, which may be 0 for any number.
    pub(crate) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let weight = self.tensor(&format!("{name}.weight"), [outputs, inputs])?;
        let bias = self.bias(name, weight.dims()[0])?;
        Ok(B::freeze(weight, WeightLayout::OutputMajor, bias))
    }

    /// A layer with a bias, each of whose outputs is multiplied by its value in the tensor `gain`.
    pub(crate) fn scaled_linear(&self, name: &str, gain: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let gain = self.tensor(gain, [outputs])?;
        let weight = self.tensor(&format!("{name}.weight"), [outputs, inputs])? * gain.clone().unsqueeze_dim(1);
        let bias = self.tensor(&format!("{name}.bias"), [outputs])? * gain;
        Ok(B::freeze(weight, WeightLayout::OutputMajor, Some(bias.unsqueeze())))
    }

    pub(crate) fn norm(&self, name: &str, width: usize) -> Result<LayerNorm<B>> {
        let mut norm = LayerNormConfig::new(width).with_epsilon(self.family.layer_norm_eps).init(self.device);
        norm.gamma = Param::from_tensor(self.tensor(&format!("{name}.weight"), [width])?);
        norm.beta = Some(Param::from_tensor(self.tensor(&format!("{name}.bias"), [width])?));
        Ok(norm)
    }
}
