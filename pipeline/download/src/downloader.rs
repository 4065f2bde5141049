//! Gets each file from the cache or from one of its mirrors, with retries.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, thread};

use indicatif::{DecimalBytes, MultiProgress, ProgressBar};
use mcnoc_runner::progress_bar;
use mcnoc_schemas::Error;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::output;
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use tracing::info;

use crate::digests::{Checksum, Digests, beside};
use crate::failure::Failure;
use crate::hosts::Hosts;
use crate::redirects::send_following;
use crate::transfer::{End, Partial, refusal, stated_length};

const BAR: &str = "fetch: {bar:20} {prefix} {decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
/// A dry run waits no longer for a file's size.
const SIZE_WAIT: Duration = Duration::from_secs(5);
/// A probe waits no longer for an answer, and asks no more often.
const PROBE_WAIT: Duration = Duration::from_secs(15);
const PROBE_ATTEMPTS: u32 = 3;

/// A file to download.
#[derive(Clone, Debug, Default)]
pub struct Remote {
    /// Where it is kept.
    pub path: PathBuf,
    /// Its mirrors, which are tried in turn.
    pub urls: Vec<String>,
    /// Each size or checksum that it must have, and who states that.
    pub checksums: Vec<(Checksum, String)>,
    /// Whether its host wants the operator's contact in the User-Agent.
    pub needs_contact: bool,
    pub(crate) bearer_token: Option<String>,
}

impl Remote {
    /// One that any content would do for.
    pub fn new(path: PathBuf, urls: Vec<String>) -> Self {
        Self { path, urls, ..Self::default() }
    }

    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Why a file is not in its place.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    /// The network did not give it. The caller knows how the user can bring it instead.
    #[error("{problem}")]
    Unavailable {
        /// What each mirror did, or why none was asked.
        problem: String,
        /// What might let the download succeed.
        remedy: &'static str,
    },
    /// A setting or the disk is at fault.
    #[error(transparent)]
    Local(#[from] Error),
}

type Result<T, E = DownloadError> = std::result::Result<T, E>;

fn unavailable(problem: impl Into<String>, remedy: &'static str) -> DownloadError {
    DownloadError::Unavailable { problem: problem.into(), remedy }
}

/// Whether a transfer shows itself.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Announced,
    /// One of thousands of small files, which its reader checks.
    Quiet,
}

/// Downloads files, from any number of threads.
pub struct Downloader {
    settings: FetchSettings,
    contact: String,
    hosts: Hosts,
    bars: MultiProgress,
    /// Made at the first download, so that a run from the cache needs no certificates.
    client: OnceLock<Result<Client, String>>,
}

impl Downloader {
    /// It opens no connection until it must.
    pub fn new(settings: &FetchSettings) -> Self {
        let contact = Some(settings.contact.clone()).filter(|contact| !contact.is_empty());
        Self {
            settings: settings.clone(),
            contact: contact.or_else(|| env::var("MCNOC_CONTACT").ok()).unwrap_or_default(),
            hosts: Hosts::new(settings.connections_per_host),
            bars: MultiProgress::new(),
            client: OnceLock::new(),
        }
    }

    fn builder(&self) -> Result<ClientBuilder, Error> {
        let contact = if self.contact.is_empty() { String::new() } else { format!(" ({})", self.contact) };
        let agent = HeaderValue::from_str(&format!("mcnoc/{}{contact}", env!("CARGO_PKG_VERSION"))).map_err(|_| {
            Error::setting("fetch.contact", "it cannot stand in an HTTP header", "write it on one line")
        })?;
        #[allow(deprecated, reason = "the other provider adds minutes to every cold build, for files that are public")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // The blocking client's time-out is for each read, not for the whole download.
        let builder = Client::builder().user_agent(agent).timeout(Duration::from_secs_f64(self.settings.stall));
        Ok(builder.redirect(Policy::none()).pool_max_idle_per_host(self.settings.connections_per_host))
    }

    /// The client for `remote`, or why there may be no connection for it.
    fn client(&self, remote: &Remote) -> Result<&Client> {
        if self.settings.offline {
            return Err(unavailable("the cache has no right copy, and fetch.offline is set", "unset that"));
        }
        if remote.needs_contact && self.contact.is_empty() {
            let remedy = "set MCNOC_CONTACT to your e-mail address";
            return Err(unavailable("its host wants to know whom to contact", remedy));
        }
        let builder = self.builder()?;
        let client =
            self.client.get_or_init(|| builder.build().map_err(|cause| format!("{:#}", anyhow::Error::from(cause))));
        client.as_ref().map_err(|problem| unavailable(problem, "install the system's CA certificates"))
    }

