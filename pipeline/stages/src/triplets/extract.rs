//! The triplets of sentences of the corpus, each by the means that suits its source.

use mcnoc_language::{Annotated, Passage, Tree};
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::{Sentence, Triplet};
use mcnoc_schemas::{Error, Result};
use rayon::prelude::*;

use mcnoc_prose::Parsers;

/// Whether `sentence` is text to be parsed, and no phrase of Visual Genome, on which the linear parser was fitted.
fn is_prose(sentence: &Sentence) -> bool {
    sentence.parts.is_empty() && sentence.conllu.is_none() && sentence.source != TextSource::VisualGenome.name()
}

fn passage(sentence: &Sentence) -> Passage<'_> {
    Passage { text: &sentence.text, may_describe: sentence.source != TextSource::Wiktionary.name() }
}

/// The triplets of each of `sentences`. `refuse` is told of a tree that one brings, and that is damaged.
pub(crate) fn extract(
    parsers: &Parsers,
    sentences: &[Sentence],
    refuse: impl Fn(String) -> Error,
) -> Result<Vec<Vec<Triplet>>> {
    let mut trees = parsers.trees(sentences.iter().filter(|sentence| is_prose(sentence)).map(passage))?.into_iter();
    let trees = Vec::from_iter(sentences.iter().map(|sentence| is_prose(sentence).then(|| trees.next()).flatten()));
    let rows = sentences.par_iter().zip(trees).map(|(sentence, trees)| rows(parsers, sentence, trees));
    rows.collect::<Result<_, String>>().map_err(refuse)
}

fn rows(parsers: &Parsers, sentence: &Sentence, trees: Option<Vec<Tree>>) -> Result<Vec<Triplet>, String> {
    let parser = &parsers.linear;
    let trees = || trees.unwrap_or_else(|| parser.trees(&sentence.text));
    let found = match (&sentence.parts[..], &sentence.conllu) {
        ([subject, predicate, object], _) => Vec::from_iter(parser.normalise([subject, predicate, object])),
        (_, Some(lines)) => {
            let tree = Annotated::parse(&Vec::from_iter(lines.lines()));
            parser
                .read(&parser.complete(tree.map_err(|problem| format!("the tree of {}: {problem}", sentence.origin))?))
        }
        // The scorer of descriptions makes up for the linear parser's errors, and words a relation as a picture would show it.
        _ if parsers.prose().is_some() && !passage(sentence).may_describe => parser.triplets_of_prose(&trees()),
        _ => parser.triplets_of(&trees()),
    };
    let row = |mcnoc_language::Triplet { subject, relation, object }| Triplet {
        subject: subject.name,
        relation,
        object: object.name,
        subject_phrase: subject.phrase,
        object_phrase: object.phrase,
        sentence: sentence.text.clone(),
        source: sentence.source.clone(),
        origin: sentence.origin.clone(),
        image_id: sentence.image_id,
    };
    Ok(found.into_iter().filter(|triplet| !has_another_sense(sentence, triplet)).map(row).collect())
}

/// Whether `triplet` takes the headword of a dictionary's `example` for what it usually means, though the example is there
/// to show another sense. In "there was snow on the cap of the mountain", under the sixth sense of "cap", there is no hat.
fn has_another_sense(example: &Sentence, triplet: &mcnoc_language::Triplet) -> bool {
    let Some(sense) = &example.headword_sense else { return false };
    let is_headword = |word: Option<&str>| example.origin.split(' ').any(|part| Some(part) == word);
    let [subject, relation, object] = triplet.names();
    [subject, object].into_iter().any(|name| is_headword(name.rsplit(' ').next()))
        || (sense == Sentence::FIGURATIVE && is_headword(relation.split(' ').next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_headword_in_another_sense_names_nothing_and_a_figurative_one_relates_nothing() {
        let config = mcnoc_schemas::Config::defaults().unwrap();
        let files = mcnoc_prose::ParserFiles::linear_alone(&config.parser).unwrap();
        let parser = files.load(&config, &mcnoc_compute::OpenDevice::CPU).unwrap();
        let found = |headword: &str, sense: Option<&str>| {
            let text = "A goat was chewing a hat. The dogs were in a boat.".to_owned();
            let example = Sentence {
                text,
                origin: headword.into(),
                headword_sense: sense.map(Into::into),
                ..Sentence::default()
            };
            Vec::from_iter(rows(&parser, &example, None).unwrap().into_iter().map(|triplet| triplet.subject))
        };
        assert_eq!(found("hat", None), ["goat", "dog"]);
        assert_eq!(found("hat", Some(Sentence::OTHER_SENSE)), ["dog"]);
        assert_eq!(found("chew", Some(Sentence::OTHER_SENSE)), ["goat", "dog"]);
        assert_eq!(found("chew", Some(Sentence::FIGURATIVE)), ["dog"]);
        assert_eq!(found("in the same boat", Some(Sentence::FIGURATIVE)), ["goat"]);
    }
}
