//! What each template generator is besides its weights. `generator` has what each does.

use std::sync::Arc;

use mcnoc_nets::smolvlm::SmolVlm;
use mcnoc_nets::{Piece, Pieces, Pretrained};
use mcnoc_schemas::table::Word;
use mcnoc_schemas::{ClassTable, Error, Result};

use super::architecture::{AdaptedModel, Architecture};
use crate::text::{Subwords, TokenId, Tokeniser, Vocabulary, needed_pieces};

#[derive(Clone)]
pub(crate) enum GeneratorSpec {
    UpDown(UpDownSpec),
    Gpt2(Arc<Gpt2Spec>),
    SmolVlm(Arc<SmolVlmSpec>),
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

pub(crate) struct SmolVlmSpec {
    pub(crate) model: SmolVlm,
    pub(crate) subwords: Arc<Subwords>,
    pub(crate) adapter_rank: usize,
}

impl std::fmt::Debug for SmolVlmSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.subwords.pretrained.fmt(f)
    }
}

impl SmolVlmSpec {
    /// It may write any word in lower case, since it knows far more than the training captions have.
    fn new(model: SmolVlm, adapted: &AdaptedModel, needed: impl FnOnce(&Pieces) -> Vec<Piece>) -> Result<Self> {
        for (key, is_set) in
            [("generator.random_weights", adapted.has_random_weights), ("generator.regions", adapted.shown_regions > 0)]
        {
            if is_set {
                return Err(Error::setting(key, "it is for a GPT-2 alone", "take preset=vision-language as it is"));
            }
        }
        let pretrained = Pretrained::SmolVlm(model.clone());
        let pieces = [needed(pretrained.pieces()), pretrained.pieces().lower_case()].concat();
        let subwords = Arc::new(Subwords::new(pretrained, model.chat().colon, pieces));
        Ok(Self { model, subwords, adapter_rank: adapted.adapter_rank })
    }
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
                let needed = |pieces: &Pieces| needed_pieces(pieces, words, architecture.least_count, classes);
                Ok(match pretrained {
                    Pretrained::Gpt2(model) => {
                        let pieces = model.pieces();
                        let name_pieces = classes.rows().iter().map(|class| pieces.encode(&class.name)).collect();
                        let pretrained =
                            Pretrained::Gpt2(model.clone().with_random_weights(adapted.has_random_weights));
                        let subwords = Arc::new(Subwords::new(pretrained, pieces.full_stop, needed(pieces)));
                        let spec =
                            Gpt2Spec { subwords: subwords.clone(), adapter_rank: adapted.adapter_rank, name_pieces };
                        (Self::Gpt2(Arc::new(spec)), subwords)
                    }
                    Pretrained::SmolVlm(model) => {
                        let spec = Arc::new(SmolVlmSpec::new(model, adapted, needed)?);
                        (Self::SmolVlm(spec.clone()), spec.subwords.clone())
                    }
                })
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
            Self::SmolVlm(spec) => Some(&spec.subwords.pretrained),
        }
    }

    /// The number and the width of the photo tokens that it reads, if it sees the photo.
    pub(crate) fn photo_tokens(&self) -> Option<[usize; 2]> {
        match self {
            Self::UpDown(_) | Self::Gpt2(_) => None,
            Self::SmolVlm(spec) => Some([spec.model.photo_tokens(), self.hidden_width()]),
        }
    }

    /// The width of its hidden states.
    pub(crate) fn hidden_width(&self) -> usize {
        match self {
            Self::UpDown(spec) => spec.hidden_width,
            Self::Gpt2(spec) => spec.subwords.pretrained.shape().hidden_size,
            Self::SmolVlm(spec) => spec.subwords.pretrained.shape().hidden_size,
        }
    }
}
