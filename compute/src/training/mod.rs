//! What the training of any burn module needs: its weights by name, an optimiser, and a file to keep both in.

pub mod optimiser;
pub mod tensor_file;
pub mod weights;
