//! Gets each file from the cache or from one of its mirrors, with retries.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, thread};

use indicatif::{DecimalBytes, MultiProgress, ProgressBar, ProgressStyle};
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::{Error, Result, output, say};
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_LENGTH, HeaderValue};

use super::cache::{Cache, Digests, beside};
use super::hosts::Hosts;
use super::lock::Lock;
use super::plan::Download;
use super::transfer::{Failure, Partial};

const BAR: &str = "fetch: {bar:20} {prefix} {decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
/// A dry run waits no longer for a file's size.
const SIZE_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Downloader<'a> {
    settings: &'a FetchSettings,
    cache: &'a Cache,
    contact: String,
    hosts: Hosts,
    bars: MultiProgress,
    /// Made at the first download, so that a run from the cache needs no certificates.
    client: OnceLock<Result<Client, String>>,
}

impl<'a> Downloader<'a> {
    pub(super) fn new(settings: &'a FetchSettings, cache: &'a Cache) -> Self {
        let contact = Some(settings.contact.clone()).filter(|contact| !contact.is_empty());
        let contact = contact.or_else(|| env::var("MCNOC_CONTACT").ok()).unwrap_or_default();
        let hosts = Hosts::new(settings.connections_per_host);
        Self { settings, cache, contact, hosts, bars: MultiProgress::new(), client: OnceLock::new() }
    }

    /// The client for `download`, or why there may be no connection for it.
    fn client(&self, download: &Download) -> Result<&Client> {
        if self.settings.offline {
            return Err(download.failure("the cache has no right copy, and fetch.offline is set", "unset that, or "));
        }
        if download.entry.needs_contact && self.contact.is_empty() {
            return Err(download
                .failure("its host wants to know whom to contact", "set MCNOC_CONTACT to your e-mail address, or "));
        }
        let contact = if self.contact.is_empty() { String::new() } else { format!(" ({})", self.contact) };
        let agent = HeaderValue::from_str(&format!("mcnoc/{}{contact}", env!("CARGO_PKG_VERSION"))).map_err(|_| {
            Error::setting("fetch.contact", "it cannot stand in an HTTP header", "write it on one line")
        })?;
        let client = self.client.get_or_init(|| {
            #[allow(
                deprecated,
                reason = "the other provider adds minutes to every cold build, for files that are public"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
            // The blocking client's time-out is for each read, not for the whole download.
            let builder = Client::builder().user_agent(agent).timeout(Duration::from_secs_f64(self.settings.stall));
            builder
                .pool_max_idle_per_host(self.settings.connections_per_host)
                .build()
                .map_err(|cause| format!("{:#}", anyhow::Error::from(cause)))
        });
        client.as_ref().map_err(|problem| download.failure(problem, "install the system's CA certificates, or "))
    }

    /// The size that a mirror states.
    pub(super) fn ask_size(&self, download: &Download) -> Option<u64> {
        let client = self.client(download).ok()?;
        download.entry.urls.iter().find_map(|url| {
            let response = client.head(url).timeout(SIZE_WAIT).send().ok()?.error_for_status().ok()?;
            response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
        })
    }

