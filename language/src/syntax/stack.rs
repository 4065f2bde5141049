//! The partial trees on the parser's stack, and the features of a parser state, which extend those
//! of Zhang and Nivre, "Transition-based Dependency Parsing with Rich Non-local Features".

use super::tags::Tag;
use super::word::{Word, near};
use crate::linear::{Feature, features};

/// What the parser knows of a word. The default is no word.
#[derive(Clone, Copy, Default)]
pub(super) struct Cue {
    word: Feature,
    ending: Feature,
    /// Both counted from 1.
    tag: u8,
    coarse: u8,
    /// The tag of the next verb after it, if one comes before a stop.
    verb_ahead: u8,
}

impl Cue {
    /// Word `n` is at place `n + 1`, and place 0 holds no word.
    pub(super) fn all(words: &[Word], tags: &[Tag]) -> Vec<Self> {
        let mut cues = vec![Self::default(); words.len() + 1];
        let mut verb_ahead = 0;
        for (cue, (word, &tag)) in cues[1..].iter_mut().zip(words.iter().zip(tags)).rev() {
            let counted = tag as u8 + 1;
            let coarse = tag.coarse() as u8 + 1;
            *cue = Self { word: word.id, ending: word.endings[1], tag: counted, coarse, verb_ahead };
            if tag.is_verb() || matches!(tag, Tag::Modal | Tag::Stop | Tag::Comma | Tag::Conjunction) {
                verb_ahead = counted;
            }
        }
        cues
    }
}

/// A word's place, and the role in which it was attached.
#[derive(Clone, Copy, Default)]
struct Child {
    place: u16,
    role: u8,
}

/// One side of a partial tree.
#[derive(Clone, Copy, Default)]
struct Side {
    /// The outermost two children.
    outer: [Child; 2],
    /// One bit for each role that a child has.
    roles: u16,
    /// The place of the outermost word.
    edge: u16,
}

/// A word with the children that it has so far. The default is the bottom of the stack.
#[derive(Clone, Copy, Default)]
pub(super) struct Subtree {
    pub(super) place: u16,
    /// The subtree under it on the stack.
    pub(super) below: u32,
    sides: [Side; 2],
    /// The place of its preposition or subordinator, which says most about where it attaches.
    marker: u16,
}

impl Subtree {
    pub(super) fn leaf(place: u16, below: u32) -> Self {
        Self { place, below, sides: [Side { edge: place, ..Side::default() }; 2], marker: 0 }
    }

    pub(super) fn with_child(mut self, child: &Self, role: u8, is_marker: bool) -> Self {
        let index = usize::from(child.place > self.place);
        let Side { outer, roles, .. } = self.sides[index];
        let outer = [Child { place: child.place, role: role + 1 }, outer[0]];
        self.sides[index] = Side { outer, roles: roles | 1 << role, edge: child.sides[index].edge };
        if is_marker && self.marker == 0 {
            self.marker = child.place;
        }
        self
    }
}

