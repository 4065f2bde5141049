//! A failure that no caller can be handed, such as that of a GPU's own thread. No result is given out after one.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::error;

use crate::{Error, Result};

/// The flag or setting to blame, the problem and the remedy.
static FAULT: OnceLock<[String; 3]> = OnceLock::new();
static IS_A_COMMAND: AtomicBool = AtomicBool::new(false);

/// Lets [`report_fault`] end the process, which a library may not do to its host.
pub fn allow_exit() {
    IS_A_COMMAND.store(true, Ordering::SeqCst);
}

/// Ends a command with this error. In a library, every later [`require_no_fault`] gives it.
pub fn report_fault(key: &str, problem: &str, remedy: &str) {
    FAULT.get_or_init(|| [key, problem, remedy].map(str::to_owned));
    if IS_A_COMMAND.load(Ordering::SeqCst)
        && let Err(fault) = require_no_fault()
    {
        error!("{fault}");
        std::process::exit(1);
    }
}

/// Fails if a fault has been reported, after which computed values may be wrong.
pub fn require_no_fault() -> Result<()> {
    FAULT.get().map_or(Ok(()), |[key, problem, remedy]| Err(Error::setting(key, problem, remedy)))
}
