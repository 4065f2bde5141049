//! Models of the Hugging Face hub, in the cache that its own clients use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::{output, parse_toml};
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;
use tracing::{debug, info, warn};

use crate::digests::{Checksum, Digests};
use crate::downloader::{DownloadError, Downloader, Remote};

const PINS: &str = include_str!("../../../data/models.toml");
const CONFIG: &str = "config.json";
/// A transformer and its byte-pair vocabulary, as transformers saves them.
const FILES: [&str; 4] = [CONFIG, "vocab.json", "merges.txt", "model.safetensors"];
const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// A model of `data/models.toml`.
#[derive(Deserialize)]
struct Pin {
    revision: String,
    files: BTreeMap<String, PinnedFile>,
}

#[derive(Deserialize)]
struct PinnedFile {
    bytes: u64,
    sha256: String,
}

/// The folder that holds the files of `model`, which is a folder itself or a name on the hub. What the hub's cache
/// lacks is downloaded, unless `settings` or `HF_HUB_OFFLINE` forbid that. `key` is the setting that names the model.
pub fn model_folder(model: &str, key: &str, settings: &FetchSettings) -> Result<PathBuf> {
    model_folder_with(model, &FILES, key, settings)
}

/// As [`model_folder`], for a model that consists of `files`.
pub fn model_folder_with(model: &str, files: &[&str], key: &str, settings: &FetchSettings) -> Result<PathBuf> {
    find(model, files, key, settings, Repository::download)
}

/// Fails where [`model_folder`] would find that the hub is out of reach or lacks `model`, and downloads nothing.
pub fn probe_model(model: &str, key: &str, settings: &FetchSettings) -> Result<()> {
    find(model, &FILES, key, settings, Repository::probe).map(drop)
}

/// `ask_hub` serves where there is no right copy here.
fn find<'a>(
    model: &'a str,
    files: &'a [&'a str],
    key: &str,
    settings: &FetchSettings,
    ask_hub: impl FnOnce(&Repository<'a>, &Downloader) -> Result<PathBuf, (&'a str, DownloadError)>,
) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let failed = |problem: String| {
        let remedy = format!("bring {} in a folder, and name that in {key}", files.join(", "));
        Error::setting(key, format!("`{model}` is no folder, and {problem}"), remedy)
    };
    let repository =
        Repository::new(model, files)?.ok_or_else(|| failed("no name that the hub's cache can hold".into()))?;
    let copies = repository.cached_copies();
    if let Some(folder) = copies.iter().find(|folder| repository.is_right(folder)) {
        debug!("{model}: from {}", folder.display());
        return Ok(folder.clone());
    }
    let is_offline =
        variable("HF_HUB_OFFLINE").is_some_and(|on| ["1", "on", "yes", "true"].contains(&&*on.to_lowercase()));
    if settings.offline || is_offline {
        let switch = if settings.offline { "fetch.offline" } else { "HF_HUB_OFFLINE" };
        let other = copies
            .into_iter()
            .next()
            .ok_or_else(|| failed(format!("the hub's cache lacks it while {switch} is set")))?;
        warn!("{} is not the pinned revision of {model}, and is used since {switch} is set", other.display());
        return Ok(other);
    }
    let patience = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u16>().ok()).unwrap_or(0);
    let downloader = Downloader::new(&FetchSettings { stall: settings.stall.max(patience.into()), ..settings.clone() });
    ask_hub(&repository, &downloader).map_err(|(file, error)| match error {
        DownloadError::Local(error) => error,
        DownloadError::Unavailable { problem, .. } => failed(format!("the hub did not give its {file}: {problem}")),
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

struct Repository<'a> {
    name: &'a str,
    files: &'a [&'a str],
    pin: Option<Pin>,
    /// `HF_HOME`.
    home: PathBuf,
    /// Its folder in the hub's cache.
    folder: PathBuf,
    token: Option<String>,
}

