//! Finds a main verb that ends its sentence and was taken for a noun, as in "the boy who threw the ball laughed". The
//! tagger learned mostly from phrases, which end in one.

use super::tags::{Label, Tag};
use super::tree::Tree;

const NOUNS_IN_ED: &str = "bed shed sled seed weed reed feed speed breed steed tweed moped";
const IRREGULAR_PASTS: &str =
    "ate came drank fell fled flew left ran sang sat slept spoke stood swam went wept won woke";
/// These are far more often verbs than the end of a compound.
const PRESENTS: &str =
    "arrives barks cries eats jumps laughs listens rests runs shouts sings sits sleeps smiles waits walks";

/// Its index, if the root is a noun with a relative clause whose object seems to end in it.
pub(crate) fn mistaken_verb(tree: &Tree) -> Option<usize> {
    let last = tree.indices().rfind(|&index| tree[index].label != Label::Punct).filter(|&last| last > 0)?;
    let root = tree.ancestry(last).last()?;
    let is_a_phrase = tree[root].tag.is_noun() && tree.child(root, &[Label::Cop, Label::Nsubj]).is_none();
    let is_in_clause = tree.ancestry(last).any(|word| tree[word].label == Label::Relcl);
    let form = &tree[last].form;
    let is_among = |words: &str| words.split(' ').any(|word| word == form);
    let is_past = form.ends_with("ed")
        && !NOUNS_IN_ED.split(' ').any(|noun| form == noun || (noun.len() > 3 && form.ends_with(noun)));
    let follows_noun = matches!(tree[last].tag, Tag::Noun | Tag::Nouns) && tree[last - 1].tag.is_noun();
    (is_a_phrase && is_in_clause && follows_noun && (is_past || is_among(IRREGULAR_PASTS) || is_among(PRESENTS)))
        .then_some(last)
}
