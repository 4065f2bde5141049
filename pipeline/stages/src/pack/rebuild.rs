//! Builds a pack again from its recipe, and compares.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcnoc_compute::Device;
use mcnoc_runner::{Counts, Run, RunArgs};
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::table::{self, Example, ManualEntry, Reader, Table};
use mcnoc_schemas::{Config, Error, Layout, Share};

use super::{CONTENTS, Contents, FORMAT_VERSION, Kind, NAMED_FILES, RECIPE, SOURCES, with_fraction};
use crate::fetch::{self, Goal};
use crate::provenance::Provenance;
use crate::{classes, corpus, features, manual, shards, triplets};

/// It marks an output folder as one that only rebuilds write into.
const MARK: &str = "rebuilt-from-a-pack";

/// Prints a line for each table of the pack in `folder`, and fails unless all come out as the same bytes. Of `flags`, it
/// takes the sources, the output folder and any settings of `fetch`. It computes on the CPU, where bytes repeat.
pub fn rebuild(folder: &Path, flags: &RunArgs) -> Result<()> {
    let contents = read_contents(folder)?;
    let run = &resolve(folder, &contents, flags)?;
    let goal = if contents.kind == Kind::Manual { Goal::Manual } else { Goal::Shards };
    fetch::run(run, goal)?;
    classes::run(run)?;
    if contents.kind == Kind::Manual {
        corpus::run(run)?;
        triplets::run(run, Share::WHOLE, Device::Cpu)?;
        for (name, &fraction) in &contents.fractions {
            manual::write_to(&with_fraction(run, fraction), &run.out.path(name), &mut Counts::default())?;
        }
    } else {
        features::run(run, Share::WHOLE, Device::Cpu)?;
        shards::run(run)?;
    }

    let mut differing = 0;
    for (name, packed_hash) in &contents.tables {
        let [packed, rebuilt] = [folder.join(name), run.out.path(name)];
        let difference = match [&packed, &rebuilt].map(|file| run.hash(file).is_ok_and(|hash| hash == *packed_hash)) {
            [true, true] => None,
            [false, _] => Some(format!("the pack's own copy is missing, or is not the one that {CONTENTS} lists")),
            _ if contents.kind == Kind::Manual => Some(explain::<ManualEntry>(&packed, &rebuilt)),
            _ => Some(explain::<Example>(&packed, &rebuilt)),
        };
        differing += usize::from(difference.is_some());
        output::print(format!("{name}: {}", difference.unwrap_or_else(|| format!("the same bytes, {packed_hash}"))))?;
    }
    if differing > 0 {
        bail!(
            "{differing} of {} tables differ\n  remedy: use the sources and the version that the card lists",
            contents.tables.len()
        );
    }
    Ok(())
}

/// A pack may come from anyone, so none of its names may lead out of its folder or the output folder.
fn read_contents(folder: &Path) -> mcnoc_schemas::Result<Contents> {
    let path = folder.join(CONTENTS);
    let contents: Contents = json::read(&path, "the contents of a pack")?;
    if contents.format_version > FORMAT_VERSION {
        return Err(Error::input(
            &path,
            format!("pack version {} is newer than this release", contents.format_version),
            "upgrade mcnoc",
        ));
    }
    let is_plain =
        |name: &String| Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
    let is_known = |(key, name): (&String, &String)| NAMED_FILES.contains(&(key, name));
    if !contents.tables.keys().chain(contents.fractions.keys()).all(is_plain)
        || !contents.named_files.iter().all(is_known)
    {
        return Err(Error::input(&path, "it names a file outside the pack", "get a fresh copy of the pack"));
    }
    Ok(contents)
}

fn resolve(folder: &Path, contents: &Contents, flags: &RunArgs) -> mcnoc_schemas::Result<Run> {
    Config::require_within(&flags.set, &["fetch"], "rebuild")?;
    if !flags.profile.is_empty() {
        return Err(Error::setting("--profile", "a pack brings its own", "leave it out"));
    }
    let out = flags.out.clone().unwrap_or_else(|| "out/rebuilt".into());
    let mark = out.join(Layout::STATE).join(MARK);
    if !mark.exists() && out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::input(
            &out,
            "it holds other work, which a rebuild would replace",
            "name a new folder with --out",
        ));
    }
    output::write(&mark, "")?;
    let text = |path: PathBuf| path.display().to_string();
    let named =
        contents.named_files.iter().map(|(key, name)| format!("{key}={}", toml::Value::from(text(folder.join(name)))));
    let arguments = RunArgs {
        profile: text(folder.join(RECIPE)),
        sources: flags.sources.clone().or(Some(folder.join(SOURCES)).filter(|list| list.exists())),
        set: named.chain(flags.set.iter().cloned()).collect(),
        out: Some(out),
        replace: true,
    };
    let run = arguments.resolve()?;
    arguments.record(&run).map(|()| run)
}

/// How two tables of other bytes differ, and what else went into the second.
fn explain<T: Table + PartialEq>(packed: &Path, rebuilt: &Path) -> String {
    let [before, after] = [packed, rebuilt].map(|path| table::read::<T>(path).ok());
    let outcome = if before.is_some() && before == after { "the same rows, but other bytes" } else { "other rows" };
    let [before, after] = [packed, rebuilt].map(|path| Provenance::stored_in(&Reader::<T>::open(path).ok()?));
    match &before.zip(after).map(|(before, after)| before.differences(&after)).unwrap_or_default()[..] {
        [] => outcome.to_owned(),
        causes => format!("{outcome}. These differ: {}", causes.join(", ")),
    }
}
