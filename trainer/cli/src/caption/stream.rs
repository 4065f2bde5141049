//! `mcnoc caption -`: the models stay loaded, and each path on standard input gets one line on standard output.

use std::io;
use std::path::Path;

use anyhow::{Result, bail};
use mcnoc_captioner::Photo;
use mcnoc_schemas::Error;
use mcnoc_schemas::io::{input, output};
use tracing::info;

use super::{Request, Session};

pub(super) fn check(request: &Request) -> mcnoc_schemas::Result<()> {
    if request.photos.len() > 1 {
        return Err(Error::setting("-", "other photos are named too", "send them on standard input"));
    }
    if request.output.is_some() || request.beside {
        return Err(Error::setting("-", "its answers go to standard output", "name the photos or their folder"));
    }
    if request.explain && !request.json {
        return Err(Error::setting("--explain", "with `-`, each answer is one line", "add --json"));
    }
    Ok(())
}

/// A blank line gets no answer. It fails at the end of its input if any photo did.
pub(super) fn serve(mut session: Session) -> Result<()> {
    info!("ready: send the path of a photo on each line");
    let mut asked = 0;
    let mut failed = 0;
    for line in input::raw_lines(Path::new("standard input"), io::stdin().lock()) {
        let (_, line) = line?;
        let line = String::from_utf8_lossy(&line);
        let Some(path) = path_in(&line) else { continue };
        let captioned = Photo::open(path).map_err(Into::into).and_then(|photo| session.caption(&[path], &[photo]));
        asked += 1;
        failed += usize::from(captioned.is_err());
        output::print(match captioned {
            Ok(explanations) => session.answer(&explanations[0])?,
            Err(error) => failure(path, &error, session.request.json),
        })?;
    }
    if failed > 0 {
        bail!("{failed} of {asked} photos could not be captioned");
    }
    Ok(())
}

/// A path that is pasted or dragged in may have spaces and quotes around it.
fn path_in(line: &str) -> Option<&Path> {
    let bare = line.trim_matches(|mark: char| mark.is_whitespace() || "\"'\u{feff}".contains(mark));
    (!bare.is_empty()).then(|| Path::new(if Path::new(line).exists() { line } else { bare }))
}

fn failure(path: &Path, error: &anyhow::Error, as_json: bool) -> String {
    let file = path.display().to_string();
    let message = Vec::from_iter(error.to_string().lines().map(str::trim)).join("; ");
    let message = message.strip_prefix(&format!("{file}: ")).unwrap_or(&message);
    if as_json {
        serde_json::json!({ "file": file, "error": message }).to_string()
    } else {
        format!("{file}: error: {message}")
    }
}
