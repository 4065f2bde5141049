//! What the stores and the download cache hold, and which of it no run needs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::claims::claimants;
use super::clean::{folders_in, remove, require_idle};
use crate::io::input;
use crate::{Layout, Manifest, Result, Sources, Store, cache_folder};

/// The cache has a folder in here for each role whose photos are fetched singly.
const PHOTOS: &str = "photos";

/// Whether a run needs something.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Need {
    /// One does.
    Needed,
    /// None does, so it can be freed.
    Unneeded,
    /// No run has ever claimed this folder of the cache, so it is never freed.
    Unknown,
}

/// One piece of work in a store, or one download.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Holding {
    /// The store or the cache.
    pub place: PathBuf,
    /// The stage that made it, or the source that it is.
    pub kind: String,
    /// Its folder.
    pub path: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// Whether it may go.
    pub need: Need,
}

/// The stores of some output folders, and the download cache.
#[derive(Debug)]
#[non_exhaustive]
pub struct Storage {
    /// All that they hold.
    pub holdings: Vec<Holding>,
    outs: Vec<PathBuf>,
}

impl Storage {
    /// Each of `folders` is an output folder, or holds some. The store that `MCNOC_STORE` names counts too.
    pub fn survey(folders: &[PathBuf]) -> Result<Self> {
        let is_an_out =
            |folder: &PathBuf| [Layout::MANIFESTS, Layout::STORE].iter().any(|own| folder.join(own).exists());
        let with_inner = |folder: &PathBuf| if is_an_out(folder) { vec![folder.clone()] } else { folders_in(folder) };
        let outs = Vec::from_iter(folders.iter().flat_map(with_inner).filter(is_an_out));
        let stores = outs.iter().map(|out| out.join(Layout::STORE)).chain(Store::from_environment()?.map(|own| own.0));
        let mut seen = HashSet::new();
        let stores = stores.filter(|store| store.canonicalize().is_ok_and(|path| seen.insert(path)));
        let mut holdings = Vec::from_iter(stores.flat_map(|store| in_store(&store, &outs)));
        holdings.extend(in_cache(&cache_folder()?, &outs));
        Ok(Self { holdings, outs })
    }

    /// Removes what no run needs. It fails while a stage or a sweep runs in one of the output folders.
    pub fn free(&self) -> Result<()> {
        let places = HashSet::<&PathBuf>::from_iter(self.holdings.iter().map(|holding| &holding.place));
        self.outs.iter().chain(places).try_for_each(|folder| require_idle(folder))?;
        self.holdings.iter().filter(|holding| holding.need == Need::Unneeded).try_for_each(|own| remove(&own.path))
    }
}

/// The run in `out`, and the cells of its sweeps.
fn runs_in(out: &Path) -> Vec<PathBuf> {
    let cells = folders_in(&out.join(Layout::SWEEPS)).into_iter().flat_map(|sweep| folders_in(&sweep.join("cells")));
    cells.chain([out.to_owned()]).collect()
}

fn size(folder: &Path) -> u64 {
    input::files(folder).unwrap_or_default().iter().filter_map(|file| file.metadata().ok()).map(|own| own.len()).sum()
}

fn in_store(store: &Path, outs: &[PathBuf]) -> Vec<Holding> {
    let outs = outs.iter().map(PathBuf::as_path).chain(store.parent());
    let runs = HashSet::<PathBuf>::from_iter(outs.flat_map(runs_in).chain(claimants(store)));
    let needed = HashSet::<String>::from_iter(
        runs.iter().flat_map(|run| Manifest::all_in(run)).map(|(_, own)| own.fingerprint()),
    );
    let holding = |path: PathBuf| {
        let stage = Manifest::read(&path.join(Manifest::IN_STORE)).ok()?.stage;
        let is_needed = needed.contains(path.file_name()?.to_str()?);
        Some(Holding {
            place: store.to_owned(),
            kind: stage.split('/').next()?.to_owned(),
            bytes: size(&path),
            path,
            need: if is_needed { Need::Needed } else { Need::Unneeded },
        })
    };
    folders_in(store).into_iter().filter_map(holding).collect()
}

/// A download is needed for as long as a run that fetched it is there.
fn in_cache(cache: &Path, outs: &[PathBuf]) -> Vec<Holding> {
    let fetched = outs.iter().flat_map(|out| runs_in(out)).map(|run| Sources::read(&run.join(Layout::FETCHED)));
    let fetched = Vec::from_iter(fetched.flatten());
    let holding = |path: PathBuf| {
        let runs = claimants(&path);
        let is_needed = runs.iter().any(|run| run.join(Layout::STATE).exists() || run.join(Layout::MANIFESTS).exists())
            || fetched.iter().flat_map(Sources::listed).any(|(_, file)| file.starts_with(&path));
        let need = match (is_needed, runs.is_empty()) {
            (true, _) => Need::Needed,
            (false, true) => Need::Unknown,
            (false, false) => Need::Unneeded,
        };
        let kind = path.strip_prefix(cache).unwrap_or(&path).display().to_string();
        Holding { place: cache.to_owned(), kind, bytes: size(&path), path, need }
    };
    let entries = folders_in(cache).into_iter().filter(|entry| !entry.ends_with(PHOTOS));
    entries.chain(folders_in(&cache.join(PHOTOS))).map(holding).collect()
}
