//! What `caption`, `teach` and `finetune` have in common: which model they load, and with what.

use std::path::PathBuf;

use anyhow::Result;
use mcnoc_captioner::{CaptionError, LoadOptions, ModelSource};
use mcnoc_compute::Device;

/// The flags that choose a model.
#[derive(Debug, clap::Args)]
pub(crate) struct ModelFlags {
    /// An output folder, its run folder, a checkpoint, or the built-in `general` or `mini` [default: general]
    #[arg(long, value_name = "DIR")]
    run: Option<PathBuf>,
    /// The SigLIP model that checks names and captions, as a folder or a name on the hub, or `none` [default: the model's own]
    #[arg(long, value_name = "MODEL")]
    matcher: Option<String>,
    /// The DINOv2 model that compares photos with an object's examples [default: facebook/dinov2-small]
    #[arg(long, value_name = "MODEL")]
    example_encoder: Option<String>,
    /// Overrides, such as "decode.threshold=0.3 features.model=FOLDER"
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, default_value = "auto")]
    device: Device,
}

impl ModelFlags {
    pub(crate) fn source(&self) -> ModelSource {
        self.run.clone().map_or(ModelSource::BuiltIn, ModelSource::Path)
    }

    /// Fails if an override is outside `sections`, which `command` reads besides the settings for loading.
    pub(crate) fn load_options(&self, command: &str, sections: &[&str]) -> Result<LoadOptions> {
        let mut options = LoadOptions::overridden_for(command, &self.set, sections)?;
        options.device = self.device;
        options.matcher.clone_from(&self.matcher);
        options.example_encoder.clone_from(&self.example_encoder);
        Ok(options)
    }
}

/// The exit code depends on the kind of error inside.
pub(crate) fn unwrapped(error: CaptionError) -> anyhow::Error {
    match error {
        CaptionError::Input(error) => error.into(),
        other => other.into(),
    }
}
