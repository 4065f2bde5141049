//! How likely a generator finds sentences that it is given.

use std::collections::HashMap;

use mcnoc_compute::kernels::tokens::{RankedRow, Ranking};

use crate::generator::{LanguageModel, Row};
use crate::text::TokenId;

/// The log-probability of a run of tokens.
#[derive(Clone, Copy, Default)]
pub(super) struct Likelihood {
    /// As the start of a caption.
    pub(super) open: f32,
    /// As a whole caption.
    pub(super) ended: f32,
}

/// The likelihood of each of `sentences` after the first prompt of `model`. Sentences that start alike share steps.
pub(super) fn likelihoods(model: &mut dyn LanguageModel, kinds: &[u32], sentences: &[Vec<TokenId>]) -> Vec<Likelihood> {
    let mut found = vec![Likelihood::default(); sentences.len()];
    // Each sentence that goes on, and its row at the step before.
    let mut going = Vec::from_iter((0..sentences.len()).map(|sentence| (sentence, 0)));
    for step in 0.. {
        if going.is_empty() {
            break;
        }
        let mut rows = Vec::new();
        let mut asked = Vec::<RankedRow>::new();
        let mut row_of = HashMap::new();
        let mut places = Vec::new();
        for (sentence, row) in &mut going {
            let tokens = &sentences[*sentence];
            let token = tokens[..step].last().copied().unwrap_or(TokenId::BOUNDARY);
            *row = *row_of.entry((*row, token)).or_insert_with(|| {
                rows.push(Row { prompt: 0, parent: *row, token });
                asked.push(RankedRow::default());
                rows.len() - 1
            });
            places.push(asked[*row].lookups.len());
            asked[*row].lookups.push(tokens.get(step).unwrap_or(&TokenId::BOUNDARY).0);
        }
        let ranked = model.step(&rows).rank(&Ranking { kinds, beams: vec![asked], width: 1 }).remove(0);
        for (&(sentence, row), place) in going.iter().zip(places) {
            let Likelihood { open, ended } = &mut found[sentence];
            *open = *ended;
            *ended += ranked.looked_up[row][place];
        }
        going.retain(|&(sentence, _)| step < sentences[sentence].len());
    }
    found
}
