//! The `SOURCES` file: which local file plays each role.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::config::parse_toml;
use crate::error::nearest;
use crate::{Error, Result, input};

macro_rules! roles {
    ($($variant:ident $name:literal $what:literal,)*) => {
        /// What a source file is for.
        #[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
        pub enum Role { $(#[doc = $what] $variant,)* }

        impl Role {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its key in a `SOURCES` file.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What the file should be.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $what,)* }
            }
        }
    };
}

roles! {
    CocoCaptions "coco_captions" "a COCO captions file",
    CocoInstances "coco_instances" "a COCO instances file",
    CocoSplit "coco_split" "a JSON object of `train`, `val` and `test` image ids",
    CocoFeatures "coco_features" "a Parquet table of region features, or a folder of them",
    NocapsValCaptions "nocaps_val_captions" "the nocaps val captions",
    NocapsValFeatures "nocaps_val_features" "region features of nocaps val",
    NocapsTestImages "nocaps_test_images" "the nocaps test image list",
    OpenImagesClasses "open_images_classes" "the Open Images list of boxable classes, as CSV",
    OpenImagesHierarchy "open_images_hierarchy" "the Open Images class hierarchy, as JSON",
    ExtraClasses "extra_classes" "your own additions to the class table, as TOML",
    VgRegions "vg_regions" "Visual Genome's region_descriptions.json",
    VgRelationships "vg_relationships" "Visual Genome's relationships.json",
    VgImages "vg_images" "Visual Genome's image_data.json",
    VgObjectAliases "vg_object_aliases" "Visual Genome's object_alias.txt",
    VgRelationAliases "vg_relation_aliases" "Visual Genome's relationship_alias.txt",
    Wiktionary "wiktionary" "Wiktionary as wiktextract's JSON Lines or an XML dump",
    DomainText "domain_text" "your own text: plain, JSON Lines, CSV or CoNLL-U",
    WordVectors "word_vectors" "word vectors in GloVe's text format",
    TreebankTrain "treebank_train" "a CoNLL-U treebank for training",
    TreebankDev "treebank_dev" "a CoNLL-U treebank for measuring",
    SceneGraphsTrain "scene_graphs_train" "FACTUAL's training split",
    SceneGraphsDev "scene_graphs_dev" "FACTUAL's dev split",
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The files that a run reads, by role.
#[derive(Debug, Default)]
pub struct Sources {
    /// The file that the user wrote, if any.
    file: Option<PathBuf>,
    paths: BTreeMap<Role, PathBuf>,
}

impl Sources {
    /// Reads a `SOURCES` file. Its paths are relative to itself.
    pub fn read(file: &Path) -> Result<Self> {
        let entries: BTreeMap<String, PathBuf> = parse_toml(file, &input::read_text(file)?)?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut paths = BTreeMap::new();
        for (key, path) in entries {
            let Some(&role) = Role::ALL.iter().find(|role| role.name() == key) else {
                let near = nearest(&key, Role::ALL.iter().map(|role| role.name())).unwrap_or_default();
                return Err(
                    Error::input(file, "unknown role", format!("did you mean `{near}`?")).at(format!("`{key}`"))
                );
            };
            paths.insert(role, folder.join(path));
        }
        Ok(Self { file: Some(file.to_owned()), paths })
    }

    /// Adds the roles of `downloaded` that have no file yet.
    pub(crate) fn or(mut self, mut downloaded: Self) -> Self {
        downloaded.paths.append(&mut self.paths);
        Self { paths: downloaded.paths, ..self }
    }

    /// Whether `role` has a file.
    pub fn names(&self, role: Role) -> bool {
        self.paths.contains_key(&role)
    }

    fn error(&self, problem: String, remedy: String) -> Error {
        match &self.file {
            Some(file) => Error::input(file, problem, remedy),
            None => Error::setting("SOURCES", problem, remedy + ", in a file that you pass as SOURCES=FILE"),
        }
    }

    /// The file or folder for `role`, which must be named and must exist.
    pub fn require(&self, role: Role) -> Result<&Path> {
        self.optional(role)?.ok_or_else(|| {
            let remedy = format!("add the line `{role} = \"PATH\"`, naming {}", role.description());
            self.error(format!("the role `{role}` is missing"), remedy)
        })
    }

    /// The file or folder for `role`, which must exist if it is named.
    pub fn optional(&self, role: Role) -> Result<Option<&Path>> {
        match self.paths.get(&role) {
            Some(path) if !path.exists() => {
                let remedy = format!("put {} there, or correct the path", role.description());
                let problem = format!("{} does not exist", path.display());
                Err(self.error(problem, remedy).at(format!("`{role}`")))
            }
            path => Ok(path.map(PathBuf::as_path)),
        }
    }
}
