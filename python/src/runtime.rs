//! How Rust's work runs inside Python: without the GIL, on threads that outlive a fork, and heard through `logging`.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

pyo3::create_exception!(mcnoc, McnocError, pyo3::exceptions::PyException, "Bad input, with its place and its remedy.");

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// With the id of the process that started its threads. A forked child, such as a data loader, has none of them.
static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);

fn pool() -> Result<&'static ThreadPool, Failure> {
    let mut current = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    match *current {
        Some((owner, pool)) if owner == std::process::id() => Ok(pool),
        _ => Ok(current.insert((std::process::id(), Box::leak(Box::new(ThreadPoolBuilder::new().build()?)))).1),
    }
}

/// Does `work` while other Python threads run.
pub(crate) fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Failure> + Send) -> PyResult<T> {
    let done = pool().and_then(|pool| py.detach(|| pool.install(work)));
    done.map_err(|error| McnocError::new_err(error.to_string()))
}

/// As [`detached`], for long work, during which Ctrl-C is heard. Work that is interrupted goes on in the background,
/// unless the caller tells it to stop.
pub(crate) fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let failed = |error: Failure| McnocError::new_err(error.to_string());
    let pool = pool().map_err(failed)?;
    let (sender, mut receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(pool.install(work)));
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(Duration::from_millis(100))) {
            Ok(done) => return done.map_err(failed),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(failed("the work stopped without a result".into())),
        }
    }
}

/// Sends mcnoc's progress and warnings to the logger `mcnoc`.
pub(crate) fn forward_events() {
    _ = tracing_subscriber::registry()
        .with(Targets::new().with_target("mcnoc", Level::INFO))
        .with(ToLogging)
        .try_init();
}

struct ToLogging;

impl<S: Subscriber> Layer<S> for ToLogging {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| message += &format!("{value:?}"));
        let method = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        // A handler that fails must not fail the work.
        _ = Python::try_attach(|py| {
            let logger = py.import("logging")?.call_method1("getLogger", ("mcnoc",))?;
            logger.call_method1(method, ("%s", message)).map(drop)
        });
    }
}
