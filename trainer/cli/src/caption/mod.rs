//! `mcnoc caption`: from photos to captions.

mod drawing;
mod explanation;
mod setup;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use burn::tensor::backend::AutodiffBackend;
use mcnoc_model::{Captioning, Device, Job};
use mcnoc_schemas::{Config, Error, ImageId, input, output, say};
use mcnoc_vision::Photo;

use explanation::Explanation;
use setup::Setup;

/// What `mcnoc caption` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// JPEG, PNG or WebP files, or folders of them
    #[arg(required = true, value_name = "PHOTO")]
    pub photos: Vec<PathBuf>,
    /// An output folder, its run folder, or a checkpoint [default: out/mini if it has one, or else the built-in model]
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
    let config = Config::overridden(&[&["reason.objects=unseen".to_owned()], &request.set[..]].concat())?;
    let mut photos = Vec::new();
    for path in &request.photos {
        let is_photo = |file: &PathBuf| file == path || input::PHOTO_ENDINGS.contains(&&*input::kind(file));
        let found = Vec::from_iter(input::files(path)?.into_iter().filter(is_photo));
        if found.is_empty() {
            return Err(
                Error::input(path, "it holds no JPEG, PNG or WebP file", "name photos, or a folder of them").into()
            );
        }
        photos.extend(found);
    }
    request.device.run(Caption { request, config, photos })?
}

struct Caption<'a> {
    request: &'a Request,
    config: Config,
    photos: Vec<PathBuf>,
}

fn open(path: &Path) -> mcnoc_schemas::Result<Photo> {
    let bytes = std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?;
    Photo::decode(&bytes).map_err(|problem| Error::input(path, problem, "get a whole copy, or save it as JPEG"))
}

impl Job for Caption<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let Self { request, config, photos } = self;
        let Setup { knowledge, model, extractor, threshold } =
            Setup::<B::InnerBackend>::load(request, &config, device)?;
        let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, device);
        let mut broken = 0;
        let mut drawn = std::collections::HashSet::new();
        for path in &photos {
            let Ok(photo) = open(path).inspect_err(|error| say!("error: {error}")) else {
                broken += 1;
                continue;
            };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let image = extractor.regions(ImageId::of_name(&name), &photo);
            knowledge
                .facts
                .survey
                .check(&image)
                .map_err(|problem| Error::input(path, problem, "use the extractor that the model was trained with"))?;
            let (captioned, reasoned) = captioning.caption(&[&image], threshold).remove(0);
            let explanation = Explanation::new(path, captioned, &reasoned, &image, &knowledge, threshold);
            if let Some(folder) = &request.draw {
                // Photos of one name from two folders each get a drawing.
                let names =
                    (1..).map(|copy| if copy == 1 { format!("{name}.svg") } else { format!("{name}.{copy}.svg") });
                let file = names.into_iter().find(|file| drawn.insert(file.clone())).unwrap_or_default();
                output::write(&folder.join(file), drawing::svg(&photo, &explanation)?)?;
            }
            output::print(match (request.json, request.explain) {
                (true, explain) => explanation.to_json(explain)?,
                (false, true) => explanation.to_string(),
                (false, false) if photos.len() == 1 => explanation.captioned.caption,
                (false, false) => format!("{}: {}", path.display(), explanation.captioned.caption),
            })?;
        }
        if broken > 0 {
            bail!("{broken} of {} photos could not be read", photos.len());
        }
        Ok(())
    }
}
