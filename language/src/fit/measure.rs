//! How well a parser agrees with a treebank and with scene graphs, in per cent.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::SceneGraph;
use super::stem::stem;
use crate::syntax::transitions::MOST_WORDS;
use crate::syntax::tree::Token;
use crate::triplets::relation::FILLERS;
use crate::{Annotated, Parser, ProseParser, Tree};

/// Shares of all words, punctuation too, given the treebank's own words and nothing else.
#[derive(Debug, Deserialize, Serialize)]
pub struct SyntaxScores {
    /// The right Penn Treebank tag.
    pub tags: f64,
    /// The right lemma, among nouns and verbs.
    pub lemmas: f64,
    /// The right head.
    pub uas: f64,
    /// The right head and relation, less its subtype.
    pub las: f64,
}

/// Micro-averaged over relations. Nouns count by their last word, and all words by their stem.
#[derive(Debug, Deserialize, Serialize)]
pub struct TripletScores {
    /// The share of the parser's triplets that the graphs have.
    pub precision: f64,
    /// The share of the graphs' triplets that the parser finds.
    pub recall: f64,
    /// The harmonic mean of those two.
    pub f1: f64,
    /// The F1 of pairs of nouns, whatever their relation and its direction.
    pub pair_f1: f64,
}

fn comparable([subject, relation, object]: [&str; 3]) -> Option<[String; 3]> {
    let stems = |text: &str| {
        let words =
            text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty() && !FILLERS.contains(word));
        words.map(stem).collect::<Vec<_>>()
    };
    Some([
        stems(subject).pop()?,
        Some(stems(relation).join(" ")).filter(|words| !words.is_empty())?,
        stems(object).pop()?,
    ])
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Precision, recall and F1 of the second set of each pair.
fn overlap<T: Ord>(sets: &[[BTreeSet<T>; 2]]) -> [f64; 3] {
    let shared = sets.iter().map(|[right, found]| right.intersection(found).count()).sum();
    let [right, found] = [0, 1].map(|side| sets.iter().map(|pair| pair[side].len()).sum());
    [percent(shared, found), percent(shared, right), percent(2 * shared, right + found)]
}

impl Parser {
    /// Parses the words of `treebank`, with `prose` if there is one, and compares.
    pub fn measure_syntax(&self, treebank: &[Annotated], prose: Option<&dyn ProseParser>) -> SyntaxScores {
        let forms = Vec::from_iter(treebank.iter().map(|sentence| sentence.tree.forms()));
        let sentences = Vec::from_iter(forms.iter().flat_map(|forms| forms.chunks(MOST_WORDS)));
        let trees = match prose {
            Some(prose) => self.parse_with(&sentences, prose),
            None => sentences.par_iter().map(|forms| self.parse(forms)).collect(),
        };
        let right = treebank.iter().flat_map(|sentence| &sentence.tree.tokens);
        let words = Vec::from_iter(right.zip(trees.iter().flat_map(|tree| &tree.tokens)));
        let count = |holds: fn(&Token, &Token) -> bool| words.iter().filter(|(right, ours)| holds(right, ours)).count();
        fn inflects(token: &Token) -> bool {
            token.tag.is_noun() || token.tag.is_verb()
        }
        SyntaxScores {
            tags: percent(count(|a, b| a.tag == b.tag), words.len()),
            lemmas: percent(count(|a, b| inflects(a) && a.lemma == b.lemma), count(|a, _| inflects(a))),
            uas: percent(count(|a, b| a.head == b.head), words.len()),
            las: percent(count(|a, b| a.head == b.head && a.label.universal() == b.label.universal()), words.len()),
        }
    }

    /// Parses the phrases of `graphs` as [`trees_with`](Self::trees_with) does, and compares.
    pub fn measure_triplets(&self, graphs: &[SceneGraph], prose: Option<&dyn ProseParser>) -> TripletScores {
        let trees = self.trees_with(&Vec::from_iter(graphs.iter().map(|graph| graph.text.as_str().into())), prose);
        let compare = |(graph, trees): (&SceneGraph, Vec<Tree>)| {
            let right = graph.facts.iter().filter_map(|fact| comparable(fact.each_ref().map(String::as_str)));
            [right.collect(), self.triplets_of(&trees).iter().filter_map(|found| comparable(found.names())).collect()]
        };
        let triplets: Vec<[BTreeSet<[String; 3]>; 2]> = graphs.par_iter().zip(trees).map(compare).collect();
        let unordered =
            |set: &BTreeSet<[String; 3]>| set.iter().map(|[a, _, b]| (a.min(b).clone(), a.max(b).clone())).collect();
        let pairs: Vec<[BTreeSet<(String, String)>; 2]> =
            triplets.iter().map(|sets| sets.each_ref().map(unordered)).collect();
        let [precision, recall, f1] = overlap(&triplets);
        TripletScores { precision, recall, f1, pair_f1: overlap(&pairs)[2] }
    }
}
