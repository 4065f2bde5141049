//! OWL-ViT, after Minderer et al., "Simple Open-Vocabulary Object Detection with Vision Transformers". Its regions
//! and its names share one space.

mod files;
mod text;
mod tokeniser;
mod vision;

pub use files::OwlVitFiles;
pub use text::{NameEncoder, is_same_vector};
pub use vision::{Patches, VisionModel};

use crate::config::{Activation, Family};

const FAMILY: Family = Family {
    name: "OWL-ViT detector",
    model_type: "owlvit",
    named_in: "features.model",
    activation: Activation::QuickGelu,
    layer_norm_eps: 1e-5,
};
