//! `mcnoc teach`: an object from a few photos.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_captioner::{Lesson, TEACHING_SETTINGS, Taught};
use mcnoc_schemas::io::{output, photo_files};
use mcnoc_schemas::{Corners, Error};
use tracing::{info, warn};

use crate::model_flags::{ModelFlags, unwrapped};

/// What `mcnoc teach` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// What captions are to call it, such as "charging pile"
    #[arg(required_unless_present = "folders", requires = "photos")]
    name: Option<String>,
    /// Two to five photos whose subject it is, or a folder of them
    #[arg(value_name = "PHOTO")]
    photos: Vec<PathBuf>,
    /// Where it is in a photo, in pixels. Give one for each photo, in their order [default: it is looked for]
    #[arg(long = "box", value_name = "LEFT,TOP,RIGHT,BOTTOM", value_parser = corners, requires = "name")]
    boxes: Vec<Corners>,
    /// Teach an object for each folder in this one, by that folder's name
    #[arg(long, value_name = "DIR")]
    folders: Option<PathBuf>,
    /// Photos that lack it, or folders of them. Its threshold is set above their scores
    #[arg(long, value_name = "PHOTO", num_args = 1..)]
    without: Vec<PathBuf>,
    /// The objects file to add it to, which need not exist
    #[arg(long, value_name = "FILE", default_value = "objects.toml")]
    objects: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
}

fn corners(text: &str) -> Result<Corners, &'static str> {
    let sides: Option<Vec<f32>> = text.split(',').map(|side| side.trim().parse().ok()).collect();
    sides.and_then(|sides| sides.try_into().ok()).map(Corners).ok_or("give four numbers with commas between them")
}

/// Adds the object to its file, and prints how well it is told apart.
pub fn run(request: &Request) -> Result<()> {
    if let Some(name) = request.name.as_ref().filter(|name| Path::new(name).is_file()) {
        return Err(
            Error::setting("NAME", format!("`{name}` is a file"), "give the object's name before its photos").into()
        );
    }
    if !request.boxes.is_empty()
        && (request.boxes.len() != request.photos.len() || request.photos.iter().any(|path| path.is_dir()))
    {
        let problem = format!("there are {} boxes, and each must go with a photo that is named", request.boxes.len());
        return Err(Error::setting("--box", problem, "name each photo, and give as many boxes").into());
    }
    let mut lesson = Lesson::default();
    lesson.boxes.extend(request.photos.iter().cloned().zip(request.boxes.iter().copied()));
    lesson.objects.extend(request.name.clone().map(|name| (name, request.photos.clone())));
    lesson.objects.extend(request.folders.as_deref().map(by_folder).transpose()?.into_iter().flatten());
    lesson.without.clone_from(&request.without);
    let options = request.model.load_options("teach", TEACHING_SETTINGS)?;
    let taught =
        mcnoc_captioner::teach(&request.model.source(), &options, &lesson, &request.objects).map_err(unwrapped)?;
    for object in &taught {
        output::print(summary(object))?;
        warn_of_weakness(object);
    }
    info!(
        "`mcnoc caption --objects {:?}` now looks for {}",
        request.objects,
        if taught.len() == 1 { "it" } else { "them" }
    );
    Ok(())
}

fn by_folder(root: &Path) -> mcnoc_schemas::Result<Vec<(String, Vec<PathBuf>)>> {
    let mut objects = Vec::<(String, Vec<PathBuf>)>::new();
    for photo in photo_files(&[root])? {
        let mut parts = photo.strip_prefix(root).unwrap_or(&photo).iter();
        let folder = parts.next().filter(|_| parts.next().is_some());
        let loose =
            || Error::input(&photo, "it is in no object's folder", "move it into a folder with its object's name");
        let name = folder.ok_or_else(loose)?.to_string_lossy().replace('_', " ");
        match objects.last_mut().filter(|(last, _)| *last == name) {
            Some((_, photos)) => photos.push(photo),
            None => objects.push((name, vec![photo])),
        }
    }
    // kohya's folders start with the number of times that their photos are repeated, as in `10_toy_ball`.
    let without_count = |name: &str| {
        name.split_once(' ').filter(|(count, _)| count.parse::<u32>().is_ok()).map(|(_, rest)| rest.to_owned())
    };
    if let Some(names) = objects.iter().map(|(name, _)| without_count(name)).collect::<Option<Vec<_>>>() {
        objects.iter_mut().zip(names).for_each(|((name, _), bare)| *name = bare);
    }
    Ok(objects)
}

fn summary(
    Taught { name, threshold, unused_threshold, examples, boxes, mistaken_for, lacking, ordinary }: &Taught,
) -> String {
    let kept = unused_threshold.map(|unused| format!(", as the file has it. Delete that line to get {unused:.2}"));
    let scores = Vec::from_iter(examples.iter().map(|(_, score)| format!("{score:.2}"))).join(", ");
    let mut lines = vec![format!("has a box in {} of its {} photos", boxes.len(), examples.len())];
    lines.extend(ordinary.first().map(|score| format!("at most {score:.2} in {} ordinary photos", ordinary.len())));
    lines.extend(lacking.first().map(|(path, score)| {
        format!("at most {score:.2} in {} photos that lack it, in {}", lacking.len(), path.display())
    }));
    if ordinary.is_empty() && lacking.is_empty() {
        lines.push(
            "no photo that lacks it was tried, so its threshold is not calibrated: --without takes some".to_owned(),
        );
    }
    lines.extend(
        (!mistaken_for.is_empty()).then(|| format!("its name takes the place of: {}", mistaken_for.join(", "))),
    );
    let against = lines.join("\n  ");
    let judged = match examples.len() {
        1 => "in its one photo, judged without that example: a second photo would test it",
        _ => "in its own photos, each judged by the others",
    };
    format!("{name}: threshold {threshold:.2}{}\n  scores {scores} {judged}\n  {against}", kept.unwrap_or_default())
}

fn warn_of_weakness(Taught { name, threshold, examples, lacking, ordinary, .. }: &Taught) {
    let missed = examples.iter().filter(|(_, score)| f64::from(*score) < *threshold);
    let missed = Vec::from_iter(missed.map(|(path, _)| path.display().to_string()));
    if examples.len() > 1 && !missed.is_empty() {
        warn!(
            "as new photos, these would not get `{name}`: {}\n  remedy: teach more photos like them, or say where it is with --box",
            missed.join(", ")
        );
    }
    if let passing @ 1.. = ordinary.iter().filter(|&&score| f64::from(score) >= *threshold).count() {
        warn!(
            "{passing} of {} ordinary photos would get `{name}`\n  remedy: unless it is that common, give its box with --box, and photos that lack it with --without",
            ordinary.len()
        );
    }
    if let Some((path, _)) = lacking.first().filter(|(_, score)| f64::from(*score) >= *threshold) {
        warn!(
            "{} would get `{name}` all the same\n  remedy: teach what it shows too, so that the two compete",
            path.display()
        );
    }
}
