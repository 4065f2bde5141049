//! The rules that read links between nouns off a tree.

use super::negation::is_negated;
use super::nouns::{all_things, antecedent, modified, preposition, replaces_its_head, things};
use super::predicates::{gap, is_passive, possessor, subjects};
use super::relation::join;
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::Tree;

/// After an object, these say where it is or goes: "she put the book on the table".
const LOCATING: &[&str] =
    &["on", "onto", "upon", "in", "into", "inside", "under", "over", "above", "beneath", "behind", "around", "against"];
/// These compare or argue, and place nothing.
const NOT_RELATIONS: &[&str] = &[
    "like",
    "unlike",
    "as",
    "than",
    "such as",
    "except",
    "despite",
    "because of",
    "due to",
    "instead of",
    "per",
    "via",
    "during",
    "since",
    "until",
    "versus",
];
/// "A cup of coffee" is a cup that has coffee.
const CONTAINERS: &[&str] = &[
    "bag",
    "barrel",
    "basket",
    "bottle",
    "bowl",
    "box",
    "bucket",
    "can",
    "carton",
    "container",
    "crate",
    "cup",
    "dish",
    "flask",
    "glass",
    "jar",
    "jug",
    "kettle",
    "mug",
    "pan",
    "pitcher",
    "plate",
    "platter",
    "pot",
    "sack",
    "shelf",
    "tin",
    "tray",
    "vase",
];
/// Adverbs and adjectives that make one preposition with the next: "next to", "away from".
const LEADING: &[&str] =
    &["next", "close", "near", "adjacent", "ahead", "away", "across", "out", "inside", "outside", "off", "opposite"];

/// The construction that a link was read from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Reading {
    Object,
    Agent,
    Oblique,
    ObjectPlace,
    Modifier,
    Predicate,
    Genitive,
    Of,
}

/// A relation between the words at two indices. Its verb or its preposition may be empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Link {
    pub(crate) subject: usize,
    pub(crate) verb: String,
    pub(crate) preposition: String,
    pub(crate) object: usize,
    pub(crate) reading: Reading,
}

/// Every link that the description of a picture states and no negation denies. Like a scene graph, these leave out what
/// is only implied, as the cat's paws are by "its paws".
pub(crate) fn read(tree: &Tree) -> Vec<Link> {
    read_with(Reader { tree, reads_implied_owners: false, links: Vec::new() })
}

/// Every link that a sentence of prose states or implies, and no negation denies.
pub(crate) fn read_prose(tree: &Tree) -> Vec<Link> {
    read_with(Reader { tree, reads_implied_owners: true, links: Vec::new() })
}

fn read_with(mut reader: Reader) -> Vec<Link> {
    let tree = reader.tree;
    for index in tree.indices() {
        let before = reader.links.len();
        match tree[index].label {
            Label::NmodPoss => reader.possession(index),
            _ if tree[index].tag.is_verb() => reader.verb(index),
            _ => reader.prepositional_phrase(index),
        };
        if reader.links.len() > before && is_negated(tree, index) {
            reader.links.truncate(before);
        }
    }
    reader.links
}

struct Reader<'a> {
    tree: &'a Tree,
    reads_implied_owners: bool,
    links: Vec<Link>,
}

