//! The layout of `data/demo/world.toml`.

use std::collections::{BTreeMap, BTreeSet};

use mcnoc_schemas::Result;
use mcnoc_schemas::io::parse_toml;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct World {
    pub(super) clutter: Vec<String>,
    pub(super) kinds: BTreeMap<String, String>,
    singles: Vec<Subject>,
    pub(super) pairs: Vec<Pair>,
}

/// Two objects that look alike.
#[derive(Deserialize)]
pub(super) struct Pair {
    pub(super) first: Subject,
    pub(super) second: Subject,
}

/// The main object of a scene.
#[derive(Deserialize)]
pub(super) struct Subject {
    pub(super) name: String,
    pub(super) other_name: Option<String>,
    pub(super) verb: String,
    pub(super) around: Vec<(Place, String)>,
}

/// Where a subject is, seen from a thing around it.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Near,
    On,
    Under,
}

impl Place {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Near => "near",
            Self::On => "on",
            Self::Under => "under",
        }
    }
}

impl World {
    pub(super) fn parse(text: &str) -> Result<Self> {
        parse_toml("world.toml".as_ref(), text)
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.pairs.iter().flat_map(|pair| [&pair.first, &pair.second]).chain(&self.singles)
    }

    /// Every object that can be in an image, in order of name.
    pub(super) fn objects(&self) -> BTreeSet<&str> {
        let around = self.subjects().flat_map(|subject| &subject.around).map(|(_, name)| name);
        self.subjects().map(|subject| &subject.name).chain(around).chain(&self.clutter).map(String::as_str).collect()
    }
}
