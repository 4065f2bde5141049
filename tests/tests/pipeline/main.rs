//! The pipeline from sources to scores. One test binary, because each costs a link.

mod bad_input;
mod crashes;
mod demo;
mod downloads;
mod features;
mod formats;
mod held_out;
mod hub;
mod imports;
mod installing;
mod language_model;
mod manuals;
mod photos;
mod rebuilding;
mod reference;
mod release;
mod report;
mod scoring;
mod stages;
mod sweeps;
mod text_sources;
mod training;
