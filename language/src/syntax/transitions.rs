//! Finds each word's head with arc-standard transitions in a beam.
//!
//! Arcs are made in broad roles, which inform later steps. The labeller names them afterwards,
//! when it can see the whole tree.

use super::stack::{self, Cue, Subtree};
use super::tags::{Label, Tag};
use super::tree::Tree;
use super::word::Word;
use crate::linear::beam::{Beam, System};
use crate::linear::{Feature, Learner, Weights};

/// Longer sentences are parsed in pieces.
pub(crate) const MOST_WORDS: usize = 200;
const BEAM: Beam = Beam { width: 12, reach: 250 };
/// A short phrase has few readings, and gains next to nothing from the full beam.
const PHRASE_BEAM: Beam = Beam { width: 3, reach: 40 };
const PHRASE_WORDS: usize = 10;
const MARGIN: i32 = 60;

const ROLES: usize = 14;
const MARKER_ROLES: [usize; 2] = [4, 5];
/// Slots 1 and 2 vote for any arc to the left and to the right. An arc's action is its own slot.
const SHIFT: usize = 0;
const LEFT: usize = 3;
const RIGHT: usize = LEFT + ROLES;
const SLOTS: usize = 32;

fn role(label: Label) -> usize {
    use Label::*;
    match label {
        Nsubj | NsubjPass | Csubj | Expl => 0,
        Obj | Iobj => 1,
        Obl | OblAgent | OblUnmarked => 2,
        Nmod | NmodUnmarked | Appos => 3,
        Case => 4,
        Mark => 5,
        Det | Predet | NmodPoss => 6,
        Amod | Nummod | Compound | Flat => 7,
        Aux | AuxPass | Cop => 8,
        Conj | Parataxis | List => 9,
        Cc => 10,
        Punct => 11,
        Acl | Relcl | Advcl | AdvRelcl | Ccomp | Xcomp => 12,
        _ => 13,
    }
}

pub(crate) struct Attacher(pub(crate) Weights);

impl Attacher {
    /// Learns from the trees whose arcs do not cross.
    pub(crate) fn fit(trees: &[Tree], effort: (usize, usize)) -> Self {
        let example = |tree: &Tree| {
            let tags: Vec<Tag> = tree.tokens.iter().map(|token| token.tag).collect();
            Some((Cue::all(&Word::all(&tree.forms()), &tags), oracle(tree)?))
        };
        let examples: Vec<_> =
            trees.iter().filter(|tree| tree.tokens.len() <= MOST_WORDS).filter_map(example).collect();
        Self(Learner::fit(&examples, 23, effort, |learner, (cues, right)| {
            BEAM.learn(&mut Attaching::new(cues), learner, right, MARGIN);
        }))
    }

    /// The head of each of at most [`MOST_WORDS`] words.
    pub(crate) fn heads(&self, words: &[Word], tags: &[Tag]) -> Vec<Option<usize>> {
        let cues = Cue::all(words, tags);
        let mut system = Attaching::new(&cues);
        let mut heads = vec![None; words.len()];
        let beam = if words.len() <= PHRASE_WORDS { PHRASE_BEAM } else { BEAM };
        for (state, action) in beam.search(&mut system, &self.0).into_iter().filter(|step| step.1 != SHIFT) {
            let [top, second, _] = system.top(&state).map(|subtree| usize::from(subtree.place).saturating_sub(1));
            let (child, head) = if action < RIGHT { (second, top) } else { (top, second) };
            heads[child] = Some(head);
        }
        heads
    }
}

/// The actions that build `tree`, unless its arcs cross or it has several roots.
fn oracle(tree: &Tree) -> Option<Vec<usize>> {
    let mut stack = Vec::new();
    let mut actions = Vec::new();
    for next in tree.indices() {
        stack.push(next);
        actions.push(SHIFT);
        while let [.., second, top] = stack[..] {
            if tree[second].head == Some(top) && tree.children(second).all(|child| child < top) {
                actions.push(LEFT + role(tree[second].label));
                stack.remove(stack.len() - 2);
            } else if tree[top].head == Some(second) && tree.children(top).all(|child| child <= next) {
                actions.push(RIGHT + role(tree[top].label));
                stack.pop();
            } else {
                break;
            }
        }
    }
    (stack.len() == 1).then_some(actions)
}

struct Attaching<'a> {
    cues: &'a [Cue],
    /// The subtrees of all hypotheses, which share the lower parts of their stacks.
    subtrees: Vec<Subtree>,
}

#[derive(Clone, Copy, Default)]
struct State {
    top: u32,
    shifted: u16,
}

impl<'a> Attaching<'a> {
    fn new(cues: &'a [Cue]) -> Self {
        let mut subtrees = Vec::with_capacity(6 * cues.len());
        subtrees.push(Subtree::default());
        Self { cues, subtrees }
    }

    fn top(&self, state: &State) -> [&Subtree; 3] {
        let mut index = state.top;
        std::array::from_fn(|_| {
            let subtree = &self.subtrees[index as usize];
            index = subtree.below;
            subtree
        })
    }
}

impl System<SLOTS> for Attaching<'_> {
    type State = State;

    fn steps(&self) -> usize {
        (2 * (self.cues.len() - 1)).saturating_sub(1)
    }

    fn features(&self, state: &State, out: &mut Vec<Feature>) {
        stack::describe(self.cues, self.top(state), usize::from(state.shifted) + 1, out);
    }

    fn actions(&self, state: &State) -> impl Iterator<Item = usize> {
        let can_shift = usize::from(state.shifted) + 1 < self.cues.len();
        let arcs = if self.top(state)[1].place > 0 { LEFT..RIGHT + ROLES } else { 0..0 };
        can_shift.then_some(SHIFT).into_iter().chain(arcs)
    }

    fn slots(action: usize) -> impl Iterator<Item = usize> {
        [action, if action < RIGHT { 1 } else { 2 }].into_iter().take(if action == SHIFT { 1 } else { 2 })
    }

    fn apply(&mut self, state: &State, action: usize) -> State {
        let [top, second, _] = self.top(state);
        let shifted = state.shifted + u16::from(action == SHIFT);
        let subtree = if action == SHIFT {
            Subtree::leaf(shifted, state.top)
        } else {
            let (head, child) = if action < RIGHT { (top, second) } else { (second, top) };
            let role = (action - LEFT) % ROLES;
            let mut joined = head.with_child(child, role as u8, MARKER_ROLES.contains(&role));
            joined.below = second.below;
            joined
        };
        self.subtrees.push(subtree);
        State { top: self.subtrees.len() as u32 - 1, shifted }
    }
}
