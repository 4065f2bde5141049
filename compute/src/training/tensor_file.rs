//! The safetensors container: typed tensors, and one JSON header.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;

use super::weights::{Array, Weights};
use crate::host::stored_floats;
use half::f16;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

const METADATA_KEY: &str = "mcnoc";

/// The numbers that weights are stored as.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Storage {
    /// Exactly.
    Float32,
    /// In half the space, to about three digits.
    Float16,
}

/// What a file is meant to be, for the message that it is not.
#[derive(Clone, Copy)]
pub struct FileKind {
    /// A noun, such as "checkpoint".
    pub name: &'static str,
    /// The command that makes one.
    pub made_by: &'static str,
}

/// A file that is being read. Each tensor is taken out of it once.
pub struct TensorFile<'a> {
    path: &'a Path,
    kind: FileKind,
    header: String,
    tensors: BTreeMap<String, TensorView<'a>>,
}

impl FileKind {
    fn damaged(self, path: &Path, cause: impl Display) -> Error {
        let Self { name, made_by } = self;
        Error::input(path, format!("not a whole mcnoc {name} ({cause})"), format!("copy it again, or run `{made_by}`"))
    }
}

impl<'a> TensorFile<'a> {
    /// `bytes` are the content of the file at `path`.
    pub fn parse(path: &'a Path, bytes: &'a [u8], kind: FileKind) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| kind.damaged(path, cause))?.tensors();
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|cause| kind.damaged(path, cause))?;
        let header = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        let header = header.ok_or_else(|| kind.damaged(path, format!("it has no `{METADATA_KEY}` metadata")))?;
        Ok(Self { path, kind, header: header.clone(), tensors: tensors.into_iter().collect() })
    }

    /// The error that the file is not of its kind.
    pub fn damaged(&self, cause: impl Display) -> Error {
        self.kind.damaged(self.path, cause)
    }

    /// Its JSON header.
    pub fn header<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.header).map_err(|cause| self.damaged(cause))
    }

    /// Whether the tensor `name` is still to be taken.
    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn take(&mut self, name: &str) -> Result<TensorView<'a>> {
        self.tensors.remove(name).ok_or_else(|| self.damaged(format!("there is no tensor `{name}`")))
    }

    /// A tensor of finite floats.
    pub fn floats(&mut self, name: &str) -> Result<Array> {
        let view = self.take(name)?;
        match stored_floats(view.dtype(), view.data()) {
            Some(values) if values.iter().all(|value| value.is_finite()) => {
                Ok(Array { shape: view.shape().to_vec(), values })
            }
            Some(_) => Err(self.damaged(format!("`{name}` holds a value that is not a number"))),
            None => Err(self.damaged(format!("`{name}` is of the type {}", view.dtype()))),
        }
    }

    /// The rows of a matrix of floats.
    pub fn float_rows(&mut self, name: &str) -> Result<Vec<Vec<f32>>> {
        let Array { shape, values } = self.floats(name)?;
        match shape[..] {
            [_, width] if width > 0 => Ok(values.chunks(width).map(<[f32]>::to_vec).collect()),
            _ => Err(self.damaged(format!("`{name}` has the shape {shape:?}"))),
        }
    }

    /// Every tensor that has not been taken.
    pub fn remaining_floats(&mut self) -> Result<Weights> {
        let names = Vec::from_iter(self.tensors.keys().cloned());
        names.into_iter().map(|name| self.floats(&name).map(|array| (name, array))).collect()
    }

    /// The rows of an I32 or I64 tensor of `N` columns.
    pub fn integer_rows<const N: usize>(&mut self, name: &str) -> Result<Vec<[i64; N]>> {
        let view = self.take(name)?;
        let values: Vec<i64> = match (view.dtype(), view.shape()) {
            (Dtype::I32, &[_, columns]) if columns == N => {
                view.data().as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect()
            }
            (Dtype::I64, &[_, columns]) if columns == N => {
                view.data().as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect()
            }
            (dtype, shape) => {
                return Err(self.damaged(format!("`{name}` is {dtype} {shape:?}, and needs {N} integers a row")));
            }
        };
        Ok(values.as_chunks().0.to_vec())
    }
}

struct EncodedTensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// A file that is being written.
#[derive(Default)]
pub struct TensorWriter(Vec<EncodedTensor>);

impl TensorWriter {
    /// Adds a tensor of floats.
    pub fn floats(&mut self, name: &str, shape: &[usize], values: &[f32], storage: Storage) {
        let (dtype, bytes) = match storage {
            Storage::Float32 => (Dtype::F32, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
            Storage::Float16 => {
                (Dtype::F16, values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect())
            }
        };
        self.0.push(EncodedTensor { name: name.to_owned(), dtype, shape: shape.to_vec(), bytes });
    }

    /// As I32 if every value fits, and else as I64.
    pub fn integer_rows<const N: usize>(&mut self, name: &str, rows: impl IntoIterator<Item = [i64; N]>) {
        let values = Vec::from_iter(rows.into_iter().flatten());
        let (dtype, bytes) = match values.iter().map(|&value| i32::try_from(value)).collect::<Result<Vec<_>, _>>() {
            Ok(narrow) => (Dtype::I32, narrow.into_iter().flat_map(i32::to_le_bytes).collect()),
            Err(_) => (Dtype::I64, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
        };
        self.0.push(EncodedTensor { name: name.to_owned(), dtype, shape: vec![values.len() / N, N], bytes });
    }

    /// Writes the file, with `header` as its JSON.
    pub fn finish(self, path: &Path, header: &impl Serialize) -> Result<()> {
        let header = serde_json::to_string(header).map_err(|cause| Error::writing(path, cause))?;
        let views = self
            .0
            .iter()
            .map(|tensor| Ok((&tensor.name, TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.bytes)?)));
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), header)]);
        let bytes =
            views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, Some(metadata)));
        output::write(path, bytes.map_err(|cause| Error::writing(path, cause))?)
    }
}
