//! Progress on standard error: a bar on a terminal, and a line at each tenth in a log.

use std::io::IsTerminal;

use crate::progress_bar;
use indicatif::{HumanDuration, ProgressBar};
use tracing::info;

const LINES_IN_A_LOG: u64 = 10;

/// How far some long work has come.
pub struct Progress {
    bar: ProgressBar,
    total: u64,
}

impl Progress {
    /// For work of `total` units, whose lines start with `name`.
    pub fn new(name: &'static str, total: usize) -> Self {
        let bar = progress_bar(total as u64, "{prefix}: {bar:20} {pos}/{len} {msg}, {eta} left").with_prefix(name);
        Self { bar, total: total.max(1) as u64 }
    }

    /// Counts `amount` more units as done, and shows `message` beside the count.
    pub fn advance(&self, amount: usize, message: String) {
        let tenth = || self.bar.position() * LINES_IN_A_LOG / self.total;
        let before = tenth();
        self.bar.set_message(message);
        self.bar.inc(amount as u64);
        if tenth() > before && !std::io::stderr().is_terminal() {
            let bar = &self.bar;
            let left = HumanDuration(self.bar.eta());
            info!("{}: {}/{} {}, {left} left", bar.prefix(), bar.position(), self.total, bar.message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
