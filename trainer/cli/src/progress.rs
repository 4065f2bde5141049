//! Progress on standard error: a bar on a terminal, and a line at each tenth in a log.

use std::io::IsTerminal;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use mcnoc_schemas::say;

const LINES_IN_A_LOG: u64 = 10;

pub(crate) struct Progress {
    bar: ProgressBar,
    total: u64,
}

impl Progress {
    pub(crate) fn new(name: &'static str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix}: {bar:20} {pos}/{len} {msg}, {eta} left");
        let bar = ProgressBar::new(total as u64).with_prefix(name).with_style(style.expect("the template is constant"));
        Self { bar, total: total.max(1) as u64 }
    }

    pub(crate) fn done(&self) -> u64 {
        self.bar.position()
    }

    pub(crate) fn advance(&self, amount: usize, message: String) {
        let tenth = || self.bar.position() * LINES_IN_A_LOG / self.total;
        let before = tenth();
        self.bar.set_message(message);
        self.bar.inc(amount as u64);
        if tenth() > before && !std::io::stderr().is_terminal() {
            let bar = &self.bar;
            let left = HumanDuration(self.bar.eta());
            say!("{}: {}/{} {}, {left} left", bar.prefix(), bar.position(), self.total, bar.message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
