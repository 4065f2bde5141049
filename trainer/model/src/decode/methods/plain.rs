//! `plain`: the template generator alone, which names no novel object.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::novel_names::NovelNames;
use crate::decode::objects::NovelObject;

pub(super) struct Plain;

impl DecodingMethod for Plain {
    fn most_objects(&self) -> usize {
        0
    }

    fn plan(&self, _: &[&NovelObject], _: &Template, _: &mut NovelNames, _: &DecodeSettings) -> Plan {
        Plan::default()
    }
}
