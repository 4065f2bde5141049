//! The region extractor of mcnoc: OWL-ViT on burn, after Minderer et al., "Simple Open-Vocabulary
//! Object Detection with Vision Transformers". Its regions and its names share one space. The [`Matcher`], SigLIP,
//! says how well a text fits a whole photo, and the [`ExampleEncoder`], DINOv2, how alike two photos are.
//!
//! It is handed the model's files, which `mcnoc_download::model_folder` finds or downloads.
//!
//! ```no_run
//! use mcnoc_compute::Device;
//! use mcnoc_schemas::{Config, ImageId};
//! use mcnoc_vision::{ModelFiles, NameEncoder, Names, Photo, RegionExtractor};
//!
//! let settings = Config::defaults()?.features;
//! let device = Device::Auto.open()?;
//! let files = ModelFiles::in_folder("models/owlvit".as_ref(), &settings.model)?;
//! let names = vec!["zebra".to_owned(), "horse".to_owned()];
//! let names = Names { vectors: NameEncoder::load(&files, &device)?.vectors(&names), names };
//! let extractor = RegionExtractor::load(&files, &settings, names, &device)?;
//!
//! let photo = Photo::decode(&std::fs::read("photo.jpg")?)?;
//! println!("{:?}", extractor.regions(ImageId(1), &photo).labels);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod encoder;
mod example_encoder;
mod files;
mod image_tower;
mod matcher;
mod photo;
mod positions;
mod regions;
mod resample;
mod text_tower;
mod tokens;
mod weights;

pub use example_encoder::ExampleEncoder;
pub use files::ModelFiles;
pub use matcher::Matcher;
pub use photo::{Photo, PhotoError};
pub use regions::{Identity, Names, PreparedPhoto, RegionExtractor};
pub use text_tower::{NameEncoder, is_same_vector};
