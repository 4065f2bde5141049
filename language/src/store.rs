//! A fitted parser as one file.
//!
//! The file is a zstd stream: a line `mcnoc-parser VERSION`, a line of JSON with the word lists
//! and the size of each table, and then the tables as one signed byte a weight.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde::{Deserialize, Serialize};

use crate::Parser;
use crate::linear::Weights;
use crate::parser::Syntax;
use crate::syntax::labeller::Labeller;
use crate::syntax::lemmatiser::Lemmatiser;
use crate::syntax::tagger::{Lexicon, Tagger};
use crate::syntax::transitions::Attacher;
use crate::triplets::names::CompoundNames;
use crate::triplets::scorer::{Recipes, Scorer};
use crate::triplets::wording::Wording;

const MAGIC: &str = "mcnoc-parser";
/// Any change to features, tags or slots needs a new version, since weights are found by hash.
const VERSION: u32 = 1;
const COMPRESSION: i32 = 19;
/// Several times the largest table that fitting makes.
const MOST_WEIGHTS: usize = 1 << 27;

/// Why a file is not a parser that this release can use.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// It is cut short, or something else.
    #[error("not a whole mcnoc parser ({0})")]
    Damaged(#[from] io::Error),
    /// A later release wrote it.
    #[error("parser version {0} is newer than this release, which reads {VERSION}")]
    Newer(u32),
}

#[derive(Deserialize, Serialize)]
struct Header<Lexicon, Lemmatiser, Recipes, CompoundNames, Wording> {
    lexicon: Lexicon,
    lemmatiser: Lemmatiser,
    recipes: Recipes,
    names: CompoundNames,
    wording: Wording,
    /// The length and unit of the tagger's, the attacher's, the labeller's and the scorer's weights.
    tables: [(usize, i16); 4],
}

impl Parser {
    /// The file of the built-in English parser. `model/README.md` credits its training data.
    pub const ENGLISH: &[u8] = include_bytes!("../model/english.parser");

    /// The built-in English parser. Unpacking it takes a moment, so keep it.
    pub fn english() -> Self {
        Self::from_bytes(Self::ENGLISH).expect("the built-in parser is whole")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, LoadError> {
        let mut stream = BufReader::new(zstd::Decoder::with_buffer(bytes)?);
        let mut line = || {
            let mut text = String::new();
            stream.by_ref().take(MOST_WEIGHTS as u64).read_line(&mut text).map(|_| text)
        };
        let version = line()?.strip_prefix(MAGIC).and_then(|version| version.trim().parse().ok());
        match version.ok_or_else(|| io::Error::other("it is another kind of file"))? {
            newer if newer > VERSION => return Err(LoadError::Newer(newer)),
            _ => {}
        }
        let Header::<Lexicon, Lemmatiser, Recipes, CompoundNames, Wording> {
            lexicon,
            lemmatiser,
            recipes,
            names,
            wording,
            tables,
        } = serde_json::from_str(&line()?).map_err(io::Error::other)?;
        let [tagger, attacher, labeller, scorer] = tables.map(|(length, unit)| {
            if length > MOST_WEIGHTS || !Weights::<i8>::fits(length) || unit <= 0 || !recipes.are_sound() {
                return Err(io::Error::other("its tables have impossible sizes"));
            }
            let mut bytes = vec![0; length];
            stream.read_exact(&mut bytes)?;
            Ok(Weights { values: bytes.into_iter().map(u8::cast_signed).collect(), unit: unit.into() })
        });
        // Reading to the end verifies the checksum.
        io::copy(&mut stream, &mut io::sink())?;
        Ok(Self {
            tagger: Tagger { weights: tagger?, lexicon },
            syntax: Syntax { lemmatiser, attacher: Attacher(attacher?), labeller: Labeller(labeller?) },
            scorer: Scorer { weights: scorer?, recipes },
            names,
            wording,
        })
    }

    /// The parser as a file's content.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let tables = [&self.tagger.weights, &self.syntax.attacher.0, &self.syntax.labeller.0, &self.scorer.weights];
        let header = Header {
            lexicon: &self.tagger.lexicon,
            lemmatiser: &self.syntax.lemmatiser,
            recipes: &self.scorer.recipes,
            names: &self.names,
            wording: &self.wording,
            tables: tables.map(|weights| (weights.values.len(), weights.unit as i16)),
        };
        let mut stream = zstd::Encoder::new(Vec::new(), COMPRESSION)?;
        stream.include_checksum(true)?;
        writeln!(stream, "{MAGIC} {VERSION}\n{}", serde_json::to_string(&header)?)?;
        for weights in tables {
            stream.write_all(&Vec::from_iter(weights.values.iter().copied().map(i8::cast_unsigned)))?;
        }
        stream.finish()
    }
}
