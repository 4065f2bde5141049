//! Errors that name the file, the place and the remedy.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything that reads, writes or configures.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file or a setting could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file's content is not what the reader needs.
    #[error("{}{}: {problem}\n  remedy: {remedy}", path.display(), place.as_ref().map_or(String::new(), |p| format!(", {p}")))]
    Input {
        /// The file or folder.
        path: PathBuf,
        /// A line, a row or a key inside it.
        place: Option<String>,
        /// What is wrong.
        problem: String,
        /// What the user can do.
        remedy: String,
    },
    /// A setting, a flag or an argument is unknown or out of range.
    #[error("{}`{key}`: {problem}\n  remedy: {remedy}", if key.contains('.') { "setting " } else { "" })]
    Setting {
        /// The dotted name, as written in `SET`, or the flag or argument.
        key: String,
        /// What is wrong.
        problem: String,
        /// What the user can do.
        remedy: String,
    },
    /// Ctrl-C or SIGTERM came, and the work has been saved.
    #[error("stopped by a signal, after saving the state\n  remedy: run the same command to go on")]
    Interrupted {
        /// Its number.
        signal: u8,
    },
    /// A stage has work to do, and was only asked whether it has.
    #[error("{stage} would run: {reason}")]
    WouldRun {
        /// Its name.
        stage: String,
        /// What has changed.
        reason: String,
    },
    /// Whoever read standard output has stopped.
    #[error("standard output was closed")]
    PipeClosed,
}

impl Error {
    /// A problem with the content of `path`.
    pub fn input(path: &Path, problem: impl Display, remedy: impl Display) -> Self {
        Self::Input { path: path.to_owned(), place: None, problem: problem.to_string(), remedy: remedy.to_string() }
    }

    /// A problem with the setting `key`.
    pub fn setting(key: &str, problem: impl Display, remedy: impl Display) -> Self {
        Self::Setting { key: key.to_owned(), problem: problem.to_string(), remedy: remedy.to_string() }
    }

    /// A failure to open or read `path`.
    pub fn reading(path: &Path, cause: &io::Error) -> Self {
        let remedy = match cause.kind() {
            io::ErrorKind::NotFound => "check the path, or run the stage that writes this file",
            io::ErrorKind::PermissionDenied => "make the file readable",
            io::ErrorKind::IsADirectory => "name a file inside this folder",
            io::ErrorKind::Unsupported => "save what it gives as a file, and name that",
            io::ErrorKind::FileTooLarge => "check that this is the right file, or split it",
            _ => "the file is damaged, cut short or not UTF-8 text: get a fresh copy",
        };
        Self::input(path, format!("cannot read: {cause}"), remedy)
    }

    /// A failure to create or write `path`.
    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::input(
            path,
            format!("cannot write: {cause}"),
            "check that the folder is writable and the disk has room, or choose another OUT",
        )
    }

    /// A failure to write to standard output.
    pub fn printing(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::writing(Path::new("standard output"), cause),
        }
    }

    /// Adds the place inside the file, such as `line 3`.
    #[must_use]
    pub fn at(mut self, position: impl Display) -> Self {
        if let Self::Input { place, .. } = &mut self {
            *place = Some(position.to_string());
        }
        self
    }
}

/// The one of `known` that `name` may be a slip of the pen for.
pub(crate) fn mistyped<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(name, known).filter(|near| strsim::damerau_levenshtein(name, near) <= 1 + name.len() / 8)
}

/// "Did you mean" for a mistyped name.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A key given without its section is as good as an exact match.
    let distance = |candidate: &str| {
        let leaf = candidate.rsplit('.').next().unwrap_or(candidate);
        strsim::damerau_levenshtein(name, candidate).min(1 + strsim::damerau_levenshtein(name, leaf))
    };
    known.into_iter().min_by_key(|candidate| distance(candidate))
}

/// The first few of `items`, for a message.
pub fn first_few(items: &[impl ToString]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