impl<'a> Repository<'a> {
    fn new(name: &'a str, files: &'a [&'a str]) -> Result<Option<Self>> {
        let is_part = |part: &str| {
            part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        let caches = || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")));
        let Some(home) = home.filter(|_| name.split('/').count() <= 2 && name.split('/').all(is_part)) else {
            return Ok(None);
        };
        let cache = variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), PathBuf::from);
        let saved_token = || Some(fs::read_to_string(home.join("token")).ok()?.trim().to_owned());
        Ok(Some(Self {
            name,
            files,
            pin: parse_toml::<BTreeMap<String, Pin>>(Path::new("models.toml"), PINS)?.remove(name),
            folder: cache.join(format!("models--{}", name.replace('/', "--"))),
            token: variable("HF_TOKEN").or_else(saved_token).filter(|token| !token.is_empty()),
            home,
        }))
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// For a mirror of the hub that does not say which commit it serves.
    fn plain_copy(&self) -> PathBuf {
        self.home.join("mcnoc").join(self.name)
    }

    /// The folders that have all its files, the pinned revision first.
    fn cached_copies(&self) -> Vec<PathBuf> {
        let pinned = self.pin.as_ref().map(|pin| self.snapshot(&pin.revision));
        let main = fs::read_to_string(self.folder.join("refs/main")).ok().map(|commit| self.snapshot(commit.trim()));
        let folders = [pinned, main, Some(self.plain_copy())].into_iter().flatten();
        folders.filter(|folder| self.files.iter().all(|file| folder.join(file).is_file())).collect()
    }

    /// The pinned revision was checked as it was downloaded, so its sizes suffice. Any other copy is hashed.
    fn is_right(&self, folder: &Path) -> bool {
        let Some(pin) = &self.pin else { return true };
        pin.files.iter().all(|(file, PinnedFile { bytes, sha256 })| {
            let path = folder.join(file);
            path.metadata().is_ok_and(|metadata| metadata.len() == *bytes)
                && (folder.ends_with(&pin.revision) || Digests::of(&path).is_ok_and(|found| found.sha256 == *sha256))
        })
    }

    fn url(&self, revision: &str, file: &str) -> String {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name)
    }

    /// The first of `names` among the headers of a file that holds `digits` hexadecimal digits.
    fn stated_hash(&self, downloader: &Downloader, url: &str, names: &[&str], digits: usize) -> Option<String> {
        let headers = downloader.headers(url, self.token.as_deref())?;
        let mut values = names.iter().filter_map(|&name| Some(headers.get(name)?.to_str().ok()?.trim_matches('"')));
        values.find(|hash| hash.len() == digits && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).map(Into::into)
    }

    fn probe(&self, downloader: &Downloader) -> Result<PathBuf, (&'a str, DownloadError)> {
        let revisions = self.pin.iter().map(|pin| &*pin.revision).chain(["main"]);
        let mut remote = Remote::new(self.folder.join(CONFIG), revisions.map(|own| self.url(own, CONFIG)).collect());
        remote.bearer_token.clone_from(&self.token);
        downloader.probe(&remote).map(|()| self.folder.clone()).map_err(|error| (CONFIG, error))
    }

    /// All files come from one commit: the pinned one, or else the one that `main` is at now.
    fn download(&self, downloader: &Downloader) -> Result<PathBuf, (&'a str, DownloadError)> {
        let commit = match &self.pin {
            Some(pin) => Some(pin.revision.clone()),
            None => self.stated_hash(downloader, &self.url("main", CONFIG), &["x-repo-commit"], 40),
        };
        let folder = commit.as_ref().map_or_else(|| self.plain_copy(), |commit| self.snapshot(commit));
        let revision = commit.as_deref().unwrap_or("main");
        for &file in self.files {
            self.download_file(downloader, revision, file, &folder.join(file)).map_err(|error| (file, error))?;
        }
        if let (Some(commit), None) = (&commit, &self.pin) {
            output::write(&self.folder.join("refs/main"), commit).map_err(|error| (CONFIG, error.into()))?;
        }
        Ok(folder)
    }

    fn download_file(
        &self,
        downloader: &Downloader,
        revision: &str,
        file: &str,
        path: &Path,
    ) -> Result<(), DownloadError> {
        let pinned = self.pin.as_ref().and_then(|pin| pin.files.get(file));
        // Unfinished work stays out of the snapshot, where another client would take it for a file of the model.
        let mut remote =
            Remote::new(self.folder.join(".mcnoc").join(revision).join(file), vec![self.url(revision, file)]);
        let _guard = output::lock(&remote.path.with_added_extension("moving"), || {
            info!("fetch: {file}: waiting for another run that downloads it");
        })?;
        if path.metadata().is_ok_and(|metadata| pinned.is_none_or(|pinned| pinned.bytes == metadata.len())) {
            return Ok(());
        }
        remote.bearer_token.clone_from(&self.token);
        if let Some(PinnedFile { sha256, .. }) = pinned {
            remote.checksums.push((Checksum::Sha256(sha256.clone()), "mcnoc's list of models".to_owned()));
            // A mirror may serve only the main branch, which will do if it has the same bytes.
            remote.urls.push(self.url("main", file));
        } else if let Some(hash) = self.stated_hash(downloader, &remote.urls[0], &["x-linked-etag", "etag"], 64) {
            remote.checksums.push((Checksum::Sha256(hash), "the hub".to_owned()));
        }
        downloader.get(&remote)?;
        output::create_parent(path)?;
        Ok(fs::rename(&remote.path, path).map_err(|cause| Error::writing(path, cause))?)
    }
}
