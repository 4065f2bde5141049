//! Pairs the images of two lists, or those of a list with their photos.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::{NameIndex, PhotoName};
use crate::{Error, ImageId, first_few};

/// What a list, a feature table or a file of boxes knows an image by.
#[derive(Clone, Copy)]
pub struct ImageLabel<'a> {
    /// Its number there.
    pub id: ImageId,
    /// Its photo.
    pub name: Option<&'a str>,
}

/// A name that may mean several images, or an image that several names may mean.
#[derive(Debug)]
pub struct Ambiguity {
    name: String,
    candidates: Vec<String>,
}

impl Ambiguity {
    /// The name that stands twice, if that is all.
    pub fn repeated(&self) -> Option<&str> {
        self.candidates.iter().all(|candidate| *candidate == self.candidates[0]).then_some(&self.name)
    }

    /// The error of the file at `path`.
    pub fn error(&self, path: &Path) -> Error {
        let candidates = Vec::from_iter(self.candidates.iter().map(|name| format!("`{name}`")));
        let problem = format!("`{}` may be any of {} images: {}", self.name, candidates.len(), first_few(&candidates));
        let remedy = if self.candidates.iter().all(|name| name.contains(".rf.")) {
            "these are Roboflow's augmented copies of one photo. Export without augmentation, or use the copies' own names"
        } else {
            "give each photo a name of its own, or name it with its folder in both places"
        };
        Error::input(path, problem, remedy)
    }
}

/// For each of `wanted`, the one of `offered` that it means and that means it, if any does. Where several of each side
/// are namesakes, `break_tie` is given the wanted one and both sides, and may say which is meant.
pub(crate) fn join_names(
    wanted: &[PhotoName],
    offered: &[PhotoName],
    break_tie: impl Fn(usize, &[usize], &[usize]) -> Option<usize>,
) -> Result<Vec<Option<usize>>, Ambiguity> {
    let offered_index = NameIndex::new(offered);
    let wanted_index = NameIndex::new(wanted);
    let mut claims = HashMap::<usize, Vec<usize>>::new();
    let ambiguity = |name: &PhotoName, names: &[PhotoName], among: &[usize]| Ambiguity {
        name: name.spelling.clone(),
        candidates: among.iter().map(|&index| names[index].spelling.clone()).collect(),
    };
    let join = |(index, name): (usize, &PhotoName)| {
        let mut found = offered_index.candidates(name);
        found.retain(|&other| {
            let rivals = claims.entry(other).or_insert_with(|| wanted_index.candidates(&offered[other]));
            rivals.is_empty() || rivals.binary_search(&index).is_ok()
        });
        let Some(&first) = found.first() else { return Ok(None) };
        let rivals = &claims[&first];
        if found.len() == 1 && rivals.iter().all(|&rival| wanted[rival].spelling == name.spelling) {
            return Ok(Some(first));
        }
        break_tie(index, rivals, &found).map(Some).ok_or_else(|| match found.len() {
            1 => ambiguity(&offered[first], wanted, rivals),
            _ => ambiguity(name, offered, &found),
        })
    };
    wanted.iter().enumerate().map(join).collect()
}

/// For each of `wanted`, its place among `offered`. Images are joined by name where both have one, since two files may
/// each have numbered them in its own way, and otherwise by id.
pub fn join_images(wanted: &[ImageLabel], offered: &[ImageLabel]) -> Result<Vec<Option<usize>>, Ambiguity> {
    let named = |labels: &[ImageLabel]| -> (Vec<usize>, Vec<PhotoName>) {
        let names = labels.iter().enumerate().filter_map(|(index, label)| Some((index, PhotoName::parse(label.name?))));
        names.filter(|(_, name)| name.is_a_path()).unzip()
    };
    let (wanted_places, wanted_names) = named(wanted);
    let (offered_places, offered_names) = named(offered);
    // Namesakes without their folders are told apart by id, if both sides number all of them alike.
    let by_numbering = |index: usize, rivals: &[usize], found: &[usize]| {
        let wanted_id = |index: usize| wanted[wanted_places[index]].id;
        let offered_id = |index: usize| offered[offered_places[index]].id;
        let ids = BTreeSet::from_iter(found.iter().copied().map(offered_id));
        let is_alike = ids.len() == found.len() && ids == rivals.iter().copied().map(wanted_id).collect();
        found.iter().copied().find(|&other| is_alike && offered_id(other) == wanted_id(index))
    };
    let mut joined = vec![None; wanted.len()];
    let mut is_taken = vec![false; offered.len()];
    for (&index, found) in wanted_places.iter().zip(join_names(&wanted_names, &offered_names, by_numbering)?) {
        joined[index] = found.map(|other| offered_places[other]);
        joined[index].inspect(|&other| is_taken[other] = true);
    }
    let mut by_id = HashMap::<ImageId, Vec<usize>>::new();
    (0..offered.len())
        .filter(|&other| !is_taken[other])
        .for_each(|other| by_id.entry(offered[other].id).or_default().push(other));
    for (index, label) in wanted.iter().enumerate() {
        // Two names that differ are two photos, whatever their numbers.
        let has_a_name = wanted_places.binary_search(&index).is_ok();
        let is_free = |other: &&usize| !has_a_name || offered_places.binary_search(other).is_err();
        match Vec::from_iter(by_id.get(&label.id).into_iter().flatten().filter(is_free))[..] {
            _ if joined[index].is_some() => {}
            [] => {}
            [&only] => joined[index] = Some(only),
            ref several => {
                let text = |label: &ImageLabel| label.name.map_or_else(|| label.id.to_string(), str::to_owned);
                let candidates = several.iter().map(|&&other| text(&offered[other])).collect();
                return Err(Ambiguity { name: text(label), candidates });
            }
        }
    }
    Ok(joined)
}

/// An id for each of `names`, which differ. It is [that of the name alone](ImageId::of_name), unless another name or
/// one of `taken` has that too. It is then the hash of the whole path.
pub fn ids_of_photos(names: &[&str], taken: impl IntoIterator<Item = ImageId>) -> Vec<ImageId> {
    let plain = Vec::from_iter(names.iter().map(|name| ImageId::of_name(name)));
    let mut holders = HashMap::<ImageId, usize>::new();
    plain.iter().copied().chain(taken).for_each(|id| *holders.entry(id).or_default() += 1);
    let id = |(name, id): (&&str, ImageId)| match holders[&id] {
        1 => id,
        _ => ImageId::hashed(PhotoName::parse(name).spelling()),
    };
    names.iter().zip(plain).map(id).collect()
}
