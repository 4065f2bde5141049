//! Makes verbless, lower-case fragments of a treebank's noun phrases, since it has few of its own.

use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::{Token, Tree};

const WORDS: std::ops::RangeInclusive<usize> = 3..=12;

/// Each short noun phrase that holds a prepositional phrase or a clause, as a tree of its own.
/// Every other one loses its articles, as hurried descriptions do.
pub(super) fn cut(trees: &[Tree]) -> Vec<Tree> {
    let is_described = |tree: &Tree, noun: usize| {
        matches!(tree[noun].tag, Tag::Noun | Tag::Nouns)
            && tree.child(noun, &[Label::Nmod, Label::Acl, Label::Relcl]).is_some()
            && tree.child(noun, &[Label::Cop]).is_none()
    };
    let phrases = trees
        .iter()
        .flat_map(|tree| tree.indices().filter(move |&noun| is_described(tree, noun)).map(move |noun| (tree, noun)));
    let fragments = phrases.enumerate().map(|(count, (tree, noun))| fragment(tree, noun, count % 2 == 0));
    fragments.filter(|fragment| WORDS.contains(&fragment.tokens.len())).collect()
}

fn fragment(tree: &Tree, noun: usize, keep_articles: bool) -> Tree {
    let is_cut = |index: usize| {
        let token = &tree[index];
        let is_outside = token.head == Some(noun)
            && matches!(token.label, Label::Case | Label::Cc | Label::Mark | Label::Punct | Label::Parataxis);
        is_outside || (!keep_articles && token.label == Label::Det && token.is(&["a", "an", "the"]))
    };
    let is_kept = |&index: &usize| tree.ancestry(index).find(|&word| word == noun || is_cut(word)) == Some(noun);
    let kept: Vec<usize> = tree.indices().filter(is_kept).collect();
    let token = |&index: &usize| Token {
        form: tree[index].form.to_lowercase(),
        tag: match tree[index].tag {
            Tag::Name => Tag::Noun,
            Tag::Names => Tag::Nouns,
            tag => tag,
        },
        head: tree[index].head.and_then(|head| kept.binary_search(&head).ok()),
        label: if index == noun { Label::Root } else { tree[index].label },
        lemma: String::new(),
    };
    Tree { tokens: kept.iter().map(token).collect() }
}
