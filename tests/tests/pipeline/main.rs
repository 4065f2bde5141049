//! The pipeline from sources to scores. One test binary, because each costs a link.

mod bad_input;
mod demo;
mod downloads;
mod features;
mod held_out;
mod imports;
mod manuals;
mod photos;
mod rebuilding;
mod report;
mod scoring;
mod sweeps;
mod text_sources;
mod training;
