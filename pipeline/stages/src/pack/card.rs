//! A pack's `README.md`, which is a data-set card of the Hugging Face hub.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_runner::Counts;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Result, Role, Split};

use super::{Kind, RECIPE};
use crate::provenance::{Provenance, Source};

const PAPER: &str = "\"Reasoning Guided by a Manual: Context-Aware Image Captioning with Novel Objects\" by Hua et al.";

/// Whether it adapts Wiktionary, whose licence it must then have.
fn is_share_alike(provenance: &Provenance) -> bool {
    provenance.sources.contains_key(Role::Wiktionary.name()) && !provenance.synthetic
}

fn front_matter(configs: &str, provenance: &Provenance) -> String {
    let licence = if is_share_alike(provenance) { "cc-by-sa-4.0" } else { "other" };
    format!("---\nlicense: {licence}\nlanguage:\n- en\nconfigs:\n{configs}---\n")
}

/// `sizes` are the file, the fraction and the counts of each manual in `folder`, the largest first.
pub(super) fn of_manuals(folder: &Path, sizes: &[(String, f64, Counts)], provenance: &Provenance) -> Result<String> {
    let config = |(index, (file, ..)): (usize, &(String, _, _))| {
        let default = if index == 0 { "  default: true\n" } else { "" };
        format!("- config_name: {}\n  data_files: {file}\n{default}", file.trim_end_matches(".parquet"))
    };
    let front_matter = front_matter(&String::from_iter(sizes.iter().enumerate().map(config)), provenance);
    let control = match provenance.recipe.get("manual.control").and_then(toml::Value::as_str) {
        Some("shuffled") => {
            "\n**This is a control. Its objects are shuffled, so its triplets are false, and no source says them.**\n"
        }
        Some("empty") => "\n**This is a control, which has no triplets.**\n",
        _ => "",
    };
    let row = |(file, fraction, counts): &(String, f64, Counts)| {
        let counts =
            ["objects", "places", "relations", "triplets"].map(|kind| counts.kept.get(kind).unwrap_or(&0).to_string());
        format!("| `{file}` | {:.0}% | {} |\n", 100.0 * fraction, counts.join(" | "))
    };
    let rows = String::from_iter(sizes.iter().map(row));
    let largest = &sizes[0].0;
    let manual: Vec<ManualEntry> = table::read(&folder.join(largest))?;
    let mut by_source = BTreeMap::<String, usize>::new();
    for source in manual.iter().flat_map(|entry| &entry.sources) {
        // A user may have typed any source into a sheet.
        *by_source.entry(source.replace(|mark: char| !mark.is_alphanumeric() && mark != '-', " ")).or_default() += 1;
    }
    let by_source = String::from_iter(by_source.iter().map(|(source, count)| format!("| {source} | {count} |\n")));
    let once = manual.iter().filter(|entry| entry.count == 1).count();
    Ok(format!(
        "{front_matter}
# A manual of how objects relate

Each row is a ⟨`subject`, `relation`, `object`⟩ triplet, with the `count` of its mentions and the `sources` that say it. Subjects and objects
are the classes of `classes.parquet`. It is a manual in the sense of {PAPER} A program parsed it from text, so some triplets are wrong.
{control}
| File | Share of the objects | Objects | Places | Relations | Triplets |
|---|--:|--:|--:|--:|--:|
{rows}
Of the triplets in `{largest}`, {once} are said only once. Its sources say these many:

| Source | Triplets |
|---|--:|
{by_source}"
    ))
}

/// `statistics` are those that `shards stats` prints.
pub(super) fn of_shards(splits: &[Split], statistics: &str, provenance: &Provenance) -> String {
    let files =
        splits.iter().map(|&split| format!("  - split: {split}\n    path: {}/*.parquet\n", Layout::shards(split)));
    let front_matter =
        front_matter(&format!("- config_name: default\n  data_files:\n{}", String::from_iter(files)), provenance);
    let statistics = String::from_iter(statistics.lines().map(|line| format!("    {line}\n")));
    format!(
        "{front_matter}
# Shards for captioning novel objects

Each row is one image: its `captions`, and the `boxes`, `features` and `labels` of its regions. It has no photo. The splits are for the task
of {PAPER} No training caption names a held-out object.

{statistics}"
    )
}

/// The sources, the licence, and how to build it again. The files of `to_bring` cannot be downloaded.
pub(super) fn ending(kind: Kind, provenance: &Provenance, has_sources: bool, to_bring: &[Role]) -> String {
    let row =
        |(role, Source { sha256, licence }): (&String, &Source)| format!("| `{role}` | {licence} | `{sha256}` |\n");
    let sources = String::from_iter(provenance.sources.iter().map(row));
    let terms = match () {
        () if provenance.synthetic => "Its sources are a generated world, so it shows a format and holds no knowledge.",
        () if is_share_alike(provenance) => {
            "It adapts text by [Wiktionary](https://en.wiktionary.org)'s contributors, so it is offered under \
            [CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/), and whatever you make of it must be shared alike."
        }
        () => "It keeps the terms of its sources, whose makers you should credit.",
    };
    let command = if kind == Kind::Manual { "manual" } else { "shards" };
    let lines = String::from_iter(to_bring.iter().map(|role| format!("{role} = \"PATH\"  # {}\n", role.description())));
    let (before, flag) = match () {
        () if has_sources => ("Its sources are in `sources/`.".to_owned(), ""),
        () if to_bring.is_empty() => {
            ("Its sources are downloaded or generated. One that has changed since gives other bytes.".to_owned(), "")
        }
        () => (
            format!(
                "Get the files that have the hashes above, and name them in `sources.toml`:\n\n```toml\n{lines}```"
            ),
            " --sources sources.toml",
        ),
    };
    let version = &provenance.mcnoc;
    format!(
        "
## Sources and licence

{terms}

| Source | Licence and credit | SHA-256 |
|---|---|---|
{sources}
Each table has these, with its settings, as JSON under the Parquet metadata key `mcnoc.provenance`.

## Building it again

mcnoc {version} made it, with the settings of `{RECIPE}`. {before}

In this folder, this command builds it into `../rebuilt`, and says whether the bytes are the same:

```sh
mcnoc {command} rebuild . --out ../rebuilt{flag}
```
"
    )
}
