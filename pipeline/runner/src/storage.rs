//! What the stores and the download cache hold, and which of it is proved to be unneeded.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input;
use mcnoc_schemas::{Layout, Result, Sources, cache_folder};
use serde::Serialize;

use crate::claims::{Claimant, claimants};
use crate::clean::add_store_entry;
use crate::hashes::is_linked;
use crate::ledger;
use crate::record::{Origin, recorded_settings};
use crate::removal::{Removal, folders_in, require_idle, runs_in};
use crate::{Manifest, Store};

/// The cache has a folder in here for each role whose photos are fetched singly.
const PHOTOS: &str = "photos";
/// The downloader keeps a file's checksums beside it, under this ending.
const CHECKSUMS_ENDING: &str = "hashes";

/// Whether a run needs something.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// A run has it, a lock file pins it, or a run's `SOURCES` names it.
    Needed,
    /// Every run that used it is known to do without it, so it can be freed.
    Unneeded,
    /// No run has claimed it, or one that has is no longer where it was. It is not freed.
    Unknown,
}

/// One piece of work in a store, or one download.
#[derive(Debug, Serialize)]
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
    /// The runs and lock files that may need it, and are no longer where they were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_claimants: Vec<PathBuf>,
    #[serde(skip)]
    removal: Removal,
}

/// The stores of some output folders, and the download cache.
#[derive(Debug)]
pub struct Storage {
    /// All that they hold.
    pub holdings: Vec<Holding>,
    outs: Vec<PathBuf>,
}

impl Storage {
    /// Each of `folders` is an output folder, or holds some. The store that `MCNOC_STORE` names counts too. The runs
    /// that were at or below the paths in `gone` are known to have been deleted.
    pub fn survey(folders: &[PathBuf], gone: &[PathBuf]) -> Result<Self> {
        let marks = [Layout::MANIFESTS, Layout::STORE, Layout::RECORDED_ORIGIN, Layout::SOURCES_LOCK];
        let is_an_out = |folder: &PathBuf| marks.iter().any(|mark| folder.join(mark).exists());
        let with_inner = |folder: &PathBuf| if is_an_out(folder) { vec![folder.clone()] } else { folders_in(folder) };
        let outs = Vec::from_iter(folders.iter().flat_map(with_inner).filter(is_an_out));
        let gone = Vec::from_iter(gone.iter().flat_map(std::path::absolute));
        let named_store = Store::from_environment()?.map(|store| store.0);
        let mut seen = HashSet::new();
        let stores = outs.iter().map(|out| out.join(Layout::STORE)).chain(named_store);
        let stores = stores.filter(|store| store.canonicalize().is_ok_and(|path| seen.insert(path)));
        let mut holdings = Vec::from_iter(stores.flat_map(|store| in_store(&store, &outs, &gone)));
        holdings.extend(in_cache(&cache_folder()?, &outs, &gone));
        Ok(Self { holdings, outs })
    }

    /// Removes the files that mcnoc wrote for what no run needs. It fails while work goes on in an output folder.
    pub fn free(&self) -> Result<()> {
        let places = HashSet::<&PathBuf>::from_iter(self.holdings.iter().map(|holding| &holding.place));
        self.outs.iter().chain(places).try_for_each(|folder| require_idle(folder))?;
        let mut unneeded = self.holdings.iter().filter(|holding| holding.need == Need::Unneeded);
        unneeded.try_for_each(|holding| holding.removal.carry_out(&holding.place))
    }
}

/// The claimants of a store or a download.
struct Claims {
    present: Vec<PathBuf>,
    /// Without those that the user says are gone.
    missing: Vec<PathBuf>,
    was_ever_claimed: bool,
}

impl Claims {
    fn on(shared: &Path, gone: &[PathBuf]) -> Self {
        let claimants = claimants(shared);
        let mut claims = Self { present: Vec::new(), missing: Vec::new(), was_ever_claimed: !claimants.is_empty() };
        for claimant in claimants {
            match claimant {
                Claimant::Present(path) => claims.present.push(path),
                Claimant::Missing(path) if gone.iter().any(|gone| path.starts_with(gone)) => {}
                Claimant::Missing(path) => claims.missing.push(path),
            }
        }
        claims
    }

    fn holding(&self, place: &Path, kind: String, path: PathBuf, is_needed: bool, removal: Removal) -> Holding {
        let missing_claimants = if is_needed { Vec::new() } else { self.missing.clone() };
        let need = match (is_needed, self.was_ever_claimed && self.missing.is_empty()) {
            (true, _) => Need::Needed,
            (false, true) => Need::Unneeded,
            (false, false) => Need::Unknown,
        };
        let bytes =
            if need == Need::Unneeded { removal.files().map(|(_, bytes)| bytes).sum() } else { folder_size(&path) };
        Holding { place: place.to_owned(), kind, path, bytes, need, missing_claimants, removal }
    }
}

