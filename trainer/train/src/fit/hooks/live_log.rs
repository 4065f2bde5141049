//! Writes each step as it comes, as JSON Lines and as TensorBoard's events.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use mcnoc_runner::note_written;
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{Error, Layout, Result};

use super::interface::{Hook, Pause, StepEnd};
use crate::fit::state::LoggedStep;
use crate::fit::tensorboard;

const LINES: &str = "steps.jsonl";
/// TensorBoard reads the files whose names start so, in order of name.
const EVENTS: &str = "events.out.tfevents.";

/// In the name of such a file, this says that mcnoc wrote it.
const WRITER: &str = ".mcnoc.";

pub(in crate::fit) struct LiveLog {
    folder: PathBuf,
    lines: File,
    events: File,
    /// When the last steps were written, in seconds since 1970.
    written_at: f64,
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

impl LiveLog {
    /// `earlier` are the steps of a saved state that training goes on from. With none, the folder's old logs go.
    pub(in crate::fit) fn open(out: &Layout, stage: &str, earlier: &[LoggedStep]) -> Result<Self> {
        let folder = &out.path(Layout::LOGS).join(stage);
        let written_at = now();
        let events_path = folder.join(format!("{EVENTS}{written_at:.0}{WRITER}{}", std::process::id()));
        note_written(out.root(), [folder.join(LINES), events_path.clone()])?;
        output::write_json_lines(&folder.join(LINES), earlier)?;
        let is_old = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            earlier.is_empty() && path.parent() == Some(folder) && name.starts_with(EVENTS) && name.contains(WRITER)
        };
        let old = Vec::from_iter(input::files(folder)?.into_iter().filter(is_old));
        let open = || -> io::Result<Self> {
            old.iter().try_for_each(fs::remove_file)?;
            let mut events = File::create(&events_path)?;
            events.write_all(&tensorboard::start(written_at, earlier.last().map_or(0, |last| last.step + 1)))?;
            let lines = File::options().append(true).open(folder.join(LINES))?;
            Ok(Self { folder: folder.to_owned(), lines, events, written_at })
        };
        open().map_err(|cause| Error::writing(folder, cause))
    }

    fn append(&mut self, steps: &[LoggedStep]) -> io::Result<()> {
        let before = std::mem::replace(&mut self.written_at, now());
        let mut lines = Vec::new();
        let mut events = Vec::new();
        for (taken, step) in (1..).zip(steps) {
            serde_json::to_writer(&mut lines, step)?;
            lines.push(b'\n');
            // Losses are read from the device many at a time, so their times are spread over the wait.
            let time = before + (self.written_at - before) * f64::from(taken) / steps.len() as f64;
            events.extend(tensorboard::scalars(time, step.step, step.scalars()));
        }
        self.lines.write_all(&lines).and_then(|()| self.events.write_all(&events))
    }
}

impl Hook for LiveLog {
    fn is_due(&self, _: StepEnd) -> bool {
        false
    }

    fn joins_every_pause(&self) -> bool {
        true
    }

    fn act(&mut self, pause: &mut Pause) -> Result<()> {
        self.append(pause.new_steps()).map_err(|cause| Error::writing(&self.folder, cause))
    }
}
