//! The flags of `score`, `sweep` and `paper` that run the official SPICE.

use std::path::PathBuf;
use std::time::Duration;

use mcnoc_metrics::SpiceJar;

/// Where the official SPICE is, and how to run it.
#[derive(Debug, clap::Args)]
pub(crate) struct SpiceFlags {
    /// Run the official SPICE too: its spice-1.0.jar
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    pub(crate) spice_jar: Option<PathBuf>,
    /// The Java that runs it, of a version from 8 to 14
    #[arg(long, value_name = "PROGRAM", default_value = "java", help_heading = "Metrics")]
    java: PathBuf,
    /// Stop it after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, help_heading = "Metrics")]
    spice_timeout: u64,
}

impl SpiceFlags {
    pub(crate) fn program(&self) -> Option<SpiceJar> {
        let timeout = Duration::from_secs(self.spice_timeout);
        self.spice_jar.clone().map(|jar| SpiceJar { jar, java: self.java.clone(), timeout, cache: None })
    }
}
