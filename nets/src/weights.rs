//! Reads single tensors from a safetensors file, so that one tower of a model loads without the other.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::cpu::int8::QuantisedMatrix;
use mcnoc_compute::host::{floats, stored_floats};
use mcnoc_compute::kernels::frozen_linear::{FrozenLinear, QuantisedLinear, WeightLayout};
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_compute::{FrozenPrecision, Kernels};
use mcnoc_schemas::{Error, Result};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::config::Family;
use crate::int8_cache::Int8Cache;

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

#[allow(unsafe_code)]
pub(crate) fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: the map is only read, and weights are replaced by renaming and never changed where they lie.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) })
}

impl WeightsFile {
    pub(crate) fn open(path: &Path, model: &'static str) -> Result<Self> {
        let bytes = map(path).map_err(|cause| Error::reading(path, &cause))?;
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
    /// Only if its inner layers are to be in int8.
    int8_cache: Option<Int8Cache>,
}

impl<'a, B: Kernels> Loader<'a, B> {
    pub(crate) fn open(
        path: &Path,
        family: &'static Family,
        precision: FrozenPrecision,
        device: &'a B::Device,
    ) -> Result<Self> {
        let file = WeightsFile::open(path, family.name)?;
        let int8_cache = (precision == FrozenPrecision::Int8).then(|| Int8Cache::of_weights(path)).transpose()?;
        Ok(Self { file, family, device, int8_cache })
    }

    pub(crate) fn tensor<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<Tensor<B, D>> {
        self.file.find(name, expected).map(|stored| floats(stored.values(), stored.shape, self.device))
    }

    /// The bias of the layer `name` as one row, if it has one.
    pub(crate) fn bias(&self, name: &str, outputs: usize) -> Result<Option<Tensor<B, 2>>> {
        let bias = format!("{name}.bias");
        self.file.has(&bias).then(|| self.tensor(&bias, [1, outputs])).transpose()
    }

    /// A layer in f32 from `inputs` to `outputs`, which may be 0 for any number. It is for a network's first and last
    /// layers, which are small, and whose errors nothing evens out.
    pub(crate) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let weight = self.tensor(&format!("{name}.weight"), [outputs, inputs])?;
        let bias = self.bias(name, weight.dims()[0])?;
        Ok(B::freeze(weight, WeightLayout::OutputMajor, bias))
    }

    /// The layers `names` side by side, each from `inputs` to `outputs`, in the loader's precision. With the tensor
    /// `gain`, each output is multiplied by its value in that.
    pub(crate) fn inner_linear(
        &self,
        names: &[String],
        gain: Option<&str>,
        inputs: usize,
        outputs: usize,
    ) -> Result<Linear<B>> {
        let mut parts = Vec::new();
        let mut biases = Vec::new();
        for name in names {
            let part = self.file.find(&format!("{name}.weight"), [outputs, inputs])?;
            biases.push(
                self.bias(name, part.shape[0])?.unwrap_or_else(|| Tensor::zeros([1, part.shape[0]], self.device)),
            );
            parts.push(part);
        }
        let bias = Tensor::cat(biases, 1);
        let [_, outputs] = bias.dims();
        let gain = gain.map(|gain| self.file.find(gain, [1, outputs])).transpose()?.map(|gain| gain.values());
        let weight = || {
            let mut weight = Vec::from_iter(parts.iter().map(Stored::values)).concat();
            for (row, gain) in weight.chunks_mut(inputs).zip(gain.iter().flatten()) {
                row.iter_mut().for_each(|value| *value *= gain);
            }
            weight
        };
        let bias = Some(gain.iter().fold(bias, |bias, gain| bias * floats(gain.clone(), [1, outputs], self.device)));
        Ok(match &self.int8_cache {
            Some(cache) => {
                let quantise = || QuantisedMatrix::new(&weight(), inputs);
                QuantisedLinear::boxed(cache.matrix(&names[0], [inputs, outputs], quantise), bias)
            }
            None => B::freeze(floats(weight(), [outputs, inputs], self.device), WeightLayout::OutputMajor, bias),
        })
    }

    pub(crate) fn norm(&self, name: &str, width: usize) -> Result<FrozenNorm<B>> {
        let row = |part: &str| self.tensor(&format!("{name}.{part}"), [1, width]);
        Ok(FrozenNorm { gain: row("weight")?, bias: Some(row("bias")?), epsilon: self.family.layer_norm_eps as f32 })
    }
}
