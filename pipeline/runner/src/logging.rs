//! Messages and progress bars on standard error. Libraries only emit `tracing` events, and a binary shows them.

use std::io;

use indicatif::{ProgressBar, ProgressStyle};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Shows mcnoc's events of `level` and above, unless the process has a subscriber already.
pub(crate) fn show(level: Level) {
    // An internal error would be reported with `eprintln!`, which panics on a closed pipe.
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false).event_format(Plain);
    _ = tracing_subscriber::registry().with(Targets::new().with_target("mcnoc", level)).with(lines).try_init();
}

/// The flag that makes another of mcnoc's binaries say as much as this one does.
pub fn verbosity_flag() -> Option<&'static str> {
    if tracing::enabled!(Level::DEBUG) {
        Some("--verbose")
    } else if tracing::enabled!(Level::INFO) {
        None
    } else {
        Some("--quiet")
    }
}

/// A bar in indicatif's `template`. It is drawn only on a terminal, and only where progress is shown.
pub fn progress_bar(length: u64, template: &'static str) -> ProgressBar {
    let bar = if tracing::enabled!(Level::INFO) { ProgressBar::new(length) } else { ProgressBar::hidden() };
    bar.set_length(length);
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// The message alone, after `error:` or `warning:`.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Plain {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> std::fmt::Result {
        let mut line = match *event.metadata().level() {
            Level::ERROR => "error: ".to_owned(),
            Level::WARN => "warning: ".to_owned(),
            _ => String::new(),
        };
        event.record(&mut |_: &Field, message: &dyn std::fmt::Debug| line += &format!("{message:?}"));
        writeln!(writer, "{line}")
    }
}
