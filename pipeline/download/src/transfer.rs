//! One HTTP request for the rest of a partly downloaded file.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use indicatif::ProgressBar;
use mcnoc_runner::note_progress;
use mcnoc_schemas::Error;
use mcnoc_schemas::io::{json, output};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{
    CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, HeaderName, IF_RANGE, LAST_MODIFIED, RANGE, RETRY_AFTER,
    TRANSFER_ENCODING,
};
use serde::{Deserialize, Serialize};

use crate::digests::beside;
use crate::failure::{Failure, broken};
use crate::redirects::send_following;

/// How well the end of a transfer is known to be the end of the file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The server has stated the file's whole length, in a range.
    Confirmed,
    /// The body had a length or a last chunk, so the connection did not just drop.
    Framed,
    /// The connection closed, as it would if it were cut.
    Unframed,
}

/// Where the bytes so far came from.
#[derive(Default, Deserialize, Serialize)]
struct Origin {
    url: String,
    /// The version of the file: a strong ETag, or else its date.
    validator: Option<String>,
}

/// A file being downloaded. It outlives the process, so that the next run resumes.
pub(super) struct Partial {
    pub(super) path: PathBuf,
    origin: Origin,
    /// Whether a checksum will show if two versions were joined.
    is_verified: bool,
    bearer_token: Option<String>,
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn validator(response: &Response) -> Option<String> {
    header(response, ETAG).filter(|tag| !tag.starts_with("W/")).or(header(response, LAST_MODIFIED)).map(str::to_owned)
}

/// The first byte and the whole length of `bytes 5-9/10`.
fn content_range(response: &Response) -> (Option<u64>, Option<u64>) {
    let parts = header(response, CONTENT_RANGE).and_then(|value| value.strip_prefix("bytes ")?.split_once('/'));
    parts.map_or((None, None), |(range, total)| {
        (range.split('-').next().and_then(|n| n.parse().ok()), total.parse().ok())
    })
}

/// The wait that `Retry-After` asks for, or else the hub's `RateLimit: "resolvers";r=0;t=55`.
fn retry_after(response: &Response) -> Option<Duration> {
    let Some(value) = header(response, RETRY_AFTER).map(str::trim) else {
        let mut parameters = header(response, HeaderName::from_static("ratelimit"))?.split([';', ',']);
        return parameters.find_map(|part| part.trim().strip_prefix("t=")?.parse().ok()).map(Duration::from_secs);
    };
    let until = || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    value.parse().ok().map(Duration::from_secs).or_else(until)
}

/// The length that a server states for `url` in its answer to HEAD.
pub(super) fn stated_length(client: &Client, url: &str, token: Option<&str>, patience: Duration) -> Option<u64> {
    let response = send_following(url, token, |address| client.head(address).timeout(patience), |_| true).ok()?;
    header(&response, CONTENT_LENGTH).filter(|_| response.status().is_success())?.parse().ok()
}

pub(super) fn refusal(response: &Response) -> Failure {
    let status = response.status();
    let problem = format!("it answered {status}");
    if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
        Failure::Passing(problem, retry_after(response))
    } else {
        Failure::Lasting(problem)
    }
}

impl Partial {
    pub(super) fn open(target: &Path, is_verified: bool, bearer_token: Option<String>) -> Self {
        let path = beside(target, "part");
        let origin = json::read(&beside(&path, "origin"), "an origin").unwrap_or_default();
        Self { path, origin, is_verified, bearer_token }
    }

    /// Sends a GET that `complete` adds its headers to.
    fn get(
        &self,
        client: &Client,
        url: &str,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let token = self.bearer_token.as_deref();
        let response = send_following(url, token, |address| complete(client.get(address)), |_| true)?;
        let is_page = header(&response, CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
        if response.status().is_success() && is_page {
            return Err(Failure::Lasting("it sent a web page, not the file".to_owned()));
        }
        Ok(response)
    }

    pub(super) fn length(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |metadata| metadata.len())
    }

    /// Forgets what has been downloaded, or that it was, once the file has moved away.
    pub(super) fn clear(&mut self) {
        self.origin = Origin::default();
        let _ = (fs::remove_file(&self.path), fs::remove_file(beside(&self.path, "origin")));
    }

