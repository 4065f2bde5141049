//! Gives a participle back to the person whose clothes it follows. The parser hangs it on the nearest noun, and so would
//! have the trousers sit down in "a man in trousers sitting on a bench".

use std::borrow::Cow;

use super::negation::is_negation;
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::{Token, Tree};

const CLOTHES: &str = "apron bikini blazer blouse boot cap cardigan clothes clothing coat costume dress gear glass glasses glove \
    goggles gown hat helmet hoodie jacket jean jeans jersey outfit overalls pajamas pant pants robe sandal scarf shirt shoe short \
    shorts skirt sneaker sock suit sunglass sunglasses sweater sweatshirt swimsuit t-shirt tie top trouser trousers tuxedo uniform \
    vest wetsuit";
const PEOPLE: &str =
    "baby boy child gentleman girl guy kid lady man men people person player teenager toddler woman women worker";
/// What clothes do by themselves.
const OF_CLOTHES: &str =
    "bear blow cover dangle display feature fit flap flow flutter hang have hide match reach say show";

fn is_among(token: &Token, words: &str) -> bool {
    words.split(' ').any(|word| word == token.lemma)
}

pub(super) fn is_a_person(token: &Token) -> bool {
    is_among(token, PEOPLE)
}

/// `tree` with each such participle moved. So is one after something that a person lacks, as in "a man with no hat riding".
pub(crate) fn with_wearers(tree: &Tree) -> Cow<'_, Tree> {
    let mut mended = Cow::Borrowed(tree);
    for verb in tree.indices().filter(|&verb| tree[verb].tag == Tag::Gerund && tree[verb].label == Label::Acl) {
        if let Some(wearer) =
            tree[verb].head.filter(|_| !is_among(&tree[verb], OF_CLOTHES)).and_then(|noun| wearer(tree, noun))
        {
            mended.to_mut().tokens[verb].head = Some(wearer);
        }
    }
    mended
}

/// Who is in `noun`, wears it, or is without it.
fn wearer(tree: &Tree, noun: usize) -> Option<usize> {
    let first = tree.ancestry(noun).find(|&word| tree[word].label != Label::Conj)?;
    let head = tree[first].head?;
    let case = tree.child(first, &[Label::Case]);
    let owner = match tree[first].label {
        Label::Nmod if tree[case?].is(&["in", "with", "without"]) => head,
        Label::Obj | Label::Obl if tree[head].is(&["wear", "dress"]) && tree[head].label == Label::Acl => {
            tree[head].head?
        }
        _ => return None,
    };
    let owner = wearer(tree, owner).unwrap_or(owner);
    let is_lacked = tree.children(first).any(|word| is_negation(&tree[word]));
    let is_clothes = is_among(&tree[noun], CLOTHES);
    (tree[owner].tag.is_noun() && (is_clothes || (is_lacked && is_a_person(&tree[owner])))).then_some(owner)
}
