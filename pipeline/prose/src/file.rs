//! A neural parser as a safetensors file, and the pretrained encoder that it needs.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use mcnoc_compute::Cpu;
use mcnoc_compute::training::tensor_file::{FileKind, Storage, TensorFile, TensorWriter};
use mcnoc_compute::training::weights::{self, Weights};
use mcnoc_download::{model_folder_with, probe_model_with};
use mcnoc_nets::bert::Bert;
use mcnoc_nets::biaffine::Biaffine;
use mcnoc_runner::remembered_hash;
use mcnoc_schemas::config::ParserSettings;
use mcnoc_schemas::{Config, Error, Result};
use serde::{Deserialize, Serialize};

/// Its card lies beside it.
const BUILT_IN: &[u8] = include_bytes!("../model/english.safetensors");
const KIND: FileKind = FileKind { name: "neural parser", made_by: "make parser" };
/// Any change to the network, the tags or the relations needs a new version.
const VERSION: u32 = 1;
const ENCODER_KEY: &str = "parser.encoder";

#[derive(Deserialize, Serialize)]
pub(crate) struct Header {
    parser_version: u32,
    /// The name that it was fitted with.
    pub(crate) encoder: String,
    /// The SHA-256 of that encoder's weights.
    pub(crate) encoder_sha256: String,
    /// The steps that it has been fitted for.
    pub(crate) steps: usize,
}

/// The model of `parser.encoder`.
pub struct Encoder {
    pub(crate) bert: Bert,
    name: String,
    /// The SHA-256 of its weights.
    pub sha256: String,
}

impl Encoder {
    /// It is downloaded if the hub's cache lacks it.
    pub fn open(config: &Config) -> Result<Self> {
        let name = &config.parser.encoder;
        let folder = model_folder_with(name, &Bert::FILES, ENCODER_KEY, &config.fetch).map_err(with_other_remedy)?;
        let bert = Bert::open(&folder)?;
        if !Biaffine::<Cpu>::fits(&bert) {
            return Err(Error::setting(
                ENCODER_KEY,
                "it has too few positions for a long sentence",
                "name a usual BERT",
            ));
        }
        Ok(Self { bert, name: name.clone(), sha256: remembered_hash(&folder.join("model.safetensors"))? })
    }

    /// Fails where [`open`](Self::open) would not find it, and downloads nothing.
    pub fn probe(config: &Config) -> Result<()> {
        probe_model_with(&config.parser.encoder, &Bert::FILES, ENCODER_KEY, &config.fetch).map_err(with_other_remedy)
    }

    /// Writes `weights`, which have been fitted over this encoder for so many `steps`.
    pub(crate) fn write_parser(&self, path: &Path, weights: &Weights, steps: usize, storage: Storage) -> Result<()> {
        let mut file = TensorWriter::default();
        weights.iter().for_each(|(name, array)| file.floats(name, &array.shape, &array.values, storage));
        let encoder = self.name.clone();
        file.finish(path, &Header { parser_version: VERSION, encoder, encoder_sha256: self.sha256.clone(), steps })
    }
}

fn with_other_remedy(mut error: Error) -> Error {
    if let Error::Setting { remedy, .. } = &mut error {
        *remedy += ", or choose the weaker parser that needs no download, with parser.prose=linear";
    }
    error
}

/// A neural parser that is still packed.
pub struct ProseFile {
    path: PathBuf,
    bytes: Cow<'static, [u8]>,
}

impl ProseFile {
    /// The file of `parser.neural_file`, or the built-in one.
    pub fn read(settings: &ParserSettings) -> Result<Self> {
        match settings.neural_file.as_str() {
            "" => Ok(Self { path: "the built-in neural parser".into(), bytes: BUILT_IN.into() }),
            path => Self::at(path.as_ref()),
        }
    }

    /// The file at `path`.
    pub fn at(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?;
        Ok(Self { path: path.to_owned(), bytes: bytes.into() })
    }

    /// All of it. It has the hash of its encoder, so these bytes decide every tree.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn unpack(&self) -> Result<(Header, Weights)> {
        let mut file = TensorFile::parse(&self.path, &self.bytes, KIND)?;
        let header: Header = file.header()?;
        if header.parser_version > VERSION {
            let problem =
                format!("its version {} is newer than this release, which reads {VERSION}", header.parser_version);
            return Err(Error::input(&self.path, problem, "upgrade mcnoc, or run `make parser` with this release"));
        }
        Ok((header, file.remaining_floats()?))
    }

    /// Fails unless `weights`, which it holds, have each tensor of `expected` at its shape.
    pub(crate) fn require_shapes(&self, weights: &Weights, expected: &Weights) -> Result<()> {
        let found = expected.iter().try_for_each(|(name, array)| weights::find(weights, name, &array.shape).map(drop));
        found.map_err(|problem| Error::input(&self.path, problem, "run `make parser`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_parser_is_small_and_of_the_default_encoder() {
        let settings = Config::defaults().unwrap().parser;
        let (header, _) = ProseFile::read(&settings).unwrap().unpack().unwrap();
        assert!(BUILT_IN.len() <= 15_000_000);
        assert_eq!(header.encoder, settings.encoder);
    }
}
