//! What a caption asserts, as the tuples of Anderson et al., "SPICE: Semantic Propositional Image
//! Caption Evaluation".

use crate::Parser;
use crate::syntax::tags::Label;
use crate::syntax::tree::Tree;
use crate::triplets::relation::join;
use crate::triplets::{links, nouns, predicates};

/// One statement of a scene graph. Every word is a lemma.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Proposition {
    /// There is such a thing.
    Object(String),
    /// The thing has this quality, number or activity.
    Attribute(String, String),
    /// A subject, a relation and an object.
    Relation(String, String, String),
}

impl Parser {
    /// The distinct objects, attributes and relations of `text`, in order.
    pub fn propositions(&self, text: &str) -> Vec<Proposition> {
        let mut all: Vec<Proposition> = self.trees(text).iter().flat_map(read).collect();
        all.sort();
        all.dedup();
        all
    }
}

fn read(tree: &Tree) -> Vec<Proposition> {
    let links = links::read(tree);
    let lemma = |index: usize| tree[index].lemma.clone();
    let relation = |link: &links::Link| {
        Proposition::Relation(lemma(link.subject), join(&link.verb, &link.preposition), lemma(link.object))
    };
    let mut found: Vec<Proposition> = links.iter().map(relation).collect();
    for index in tree.indices() {
        let token = &tree[index];
        let modifies = matches!(token.label, Label::Amod | Label::Compound | Label::Nummod);
        let is_in_a_relation = || links.iter().any(|link| link.verb.split(' ').next() == Some(&token.lemma));
        let described = match token.head.filter(|&head| modifies && tree[head].tag.is_noun()) {
            Some(head) => vec![head],
            None if token.tag.is_noun() => {
                let is_itself = nouns::things(tree, index) == [index];
                found.extend(is_itself.then(|| Proposition::Object(lemma(index))));
                continue;
            }
            None if token.tag.is_adjective() => adjective_subjects(tree, index),
            None if token.tag.is_verb() && !token.is(&["be", "have"]) => {
                if is_in_a_relation() {
                    Vec::new()
                } else {
                    predicates::subjects(tree, index)
                }
            }
            None => continue,
        };
        found.extend(described.into_iter().map(|noun| Proposition::Attribute(lemma(noun), lemma(index))));
    }
    found
}

/// What "white" describes in "a black and white cat", or in "the cat is white".
fn adjective_subjects(tree: &Tree, adjective: usize) -> Vec<usize> {
    let first = tree.ancestry(adjective).find(|&index| tree[index].label != Label::Conj).unwrap_or(adjective);
    match tree[first].head.filter(|&head| tree[first].label == Label::Amod && tree[head].tag.is_noun()) {
        Some(noun) => vec![noun],
        None if tree.child(first, &[Label::Cop]).is_some() => predicates::subjects(tree, first),
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caption_has_objects_attributes_and_relations() {
        let words = |proposition: Proposition| match proposition {
            Proposition::Object(name) => name,
            Proposition::Attribute(name, quality) => format!("{name}/{quality}"),
            Proposition::Relation(subject, relation, object) => format!("{subject}/{relation}/{object}"),
        };
        let read = |text| Vec::from_iter(Parser::english().propositions(text).into_iter().map(words)).join(", ");
        assert_eq!(
            read("two young girls sitting on a stone wall"),
            "girl, wall, girl/two, girl/young, wall/stone, girl/sit on/wall"
        );
        assert_eq!(read("the black and white dog is sleeping"), "dog, dog/black, dog/sleep, dog/white");
        assert_eq!(read(""), "");
    }
}
