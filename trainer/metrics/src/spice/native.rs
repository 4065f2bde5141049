//! SPICE's F-score over the propositions of mcnoc's own parser.

use foldhash::HashMap;
use mcnoc_language::{Parser, Proposition};
use rayon::prelude::*;

use crate::corpus::{Captions, Tokenised};
use crate::statistic::share;
use crate::wordnet::{Senses, WordNet};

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
    let mut senses: HashMap<&str, Senses> = HashMap::default();
    for word in ours.iter().chain(&theirs).flatten() {
        senses.entry(word).or_insert_with(|| wordnet.senses(&word.replace(' ', "_")));
    }
    let agree = |a: &[&str], b: &[&str]| {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || senses[a].overlap(&senses[b]))
    };
    // A graph says each thing once, in whichever words: these are the wordings of each statement.
    let [ours, theirs] = [&ours, &theirs].map(|tuples| {
        let mut merged: Vec<Vec<&[&str]>> = Vec::new();
        for tuple in tuples {
            match merged.iter_mut().find(|wordings| wordings.iter().any(|other| agree(tuple, other))) {
                Some(wordings) => wordings.push(tuple),
                None => merged.push(vec![tuple]),
            }
        }
        merged
    });
    let is_true = |wordings: &&Vec<&[&str]>| wordings.iter().any(|a| theirs.iter().flatten().any(|b| agree(a, b)));
    let matched = ours.iter().filter(is_true).count().min(theirs.len());
    share(2.0 * matched as f64, (ours.len() + theirs.len()) as f64)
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
