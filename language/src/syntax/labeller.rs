//! Names each arc of a finished tree.

use super::tags::{Label, Tag};
use super::tree::Tree;
use super::word::{Word, near};
use crate::linear::{Feature, Learner, Weights, best, features};

const LABELS: usize = Label::ALL.len();
const MARGIN: i32 = 20;
/// More children than this on one word say nothing new.
const MOST_CHILDREN: usize = 8;

pub(crate) struct Labeller(pub(crate) Weights);

fn candidates(scores: [i32; LABELS]) -> impl Iterator<Item = (Label, i32)> {
    Label::ALL.into_iter().zip(scores).filter(|&(label, _)| label != Label::Root)
}

impl Labeller {
    pub(crate) fn fit(trees: &[Tree], effort: (usize, usize)) -> Self {
        let examples: Vec<_> = trees.iter().map(|tree| (tree, Word::all(&tree.forms()))).collect();
        let mut features = Vec::new();
        Self(Learner::fit(&examples, 21, effort, |learner, (tree, words)| {
            for (index, head) in tree.indices().filter_map(|index| Some((index, tree[index].head?))) {
                describe(tree, words, index, head, &mut features);
                let right = tree[index].label;
                let mut scores = learner.weights.scores::<LABELS>(&features);
                scores[right as usize] -= MARGIN;
                if let Some(wrong) = best(candidates(scores)).filter(|&label| label != right) {
                    learner.update(&features, right as usize, 1);
                    learner.update(&features, wrong as usize, -1);
                }
            }
        }))
    }

    pub(crate) fn label(&self, tree: &mut Tree, words: &[Word]) {
        let mut features = Vec::with_capacity(96);
        for index in tree.indices() {
            let label = tree[index].head.and_then(|head| {
                describe(tree, words, index, head, &mut features);
                best(candidates(self.0.scores(&features)))
            });
            tree.tokens[index].label = label.unwrap_or(Label::Root);
        }
    }
}

fn describe(tree: &Tree, words: &[Word], index: usize, head: usize, out: &mut Vec<Feature>) {
    let tag_at = |index: Option<usize>| index.and_then(|index| tree.tokens.get(index)).map_or(0, |t| t.tag as u8 + 1);
    let word = words[index];
    let head_word = words[head];
    let tag = tree[index].tag;
    let head_tag = tree[head].tag;
    let coarse = tag.coarse();
    let head_coarse = head_tag.coarse();
    let side = index < head;
    let distance = index.abs_diff(head).min(5);
    let before = tag_at(index.checked_sub(1));
    let after = tag_at(Some(index + 1));
    let grandparent = tag_at(tree[head].head);
    let marker = tree.children(index).find(|&child| matches!(tree[child].tag, Tag::Preposition | Tag::To));
    let marker = marker.map_or(0, |child| words[child].id);
    let first = tag_at(tree.children(index).next());
    out.clear();
    features!(out, 0 =>
        [side] [word.id, side] [tag, side] [head_word.id, side, coarse] [tag, head_tag, side]
        [word.id, head_tag, side] [word.id, head_word.id] [word.endings[2], head_coarse, side]
        [coarse, head_coarse, side, distance] [word.shape, head_word.shape, side, distance]
        [coarse, head_coarse, grandparent, side] [before, tag, after, side] [near(words, index, -1).id, coarse, side]
        [near(words, index, 1).id, coarse, side] [marker, coarse, head_tag, side] [marker, head_word.id, side]
        [marker == 0, coarse, head_coarse, side] [first, tag, head_coarse, side]
    );
    for child in tree.children(index).take(MOST_CHILDREN) {
        let child_side = child < index;
        features!(out, 1 => [tree[child].tag, child_side, coarse, head_coarse, side] [words[child].id, coarse, side]);
    }
    for sibling in tree.children(head).filter(|&sibling| sibling != index).take(MOST_CHILDREN) {
        let order = u8::from(sibling < index) + 2 * u8::from(sibling < head);
        features!(out, 2 => [tree[sibling].tag, order, coarse, head_coarse, side] [words[sibling].id, order, coarse, head_tag]);
    }
}
