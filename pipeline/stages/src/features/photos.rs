//! The photos to extract, and which table each goes into.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;

use mcnoc_runner::{Run, Stage, is_planning, remembered_hash_of_all};
use mcnoc_schemas::io::input::{Bundle, Member, PHOTO_ENDINGS};
use mcnoc_schemas::io::{json, output, photo_files, sha256};
use mcnoc_schemas::table::captions::{List, find_listed_photos};
use mcnoc_schemas::table::photo_names::Ambiguity;
use mcnoc_schemas::{Error, ImageId, Result, first_few};
use tracing::warn;

pub(super) type Numbered = (ImageId, Member);

/// They are listed only when that is needed.
pub(super) struct Photos<'a> {
    roots: &'a [PathBuf],
    /// Gives the images that are wanted, if not all are.
    list: &'a dyn Fn() -> Result<Option<List>>,
    a_part: usize,
    /// The file that remembers [`stamps`](Self::stamps).
    memory: Option<PathBuf>,
    opened: OnceCell<(Bundle, Vec<Numbered>)>,
}

impl<'a> Photos<'a> {
    pub(super) fn new(run: &Run, roots: &'a [PathBuf], list: &'a dyn Fn() -> Result<Option<List>>) -> Self {
        Self { roots, list, a_part: run.config.features.images_per_part, memory: None, opened: OnceCell::new() }
    }

    /// Zips are not opened again while their sizes and dates stand, and all that `listing` declares of the list. A
    /// folder's date says nothing of the photos in it.
    pub(super) fn remembered_by(self, listing: Stage) -> Result<Self> {
        let stamp = |root: &PathBuf| {
            let zip = root.metadata().ok().filter(|metadata| metadata.is_file())?;
            Some(format!("{:?} {} {:?}", root.canonicalize().ok()?, zip.len(), zip.modified().ok()?))
        };
        let Some(zips) = self.roots.iter().map(stamp).collect::<Option<Vec<_>>>() else { return Ok(self) };
        let memory = listing.setting("zips", &zips).setting("images_per_part", &self.a_part).state_file()?;
        Ok(Self { memory: Some(memory), ..self })
    }

    /// For each table, a hash of its photos' ids, names and content. In a zip, sizes and checksums stand for that.
    pub(super) fn stamps(&self) -> Result<Vec<String>> {
        if let Some(stamps) = self.memory.as_ref().and_then(|path| json::read(path, "a list of hashes").ok()) {
            return Ok(stamps);
        }
        // A photo's folder counts only where it tells namesakes apart, so that photos can be moved.
        let mut names = HashSet::new();
        let repeated = HashSet::<String>::from_iter(
            self.open()?.1.iter().map(|(_, photo)| photo.name()).filter(|name| !names.insert(name.clone())),
        );
        let name =
            |photo: &Member| if repeated.contains(&photo.name()) { photo.relative_name.clone() } else { photo.name() };
        let stamp = |photos: &[Numbered]| {
            let listing =
                format!("{:?}", Vec::from_iter(photos.iter().map(|(id, photo)| (id, name(photo), photo.stamp))));
            let loose =
                Vec::from_iter(photos.iter().filter(|(_, photo)| photo.is_loose()).map(|(_, photo)| &*photo.path));
            sha256(if loose.is_empty() { listing } else { listing + &remembered_hash_of_all(&loose) })
        };
        let stamps = Vec::from_iter(self.open()?.1.chunks(self.a_part).map(stamp));
        if let Some(path) = self.memory.as_ref().filter(|_| !is_planning()) {
            output::write_json(path, &stamps)?;
        }
        Ok(stamps)
    }

    /// The photos of one table, and where to read them.
    pub(super) fn part(&self, index: usize) -> Result<(&Bundle, &[Numbered])> {
        let (bundle, photos) = self.open()?;
        Ok((bundle, photos.chunks(self.a_part).nth(index).unwrap_or_default()))
    }

    fn open(&self) -> Result<&(Bundle, Vec<Numbered>)> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let listed = (self.list)()?;
        let bundle = Bundle::open(self.roots, PHOTO_ENDINGS)?;
        let photos = listed.as_ref().map_or_else(|| Ok(number(&bundle)), |listed| find(&bundle, listed));
        let photos = photos.map_err(|ambiguity| ambiguity.error(&self.roots[0]))?;
        if photos.is_empty() {
            let problem = if listed.is_some() { "it holds none of the listed photos" } else { "it holds no photo" };
            return Err(Error::input(&self.roots[0], problem, "name a folder or a zip of the photos"));
        }
        for folder in self.roots.iter().filter(|root| listed.is_none() && root.is_dir()) {
            // It says which files are passed over.
            _ = photo_files(&[folder]);
        }
        Ok(self.opened.get_or_init(|| (bundle, photos)))
    }
}

/// Every photo, by the id of its name. Of two with one name, the second goes by its place too.
fn number(bundle: &Bundle) -> Vec<Numbered> {
    let mut taken = HashSet::new();
    let numbered = |member: &Member| {
        let name = member.name();
        let others = (2..).map(|copy| ImageId::hashed(&format!("{name} {copy}")));
        std::iter::once(ImageId::of_name(&name))
            .chain(others)
            .find(|&id| taken.insert(id))
            .map(|id| (id, member.clone()))
    };
    bundle.members.iter().filter_map(numbered).collect()
}

fn find(bundle: &Bundle, listed: &List) -> Result<Vec<Numbered>, Ambiguity> {
    let offered =
        Vec::from_iter(bundle.members.iter().map(|member| (member.path.as_path(), member.relative_name.as_str())));
    let mut photos = Vec::new();
    let mut absent = Vec::new();
    for ((&id, image), found) in listed.iter().zip(find_listed_photos(listed, &offered)?) {
        match found {
            Some(index) => photos.push((id, bundle.members[index].clone())),
            None => absent.push(image.file_name.clone().unwrap_or_else(|| id.to_string())),
        }
    }
    if !absent.is_empty() {
        warn!("features: there is no photo of the images {}", first_few(&absent));
    }
    Ok(photos)
}
