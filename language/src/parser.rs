//! Text in, triplets out.

use crate::Triplet;
use crate::syntax::labeller::Labeller;
use crate::syntax::last_verb::mistaken_verb;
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
        let mut triplets: Vec<Triplet> = Vec::new();
        for triplet in self.trees(text).iter().flat_map(|tree| self.read(tree)) {
            if triplets.iter().all(|earlier| earlier.names() != triplet.names()) {
                triplets.push(triplet);
            }
        }
        triplets
    }

    /// A tree for each sentence of `text`.
    pub fn trees(&self, text: &str) -> Vec<Tree> {
        let forms = forms(text);
        let continues = |last: &String, next: &String| {
            !(matches!(&**last, "." | "!" | "?") && next.starts_with(char::is_uppercase))
        };
        forms
            .chunk_by(continues)
            .flat_map(|sentence| sentence.chunks(MOST_WORDS))
            .map(|forms| self.parse(forms))
            .collect()
    }

    pub(crate) fn parse(&self, forms: &[String]) -> Tree {
        let words = Word::all(forms);
        let mut tags = self.tagger.tag(&words, &[]);
        let tree = self.syntax.tree(forms, &words, &tags);
        let Some(verb) = mistaken_verb(&tree) else { return tree };
        tags[verb] = if forms[verb].ends_with('s') { Tag::ThirdPerson } else { Tag::Past };
        self.syntax.tree(forms, &words, &tags)
    }

    /// The triplets of a tree from this parser or from another.
    pub fn read(&self, tree: &Tree) -> Vec<Triplet> {
        let tree = &*with_wearers(tree);
        let mut links = links::read(tree);
        let is_description = is_description(tree);
        if is_description {
            links = self.scorer.links(&Description::new(tree, &links));
        } else {
            links.retain(|link| !is_doubtful(tree, link));
        }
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

/// The words of `text`. Where every one has a capital, the capitals say nothing and are dropped.
pub(crate) fn forms(text: &str) -> Vec<String> {
    let forms = split(text);
    if forms.iter().any(|form| form.starts_with(char::is_lowercase) && form != "n't") {
        return forms;
    }
    forms.iter().map(|form| form.to_lowercase()).collect()
}
