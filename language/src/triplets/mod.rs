//! From a tree to triplets.
//!
//! Rules read links off the tree. In a short description, a scorer then weighs every pair of nouns,
//! with those links as evidence, and words each relation as scene graphs do.

pub(crate) mod doubts;
pub(crate) mod links;
pub(crate) mod names;
pub(crate) mod negation;
pub(crate) mod nouns;
pub(crate) mod pairs;
pub(crate) mod predicates;
pub(crate) mod relation;
pub(crate) mod scorer;
pub(crate) mod wearers;
pub(crate) mod wording;

pub use names::Mention;

/// A statement about two things.
#[derive(Clone, Debug, PartialEq)]
pub struct Triplet {
    /// What it is about.
    pub subject: Mention,
    /// A verb's base form, a preposition, or both.
    pub relation: String,
    /// The other thing.
    pub object: Mention,
}

impl Triplet {
    /// The subject's name, the relation, and the object's name.
    pub fn names(&self) -> [&str; 3] {
        [&self.subject.name, &self.relation, &self.object.name]
    }
}
