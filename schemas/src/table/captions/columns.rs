//! Chooses the column that names the image and those that hold its captions. Where several could serve, none is taken.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;
use tracing::warn;

use super::cell;
use crate::table::Fields;
use crate::table::photo_names::PhotoName;
use crate::{Error, Result};

const FILE_COLUMNS: [&str; 9] =
    ["image", "file_name", "filename", "file", "photo", "image_path", "image_name", "img", "images"];
const ID_COLUMNS: [&str; 6] = ["image_id", "img_id", "imgid", "cocoid", "coco_id", "imageid"];
/// Beside a file name or another id, this one numbers the rows.
const ROW_COLUMN: &str = "id";

/// A column with one of these words in its name holds a system's captions, or people's.
const PREDICTED_WORDS: [&str; 12] = [
    "prediction",
    "predictions",
    "predicted",
    "pred",
    "preds",
    "generated",
    "hypothesis",
    "hyp",
    "candidate",
    "output",
    "response",
    "gen",
];
const REFERENCE_WORDS: [&str; 12] =
    ["reference", "references", "ref", "refs", "gt", "gts", "gold", "truth", "groundtruth", "true", "human", "target"];
/// These hold anyone's captions, and so does any column with "caption" in its name.
const CAPTION_COLUMNS: [&str; 8] =
    ["text", "texts", "comment", "sentence", "sentences", "description", "conversations", "messages"];
/// These hold captions only in a file that has no other.
const LAST_RESORTS: [&str; 5] = ["prompt", "txt", "transcription", "alt", "alt_text"];
/// A column with one of these words in its name says something about a caption, and is none.
const REMARK_WORDS: [&str; 20] = [
    "id",
    "ids",
    "number",
    "tokens",
    "length",
    "count",
    "score",
    "language",
    "lang",
    "source",
    "note",
    "notes",
    "remark",
    "remarks",
    "template",
    "question",
    "instruction",
    "license",
    "licence",
    "error",
];
/// Text of this many words on average is a sentence, and no label.
const SENTENCE_WORDS: usize = 3;

/// The columns that a user has named, in place of those that their names would choose.
#[derive(Clone, Debug, Default)]
pub struct ColumnChoice {
    /// The column that names each image.
    pub image: Option<String>,
    /// The columns that hold its captions.
    pub captions: Vec<String>,
}

/// What a file is read as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    References,
    Predictions,
}

/// The columns that each row is read by.
pub(super) struct Columns {
    /// All that the first rows have.
    pub(super) names: BTreeSet<String>,
    pub(super) image: String,
    /// The columns with further ids of the image.
    pub(super) other_ids: Vec<String>,
    /// The columns that the user has named.
    named_captions: Vec<String>,
    /// Or else the family of the columns, and after it any whose captions that one has too.
    pub(super) families: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Predicted,
    Reference,
    Caption,
    LastResort,
    /// Sentences under any other name.
    Unnamed,
}

/// A column's name as it is compared: in lower case, with underscores.
pub(super) fn column_name(written: &str) -> String {
    written.trim().to_lowercase().replace([' ', '-'], "_")
}

/// What `caption 2`, `caption_b` and pandas' `caption.1` have in common with `caption`.
pub(super) fn family(name: &str) -> &str {
    let unnumbered = name.trim_end_matches(|mark: char| mark.is_ascii_digit());
    let unlettered = name.rsplit_once('_').filter(|(_, letter)| letter.len() == 1).map_or(name, |(stem, _)| stem);
    let stem = if unnumbered.len() < name.len() { unnumbered.trim_end_matches(['_', '.', '#']) } else { unlettered };
    // Columns such as `column_2` have nothing in common but their lack of a name.
    if kind_by_name(stem).is_some() { stem } else { name }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(|mark: char| !mark.is_alphabetic())
        .any(|word| words.contains(&word) || words.contains(&word.trim_end_matches('s').trim_end_matches("caption")))
}

