//! Trains and evaluates MC-NOC, and captions photos with it.
//!
//! [`Captioner`] takes photos and returns values. [`teach`] and [`fine_tune`] fit it to the user's own objects.
//! [`train`] and [`evaluate`] are stages of a run. Nothing here prints or looks in the working directory: progress and warnings are `tracing` events.
//!
//! ```no_run
//! use mcnoc_train::{Captioner, LoadOptions, ModelSource, Photo};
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

mod calibration;
mod captioner;
mod checkpoints;
mod evaluate;
mod fine_tune;
mod fit;
mod progress;
mod shards;
mod teach;
mod trained;

pub use captioner::{
    Belief, CAPTION_SETTINGS, CaptionError, CaptionOptions, Captioner, LoadOptions, ModelIdentity, PhotoCaption, Region,
};
pub use checkpoints::read_checkpoint;
pub use evaluate::{
    Evaluation, Metrics, RegionAccuracy, Scored, default_splits, evaluate, require_current_scores, statistics,
};
pub use fine_tune::{FINE_TUNING_SETTINGS, FineTuning, fine_tune};
pub use fit::{LoggedStep, Validation, train, train_template};
pub use mcnoc_compute::Device;
pub use mcnoc_schemas::table::UserObject;
pub use mcnoc_vision::{Photo, PhotoError};
pub use shards::Shards;
pub use teach::{Lesson, TEACHING_SETTINGS, Taught, teach};
pub use trained::{ExportOptions, ModelSource, export};
