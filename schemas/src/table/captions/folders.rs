//! What a folder or a zip archive of captions holds: lists, or a text file beside each photo.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::columns::Purpose;
use super::reading::Reading;
use super::record::Record;
use crate::io::input::{self, Bundle, Member, PHOTO_ENDINGS};
use crate::{Error, Result, first_few};

/// The endings of the file that has one photo's captions.
const SIDECAR_ENDINGS: [&str; 2] = ["txt", "caption"];
const LIST_ENDINGS: [&str; 7] = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "token"];
/// Lists whose names start so are taken before any others: COCO's, and those of a Hugging Face image folder.
const USUAL_NAMES: [&str; 2] = ["captions", "metadata"];
/// COCO keeps these beside its captions.
const OTHER_ANNOTATIONS: [&str; 5] = ["instances", "person_keypoints", "stuff", "panoptic", "image_info"];

pub(super) enum Contents {
    Lists(Vec<PathBuf>),
    /// The photos and their text files.
    Sidecars(Bundle),
}

fn starts_with_any(file: &Path, starts: &[&str]) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    starts.iter().any(|start| name.starts_with(start))
}

/// The path of the photo that a photo or its text file is about, without any ending.
fn subject(file: &Path) -> PathBuf {
    let bare = file.with_extension("");
    if is_sidecar_kind(file) && is_photo(&bare) { bare.with_extension("") } else { bare }
}

fn is_photo(file: &Path) -> bool {
    PHOTO_ENDINGS.contains(&&*input::kind(file))
}

fn is_sidecar_kind(file: &Path) -> bool {
    SIDECAR_ENDINGS.contains(&&*input::kind(file))
}

pub(super) fn contents(path: &Path) -> Result<Contents> {
    let files = input::members(path, "")?;
    if files.len() == 1 {
        return Ok(Contents::Lists(files));
    }
    let photos = std::collections::HashSet::<PathBuf>::from_iter(
        files.iter().filter(|file| is_photo(file)).map(|file| subject(file)),
    );
    let (sidecars, others): (Vec<_>, Vec<_>) = files
        .into_iter()
        .filter(|file| !is_photo(file))
        .partition(|file| is_sidecar_kind(file) && photos.contains(&subject(file)));
    let is_a_list =
        |file: &PathBuf| LIST_ENDINGS.contains(&&*input::kind(file)) && !starts_with_any(file, &OTHER_ANNOTATIONS);
    let (usual, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|file| starts_with_any(file, &USUAL_NAMES));
    let (lists, others): (Vec<_>, Vec<_>) = others.into_iter().partition(is_a_list);
    if let Some((list, sidecar)) = usual.first().zip(sidecars.first()) {
        let problem = format!("it has captions both in {} and in files such as {}", list.display(), sidecar.display());
        return Err(Error::input(path, problem, "name the list itself, or move it out of the folder"));
    }
    let warn_of_other_lists = || {
        if !lists.is_empty() {
            let names = first_few(&Vec::from_iter(lists.iter().map(|file| file.display())));
            warn!("passed over {names}\n  remedy: to add a list to the others, start its name with `captions`");
        }
    };
    if !usual.is_empty() {
        warn_of_other_lists();
        Ok(Contents::Lists(usual))
    } else if !sidecars.is_empty()
        || (lists.is_empty() && photos.is_empty() && others.iter().any(|file| is_sidecar_kind(file)))
    {
        warn_of_other_lists();
        Bundle::open(&[path.to_owned()], &[PHOTO_ENDINGS, &SIDECAR_ENDINGS].concat()).map(Contents::Sidecars)
    } else if lists.is_empty() {
        Err(Error::input(
            path,
            "it holds no list of captions, and no photo with a .txt file beside it",
            "name the list",
        ))
    } else {
        Ok(Contents::Lists(lists))
    }
}

/// Adds a record for each photo of `bundle` that has a text file or, if it has no photos, for each text file.
pub(super) fn read_sidecars(bundle: &Bundle, reading: &mut Reading) -> Result<()> {
    let (photos, texts): (Vec<_>, Vec<_>) = bundle.members.iter().partition(|member| is_photo(&member.path));
    let mut by_subject = HashMap::<PathBuf, Vec<&Member>>::new();
    reading.columns.extend(texts.iter().map(|text| input::kind(&text.path)));
    let chosen = reading.choice.captions_among(reading.columns);
    for text in texts.into_iter().filter(|text| chosen.is_empty() || chosen.contains(&input::kind(&text.path))) {
        by_subject.entry(subject(&text.path)).or_default().push(text);
    }
    let mut subjects = Vec::from_iter(photos.iter().map(|photo| (photo.path.clone(), photo.relative_name.clone())));
    if photos.is_empty() {
        let without_ending = |text: &Member| Path::new(&text.relative_name).with_extension("").display().to_string();
        subjects.extend(by_subject.values().map(|texts| (texts[0].path.clone(), without_ending(texts[0]))));
        subjects.sort();
    }
    let mut uncaptioned = Vec::new();
    let mut readers = HashMap::<&Path, &str>::new();
    for (path, name) in &subjects {
        let mut texts = by_subject.get(&subject(path)).cloned().unwrap_or_default();
        // `1.jpg.txt` is not about `1.png`.
        texts.retain(|text| {
            photos.is_empty() || !is_photo(&text.path.with_extension("")) || text.path.with_extension("") == *path
        });
        if let [first, second, ..] = texts[..]
            && chosen.len() < 2
        {
            let problem = format!("its captions may be those of {} or of {}", first.name(), second.name());
            return Err(Error::input(
                path,
                problem,
                "choose an ending with --caption-column, or delete one of the two",
            ));
        }
        uncaptioned.extend(texts.is_empty().then_some(name));
        for text in texts {
            if let Some(other) = readers.insert(&text.path, name) {
                return Err(Error::input(
                    &text.path,
                    format!("it may be about `{other}` or `{name}`"),
                    "rename one photo",
                ));
            }
            let content = bundle.read_text(text)?;
            reading.add(
                captions_in(&content, reading.purpose).map(|captions| Record::named(name, captions)),
                &text.relative_name,
                "mend that file",
            )?;
        }
    }
    if !uncaptioned.is_empty() {
        warn!("{}: there is no text file beside the photos {}", reading.path.display(), first_few(&uncaptioned));
    }
    Ok(())
}

/// A system writes one caption, however many lines it has. People write one on each line.
fn captions_in(text: &str, purpose: Purpose) -> Result<Vec<String>, String> {
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    if !lines.is_empty()
        && lines.iter().flat_map(|line| line.split_whitespace()).all(|word| word.parse::<f64>().is_ok())
    {
        return Err("it holds numbers, as YOLO's labels do, and no caption".to_owned());
    }
    Ok(match purpose {
        Purpose::Predictions => vec![lines.join(" ")],
        Purpose::References => input::unwrapped(text).into_iter().filter(|line| !line.is_empty()).collect(),
    })
}