fn metadata_of_files(folder: &Path) -> impl Iterator<Item = std::fs::Metadata> {
    input::files(folder).unwrap_or_default().into_iter().filter_map(|file| file.metadata().ok())
}

/// The bytes of all the files in `folder`.
pub fn folder_size(folder: &Path) -> u64 {
    metadata_of_files(folder).map(|metadata| metadata.len()).sum()
}

fn in_store(store: &Path, outs: &[PathBuf], gone: &[PathBuf]) -> Vec<Holding> {
    // The cells beside a store use it without a claim.
    let claims = Claims { was_ever_claimed: true, ..Claims::on(store, gone) };
    let outs = outs.iter().chain(&claims.present).map(PathBuf::as_path).chain(store.parent());
    let manifests = outs.flat_map(runs_in).flat_map(|run| Manifest::all_in(&run));
    let needed = HashSet::<String>::from_iter(manifests.map(|(_, manifest)| manifest.fingerprint()));
    let holding = |path: PathBuf| {
        let stage = Manifest::read(&path.join(Manifest::IN_STORE)).ok()?.stage;
        // Hard links show a run's need wherever it has been moved.
        let is_needed =
            needed.contains(path.file_name()?.to_str()?) || metadata_of_files(&path).any(|file| is_linked(&file));
        let mut removal = Removal::default();
        if !is_needed {
            add_store_entry(&mut removal, &path);
        }
        Some(claims.holding(store, stage.split('/').next()?.to_owned(), path, is_needed, removal))
    };
    folders_in(store).into_iter().filter_map(holding).collect()
}

/// What the known runs and lock files ask of the cache.
#[derive(Default)]
struct Demands {
    /// The names of the downloads that a lock file pins.
    pinned: HashSet<String>,
    /// The files that a run has fetched, or that its `SOURCES` names.
    named: Vec<PathBuf>,
}

impl Demands {
    fn add_lock(&mut self, path: &Path) {
        let pins = input::read_text(path).ok().and_then(|text| text.parse::<toml::Table>().ok());
        self.pinned.extend(pins.into_iter().flatten().map(|(name, _)| name));
    }

    fn add_run(&mut self, run: &Path) {
        let out = Layout::new(run);
        self.add_lock(&out.path(Layout::SOURCES_LOCK));
        if let Ok(Some(config)) = recorded_settings(&out) {
            self.add_lock(config.fetch.lock.as_ref());
        }
        let recorded = Origin::read(&out).ok().flatten().and_then(|origin| Some(origin.sources?.path()));
        for sources in recorded.into_iter().chain([out.path(Layout::FETCHED)]).flat_map(|file| Sources::read(&file)) {
            self.named.extend(sources.listed().flat_map(|(_, file)| file.canonicalize()));
        }
    }

    fn includes(&self, folder: &Path, name: &str) -> bool {
        let overlaps =
            |folder: PathBuf| self.named.iter().any(|file| file.starts_with(&folder) || folder.starts_with(file));
        self.pinned.contains(name) || folder.canonicalize().is_ok_and(overlaps)
    }
}

fn in_cache(cache: &Path, outs: &[PathBuf], gone: &[PathBuf]) -> Vec<Holding> {
    let folders = folders_in(cache).into_iter().filter(|folder| !folder.ends_with(PHOTOS));
    let folders = folders.chain(folders_in(&cache.join(PHOTOS)));
    let claimed = Vec::from_iter(folders.map(|folder| (Claims::on(&folder, gone), folder)));
    let mut demands = Demands::default();
    for known in BTreeSet::from_iter(claimed.iter().flat_map(|(claims, _)| &claims.present).chain(outs)) {
        if known.is_file() {
            demands.add_lock(known)
        } else {
            runs_in(known).iter().for_each(|run| demands.add_run(run))
        }
    }
    let holding = |(claims, folder): (Claims, PathBuf)| {
        let kind = folder.strip_prefix(cache).unwrap_or(&folder).display().to_string();
        let is_built = |run: &PathBuf| run.join(Layout::STATE).exists() || run.join(Layout::MANIFESTS).exists();
        let is_needed = claims.present.iter().any(is_built) || demands.includes(&folder, &kind);
        let removal = if is_needed { Removal::default() } else { downloaded_into(&folder) };
        claims.holding(cache, kind, folder, is_needed, removal)
    };
    claimed.into_iter().map(holding).collect()
}

/// The files that the downloader put into a folder of the cache.
fn downloaded_into(folder: &Path) -> Removal {
    let mut removal = Removal::default();
    let files = input::files(folder).unwrap_or_default();
    for checksums in files.iter().filter(|file| file.extension().is_some_and(|ending| ending == CHECKSUMS_ENDING)) {
        let download = checksums.with_extension("");
        removal.add_files([CHECKSUMS_ENDING, "lock"].map(|ending| download.with_added_extension(ending)));
        removal.add_files([download]);
    }
    removal.add_files(ledger::written(folder));
    removal.add_state(folder);
    removal
}
