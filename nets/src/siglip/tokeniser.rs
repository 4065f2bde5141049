//! SigLIP's tokens. It was trained on padded texts and reads its vector at the last position, so every text costs as
//! much as the longest.

use std::path::Path;

use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use tokenizers::Tokenizer;

pub(super) struct SiglipTokeniser {
    tokeniser: Tokenizer,
    /// The token that ends a text.
    end: u32,
    /// SigLIP pads with its end token, and SigLIP 2 with another.
    padding: u32,
}

impl SiglipTokeniser {
    /// `size` is the number of tokens that the model has embeddings for.
    pub(super) fn load(path: &Path, size: usize) -> Result<Self> {
        let refuse = |problem: String| Error::input(path, problem, "take it from the model itself");
        let mut tokeniser = Tokenizer::from_file(path).map_err(|cause| refuse(cause.to_string()))?;
        let padding = tokeniser.get_padding().map(|padding| padding.pad_id);
        tokeniser.with_padding(None);
        let [end] = *tokeniser.encode("", true).unwrap_or_default().get_ids() else {
            return Err(refuse("it does not end a text with one token, as SigLIP's does".to_owned()));
        };
        let padding = padding.or_else(|| tokeniser.token_to_id(&padding_token(path)?)).unwrap_or(end);
        if tokeniser.get_vocab(true).into_values().chain([end, padding]).any(|id| id as usize >= size) {
            return Err(refuse("it is not the vocabulary of these weights".to_owned()));
        }
        Ok(Self { tokeniser, end, padding })
    }

    pub(super) fn padded_ids(&self, text: &str, length: usize) -> Vec<u32> {
        // Both generations were trained on lower case, which SigLIP 2's tokeniser leaves to its caller.
        let mut ids = self.tokeniser.encode(text.to_lowercase(), false).unwrap_or_default().get_ids().to_vec();
        ids.truncate(length - 1);
        ids.push(self.end);
        ids.resize(length, self.padding);
        ids
    }
}

/// The padding token that a `tokenizer_config.json` beside the tokeniser names.
fn padding_token(tokeniser_path: &Path) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct TokeniserConfig {
        pad_token: String,
    }
    let path = tokeniser_path.with_file_name("tokenizer_config.json");
    json::read::<TokeniserConfig>(&path, "a tokeniser's settings").ok().map(|config| config.pad_token)
}
