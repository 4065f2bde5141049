//! Gives a model the user's objects, places and triplets, with vectors from the text tower.

use mcnoc_compute::OpenDevice;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use mcnoc_compute::cpu::simd;
use mcnoc_model::ModelSpec;
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles, is_same_vector};
use mcnoc_schemas::table::{ManualEntry, UserObject, join, manual_sheet};
use mcnoc_schemas::{ClassTable, Error, Result};
use mcnoc_vision::Queries;
use tracing::warn;

use crate::checkpoints::tell_of_stand_ins;
use crate::options::LoadOptions;
use crate::vector_cache::VectorCache;

/// The unknown names that one warning lists.
const MOST_LISTED: usize = 12;

pub(crate) struct Teacher {
    encoder: NameEncoder,
    cache: VectorCache,
    /// Whether the model's class vectors came from `encoder`, and not from another source such as GloVe.
    has_own_vectors: bool,
}

impl Teacher {
    pub(crate) fn new(spec: &ModelSpec, files: &OwlVitFiles, device: &OpenDevice) -> Result<Self> {
        let encoder = NameEncoder::load(files, device)?;
        let probe = encoder.vectors(&[spec.classes().rows()[0].name.clone()]).remove(0);
        let cache = VectorCache::of_model(files.text_files(), device)?;
        Ok(Self { has_own_vectors: is_same_vector(&spec.class_vectors()[0], &probe), encoder, cache })
    }

    /// `spec` with `added`, and with the objects and the manual of `options`.
    pub(crate) fn taught(&self, spec: &ModelSpec, added: &[UserObject], options: &LoadOptions) -> Result<ModelSpec> {
        let mut taught = self.with_added(spec, added)?;
        for name in options.objects.iter().map(|name| ClassTable::normalise(name)) {
            if !name.contains(char::is_alphanumeric) {
                return Err(Error::setting("--object", "the name is empty", "give a noun, such as \"robot vacuum\""));
            }
            let is_new = taught.classes().find(&name).is_none();
            let object = [UserObject::named(&name)];
            let vector =
                is_new.then(|| self.vector(&object[0], &self.text_vectors(&object)?, "--object")).transpose()?;
            taught = taught.with_object(&name, || vector.unwrap_or_default())?;
        }
        let mut entries =
            options.manual.as_deref().map(|path| manual_sheet::read_any(path, None)).transpose()?.unwrap_or_default();
        entries.extend(options.added_objects.iter().flat_map(|object| &object.triplets).map(entry));
        if entries.is_empty() && !options.only_manual {
            return Ok(taught);
        }
        taught = self.with_added(&taught, &new_places(taught.classes(), &entries)?)?;
        let entries = among_classes(taught.classes(), entries);
        tell_of_stand_ins(spec, &entries);
        taught.with_manual(if options.only_manual { entries } else { [taught.manual(), &entries].concat() })
    }

    /// What the extractor looks for: each object, and each place that `original`, as it was trained, did not have.
    pub(crate) fn names(&self, spec: &ModelSpec, original: &ModelSpec) -> Queries {
        let classes = spec.classes();
        let ids = Vec::from_iter(
            classes.ids().filter(|&class| !classes.is_place(class) || class.0 >= original.classes().rows().len()),
        );
        let names = Vec::from_iter(ids.iter().map(|&class| classes[class].name.clone()));
        let stored = || ids.iter().map(|class| spec.class_vectors()[class.0].clone()).collect();
        Queries { vectors: if self.has_own_vectors { stored() } else { self.encoder.vectors(&names) }, names }
    }

    fn with_added(&self, spec: &ModelSpec, objects: &[UserObject]) -> Result<ModelSpec> {
        if objects.is_empty() {
            return Ok(spec.clone());
        }
        let text_vectors = self.text_vectors(objects)?;
        spec.with_added_objects(objects, |object| self.vector(object, &text_vectors, "--objects"))
    }