/// Describes the top three subtrees, the top one first, and the words from place `next` on.
pub(super) fn describe(cues: &[Cue], [top, second, third]: [&Subtree; 3], next: usize, out: &mut Vec<Feature>) {
    let cue = |place: u16| cues[usize::from(place)];
    let [a, b, c] = [top, second, third].map(|subtree| cue(subtree.place));
    let [q, r, s] = [0, 1, 2].map(|offset| near(cues, next, offset));
    let [a_left, a_right] = top.sides;
    let [b_left, b_right] = second.sides;
    let [al, ar, bl, br] = [a_left, a_right, b_left, b_right].map(|side| cue(side.outer[0].place));
    let [al_role, ar_role, bl_role, br_role] = [a_left, a_right, b_left, b_right].map(|side| side.outer[0].role);
    let [al2, ar2, bl2, br2] = [a_left, a_right, b_left, b_right].map(|side| side.outer[1].role);
    let [a_marker, b_marker] = [top, second].map(|subtree| cue(subtree.marker).word);
    let [a_first, a_last, b_first, b_last] = [a_left, a_right, b_left, b_right].map(|side| cue(side.edge));
    let distance = match top.place - second.place {
        near @ 0..=4 => near,
        5..=7 => 5,
        8..=14 => 6,
        _ => 7,
    };
    let [a_roles, b_roles] =
        [top, second].map(|tree| u32::from(tree.sides[0].roles) << 16 | u32::from(tree.sides[1].roles));
    features!(out, 0 =>
        [a.word] [a.tag] [a.word, a.tag] [b.word] [b.tag] [b.word, b.tag] [q.word] [q.word, q.tag] [r.word] [c.word]
        [a.word, b.word] [a.word, b.tag] [a.tag, b.word] [a.tag, b.tag] [a.coarse, b.coarse]
        [a.word, a.tag, b.tag] [a.tag, b.word, b.tag] [a.ending, a.coarse, b.ending, b.coarse]
        [a.word, q.word] [a.word, q.tag] [a.tag, q.word] [a.tag, q.tag]
        [a.tag, q.tag, r.tag] [a.word, q.tag, r.tag] [a.coarse, q.word, r.coarse] [a.coarse, q.tag, r.tag, s.tag]
        [b.tag, a.tag, q.tag] [b.tag, a.word, q.tag] [b.word, a.coarse, q.coarse] [b.coarse, a.coarse, q.word]
        [b.coarse, a.coarse, q.coarse, r.coarse] [c.tag, b.tag, a.tag] [c.coarse, b.coarse, a.coarse, q.coarse]
        [c.word, b.coarse, a.coarse] [c.coarse, b.word, a.coarse] [b.coarse, a.tag, a.verb_ahead]
        [a.word, distance] [b.word, distance] [a.tag, b.tag, distance]
        [a.tag, b.tag, al.tag] [a.tag, b.tag, ar.tag] [a.tag, b.tag, bl.tag] [a.tag, b.tag, br.tag]
        [a.coarse, b.coarse, al.word] [a.coarse, b.coarse, ar.word] [a.coarse, b.coarse, bl.word]
        [a.coarse, b.coarse, br.word] [a.word, b.coarse, al_role] [a.coarse, b.word, br_role]
        [a.tag, al_role, al2] [a.tag, ar_role, ar2] [b.tag, bl_role, bl2] [b.tag, br_role, br2]
        [a.coarse, b.coarse, al_role, bl_role] [a.coarse, b.coarse, al_role, br_role] [a.coarse, ar_role, q.tag]
        [a.tag, a_roles] [b.tag, b_roles] [a.word, a_roles] [b.word, b_roles]
        [a.tag, b.tag, a_left.roles] [a.tag, b.tag, b_left.roles] [a.tag, b.tag, b_right.roles]
        [a.coarse, b.coarse, a_left.roles, b_left.roles] [a.coarse, a_left.roles, q.tag]
        [c.coarse, b.coarse, a.coarse, b_left.roles] [c.coarse, third.sides[0].roles, b.coarse, a.coarse, al_role]
        [a_marker, b.tag, a.coarse] [a_marker, b.word] [a_marker, a.word, b.coarse] [a_marker, a.word, b.word]
        [a_marker, b_marker, a.coarse, b.coarse] [a_marker, c.word, b.coarse] [a_marker, c.coarse, b.coarse, a.coarse]
        [b_marker, b.coarse, a.tag] [a_marker, a.coarse, q.word]
        [a_first.word, a.coarse, b.coarse] [a_first.tag, b_last.tag, a.coarse, b.coarse]
        [b_first.word, b.coarse, a.coarse] [b_last.word, a.coarse, b.coarse] [a_last.tag, a.coarse, q.tag]
        [a_first.tag, b_first.tag, a.coarse, b.coarse]
    );
}
