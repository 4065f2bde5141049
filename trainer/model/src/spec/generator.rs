//! What each template generator is besides its weights. `generator` has what each does.

use std::sync::Arc;

use mcnoc_nets::gpt2::Piece;
use mcnoc_schemas::table::Word;
use mcnoc_schemas::{ClassTable, Error, Result};

use super::Pretrained;
use super::architecture::Architecture;
use crate::text::{Subwords, TokenId, Tokeniser, Vocabulary};

#[derive(Clone)]
pub(crate) enum GeneratorSpec {
    UpDown(UpDownSpec),
    Gpt2(Arc<Gpt2Spec>),
}

#[derive(Clone)]
pub(crate) struct UpDownSpec {
    hidden_width: usize,
}

#[derive(Debug)]
pub(crate) struct Gpt2Spec {
    pub(crate) subwords: Arc<Subwords>,
    pub(crate) adapter_rank: usize,
    /// The pieces of each class's name.
    pub(crate) name_pieces: Vec<Vec<Piece>>,
}

impl GeneratorSpec {
    /// The generator that `architecture` names, and its tokeniser.
    pub(super) fn new(
        architecture: &Architecture,
        pretrained: Option<Pretrained>,
        words: &[Word],
        classes: &ClassTable,
    ) -> Result<(Self, Arc<dyn Tokeniser>)> {
        let vocabulary = Vocabulary::new(words, architecture.least_count, architecture.copy_probability > 0.0);
        if vocabulary.ordinary() <= TokenId::UNKNOWN.0 + 1 {
            let problem = "no word of the training captions is this frequent";
            return Err(Error::setting("model.min_word_count", problem, "lower it, or train on more images"));
        }
        match (&architecture.language_model, pretrained) {
            (None, None) => {
                Ok((Self::UpDown(UpDownSpec { hidden_width: architecture.hidden_width }), Arc::new(vocabulary)))
            }
            (Some(adapted), Some(pretrained)) if adapted.fingerprint == pretrained.fingerprint() => {
                let name_pieces = classes.rows().iter().map(|class| pretrained.pieces().encode(&class.name)).collect();
                let pretrained = pretrained.with_random_weights(adapted.has_random_weights);
                let subwords = Arc::new(Subwords::new(pretrained, words, architecture.least_count, classes));
                let spec = Gpt2Spec { subwords: subwords.clone(), adapter_rank: adapted.adapter_rank, name_pieces };
                Ok((Self::Gpt2(Arc::new(spec)), subwords))
            }
            _ => {
                let problem = "the tables have another language model than the architecture";
                Err(Error::setting("generator.model", problem, "give both the same"))
            }
        }
    }

    /// The model that it adapts, if any.
    pub(crate) fn pretrained(&self) -> Option<&Pretrained> {
        match self {
            Self::UpDown(_) => None,
            Self::Gpt2(spec) => Some(&spec.subwords.pretrained),
        }
    }

    /// The width of its hidden states.
    pub(crate) fn hidden_width(&self) -> usize {
        match self {
            Self::UpDown(spec) => spec.hidden_width,
            Self::Gpt2(spec) => spec.subwords.pretrained.shape().hidden_size,
        }
    }
}
