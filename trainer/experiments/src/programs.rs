//! The command that runs a stage.

use std::env;
use std::path::Path;
use std::process::Command;

use mcnoc_runner::{Program, StageSpec};

/// `mcnoc` is the path of that binary. A stage's own binary lies beside it, or else on `PATH`.
pub fn stage_command(mcnoc: &Path, stage: &StageSpec) -> Command {
    if stage.program != Program::StageBinary {
        let mut command = Command::new(mcnoc);
        command.arg(stage.name);
        return command;
    }
    let file = format!("mcnoc-{}{}", stage.name, env::consts::EXE_SUFFIX);
    let beside = mcnoc.with_file_name(&file);
    Command::new(if beside.exists() { beside } else { file.into() })
}