fn kind_by_name(name: &str) -> Option<Kind> {
    match () {
        () if has_word(name, &REMARK_WORDS) => None,
        () if has_word(name, &PREDICTED_WORDS) => Some(Kind::Predicted),
        () if has_word(name, &REFERENCE_WORDS) => Some(Kind::Reference),
        () if name.contains("caption") || CAPTION_COLUMNS.contains(&name) => Some(Kind::Caption),
        () => LAST_RESORTS.contains(&name).then_some(Kind::LastResort),
    }
}

pub(super) fn names_an_image(name: &str) -> bool {
    FILE_COLUMNS.contains(&name) || ID_COLUMNS.contains(&name) || name == ROW_COLUMN
}

pub(super) fn names_captions(name: &str) -> bool {
    kind_by_name(family(name)).is_some()
}

impl ColumnChoice {
    /// From two flags or settings, of which an empty one chooses nothing. Commas part the columns of captions.
    pub fn new(image: &str, captions: &str) -> Self {
        Self {
            image: Some(column_name(image)).filter(|name| !name.is_empty()),
            captions: captions.split(',').map(column_name).filter(|name| !name.is_empty()).collect(),
        }
    }

    /// Whichever of its columns of captions that are among `names`.
    pub fn captions_among(&self, names: &BTreeSet<String>) -> Vec<String> {
        self.captions.iter().filter(|&name| names.contains(name)).cloned().collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.image.iter().chain(&self.captions).any(|chosen| chosen == name)
    }

    /// Fails unless each of its columns is among `found`, which are those of `path`.
    pub fn require_found(&self, path: &Path, found: &BTreeSet<String>) -> Result<()> {
        match self.image.iter().chain(&self.captions).find(|&name| !found.contains(name)) {
            Some(name) if found.is_empty() => {
                Err(Error::input(path, format!("it has no column `{name}`, nor any other"), "name no column"))
            }
            Some(name) => {
                Err(Error::input(path, format!("it has no column `{name}`"), format!("choose from {}", listed(found))))
            }
            None => Ok(()),
        }
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().filter(|name| !name.is_empty()).map(|name| format!("`{name}`"))).join(", ")
}

/// The first rows of a file.
struct Sample<'a> {
    path: &'a Path,
    rows: &'a [&'a Fields],
    names: BTreeSet<String>,
}

impl Columns {
    pub(super) fn choose(path: &Path, rows: &[&Fields], purpose: Purpose, choice: &ColumnChoice) -> Result<Self> {
        let names = BTreeSet::from_iter(rows.iter().flat_map(|row| row.iter().map(|(name, _)| name.clone())));
        let sample = Sample { path, rows, names };
        let chosen_image = choice.image.clone().filter(|name| sample.names.contains(name));
        let other_ids = sample.among(&ID_COLUMNS).filter(|_| chosen_image.is_none()).cloned().collect();
        let image = chosen_image.map_or_else(|| sample.image_column(), Ok)?;
        let named_captions = choice.captions_among(&sample.names);
        let families = if named_captions.is_empty() { sample.caption_families(&image, purpose)? } else { Vec::new() };
        Ok(Self { names: sample.names, image, other_ids, named_captions, families })
    }

    /// The fields of `row` that hold its captions. It fails if the row has a column of captions that the first rows lack.
    pub(super) fn captions_of<'a>(&self, row: &'a Fields) -> Result<Vec<&'a (String, Value)>, String> {
        if !self.named_captions.is_empty() {
            return Ok(row.iter().filter(|(name, _)| self.named_captions.contains(name)).collect());
        }
        let is_new =
            |name: &str| !self.names.contains(name) && names_captions(name) && family(name) != self.families[0];
        if let Some((name, _)) = row.iter().find(|(name, _)| is_new(name)) {
            return Err(format!("it has `{name}`, which the first records lack, so choose with --caption-column"));
        }
        let of_family = |wanted: &String| Vec::from_iter(row.iter().filter(|(name, _)| family(name) == wanted));
        Ok(self.families.iter().map(of_family).find(|fields| !fields.is_empty()).unwrap_or_default())
    }

    /// The name that a message gives its captions.
    pub(super) fn caption_name(&self) -> &str {
        self.named_captions.iter().chain(&self.families).next().map_or("caption", String::as_str)
    }
}

