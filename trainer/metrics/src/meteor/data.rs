//! Finds and reads METEOR's own resources.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input;
use mcnoc_schemas::{Error, Result, cache_folder};

use crate::wordnet::WordNet;

const JAR: &str = "meteor-1.5.jar";
const PARAPHRASES: &str = "paraphrase-en.gz";

/// The two files of METEOR 1.5. The jar is only read, as a zip archive of word lists.
#[derive(Clone, Debug)]
pub struct MeteorData {
    /// `meteor-1.5.jar`.
    pub jar: PathBuf,
    /// `paraphrase-en.gz`.
    pub paraphrases: PathBuf,
}

/// The texts inside the jar.
pub(crate) struct WordLists {
    pub(super) function_words: String,
    pub(super) prefixes: String,
    synsets: String,
    exceptions: String,
}

impl MeteorData {
    /// How to get the files.
    pub const REMEDY: &str = "run `mcnoc fetch --for meteor`, or name the `meteor` folder of the pycocoevalcap \
        package with --meteor-data or MCNOC_METEOR_DATA";

    /// The files in `folder`, or else in `$MCNOC_METEOR_DATA`, or else in the download cache, if they are there.
    pub fn locate(folder: Option<&Path>) -> Result<Option<Self>> {
        let variable = std::env::var_os("MCNOC_METEOR_DATA").filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(folder) = folder.or(variable.as_deref()) {
            let find = |name: &str| {
                let found = [folder.join(name), folder.join("data").join(name)].into_iter().find(|path| path.is_file());
                found.ok_or_else(|| Error::input(folder, format!("there is no {name} here or in data/"), Self::REMEDY))
            };
            return Ok(Some(Self { jar: find(JAR)?, paraphrases: find(PARAPHRASES)? }));
        }
        let cached = cache_folder().ok().map(|cache| Self {
            jar: cache.join("meteor-jar").join(JAR),
            paraphrases: cache.join("meteor-paraphrases").join(PARAPHRASES),
        });
        Ok(cached.filter(|cached| cached.jar.is_file() && cached.paraphrases.is_file()))
    }

    pub(crate) fn word_lists(&self) -> Result<WordLists> {
        let members = input::members(&self.jar, "english.").unwrap_or_default();
        let read = |name: &str| match members.iter().find(|member| member.ends_with(name)) {
            Some(member) => input::read_text(member),
            None => Err(Error::input(&self.jar, format!("this is no zip archive with {name} in it"), Self::REMEDY)),
        };
        Ok(WordLists {
            function_words: read("function/english.words")?,
            prefixes: read("nonbreaking/english.prefixes")?,
            synsets: read("synonym/english.synsets")?,
            exceptions: read("synonym/english.exceptions")?,
        })
    }
}

impl WordLists {
    pub(crate) fn wordnet(&self) -> WordNet<'_> {
        WordNet::new(&self.synsets, &self.exceptions)
    }
}
