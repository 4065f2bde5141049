//! `mcnoc caption`: from photos to captions.

mod drawing;
mod drawings;
mod explanation;
mod photo_ids;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use mcnoc_captioner::{
    CAPTION_SETTINGS, CaptionError, CaptionOptions, Captioner, Collection, Destination, Photo, Tally, in_batches,
};
use mcnoc_schemas::io::{FoundPhotos, output};
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{Error, Share};
use tracing::{error, info};

use crate::model_flags::{ModelFlags, unwrapped};
use drawing::Drawing;
use drawings::Drawings;
use explanation::Explanation;
use photo_ids::PhotoIds;

/// What `mcnoc caption` is given.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("destination").args(["output", "beside"]).multiple(true).conflicts_with_all(["explain", "draw", "json"]))]
pub struct Request {
    /// JPEG, PNG, WebP, GIF, BMP or TIFF files, or folders of them. With `-`, each line of standard input names one, and gets a line back
    #[arg(required = true, value_name = "PHOTO")]
    pub photos: Vec<PathBuf>,
    /// An objects file, whose objects are added to all that the model knows. `mcnoc teach` writes one
    #[arg(long, value_name = "FILE")]
    pub objects: Option<PathBuf>,
    /// Look for this object and no other novel one. The model need never have heard of it. May be repeated
    #[arg(long, value_name = "NAME")]
    pub object: Vec<String>,
    /// More triplets for the model's manual, as CSV, TSV or Parquet
    #[arg(long, value_name = "FILE")]
    pub manual: Option<PathBuf>,
    /// Use that manual alone, in place of the model's
    #[arg(long, requires = "manual")]
    pub only_manual: bool,
    /// Show what led to each caption: the evidence for its objects, the triplets, and the captions that were compared
    #[arg(long)]
    pub explain: bool,
    /// Draw those on each photo, as an SVG and a PNG file in this folder
    #[arg(long, value_name = "DIR")]
    pub draw: Option<PathBuf>,
    /// Print one line of JSON for each photo
    #[arg(long)]
    pub json: bool,
    /// Write a row for each photo into this .csv, .tsv, .jsonl or .parquet file, and skip the photos that it has already
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write each caption into a .txt file beside its photo, unless there is one
    #[arg(long)]
    pub beside: bool,
    /// Replace the .txt files that are there, and an output file of another model or of other settings
    #[arg(long, requires = "destination")]
    pub overwrite: bool,
    /// Do only this share of the photos, with I from 0 to N-1. The workers may have one output file
    #[arg(long, value_name = "I/N", requires = "destination")]
    pub shard: Option<Share>,
    #[command(flatten)]
    model: ModelFlags,
}

/// Prints a caption for each photo. A broken one is reported, and fails the command when the others are done.
pub fn run(request: &Request) -> Result<()> {
    let drawings = request.draw.as_deref().map(Drawings::new);
    if request.photos.iter().any(|path| path == Path::new("-")) {
        stream::check(request)?;
        return stream::serve(Session::load(request, drawings)?);
    }
    if request.output.is_some() || request.beside {
        return save(request);
    }
    let FoundPhotos { files: photos, unreadable } = FoundPhotos::new(&request.photos)?;
    let mut session = Session::load(request, drawings)?;
    session.drawings.iter().try_for_each(|drawings| drawings.refuse_to_replace_inputs(&photos))?;
    session.ids.number_together(&photos);
    let mut broken = unreadable.len();
    let is_bare = photos.len() == 1 && !request.json && !request.explain;
    in_batches(
        &photos,
        |path| Photo::open(path),
        |batch| -> Result<()> {
            let count = batch.len();
            let sound = batch
                .into_iter()
                .filter_map(|(path, photo)| Some((&**path, photo.inspect_err(|error| error!("{error}")).ok()?)));
            let (paths, opened): (Vec<_>, Vec<_>) = sound.unzip();
            broken += count - paths.len();
            for explanation in session.caption(&paths, &opened)? {
                output::print(if is_bare { explanation.captioned.caption } else { session.answer(&explanation)? })?;
            }
            Ok(())
        },
    )?;
    require_none_broken(broken, photos.len() + unreadable.len())
}

/// Writes the captions into a table or into text files, and prints none.
fn save(request: &Request) -> Result<()> {
    let &Request { ref output, beside, overwrite, shard, .. } = request;
    let destination = Destination { output: output.clone(), beside, overwrite, shard: shard.unwrap_or(Share::WHOLE) };
    let collection = Collection::find(&request.photos, destination)?;
    let Session { captioner, options, .. } = Session::load(request, None)?;
    let Tally { captioned, skipped, failed } =
        collection.caption(&captioner, &options, &AtomicBool::new(false)).map_err(unwrapped)?;
    info!("caption: {captioned} photos captioned, and {skipped} done already");
    require_none_broken(failed, captioned + skipped + failed)
}

fn require_none_broken(broken: usize, all: usize) -> Result<()> {
    if broken > 0 {
        bail!("{broken} of {all} photos could not be read");
    }
    Ok(())
}

/// A loaded captioner, and what has been asked of it.
struct Session<'a> {
    request: &'a Request,
    captioner: Captioner,
    options: CaptionOptions,
    drawings: Option<Drawings<'a>>,
    ids: PhotoIds,
}

impl<'a> Session<'a> {
    fn load(request: &'a Request, drawings: Option<Drawings<'a>>) -> Result<Self> {
        let mut options = request.model.load_options("caption", CAPTION_SETTINGS)?;
        options.objects.clone_from(&request.object);
        options.added_objects = request.objects.as_deref().map(UserObject::read_file).transpose()?.unwrap_or_default();
        options.manual.clone_from(&request.manual);
        options.only_manual = request.only_manual;
        let captioner = Captioner::load(&request.model.source(), &options).map_err(unwrapped)?;
        Ok(Self { request, options: captioner.options(), captioner, drawings, ids: PhotoIds::default() })
    }

    /// It draws them too, if that was asked for.
    fn caption(&mut self, paths: &[&Path], photos: &[Photo]) -> Result<Vec<Explanation>> {
        let captions = self.captioner.caption(photos, &self.options).map_err(|error| match error {
            CaptionError::Image(error) => {
                let path = paths[error.image_id.0 as usize];
                Error::input(path, error.problem, "use the extractor that the model was trained with").into()
            }
            other => unwrapped(other),
        })?;
        let mut explanations = Vec::new();
        for ((path, photo), caption) in paths.iter().zip(photos).zip(captions) {
            let mut explanation = Explanation::new(path, caption);
            explanation.captioned.image_id = self.ids.of(path);
            if let Some(drawings) = &mut self.drawings {
                drawings.write(path, &Drawing::new(photo, &explanation))?;
            }
            explanations.push(explanation);
        }
        Ok(explanations)
    }

    fn answer(&self, explanation: &Explanation) -> Result<String> {
        Ok(match (self.request.json, self.request.explain) {
            (true, explain) => explanation.to_json(explain)?,
            (false, true) => explanation.to_string(),
            (false, false) => format!("{}: {}", explanation.file, explanation.captioned.caption),
        })
    }
}
