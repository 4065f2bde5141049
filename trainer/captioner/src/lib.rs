//! From a photo to its caption, with a trained model.
//!
//! [`Captioner`] takes photos and returns values, and [`teach`] adds objects to it by example photos. Nothing here prints
//! or looks in the working directory: progress and warnings are `tracing` events.
//!
//! ```no_run
//! use mcnoc_captioner::{Captioner, LoadOptions, ModelSource, Photo};
//!
//! let mut setup = LoadOptions::default();
//! setup.objects.push("robot vacuum".into());
//! let captioner = Captioner::load(&ModelSource::BuiltIn, &setup)?;
//!
//! let photos = [Photo::decode(&std::fs::read("room.jpg")?)?];
//! for result in captioner.caption(&photos, &captioner.options())? {
//!     println!("{}", result.captioned.caption);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod added_objects;
mod batches;
mod calibration;
mod caption;
mod captioner;
mod checkpoints;
mod collection;
mod examples;
mod export;
mod extras;
mod matcher;
mod options;
mod ordinary;
mod own_triplets;
mod photo_scorer;
mod spelling;
mod teach;
mod trained;
mod vector_cache;

pub use added_objects::are_visible;
pub use batches::in_batches;
pub use calibration::Calibration;
pub use caption::{Belief, ModelIdentity, PhotoCaption, Region};
pub use captioner::{CaptionError, Captioner};
pub use checkpoints::{misfit, open_language_model, read_checkpoint, require_photo_tokens, with_manual};
pub use collection::{Collection, Destination, Tally};
pub use export::{ExportOptions, export};
pub use extras::Extras;
pub use matcher::cosines::{DEFAULT_MATCHER, matcher_cosines};
pub use mcnoc_vision::Photo;
pub use options::{CAPTION_SETTINGS, CaptionOptions, LoadOptions, caption_overrides};
pub use ordinary::write_ordinary_photos;
pub use photo_scorer::PhotoScorer;
pub use teach::{Lesson, TEACHING_SETTINGS, Taught, teach};
pub use trained::{ModelSource, Trained, built_in_checkpoint};