impl Reader<'_> {
    fn add(
        &mut self,
        subjects: &[usize],
        [verb, preposition]: [&str; 2],
        objects: &[usize],
        reading: Reading,
    ) -> Option<()> {
        for (&subject, &object) in
            subjects.iter().flat_map(|subject| objects.iter().map(move |object| (subject, object)))
        {
            if subject != object {
                self.links.push(Link {
                    subject,
                    verb: verb.to_owned(),
                    preposition: preposition.to_owned(),
                    object,
                    reading,
                });
            }
        }
        Some(())
    }

    /// A verb's base form and its particle. "Be" relates nothing by itself.
    fn verb_words(&self, verb: usize) -> [&str; 2] {
        let particle = self.tree.child(verb, &[Label::Prt]).map_or("", |particle| &self.tree[particle].lemma);
        if self.tree[verb].is(&["be", "'s", "'re"]) { ["", ""] } else { [&self.tree[verb].lemma, particle] }
    }

    fn possession(&mut self, owner: usize) -> Option<()> {
        let tree = self.tree;
        let owners = if self.reads_implied_owners && tree[owner].tag == Tag::Possessive {
            Vec::from_iter(possessor(tree, owner))
        } else {
            all_things(tree, owner)
        };
        self.add(&owners, ["have", ""], &things(tree, tree[owner].head?), Reading::Genitive)
    }

    /// The object of a verb, or the noun that its stranded preposition points back to.
    fn verb(&mut self, index: usize) -> Option<()> {
        let tree = self.tree;
        let [verb, particle] = self.verb_words(index).map(str::to_owned);
        let stranded = tree.children(index).find(|&child| {
            child > index
                && tree[child].tag == Tag::Preposition
                && tree[child].label != Label::Prt
                && tree.children(child).next().is_none()
        });
        // In "he washes and dries the dishes", both verbs take the object.
        let next_verb =
            tree.child(index, &[Label::Conj]).filter(|&next| next == index + 2 && tree[next].tag == tree[index].tag);
        let object = tree.child(index, &[Label::Obj]).or_else(|| tree.child(next_verb?, &[Label::Obj]));
        match (object, stranded) {
            (Some(object), None) if !verb.is_empty() => {
                self.add(&subjects(tree, index), [&verb, &particle], &all_things(tree, object), Reading::Object)
            }
            (_, Some(word)) => {
                let objects =
                    object.filter(|&object| antecedent(tree, object).is_some()).map(|object| things(tree, object));
                let words = [&verb, &*join(&particle, &tree[word].lemma)];
                self.add(&subjects(tree, index), words, &objects.unwrap_or_else(|| gap(tree, index)), Reading::Oblique)
            }
            (None, None)
                if !verb.is_empty() && tree.child(index, &[Label::Xcomp, Label::Ccomp, Label::Obl]).is_none() =>
            {
                self.add(&subjects(tree, index), [&verb, &particle], &gap(tree, index), Reading::Object)
            }
            _ => None,
        }
    }

    fn prepositional_phrase(&mut self, index: usize) -> Option<()> {
        let tree = self.tree;
        let mut words = preposition(tree, index).filter(|words| !NOT_RELATIONS.contains(&words.as_str()))?;
        // A verb that has become a preposition, such as "including" or "based on", places nothing.
        if tree.labelled(index, &[Label::Case]).any(|word| tree[word].tag.is_participle()) {
            return None;
        }
        let objects = all_things(tree, index);
        // A phrase joined to another, as in "on the table and on the floor", plays the same part.
        let is_joined =
            |&phrase: &usize| tree[phrase].label == Label::Conj && tree.child(phrase, &[Label::Nsubj]).is_none();
        let phrase = tree.ancestry(index).find(|phrase| !is_joined(phrase))?;
        if !matches!(tree[phrase].label, Label::Obl | Label::OblAgent | Label::Nmod) {
            return self.add(&subjects(tree, index), ["", &words], &objects, Reading::Predicate);
        }
        let mut head = tree[phrase].head?;
        let mut modifier = phrase;
        if tree[head].is(LEADING) && !tree[head].tag.is_noun() {
            words = join(&tree[head].lemma, &words);
            match tree[head].head.filter(|_| tree[head].label == Label::Advmod) {
                Some(above) => (head, modifier) = (above, head),
                None => return self.add(&subjects(tree, head), ["", &words], &objects, Reading::Predicate),
            }
        }
        if tree[head].tag.is_verb() {
            self.oblique(head, phrase, &words, &objects)
        } else if replaces_its_head(tree, phrase) {
            None
        } else if tree[head].tag.is_adjective() {
            self.add(&subjects(tree, head), ["", &join(&tree[head].lemma, &words)], &objects, Reading::Predicate)
        } else if words == "of" {
            self.of_phrase(head, index, &objects)
        } else {
            self.add(&modified(tree, head, modifier), ["", &words], &objects, Reading::Modifier)
        }
    }

    fn oblique(&mut self, index: usize, phrase: usize, words: &str, objects: &[usize]) -> Option<()> {
        let tree = self.tree;
        let [verb, particle] = self.verb_words(index).map(str::to_owned);
        match tree.child(index, &[Label::Obj]).filter(|&object| object < phrase) {
            Some(object) if LOCATING.contains(&words) || verb == "have" => {
                self.add(&all_things(tree, object), ["", words], objects, Reading::ObjectPlace)
            }
            // "She hit it with a bat" does not say that she hits with bats, unless the verb is kept whole.
            Some(_) if words != "with" => None,
            _ if words == "by" && is_passive(tree, index) => {
                self.add(objects, [&verb, &particle], &subjects(tree, index), Reading::Agent)
            }
            _ => self.add(&subjects(tree, index), [&verb, &join(&particle, words)], objects, Reading::Oblique),
        }
    }

    /// "The leg of a chair" is possession, and "a wall of stone" is not.
    fn of_phrase(&mut self, head: usize, phrase: usize, objects: &[usize]) -> Option<()> {
        let tree = self.tree;
        if tree.child(phrase, &[Label::Det, Label::NmodPoss]).is_some() {
            self.add(objects, ["have", ""], &things(tree, head), Reading::Of)
        } else if tree[head].is(CONTAINERS) {
            self.add(&things(tree, head), ["have", ""], objects, Reading::Of)
        } else if self.reads_implied_owners
            && [head, phrase].map(|noun| tree[noun].tag) == [Tag::Nouns; 2]
            && tree.child(head, &[Label::Det]).is_some()
        {
            // "The wings of birds".
            self.add(objects, ["have", ""], &things(tree, head), Reading::Of)
        } else {
            None
        }
    }
}
