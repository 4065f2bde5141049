//! Lets training finish its step and save its state when Ctrl-C or SIGTERM comes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Whether a signal ends the process at once, and the last one that did not.
static STATE: LazyLock<(Arc<AtomicBool>, Arc<AtomicUsize>)> = LazyLock::new(|| {
    let is_fatal = Arc::new(AtomicBool::new(true));
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        // Where no handler can be set, the signal just keeps its usual effect.
        _ = flag::register_conditional_default(signal, is_fatal.clone())
            .and_then(|_| flag::register_usize(signal, caught.clone(), signal as usize));
    }
    (is_fatal, caught)
});

/// While one lives, signals are noted and not obeyed. make and Slurm both send some twice.
pub(super) struct Deferred;

impl Deferred {
    pub(super) fn new() -> Self {
        STATE.0.store(false, SeqCst);
        Self
    }

    /// The number of the signal that came, if one did.
    pub(super) fn signal(&self) -> Option<u8> {
        Some(STATE.1.load(SeqCst) as u8).filter(|&signal| signal > 0)
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        STATE.0.store(true, SeqCst);
    }
}
