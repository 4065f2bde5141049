//! The `SOURCES` file: which local file plays each role.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::nearest;
use crate::io::input;
use crate::io::parse_toml;
use crate::{Error, Result};

macro_rules! roles {
    ($($variant:ident $name:literal $what:literal,)*) => {
        /// What a source file is for.
        #[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
        pub enum Role { $(#[doc = $what] $variant,)* }

        impl Role {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The role that has this key in a `SOURCES` file.
            pub fn named(key: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|role| role.name() == key)
            }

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
    CocoCaptions "coco_captions" "captions: COCO's or Karpathy's JSON, or your own CSV or JSON Lines",
    CocoInstances "coco_instances" "a COCO instances file",
    CocoSplit "coco_split" "a JSON object of `train`, `val` and `test` image ids",
    CocoFeatures "coco_features" "a Parquet table of region features, or a folder of them",
    CocoPhotos "coco_photos" "a folder or a zip of the photos, unless `coco_features` names their features",
    NocapsValCaptions "nocaps_val_captions" "the nocaps val captions",
    NocapsValFeatures "nocaps_val_features" "region features of nocaps val",
    NocapsValPhotos "nocaps_val_photos" "the photos of nocaps val, unless `nocaps_val_features` is named",
    NocapsTestFeatures "nocaps_test_features" "region features of nocaps test",
    NocapsTestPhotos "nocaps_test_photos" "the photos of nocaps test, unless `nocaps_test_features` is named",
    NocapsTestImages "nocaps_test_images" "the nocaps test image list",
    OpenImagesClasses "open_images_classes" "the Open Images list of boxable classes, as CSV",
    OpenImagesHierarchy "open_images_hierarchy" "the Open Images class hierarchy, as JSON",
    ExtraClasses "extra_classes" "your own additions to the class table, as TOML",
    VgRegions "vg_regions" "Visual Genome's region_descriptions.json",
    VgRelationships "vg_relationships" "Visual Genome's relationships.json",
    VgImages "vg_images" "Visual Genome's image_data.json",
    Wiktionary "wiktionary" "Wiktionary as wiktextract's JSON Lines or an XML dump",
    DomainText "domain_text" "your own text: plain, JSON Lines, CSV or CoNLL-U",
    WordVectors "word_vectors" "word vectors in GloVe's text format",
    TreebankTrain "treebank_train" "a CoNLL-U treebank for training",
    TreebankDev "treebank_dev" "a CoNLL-U treebank for measuring",
    SceneGraphsTrain "scene_graphs_train" "FACTUAL's training split",
    SceneGraphsDev "scene_graphs_dev" "FACTUAL's dev split",
    MeteorJar "meteor_jar" "METEOR's meteor-1.5.jar, for its word lists",
    MeteorParaphrases "meteor_paraphrases" "METEOR's paraphrase-en.gz",
    TextCaptions "text_captions" "captions of images without photos, in any layout of `coco_captions`",
    TextInstances "text_instances" "a COCO instances file with the boxes of `text_captions`",
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a path in quotes")]
enum Paths {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

/// The files that a run reads, by role.
#[derive(Debug, Default)]
pub struct Sources {
    /// The file that the user wrote, if any.
    file: Option<PathBuf>,
    paths: BTreeMap<Role, Vec<PathBuf>>,
}

impl Sources {
    /// Reads a `SOURCES` file. Its paths are relative to itself.
    pub fn read(file: &Path) -> Result<Self> {
        let entries: BTreeMap<String, Paths> = parse_toml(file, &input::read_text(file)?)?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut paths = BTreeMap::new();
        for (key, path) in entries {
            let Some(role) = Role::named(&key) else {
                let near = nearest(&key, Role::ALL.iter().map(|role| role.name())).unwrap_or_default();
                return Err(
                    Error::input(file, "unknown role", format!("did you mean `{near}`?")).at(format!("`{key}`"))
                );
            };
            let list = match path {
                Paths::One(path) => vec![path],
                Paths::Several(list) if list.len() == 1 || role.name().ends_with("_photos") => list,
                Paths::Several(_) => {
                    return Err(Error::input(file, "only photos may have a list of paths", "name one file or folder")
                        .at(format!("`{key}`")));
                }
            };
            paths.insert(role, list.iter().map(|path| folder.join(path)).collect());
        }
        Ok(Self { file: Some(file.to_owned()), paths })
    }

    /// Adds the roles of `downloaded` that have no file yet.
    pub fn or(mut self, mut downloaded: Self) -> Self {
        downloaded.paths.append(&mut self.paths);
        Self { paths: downloaded.paths, ..self }
    }

    /// Each role's files.
    pub fn listed(&self) -> impl Iterator<Item = (Role, &Path)> {
        self.paths.iter().flat_map(|(&role, paths)| paths.iter().map(move |path| (role, path.as_path())))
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
        Ok(self.all(role)?.first().map(PathBuf::as_path))
    }

    /// Every file and folder that is named for `role`, each of which must exist.
    pub fn all(&self, role: Role) -> Result<&[PathBuf]> {
        let paths = self.paths.get(&role).map_or(&[][..], Vec::as_slice);
        let Some(absent) = paths.iter().find(|path| !path.exists()) else { return Ok(paths) };
        let remedy = format!("put {} there, or correct the path", role.description());
        Err(self.error(format!("{} does not exist", absent.display()), remedy).at(format!("`{role}`")))
    }
}
