//! `mcnoc evaluate`.

use std::path::{Path, PathBuf};

use mcnoc_captioner::{
    CAPTION_SETTINGS, CaptionOptions, LoadOptions, ModelSource, Trained, built_in_checkpoint, caption_overrides,
};
use mcnoc_compute::Device;
use mcnoc_runner::{Inputs, Run, RunArgs};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Layout, Split};
use mcnoc_train::{Evaluation, default_splits};

/// What to evaluate in place of the run's own model.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("substitute").args(["checkpoint", "manual"]).multiple(true))]
pub struct Substitutes {
    /// Another run's checkpoint, or the built-in `general` or `mini`, in place of this one's
    #[arg(long, value_name = "MODEL")]
    pub checkpoint: Option<PathBuf>,
    /// Another manual, as CSV, TSV or Parquet, in place of the one that the model was trained with
    #[arg(long, value_name = "FILE")]
    pub manual: Option<PathBuf>,
    /// The folder for the results of that checkpoint or manual [default: a new one in OUT/substitutes]
    #[arg(long, value_name = "DIR", requires = "substitute")]
    pub output: Option<PathBuf>,
}

/// Evaluates a split, with flags that are held to what the run's outputs were built with. Without a `split`, it takes each of
/// the run's default splits.
pub fn run(arguments: &RunArgs, split: Option<Split>, substitutes: &Substitutes, device: Device) -> anyhow::Result<()> {
    let mut run = match substitutes {
        // The shards of val and test are the same whatever is held out.
        Substitutes { checkpoint: Some(_), .. } => {
            let inputs = Inputs::through("shards").changing(&["dataset.held_out", "dataset.forms"]);
            arguments.require_within(&[&inputs.sections(), CAPTION_SETTINGS].concat(), "evaluate --checkpoint")?;
            arguments.resolve_reading(&inputs)?
        }
        Substitutes { manual: Some(_), .. } => arguments.resolve_reading(&Inputs::of("evaluate"))?,
        _ => arguments.resolve_stage("evaluate")?,
    };
    let mut substitutes = substitutes.clone();
    if let Some(name) = &substitutes.checkpoint
        && let Some(bytes) = built_in_checkpoint(name)?
    {
        take_settings_of_built_in(name, arguments, &mut run)?;
        let file = run.out.path(Layout::STATE).join("built-in").join(name).with_extension("safetensors");
        output::write(&file, bytes)?;
        substitutes.checkpoint = Some(file);
    }
    for &split in split.as_ref().map_or(default_splits(&run), std::slice::from_ref) {
        let Substitutes { checkpoint, manual, output } = substitutes.clone();
        let evaluation =
            Evaluation { split, device, checkpoint, manual, output, names_method: arguments.names("decode.method")? };
        mcnoc_train::evaluate(&run, evaluation)?;
    }
    Ok(())
}

/// Makes `run` decode as `mcnoc caption` does with the built-in model `name`, but for the user's overrides. The run still says
/// which objects may be named.
fn take_settings_of_built_in(name: &Path, arguments: &RunArgs, run: &mut Run) -> anyhow::Result<()> {
    let overrides = caption_overrides(&arguments.set);
    let options = LoadOptions { overrides, fetch: run.config.fetch.clone(), ..LoadOptions::default() };
    let CaptionOptions { mut reason, decode } =
        Trained::open_with(&ModelSource::Path(name.to_owned()), &options)?.options()?;
    reason.objects = run.config.reason.objects;
    run.config.reason = reason;
    run.config.decode = decode;
    Ok(())
}
