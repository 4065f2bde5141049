//! Runs the official SPICE program, which is under the AGPL and no part of mcnoc.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;

use crate::corpus::Tokenised;

/// SPICE writes its results through the JavaScript engine, which Java 15 removed.
const JAVA_VERSIONS: RangeInclusive<u32> = 8..=14;
const JAVA_REMEDY: &str = "name Java 8 or 11 with --java";
const POLL: Duration = Duration::from_millis(20);
/// Lines of the program's own output that an error shows.
const LINES_SHOWN: usize = 5;

/// The official program, and how to run it.
#[derive(Clone, Debug)]
pub struct SpiceJar {
    /// `spice-1.0.jar`, with Stanford's CoreNLP 3.6.0 and its models in `lib/` beside it.
    pub jar: PathBuf,
    /// The `java` program.
    pub java: PathBuf,
    /// It is stopped after this long.
    pub timeout: Duration,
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
    /// Each image's score, from 0 to 1. Nothing is written beside the jar.
    pub(crate) fn f_scores(&self, images: &[Tokenised]) -> Result<Vec<f64>> {
        fs::metadata(&self.jar).map_err(|cause| Error::reading(&self.jar, &cause))?;
        let folder = tempfile::tempdir().map_err(|cause| Error::writing(&std::env::temp_dir(), cause))?;
        let [captions, scores, log] = ["captions.json", "scores.json", "log"].map(|name| folder.path().join(name));
        self.check_java(&log)?;
        let entry = |(index, image): (usize, &Tokenised)| {
            let image = image.map(|tokens| tokens.join(" "));
            serde_json::json!({"image_id": index, "test": image.prediction, "refs": image.references})
        };
        output::write_json(&captions, &Vec::from_iter(images.iter().enumerate().map(entry)))?;
        let mut command = Command::new(&self.java);
        command.args(["-Xmx8G", "-jar"]).arg(&self.jar).arg(&captions).arg("-out").arg(&scores).arg("-silent");
        let (succeeded, said) = self.run(&mut command, &log)?;
        let remedy = "check that lib/ beside it has Stanford's CoreNLP 3.6.0 and its models";
        if !succeeded || !scores.exists() {
            let lines: Vec<&str> = said.lines().take(LINES_SHOWN).collect();
            return Err(Error::input(&self.jar, format!("SPICE failed: {}", lines.join("\n    ")), remedy));
        }
        let mut found = vec![None; images.len()];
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

/// Java 8 calls itself "1.8.0", and Java 11 "11.0.2".
fn major_version(said: &str) -> Option<u32> {
    let version = said.split_once("version \"")?.1;
    version.strip_prefix("1.").unwrap_or(version).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
