//! The pipeline from sources to scores. One test binary, because each costs a link.

mod bad_input;
mod crashes;
mod demo;
mod downloads;
mod features;
mod formats;
mod held_out;
mod imports;
mod installing;
mod manuals;
mod photos;
mod rebuilding;
mod reference;
mod report;
mod scoring;
mod sweeps;
mod text_sources;
mod training;
