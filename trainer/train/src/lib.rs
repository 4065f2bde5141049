//! Trains and evaluates MC-NOC.
//!
//! [`train`] and [`evaluate`] are stages of a run, and [`fine_tune`] fits a trained model to the user's own photos. It
//! builds on `mcnoc_captioner`, and passes on what a program needs to caption a photo:
//!
//! ```no_run
//! use mcnoc_train::{Captioner, LoadOptions, ModelSource, Photo};
//!
//! let captioner = Captioner::load(&ModelSource::BuiltIn, &LoadOptions::default())?;
//! let photos = [Photo::decode(&std::fs::read("photo.jpg")?)?];
//! println!("{}", captioner.caption(&photos, &captioner.options())?[0].captioned.caption);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calibration;
mod evaluate;
mod fine_tune;
mod fit;
mod shards;

pub use evaluate::{
    ConfidenceGroup, Evaluation, Metrics, RegionAccuracy, Scored, default_splits, evaluate, require_current_scores,
    statistics,
};
pub use fine_tune::{Comparison, FINE_TUNING_SETTINGS, FineTuning, Outcome, fine_tune};
pub use fit::{LoggedStep, Validation, train, train_template};
pub use mcnoc_captioner::{Captioner, LoadOptions, ModelSource, Photo};
pub use shards::Shards;