    /// Asks `url` for the rest. Returns how well the end is known.
    pub(super) fn extend(&mut self, client: &Client, url: &str, bar: &ProgressBar) -> Result<End, Failure> {
        let known = self.origin.validator.clone().filter(|_| self.origin.url == url);
        let offset = if known.is_some() || self.is_verified { self.length() } else { 0 };
        let response = self.get(client, url, |request| match (offset, &known) {
            (0, _) => request,
            (_, None) => request.header(RANGE, format!("bytes={offset}-")),
            (_, Some(validator)) => request.header(RANGE, format!("bytes={offset}-")).header(IF_RANGE, validator),
        })?;
        let is_framed = response.content_length().is_some() || header(&response, TRANSFER_ENCODING).is_some();
        let end = if is_framed { End::Framed } else { End::Unframed };
        let status = response.status();
        let (start, total) = content_range(&response);
        // A server that ignores If-Range sends part of a new version, and gives itself away by its validator.
        let is_same = known.is_none() || validator(&response).is_none_or(|now| Some(now) == known);
        match status {
            StatusCode::OK => self.receive(url, 0, response.content_length(), response, bar).map(|()| end),
            StatusCode::PARTIAL_CONTENT if let Some(start) = start.filter(|&start| start <= offset && is_same) => {
                self.receive(url, start, total, response, bar)?;
                match total {
                    Some(total) if self.length() < total => {
                        Err(Failure::Passing("it sent only a part".to_owned(), Some(Duration::ZERO)))
                    }
                    total => Ok(if total == Some(self.length()) { End::Confirmed } else { end }),
                }
            }
            StatusCode::RANGE_NOT_SATISFIABLE if total == Some(offset) && is_same => Ok(End::Confirmed),
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                self.clear();
                Err(Failure::Passing("what it has does not continue what was downloaded".to_owned(), None))
            }
            _ => Err(refusal(&response)),
        }
    }

    /// Asks `url` for its first byte, and keeps nothing. Some hosts answer HEAD and refuse GET.
    pub(super) fn probe(&self, client: &Client, url: &str, patience: Duration) -> Result<(), Failure> {
        let response = self.get(client, url, |request| request.header(RANGE, "bytes=0-0").timeout(patience))?;
        if response.status().is_success() { Ok(()) } else { Err(refusal(&response)) }
    }

    /// Whether `url` has bytes beyond those downloaded, if it answers a request for them. A length that is stated too
    /// low, or a drop where none is stated, looks like the end of the file.
    pub(super) fn has_more(&self, client: &Client, url: &str) -> Option<bool> {
        let range = format!("bytes={0}-{0}", self.length());
        let response = self.get(client, url, |request| request.header(RANGE, &range)).ok()?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => Some(content_range(&response).0 == Some(self.length())),
            StatusCode::RANGE_NOT_SATISFIABLE => Some(false),
            _ => None,
        }
    }

    fn receive(
        &mut self,
        url: &str,
        start: u64,
        total: Option<u64>,
        mut body: Response,
        bar: &ProgressBar,
    ) -> Result<(), Failure> {
        let unwritable = |cause: io::Error| {
            Error::input(
                &self.path,
                format!("cannot write: {cause}"),
                "make room, or set MCNOC_CACHE to another folder",
            )
        };
        let mut file = File::options().create(true).write(true).truncate(false).open(&self.path).map_err(unwritable)?;
        file.set_len(start).and_then(|()| file.seek(SeekFrom::End(0))).map_err(unwritable)?;
        self.origin = Origin { url: url.to_owned(), validator: validator(&body) };
        output::write_json(&beside(&self.path, "origin"), &self.origin)?;
        if let Some(total) = total {
            bar.set_length(total);
        }
        if self.origin.validator.is_some() || self.is_verified {
            note_progress();
        }
        bar.set_position(start);
        bar.reset_eta();
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = body.read(&mut buffer).map_err(|cause| broken(&cause))? {
            file.write_all(&buffer[..count]).map_err(unwritable)?;
            bar.inc(count as u64);
        }
        Ok(file.sync_all().map_err(unwritable)?)
    }
}
