//! Trees in CoNLL-U, from a treebank or from another parser.

mod hyphens;
mod stanford;

use std::fmt::Write;

use crate::Parser;
use crate::syntax::tagger::{TagSet, tag_set};
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::{Token, Tree};
use crate::syntax::word::Word;

/// Far more than any sentence, and few enough that reading one stays quick.
const MOST_WORDS: usize = 1000;

/// What is wrong with a sentence, and in which of its lines, counted from 0.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct ConlluError {
    /// The line within the sentence.
    pub line: usize,
    /// What is wrong there.
    pub problem: String,
}

/// One sentence of a CoNLL-U file. Its tags and lemmas may be missing.
#[derive(Clone, Debug)]
pub struct Annotated {
    /// From its `# text` comment, or else its words.
    pub text: String,
    pub(crate) tree: Tree,
    /// The tags that each word's XPOS, or else its UPOS, leaves open.
    allowed: Vec<TagSet>,
}

impl Annotated {
    /// Reads the lines of one sentence, in Universal Dependencies or in Stanford's basic dependencies.
    pub fn parse<S: AsRef<str>>(lines: &[S]) -> Result<Self, ConlluError> {
        let mut text = None;
        let mut tree = Tree::default();
        let mut allowed = Vec::new();
        let mut relations = Vec::new();
        let mut places = Vec::new();
        for (line, content) in lines.iter().map(AsRef::as_ref).enumerate() {
            let refuse = |problem: String| Err(ConlluError { line, problem });
            if let Some(comment) = content.strip_prefix('#') {
                let stated = comment.split_once('=').filter(|(key, _)| key.trim() == "text");
                text = text.or(stated.map(|(_, text)| text.trim().to_owned()));
                continue;
            }
            let mut fields: Vec<&str> = content.trim_end().split('\t').map(str::trim).collect();
            // CoreNLP's seven columns have an entity's type after the tag.
            if let [id, form, lemma, tag, _, head, relation] = fields[..]
                && relation.parse::<usize>().is_err()
            {
                fields = vec![id, form, lemma, "_", tag, "_", head, relation];
            }
            let [id, form, lemma, upos, xpos, _, head, relation, ..] = fields[..] else {
                return refuse(format!("there are {} columns between tabs, not 10 or CoreNLP's 7", fields.len()));
            };
            if id.contains(['-', '.']) {
                continue;
            }
            let number = tree.tokens.len() + 1;
            if id.parse() != Ok(number) || number > MOST_WORDS {
                return refuse(format!("word {number} has the id `{id}`, or a blank line is missing before it"));
            }
            let Ok(head) = head.parse::<usize>() else { return refuse(format!("the head `{head}` is not a number")) };
            let tag = Tag::named(xpos).or(Tag::named(upos));
            let lemma = if lemma == "_" { "" } else { lemma };
            allowed.push(tag.map_or_else(|| universal_tags(upos), |tag| 1 << tag as usize));
            let form = form.replace('’', "'");
            let lemma = lemma.to_lowercase();
            let tag = tag.unwrap_or_default();
            tree.tokens.push(Token { form, lemma, tag, head: head.checked_sub(1), label: Label::Dep });
            relations.push(relation.to_lowercase());
            places.push(line);
        }
        let count = tree.tokens.len();
        let outside = tree.indices().find(|&index| tree[index].head.is_some_and(|head| head >= count));
        if let Some(index) = outside.or_else(|| tree.indices().find(|&index| tree.ancestry(index).nth(count).is_some()))
        {
            return Err(ConlluError { line: places[index], problem: "its head does not lead to a root".to_owned() });
        }
        stanford::label(&mut tree, &relations);
        Ok(Self { text: text.unwrap_or_else(|| tree.text()), tree, allowed })
    }

    /// Whether its words have Penn Treebank tags, which fitting needs.
    pub fn has_penn_tags(&self) -> bool {
        self.allowed.iter().all(|tags| tags.is_power_of_two())
    }

    /// Whether it has no words, as a block of comments has none.
    pub fn is_empty(&self) -> bool {
        self.tree.tokens.is_empty()
    }
}

fn universal_tags(upos: &str) -> TagSet {
    match upos {
        "NOUN" => tag_set(|tag| matches!(tag, Tag::Noun | Tag::Nouns)),
        "PROPN" => tag_set(|tag| matches!(tag, Tag::Name | Tag::Names)),
        "VERB" | "AUX" => tag_set(|tag| tag.is_verb() || tag == Tag::Modal),
        "ADJ" => tag_set(Tag::is_adjective),
        "_" | "X" => TagSet::MAX,
        _ => tag_set(|tag| !tag.is_noun() && !tag.is_verb()),
    }
}

impl Parser {
    /// The tree of `sentence`, with any missing tags and lemmas filled in, and with its hyphenated words whole.
    pub fn complete(&self, sentence: Annotated) -> Tree {
        let Annotated { mut tree, allowed, text } = sentence;
        let tags = self.tagger.tag(&Word::all(&tree.forms()), &allowed);
        for (token, tag) in tree.tokens.iter_mut().zip(tags) {
            token.tag = tag;
            // A treebank may take "people" for its own lemma, where text that is parsed here gives "person".
            let is_uninflected = tag == Tag::Nouns && token.lemma.eq_ignore_ascii_case(&token.form);
            if token.lemma.is_empty() || is_uninflected || !(tag.is_noun() || tag.is_verb()) {
                token.lemma = self.syntax.lemmatiser.lemma(&token.form, tag);
            }
        }
        hyphens::joined(tree, &text)
    }
}

impl Tree {
    /// The tree as the lines of one CoNLL-U sentence.
    pub fn to_conllu(&self) -> String {
        (1..).zip(&self.tokens).fold(String::new(), |mut text, (id, Token { form, lemma, tag, head, label })| {
            let tag = tag.name();
            let head = head.map_or(0, |head| head + 1);
            let label = label.name();
            let _ = writeln!(text, "{id}\t{form}\t{lemma}\t_\t{tag}\t_\t{head}\t{label}\t_\t_");
            text
        })
    }
}
