//! What `caption`, `teach` and `finetune` have in common: which model they load, and with what.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_compute::Device;
use mcnoc_schemas::{Error, Layout};
use mcnoc_train::{CaptionError, LoadOptions, ModelSource};
use tracing::warn;

/// A model that the user has trained there goes before the built-in one.
const USUAL_RUN: &str = "out/mini";

/// The pretrained models that check each photo.
#[derive(Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Pretrained {
    /// The SigLIP model that checks names and captions, as a folder or a name on the hub, or `none` [default: the model's own]
    #[arg(long, value_name = "MODEL")]
    pub matcher: Option<String>,
    /// The DINOv2 model that compares photos with an object's examples [default: facebook/dinov2-small]
    #[arg(long, value_name = "MODEL")]
    pub example_encoder: Option<String>,
}

impl Pretrained {
    pub(crate) fn load_options(&self, overrides: &[String], device: Device) -> Result<LoadOptions> {
        let mut options = LoadOptions::overridden(overrides)?;
        options.device = device;
        options.matcher.clone_from(&self.matcher);
        options.example_encoder.clone_from(&self.example_encoder);
        Ok(options)
    }
}

/// The flags that choose a model.
#[derive(Debug, clap::Args)]
pub(crate) struct ModelFlags {
    /// An output folder, its run folder, a checkpoint, or the built-in `general` or `mini` [default: out/mini if it has one, or else `general`]
    #[arg(long, value_name = "DIR")]
    pub(crate) run: Option<PathBuf>,
    #[command(flatten)]
    pretrained: Pretrained,
    /// Overrides, such as "features.model=FOLDER"
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, default_value = "auto")]
    device: Device,
}

impl ModelFlags {
    pub(crate) fn load_options(&self) -> Result<LoadOptions> {
        self.pretrained.load_options(&self.set, self.device)
    }
}

/// Does `work` with the model of `run`, or else with the usual one.
pub(crate) fn with_model<T>(
    run: Option<&Path>,
    options: &LoadOptions,
    work: impl Fn(&ModelSource, &LoadOptions) -> Result<T, CaptionError>,
) -> Result<T> {
    let usual = Some(Path::new(USUAL_RUN)).filter(|run| run.join(Layout::CHECKPOINT).is_file());
    let source = run.or(usual).map_or(ModelSource::BuiltIn, |run| ModelSource::Path(run.to_owned()));
    let is_default = matches!(source, ModelSource::BuiltIn) && options.language_model.is_none();
    match work(&source, options) {
        // A machine without the hub may have been given the extractor alone.
        Err(CaptionError::Input(Error::Setting { key, problem, remedy })) if is_default && key == "generator.model" => {
            warn!("{problem}, so the weaker model `mini` is used\n  remedy: {remedy}, or choose with `--run mini`");
            work(&ModelSource::Path("mini".into()), options)
        }
        done => done,
    }
    .map_err(unwrapped)
}

/// The exit code depends on the kind of error inside.
pub(crate) fn unwrapped(error: CaptionError) -> anyhow::Error {
    match error {
        CaptionError::Input(error) => error.into(),
        other => other.into(),
    }
}
