//! `mcnoc caption`: from photos to captions.

mod drawing;
mod explanation;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcnoc_compute::Device;
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{Config, Error, ImageId, Layout};
use mcnoc_train::{CaptionError, Captioner, LoadOptions, ModelSource, Photo};
use tracing::{error, warn};

use explanation::Explanation;

/// A model that the user has trained there goes before the built-in one.
const USUAL_RUN: &str = "out/mini";
/// They share each pass over the generator's weights, and are all in memory at their full size.
const PHOTOS_AT_ONCE: usize = 4;

/// What `mcnoc caption` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// JPEG, PNG or WebP files, or folders of them
    #[arg(required = true, value_name = "PHOTO")]
    pub photos: Vec<PathBuf>,
    /// An output folder, its run folder, a checkpoint, or the built-in `general` or `mini` [default: out/mini if it has one, or else `general`]
    #[arg(long, value_name = "DIR")]
    pub run: Option<PathBuf>,
    /// Look for this object, which the model need never have heard of. May be repeated
    #[arg(long, value_name = "NAME")]
    pub object: Vec<String>,
    /// More triplets for the model's manual, as CSV, TSV or Parquet
    #[arg(long, value_name = "FILE")]
    pub manual: Option<PathBuf>,
    /// Use that manual alone, in place of the model's
    #[arg(long, requires = "manual")]
    pub only_manual: bool,
    /// Show the template, the objects before and after reasoning, the triplets and the position
    #[arg(long)]
    pub explain: bool,
    /// Draw those on each photo, as an SVG file in this folder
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

/// Prints a caption for each photo. A broken one is reported, and fails the command when the others are done.
pub fn run(request: &Request) -> Result<()> {
    run_with_matcher(request, None)
}

/// The same, with the `matcher` of [`LoadOptions`].
pub fn run_with_matcher(request: &Request, matcher: Option<String>) -> Result<()> {
    let config = Config::overridden(&request.set)?;
    let photos = find_photos(&request.photos)?;
    let captioner = load(request, matcher, &config)?;
    let options = captioner.options_with(&request.set).map_err(unwrapped)?;

    let mut broken = 0;
    let mut drawn = HashSet::new();
    for batch in photos.chunks(PHOTOS_AT_ONCE) {
        let opened =
            batch.iter().filter_map(|path| Some((path, open(path).inspect_err(|error| error!("{error}")).ok()?)));
        let (paths, opened): (Vec<_>, Vec<_>) = opened.unzip();
        broken += batch.len() - paths.len();
        let captions = captioner.caption(&opened, &options).map_err(|error| match error {
            CaptionError::Image(error) => {
                let path = paths[error.image_id.0 as usize];
                Error::input(path, error.problem, "use the extractor that the model was trained with").into()
            }
            other => unwrapped(other),
        })?;
        for ((path, photo), caption) in paths.into_iter().zip(&opened).zip(captions) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut explanation = Explanation::new(path, caption);
            explanation.captioned.image_id = ImageId::of_name(&name);
            if let Some(folder) = &request.draw {
                // Photos of one name from two folders each get a drawing.
                let mut names =
                    (1..).map(|copy| if copy == 1 { format!("{name}.svg") } else { format!("{name}.{copy}.svg") });
                let file = names.find(|file| drawn.insert(file.clone())).unwrap_or_default();
                output::write(&folder.join(file), drawing::svg(photo, &explanation)?)?;
            }
            output::print(match (request.json, request.explain) {
                (true, explain) => explanation.to_json(explain)?,
                (false, true) => explanation.to_string(),
                (false, false) if photos.len() == 1 => explanation.captioned.caption,
                (false, false) => format!("{}: {}", path.display(), explanation.captioned.caption),
            })?;
        }
    }
    if broken > 0 {
        bail!("{broken} of {} photos could not be read", photos.len());
    }
    Ok(())
}

fn find_photos(paths: &[PathBuf]) -> mcnoc_schemas::Result<Vec<PathBuf>> {
    let mut photos = Vec::new();
    for path in paths {
        let is_photo = |file: &PathBuf| file == path || input::PHOTO_ENDINGS.contains(&&*input::kind(file));
        let found = Vec::from_iter(input::files(path)?.into_iter().filter(is_photo));
        if found.is_empty() {
            return Err(Error::input(path, "it holds no JPEG, PNG or WebP file", "name photos, or a folder of them"));
        }
        photos.extend(found);
    }
    Ok(photos)
}

fn load(request: &Request, matcher: Option<String>, config: &Config) -> Result<Captioner> {
    let usual = Some(PathBuf::from(USUAL_RUN)).filter(|run| run.join(Layout::CHECKPOINT).is_file());
    let source = request.run.clone().or(usual).map_or(ModelSource::BuiltIn, ModelSource::Path);
    let mut options = LoadOptions::default();
    options.device = request.device;
    options.objects.clone_from(&request.object);
    options.manual.clone_from(&request.manual);
    options.only_manual = request.only_manual;
    options.matcher = matcher;
    options.fetch.clone_from(&config.fetch);
    if config.features.model != Config::defaults()?.features.model {
        options.extractor = Some(config.features.model.clone());
    }
    options.language_model = config.generator.language_model().map(str::to_owned);
    let is_default = matches!(source, ModelSource::BuiltIn) && options.language_model.is_none();
    match Captioner::load(&source, &options) {
        // A machine without the hub may have been given the extractor alone.
        Err(CaptionError::Input(Error::Setting { key, problem, remedy })) if is_default && key == "generator.model" => {
            warn!("{problem}, so the weaker model `mini` is used\n  remedy: {remedy}, or choose with `--run mini`");
            Captioner::load(&ModelSource::Path("mini".into()), &options)
        }
        loaded => loaded,
    }
    .map_err(unwrapped)
}

/// The exit code depends on the kind of error inside.
fn unwrapped(error: CaptionError) -> anyhow::Error {
    match error {
        CaptionError::Input(error) => error.into(),
        other => other.into(),
    }
}

fn open(path: &Path) -> mcnoc_schemas::Result<Photo> {
    let bytes = std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?;
    Photo::decode(&bytes).map_err(|problem| Error::input(path, problem, "get a whole copy, or save it as JPEG"))
}
