//! `replace`: the name takes the place of the template's word with the highest s_p, and nothing else changes.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::names::Names;
use crate::decode::objects::NovelObject;

pub(super) struct Replace;

impl DecodingMethod for Replace {
    fn most_objects(&self) -> usize {
        1
    }

    fn needs_positions(&self) -> bool {
        true
    }

    fn plan(&self, objects: &[&NovelObject], template: &Template, names: &mut Names, _: &DecodeSettings) -> Plan {
        let forms = names.borrow_all(objects);
        let written = match (template.likeliest_words().first(), forms.by_object[0].first()) {
            (Some((word, _)), Some(name)) => {
                Some([&template.tokens[..word.start], name, &template.tokens[word.end..]].concat())
            }
            _ => None,
        };
        Plan { forms, searches: Vec::new(), written }
    }
}
