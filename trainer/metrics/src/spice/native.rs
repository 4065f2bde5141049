//! SPICE's F-score over the propositions of mcnoc's own parser.

use foldhash::{HashMap, HashSet};
use mcnoc_language::{Parser, Proposition};
use rayon::prelude::*;

use crate::corpus::{Captions, Tokenised};
use crate::statistic::share;
use crate::wordnet::WordNet;

/// Each image's score, from 0 to 1.
pub(crate) fn f_scores(images: &[Tokenised], wordnet: &WordNet) -> Vec<f64> {
    let parser = Parser::english();
    let of_image = |image: &Tokenised| f_score(&image.map(|tokens| parser.propositions(&tokens.join(" "))), wordnet);
    images.par_iter().map(of_image).collect()
}

fn words(proposition: &Proposition) -> Vec<&str> {
    match proposition {
        Proposition::Object(name) => vec![name],
        Proposition::Attribute(name, quality) => vec![name, quality],
        Proposition::Relation(subject, relation, object) => vec![subject, relation, object],
    }
}

fn f_score(Captions { prediction, references }: &Captions<Vec<Proposition>>, wordnet: &WordNet) -> f64 {
    let ours = Vec::from_iter(prediction.iter().map(words));
    let theirs = Vec::from_iter(references.iter().flatten().map(words));
    let synonyms = Synonyms::among(ours.iter().chain(&theirs).flatten().copied(), wordnet);
    let [ours, theirs] = [&ours, &theirs].map(|tuples| Graph::new(tuples, &synonyms));
    let is_true =
        |wordings: &&Vec<&[&str]>| wordings.iter().any(|tuple| theirs.statement_like(tuple, &synonyms).is_some());
    let matched = ours.statements.iter().filter(is_true).count().min(theirs.statements.len());
    share(2.0 * matched as f64, (ours.statements.len() + theirs.statements.len()) as f64)
}

/// For each word of one image's captions, those of them that share a sense with it, and itself.
struct Synonyms<'a>(HashMap<&'a str, HashSet<&'a str>>);

impl<'a> Synonyms<'a> {
    fn among(words: impl Iterator<Item = &'a str>, wordnet: &WordNet) -> Self {
        let mut synonyms = HashMap::from_iter(words.map(|word| (word, HashSet::from_iter([word]))));
        let mut by_sense: HashMap<u32, Vec<&str>> = HashMap::default();
        for &word in synonyms.keys() {
            for &sense in wordnet.senses(&word.replace(' ', "_")).numbers() {
                by_sense.entry(sense).or_default().push(word);
            }
        }
        for words in by_sense.values().filter(|words| words.len() > 1) {
            words.iter().for_each(|word| synonyms.entry(word).or_default().extend(words));
        }
        Self(synonyms)
    }
}

/// A scene graph, which says each thing once, in whichever words.
#[derive(Default)]
struct Graph<'a> {
    /// The wordings of each statement.
    statements: Vec<Vec<&'a [&'a str]>>,
    /// The first statement that has each wording.
    by_wording: HashMap<&'a [&'a str], usize>,
    /// The first words of every wording, by which a search through synonyms stops early.
    beginnings: HashSet<&'a [&'a str]>,
}

impl<'a> Graph<'a> {
    fn new(tuples: &'a [Vec<&'a str>], synonyms: &Synonyms<'a>) -> Self {
        let mut graph = Self::default();
        for tuple in tuples {
            let statement = graph.statement_like(tuple, synonyms).unwrap_or_else(|| {
                graph.statements.push(Vec::new());
                graph.statements.len() - 1
            });
            graph.statements[statement].push(tuple);
            graph.by_wording.insert(tuple, statement);
            graph.beginnings.extend((1..=tuple.len()).map(|length| &tuple[..length]));
        }
        graph
    }

    /// The first statement with a wording whose every word is a synonym of that of `tuple`.
    fn statement_like(&self, tuple: &[&'a str], synonyms: &Synonyms<'a>) -> Option<usize> {
        let mut wordings = vec![Vec::new()];
        for word in tuple {
            let longer = wordings
                .iter()
                .flat_map(|start| synonyms.0[word].iter().map(move |next| [start, &[*next][..]].concat()));
            wordings = longer.filter(|start| self.beginnings.contains(&start[..])).collect();
        }
        wordings.iter().filter_map(|wording| self.by_wording.get(&wording[..]).copied()).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn synonyms_match_and_references_merge() {
        let wordnet = WordNet::new("couch\n7\nsofa\n3 7\n", "");
        let object = |name: &str| Proposition::Object(name.into());
        let red = |name: &str| Proposition::Attribute(name.into(), "red".into());
        let references = vec![vec![object("sofa"), red("sofa")], vec![object("couch"), object("cat")]];
        let prediction = vec![object("couch"), red("couch"), object("dog"), red("dog")];
        assert_eq!(f_score(&Captions { prediction, references }, &wordnet), 2.0 * 2.0 / (4.0 + 3.0));
    }
}
