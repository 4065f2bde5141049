//! `copy`: the generator is cued with the objects, and must name them. UpDown writes a slot for the first.

use mcnoc_schemas::config::DecodeSettings;

use super::interface::{DecodingMethod, Plan, Template};
use crate::decode::novel_names::NovelNames;
use crate::decode::objects::NovelObject;

pub(super) struct CopyMechanism;

impl DecodingMethod for CopyMechanism {
    fn needs_cues(&self) -> bool {
        true
    }

    fn accepts_samples(&self) -> bool {
        true
    }

    fn plan(&self, objects: &[&NovelObject], _: &Template, names: &mut NovelNames, _: &DecodeSettings) -> Plan {
        Plan::constrained(names.cue(objects))
    }
}
