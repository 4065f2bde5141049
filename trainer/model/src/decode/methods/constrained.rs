//! `constrained`: constrained beam search (Anderson et al.), with each name read as its nearest known words.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::novel_names::NovelNames;
use crate::decode::objects::NovelObject;

pub(super) struct Constrained;

impl DecodingMethod for Constrained {
    fn accepts_samples(&self) -> bool {
        true
    }

    fn plan(&self, objects: &[&NovelObject], _: &Template, names: &mut NovelNames, _: &DecodeSettings) -> Plan {
        Plan::constrained(names.borrow_all(objects))
    }
}
