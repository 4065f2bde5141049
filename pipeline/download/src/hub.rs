//! Models of the Hugging Face hub, in the cache that its own clients use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use mcnoc_runner::remembered_hash;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::{note_read, output, parse_toml};
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;
use tracing::{debug, info};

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
    let folder = find(model, files, key, settings, Repository::download)?;
    files.iter().for_each(|file| note_read(&folder.join(file)));
    Ok(folder)
}

/// Fails where [`model_folder`] would find that the hub is out of reach or lacks `model`, and downloads nothing.
pub fn probe_model(model: &str, key: &str, settings: &FetchSettings) -> Result<()> {
    probe_model_with(model, &FILES, key, settings)
}

/// As [`probe_model`], for a model whose folder holds `files`.
pub fn probe_model_with(model: &str, files: &[&str], key: &str, settings: &FetchSettings) -> Result<()> {
    find(model, files, key, settings, Repository::probe).map(drop)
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
    if settings.offline || is_switched_on("HF_HUB_OFFLINE") {
        let switch = if settings.offline { "fetch.offline" } else { "HF_HUB_OFFLINE" };
        let Some(other) = copies.first() else {
            return Err(failed(format!("the hub's cache lacks it while {switch} is set")));
        };
        let problem = format!("the copy of {model} in {} is damaged, or of another revision", other.display());
        let remedy = format!("unset {switch} to get the right one, or name that folder in {key} to use it as it is");
        return Err(Error::setting(key, problem, remedy));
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

fn is_switched_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// The path in a variable, with `~` for the home folder, as the hub's own clients take it.
fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    Some(path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest))).unwrap_or(path))
}

/// The user's token, unless it is not to be sent unasked. `home` is `HF_HOME`.
fn token(home: &Path) -> Option<String> {
    let saved = || fs::read_to_string(path_variable("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
    let token = variable("HF_TOKEN").or_else(saved)?.trim().to_owned();
    Some(token).filter(|token| !token.is_empty() && !is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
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
        let caches = || path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path_variable("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
        let Some(home) = home.filter(|_| name.split('/').count() <= 2 && name.split('/').all(is_part)) else {
            return Ok(None);
        };
        let cache = path_variable("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub"));
        Ok(Some(Self {
            name,
            files,
            pin: parse_toml::<BTreeMap<String, Pin>>(Path::new("models.toml"), PINS)?.remove(name),
            folder: cache.join(format!("models--{}", name.replace('/', "--"))),
            token: token(&home),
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

    fn is_right(&self, folder: &Path) -> bool {
        self.files.iter().all(|file| self.has_right_file(folder, file))
    }

    /// A file is hashed once, and again whenever it has changed. One of a model that is not pinned is held to the hash
    /// that it was downloaded with.
    fn has_right_file(&self, folder: &Path, file: &str) -> bool {
        let path = folder.join(file);
        let Ok(metadata) = path.metadata() else { return false };
        let expected = match self.pin.as_ref().and_then(|pin| pin.files.get(file)) {
            Some(pinned) if pinned.bytes != metadata.len() => return false,
            Some(pinned) => Some(pinned.sha256.clone()),
            // The hub's own clients link a large file to a blob that is named by its SHA-256.
            None if path.is_symlink() => fs::read_link(&path)
                .ok()
                .and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()))
                .filter(|name| is_hexadecimal(name, 64)),
            None => Digests::remembered_sha256(&self.unfinished_path(folder, file)),
        };
        expected.is_none_or(|expected| remembered_hash(&path).is_ok_and(|found| found == expected))
    }

    /// Unfinished work stays out of the snapshot in `folder`, where another client would take it for a file of the model.
    fn unfinished_path(&self, folder: &Path, file: &str) -> PathBuf {
        let revision = folder.file_name().filter(|_| folder != self.plain_copy()).unwrap_or("main".as_ref());
        self.folder.join(".mcnoc").join(revision).join(file)
    }

    fn url(&self, revision: &str, file: &str) -> String {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name)
    }

    /// The first of `names` among the headers of a file that holds `digits` hexadecimal digits.
    fn stated_hash(
        &self,
        downloader: &Downloader,
        url: &str,
        names: &[&str],
        digits: usize,
    ) -> Result<Option<String>, DownloadError> {
        let remote = Remote { urls: vec![url.to_owned()], bearer_token: self.token.clone(), ..Remote::default() };
        let headers = downloader.hub_headers(&remote)?.unwrap_or_default();
        let mut values = names.iter().filter_map(|&name| Some(headers.get(name)?.to_str().ok()?.trim_matches('"')));
        Ok(values.find(|hash| is_hexadecimal(hash, digits)).map(Into::into))
    }

    fn probe(&self, downloader: &Downloader) -> Result<PathBuf, (&'a str, DownloadError)> {
        let revisions = self.pin.iter().map(|pin| &*pin.revision).chain(["main"]);
        let mut remote =
            Remote::new(self.folder.join(CONFIG), revisions.map(|revision| self.url(revision, CONFIG)).collect());
        remote.bearer_token.clone_from(&self.token);
        downloader.probe(&remote).map(|()| self.folder.clone()).map_err(|error| (CONFIG, error))
    }

    /// All files come from one commit: the pinned one, or else the one that `main` is at now.
    fn download(&self, downloader: &Downloader) -> Result<PathBuf, (&'a str, DownloadError)> {
        let commit = match &self.pin {
            Some(pin) => Some(pin.revision.clone()),
            None => self
                .stated_hash(downloader, &self.url("main", CONFIG), &["x-repo-commit"], 40)
                .map_err(|error| (CONFIG, error))?,
        };
        let folder = commit.as_ref().map_or_else(|| self.plain_copy(), |commit| self.snapshot(commit));
        let revision = commit.as_deref().unwrap_or("main");
        for &file in self.files {
            self.download_file(downloader, revision, file, &folder).map_err(|error| (file, error))?;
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
        folder: &Path,
    ) -> Result<(), DownloadError> {
        let path = &folder.join(file);
        let pinned = self.pin.as_ref().and_then(|pin| pin.files.get(file));
        let mut remote = Remote::new(self.unfinished_path(folder, file), vec![self.url(revision, file)]);
        let _guard = output::lock(&remote.path.with_added_extension("moving"), || {
            info!("fetch: {file}: waiting for another run that downloads it");
        })?;
        if self.has_right_file(folder, file) {
            return Ok(());
        }
        remote.bearer_token.clone_from(&self.token);
        if let Some(PinnedFile { sha256, .. }) = pinned {
            remote.checksums.push((Checksum::Sha256(sha256.clone()), "mcnoc's list of models".to_owned()));
            // A mirror may serve only the main branch, which will do if it has the same bytes.
            remote.urls.push(self.url("main", file));
        } else if let Some(hash) = self.stated_hash(downloader, &remote.urls[0], &["x-linked-etag", "etag"], 64)? {
            remote.checksums.push((Checksum::Sha256(hash), "the hub".to_owned()));
        }
        downloader.get(&remote)?;
        output::create_parent(path)?;
        Ok(fs::rename(&remote.path, path).map_err(|cause| Error::writing(path, cause))?)
    }
}
