//! English for mcnoc: the one tokeniser, inflection, a dependency parser, and triplet extraction.
//!
//! ```
//! use mcnoc_language::{Parser, inflect, tokenise};
//!
//! assert_eq!(tokenise("A zebra's foal, grazing."), ["a", "zebra", "'s", "foal", "grazing"]);
//! assert_eq!(inflect::plural("tennis racket"), "tennis rackets");
//!
//! let triplets = Parser::english().triplets("the chair is in front of the desk");
//! assert_eq!(triplets[0].names(), ["chair", "in front of", "desk"]);
//! ```

mod analysis;
mod conllu;
mod definition;
mod fit;
pub mod inflect;
mod linear;
mod normalise;
mod parser;
pub mod phrases;
mod scene;
mod store;
mod syntax;
mod tokens;
mod triplets;
mod word_forms;

pub use analysis::{Analysis, Passage, ProseParser};
pub use conllu::{Annotated, ConlluError};
pub use definition::{Definition, Fact};
pub use fit::{SceneGraph, SyntaxScores, TripletScores};
pub use parser::{Parser, sentences};
pub use scene::Proposition;
pub use store::LoadError;
pub use syntax::tree::Tree;
pub use tokens::tokenise;
pub use triplets::{Mention, Triplet};
pub use word_forms::WordForms;

#[cfg(test)]
mod properties;
