//! `replace`: the name takes the place of a word with a high s_p, and nothing else changes. It has the same
//! positions and forms of the name to choose from as `reconstruct`.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::beam::Search;
use crate::decode::novel_names::NovelNames;
use crate::decode::objects::NovelObject;

pub(super) struct Replace;

impl DecodingMethod for Replace {
    fn most_objects(&self) -> usize {
        1
    }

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
        Plan::at_positions(names.borrow_all(objects), template, settings, |_, prefix, rest| Search {
            prefix: [&prefix, rest].concat(),
            is_complete: true,
            ..Search::default()
        })
    }
}