impl Sample<'_> {
    fn refuse(&self, problem: String, flag: &str) -> Error {
        let setting = flag.replace('-', "_");
        let remedy = format!("choose with --{flag}, or in a run with the setting captions.{setting}");
        Error::input(self.path, format!("{problem}. Its columns are {}", listed(&self.names)), remedy)
    }

    fn among<'a>(&'a self, known: &'a [&str]) -> impl Iterator<Item = &'a String> {
        self.names
            .iter()
            .filter(|name| known.contains(&name.as_str()) && self.image_names(name).iter().any(Option::is_some))
    }

    fn image_names(&self, column: &str) -> Vec<Option<String>> {
        self.rows.iter().map(|row| cell::image_name(&row.iter().find(|(name, _)| name == column)?.1)).collect()
    }

    fn holds_photos(&self, column: &str) -> bool {
        let names = Vec::from_iter(self.image_names(column).into_iter().flatten());
        2 * names.iter().filter(|name| PhotoName::parse(name).has_ending()).count() > names.len()
    }

    /// A column of photo names wins over an id, and an image's id over a row's.
    fn image_column(&self) -> Result<String> {
        let holds_addresses = |name: &&String| self.image_names(name).iter().flatten().any(|text| text.contains("://"));
        // A file name that only some rows have cannot stand in for an id that all have.
        let is_filled = |name: &String| self.image_names(name).iter().all(Option::is_some);
        let has_ids = self.among(&ID_COLUMNS).any(is_filled);
        let serves = |name: &&String| !has_ids || is_filled(name);
        let of_photos = Vec::from_iter(self.names.iter().filter(|name| self.holds_photos(name)).filter(serves));
        let (of_addresses, of_files): (Vec<_>, Vec<_>) = of_photos.iter().copied().partition(holds_addresses);
        let ranks = [
            of_photos.iter().copied().filter(|name| FILE_COLUMNS.contains(&name.as_str())).collect(),
            of_files,
            self.among(&FILE_COLUMNS).filter(serves).collect(),
            self.among(&ID_COLUMNS).collect(),
            of_addresses,
            self.among(&[ROW_COLUMN]).collect(),
        ];
        let Some(candidates) = ranks.into_iter().find(|candidates| !candidates.is_empty()) else {
            return Err(self.refuse("no column is known to name the images".to_owned(), "image-column"));
        };
        // A path and a bare name of the same photos are one answer, and the path says more.
        let length = |name: &&String| self.image_names(name).iter().flatten().map(String::len).sum::<usize>();
        let fullest = candidates.iter().copied().max_by_key(length).cloned().unwrap_or_default();
        let agrees = |other: &&String| {
            let mut pairs = self.image_names(&fullest).into_iter().zip(self.image_names(other));
            pairs.all(|(a, b)| a.zip(b).is_none_or(|(a, b)| PhotoName::parse(&a).agrees_with(&PhotoName::parse(&b))))
        };
        if candidates.iter().all(agrees) {
            return Ok(fullest);
        }
        Err(self.refuse(format!("the images may be named by any of {}", listed(candidates)), "image-column"))
    }

    /// Each row's captions in the columns of a family.
    fn texts(&self, wanted: &str) -> Vec<Vec<String>> {
        let of_row = |row: &&Fields| {
            let fields = row.iter().filter(|(name, _)| family(name) == wanted);
            let texts = fields.flat_map(|(name, value)| cell::captions(value, name).unwrap_or_default());
            texts.filter(|text| !text.trim().is_empty()).collect()
        };
        self.rows.iter().map(of_row).collect()
    }

    fn holds_sentences(&self, family: &str) -> bool {
        let texts = self.texts(family).concat();
        let words =
            texts.iter().flat_map(|text| text.split_whitespace()).filter(|word| word.contains(char::is_alphabetic));
        !texts.is_empty() && words.count() >= SENTENCE_WORDS * texts.len()
    }

    /// A name that could mean a label as well, such as `target` or `output`, counts only over sentences.
    fn kind(&self, family: &str) -> Option<Kind> {
        let is_unmistakable =
            ["caption", "prediction", "reference", "hypothesis"].iter().any(|word| family.contains(word))
                || ["pred", "text", "comment", "sentences", "conversations", "messages"].contains(&family);
        let texts = self.texts(family).concat();
        let has_words = texts.is_empty() || texts.iter().any(|text| text.contains(char::is_alphabetic));
        match kind_by_name(family) {
            _ if self.holds_photos(family) => None,
            Some(kind) if is_unmistakable && has_words => Some(kind),
            kind if self.holds_sentences(family) && !has_word(family, &REMARK_WORDS) => kind.or(Some(Kind::Unnamed)),
            _ => None,
        }
    }

    /// Whether every row has the same text there, as with the request that a model was given.
    fn is_constant(&self, family: &str) -> bool {
        let texts = self.texts(family);
        texts.len() > 1 && texts.iter().all(|row| *row == texts[0])
    }

    fn is_within(&self, inner: &str, outer: &str) -> bool {
        let mut rows = self.texts(inner).into_iter().zip(self.texts(outer));
        !self.texts(outer).concat().is_empty()
            && rows.all(|(inner, outer)| outer.is_empty() || inner.iter().all(|text| outer.contains(text)))
    }

    fn caption_families(&self, image: &str, purpose: Purpose) -> Result<Vec<String>> {
        let families = self.names.iter().filter(|&name| name != image).map(|name| family(name).to_owned());
        let kinds = BTreeMap::from_iter(families.filter_map(|family| Some((family.clone(), self.kind(&family)?))));
        let of_kinds = |wanted: &[Kind]| Vec::from_iter(kinds.keys().filter(|&family| wanted.contains(&kinds[family])));
        let ranks: &[&[Kind]] = match purpose {
            Purpose::Predictions => &[&[Kind::Predicted], &[Kind::Caption], &[Kind::Reference], &[Kind::LastResort]],
            Purpose::References => &[&[Kind::Reference, Kind::Caption], &[Kind::Predicted], &[Kind::LastResort]],
        };
        let Some(mut candidates) = ranks.iter().map(|rank| of_kinds(rank)).find(|candidates| !candidates.is_empty())
        else {
            return Err(self.refuse("no column is known to hold the captions".to_owned(), "caption-column"));
        };
        let mut others = of_kinds(&[Kind::Unnamed, Kind::LastResort]);
        others.retain(|family| !candidates.contains(family) && !self.is_constant(family));
        if purpose == Purpose::Predictions && kinds[candidates[0]] != Kind::Predicted {
            // Any other sentences may be the system's, and these the references.
            candidates.append(&mut others);
        }
        let holds_all =
            |outer: &&&String| candidates.iter().all(|inner| inner == *outer || self.is_within(inner, outer));
        let fullest = candidates.iter().filter(holds_all).max_by_key(|family| self.texts(family).concat().len());
        let Some(&chosen) = fullest else {
            return Err(
                self.refuse(format!("the captions may be those of any of {}", listed(candidates)), "caption-column")
            );
        };
        if purpose == Purpose::References {
            self.require_one_caption_a_cell(chosen)?;
            if !others.is_empty() {
                let remedy = "to read them too, list all the columns of captions in --caption-column";
                warn!("{}: passed over the sentences of {}\n  remedy: {remedy}", self.path.display(), listed(others));
            }
        }
        Ok([chosen].into_iter().chain(candidates.into_iter().filter(|&family| family != chosen)).cloned().collect())
    }

    /// A caption may have a line break. Where every cell has several whole sentences on lines of their own, it is a list.
    fn require_one_caption_a_cell(&self, family: &str) -> Result<()> {
        let is_a_list = |text: &String| {
            let lines = crate::io::input::unwrapped(text.trim());
            lines.len() > 1 && lines.iter().all(|line| line.split_whitespace().count() >= SENTENCE_WORDS)
        };
        let texts = self.texts(family).concat();
        if texts.len() > 1 && texts.iter().all(is_a_list) {
            let problem = format!("each cell of `{family}` has several lines, which may be one caption or several");
            let remedy = format!(
                "for a caption a line, call the column `captions`. For one a cell, give --caption-column {family}"
            );
            return Err(Error::input(self.path, problem, remedy));
        }
        Ok(())
    }
}