    /// The size that a mirror states.
    pub fn ask_size(&self, remote: &Remote) -> Option<u64> {
        let client = self.client(remote).ok()?;
        remote.urls.iter().find_map(|url| stated_length(client, url, None, SIZE_WAIT))
    }

    /// Fails unless a mirror would begin to send it.
    pub fn probe(&self, remote: &Remote) -> Result<()> {
        let client = self.client(remote)?;
        let partial = Partial::open(&remote.path, false, remote.bearer_token.clone());
        let mut problems = String::from("no mirror gave it");
        for url in &remote.urls {
            let ask = || self.hosts.visit(url, || partial.probe(client, url, PROBE_WAIT));
            let mut answer = ask();
            for _ in 1..self.settings.attempts.min(PROBE_ATTEMPTS) {
                if let Err(Failure::Passing(_, None)) = answer {
                    thread::sleep(Duration::from_secs_f64(self.settings.first_wait));
                    answer = ask();
                }
            }
            match answer {
                // A mirror that asks for a wait is there, and the download will wait.
                Ok(()) | Err(Failure::Passing(_, Some(_))) => return Ok(()),
                Err(Failure::Local(error)) => return Err(error.into()),
                Err(Failure::Lasting(problem) | Failure::Passing(problem, _)) => {
                    problems += &format!("\n    {url}: {problem}");
                }
            }
        }
        Err(unavailable(problems, "try again later"))
    }

    /// The headers with which the hub answers HEAD for `remote`, if it does. Redirects are followed only until one
    /// names its commit, since the storage that it then leads to knows nothing of that.
    pub(crate) fn hub_headers(&self, remote: &Remote) -> Result<Option<HeaderMap>> {
        let client = self.client(remote)?;
        let lacks_commit = |response: &Response| !response.headers().contains_key("x-repo-commit");
        let ask = |url: &String| {
            let response = send_following(url, remote.bearer_token.as_deref(), |url| client.head(url), lacks_commit)?;
            if response.error_for_status_ref().is_ok() { Ok(response) } else { Err(refusal(&response)) }
        };
        for failures in 1..self.settings.attempts {
            match remote.urls.first().map(ask) {
                Some(Ok(response)) => return Ok(Some(response.headers().clone())),
                Some(Err(Failure::Passing(problem, asked))) => match self.wait_after(failures, asked) {
                    wait if wait > self.settings.longest_wait => return Err(unavailable(problem, "try again later")),
                    wait => thread::sleep(Duration::from_secs_f64(wait)),
                },
                _ => return Ok(None),
            }
        }
        Ok(remote.urls.first().and_then(|url| Some(ask(url).ok()?.headers().clone())))
    }

    /// The seconds to wait after that many failures in a row, unless the server has `asked` for its own wait.
    fn wait_after(&self, failures: u32, asked: Option<Duration>) -> f64 {
        let doubled = self.settings.first_wait * f64::from(failures.max(1) - 1).exp2();
        asked.map_or(doubled.min(self.settings.longest_wait), |asked| asked.as_secs_f64())
    }

    /// Does [`get`](Self::get) for all at once. One failure does not stop the others.
    pub fn get_all(&self, remotes: &[Remote]) -> Vec<Result<Digests>> {
        thread::scope(|scope| {
            let workers = Vec::from_iter(remotes.iter().map(|remote| scope.spawn(move || self.get(remote))));
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        })
    }

    /// Puts a right copy in place, unless one is there. What an earlier run left of it is resumed.
    pub fn get(&self, remote: &Remote) -> Result<Digests> {
        let is_right = |found: &Digests| found.verify(&remote.checksums).is_ok();
        if let Some(digests) = Digests::of_cached(&remote.path)?.filter(is_right) {
            return Ok(digests);
        }
        let client = self.client(remote)?;
        let _guard = output::lock(&beside(&remote.path, "lock"), || {
            self.announce(remote, "waiting for another run that downloads it");
        })?;
        if let Some(digests) = Digests::of_cached(&remote.path)?.filter(is_right) {
            return Ok(digests);
        }
        let digests = self.download(client, remote, Manner::Announced)?;
        self.announce(remote, &format!("{} downloaded", DecimalBytes(digests.bytes)));
        Ok(digests.remember(&remote.path)?)
    }

