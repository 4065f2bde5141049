//! The parsers that the settings choose.

use std::borrow::Cow;
use std::path::PathBuf;

use mcnoc_compute::OpenDevice;
use mcnoc_language::{Parser, Passage, ProseParser, Tree};
use mcnoc_runner::Stage;
use mcnoc_schemas::config::{ParserSettings, ProseParserKind};
use mcnoc_schemas::{Config, Error, Result};

use crate::file::ProseFile;
use crate::parse::NeuralParser;

/// The parsers of `parser.*`, still packed.
pub struct ParserFiles {
    path: PathBuf,
    linear: Cow<'static, [u8]>,
    neural: Option<ProseFile>,
}

/// The linear parser, and the neural one if it has the prose.
pub struct Parsers {
    /// It has the short descriptions, and reads the triplets off every tree.
    pub linear: Parser,
    neural: Option<NeuralParser>,
}

impl ParserFiles {
    /// Reads the files.
    pub fn read(settings: &ParserSettings) -> Result<Self> {
        let neural = (settings.prose == ProseParserKind::Neural).then(|| ProseFile::read(settings)).transpose()?;
        if neural.is_none() && !settings.neural_file.is_empty() {
            let problem = "it has no effect, since parser.prose is `linear`";
            return Err(Error::setting("parser.neural_file", problem, "add parser.prose=neural"));
        }
        Ok(Self { neural, ..Self::linear_alone(settings)? })
    }

    /// Reads the linear parser's file, for text that is no prose.
    pub fn linear_alone(settings: &ParserSettings) -> Result<Self> {
        let path = PathBuf::from(&settings.file);
        let linear = match settings.file.is_empty() {
            true => Parser::ENGLISH.into(),
            false => std::fs::read(&path).map_err(|cause| Error::reading(&path, &cause))?.into(),
        };
        Ok(Self { path, linear, neural: None })
    }

    /// Whether prose goes to a neural parser.
    pub fn has_neural(&self) -> bool {
        self.neural.is_some()
    }

    /// `stage`, whose outputs depend on these parsers.
    pub fn declared_in(&self, stage: Stage) -> Stage {
        let stage = stage.built_in("parser", &self.linear);
        match &self.neural {
            Some(file) => stage.built_in("neural parser", file.bytes()),
            None => stage,
        }
    }

    /// Unpacks the linear parser.
    pub fn load_linear(&self) -> Result<Parser> {
        Parser::from_bytes(&self.linear)
            .map_err(|problem| Error::input(&self.path, problem, "run `make parser` with this release"))
    }

    /// Unpacks both. Any neural one is put on `device`, and its encoder is downloaded if need be.
    pub fn load(&self, config: &Config, device: &OpenDevice) -> Result<Parsers> {
        let neural = self.neural.as_ref().map(|file| NeuralParser::load(file, config, device)).transpose()?;
        Ok(Parsers { linear: self.load_linear()?, neural })
    }
}

impl Parsers {
    /// The settings that loading them reads.
    pub const SETTINGS: &[&str] = &["parser.prose", "parser.encoder", "parser.file", "parser.neural_file", "fetch"];

    /// The neural parser, if there is one.
    pub fn prose(&self) -> Option<&dyn ProseParser> {
        self.neural.as_ref().map(|neural| neural as _)
    }

    /// The trees of each of `texts`.
    pub fn trees<'a>(&self, texts: impl IntoIterator<Item = impl Into<Passage<'a>>>) -> Result<Vec<Vec<Tree>>> {
        let trees = self.linear.trees_with(&Vec::from_iter(texts.into_iter().map(Into::into)), self.prose());
        mcnoc_schemas::fault::require_no_fault().map(|()| trees)
    }
}
