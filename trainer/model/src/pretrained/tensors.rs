//! The tensors of a pretrained model, read from its file when they are needed.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use mcnoc_compute::host::stored_floats;
use mcnoc_schemas::{Error, Result};
use memmap2::Mmap;
use safetensors::SafeTensors;
use safetensors::tensor::TensorInfo;

pub(super) struct Tensors {
    bytes: Mmap,
    /// Where the tensors' bytes start.
    start: usize,
    infos: HashMap<String, TensorInfo>,
}

impl Tensors {
    /// The file must have each of `expected`, at its shape, with or without the prefix `transformer.`.
    pub(super) fn open(path: &Path, expected: impl Iterator<Item = (String, Vec<usize>)>) -> Result<Self> {
        let damaged = |cause: String| {
            Error::input(path, format!("not the weights of a whole GPT-2 ({cause})"), "delete it, and get a fresh copy")
        };
        // SAFETY: the map is only read, and models are replaced by renaming and never changed where they lie.
        #[allow(unsafe_code)]
        let bytes = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        let bytes = bytes.map_err(|cause| Error::reading(path, &cause))?;
        let (length, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(cause.to_string()))?;
        let find = |(name, shape): (String, Vec<usize>)| match header
            .info(&name)
            .or_else(|| header.info(&format!("transformer.{name}")))
        {
            Some(info) if info.shape == shape && stored_floats(info.dtype, &[]).is_some() => Ok((name, info.clone())),
            Some(info) => {
                Err(damaged(format!("`{name}` is {} {:?}, and needs floats {shape:?}", info.dtype, info.shape)))
            }
            None => Err(damaged(format!("it has no tensor `{name}`"))),
        };
        Ok(Self { infos: expected.map(find).collect::<Result<_>>()?, start: size_of::<u64>() + length, bytes })
    }

    pub(super) fn value_count(&self, name: &str) -> usize {
        self.infos[name].shape.iter().product()
    }

    pub(super) fn read(&self, name: &str) -> Vec<f32> {
        let TensorInfo { dtype, data_offsets: (first, end), .. } = self.infos[name];
        stored_floats(dtype, &self.bytes[self.start + first..self.start + end]).unwrap_or_default()
    }

    pub(super) fn read_row(&self, name: &str, row: usize) -> Vec<f32> {
        let TensorInfo { dtype, ref shape, data_offsets: (first, end) } = self.infos[name];
        let length = (end - first) / shape[0];
        stored_floats(dtype, &self.bytes[self.start + first + row * length..][..length]).unwrap_or_default()
    }
}