    /// The vector of the name and of any description of each of `objects`, by that text.
    fn text_vectors(&self, objects: &[UserObject]) -> Result<HashMap<String, Vec<f32>>> {
        let texts_of = |object: &UserObject| [Some(ClassTable::normalise(&object.name)), description(object)];
        let texts = Vec::from_iter(objects.iter().flat_map(texts_of).flatten());
        let vectors = self.cache.of_texts(&texts, |texts| self.encoder.vectors(texts))?;
        Ok(texts.into_iter().zip(vectors).collect())
    }

    /// An object's class vector: that of its name, and of its description if it has one.
    fn vector(&self, object: &UserObject, text_vectors: &HashMap<String, Vec<f32>>, flag: &str) -> Result<Vec<f32>> {
        let name = ClassTable::normalise(&object.name);
        if !self.has_own_vectors {
            let problem = format!("`{name}` is new, and the model's class vectors are not the text tower's");
            return Err(Error::setting(flag, problem, "train without the source `word_vectors`"));
        }
        let mut sum = text_vectors[&name].clone();
        if let Some(described) = description(object).map(|text| &text_vectors[&text]) {
            simd::add(&mut sum, 1.0, described);
            let length = simd::dot(&sum, &sum).sqrt();
            sum.iter_mut().for_each(|value| *value /= length);
        }
        Ok(sum)
    }
}

/// As it reads after "a photo of a".
pub(crate) fn description(object: &UserObject) -> Option<String> {
    let text = object.description.as_deref()?.trim().trim_end_matches('.').to_lowercase();
    let bare = ["a ", "an ", "the "].iter().find_map(|article| text.strip_prefix(article)).unwrap_or(&text);
    Some(bare.to_owned()).filter(|bare| !bare.is_empty())
}

fn entry([subject, relation, object]: &[String; 3]) -> ManualEntry {
    ManualEntry {
        subject: ClassTable::normalise(subject),
        relation: manual_sheet::relation_name(relation),
        object: ClassTable::normalise(object),
        count: 1,
        sources: vec!["user".to_owned()],
    }
}

/// The built-in places that `entries` name and `classes` lacks.
fn new_places(classes: &ClassTable, entries: &[ManualEntry]) -> Result<Vec<UserObject>> {
    let places = ClassTable::new(join::places(classes)?);
    let named = entries.iter().flat_map(|entry| [&entry.subject, &entry.object]).filter_map(|name| places.find(name));
    let place = |class| {
        let row: &mcnoc_schemas::table::Class = &places[class];
        let mut place = UserObject::named(&row.name);
        place.synonyms.clone_from(&row.synonyms);
        place.parent.clone_from(&row.parent);
        place
    };
    Ok(BTreeSet::from_iter(named).into_iter().map(place).collect())
}

/// The `entries` whose names are both classes, under the classes' own names. It warns of the others.
fn among_classes(classes: &ClassTable, entries: Vec<ManualEntry>) -> Vec<ManualEntry> {
    let mut unknown = BTreeMap::<String, usize>::new();
    let all = entries.len();
    let mut name = |name: String| {
        let class = classes.find(&name);
        if class.is_none() {
            *unknown.entry(name).or_default() += 1;
        }
        class.map(|class| classes[class].name.clone())
    };
    let known = Vec::from_iter(entries.into_iter().filter_map(|entry| {
        let (subject, object) = name(entry.subject).zip(name(entry.object))?;
        Some(ManualEntry { subject, object, ..entry })
    }));
    let mut unknown = Vec::from_iter(unknown);
    unknown.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if let Some((commonest, _)) = unknown.first() {
        let listed = Vec::from_iter(unknown.iter().take(MOST_LISTED).map(|(name, _)| format!("`{name}`"))).join(", ");
        let more =
            unknown.len().checked_sub(MOST_LISTED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
        warn!(
            "{} of your {all} triplets are left out, since the model does not know {listed}{}\n  remedy: give each a line such \
             as [{commonest:?}] in a file, and name that with --objects",
            all - known.len(),
            more.unwrap_or_default()
        );
    }
    known
}
