//! English for mcnoc: the one tokeniser, inflection, and triplet extraction.
//!
//! ```
//! use mcnoc_language::{Parser, inflect, tokenise};
//!
//! assert_eq!(tokenise("A zebra's foal, grazing."), ["a", "zebra", "'s", "foal", "grazing"]);
//! assert_eq!(inflect::plural("tennis racket"), "tennis rackets");
//!
//! let triplets = Parser::default().triplets("the chair is in front of the desk");
//! assert_eq!(triplets, [["chair", "in front of", "desk"]]);
//! ```

pub mod inflect;
mod patterns;
mod tokens;
mod word_forms;

pub use patterns::Parser;
pub use tokens::tokenise;
pub use word_forms::WordForms;
