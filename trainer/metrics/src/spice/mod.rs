//! SPICE (Anderson et al.): the F-score between the scene graphs of a caption and of its references.

pub(crate) mod jar;
pub(crate) mod native;
