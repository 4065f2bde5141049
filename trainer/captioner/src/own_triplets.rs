//! What the user's triplets say of captions: the kinds of their objects, and statements that a photo may bear out.

use half::f16;
use mcnoc_compute::OpenDevice;
use mcnoc_language::inflect::without_article;
use mcnoc_model::{ModelSpec, Proposals};
use mcnoc_nets::smolvlm::{PhotoEncoder, SmolVlm};
use mcnoc_schemas::table::{FeatureMatrix, ManualEntry, UserObject};
use mcnoc_schemas::{ClassId, ClassTable, Result};
use mcnoc_vision::Photo;

use crate::vector_cache::VectorCache;

/// The relations that say what their subject is.
const KIND_RELATIONS: [&str; 5] = ["kind of", "type of", "sort of", "species of", ""];

pub(crate) fn says_a_kind(relation: &str) -> bool {
    let words = relation.split(' ').skip_while(|word| ["be", "is", "are", "a", "an"].contains(word));
    KIND_RELATIONS.contains(&&*Vec::from_iter(words).join(" "))
}

fn names(entry: &ManualEntry) -> [String; 3] {
    [&entry.subject, &entry.relation, &entry.object].map(String::clone)
}

/// The kinds of `objects`: by their own keys, and by any triplet of `written` or of the manual that says one.
pub(crate) fn kinds(spec: &ModelSpec, objects: &[UserObject], written: &[ManualEntry]) -> Vec<(ClassId, String)> {
    let stated = objects.iter().filter(|object| !object.is_place()).flat_map(|object| {
        object
            .parent
            .iter()
            .chain(&object.mistaken_for)
            .map(|kind| (ClassTable::normalise(&object.name), ClassTable::normalise(kind)))
    });
    let triplets = written.iter().chain(spec.manual()).filter(|entry| says_a_kind(&entry.relation));
    let pairs = stated.chain(triplets.map(|entry| (entry.subject.clone(), entry.object.clone())));
    pairs.filter_map(|(name, kind)| Some((spec.classes().find(&name)?, without_article(&kind).to_owned()))).collect()
}

/// The triplets that may be said. Those of `written` keep the user's own names, in place of their classes'.
pub(crate) fn statements(spec: &ModelSpec, written: &[ManualEntry]) -> Vec<[String; 3]> {
    let classes = spec.classes();
    let folded =
        |entry: &ManualEntry| (classes.find(&entry.subject), entry.relation.clone(), classes.find(&entry.object));
    let as_written = std::collections::HashSet::<_>::from_iter(written.iter().map(folded));
    let stored = spec.manual().iter().filter(|entry| !as_written.contains(&folded(entry)));
    let is_own = |entry: &&ManualEntry| entry.sources.iter().any(|source| ManualEntry::is_own_source(source));
    written.iter().chain(stored).filter(is_own).filter(|entry| !says_a_kind(&entry.relation)).map(names).collect()
}

pub(crate) fn proposals(
    statements: &[[String; 3]],
    spec: &ModelSpec,
    (model, encoder): (&SmolVlm, &PhotoEncoder),
    device: &OpenDevice,
) -> Result<Proposals> {
    let cache = VectorCache::of_model([model.weights_file().to_owned()], device)?;
    let values =
        cache.of_photo("grey", || Ok(encoder.tokens(&Photo::grey())))?.into_iter().map(f16::from_f32).collect();
    Ok(Proposals::new(statements, spec.classes(), FeatureMatrix { width: encoder.width(), values }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kind_is_said_in_several_ways() {
        assert!(["kind of", "is a", "is a type of", "be"].into_iter().all(super::says_a_kind));
        assert!(!["is on", "part of", "have"].into_iter().any(super::says_a_kind));
    }
}
