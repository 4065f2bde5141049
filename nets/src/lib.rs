//! Every pretrained network that mcnoc runs, on burn. Each module is named after its model, and is handed the model's
//! files as transformers saves them. Nothing here downloads or decodes a file of the user's.
//!
//! The models are built from one weights loader, one vision transformer, one text transformer and one
//! [`decoder`] block, which [`lora`] adapts.
//!
//! ```no_run
//! use mcnoc_compute::OpenDevice;
//! use mcnoc_nets::siglip::Siglip;
//!
//! let siglip = Siglip::load("models/siglip".as_ref(), &OpenDevice::CPU)?;
//! println!("{:?}", siglip.text_vectors(&["a photo of a zebra".to_owned()]));
//! # Ok::<(), mcnoc_schemas::Error>(())
//! ```

pub mod bert;
pub mod biaffine;
mod config;
pub mod decoder;
pub mod dinov2;
mod encoder;
pub mod gpt2;
mod int8_cache;
pub mod lora;
pub mod owlvit;
mod pieces;
mod pretrained;
pub mod siglip;
pub mod smolvlm;
mod text_transformer;
mod vit;
mod weights;

pub use pieces::{Piece, Pieces};
pub use pretrained::Pretrained;
pub use vit::{Filter, Normalisation, PatchLayout, Picture};
