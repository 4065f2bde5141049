//! Keeps tuned and compiled kernels between runs.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use mcnoc_schemas::{cache_folder, seeded_rank};

/// cubecl knows a compiled kernel by its name alone, so the folder must change when one of these does.
const SOURCES: [&str; 8] = [
    include_str!("attention.rs"),
    include_str!("dropout.rs"),
    include_str!("launch.rs"),
    include_str!("lstm_cell.rs"),
    include_str!("matmul.rs"),
    include_str!("optimiser.rs"),
    include_str!("sparse_attention.rs"),
    include_str!("tokens.rs"),
];

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// `name` in the cache's `kernels`, or among the temporary files if the cache cannot be written.
pub(super) fn folder(name: &str) -> PathBuf {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-").to_lowercase();
    let cached = cache_folder().ok().map(|cache| cache.join("kernels").join(&name));
    cached
        .filter(|cached| std::fs::create_dir_all(cached).is_ok() && tempfile::tempfile_in(cached).is_ok())
        .unwrap_or_else(|| std::env::temp_dir().join(format!("mcnoc-kernels-{name}")))
}

/// Has cubecl keep its kernels in the folder of this GPU model and compiler, and returns that. Its own key does not name
/// the model, and another model's winner may be unable to start. The first GPU that a process opens decides.
pub(super) fn configure(model: &str, compiler: &str) -> PathBuf {
    let set = || {
        let folder = folder(&format!("{model} {}", &seeded_rank(0, &(SOURCES.concat() + compiler))[..8]));
        let mut config = CubeClRuntimeConfig::default().override_from_env();
        config.autotune.cache = CacheConfig::File(folder.clone());
        config.compilation.cache = Some(CacheConfig::File(folder.clone()));
        // So that a caller's threads take turns, and no tensor waits on another stream.
        config.streaming.max_streams = 1;
        // A program that has set cubecl up by itself keeps its own settings.
        CubeClRuntimeConfig::storage().lock().get_or_insert_with(|| Arc::new(config));
        folder
    };
    FOLDER.get_or_init(set).clone()
}
