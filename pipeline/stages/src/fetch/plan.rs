//! Which roles a run needs, and where each comes from.

use std::collections::BTreeSet;

use indicatif::DecimalBytes;
use mcnoc_download::{Checksum, DownloadError, Remote};
use mcnoc_runner::Run;
use mcnoc_schemas::config::TrainingImages;
use mcnoc_schemas::{Error, Result, Role, Sources};

use super::cache::Cache;
use super::catalogue::{Catalogue, Entry};
use crate::corpus;
use crate::dataset::{Evaluated, Group};

/// Read where there is a file, and done without where there is none.
const OPTIONAL: [Role; 7] = [
    Role::TextInstances,
    Role::CocoInstances,
    Role::CocoSplit,
    Role::WordVectors,
    Role::OpenImagesClasses,
    Role::OpenImagesHierarchy,
    Role::DomainText,
];

/// What the sources are wanted for.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Goal {
    /// The whole pipeline
    All,
    /// The class table, the corpus and the manual
    Manual,
    /// The class table, the features and the shards
    Shards,
    /// Fitting the parser
    Parser,
    /// Extracting the features of photos outside a run
    Extract,
    /// Scoring with METEOR and SPICE_native
    Meteor,
}

impl Goal {
    /// Whether it is a part of the pipeline, whose sources the demo generates.
    pub(super) fn is_of_the_pipeline(self) -> bool {
        matches!(self, Self::All | Self::Manual | Self::Shards)
    }

    /// A run without training images ends at its shards.
    pub(super) fn within(self, run: &Run) -> Self {
        if self == Self::All && run.config.dataset.train == TrainingImages::None { Self::Shards } else { self }
    }

    /// Photos are needed only where `sources` has no features.
    pub(super) fn roles(self, run: &Run, sources: &Sources) -> BTreeSet<Role> {
        match self {
            Self::Parser => {
                return [Role::TreebankTrain, Role::TreebankDev, Role::SceneGraphsTrain, Role::SceneGraphsDev].into();
            }
            Self::Extract => return [Role::OpenImagesClasses].into(),
            Self::Meteor => return [Role::MeteorJar, Role::MeteorParaphrases].into(),
            Self::All | Self::Manual | Self::Shards => {}
        }
        let mut roles =
            BTreeSet::from([Role::CocoInstances, Role::CocoSplit, Role::OpenImagesClasses, Role::OpenImagesHierarchy]);
        if self != Self::Shards {
            roles.extend(run.config.corpus.sources.iter().flat_map(|&source| corpus::roles(source)));
        }
        if corpus::has_own_text(run, sources) {
            roles.extend(Evaluated::caption_role(run, sources));
        }
        if self != Self::Manual {
            roles.insert(Role::WordVectors);
            roles.extend(corpus::photoless_roles(run));
            for [list, features, photos] in Group::of(run).iter().map(|group| group.roles()) {
                roles.extend([list, if sources.names(features) { features } else { photos }]);
            }
        }
        roles
    }
}

/// An entry of the catalogue, and the roles that it plays in this run.
pub(super) struct Download {
    pub(super) name: String,
    pub(super) entry: Entry,
    pub(super) roles: Vec<Role>,
}

pub(super) struct Plan {
    pub(super) local: Sources,
    named: Vec<Role>,
    pub(super) downloads: Vec<Download>,
    /// The groups whose photos are fetched one by one.
    pub(super) listed: Vec<Group>,
    /// Needed, but neither named nor to be downloaded.
    missing: Vec<Role>,
}

impl Plan {
    pub(super) fn new(run: &Run, goal: Goal) -> Result<Self> {
        let local = run.sources_file.as_deref().map(Sources::read).transpose()?.unwrap_or_default();
        let mut plan =
            Self { local, named: Vec::new(), downloads: Vec::new(), listed: Vec::new(), missing: Vec::new() };
        // Real data must never mix into the demo world. Work outside the pipeline has no generated sources.
        let is_synthetic = run.config.dataset.synthetic && goal.is_of_the_pipeline();
        if is_synthetic && run.generates_sources() {
            return Ok(plan);
        }
        let catalogue = Catalogue::read(&run.config.fetch)?;
        for role in goal.within(run).roles(run, &plan.local) {
            match run.config.downloads.get(role.name()).filter(|&name| name != "none" && !is_synthetic) {
                _ if plan.local.optional(role)?.is_some() => plan.named.push(role),
                Some(name)
                    if name == "listed"
                        && let Some(&group) = Group::of(run).iter().find(|group| group.roles()[2] == role) =>
                {
                    plan.listed.push(group);
                }
                Some(names) => names.split('+').try_for_each(|name| plan.add(&catalogue, name, role))?,
                None if OPTIONAL.contains(&role) => {}
                None => plan.missing.push(role),
            }
        }
        Ok(plan)
    }

