//! Triplets from Wiktionary's definitions of the classes. Most objects have a definition, and no example.

use std::collections::BTreeMap;

use mcnoc_language::{Definition, Parser, inflect};
use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::table::{self, Reader, Sentence, Triplet};
use mcnoc_schemas::{ClassId, ClassTable, Layout, Result};

use mcnoc_prose::ParserFiles;

const KIND_OF: &str = "kind of";
/// Of a word with more senses than this, the first is often not the class's: a pen is first an enclosure.
const FEW_SENSES: usize = 3;

/// A class, and the words that dictionaries have for its kinds.
const KINDS: [(&str, &str); 9] = [
    ("mammal", "marsupial primate rodent ruminant ungulate"),
    ("animal", "amphibian arachnid arthropod cephalopod crustacean echinoderm mollusc mollusk"),
    ("clothing", "garment"),
    ("drink", "beverage"),
    ("food", "dish foodstuff"),
    ("musical instrument", "instrument"),
    ("plant", "herb shrub"),
    ("tool", "implement"),
    ("weapon", "firearm gun"),
];

/// Writes `definition-triplets.parquet`, if the corpus has definitions.
pub(super) fn run(run: &Run, classes: &ClassTable) -> Result<()> {
    let definitions = run.out.path(Layout::DEFINITIONS);
    if !definitions.exists() {
        return Ok(());
    }
    let file = ParserFiles::linear_alone(&run.config.parser)?;
    let stage = Stage::new(run.out.root(), "definition-triplets", 2)
        .input("classes", &run.out.path(Layout::CLASSES))
        .input("definitions", &definitions);
    file.declared_in(stage).output(Layout::DEFINITION_TRIPLETS).run(|staging, counts| {
        let mut senses = BTreeMap::<ClassId, Vec<Sentence>>::new();
        for sense in Reader::<Sentence>::open(&definitions)?.rows() {
            let sense = sense?;
            // A synonym such as "bat" or "player" has other senses first.
            if let Some(class) =
                classes.find(&sense.origin).filter(|&class| classes[class].spoken.contains(&sense.origin))
            {
                senses.entry(class).or_default().push(sense);
            }
        }
        let parser = file.load_linear()?;
        let by_class = Vec::from_iter(senses.iter().map(|(&class, senses)| triplets(&parser, classes, class, senses)));
        counts.keep("classes defined", by_class.len());
        counts.discard("definitions without a triplet", by_class.iter().filter(|found| found.is_empty()).count());
        counts.keep("triplets", by_class.iter().map(Vec::len).sum());
        table::write(&staging.join(Layout::DEFINITION_TRIPLETS), by_class.concat())
    })?;
    Ok(())
}

/// What `definition` says that `class` is a kind of, if the class table agrees. A later sense must name one of its very
/// ancestors, or else a tiger would be a beetle. In the first, a relative will do: a lynx is a cat.
fn genus(classes: &ClassTable, class: ClassId, definition: &Definition, is_first: bool) -> Option<ClassId> {
    let phrase = definition.genus.as_deref()?;
    let is_ancestor = |kind: &ClassId| classes.lineage(class).skip(1).any(|ancestor| ancestor == *kind);
    let is_relative = |kind: &ClassId| *kind != class && classes.lineage(*kind).last() == classes.lineage(class).last();
    let noun = phrase.rsplit(' ').next()?;
    let is_said = |words: &str| words.split(' ').any(|word| word == noun || inflect::plural(word) == noun);
    let implied = KINDS.iter().filter(|(_, words)| is_said(words)).find_map(|(kind, _)| classes.find(kind));
    implied
        .filter(is_ancestor)
        .or_else(|| classes.fold(phrase).filter(|kind| is_ancestor(kind) || (is_first && is_relative(kind))))
}

/// The triplets of the first sense that has a [`genus`], or else of the first of only a few.
fn triplets(parser: &Parser, classes: &ClassTable, class: ClassId, senses: &[Sentence]) -> Vec<Triplet> {
    let parsed = Vec::from_iter(senses.iter().enumerate().map(|(number, sense)| {
        let definition = parser.definition(&sense.text);
        (sense, genus(classes, class, &definition, number == 0), definition)
    }));
    let fitting = parsed.iter().find(|(_, genus, _)| genus.is_some());
    let Some((sense, genus, definition)) = fitting.or(parsed.first().filter(|_| parsed.len() <= FEW_SENSES)) else {
        return Vec::new();
    };
    let name = &classes[class].name;
    let triplet = |subject: &String, relation: &str, object: &String| Triplet {
        subject: subject.clone(),
        relation: relation.to_owned(),
        object: object.clone(),
        subject_phrase: subject.clone(),
        object_phrase: object.clone(),
        sentence: sense.text.clone(),
        source: sense.source.clone(),
        origin: sense.origin.clone(),
        image_id: None,
    };
    let facts = definition.facts.iter().filter(|fact| classes.fold(&fact.phrase) != Some(class));
    let facts = facts.map(|fact| match fact.is_reversed {
        true => triplet(&fact.phrase, &fact.relation, name),
        false => triplet(name, &fact.relation, &fact.phrase),
    });
    genus.iter().map(|&genus| triplet(name, KIND_OF, &classes[genus].name)).chain(facts).collect()
}
