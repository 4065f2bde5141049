//! The region extractor of mcnoc: OWL-ViT on burn, after Minderer et al., "Simple Open-Vocabulary
//! Object Detection with Vision Transformers". Its regions and its names share one space.
//!
//! ```no_run
//! use mcnoc_schemas::{Config, ImageId};
//! use mcnoc_vision::{Cpu, Extractor, ModelFiles, Names, Photo, TextTower};
//!
//! let (config, device) = (Config::defaults()?, Default::default());
//! let files = ModelFiles::find(&config.features.model, false)?;
//! let names = vec!["zebra".to_owned(), "horse".to_owned()];
//! let names = Names { vectors: TextTower::<Cpu>::load(&files, &device)?.vectors(&names), names };
//! let extractor = Extractor::<Cpu>::load(&files, &config.features, names, &device)?;
//!
//! let photo = Photo::decode(&std::fs::read("photo.jpg")?)?;
//! println!("{:?}", extractor.regions(ImageId(1), &photo).labels);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod device;
mod encoder;
mod files;
pub mod host;
mod image_tower;
mod kernels;
mod linear;
mod photo;
mod positions;
mod regions;
mod resample;
mod text_tower;
mod tokens;
pub mod tuned;
mod weights;

pub use device::{Cpu, Device, DeviceError, Job};
pub use files::ModelFiles;
pub use photo::{Photo, PhotoError};
pub use regions::{Extractor, Identity, Names};
pub use text_tower::TextTower;
