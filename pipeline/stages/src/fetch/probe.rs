//! Asks each source's host for one byte, so that a dead address shows before hours of downloads.

use std::panic::resume_unwind;
use std::thread;

use mcnoc_download::{Downloader, probe_model, probe_model_with};
use mcnoc_nets::siglip::Siglip;
use mcnoc_nets::smolvlm::SmolVlm;
use mcnoc_prose::Encoder;
use mcnoc_runner::Run;
use mcnoc_schemas::config::{ProseParserKind, TextSource};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Config, Result, Role};

use super::cache::Cache;
use super::plan::{Download, Plan};
use super::{Goal, photos, report};
use crate::dataset::Group;

/// Prints a line for each source of `goal` that is not here yet, and fails if one cannot be had. It writes no file.
pub fn probe(run: &Run, goal: Goal) -> Result<()> {
    let mut plan = Plan::new(run, goal)?;
    if goal == Goal::All && run.config.corpus.sources == [TextSource::Domain] && plan.lacks(Role::CocoCaptions) {
        output::print("no captions are named, so these sources serve for `make manual` alone")?;
        plan = Plan::new(run, Goal::Manual)?;
    }
    let cache = Cache::locate()?;
    let awaited = Vec::from_iter(plan.downloads.iter().filter(|download| download.is_awaited(&cache)));
    let mut failures = Vec::from_iter(plan.require_all().err());
    let has_prose = run.config.corpus.sources.contains(&TextSource::Wiktionary) || plan.local.names(Role::DomainText);
    let encoder = (has_prose && run.config.parser.prose == ProseParserKind::Neural)
        .then(|| (format!("{} (parser.encoder)", run.config.parser.encoder), Encoder::probe(&run.config)));
    for (name, found) in all(run, &plan, &awaited, &cache).into_iter().chain(encoder) {
        output::print(format!("{name} {}", if found.is_ok() { "can be had" } else { "cannot be had" }))?;
        failures.extend(found.err());
    }
    report(failures)
}

/// What became of asking for each of `downloads`, for the photos of each list that is here, and for the networks that look at photos.
pub(super) fn all(run: &Run, plan: &Plan, downloads: &[&Download], cache: &Cache) -> Vec<(String, Result<()>)> {
    let downloader = &Downloader::new(&run.config.fetch);
    let mut found = thread::scope(|scope| {
        let ask = |download: &Download| {
            let name = format!("{} ({})", download.entry.file, download.role_list());
            (name, downloader.probe(&download.remote(cache)).map_err(|error| download.failure(error)))
        };
        let askers = Vec::from_iter(downloads.iter().map(|&download| scope.spawn(move || ask(download))));
        Vec::from_iter(askers.into_iter().map(|asker| asker.join().unwrap_or_else(|panic| resume_unwind(panic))))
    });
    for &group in &plan.listed {
        if let Ok(images) = run.sources().and_then(|sources| group.images(run, &sources)) {
            let role = group.roles()[2].name();
            found.push((role.to_owned(), photos::probe(downloader, role, images.values().map(|(_, image)| image))));
        }
    }
    if Group::of(run).iter().any(|&group| plan.extracts(group)) {
        let model = &run.config.features.model;
        found.push((format!("{model} (features.model)"), probe_model(model, "features.model", &run.config.fetch)));
        let Config { features, generator, fetch, .. } = &run.config;
        for (is_asked_for, model, key, files) in [
            (features.photo_tokens, &generator.model, "generator.model", &SmolVlm::FILES[..]),
            (!features.matcher.is_empty(), &features.matcher, "features.matcher", &Siglip::FILES[..]),
        ] {
            found
                .extend(is_asked_for.then(|| (format!("{model} ({key})"), probe_model_with(model, files, key, fetch))));
        }
    }
    found
}
