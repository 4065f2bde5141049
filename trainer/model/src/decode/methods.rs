//! The ways to put novel objects into a caption (the paper's Table 6, and its baselines).

use mcnoc_schemas::config::{DecodeSettings, Method};

use super::NovelObject;
use super::beam::Search;
use super::names::Names;
use crate::vocabulary::WordId;

/// How one image's objects are to be named.
#[derive(Default)]
pub(super) struct Plan {
    /// Each with what its position adds to its captions' scores.
    pub(super) searches: Vec<(Search, f32)>,
    /// A caption that needs no search.
    pub(super) replaced: Option<Vec<WordId>>,
    /// The ways to say each object.
    pub(super) forms: Vec<Vec<Vec<WordId>>>,
    /// Whether the captioner is told of the first object, whose forms are then the two slots.
    pub(super) is_cued: bool,
}

impl Plan {
    /// `positions` has s_p for each word of `template`, if the method needs it. A model without slots
    /// borrows every name.
    pub(super) fn new(
        objects: &[&NovelObject],
        template: &[WordId],
        positions: &[f32],
        has_slots: bool,
        settings: &DecodeSettings,
        names: &mut Names,
    ) -> Self {
        let is_cued = has_slots && matches!(settings.method, Method::Copy | Method::Reconstruct);
        let named = objects.iter().take(if settings.method == Method::Replace { 1 } else { objects.len() }).enumerate();
        let forms = Vec::from_iter(named.map(|(rank, object)| {
            if rank == 0 && is_cued { names.copied(object.class) } else { names.borrowed(object) }
        }));
        let mut likeliest = Vec::from_iter(0..template.len().min(positions.len()));
        likeliest.sort_by(|&a, &b| positions[b].total_cmp(&positions[a]));
        let (mut searches, mut replaced) = (Vec::new(), None);
        match settings.method {
            Method::Plain => {}
            Method::Constrained | Method::Copy => {
                searches.push((Search { prefix: Vec::new(), constraints: forms.clone() }, 0.0))
            }
            Method::Replace => {
                replaced = likeliest
                    .first()
                    .zip(forms[0].first())
                    .map(|(&at, name)| [&template[..at], name, &template[at + 1..]].concat());
            }
            Method::Reconstruct => {
                for (&at, name) in
                    likeliest.iter().take(settings.positions).flat_map(|at| forms[0].iter().map(move |name| (at, name)))
                {
                    let search = Search { prefix: [&template[..at], name].concat(), constraints: forms[1..].to_vec() };
                    searches
                        .push((search, settings.position_weight as f32 * positions[at].max(f32::MIN_POSITIVE).ln()));
                }
            }
        }
        Self { searches, replaced, forms, is_cued }
    }

    /// Where `words` start to name the object of this rank.
    pub(super) fn position(&self, rank: usize, words: &[WordId]) -> Option<usize> {
        words.iter().position(|word| self.forms.get(rank).into_iter().flatten().any(|form| form[0] == *word))
    }
}
