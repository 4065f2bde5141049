//! Runs the official SPICE program, which is under the AGPL and no part of mcnoc.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcnoc_schemas::io::{json, output, sha256};
use mcnoc_schemas::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::corpus::Tokenised;

/// SPICE writes its results through the JavaScript engine, which Java 15 removed.
const JAVA_VERSIONS: RangeInclusive<u32> = 8..=14;
const JAVA_REMEDY: &str = "name Java 8 or 11 with --java";
const POLL: Duration = Duration::from_millis(20);
/// Lines of the program's own output that an error shows.
const LINES_SHOWN: usize = 5;
/// It may take 8 GB, so one runs at a time.
static TURN: Mutex<()> = Mutex::new(());

/// The official program, and how to run it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SpiceJar {
    /// `spice-1.0.jar`, with Stanford's CoreNLP 3.6.0 and its models in `lib/` beside it.
    pub jar: PathBuf,
    /// The `java` program.
    pub java: PathBuf,
    /// It is stopped after this long.
    pub timeout: Duration,
    /// A folder that keeps its scores, so that the same captions are scored only once.
    pub cache: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Scored {
    image_id: usize,
    scores: Categories,
}

#[derive(Deserialize)]
struct Categories {
    #[serde(rename = "All")]
    all: FScore,
}

#[derive(Deserialize)]
struct FScore {
    f: Option<f64>,
}

impl SpiceJar {
    /// Fails if the jar is not there, or if Java could not run it.
    pub fn check(&self) -> Result<()> {
        fs::metadata(&self.jar).map_err(|cause| Error::reading(&self.jar, &cause))?;
        self.check_java(&temporary_folder()?.path().join("log"))
    }

    /// Each image's score, from 0 to 1. Nothing is written beside the jar.
    pub(crate) fn f_scores(&self, images: &[Tokenised]) -> Result<Vec<f64>> {
        let entry = |(index, image): (usize, &Tokenised)| {
            let image = image.map(|tokens| tokens.join(" "));
            serde_json::json!({"image_id": index, "test": image.prediction, "refs": image.references})
        };
        let entries = Vec::from_iter(images.iter().enumerate().map(entry));
        let _turn = TURN.lock();
        let Some(cache) = &self.cache else { return self.score(&entries) };
        let program = sha256(fs::read(&self.jar).map_err(|cause| Error::reading(&self.jar, &cause))?);
        let kept = cache.join(sha256(serde_json::json!([program, entries]).to_string()));
        if !kept.exists() {
            output::write_json(&kept, &self.score(&entries)?)?;
        }
        json::read(&kept, "a list of scores")
    }

    fn score(&self, entries: &[serde_json::Value]) -> Result<Vec<f64>> {
        self.check()?;
        let folder = temporary_folder()?;
        let [captions, scores, log] = ["captions.json", "scores.json", "log"].map(|name| folder.path().join(name));
        output::write_json(&captions, &entries)?;
        let mut command = Command::new(&self.java);
        command.args(["-Xmx8G", "-jar"]).arg(&self.jar).arg(&captions).arg("-out").arg(&scores).arg("-silent");
        let (succeeded, said) = self.run(&mut command, &log)?;
        let remedy = "check that lib/ beside it has Stanford's CoreNLP 3.6.0 and its models";
        if !succeeded || !scores.exists() {
            let lines: Vec<&str> = said.lines().take(LINES_SHOWN).collect();
            return Err(Error::input(&self.jar, format!("SPICE failed: {}", lines.join("\n    ")), remedy));
        }
        let mut found = vec![None; entries.len()];
        for Scored { image_id, scores } in json::read::<Vec<Scored>>(&scores, "the output of SPICE 1.0")? {
            if let Some(score) = found.get_mut(image_id) {
                *score = Some(scores.all.f.unwrap_or(0.0));
            }
        }
        let complete = found.into_iter().collect::<Option<_>>();
        complete.ok_or_else(|| Error::input(&self.jar, "SPICE left some images unscored", remedy))
    }

    fn check_java(&self, log: &Path) -> Result<()> {
        let (_, said) = self.run(Command::new(&self.java).arg("-version"), log)?;
        let problem = match major_version(&said) {
            Some(version) if JAVA_VERSIONS.contains(&version) => return Ok(()),
            Some(version) => format!("this is Java {version}, and SPICE needs a version from 8 to 14"),
            None => "`-version` printed no Java version".to_owned(),
        };
        Err(Error::input(&self.java, problem, JAVA_REMEDY))
    }

    /// Whether `command` succeeded, and what it printed. A file takes that, since a full pipe would stall it.
    fn run(&self, command: &mut Command, log: &Path) -> Result<(bool, String)> {
        let failed = |cause: std::io::Error| Error::input(&self.java, format!("cannot run: {cause}"), JAVA_REMEDY);
        let file = File::create(log).map_err(|cause| Error::writing(log, cause))?;
        command.stdin(Stdio::null()).stdout(file.try_clone().map_err(failed)?).stderr(file);
        let mut child = command.spawn().map_err(failed)?;
        let start = Instant::now();
        loop {
            if let Some(status) = child.try_wait().map_err(failed)? {
                return Ok((
                    status.success(),
                    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned(),
                ));
            }
            if start.elapsed() > self.timeout {
                child.kill().and_then(|()| child.wait()).map_err(failed)?;
                let problem = format!("SPICE was stopped after {} s", self.timeout.as_secs());
                return Err(Error::input(&self.jar, problem, "raise --spice-timeout, or score fewer images"));
            }
            std::thread::sleep(POLL);
        }
    }
}

fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::writing(&std::env::temp_dir(), cause))
}

/// Java 8 calls itself "1.8.0", and Java 11 "11.0.2".
fn major_version(said: &str) -> Option<u32> {
    let version = said.split_once("version \"")?.1;
    version.strip_prefix("1.").unwrap_or(version).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
