//! Packs a manual, a family of its sizes or a set of shards into a folder for a colleague or the Hugging Face hub, and
//! builds such a folder again.

mod card;
mod rebuild;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_runner::{Counts, Manifest, Run};
use mcnoc_schemas::io::{input, name_within, output};
use mcnoc_schemas::table::{Example, ManualEntry, Reader};
use mcnoc_schemas::{Config, Error, Layout, Role};
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::dataset::Group;
use crate::provenance::Provenance;
use crate::{manual, shards};

pub use rebuild::rebuild;

const FORMAT_VERSION: u32 = 1;
const CONTENTS: &str = "pack.json";
/// A profile with every setting.
const RECIPE: &str = "recipe.toml";
const SOURCES: &str = "sources/sources.toml";

/// Where a pack goes, and what it takes along.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// The folder to make
    pub folder: PathBuf,
    /// Copy the source files in too, your own among them, so that the pack can be rebuilt without anything else
    #[arg(long)]
    pub with_sources: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Manual,
    Shards,
}

/// The layout of `pack.json`.
#[derive(Deserialize, Serialize)]
struct Contents {
    format_version: u32,
    kind: Kind,
    /// The `manual.fraction` of each manual, by its file.
    fractions: BTreeMap<String, f64>,
    /// The SHA-256 of each table, by its path in the pack.
    tables: BTreeMap<String, String>,
    /// For each setting that names a file, that file's path in the pack.
    named_files: BTreeMap<String, String>,
}

/// The settings that may name a file, and the name that it has in a pack.
const NAMED_FILES: [(&str, &str); 4] = [
    ("manual.edits", "inputs/manual-edits.csv"),
    ("manual.objects_file", "inputs/objects.txt"),
    ("parser.file", "inputs/english.parser"),
    ("parser.neural_file", "inputs/english.safetensors"),
];

/// Packs the run's manual, or with `sizes` one manual for each of those percentages of its objects.
pub fn manuals(run: &Run, sizes: &[f64], request: &Request) -> Result<()> {
    run.out.existing(Layout::MANUAL, "manual")?;
    let fractions = match sizes {
        [] => BTreeMap::from([(Layout::MANUAL.to_owned(), run.config.manual.fraction)]),
        sizes => sizes.iter().map(|percent| (format!("manual-{percent}.parquet"), percent / 100.0)).collect(),
    };
    if let Some(odd) = sizes.iter().find(|percent| !(0.0..=100.0).contains(*percent)) {
        return Err(
            Error::setting("--sizes", format!("{odd} is out of range"), "give percentages, such as 100,50").into()
        );
    }
    pack(run, request, Kind::Manual, fractions.clone(), |folder| {
        let mut sizes = Vec::new();
        for (name, &fraction) in &fractions {
            let mut counts = Counts::default();
            manual::write_to(&with_fraction(run, fraction), &folder.join(name), &mut counts)?;
            sizes.push((name.clone(), fraction, counts));
        }
        sizes.sort_by(|a, b| b.1.total_cmp(&a.1));
        let provenance =
            Provenance::stored_in(&Reader::<ManualEntry>::open(&folder.join(&sizes[0].0))?).unwrap_or_default();
        Ok((card::of_manuals(folder, &sizes, &provenance)?, provenance))
    })
}

/// Packs the run's shards.
pub fn shards(run: &Run, request: &Request) -> Result<()> {
    let first = run.out.existing(&Layout::part_file(&Layout::shards(mcnoc_schemas::Split::Train), 0), "shards")?;
    let manifest = Manifest::read(&run.out.manifest("shards"))?;
    let provenance = Provenance::stored_in(&Reader::<Example>::open(&first)?);
    let Some(provenance) = provenance.filter(|_| manifest.changed_outputs(run.out.root()).is_empty()) else {
        return Err(Error::input(
            &first,
            "these shards have been altered, or do not say what they are made of",
            "run `make shards`",
        )
        .into());
    };
    pack(run, request, Kind::Shards, BTreeMap::new(), |folder| {
        for name in manifest.outputs.keys().filter(|&name| name != Layout::TEXT_REJECTS) {
            copy(&run.out.path(name), &folder.join(name))?;
        }
        let splits = Vec::from_iter(shards::splits(run));
        Ok((card::of_shards(&splits, &shards::stats(run)?.to_string(), &provenance), provenance))
    })
}

fn with_fraction(run: &Run, fraction: f64) -> Run {
    let mut run = run.clone();
    run.config.manual.fraction = fraction;
    run
}

