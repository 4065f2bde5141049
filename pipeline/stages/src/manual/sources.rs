//! `mcnoc-manual sources`: what each source gave the manual, what it lost, and why.

use std::collections::BTreeMap;

use anyhow::Result;
use mcnoc_runner::{Manifest, Run};
use mcnoc_schemas::ClassTable;
use mcnoc_schemas::table::TripletCount;
use serde::Serialize;

use super::count::parsed_key;
use super::prepare;
use super::select::{Loss, Selection};

/// Counts of mentions, before any edit or sample.
#[derive(Default, Serialize)]
struct Yield {
    parsed: u64,
    kept: u64,
    /// By reason.
    lost: BTreeMap<&'static str, Lost>,
}

#[derive(Serialize)]
struct Lost {
    mentions: u64,
    /// The setting or the command that would change that.
    see: &'static str,
}

fn by_source(run: &Run, classes: &ClassTable) -> Result<BTreeMap<String, Yield>> {
    let Selection { kept, lost } = Selection::new(run, classes)?;
    let counted = Manifest::read(&run.out.manifest("triplet-counts"))?.counts.kept;
    let source = |(key, parsed): (String, u64)| {
        Some((key.strip_prefix(&parsed_key(""))?.to_owned(), Yield { parsed, ..Yield::default() }))
    };
    let mut sources = BTreeMap::from_iter(counted.into_iter().filter_map(source));
    let mut add = |row: &TripletCount, loss: Option<Loss>| {
        let tally = sources.entry(row.source.clone()).or_default();
        match loss {
            Some(loss) => {
                tally.lost.entry(loss.reason()).or_insert(Lost { mentions: 0, see: loss.setting() }).mentions +=
                    row.count
            }
            None => tally.kept += row.count,
        }
    };
    kept.iter().for_each(|row| add(row, None));
    lost.iter().for_each(|(row, loss)| add(row, Some(*loss)));
    for tally in sources.values_mut() {
        let mentions =
            tally.parsed.saturating_sub(tally.kept + tally.lost.values().map(|lost| lost.mentions).sum::<u64>());
        let unknown = Lost { mentions, see: "extra_classes, or `mcnoc classes suggest`" };
        tally.lost.extend((mentions > 0).then_some(("with a name outside the class table", unknown)));
    }
    Ok(sources)
}

fn heading(source: &str, tally: &Yield) -> String {
    format!("{source} gave {} of its {} mentions", tally.kept, tally.parsed)
}

/// A line for each source.
pub(super) fn summary(run: &Run, classes: &ClassTable) -> Result<Vec<String>> {
    Ok(by_source(run, classes)?.iter().map(|(source, tally)| heading(source, tally)).collect())
}

/// For each source, how many of its parsed triplets the manual takes, and how many are lost for each reason.
pub fn sources(run: &Run, as_json: bool) -> Result<String> {
    let sources = by_source(run, &prepare(run)?)?;
    if as_json {
        return Ok(serde_json::to_string_pretty(&sources)?);
    }
    let mut lines = Vec::new();
    for (source, tally) in &sources {
        lines.push(heading(source, tally));
        lines
            .extend(tally.lost.iter().map(|(reason, lost)| format!("{:>9} {reason}: see {}", lost.mentions, lost.see)));
    }
    Ok(lines.join("\n"))
}
