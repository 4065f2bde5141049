//! What a generator is told of the objects that its caption is to name.

use mcnoc_nets::Piece;

/// A 1, and then the score, size and place of an object's best region, and how many regions there are.
pub(crate) const DESCRIPTORS: usize = 6;

/// A piece of a name has its object's descriptors, and one more that says whether it ends the name.
pub(crate) const NAME_DESCRIPTORS: usize = DESCRIPTORS + 1;

#[derive(Clone, Debug)]
pub(crate) enum Cue {
    /// For UpDown, which writes a slot where the name belongs: one object's vector, and its descriptors.
    Slot(Vec<f32>),
    /// For a language model, which copies names itself: several objects, and a triplet of the manual among them.
    Names(Vec<CueToken>),
}

#[derive(Clone, Debug)]
pub(crate) struct CueToken {
    pub(crate) piece: Piece,
    /// Zeros for a relation.
    pub(crate) descriptors: [f32; NAME_DESCRIPTORS],
}

impl CueToken {
    pub(crate) fn ends_a_name(&self) -> bool {
        self.descriptors[DESCRIPTORS] > 0.0
    }
}
