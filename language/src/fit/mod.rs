//! Fits a [`Parser`] to a treebank and to phrases with scene graphs, and measures one.

mod fragments;
mod measure;
mod names;
mod scene_graph;
mod stem;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use measure::{SyntaxScores, TripletScores};
pub use scene_graph::SceneGraph;

use crate::parser::Syntax;
use crate::syntax::labeller::Labeller;
use crate::syntax::lemmatiser::Lemmatiser;
use crate::syntax::tagger::{Tagged, Tagger};
use crate::syntax::tags::Tag;
use crate::syntax::transitions::Attacher;
use crate::syntax::tree::Tree;
use crate::syntax::word::Word;
use crate::triplets::links;
use crate::triplets::names::CompoundNames;
use crate::triplets::pairs::{Description, is_description};
use crate::triplets::scorer::Scorer;
use crate::triplets::wording::Wording;
use crate::{Annotated, Parser};

/// Later models learn from tags that were guessed by a tagger which had not seen the sentence, so
/// that they meet the mistakes they will meet in use.
const FOLDS: usize = 4;

impl Parser {
    /// Fits every model, and tells `report` as each starts. More `runs` are slower and a little
    /// better. The result does not depend on the number of threads.
    pub fn fit(treebank: &[Annotated], graphs: &[SceneGraph], runs: usize, report: impl Fn(&str)) -> Self {
        let mut trees: Vec<Tree> = treebank.iter().map(|sentence| sentence.tree.clone()).collect();
        trees.extend(fragments::cut(&trees));

        report("tags for the phrases");
        let tags_of = |tree: &Tree| (Word::all(&tree.forms()), tree.tokens.iter().map(|token| token.tag).collect());
        let mut tagged: Vec<Tagged> = trees.iter().map(tags_of).collect();
        // The first round learns from the treebank alone, and the second from its own guesses too.
        for _ in 0..2 {
            let tagger = Tagger::fit(&Vec::from_iter(&tagged), (1, 3));
            tagged.truncate(trees.len());
            tagged.par_extend(graphs.par_iter().map(|graph| graph.tagged(&tagger)));
        }
        let phrases = graphs.iter().zip(&tagged[trees.len()..]);
        let lemmatiser = fit_lemmatiser(&trees, phrases.clone());

        report("the tagger");
        let past = trees.iter().flat_map(|tree| &tree.tokens).filter(|token| token.tag == Tag::Past);
        let tenses = [BTreeMap::new(), past.map(|token| (token.lemma.as_str(), token.form.as_str())).collect()];
        let sentences =
            phrases.zip(tenses.iter().cycle()).filter_map(|((graph, (_, tags)), past)| graph.as_sentence(tags, past));
        tagged.extend(sentences.collect::<Vec<_>>());
        let (tagger, guessed) =
            rayon::join(|| Tagger::fit(&Vec::from_iter(&tagged), (runs, 6)), || guess_tags(&tagged));
        for (token, &tag) in trees.iter_mut().flat_map(|tree| &mut tree.tokens).zip(guessed.iter().flatten()) {
            token.tag = tag;
        }

        report("the dependency parser");
        let fit_syntax = |trees: &[Tree], effort, lemmatiser| {
            let (attacher, labeller) = rayon::join(|| Attacher::fit(trees, effort), || Labeller::fit(trees, effort));
            Syntax { lemmatiser, attacher, labeller }
        };
        let phrase_tags = &guessed[trees.len()..];
        let parse_phrases = |syntax: &Syntax| {
            let parse =
                |(graph, tags): (&SceneGraph, &Vec<Tag>)| syntax.tree(&graph.forms, &Word::all(&graph.forms), tags);
            graphs.par_iter().zip(phrase_tags).map(parse).collect::<Vec<Tree>>()
        };
        // A first, quick parser's trees of the phrases are taken as right where their links are the graph's.
        let draft = fit_syntax(&trees, (1, 2), lemmatiser);
        let confirmed = graphs.iter().zip(parse_phrases(&draft)).filter(|(graph, tree)| graph.confirms(tree));
        trees.extend(confirmed.map(|(_, tree)| tree).step_by(2));
        let syntax = fit_syntax(&trees, (runs, 7), draft.lemmatiser);

        report("the scorer of noun pairs");
        let parsed = parse_phrases(&syntax);
        let names = names::fit(graphs, &parsed, &syntax.lemmatiser);
        let (scorer, wording) = fit_scorer(graphs, &parsed, &names, runs);
        Self { tagger, syntax, scorer, names, wording }
    }
}

fn guess_tags(tagged: &[Tagged]) -> Vec<Vec<Tag>> {
    let without = |fold: usize| {
        let others = tagged.iter().enumerate().filter(|(index, _)| index % FOLDS != fold).map(|(_, sentence)| sentence);
        Tagger::fit(&Vec::from_iter(others), (1, 4))
    };
    let taggers: Vec<Tagger> = (0..FOLDS).into_par_iter().map(without).collect();
    tagged.par_iter().enumerate().map(|(index, (words, _))| taggers[index % FOLDS].tag(words, &[])).collect()
}

fn fit_lemmatiser<'a>(
    trees: &[Tree],
    phrases: impl Iterator<Item = (&'a SceneGraph, &'a Tagged)> + Clone,
) -> Lemmatiser {
    let tokens = trees.iter().flat_map(|tree| &tree.tokens).filter(|token| !token.lemma.is_empty());
    let from_graphs = scene_graph::lemmas(phrases.map(|(graph, (_, tags))| (graph, &tags[..])));
    let from_graphs = from_graphs.iter().map(|(form, tag, lemma)| (*form, *tag, lemma.as_str()));
    Lemmatiser::fit(tokens.map(|token| (token.form.as_str(), token.tag, token.lemma.as_str())).chain(from_graphs))
}

fn fit_scorer(graphs: &[SceneGraph], trees: &[Tree], names: &CompoundNames, runs: usize) -> (Scorer, Wording) {
    let links: Vec<_> = trees.iter().map(links::read).collect();
    let usable = graphs.iter().zip(trees).zip(&links).filter(|((_, tree), _)| is_description(tree));
    let lessons: Vec<_> =
        usable.map(|((graph, tree), links)| graph.lesson(tree, Description::new(tree, links), names)).collect();
    (Scorer::fit(&lessons, (2 * runs, 4)), Wording::fit(&lessons))
}
