//! Reads single tensors from a safetensors file, so that one tower loads without the other.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig};
use burn::prelude::*;
use mcnoc_schemas::{Error, Result};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::host::floats;
use crate::linear::Linear;

/// The limit that the format itself sets on its header.
const LONGEST_HEADER: u64 = 100_000_000;

pub(crate) struct Weights<'a, B: Backend> {
    path: &'a Path,
    file: File,
    start: u64,
    tensors: HashMap<String, TensorInfo>,
    device: &'a B::Device,
}

impl<'a, B: Backend> Weights<'a, B> {
    pub(crate) fn open(path: &'a Path, device: &'a B::Device) -> Result<Self> {
        let mut file = File::open(path).map_err(|cause| Error::reading(path, &cause))?;
        let mut read_header = || {
            let mut length = [0; 8];
            file.read_exact(&mut length)?;
            let length = u64::from_le_bytes(length).min(LONGEST_HEADER);
            let header: Metadata = serde_json::from_reader(io::BufReader::new(file.by_ref().take(length)))?;
            if file.metadata()?.len() < 8 + length + header.data_len() as u64 {
                return Err(io::Error::other("it is cut short"));
            }
            Ok((8 + length, header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect()))
        };
        let (start, tensors) = read_header().map_err(|cause| damaged(path, cause))?;
        Ok(Self { path, file, start, tensors, device })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub(crate) fn refuse(&self, problem: impl Display) -> Error {
        damaged(self.path, problem)
    }

    /// A tensor on the host, whose shape must be `expected` wherever that is not 0.
    pub(crate) fn read<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<(Vec<f32>, [usize; D])> {
        let info = self.tensors.get(name).filter(|info| info.dtype == Dtype::F32);
        let info = info.ok_or_else(|| self.refuse(format!("it has no float32 tensor `{name}`")))?;
        let fits = |shape: &[usize; D]| {
            shape.iter().zip(expected).all(|(&size, wanted)| size > 0 && [0, size].contains(&wanted))
        };
        let shape = <[usize; D]>::try_from(&info.shape[..]).ok().filter(fits);
        let shape = shape.ok_or_else(|| self.refuse(format!("`{name}` has the shape {:?}", info.shape)))?;
        let mut file = &self.file;
        let mut bytes = vec![0; 4 * shape.iter().product::<usize>()];
        let read = file
            .seek(SeekFrom::Start(self.start + info.data_offsets.0 as u64))
            .and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|cause| self.refuse(cause))?;
        Ok((bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(), shape))
    }

    pub(crate) fn tensor<const D: usize>(&self, name: &str, expected: [usize; D]) -> Result<Tensor<B, D>> {
        self.read(name, expected).map(|(values, shape)| floats(values, shape, self.device))
    }

    /// A layer from `inputs` to `outputs`, which may be 0 for any number.
    pub(crate) fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let (weight, [outputs, _]) = self.read(&format!("{name}.weight"), [outputs, inputs])?;
        let bias = format!("{name}.bias");
        let bias = if self.has(&bias) { self.read(&bias, [outputs])?.0 } else { vec![0.0; outputs] };
        Ok(Linear::new(weight, bias, self.device))
    }

    pub(crate) fn norm(&self, name: &str, width: usize) -> Result<LayerNorm<B>> {
        let mut norm = LayerNormConfig::new(width).init(self.device);
        norm.gamma = Param::from_tensor(self.tensor(&format!("{name}.weight"), [width])?);
        norm.beta = Some(Param::from_tensor(self.tensor(&format!("{name}.bias"), [width])?));
        Ok(norm)
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(
        path,
        format!("not the weights of a whole OWL-ViT detector ({cause})"),
        "delete it, and get a fresh copy",
    )
}
