//! The layout of `data/sources.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::input;
use mcnoc_schemas::io::parse_toml;
use mcnoc_schemas::{Error, Result, nearest};
use serde::Deserialize;
use url::Url;

const BUILT_IN: &str = include_str!("../../../../data/sources.toml");
/// Our own list of the `mini` images, which needs no download.
const MINI_IDS: &str = include_str!("../../../../data/splits/mini.json");

/// A file that can be downloaded.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `file` and `urls`")]
pub(super) struct Entry {
    pub(super) file: String,
    pub(super) urls: Vec<String>,
    #[serde(default)]
    pub(super) licence: String,
    pub(super) bytes: Option<u64>,
    pub(super) about_bytes: Option<u64>,
    pub(super) images: Option<[usize; 3]>,
    pub(super) md5: Option<String>,
    pub(super) sha256: Option<String>,
    #[serde(default)]
    pub(super) needs_contact: bool,
    #[serde(skip)]
    pub(super) built_in: Option<&'static str>,
}

pub(super) struct Catalogue(BTreeMap<String, Entry>);

impl Catalogue {
    pub(super) fn read(settings: &FetchSettings) -> Result<Self> {
        match Path::new(&settings.catalogue) {
            _ if settings.catalogue.is_empty() => Self::parse(Path::new("sources.toml"), BUILT_IN),
            path => Self::parse(path, &input::read_text(path)?),
        }
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut entries: BTreeMap<String, Entry> = parse_toml(path, text)?;
        for (name, entry) in &entries {
            entry
                .check(name)
                .map_err(|(problem, remedy)| Error::input(path, problem, remedy).at(format!("`{name}`")))?;
        }
        let file = "split_mini.json".to_owned();
        let licence = "MIT OR Apache-2.0".to_owned();
        entries.entry("mini-ids".to_owned()).or_insert(Entry {
            file,
            licence,
            images: Some([3339, 350, 700]),
            built_in: Some(MINI_IDS),
            ..Entry::default()
        });
        Ok(Self(entries))
    }

    /// The entry that the setting `key` names.
    pub(super) fn entry(&self, name: &str, key: &str) -> Result<&Entry> {
        self.0.get(name).ok_or_else(|| {
            let near = nearest(name, self.0.keys().map(String::as_str)).unwrap_or_default();
            Error::setting(key, format!("the catalogue has no entry `{name}`"), format!("did you mean `{near}`?"))
        })
    }
}

impl Entry {
    fn check(&self, name: &str) -> Result<(), (String, &'static str)> {
        if let Some(odd) =
            [name, &self.file].into_iter().find(|name| Path::new(name).file_name() != Some(name.as_ref()))
        {
            return Err((format!("`{odd}` cannot name a file in the cache"), "give a name without a folder"));
        }
        let is_web = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if self.urls.is_empty() || !self.urls.iter().all(is_web) {
            return Err((
                "`urls` needs http or https addresses".to_owned(),
                "correct it. A local file goes in SOURCES",
            ));
        }
        for (hash, digits) in [(&self.md5, 32), (&self.sha256, 64)] {
            if let Some(hash) =
                hash.as_ref().filter(|hash| hash.len() != digits || !hash.bytes().all(|b| b.is_ascii_hexdigit()))
            {
                return Err((format!("`{hash}` is not {digits} hexadecimal digits"), "copy the checksum again"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::Config;

    use super::*;

    #[test]
    fn every_download_of_every_profile_is_listed_with_its_licence() {
        for profile in ["demo", "mini", "heldout-coco", "nocaps", "custom"] {
            let config = Config::load(profile, &[]).unwrap();
            let catalogue = Catalogue::read(&config.fetch).unwrap();
            for (role, name) in &config.downloads {
                for name in name.split('+').filter(|name| !["none", "listed"].contains(name)) {
                    assert!(!catalogue.entry(name, role).unwrap().licence.is_empty());
                }
            }
        }
    }

    #[test]
    fn an_entry_cannot_leave_the_cache_or_the_web() {
        for (fields, expected) in [
            ("file = '../a', urls = ['http://127.0.0.1/a']", "without a folder"),
            ("file = 'a', urls = ['a.zip']", "http or https"),
            ("file = 'a', urls = ['http://127.0.0.1/a'], md5 = 'abc'", "32 hexadecimal"),
        ] {
            let message =
                Catalogue::parse(Path::new("mine.toml"), &format!("a = {{ {fields} }}")).err().unwrap().to_string();
            assert!(message.starts_with("mine.toml, `a`") && message.contains(expected), "{message}");
        }
    }
}
