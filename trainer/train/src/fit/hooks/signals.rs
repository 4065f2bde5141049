//! Lets training finish its step and save its state when Ctrl-C or SIGTERM comes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use mcnoc_schemas::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::interface::{Hook, Pause, StepEnd};
use super::saving::Saving;

#[derive(Default)]
struct Flags {
    /// Whether a signal ends the process at once.
    is_fatal: Arc<AtomicBool>,
    /// The last one that did not, or 0.
    caught: Arc<AtomicUsize>,
}

static FLAGS: LazyLock<Flags> = LazyLock::new(|| {
    let flags = Flags::default();
    for signal in [SIGINT, SIGTERM] {
        // Where no handler can be set, the signal just keeps its usual effect.
        _ = flag::register_conditional_default(signal, flags.is_fatal.clone())
            .and_then(|_| flag::register_usize(signal, flags.caught.clone(), signal as usize));
    }
    flags
});

/// While one lives, signals are noted and not obeyed. make and Slurm both send some twice.
pub(in crate::fit) struct Signals<'a>(Saving<'a>);

impl<'a> Signals<'a> {
    pub(in crate::fit) fn defer(saving: Saving<'a>) -> Self {
        FLAGS.is_fatal.store(false, SeqCst);
        Self(saving)
    }
}

impl Drop for Signals<'_> {
    fn drop(&mut self) {
        FLAGS.is_fatal.store(true, SeqCst);
    }
}

impl Hook for Signals<'_> {
    fn is_due(&self, _: StepEnd) -> bool {
        FLAGS.caught.load(SeqCst) > 0
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        self.0.act(pause)?;
        self.0.saver.wait()?;
        Err(Error::Interrupted { signal: FLAGS.caught.load(SeqCst) as u8 })
    }
}
