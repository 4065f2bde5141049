//! Why a request failed, and whether another try could succeed.

use std::time::Duration;

use mcnoc_schemas::Error;

pub(super) enum Failure {
    /// Worth another try, after the server's own delay if it names one.
    Passing(String, Option<Duration>),
    /// This mirror will not serve the file.
    Lasting(String),
    /// The cache cannot be written, which no mirror can mend.
    Local(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Local(error)
    }
}

/// The innermost cause, since the outer ones only say that a request failed.
pub(super) fn broken(cause: &(dyn std::error::Error + 'static)) -> Failure {
    let innermost = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
    Failure::Passing(innermost.to_string(), None)
}
