//! Lays profiles, presets and overrides over the defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toml::{Table, Value};

use super::Config;
use crate::error::nearest;
use crate::io::input;
use crate::io::parse_toml;
use crate::{Error, Result};

const DEFAULTS: &str = include_str!("../../../data/defaults.toml");
const PROFILES: &[(&str, &str)] = &[
    ("demo", include_str!("../../../data/profiles/demo.toml")),
    ("mini", include_str!("../../../data/profiles/mini.toml")),
    ("heldout-coco", include_str!("../../../data/profiles/heldout-coco.toml")),
    ("nocaps", include_str!("../../../data/profiles/nocaps.toml")),
    ("nocaps-submission", include_str!("../../../data/profiles/nocaps-submission.toml")),
    ("general", include_str!("../../../data/profiles/general.toml")),
    ("custom", include_str!("../../../data/profiles/custom.toml")),
    ("field", include_str!("../../../data/profiles/field.toml")),
];
const PRESETS: &[(&str, &str)] = &[
    ("paper", include_str!("../../../data/presets/paper.toml")),
    ("mc-noc", include_str!("../../../data/presets/mc-noc.toml")),
    ("language-model", include_str!("../../../data/presets/language-model.toml")),
    ("vision-language", include_str!("../../../data/presets/vision-language.toml")),
    ("plain-manual", include_str!("../../../data/presets/plain-manual.toml")),
];
/// The profile of a command which names none, on a folder without a record.
pub const DEFAULT_PROFILE: &str = "demo";
/// Among the keys that overrides name, this starts the entry of a preset.
pub const PRESET_MARK: &str = "preset=";
/// The one table whose keys are the user's own.
const OPEN_TABLE: &str = "dataset.forms";

impl Config {
    /// The settings of `profile`, a built-in name or a `.toml` path, with `overrides` such as
    /// `"manual.fraction=0.5 preset=paper"`.
    pub fn load(profile: &str, overrides: &[String]) -> Result<Self> {
        Self::of_profile(profile)?.for_run_with(overrides)
    }

    /// These settings with `overrides`, validated for a run of the pipeline.
    pub fn for_run_with(&self, overrides: &[String]) -> Result<Self> {
        let mut layers = Layers { values: self.to_table(), ..Layers::defaults()? };
        layers.apply_overrides(overrides)?;
        let config = layers.finish()?;
        config.validate_run().map(|()| config)
    }

    /// The text of the defaults, with its comments.
    pub const DEFAULTS: &str = DEFAULTS;
    /// The name and the text of each built-in profile.
    pub const PROFILES: &[(&str, &str)] = PROFILES;

    /// The comment at the head of a preset, which for `paper` lists how it departs from the paper.
    pub fn about_preset(name: &str) -> Result<String> {
        let comment = built_in(PRESETS, name, "preset")?.lines().map_while(|line| line.strip_prefix('#'));
        Ok(Vec::from_iter(comment.map(str::trim)).join("\n"))
    }

    /// The defaults, which no profile has changed.
    pub fn defaults() -> Result<Self> {
        Self::overridden(&[])
    }

    /// The defaults with `overrides`, for a command that has no profile.
    pub fn overridden(overrides: &[String]) -> Result<Self> {
        let mut layers = Layers::defaults()?;
        layers.apply_overrides(overrides)?;
        layers.finish()
    }

    /// Fails if `overrides` name a setting outside `sections`, which are all that `command` reads.
    pub fn require_within(overrides: &[String], sections: &[&str], command: &str) -> Result<()> {
        let named = Self::keys_named(None, overrides)?;
        match named.iter().find(|key| !key.starts_with(PRESET_MARK) && !lies_in(key, sections)) {
            Some(key) => Err(unread_setting(key, sections, command)),
            None => Ok(()),
        }
    }

    /// Each `KEY=VALUE` of `overrides` by itself, in order.
    pub fn assignments(overrides: &[String]) -> impl Iterator<Item = &str> {
        overrides.iter().flat_map(|text| split(text))
    }

