//! Gives a model the user's objects, places and triplets, with vectors from the text tower.

use mcnoc_compute::OpenDevice;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use mcnoc_compute::cpu::simd;
use mcnoc_model::tuning::MOST_ABSTRACTNESS;
use mcnoc_model::{ModelSpec, Proposals};
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles, is_same_vector};
use mcnoc_schemas::table::unknown::ABSTRACT;
use mcnoc_schemas::table::{ManualEntry, UserObject, join, manual_sheet};
use mcnoc_schemas::{ClassTable, Error, Result};
use mcnoc_vision::Queries;
use tracing::warn;

use crate::captioner::extractor_of;
use crate::checkpoints::tell_of_stand_ins;
use crate::options::LoadOptions;
use crate::own_triplets;
use crate::trained::Trained;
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

    /// `spec` with `added`, and with the objects and the manual of `options`. It gives too the triplets that may be said.
    pub(crate) fn taught(
        &self,
        spec: &ModelSpec,
        added: &[UserObject],
        options: &LoadOptions,
    ) -> Result<(ModelSpec, Vec<[String; 3]>)> {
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
        entries
            .iter_mut()
            .filter(|entry| entry.sources.is_empty())
            .for_each(|entry| entry.sources.push(ManualEntry::USER.into()));
        entries.extend(options.added_objects.iter().flat_map(|object| &object.triplets).map(entry));
        let is_said = spec.sees_photos();
        if !entries.is_empty() || options.only_manual {
            taught = self.with_added(&taught, &new_places(taught.classes(), &entries)?)?;
            let known = among_classes(taught.classes(), &entries, is_said);
            tell_of_stand_ins(spec, &known);
            let kept = taught.manual().iter().filter(|_| !options.only_manual).cloned();
            taught = taught.with_manual(kept.chain(known).collect())?;
        }
        // A fine-tuned model's manual has its objects' triplets already, but only those among classes.
        let stored = added.iter().filter(|&object| !(options.only_manual || options.added_objects.contains(object)));
        entries.extend(stored.flat_map(|object| &object.triplets).map(entry));
        let statements = if is_said { own_triplets::statements(&taught, &entries) } else { Vec::new() };
        let kinds = own_triplets::kinds(&taught, added, &entries);
        Ok((taught.with_vocabulary(statements.iter().flat_map(Proposals::words_of))?.with_kinds(kinds), statements))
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

/// Whether each of `names` is of something that can be seen, by where the text tower of `trained` puts it between the
/// classes and the abstract nouns.
pub fn are_visible(
    names: &[String],
    trained: &Trained,
    options: &LoadOptions,
    device: &OpenDevice,
) -> Result<Vec<bool>> {
    let spec = trained.model.spec();
    let Teacher { encoder, has_own_vectors, .. } =
        Teacher::new(spec, &extractor_of(spec, &trained.path, options)?.0, device)?;
    let direction = |vectors: &[Vec<f32>]| {
        let sum = simd::sum_rows(&vectors.concat(), vectors[0].len());
        let length = simd::dot(&sum, &sum).sqrt();
        Vec::from_iter(sum.iter().map(|value| value / length))
    };
    let to_abstract = direction(&encoder.vectors(&Vec::from_iter(ABSTRACT.split_whitespace().map(str::to_owned))));
    let to_classes = direction(spec.class_vectors());
    let is_visible = |name: &Vec<f32>| simd::dot(name, &to_abstract) - simd::dot(name, &to_classes) < MOST_ABSTRACTNESS;
    Ok(encoder.vectors(names).iter().map(|name| !has_own_vectors || is_visible(name)).collect())
}

/// As it reads after "a photo of a".
pub(crate) fn description(object: &UserObject) -> Option<String> {
    let text = object.description.as_deref()?.trim().trim_end_matches('.').to_lowercase();
    let bare = mcnoc_language::inflect::without_article(&text);
    Some(bare.to_owned()).filter(|bare| !bare.is_empty())
}

fn entry([subject, relation, object]: &[String; 3]) -> ManualEntry {
    ManualEntry {
        subject: ClassTable::normalise(subject),
        relation: manual_sheet::relation_name(relation),
        object: ClassTable::normalise(object),
        count: 1,
        sources: vec![ManualEntry::USER.to_owned()],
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

/// The `entries` whose names are both classes, under the classes' own names. It warns of the others, unless a caption can still say them: that takes a
/// generator that `says_triplets`, and one name that is a class.
fn among_classes(classes: &ClassTable, entries: &[ManualEntry], says_triplets: bool) -> Vec<ManualEntry> {
    let mut known = Vec::new();
    let mut unknown = BTreeMap::<&str, usize>::new();
    let mut lost = 0;
    for entry in entries {
        let names = [&entry.subject, &entry.object];
        let is_own = entry.sources.iter().any(|source| ManualEntry::is_own_source(source));
        match names.map(|name| classes.find(name)) {
            [Some(subject), Some(object)] => {
                let [subject, object] = [subject, object].map(|class| classes[class].name.clone());
                known.push(ManualEntry { subject, object, ..entry.clone() });
            }
            [Some(_), None] if own_triplets::says_a_kind(&entry.relation) => {}
            [Some(class), None] | [None, Some(class)] if says_triplets && is_own && !classes.is_place(class) => {}
            _ => {
                lost += 1;
                names
                    .into_iter()
                    .filter(|name| classes.find(name).is_none())
                    .for_each(|name| *unknown.entry(name).or_default() += 1);
            }
        }
    }
    let all = entries.len();
    let mut unknown = Vec::from_iter(unknown);
    unknown.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if let Some((commonest, _)) = unknown.first() {
        let listed = Vec::from_iter(unknown.iter().take(MOST_LISTED).map(|(name, _)| format!("`{name}`"))).join(", ");
        let more =
            unknown.len().checked_sub(MOST_LISTED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
        warn!(
            "{lost} of your {all} triplets are left out, since the model does not know {listed}{}\n  remedy: give each a line such \
             as [{commonest:?}] in a file, and name that with --objects",
            more.unwrap_or_default()
        );
    }
    known
}
