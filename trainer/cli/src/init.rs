//! `mcnoc init`: a folder in which `make` runs the pipeline with the installed binaries.

use std::path::Path;

use anyhow::Result;
use mcnoc_experiments::SHIPPED_SWEEPS;
use mcnoc_schemas::Config;
use mcnoc_schemas::io::output;
use tracing::warn;

const MAKEFILE: &str = include_str!("../../../pipeline.mk");

/// Writes the Makefile, the profiles and the sweeps into `folder`. A file that is there already stays as it is.
pub fn run(folder: &Path) -> Result<()> {
    let binaries = std::env::current_exe()?.parent().map(|folder| folder.display().to_string()).unwrap_or_default();
    let binaries = binaries.replace('$', "$$").replace('#', "\\#").replace(char::is_control, " ");
    let makefile = format!("# Where the binaries are looked for before PATH.\nBIN ?= {binaries}\n\n{MAKEFILE}");
    let profiles = Config::PROFILES.iter().map(|(name, text)| (format!("profiles/{name}.toml"), *text));
    let sweeps = SHIPPED_SWEEPS.iter().map(|(name, text)| (format!("sweeps/{name}.toml"), *text));
    for (name, text) in [("Makefile".to_owned(), &*makefile)].into_iter().chain(profiles).chain(sweeps) {
        let path = folder.join(name);
        if !path.exists() {
            output::write(&path, text)?;
        } else if std::fs::read(&path).is_ok_and(|stored| stored != text.as_bytes()) {
            warn!("init: kept your own {}", path.display());
        }
    }
    Ok(output::print(format!("In {}, `make` runs the demo and `make help` lists the rest.", folder.display()))?)
}