    /// Each file's place in the cache and its hashes. One failure does not stop the others.
    pub(super) fn get_all(&self, downloads: &[Download], lock: &Lock) -> Vec<Result<(PathBuf, Digests)>> {
        thread::scope(|scope| {
            let workers: Vec<_> =
                downloads.iter().map(|download| scope.spawn(move || self.get(download, lock))).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    fn say(&self, download: &Download, message: &str) {
        if !download.entry.is_photo {
            self.bars.suspend(|| say!("fetch: {}: {message}", download.entry.file));
        }
    }

    /// Fetches one photo from its one address, or says why not.
    pub(super) fn get_photo(&self, download: &Download) -> Result<(), String> {
        let path = self.cache.path(download);
        let first_line = |error: Error| error.to_string().lines().next().map(str::to_owned).unwrap_or_default();
        let mut partial = Partial::open(&path, false);
        match self.try_mirror(
            self.client(download).map_err(first_line)?,
            &download.entry.urls[0],
            download,
            &Lock::default(),
            &mut partial,
        ) {
            Ok(_) => fs::rename(&partial.path, &path).map(|()| partial.clear()).map_err(|cause| cause.to_string()),
            Err(Failure::Local(error)) => Err(first_line(error)),
            Err(Failure::Lasting(problem) | Failure::Passing(problem, _)) => Err(problem),
        }
    }

    fn get(&self, download: &Download, lock: &Lock) -> Result<(PathBuf, Digests)> {
        let path = self.cache.path(download);
        if let Some(text) =
            download.entry.built_in.filter(|&text| fs::read_to_string(&path).ok().as_deref() != Some(text))
        {
            output::write(&path, text)?;
        }
        let cached = || Ok::<_, Error>(Digests::of_cached(&path)?.filter(|found| lock.verify(download, found).is_ok()));
        if let Some(digests) = cached()? {
            return Ok((path, digests));
        }
        let client = self.client(download)?;
        let _guard =
            output::lock(&beside(&path, "lock"), || self.say(download, "waiting for another run that downloads it"))?;
        let digests = cached()?.map_or_else(|| self.download(client, download, lock, &path), Ok)?;
        Ok((path, digests))
    }

    fn download(&self, client: &Client, download: &Download, lock: &Lock, path: &Path) -> Result<Digests> {
        let mut partial = Partial::open(path, lock.can_verify(download));
        let mut problems = String::from("no mirror gave it");
        for url in &download.entry.urls {
            match self.hosts.visit(url, || self.try_mirror(client, url, download, lock, &mut partial)) {
                Ok(digests) => {
                    fs::rename(&partial.path, path).map_err(|cause| Error::writing(path, cause))?;
                    partial.clear();
                    self.say(download, &format!("{} downloaded", DecimalBytes(digests.bytes)));
                    return digests.remember(path);
                }
                Err(Failure::Local(error)) => return Err(error),
                Err(Failure::Lasting(problem) | Failure::Passing(problem, _)) => {
                    problems += &format!("\n    {url}: {problem}")
                }
            }
        }
        Err(download.failure(&problems, "run again to resume, or "))
    }

    fn try_mirror(
        &self,
        client: &Client,
        url: &str,
        download: &Download,
        lock: &Lock,
        partial: &mut Partial,
    ) -> Result<Digests, Failure> {
        self.say(download, &format!("from {url}"));
        let style = ProgressStyle::with_template(BAR).expect("the template is constant");
        let bar = ProgressBar::hidden().with_style(style).with_prefix(download.entry.file.clone());
        let bar = if download.entry.is_photo { bar } else { self.bars.add(bar) };
        // Only a byte never seen before counts as progress, so a server that always drops at one place is given up.
        let mut failures = 0;
        let mut furthest = partial.length();
        let mut may_start_over = true;
        loop {
            let has_older_bytes = partial.length() > 0;
            let (problem, asked) = match partial.extend(client, url, &bar) {
                Ok(false) if !download.entry.is_photo && partial.has_more(client, url) => {
                    ("it ended early".to_owned(), None)
                }
                Ok(_) => {
                    let digests = Digests::of(&partial.path)?;
                    let Err(problem) = lock.verify(download, &digests) else { return Ok(digests) };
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
            let longest = self.settings.longest_wait;
            let own = (self.settings.first_wait * f64::from(failures.max(1) - 1).exp2()).min(longest);
            let wait = asked.map_or(own, |asked| asked.as_secs_f64());
            if wait > longest {
                return Err(Failure::Lasting(format!("{problem}, and asks for a wait of {wait:.0} s")));
            } else if failures >= self.settings.attempts {
                return Err(Failure::Lasting(problem));
            }
            self.say(download, &format!("{problem}. Trying again in {wait:.1} s"));
            thread::sleep(Duration::from_secs_f64(wait));
        }
    }
}
