//! What mcnoc takes from a photo. [`Photo`] decodes one, and [`RegionExtractor`] finds its regions with OWL-ViT.
//! [`Extractor`] adds SmolVLM's photo tokens and SigLIP's vector, for the models that need them.
//!
//! It is handed the model's files, which `mcnoc_download::model_folder` finds or downloads.
//!
//! ```no_run
//! use mcnoc_compute::Device;
//! use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles};
//! use mcnoc_schemas::{Config, ImageId};
//! use mcnoc_vision::{Photo, Queries, RegionExtractor};
//!
//! let settings = Config::defaults()?.features;
//! let device = Device::Auto.open()?;
//! let files = OwlVitFiles::in_folder("models/owlvit".as_ref(), &settings.model)?;
//! let names = vec!["zebra".to_owned(), "horse".to_owned()];
//! let queries = Queries { vectors: NameEncoder::load(&files, &device)?.vectors(&names), names };
//! let extractor = RegionExtractor::load(&files, &settings, queries, &device)?;
//!
//! let photo = Photo::decode(&std::fs::read("photo.jpg")?)?;
//! println!("{:?}", extractor.regions(ImageId(1), &photo).labels);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod extractor;
mod identity;
mod photo;
mod regions;
mod resample;

pub use extractor::{Extractor, PreparedPhoto};
pub use identity::{EncoderIdentity, Identity};
pub use photo::{Photo, PhotoError};
pub use regions::{PreparedRegions, Queries, RegionExtractor};
