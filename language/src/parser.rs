//! Text in, triplets out.

use crate::Triplet;
use crate::syntax::labeller::Labeller;
use crate::syntax::lemmatiser::Lemmatiser;
use crate::syntax::tagger::Tagger;
use crate::syntax::tags::Tag;
use crate::syntax::transitions::{Attacher, MOST_WORDS};
use crate::syntax::tree::{Token, Tree};
use crate::syntax::word::Word;
use crate::tokens::split;
use crate::triplets::doubts::is_doubtful;
use crate::triplets::links;
use crate::triplets::names::CompoundNames;
use crate::triplets::pairs::{Description, is_description};
use crate::triplets::scorer::Scorer;
use crate::triplets::wearers::with_wearers;
use crate::triplets::wording::Wording;

/// Extracts ⟨subject, relation, object⟩ triplets from English sentences and fragments.
pub struct Parser {
    pub(crate) tagger: Tagger,
    pub(crate) syntax: Syntax,
    pub(crate) scorer: Scorer,
    pub(crate) names: CompoundNames,
    pub(crate) wording: Wording,
}

/// The models that make a tree of tagged words.
pub(crate) struct Syntax {
    pub(crate) lemmatiser: Lemmatiser,
    pub(crate) attacher: Attacher,
    pub(crate) labeller: Labeller,
}

impl Syntax {
    pub(crate) fn tree(&self, forms: &[String], words: &[Word], tags: &[Tag]) -> Tree {
        let token = |((form, &tag), head): ((&String, &Tag), Option<usize>)| Token {
            form: form.clone(),
            lemma: self.lemmatiser.lemma(form, tag),
            tag,
            head,
            ..Token::default()
        };
        let mut tree =
            Tree { tokens: forms.iter().zip(tags).zip(self.attacher.heads(words, tags)).map(token).collect() };
        self.labeller.label(&mut tree, words);
        tree
    }
}

impl Parser {
    /// The distinct triplets of `text`, which may hold several sentences.
    pub fn triplets(&self, text: &str) -> Vec<Triplet> {
        self.triplets_of(&self.trees(text))
    }

    /// The distinct triplets of `trees`, which are those of one text.
    pub fn triplets_of(&self, trees: &[Tree]) -> Vec<Triplet> {
        distinct(trees.iter().flat_map(|tree| self.read(tree)))
    }

    /// The distinct triplets of `trees`, none of which describes a picture, however short it is.
    pub fn triplets_of_prose(&self, trees: &[Tree]) -> Vec<Triplet> {
        distinct(trees.iter().flat_map(|tree| self.read_as(tree, false)))
    }

    /// A tree for each sentence of `text`.
    pub fn trees(&self, text: &str) -> Vec<Tree> {
        sentences(text).iter().map(|forms| self.parse(forms)).collect()
    }

    pub(crate) fn parse(&self, forms: &[String]) -> Tree {
        let words = Word::all(forms);
        self.syntax.tree(forms, &words, &self.tagger.tag(&words, &[]))
    }

    /// The triplets of a tree from this parser or from another.
    pub fn read(&self, tree: &Tree) -> Vec<Triplet> {
        self.read_as(tree, is_description(tree))
    }

    fn read_as(&self, tree: &Tree, is_description: bool) -> Vec<Triplet> {
        let tree = &*with_wearers(tree);
        let links = if is_description {
            self.scorer.links(&Description::new(tree, &links::read(tree)))
        } else {
            links::read_prose(tree).into_iter().filter(|link| !is_doubtful(tree, link)).collect()
        };
        let is_a_thing = |index: usize| links.iter().any(|link| link.subject == index || link.object == index);
        let mention = |noun: usize| self.names.mention(tree, noun, !is_description, is_a_thing);
        let triplet = |link: &links::Link| Triplet {
            subject: mention(link.subject),
            relation: self.wording.relation(&link.verb, &link.preposition),
            object: mention(link.object),
        };
        links.iter().map(triplet).collect()
    }
}

fn distinct(all: impl Iterator<Item = Triplet>) -> Vec<Triplet> {
    let mut triplets: Vec<Triplet> = Vec::new();
    for triplet in all {
        if triplets.iter().all(|earlier| earlier.names() != triplet.names()) {
            triplets.push(triplet);
        }
    }
    triplets
}

/// The words of each sentence of `text`. A very long one is cut into pieces.
pub fn sentences(text: &str) -> Vec<Vec<String>> {
    let continues =
        |last: &String, next: &String| !(matches!(&**last, "." | "!" | "?") && next.starts_with(char::is_uppercase));
    forms(text).chunk_by(continues).flat_map(|sentence| sentence.chunks(MOST_WORDS)).map(<[String]>::to_vec).collect()
}

/// The words of `text`. Where every one has a capital, the capitals say nothing and are dropped.
pub(crate) fn forms(text: &str) -> Vec<String> {
    let forms = split(text);
    if forms.iter().any(|form| form.starts_with(char::is_lowercase) && form != "n't") {
        return forms;
    }
    forms.iter().map(|form| form.to_lowercase()).collect()
}
