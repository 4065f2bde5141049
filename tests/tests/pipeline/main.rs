//! The pipeline from sources to scores. One test binary, because each costs a link.

mod bad_input;
mod demo;
mod features;
mod held_out;
mod rebuilding;
mod scoring;
