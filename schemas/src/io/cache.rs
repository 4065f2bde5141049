//! Where downloads are kept.

use std::env;
use std::path::PathBuf;

use crate::{Error, Result};

/// `$MCNOC_CACHE`, or else `mcnoc` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = || Some(variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("mcnoc"));
    let folder = variable("MCNOC_CACHE").or_else(usual).and_then(|folder| std::path::absolute(folder).ok());
    folder.ok_or_else(|| Error::setting("MCNOC_CACHE", "there is no home folder", "set it to a folder for downloads"))
}
