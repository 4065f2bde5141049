//! What the systems of a comparison are called.

use std::collections::BTreeSet;
use std::path::PathBuf;

use mcnoc_schemas::{Error, Result};

/// The names that were `given`, or else the first of these that tells the `files` apart: their stems, the parts of their
/// paths that they do not all share, and their whole paths.
pub(super) fn of_systems(files: &[PathBuf], given: &[String]) -> Result<Vec<String>> {
    let are_distinct =
        |names: &Vec<String>| BTreeSet::from_iter(names).len() == files.len() && names.len() == files.len();
    if !given.is_empty() {
        let problem = format!("it needs {} different names", files.len());
        let refuse = || Error::setting("--names", problem, "give one for each file of --predictions");
        return Some(given.to_vec()).filter(are_distinct).ok_or_else(refuse);
    }
    let stem = |file: &PathBuf| file.file_stem().unwrap_or(file.as_os_str()).to_string_lossy().into_owned();
    let unshared = |file: &PathBuf| {
        let parts = file.iter().filter(|&part| !files.iter().all(|other| other.iter().any(|theirs| theirs == part)));
        PathBuf::from_iter(parts).display().to_string()
    };
    let whole = |file: &PathBuf| file.display().to_string();
    let ways: [&dyn Fn(&PathBuf) -> String; 3] = [&stem, &unshared, &whole];
    let mut namings = ways.into_iter().map(|name| Vec::from_iter(files.iter().map(name)));
    namings
        .find(|names| are_distinct(names) && !names.contains(&String::new()))
        .ok_or_else(|| Error::setting("--predictions", "it names one file twice", "name each system once"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn systems_are_named_by_what_tells_them_apart() {
        let names = |files: [&str; 2]| of_systems(&files.map(PathBuf::from), &[]);
        assert_eq!(names(["a/ours.json", "b/theirs.csv"]).unwrap(), ["ours", "theirs"]);
        assert_eq!(names(["out/mini/run/p.json", "out/half/run/p.json"]).unwrap(), ["mini", "half"]);
        assert_eq!(names(["p.json", "old/p.json"]).unwrap(), ["p.json", "old/p.json"]);
        assert!(names(["p.json", "p.json"]).unwrap_err().to_string().contains("one file twice"));
    }
}