    /// Settings stored inside `path`. Those added since take their defaults.
    pub fn from_stored(path: &Path, text: &str) -> Result<Self> {
        let mut layers = Layers::defaults()?;
        layers.apply_text(path, text)?;
        layers.finish()
    }

    /// The settings of `profile` alone, which overrides may yet have to bring into range.
    pub fn of_profile(profile: &str) -> Result<Self> {
        let mut layers = Layers::defaults()?;
        layers.apply_profile(profile)?;
        layers.typed()
    }

    /// These settings, with each of `values` under its dotted key.
    pub fn changed(&self, values: Vec<(String, Value)>) -> Result<Self> {
        let mut layers = Layers { values: self.to_table(), ..Layers::defaults()? };
        values.into_iter().try_for_each(|(key, value)| layers.set(&key, value))?;
        layers.finish()
    }

    /// The dotted keys that `profile` and `overrides` name, themselves or through a preset, and each `preset=NAME`.
    pub fn keys_named(profile: Option<&str>, overrides: &[String]) -> Result<BTreeSet<String>> {
        let mut layers = Layers::defaults()?;
        profile.map(|profile| layers.apply_profile(profile)).transpose()?;
        layers.apply_overrides(overrides)?;
        Ok(layers.named)
    }

    /// The settings that `profile` names, with their values. A new default in a later release does not change them.
    pub fn named_by_profile(profile: &str) -> Result<BTreeMap<String, Value>> {
        let mut layers = Layers::defaults()?;
        layers.apply_profile(profile)?;
        Ok(flatten("", layers.values).into_iter().filter(|(key, _)| layers.named.contains(key)).collect())
    }

    /// The value of the setting with that dotted key.
    pub fn value(&self, key: &str) -> Option<Value> {
        self.values().into_iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// Each setting under its dotted key.
    pub fn values(&self) -> Vec<(String, Value)> {
        flatten("", self.to_table())
    }

    fn to_table(&self) -> Table {
        self.to_toml().parse().unwrap_or_default()
    }

    /// The settings as TOML, which [`from_stored`](Self::from_stored) reads and a profile can hold.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("settings were read from TOML")
    }
}

/// Whether a dotted key is one of `sections`, or inside one.
pub fn lies_in(key: &str, sections: &[&str]) -> bool {
    sections.iter().any(|section| format!("{key}.").starts_with(&format!("{section}.")))
}

/// The error for a setting that `command`, which reads only `sections`, would ignore.
pub fn unread_setting(key: &str, sections: &[&str], command: &str) -> Error {
    let read = if sections.is_empty() { "none".to_owned() } else { sections.join(", ") };
    let remedy = format!("leave it out. The settings that it reads are: {read}");
    Error::setting(key, format!("it has no effect on `{command}`"), remedy)
}

