//! `mcnoc caption`: from photos to captions.

mod drawing;
mod explanation;
mod stream;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcnoc_compute::Device;
use mcnoc_schemas::io::{output, photo_files};
use mcnoc_schemas::{Error, ImageId};
use mcnoc_train::{CaptionError, CaptionOptions, Captioner, Photo, UserObject};
use tracing::error;

use crate::model_flags::{Pretrained, unwrapped, with_model};
use drawing::Drawing;
use explanation::Explanation;

/// They share each pass over the generator's weights, and are all in memory at their full size.
const PHOTOS_AT_ONCE: usize = 4;

/// What `mcnoc caption` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// JPEG, PNG, WebP, GIF, BMP or TIFF files, or folders of them. With `-`, each line of standard input names one, and gets a line back
    #[arg(required = true, value_name = "PHOTO")]
    pub photos: Vec<PathBuf>,
    /// An output folder, its run folder, a checkpoint, or the built-in `general` or `mini` [default: out/mini if it has one, or else `general`]
    #[arg(long, value_name = "DIR")]
    pub run: Option<PathBuf>,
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
    /// Overrides, such as "decode.threshold=0.3 features.model=FOLDER"
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, default_value = "auto")]
    pub device: Device,
}

/// Its further flags.
#[derive(Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Additions {
    /// An objects file, whose objects are added to all that the model knows. `mcnoc teach` writes one
    #[arg(long, value_name = "FILE")]
    pub objects: Option<PathBuf>,
    /// The pretrained models that check each photo.
    #[command(flatten)]
    pub pretrained: Pretrained,
}

/// Prints a caption for each photo. A broken one is reported, and fails the command when the others are done.
pub fn run(request: &Request) -> Result<()> {
    run_with_additions(request, &Additions::default())
}

/// The same, with the further flags.
pub fn run_with_additions(request: &Request, additions: &Additions) -> Result<()> {
    if request.photos.iter().any(|path| path == Path::new("-")) {
        stream::check(request)?;
        return stream::serve(Session::load(request, additions)?);
    }
    let photos = photo_files(&request.photos)?;
    let mut session = Session::load(request, additions)?;
    let mut broken = 0;
    for batch in photos.chunks(PHOTOS_AT_ONCE) {
        let open = |path: &Path| Photo::open(path).inspect_err(|error| error!("{error}")).ok();
        let (paths, opened): (Vec<_>, Vec<_>) = batch.iter().filter_map(|path| Some((&**path, open(path)?))).unzip();
        broken += batch.len() - paths.len();
        for explanation in session.caption(&paths, &opened)? {
            let is_bare = photos.len() == 1 && !request.json && !request.explain;
            output::print(if is_bare { explanation.captioned.caption } else { session.answer(&explanation)? })?;
        }
    }
    if broken > 0 {
        bail!("{broken} of {} photos could not be read", photos.len());
    }
    Ok(())
}

/// A loaded captioner, and what has been asked of it.
struct Session<'a> {
    request: &'a Request,
    captioner: Captioner,
    options: CaptionOptions,
    /// The names of the drawings so far.
    drawn: HashSet<String>,
}

impl<'a> Session<'a> {
    fn load(request: &'a Request, additions: &Additions) -> Result<Self> {
        let mut options = additions.pretrained.load_options(&request.set, request.device)?;
        options.objects.clone_from(&request.object);
        options.added_objects =
            additions.objects.as_deref().map(UserObject::read_file).transpose()?.unwrap_or_default();
        options.manual.clone_from(&request.manual);
        options.only_manual = request.only_manual;
        let captioner = with_model(request.run.as_deref(), &options, Captioner::load)?;
        let options = captioner.options_with(&request.set).map_err(unwrapped)?;
        Ok(Self { request, captioner, options, drawn: HashSet::new() })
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
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut explanation = Explanation::new(path, caption);
            explanation.captioned.image_id = ImageId::of_name(&name);
            if let Some(folder) = &self.request.draw {
                // Photos of one name from two folders each get a drawing.
                let mut names = (1..).map(|copy| if copy == 1 { name.to_string() } else { format!("{name}.{copy}") });
                let name = names.find(|name| self.drawn.insert(name.clone())).unwrap_or_default();
                let drawing = Drawing::new(photo, &explanation);
                output::write(&folder.join(format!("{name}.svg")), drawing.svg()?)?;
                output::write(&folder.join(format!("{name}.png")), drawing.png()?)?;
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