    fn add(&mut self, catalogue: &Catalogue, name: &str, role: Role) -> Result<()> {
        match self.downloads.iter_mut().find(|download| download.name == name) {
            Some(download) => download.roles.push(role),
            None => {
                let entry = catalogue.entry(name, &format!("downloads.{role}"))?.clone();
                self.downloads.push(Download { name: name.to_owned(), entry, roles: vec![role] });
            }
        }
        Ok(())
    }

    /// Fails before any download if a role will still lack its file after them.
    pub(super) fn require_all(&self) -> Result<()> {
        self.missing.iter().try_for_each(|&role| self.local.require(role).map(drop))
    }

    pub(super) fn lacks(&self, role: Role) -> bool {
        self.missing.contains(&role)
    }

    pub(super) fn download_of(&self, role: Role) -> Option<&Download> {
        self.downloads.iter().find(|download| download.roles.contains(&role))
    }

    /// Whether the features of `group` are extracted from its photos.
    pub(super) fn extracts(&self, group: Group) -> bool {
        let photos = group.roles()[2];
        self.named.contains(&photos) || self.listed.contains(&group) || self.download_of(photos).is_some()
    }

    pub(super) fn describe(&self, cache: &Cache, ask_size: impl Fn(&Download) -> Option<u64>) -> String {
        let mut lines = Vec::from_iter(self.named.iter().map(|role| format!("local     {role}")));
        lines.extend(
            self.missing.iter().map(|role| format!("missing   {role}: name {} in SOURCES", role.description())),
        );
        lines.extend(
            self.listed
                .iter()
                .map(|group| format!("download  {}: each listed photo that the cache lacks", group.roles()[2])),
        );
        let mut files = 0;
        let mut total = 0;
        let mut unknown = 0;
        for download in &self.downloads {
            let Entry { file, urls, licence, bytes, about_bytes, built_in, .. } = &download.entry;
            let roles = download.role_list();
            if built_in.is_some() || download.is_in(cache) {
                lines.push(format!("{}  {roles}", if built_in.is_some() { "built in" } else { "cached  " }));
                continue;
            }
            let exact = bytes.or_else(|| ask_size(download));
            let size = match (exact, about_bytes) {
                (Some(bytes), _) => DecimalBytes(bytes).to_string(),
                (None, Some(bytes)) => format!("about {}", DecimalBytes(*bytes)),
                (None, None) => "size unknown".to_owned(),
            };
            let counted = exact.or(*about_bytes);
            (files, total, unknown) =
                (files + 1, total + counted.unwrap_or(0), unknown + usize::from(counted.is_none()));
            lines.push(format!(
                "download  {roles}: {file}, {size} ({licence})\n            {}",
                urls.join("\n            ")
            ));
        }
        let rest = if unknown > 0 { format!(", and {unknown} of unknown size") } else { String::new() };
        lines.push(format!("{files} to download into {}: {}{rest}", cache.folder().display(), DecimalBytes(total)));
        lines.join("\n")
    }
}

impl Download {
    pub(super) fn role_list(&self) -> String {
        Vec::from_iter(self.roles.iter().map(|role| role.name())).join(", ")
    }

    pub(super) fn is_in(&self, cache: &Cache) -> bool {
        cache.path(&self.name, &self.entry.file).exists()
    }

    pub(super) fn is_awaited(&self, cache: &Cache) -> bool {
        self.entry.built_in.is_none() && !self.is_in(cache)
    }

    /// 0, if the catalogue gives no size.
    pub(super) fn bytes_to_come(&self, cache: &Cache) -> u64 {
        let whole = self.entry.bytes.or(self.entry.about_bytes).filter(|_| self.is_awaited(cache));
        whole.map_or(0, |whole| whole.saturating_sub(cache.bytes_of(&self.name)))
    }

    /// With what the catalogue says of it.
    pub(super) fn remote(&self, cache: &Cache) -> Remote {
        let Entry { file, urls, bytes, md5, sha256, needs_contact, .. } = self.entry.clone();
        let mut remote = Remote::new(cache.path(&self.name, &file), urls);
        let listed = [bytes.map(Checksum::Bytes), md5.map(Checksum::Md5), sha256.map(Checksum::Sha256)];
        remote.checksums = listed.into_iter().flatten().map(|sum| (sum, "the catalogue".to_owned())).collect();
        remote.needs_contact = needs_contact;
        remote
    }

    /// Adds which file to bring instead, and how to name it.
    pub(super) fn failure(&self, error: DownloadError) -> Error {
        let (problem, remedy) = match error {
            DownloadError::Unavailable { problem, remedy } => (problem, remedy),
            DownloadError::Local(error) => return error,
        };
        let Entry { file, urls, .. } = &self.entry;
        let url = urls.first().map_or("", String::as_str);
        let lines: String = self.roles.iter().map(|role| format!("\n    {role} = \"PATH/{file}\"")).collect();
        let remedy = format!("{remedy}, or bring {file} from {url}, and pass SOURCES=FILE with{lines}");
        Error::input(file.as_ref(), problem, remedy)
    }
}
