//! `constrained`: constrained beam search (Anderson et al.), with each name read as its nearest known words.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::names::Names;
use crate::decode::objects::NovelObject;

pub(super) struct Constrained;

impl DecodingMethod for Constrained {
    fn accepts_samples(&self) -> bool {
        true
    }

    fn plan(&self, objects: &[&NovelObject], _: &Template, names: &mut Names, _: &DecodeSettings) -> Plan {
        Plan::constrained(names.borrow_all(objects))
    }
}
