//! `reconstruct`: the paper's Caption Reconstruction. The template is kept up to a word with a high s_p, the name
//! follows, and beam search writes the rest.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::beam::Search;
use crate::decode::names::Names;
use crate::decode::objects::NovelObject;

pub(super) struct Reconstruct;

impl DecodingMethod for Reconstruct {
    fn needs_positions(&self) -> bool {
        true
    }

    fn plan(
        &self,
        objects: &[&NovelObject],
        template: &Template,
        names: &mut Names,
        settings: &DecodeSettings,
    ) -> Plan {
        let forms = names.cue(objects);
        let mut searches = Vec::new();
        for (word, s_p) in template.likeliest_words().into_iter().take(settings.positions) {
            let bonus = settings.position_weight as f32 * s_p.max(f32::MIN_POSITIVE).ln();
            for name in &forms.by_object[0] {
                let prefix = [&template.tokens[..word.start], name].concat();
                searches
                    .push((Search { prefix, constraints: forms.by_object[1..].to_vec(), ..Search::default() }, bonus));
            }
        }
        Plan { forms, searches, written: None }
    }
}
