//! Runs the real binaries through the real Makefile, in a scratch folder.
//!
//! `make test` builds the binaries first. A bare `cargo test` needs a `cargo build` before it.

pub mod server;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use mcnoc_schemas::Layout;
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{self, Table};
use tempfile::TempDir;

/// Settings that make the demo take seconds, for tests that do not judge its captions.
pub const TINY: &str = "demo.train_images=150 demo.val_images=30 demo.test_images=30 shards.images_per_shard=64 \
    corpus.sentences_per_part=200 train.steps=4 model.masked_classes=3 model.max_words=10 decode.beam=2";

/// What a command printed, and whether it succeeded.
#[derive(Debug)]
pub struct Ran {
    /// Whether its exit code was 0.
    pub success: bool,
    /// Its results.
    pub stdout: String,
    /// Its progress and errors.
    pub stderr: String,
}

impl Ran {
    /// Runs `command` to its end. No command may panic.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}. Run `make test`"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let ran = Self { success: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) };
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran
    }

    /// Asserts success.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.success, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts failure, with a remedy and each of `expected` in the message.
    #[track_caller]
    pub fn fails_with(&self, expected: &[&str]) {
        assert!(!self.success, "it succeeded: {}", self.stderr);
        for text in expected.iter().chain(&["remedy: "]) {
            assert!(self.stderr.contains(text), "no `{text}` in: {}", self.stderr);
        }
    }
}

/// A command that is still running, whose standard error is read a line at a time.
pub struct Running(Child, BufReader<std::process::ChildStderr>);

impl Running {
    /// Starts `command` in a process group of its own.
    pub fn start(command: &mut Command) -> Self {
        let command = std::os::unix::process::CommandExt::process_group(command, 0);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().expect("a built binary");
        let stderr = BufReader::new(child.stderr.take().expect("a pipe"));
        Self(child, stderr)
    }

    /// Reads up to the next line that has `text`.
    #[track_caller]
    pub fn until(&mut self, text: &str) {
        assert!(
            self.1.by_ref().lines().map_while(Result::ok).any(|line| line.contains(text)),
            "it never said `{text}`"
        );
    }

    /// Sends a signal, such as `TERM`, to it and all its children.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} -- -{} 2>/dev/null", self.0.id());
        Command::new("bash").args(["-c", &kill]).status().expect("bash");
    }

    /// Its exit code, and the rest of what it said.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let said = std::io::read_to_string(self.1).expect("text");
        assert!(!said.contains("panicked"), "{said}");
        (self.0.wait().expect("a child").code(), said)
    }
}

/// A folder to run in. Its `OUT` has a space in its name.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }
}

impl Scratch {
    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A path under `OUT`.
    pub fn out(&self, name: &str) -> PathBuf {
        self.path("my out").join(name)
    }

    /// Writes a file in the folder.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        mcnoc_schemas::io::output::write(&self.path(name), bytes).expect("a writable folder");
    }

    /// `make` or one of the binaries, set to run in the folder.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(if program == "make" { program.into() } else { binaries().join(program) });
        command.current_dir(self.0.path()).env("MCNOC_CACHE", self.path("cache"));
        // No test may download the real extractor.
        command.env("HF_HOME", self.path("hub")).env("HF_ENDPOINT", "not-an-address");
        for name in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_TOKEN", "HF_TOKEN_PATH"] {
            command.env_remove(name);
        }
        for name in [
            "MAKEFLAGS",
            "MAKELEVEL",
            "MCNOC_CONTACT",
            "MCNOC_METEOR_DATA",
            "MCNOC_STORE",
            "http_proxy",
            "all_proxy",
            "no_proxy",
        ] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command
    }

    /// One of the binaries, set to take real models from the user's Hugging Face cache or the hub.
    pub fn command_with_hub(&self, program: &str) -> Command {
        let mut command = Command::new(binaries().join(program));
        command.current_dir(self.0.path()).env("MCNOC_CACHE", self.path("cache"));
        command
    }

    /// Runs one of the binaries.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Ran {
        Ran::of(self.command(program).args(arguments))
    }

    /// `make` with `arguments`, which skips only the call to cargo.
    pub fn make_command(&self, arguments: &[&str]) -> Command {
        let mut make = self.command("make");
        make.arg("-f").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../Makefile"));
        make.args(["CARGO=true", "OUT=my out", "DEVICE=cpu", &format!("BIN={}", binaries().display())]).args(arguments);
        make
    }

    /// Runs `make target` on the [`TINY`] demo with more overrides, and on any copied sources.
    pub fn make(&self, target: &str, overrides: &str) -> Ran {
        let mut make = self.make_command(&[target, "PROFILE=demo", &format!("SET={TINY} {overrides}")]);
        Ran::of(make.args(self.path("sources").exists().then_some("SOURCES=sources/sources.toml")))
    }

    /// `mcnoc` with `words`, on the same run as [`make`](Self::make).
    pub fn mcnoc(&self, words: &[&str], overrides: &str) -> Command {
        let mut command = self.command("mcnoc");
        command.args(words).args(["--profile", "demo", "--out", "my out", "--set", TINY, "--set", overrides]);
        command
    }

    /// The text of a file under `OUT`.
    pub fn text(&self, name: &str) -> String {
        input::read_text(&self.out(name)).expect("a text file")
    }

    /// Generates the demo's sources into `sources/`, where a test can edit them.
    pub fn with_sources() -> Self {
        let scratch = Self::default();
        scratch.make("fetch", "").ok();
        std::fs::rename(scratch.out(Layout::DEMO_SOURCES), scratch.path("sources")).expect("generated sources");
        std::fs::remove_dir_all(scratch.out("")).expect("a removable folder");
        scratch
    }

    /// Names `file`, in `sources/`, for `role`.
    pub fn set_source(&self, role: &str, file: &str) {
        let text = input::read_text(&self.path("sources/sources.toml")).expect("copied sources");
        let others = text.lines().filter(|line| !line.starts_with(&format!("{role} ")));
        let text: String = others.map(|line| format!("{line}\n")).collect();
        self.write("sources/sources.toml", text + &format!("{role} = \"{file}\"\n"));
    }

    /// The rows of a table, or of a folder of tables, under `OUT`.
    pub fn rows<T: Table>(&self, name: &str) -> Vec<T> {
        let tables = Layout::tables(&self.out(name)).expect("tables");
        tables.iter().flat_map(|path| table::read(path).expect("a readable table")).collect()
    }

    /// A JSON file under `OUT`.
    pub fn json(&self, name: &str) -> serde_json::Value {
        mcnoc_schemas::io::json::read(&self.out(name), "JSON").expect("a JSON file")
    }

    /// The bytes of every visible file under `OUT`, but for the logs and the record, which a failed run writes too.
    pub fn outputs(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entry = |path: PathBuf| {
            let bytes = std::fs::read(&path).expect("a readable file");
            (path.strip_prefix(self.out("")).expect("a path under OUT").to_owned(), bytes)
        };
        let files = input::files(&self.out("")).unwrap_or_default().into_iter();
        files
            .filter(|path| ["logs", "record"].iter().all(|folder| !path.starts_with(self.out(folder))))
            .map(entry)
            .collect()
    }
}

/// The folder above that of the test's own executable.
fn binaries() -> PathBuf {
    let executable = std::env::current_exe().expect("the test's own path");
    executable.ancestors().nth(2).expect("a target folder").to_owned()
}