    /// Downloads one of many small files, without a message, a lock or a record of its checksums.
    pub fn get_quietly(&self, remote: &Remote) -> Result<()> {
        self.download(self.client(remote)?, remote, Manner::Quiet).map(drop)
    }

    fn announce(&self, remote: &Remote, message: &str) {
        self.bars.suspend(|| info!("fetch: {}: {message}", remote.name()));
    }

    fn download(&self, client: &Client, remote: &Remote, manner: Manner) -> Result<Digests> {
        let is_verified = remote.checksums.iter().any(|(checksum, _)| !matches!(checksum, Checksum::Bytes(_)));
        let mut partial = Partial::open(&remote.path, is_verified, remote.bearer_token.clone());
        let mut problems = String::from("no mirror gave it");
        for url in &remote.urls {
            match self.hosts.visit(url, || self.try_mirror(client, url, remote, manner, &mut partial)) {
                Ok(digests) => {
                    fs::rename(&partial.path, &remote.path).map_err(|cause| Error::writing(&remote.path, cause))?;
                    partial.clear();
                    return Ok(digests);
                }
                Err(Failure::Local(error)) => return Err(error.into()),
                Err(Failure::Lasting(problem) | Failure::Passing(problem, _)) => match manner {
                    Manner::Announced => problems += &format!("\n    {url}: {problem}"),
                    Manner::Quiet => problems = problem,
                },
            }
        }
        Err(unavailable(problems, "run again to resume"))
    }

    fn try_mirror(
        &self,
        client: &Client,
        url: &str,
        remote: &Remote,
        manner: Manner,
        partial: &mut Partial,
    ) -> Result<Digests, Failure> {
        let mut bar = ProgressBar::hidden();
        if manner == Manner::Announced {
            self.announce(remote, &format!("from {url}"));
            bar = progress_bar(0, BAR).with_prefix(remote.name());
            if !bar.is_hidden() {
                bar = self.bars.add(bar);
            }
        }
        // Only a byte never seen before counts as progress, so a server that always drops at one place is given up.
        let mut failures = 0;
        let mut furthest = partial.length();
        let mut may_start_over = true;
        loop {
            let has_older_bytes = partial.length() > 0;
            let ended = partial.extend(client, url, &bar);
            let (problem, asked) = match ended.and_then(|end| is_cut_short(client, url, remote, manner, partial, end)) {
                Ok(true) => ("it ended early".to_owned(), None),
                Ok(false) => {
                    let digests = Digests::of(&partial.path)?;
                    let Err(problem) = digests.verify(&remote.checksums) else { return Ok(digests) };
                    partial.clear();
                    if !(has_older_bytes && std::mem::take(&mut may_start_over)) {
                        return Err(Failure::Lasting(problem));
                    }
                    (furthest, failures) = (0, 0);
                    continue;
                }
                Err(Failure::Passing(problem, asked)) => (problem, asked),
                Err(lasting) => return Err(lasting),
            };
            failures = if partial.length() > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(partial.length());
            let wait = self.wait_after(failures, asked);
            if wait > self.settings.longest_wait {
                return Err(Failure::Lasting(format!("{problem}, and asks for a wait of {wait:.0} s")));
            } else if failures >= self.settings.attempts {
                return Err(Failure::Lasting(problem));
            }
            if manner == Manner::Announced {
                self.announce(remote, &format!("{problem}. Trying again in {wait:.1} s"));
            }
            thread::sleep(Duration::from_secs_f64(wait));
        }
    }
}

/// Whether the file goes on beyond `partial`. It fails if nothing can tell, since a cut file would stay in the cache.
fn is_cut_short(
    client: &Client,
    url: &str,
    remote: &Remote,
    manner: Manner,
    partial: &Partial,
    end: End,
) -> Result<bool, Failure> {
    if end == End::Confirmed || (end == End::Framed && manner == Manner::Quiet) {
        return Ok(false);
    }
    let by_length = || Some(stated_length(client, url, remote.bearer_token.as_deref(), PROBE_WAIT)? > partial.length());
    match partial.has_more(client, url).or_else(|| if end == End::Unframed { by_length() } else { None }) {
        Some(has_more) => Ok(has_more),
        None if end == End::Framed || !remote.checksums.is_empty() => Ok(false),
        None => Err(Failure::Lasting(
            "it states no length, and no size or checksum is known, so a copy that is cut short could not be told from a \
            whole one"
                .to_owned(),
        )),
    }
}