/// `write_tables` returns the start of the card, and what the tables were made from. The folder appears whole or not at all.
fn pack(
    run: &Run,
    Request { folder: target, with_sources }: &Request,
    kind: Kind,
    fractions: BTreeMap<String, f64>,
    write_tables: impl FnOnce(&Path) -> Result<(String, Provenance)>,
) -> Result<()> {
    if target.exists() && !target.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::input(target, "it is there already", "name a new folder").into());
    }
    let failed = |cause| Error::writing(target, cause);
    let draft = tempfile::tempdir_in(output::create_parent(target)?).map_err(failed)?;
    let folder = &std::path::absolute(draft.path().join("pack")).map_err(failed)?;
    copy(&run.out.path(Layout::CLASSES), &folder.join(Layout::CLASSES))?;
    let (opening, provenance) = write_tables(folder)?;
    let tables = input::files(folder)?.into_iter().filter(|file| input::kind(file) == "parquet");
    let tables = tables.map(|file| Ok((name_within(&file, folder), run.hash(&file)?))).collect::<Result<_>>()?;

    // How this machine downloads is no part of a recipe, and may have the user's address.
    let mut recipe = Config { fetch: Config::defaults()?.fetch, ..run.config.clone() };
    let mut named_files = BTreeMap::new();
    for (key, name) in NAMED_FILES {
        let stated =
            recipe.value(key).and_then(|path| Some(PathBuf::from(path.as_str().filter(|path| !path.is_empty())?)));
        let file = if key == "manual.edits" { manual::edits_file(run)? } else { stated };
        recipe = recipe.changed(vec![(key.to_owned(), "".into())])?;
        if let Some(file) = file.filter(|_| kind == Kind::Manual || key.starts_with("parser")) {
            copy(&file, &folder.join(name))?;
            named_files.insert(key.to_owned(), name.to_owned());
        }
    }
    output::write(&folder.join(RECIPE), recipe.to_toml())?;
    let has_sources = *with_sources && !run.generates_sources();
    if has_sources {
        copy_sources(run, &provenance, folder)?;
    }
    output::write_json(
        &folder.join(CONTENTS),
        &Contents { format_version: FORMAT_VERSION, kind, fractions, tables, named_files },
    )?;
    let named = run.sources_file.as_deref().map(mcnoc_schemas::Sources::read).transpose()?.unwrap_or_default();
    let to_bring =
        Vec::from_iter(roles(run, &provenance)?.into_iter().filter(|&role| !has_sources && named.names(role)));
    output::write(&folder.join("README.md"), opening + &card::ending(kind, &provenance, has_sources, &to_bring))?;
    fs::rename(folder, target).map_err(failed)?;
    info!("{}: packed. Its README.md is its card", target.display());
    Ok(())
}

/// The roles of the files that the tables were made from. Photos stand in for the features that were extracted from them.
fn roles(run: &Run, provenance: &Provenance) -> Result<Vec<Role>> {
    let sources = run.sources()?;
    let or_photos = |role: Role| {
        let mut of_groups = Group::of(run).iter().map(|group| group.roles());
        of_groups.find(|roles| roles[1] == role && !sources.names(role)).map_or(role, |roles| roles[2])
    };
    let mut roles = Vec::from_iter(provenance.sources.keys().filter_map(|name| Role::named(name)).map(or_photos));
    // The stage that stores features reads these too, though no shard has them.
    roles.extend(
        (roles.contains(&or_photos(Role::CocoFeatures)) && sources.names(Role::WordVectors))
            .then_some(Role::WordVectors),
    );
    Ok(roles)
}

fn copy_sources(run: &Run, provenance: &Provenance, folder: &Path) -> Result<()> {
    let sources = run.sources()?;
    let list = folder.join(SOURCES);
    let mut copies = BTreeMap::<PathBuf, String>::new();
    let mut by_role = BTreeMap::<&str, Vec<String>>::new();
    for role in roles(run, provenance)? {
        for (index, path) in sources.all(role)?.iter().enumerate() {
            if !copies.contains_key(path) {
                let name = format!("{role}/{index}/{}", path.file_name().unwrap_or("source".as_ref()).display());
                copy(path, &list.with_file_name(&name))?;
                copies.insert(path.clone(), name);
            }
            by_role.entry(role.name()).or_default().push(copies[path].clone());
        }
    }
    Ok(output::write(&list, toml::to_string(&by_role)?)?)
}

/// Copies a file, or the files of a folder.
fn copy(from: &Path, to: &Path) -> mcnoc_schemas::Result<()> {
    for file in input::files(from)? {
        let target =
            file.strip_prefix(from).ok().filter(|_| from.is_dir()).map_or(to.to_owned(), |inner| to.join(inner));
        output::create_parent(&target)?;
        let copied =
            fs::File::open(&file).and_then(|mut file| std::io::copy(&mut file, &mut fs::File::create(&target)?));
        copied.map_err(|cause| Error::writing(&target, cause))?;
    }
    Ok(())
}