fn built_in(known: &[(&str, &'static str)], name: &str, key: &str) -> Result<&'static str> {
    known.iter().find(|(known, _)| *known == name).map(|(_, text)| *text).ok_or_else(|| {
        let names: Vec<&str> = known.iter().map(|(name, _)| *name).collect();
        Error::setting(key, format!("`{name}` is unknown"), format!("choose from: {}", names.join(", ")))
    })
}

struct Layers {
    values: Table,
    keys: Vec<String>,
    /// The keys that a layer has set, and `preset=NAME` for each preset.
    named: BTreeSet<String>,
}

impl Layers {
    fn defaults() -> Result<Self> {
        let values: Table = parse_toml(Path::new("defaults.toml"), DEFAULTS)?;
        let keys = flatten("", values.clone()).into_iter().map(|(key, _)| key).collect();
        Ok(Self { values, keys, named: BTreeSet::new() })
    }

    fn apply_profile(&mut self, profile: &str) -> Result<()> {
        let profile = if profile.is_empty() { DEFAULT_PROFILE } else { profile };
        let path = Path::new(profile);
        if path.extension().is_none_or(|end| !end.eq_ignore_ascii_case("toml")) {
            return self.apply_text(path, built_in(PROFILES, profile, "PROFILE")?);
        }
        self.apply_text(path, &input::read_text(path)?)
    }

    fn apply_overrides(&mut self, overrides: &[String]) -> Result<()> {
        let assignments = Config::assignments(overrides).map(parse_assignment);
        let (presets, settings): (Vec<_>, Vec<_>) =
            assignments.collect::<Result<Vec<_>>>()?.into_iter().partition(|(key, _)| *key == "preset");
        for (_, name) in presets {
            self.apply_preset(name.as_str().unwrap_or_default())?;
        }
        for (key, value) in settings {
            self.set(key, value)?;
        }
        Ok(())
    }

    fn apply_preset(&mut self, name: &str) -> Result<()> {
        self.named.insert(format!("{PRESET_MARK}{name}"));
        let before = self.named.clone();
        self.apply_text(Path::new("preset"), built_in(PRESETS, name, "preset")?)?;
        // `mcnoc train --set preset=paper` takes the manual as it was built.
        self.named.retain(|key| !key.starts_with("recipe.") || before.contains(key));
        Ok(())
    }

    fn apply_text(&mut self, path: &Path, text: &str) -> Result<()> {
        let mut table: Table = parse_toml(path, text)?;
        if let Some(base) = table.remove("extends") {
            self.apply_text(path, built_in(PROFILES, base.as_str().unwrap_or_default(), "extends")?)?;
        }
        if let Some(preset) = table.remove("preset") {
            self.apply_preset(preset.as_str().unwrap_or_default())?;
        }
        flatten("", table).into_iter().try_for_each(|(key, value)| self.set(&key, value)).map_err(|error| match error {
            Error::Setting { key, problem, remedy } => Error::input(path, problem, remedy).at(format!("`{key}`")),
            other => other,
        })
    }

    fn set(&mut self, key: &str, value: Value) -> Result<()> {
        let (section, leaf) = key.rsplit_once('.').unwrap_or(("", key));
        let known = section == OPEN_TABLE || self.keys.iter().any(|known| known == key);
        let table = section.split('.').try_fold(&mut self.values, |table, name| table.get_mut(name)?.as_table_mut());
        let Some(table) = table.filter(|_| known) else {
            let near = nearest(key, self.keys.iter().map(String::as_str)).unwrap_or_default();
            return Err(Error::setting(key, "there is no such setting", format!("did you mean `{near}`?")));
        };
        table.insert(leaf.to_owned(), value);
        self.named.insert(key.to_owned());
        self.typed().map(drop)
    }

    fn typed(&self) -> Result<Config> {
        serde_path_to_error::deserialize(self.values.clone()).map_err(|cause| {
            Error::setting(&cause.path().to_string(), cause.inner().message(), "give a value of that kind")
        })
    }

    fn finish(self) -> Result<Config> {
        let config = self.typed()?;
        config.validate()?;
        Ok(config)
    }
}

/// Each value in `table` or a table inside it, under its dotted key after `prefix`.
pub fn flatten(prefix: &str, table: Table) -> Vec<(String, Value)> {
    let entry = |(name, value): (String, Value)| match value {
        Value::Table(inner) => flatten(&format!("{prefix}{name}."), inner),
        value => vec![(format!("{prefix}{name}"), value)],
    };
    table.into_iter().flat_map(entry).collect()
}

/// Splits at white space outside quotes and brackets.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let mut quote = None;
    let is_gap = move |c: char| {
        match (quote, c) {
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '[') => depth += 1,
            (None, ']') => depth -= 1,
            _ => {}
        }
        c.is_whitespace() && depth <= 0 && quote.is_none()
    };
    text.split(is_gap).filter(|part| !part.is_empty())
}

fn parse_assignment(text: &str) -> Result<(&str, Value)> {
    let missing = || Error::setting(text, "there is no value", "write KEY=VALUE, with no space around the =");
    let (key, value) = text.split_once('=').ok_or_else(missing)?;
    Ok((key, parse_value(value)))
}

/// A TOML value, where text needs no quotes, since make and the shell both eat them.
fn parse_value(text: &str) -> Value {
    text.parse().unwrap_or_else(|_| match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(items) => Value::Array(items.split(',').map(|item| parse_value(item.trim())).collect()),
        None => text.parse().map_or_else(|_| Value::String(text.to_owned()), Value::Float),
    })
}
