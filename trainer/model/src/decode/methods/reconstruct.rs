//! `reconstruct`: the paper's Caption Reconstruction. The template is kept up to a word with a high s_p, the name
//! follows, and beam search writes the rest.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::beam::Search;
use crate::decode::novel_names::NovelNames;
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
        names: &mut NovelNames,
        settings: &DecodeSettings,
    ) -> Plan {
        Plan::at_positions(names.borrow_all(objects), template, settings, |forms, prefix, _| Search {
            prefix,
            constraints: forms.by_object[1..].to_vec(),
            ..Search::default()
        })
    }
}
