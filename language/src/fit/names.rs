//! Learns which names scene graphs keep whole, and which they spell another way.

use std::collections::BTreeMap;

use super::SceneGraph;
use crate::syntax::lemmatiser::Lemmatiser;
use crate::syntax::tree::Tree;
use crate::triplets::names::{CompoundNames, with_word_before};

const LEAST_USES: usize = 3;

/// Takes what the graphs do more often than not. `trees` are those of their phrases.
pub(super) fn fit(graphs: &[SceneGraph], trees: &[Tree], lemmatiser: &Lemmatiser) -> CompoundNames {
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    let mut whole: BTreeMap<String, usize> = BTreeMap::new();
    let mut usual: BTreeMap<(String, String), usize> = BTreeMap::new();
    for (graph, tree) in graphs.iter().zip(trees) {
        for noun in tree.indices().filter(|&index| tree[index].tag.is_noun()) {
            *uses.entry(tree[noun].lemma.clone()).or_default() += 1;
            let Some(both) = with_word_before(tree, noun) else { continue };
            let [before, head] = [noun - 1, noun].map(|index| &tree[index]);
            if graph.has_thing(&[&*before.form, &head.form].concat()) {
                *usual.entry((both.clone(), both.replace(' ', ""))).or_default() += 1;
            } else if !before.tag.is_noun() && graph.has_thing(&format!("{} {}", before.form, head.form)) {
                *whole.entry(both.clone()).or_default() += 1;
            }
            *uses.entry(both).or_default() += 1;
        }
        let is_closed_up =
            |&(noun, name): &(usize, &str)| noun > 0 && name == [&*tree[noun - 1].form, &tree[noun].form].concat();
        if let Some((noun, word)) = graph.renamed(tree).filter(|renamed| !is_closed_up(renamed)) {
            *usual.entry((tree[noun].lemma.clone(), lemmatiser.lemma(word, tree[noun].tag))).or_default() += 1;
        }
    }
    let is_the_rule = |words: &String, count: usize| count >= LEAST_USES && 2 * count > uses[words];
    CompoundNames {
        whole: whole.into_iter().filter(|(words, count)| is_the_rule(words, *count)).map(|(words, _)| words).collect(),
        usual: usual
            .into_iter()
            .filter(|((words, _), count)| is_the_rule(words, *count))
            .map(|(pair, _)| pair)
            .collect(),
    }
}
