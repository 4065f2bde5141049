//! `mcnoc finetune`: a model of the user's own, from a few captioned photos.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mcnoc_schemas::io::{Reads, output};
use mcnoc_schemas::table::UserObject;
use mcnoc_train::{FINE_TUNING_SETTINGS, FineTuning};
use tracing::info;

use crate::column_flags::ColumnFlags;
use crate::model_flags::{ModelFlags, unwrapped};

/// What `mcnoc finetune` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// Photos and their captions: CSV with the columns `image` and `caption`, a folder with a .txt file beside each photo, or any layout that `score --references` takes
    captions: PathBuf,
    /// The file to write, which then serves as `mcnoc caption --run`
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// The folder of the photos [default: that of the captions]
    #[arg(long, value_name = "DIR")]
    photos: Option<PathBuf>,
    /// An objects file of what it is to learn [default: the objects that the captions keep naming]
    #[arg(long, value_name = "FILE")]
    objects: Option<PathBuf>,
    /// More triplets for its manual, as CSV, TSV or Parquet
    #[arg(long, value_name = "FILE")]
    manual: Option<PathBuf>,
    /// The number of photos that judge the result and do not train it [default: a quarter, and at most 40]
    #[arg(long, value_name = "N")]
    held_aside: Option<usize>,
    /// Write the model even if it does worse on those photos
    #[arg(long)]
    allow_worse: bool,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    model: ModelFlags,
}

/// Prints how the model does before and after, and writes it.
pub fn run(request: &Request) -> Result<()> {
    // The objects file is an input too.
    let _reads = Reads::watch();
    let mut options = request.model.load_options("finetune", &[FINE_TUNING_SETTINGS, &["captions"]].concat())?;
    options.added_objects = request.objects.as_deref().map(UserObject::read_file).transpose()?.unwrap_or_default();
    options.manual.clone_from(&request.manual);
    let mut tuning = FineTuning::default();
    tuning.captions.clone_from(&request.captions);
    tuning.columns = request.columns.choice(&request.model.set)?;
    let beside = if request.captions.is_dir() { Some(&*request.captions) } else { request.captions.parent() };
    let beside = beside.filter(|folder| !folder.as_os_str().is_empty());
    tuning.photos = request.photos.as_deref().or(beside).unwrap_or(Path::new(".")).to_owned();
    tuning.overrides.clone_from(&request.model.set);
    tuning.held_aside = request.held_aside;
    tuning.allows_worse = request.allow_worse;
    let comparison =
        mcnoc_train::fine_tune(&request.model.source(), &options, &tuning, &request.output).map_err(unwrapped)?;
    output::print(&comparison)?;
    if comparison.is_worse() && !request.allow_worse {
        bail!(
            "the fine-tuned model does worse, so {} was not written\n  remedy: give more photos, lower \
            train.template.learning_rate, use `mcnoc teach` instead, or add --allow-worse",
            request.output.display()
        );
    }
    info!("`mcnoc caption --run {:?}` now captions with it", request.output);
    Ok(())
}
